"""Stands for `--python`: an interpreter whose workloads run on the emulated node, and not in PyTorch."""

import json
import os
import shlex
import sys
from pathlib import Path

from tests.rigs.emulated_job import EXECUTION, Work, mailbox


def interpreter(folder):
    path = Path(folder) / "emulated-python"
    root, python = shlex.quote(str(Path(__file__).parents[2])), shlex.quote(sys.executable)
    path.write_text(f'#!/bin/sh\nPYTHONPATH={root} exec {python} -S -m tests.rigs.emulated_worker "$5"\n')
    path.chmod(0o755)
    return path


def _run(index, workload, bursts):
    step = [part for delay_s, count in bursts for part in (float(delay_s), [workload, count])]
    work = Work(step, [index], steps=1, timed=True)
    work.wait(1, period_s=0.005)
    log = EXECUTION.iter_unpack(mailbox(work.sysfs, index, "executions").read_bytes())
    spans = [span for work_id, *span in log if work_id == work.id]
    turns = [(burst, at) for burst, (_, count) in enumerate(bursts) for at in range(count)]
    operators = len(spans) // len(turns)
    executions = [(place, *turns[row // operators], *times) for row, (place, *times) in enumerate(spans)]
    work.stop()
    return {"executions": executions, "starved": False, "graph_executions": 1}


def main(options):
    index = int(os.environ["ROCR_VISIBLE_DEVICES"].split(",")[options["rank"]])
    with open(options["requests"]) as requests, open(options["replies"], "w") as replies:
        for line in requests:
            print(json.dumps(_run(index, **json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
