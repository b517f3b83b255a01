"""The process behind an emulated node: simulated GPUs, in real time, publishing to sysfs files.

Usage: python -m tests.rigs.emulator SYSFS COUNT SEED PERIOD_S CHIPS, the last a JSON list of each GPU's changes to
`Chip`. It ends when its standard input closes.
"""

import json
import os
import random
import re
import select
import shutil
import struct
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from comppow.core.workload import parse_workload
from comppow.devices.simulated.chip import DEFAULT_COMM_CUS, Chip
from comppow.devices.simulated.engine import Engine, Stream
from comppow.devices.simulated.phases import phases_of
from tests.rigs import amd_tree
from tests.rigs.emulated_job import EXECUTION, PROGRESS, mailbox

TRUTH = struct.Struct("<qq3d")
"""Host time, firmware time, and the true XCD, IOD and HBM energy."""
BASE_J = (6e5, 2.5e5, 1.5e5)
BASE_TICKS = 5_000_000
BARRIER_POLL_S = 0.001
"""How late, at most, a GPU that waits at a barrier sees the last one arrive."""


class EmulatedGpu:
    def __init__(self, root, index, seed, changes, node):
        rng = random.Random(f"{seed} {index}")
        chip = Chip(**{"drift_ppm": rng.uniform(-30, 30), "thermal_s": 0.5} | changes)
        self.engine = Engine(chip, rng)
        self.root, self.index, self.rng, self.node = root, index, rng, node
        self.device, self.hwmon = amd_tree.device_folder(root, index), amd_tree.hwmon_folder(root, index)
        self.files = {
            name: os.open(self.device / name, os.O_WRONLY) for name in ("pm_metrics", "gpu_metrics")
        }
        self.files["power"] = os.open(self.hwmon / "power1_input", os.O_WRONLY)
        self.files["busy"] = os.open(self.device / "gpu_busy_percent", os.O_WRONLY)
        for name, flags in (("progress", 0), ("truth", os.O_APPEND), ("executions", os.O_APPEND)):
            self.files[name] = os.open(mailbox(root, index, name), os.O_WRONLY | os.O_CREAT | flags, 0o644)
        self.zero_ns = time.time_ns() - round(self.engine.now_s * 1e9)
        self.caps = {"clock_mhz": 2100.0, "power_cap_w": 750.0}
        self.base_j, self.fault = BASE_J, ""
        self.work, self.script, self.position, self.steps, self.step_ns, self.wake_s = None, [], 0, 0, 0, 0.0
        self.step_open, self.running = False, None

    def obey(self):
        """Take up what drivers, jobs and tests have written."""
        with suppress(OSError, ValueError, TypeError):  # A writer may be halfway through a file.
            self._cap("power_cap_w", int((self.hwmon / "power1_cap").read_text()) / 1e6)
            limits = (self.device / "pp_od_clk_voltage").read_text()
            self._cap("clock_mhz", float(re.search(r"1: *(\d+)Mhz", limits)[1]))
        fault = _read(mailbox(self.root, self.index, "fault"))
        if fault != self.fault:
            self._break(fault)
        work = json.loads(_read(mailbox(self.root, self.index, "work")) or "null")
        if work and not _alive(work["pid"]):
            work = None
        if work != self.work:
            self.work, self.position, self.steps, self.step_open, self.running = work, 0, 0, False, None
            self.script = [part for each in work["step"] for part in _compile(each)] if work else []
            self.engine.comm_cus = (work and work["comm_cus"]) or DEFAULT_COMM_CUS
            self.engine.start([])

    def catch_up(self):
        engine = self.engine
        until_s = (time.time_ns() - self.zero_ns) / 1e9
        while engine.now_s < until_s:
            if not engine.streams and engine.now_s >= self.wake_s:
                self._next_operation()
            waiting = not engine.streams and engine.now_s < self.wake_s
            engine.advance(min(until_s, self.wake_s) if waiting else until_s)
        if self.fault != "vanished":
            self._publish()

    def _host_ns(self, engine_s):
        return self.zero_ns + round(engine_s * 1e9)

    def _waits_for_others(self):
        """Under a barrier, a step starts when every GPU of the work has ended the one before."""
        if self.position or not self.work.get("barrier"):
            return False
        others = [self.node[index] for index in self.work["gpus"]]
        if any(other.work != self.work or other.steps < self.steps for other in others):
            self.wake_s = self.engine.now_s + BARRIER_POLL_S
        else:
            last_ns = max((other.step_ns for other in others if other.steps == self.steps), default=0)
            self.wake_s = (last_ns - self.zero_ns) / 1e9 - 1e-6
        return self.wake_s > self.engine.now_s

    def _next_operation(self):
        if self.running:
            start_s, streams = self.running
            for place, stream in enumerate(streams):
                spans = EXECUTION.pack(
                    self.work["id"], place, self._host_ns(start_s), self._host_ns(stream.end_s)
                )
                os.write(self.files["executions"], spans)
            self.running = None
        if self.position == 0 and self.step_open:
            self.steps, self.step_open = self.steps + 1, False
            self.step_ns = self._host_ns(self.engine.now_s)
        if not self.script or self.steps == self.work["steps"] or self._waits_for_others():
            return
        operation = self.script[self.position]
        self.position, self.step_open = (self.position + 1) % len(self.script), True
        if isinstance(operation, float):
            self.wake_s = self.engine.now_s + operation
        else:
            noise = self.engine.chip.execution_noise
            self.engine.start([Stream(phases, self.rng.gauss(1, noise)) for phases in operation])
            if self.work.get("timed"):
                self.running = self.engine.now_s, self.engine.streams

    def _publish(self):
        table, files = self.engine.table, self.files
        ticks = BASE_TICKS + table.ticks
        true_j = (table.xcd_j, table.iod_j, table.hbm_j)
        os.write(files["truth"], TRUTH.pack(time.time_ns(), ticks * 10**6, *true_j))
        parts_j = [base + joules for base, joules in zip(self.base_j, true_j, strict=True)]
        values = amd_tree.published(table) | {"ticks": ticks, "socket_j": sum(parts_j)}
        if self.fault == "zeroed":
            parts_j = [0, 0, 0]
        elif self.fault == "inconsistent":
            parts_j[0] = self.base_j[0] + self.fault_j[0] + (true_j[0] - self.fault_j[0]) * 4
        elif self.fault == "frozen-components":
            parts_j = [base + joules for base, joules in zip(self.base_j, self.fault_j, strict=True)]
        elif self.fault == "swapped":
            parts_j.reverse()
        ip = (14, 9, 9) if self.fault == "unknown-version" else (13, 0, 6)
        self.table = amd_tree.pm_metrics(parts_j=parts_j, ip=ip, **values)
        # A file that was swapped for a pipe or a folder is left stale, for those who hold it open.
        if self.fault not in ("frozen", "frozen-all", "slow", "refused"):
            os.pwrite(files["pm_metrics"], self.table, 0)
        if self.fault != "frozen-all":
            boot_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            os.pwrite(files["gpu_metrics"], amd_tree.gpu_metrics(boot_ns=boot_ns, **values), 0)
            os.pwrite(files["power"], b"%10d\n" % (round(table.spot_power_w) * 10**6), 0)
            os.pwrite(files["busy"], b"%3d\n" % round(table.busy_pct), 0)
        os.pwrite(
            files["progress"], PROGRESS.pack(self.work["id"] if self.work else 0, self.steps, self.step_ns), 0
        )

    def _cap(self, cap, value):
        if value > 0 and value != self.caps[cap] and self.fault != "deaf":
            self.caps[cap] = value
            self.engine.request(cap, value)

    def _break(self, fault):
        table = self.engine.table
        self.fault, self.fault_j = fault, (table.xcd_j, table.iod_j, table.hbm_j)
        if fault == "reset":
            self.base_j = [-joules for joules in self.fault_j]
        elif fault == "slow":
            os.mkfifo(self.device / "pipe")
            (self.device / "pipe").replace(self.device / "pm_metrics")
            threading.Thread(target=self._answer_slowly, daemon=True).start()
        elif fault == "refused":
            # Root may read any file, but no one can read a folder.
            (self.device / "pm_metrics").unlink()
            (self.device / "pm_metrics").mkdir()
        elif fault == "vanished":
            for name in ("pm_metrics", "gpu_metrics", "power", "busy"):
                os.ftruncate(self.files[name], 0)
            shutil.rmtree(self.device)

    def _answer_slowly(self):
        """Give each reader one table through a pipe, and put a new pipe in place for the next."""
        path = self.device / "pm_metrics"
        while True:
            with suppress(BrokenPipeError), open(path, "wb", buffering=0) as pipe:
                os.mkfifo(self.device / "pipe")
                (self.device / "pipe").replace(path)
                time.sleep(0.002)
                pipe.write(self.table)


def _compile(operation):
    if isinstance(operation, float | int):
        return [float(operation)]
    workload, count = (operation, 1) if isinstance(operation, str) else operation
    return [[phases_of(operator) for operator in parse_workload(workload).operators]] * count


def _read(path):
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


def _alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def main(root, count, seed, period_s, chips):
    gpus, changes = [], json.loads(chips)
    gpus += [EmulatedGpu(Path(root), index, seed, changes[index], gpus) for index in range(int(count))]
    period_s, turn = float(period_s), 0
    while True:
        # Each GPU reads its mail about every 8 ms, in turn, so that no one pass is long.
        for _ in range(max(1, round(len(gpus) * min(1, period_s / 0.008)))):
            gpus[turn % len(gpus)].catch_up()
            gpus[turn % len(gpus)].obey()
            turn += 1
        for gpu in gpus:
            gpu.catch_up()
        if select.select([sys.stdin], [], [], period_s)[0]:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
