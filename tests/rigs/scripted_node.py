"""An AMD GPU's files in made-up time, which passes only when a sensor or a test sleeps."""

import base64
import math
import time

from comppow.devices import batches
from comppow.devices.amd import sensor, socket_sensor
from comppow.devices.amd.pm_metrics import file as table_file
from comppow.devices.amd.pm_metrics import probe, stream
from comppow.devices.batches import to_readings
from tests.rigs import amd_tree


class MadeUpTime:
    """Stands for the `time` module inside the sensors."""

    def __init__(self, monkeypatch, on_sleep):
        self.now_ns, self._on_sleep, self._epoch_ns = 10**9, on_sleep, time.time_ns()
        for module in (batches, sensor, socket_sensor, table_file, probe, stream):
            monkeypatch.setattr(module, "time", self)

    def monotonic_ns(self):
        return self.now_ns

    def monotonic(self):
        return self.now_ns / 1e9

    def time_ns(self):
        return self._epoch_ns + self.now_ns

    def sleep(self, duration_s):
        self.now_ns += round(duration_s * 1e9)
        self._on_sleep(duration_s)


class ScriptedGpu:
    """Draws `parts_w` (XCD, IOD, HBM). `spoil` may change what the next tables say, or return their bytes."""

    def __init__(self, root, monkeypatch):
        monkeypatch.setenv("COMPPOW_SYSFS", str(amd_tree.make_tree(root, 1)))
        self.folder, self.hwmon = amd_tree.device_folder(root, 0), amd_tree.hwmon_folder(root, 0)
        self.time = MadeUpTime(monkeypatch, self._advance)
        self.parts_w, self.parts_j, self.ticks = (300, 120, 80), [6e5, 2.5e5, 1.5e5], 5_000_000
        self.gauges, self.gauge_rates = {}, {}
        self.spoil = lambda values: None
        self.stopped = set()
        """Names of the files that are no longer written."""
        self.hwmon_scale = 1
        self.lag_s, self.spot_w = 0.1, sum(self.parts_w)
        """Spot power follows the truth through a first-order lag, as on a real MI300."""
        self._advance(0)

    def sample(self, sensor, duration_s, period_s=0.01):
        """Poll as the sampler does, draining every tenth time."""
        readings = []
        for count in range(1, round(duration_s / period_s) + 1):
            self.time.sleep(period_s)
            sensor.poll()
            if count % 10 == 0:
                readings += to_readings(sensor.drain())
        return readings + to_readings(sensor.drain())

    def remove(self, *names):
        self.stopped |= set(names)
        for name in names:
            self._path(name).unlink()

    def _advance(self, duration_s):
        self.ticks += round(duration_s * 1000)
        self.parts_j = [
            joules + watts * duration_s for joules, watts in zip(self.parts_j, self.parts_w, strict=True)
        ]
        for name, rate in self.gauge_rates.items():
            self.gauges[name] = round(self.gauges.get(name, 0) + rate * duration_s, 6)
        self.spot_w += -math.expm1(-duration_s / self.lag_s) * (sum(self.parts_w) - self.spot_w)
        values = {
            "ticks": self.ticks,
            "socket_j": sum(self.parts_j),
            "power_w": self.spot_w,
        } | self.gauges
        values["limited_ticks"] = round(values.get("limited_ticks", 0))
        self._write("gpu_metrics", amd_tree.gpu_metrics(**values))
        self._write("power1_input", b"%12d\n" % round(round(self.spot_w) * self.hwmon_scale * 1e6))
        values["parts_j"] = self.parts_j
        spoiled = self.spoil(values)
        self._write("pm_metrics", amd_tree.pm_metrics(**values) if spoiled is None else spoiled)

    def _write(self, name, data):
        if name not in self.stopped:
            with self._path(name).open("r+b" if self._path(name).exists() else "wb") as file:
                file.write(data)
                file.truncate()

    def _path(self, name):
        return (self.hwmon if name.startswith("power1") else self.folder) / name


def replay(saved, root, monkeypatch):
    """Make one entry of a `doctor` report's `amd` list this process's only GPU. Its frames follow made-up time."""
    monkeypatch.setenv("COMPPOW_SYSFS", str(amd_tree.make_tree(root, 1)))
    device, hwmon = amd_tree.device_folder(root, 0), amd_tree.hwmon_folder(root, 0)
    frames = saved["frames"]

    def show(_=None):
        elapsed_s = frames[0]["time_s"] + clock.monotonic() - 1
        frame = [frame for frame in frames if frame["time_s"] <= elapsed_s + 1e-6][-1]
        _put(
            device,
            {name: frame[name] and base64.b64decode(frame[name]) for name in ("pm_metrics", "gpu_metrics")},
        )
        _put(hwmon, frame["hwmon"])

    clock = MadeUpTime(monkeypatch, show)
    _put(device, saved["files"])
    _put(hwmon, saved["hwmon"])
    show()
    return clock


def _put(folder, files):
    for name, content in files.items():
        if content is None:
            (folder / name).unlink(missing_ok=True)
        else:
            (folder / name).write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
