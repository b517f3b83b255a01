"""A simulated GPU behind each vendor's interface, in virtual time. The product's own sensors and controls drive it."""

import os
import re
from collections import deque

from comppow.control import verification
from comppow.devices import batches
from comppow.devices.amd import diagnosis, sensor, socket_sensor
from comppow.devices.amd.pm_metrics import file as table_file
from comppow.devices.amd.pm_metrics import probe, stream
from comppow.devices.factory import Node, find_devices
from comppow.devices.nvidia import sensor as nvidia_sensor
from comppow.devices.simulated.chip import Chip
from comppow.devices.simulated.device import SimulatedDevice
from tests.rigs import amd_tree, fake_amdsmi, fake_nvml


class _VirtualTime:
    """Stands for the `time` module."""

    def __init__(self, clock, monkeypatch, *modules):
        self.time_ns = clock.now_ns
        self.sleep, zero_ns = clock.sleep, clock.now_ns()
        self.monotonic_ns = lambda: clock.now_ns() - zero_ns
        self.monotonic = lambda: self.monotonic_ns() / 1e9
        for module in modules:
            monkeypatch.setattr(module, "time", self)


def amd_card(folder, monkeypatch, *, spoil=lambda parts_j: parts_j, scale=1, deaf=False, seed=0):
    """An MI300X whose tables refresh every 2 ms, with the dip after idle.

    `spoil` changes the three component counters, `scale` multiplies every counter, and a `deaf` one ignores limits.
    """
    gpu = SimulatedDevice(seed=seed, chip=Chip(idle_dip=0.45))
    root = amd_tree.make_tree(folder / "sys", 1)
    monkeypatch.setenv("COMPPOW_SYSFS", str(root))
    fake_amdsmi.install(monkeypatch)
    modules = (batches, diagnosis, sensor, socket_sensor, table_file, probe, stream, verification)
    _VirtualTime(gpu.clock, monkeypatch, *modules)
    device, hwmon = amd_tree.device_folder(root, 0), amd_tree.hwmon_folder(root, 0)

    def write(path, content):
        descriptor = os.open(path, os.O_WRONLY)
        os.write(descriptor, content)
        os.close(descriptor)

    paths = [str(path) for path in (device / "pm_metrics", device / "gpu_metrics", hwmon / "power1_input")]

    def publish():
        table = gpu.engine.table
        parts_j = [1e5 + scale * joules for joules in (table.xcd_j, table.iod_j, table.hbm_j)]
        values = amd_tree.published(table) | {"ticks": 5_000_000 + table.ticks, "socket_j": sum(parts_j)}
        write(paths[0], amd_tree.pm_metrics(parts_j=spoil(parts_j), **values))
        write(paths[1], amd_tree.gpu_metrics(**values))
        write(paths[2], b"%10d\n" % (round(table.spot_power_w) * 10**6))

    def obey():
        limits = (device / "pp_od_clk_voltage").read_text()
        gpu.engine.request("clock_mhz", float(re.search(r"1: *(\d+)Mhz", limits)[1]))

    gpu.clock.every(0.002, publish)
    if not deaf:
        gpu.clock.every(0.05, obey)
    gpu.clock.sleep(0.01)
    return Node(tuple(find_devices("amd")), gpu.clock, gpu.open_runner)


def nvidia_card(folder, monkeypatch, *, spoil=lambda state: {}, deaf=False, seed=0):
    """An H100 whose replies change every 100 ms, and whose instant power covers only the last 25 ms of that.

    `spoil` gives changes to the stand-in's state after each update. A `deaf` one ignores a clock lock.
    """
    gpu = SimulatedDevice(seed=seed, chip=Chip())
    gpu.open_control().set("power_cap_w", 700)
    library = fake_nvml.install(monkeypatch, folder, fake_nvml.gpu(ignores=deaf))
    states = library.load()
    library.load = lambda: states
    library.save = lambda changed: None
    _VirtualTime(gpu.clock, monkeypatch, batches, nvidia_sensor, verification)
    tables = deque([gpu.engine.table], maxlen=41)

    def mean_w(before, *parts):
        joules = sum(getattr(tables[-1], part) - getattr(before, part) for part in parts)
        return round(1000 * joules / max(tables[-1].ticks - before.ticks, 1))

    def update():
        tables.append(table := gpu.engine.table)
        gpu.engine.request("clock_mhz", (states[0]["lock"] or [0, 1980])[1])
        if table.ticks // 100 == tables[-2].ticks // 100:
            return
        whole = ("xcd_j", "iod_j", "hbm_j")
        states[0] |= {
            "energy_mj": 5_000_000_000 + round(1000 * (table.xcd_j + table.iod_j + table.hbm_j)),
            "power_w": mean_w(tables[0], *whole),
            "instant_w": mean_w(tables[-2], *whole),
            "memory_w": mean_w(tables[-2], "hbm_j"),
            "clock_mhz": round(table.clock_mhz),
            "busy_pct": round(table.busy_pct),
        }
        states[0] |= spoil(states[0])

    gpu.clock.every(0.025, update)
    gpu.clock.sleep(1.2)
    return Node(tuple(find_devices("nvidia")), gpu.clock, gpu.open_runner)
