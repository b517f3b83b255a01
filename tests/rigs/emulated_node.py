"""An MI300X node that runs in real time behind real files."""

import json
import os
import re
import runpy
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest

from tests.rigs import amd_tree, emulated_job
from tests.rigs.emulated_job import Work, mailbox
from tests.rigs.priority import favour, favoured

FAULTS = (
    "zeroed",  # The component counters read 0.
    "frozen-components",
    "frozen",  # pm_metrics stops changing.
    "frozen-all",  # So do gpu_metrics and hwmon.
    "inconsistent",  # The components no longer sum to the socket.
    "",  # None: a fault before it ends.
    "swapped",  # XCD and HBM change places.
    "deaf",  # Limits read back as set, and do nothing.
    "reset",  # Every energy counter starts again from 0.
    "unknown-version",
    "slow",  # Each read of pm_metrics blocks for 2 ms.
    "refused",  # Reads of pm_metrics fail.
    "vanished",
)
_ROOT = Path(__file__).parents[2]
_TRUTH = np.dtype([("time_ns", "<i8"), ("device_ns", "<i8"), ("xcd", "<f8"), ("iod", "<f8"), ("hbm", "<f8")])


class EmulatedNode:
    def __init__(self, sysfs, count):
        self.sysfs, self.count = sysfs, count

    def work(self, *step, gpus=(0,), steps=None, barrier=False):
        """Start work from this process: workloads and idle seconds, repeated."""
        return Work(step, gpus, steps=steps, sysfs=self.sysfs, barrier=barrier)

    def job(self, *arguments):
        """The command line of a child process that does such work; see `emulated_job`."""
        return [sys.executable, emulated_job.__file__, *map(str, arguments)]

    def fault(self, index, kind):
        assert kind in FAULTS
        mailbox(self.sysfs, index, "draft").write_text(kind)
        mailbox(self.sysfs, index, "draft").replace(mailbox(self.sysfs, index, "fault"))
        if kind == "vanished":
            _wait(lambda: not amd_tree.device_folder(self.sysfs, index).exists())
        else:
            rows = self._rows(index)
            _wait(lambda: self._rows(index) > rows + 2 * self.count + 4)

    def caps(self, index):
        """The clock cap in MHz, the power cap in W and the performance level, as the driver shows them."""
        device = amd_tree.device_folder(self.sysfs, index)
        return (
            int(re.search(r"1: *(\d+)Mhz", (device / "pp_od_clk_voltage").read_text())[1]),
            int((amd_tree.hwmon_folder(self.sysfs, index) / "power1_cap").read_text()) / 1e6,
            (device / "power_dpm_force_performance_level").read_text().strip(),
        )

    def true_energy_j(self, index, component, start_ns, end_ns, *, clock="time_ns"):
        """Between two times on the host's clock, or with `clock="device_ns"` on the firmware's."""
        rows, joules = self._truth(index, component)
        first = rows[clock][0]
        start, end = np.interp([start_ns - first, end_ns - first], rows[clock] - first, joules)
        return float(end - start)

    def published_energy_j(self, index, component, start_ns, end_ns):
        """What the files showed between two host times, within 0.5%, as an approximate value.

        A fallback has no firmware stamps, and on a busy machine the files lag. Either end may fall on a write.
        """
        rows, joules = self._truth(index, component)
        first, last = (joules[at - 2 : at] for at in np.searchsorted(rows["time_ns"], [start_ns, end_ns]))
        low, high = 0.995 * (last[0] - first[1]), 1.005 * (last[1] - first[0])
        return pytest.approx((low + high) / 2, abs=(high - low) / 2)

    def _truth(self, index, component):
        rows = np.fromfile(mailbox(self.sysfs, index, "truth"), _TRUTH, self._rows(index))
        return rows, rows["xcd"] + rows["iod"] + rows["hbm"] if component == "total" else rows[component]

    def _rows(self, index):
        path = mailbox(self.sysfs, index, "truth")
        return path.stat().st_size // _TRUTH.itemsize if path.exists() else 0


@contextmanager
def emulated_node(
    sysfs, count=8, *, seed=0, period_s=0.002, device_id=amd_tree.MI300X, chips=None, prompt_jobs=True
):
    """Build the tree at `sysfs` and keep it alive. The firmware ticks at 1 kHz, and is published each `period_s`.

    `chips` has each GPU's changes to `Chip`, such as `{"idle_dip": 0.45}`, or those of `simulation.unlike_chips`.
    Without `prompt_jobs`, processes that are started on the node keep their usual priority.
    """
    sysfs = amd_tree.make_tree(sysfs, count, device_id=device_id)
    (sysfs / "emulator").mkdir()
    os.chmod(sysfs / "emulator", 0o777)
    command = [sys.executable, "-m", "tests.rigs.emulator", *map(str, (sysfs, count, seed, period_s))]
    command.append(json.dumps(chips or [{}] * count))
    with (
        favoured() if prompt_jobs else nullcontext(),
        subprocess.Popen(
            command, stdin=subprocess.PIPE, cwd=Path(__file__).parents[2], start_new_session=True
        ) as process,
    ):
        try:
            # An emulator that gets less CPU than real time needs falls ever further behind.
            favour(process.pid)
            node = EmulatedNode(sysfs, count)
            _wait(lambda: node._rows(count - 1) > 3 or process.poll() is not None)
            assert process.poll() is None, "the emulator did not start"
            yield node
        finally:
            process.kill()


def make_reads_costly(monkeypatch):
    """Each read of `pm_metrics` takes 150 us, in this process and its children."""
    folder = Path(__file__).with_name("costly_reads")
    monkeypatch.setattr(os, "pread", runpy.run_path(str(folder / "sitecustomize.py"))["pread"])
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def _wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the emulator does not answer"
        time.sleep(0.005)
