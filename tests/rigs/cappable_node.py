"""MI300Xs whose caps can be set, in this process and its children. They draw a constant 140 W."""

import os
import re
from pathlib import Path

from comppow.core.origin import weakest
from comppow.core.recommendation import Recommendation
from comppow.core.results.recommendation import Recommendations
from comppow.core.setting import Setting
from comppow.store.results import put_result
from tests.rigs import amd_tree, fake_amdsmi

FACTORY = (2100, 750, "auto")


class CappableNode:
    """It reads and presets caps through the driver's files alone, never through comppow."""

    def __init__(self, folder, count=2, *, live=False):
        """With `live`, the tree at `folder`/sys is an emulated node's."""
        self.folder, self.count = Path(folder), count
        self.sysfs, self.journal, self.site = (self.folder / name for name in ("sys", "journal", "site.toml"))
        if not live:
            amd_tree.make_tree(self.sysfs, count)
            for table in self.sysfs.glob("devices/*/*/*_metrics"):
                table.unlink()

    def environment(self):
        paths = {"COMPPOW_SYSFS": self.sysfs, "COMPPOW_JOURNAL": self.journal, "COMPPOW_SITE": self.site}
        return fake_amdsmi.environment() | {name: str(path) for name, path in paths.items()}

    def install(self, monkeypatch):
        for name, value in self.environment().items():
            monkeypatch.setenv(name, value)
        return self

    def write_site(self, text=""):
        """A site file that also names this node's folders, as hooks need."""
        self.site.write_text(f'journal = "{self.journal}"\nsysfs = "{self.sysfs}"\n{text}')
        self.site.chmod(0o644)

    def device(self, index):
        return amd_tree.device_folder(self.sysfs, index)

    def caps(self):
        """Each GPU's clock cap in MHz, power cap in W and performance level."""
        return [
            (
                int(re.search(r"1: *(\d+)Mhz", (self.device(index) / "pp_od_clk_voltage").read_text())[1]),
                self.power_cap_w(index),
                (self.device(index) / "power_dpm_force_performance_level").read_text().strip(),
            )
            for index in range(self.count)
        ]

    def power_cap_w(self, index):
        return int((amd_tree.hwmon_folder(self.sysfs, index) / "power1_cap").read_text()) / 1e6

    def preset(self, index, *, clock_mhz=None, power_cap_w=None, level="manual"):
        """What an administrator set by hand."""
        if power_cap_w:
            (amd_tree.hwmon_folder(self.sysfs, index) / "power1_cap").write_text(f"{power_cap_w * 10**6}\n")
        if clock_mhz:
            (self.device(index) / "pp_od_clk_voltage").write_text(amd_tree.clock_limits(high=clock_mhz))
            (self.device(index) / "power_dpm_force_performance_level").write_text(f"{level}\n")

    def fault(self, index, *faults):
        fake_amdsmi.set_faults(self.device(index), *faults)

    def entries(self):
        return sorted(self.journal.glob("*.lease"))

    def watchers(self):
        """The IDs of the watcher processes of this node's journal."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if b"control.watcher" in (process / "cmdline").read_bytes():
                    variables = (process / "environ").read_bytes().split(b"\0")
                    found += [int(process.name)] * (
                        b"COMPPOW_JOURNAL=" + os.fsencode(self.journal) in variables
                    )
            except OSError:
                continue
        return found


def recommendation(**fields):
    """9.8% for 1.7% on an MI300X. Knobs among `fields` make the setting."""
    knobs = {knob: fields.pop(knob) for knob in ("clock_mhz", "power_cap_w", "comm_cus") if knob in fields}
    usual = {"workload": "gemm:8192x8192x10240", "device": "MI300X", "reason": "It saves the most."}
    usual |= {"energy_saving_pct": 9.8, "slowdown_pct": 1.7, "points_measured": 6}
    return Recommendation(setting=Setting(**knobs), **usual | fields)


def stored_advice(store, *recommendations, devices=(), **header):
    origin = weakest(each.origin for each in recommendations)
    result = Recommendations(recommendations=recommendations, origin=origin, **header)
    return put_result(store, result, devices=devices).id
