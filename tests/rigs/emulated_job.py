"""A job for an emulated node, whose steps take as long as the emulated clock makes them. Standard library only.

    python emulated_job.py --steps 100 all-gather:4GB 0.005 gemm:8192x8192x10240

One step is the arguments in order: workloads, and seconds of idling. It prints `step N tokens T` after each.
"""

import argparse
import json
import os
import struct
import time
from pathlib import Path

PROGRESS = struct.Struct("<3q")
"""The work's ID, its finished steps, and when the last one ended."""
EXECUTION = struct.Struct("<4q")
"""Timed work's ID, an operator's place in its workload, and its start and end."""


def mailbox(sysfs, index, name):
    return Path(sysfs) / "emulator" / f"{index}.{name}"


class Work:
    """Repeats a step on some GPUs, back to back, until `steps` are done, it is replaced, or this process ends.

    A step lists workloads, pairs of a workload and a count, and seconds of idling. With `barrier`, the GPUs wait for
    each other after each step, as a synchronous job's do. With `timed`, each execution is logged.
    """

    def __init__(self, step, gpus=(0,), *, steps=None, sysfs=None, barrier=False, timed=False):
        self.sysfs, self.gpus = sysfs or os.environ["COMPPOW_SYSFS"], gpus
        self.id = time.time_ns()
        channels = int(os.environ.get("NCCL_MAX_NCHANNELS") or 0)
        self._post(
            {"id": self.id, "pid": os.getpid(), "step": list(step), "steps": steps, "comm_cus": channels}
            | {"gpus": list(gpus), "barrier": barrier, "timed": timed}
        )

    def done(self):
        """The steps that all of its GPUs have finished."""
        counts = []
        for index in self.gpus:
            work_id, steps, _ = PROGRESS.unpack(mailbox(self.sysfs, index, "progress").read_bytes())
            counts.append(steps if work_id == self.id else 0)
        return min(counts)

    def wait(self, steps, timeout_s=60, period_s=0.001):
        deadline = time.monotonic() + timeout_s
        while self.done() < steps:
            if time.monotonic() > deadline:
                raise TimeoutError("the emulated node does not answer")
            time.sleep(period_s)

    def stop(self):
        self._post(None)

    def _post(self, work):
        for index in self.gpus:
            draft = mailbox(self.sysfs, index, f"draft{os.getpid()}")
            draft.write_text(json.dumps(work))
            draft.replace(mailbox(self.sysfs, index, "work"))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("step", nargs="+", type=lambda text: text if ":" in text else float(text))
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--gpus", default=os.environ.get("ROCR_VISIBLE_DEVICES", "0"))
    parser.add_argument("--loading", type=float, default=0, help="seconds before the first step")
    parser.add_argument("--status", type=int, default=0)
    parser.add_argument("--barrier", action="store_true")
    parser.add_argument("--quiet", action="store_true")
    options = parser.parse_args()
    time.sleep(options.loading)
    gpus = [int(index) for index in options.gpus.split(",")]
    work = Work(options.step, gpus, steps=options.steps, barrier=options.barrier)
    for step in range(1, options.steps + 1):
        work.wait(step)
        if not options.quiet:
            print(f"step {step} tokens {step * 4096}", flush=True)
    return options.status


if __name__ == "__main__":
    raise SystemExit(main())
