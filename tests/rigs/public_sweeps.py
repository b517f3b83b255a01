"""The public sweep tables, as one table of measurements per workload."""

import csv
import os
from pathlib import Path

from comppow.core.measurement import Measurement
from comppow.core.setting import Setting

CLOCK_SETS = ("a100-llm-training", "a40-llm-training", "a100-llm-prefill", "a100-hpc")
POWER_CAP_SETS = ("a40-power-caps", "v100-power-caps")

Table = dict[Setting, Measurement]


def reference_folder() -> Path | None:
    folder = os.environ.get("COMPPOW_REFERENCE_DATA")
    return Path(folder) if folder and Path(folder).is_dir() else None


def load(folder: Path, name: str) -> list[Table]:
    """Each table runs from the lowest clock or cap to the highest."""
    tables: dict[str, Table] = {}
    with (folder / "sweeps" / f"{name}.csv").open() as file:
        for row in csv.DictReader(file):
            numbers = {key: float(text) for key, text in row.items() if text and key != "workload"}
            setting = Setting(clock_mhz=numbers.get("clock_mhz"), power_cap_w=numbers.get("power_cap_w"))
            tables.setdefault(row["workload"], {})[setting] = Measurement(
                numbers["time_s"],
                numbers["energy_j"],
                achieved_clock_mhz=numbers.get("achieved_clock_mhz"),
                temperature_c=numbers.get("temperature_c"),
            )
    return [dict(sorted(table.items(), key=lambda row: level(row[0]))) for table in tables.values()]


def level(setting: Setting) -> float:
    return setting.clock_mhz or setting.power_cap_w or 0.0


def change(table: Table, setting: Setting) -> tuple[float, float]:
    """The saving and the slowdown against the highest clock or cap."""
    base, measured = table[max(table, key=level)], table[setting]
    return 1 - measured.energy_j / base.energy_j, measured.time_s / base.time_s - 1


def best_saving(table: Table, budget: float) -> float:
    return max(saving for saving, slowdown in (change(table, each) for each in table) if slowdown <= budget)
