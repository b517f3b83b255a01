"""Deadline picks from the sweeps against the FLOPs model's, on real sweeps of LLM pipeline stages."""

import os
import tempfile
from pathlib import Path

import numpy as np

from comppow.operations.importing.files import import_files
from comppow.operations.offload import plan_offload
from comppow.store.store import Store

SLACKS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5)


def compare(store, name):
    sweep = import_files(store, [Path(os.environ["COMPPOW_REFERENCE_DATA"]) / f"sweeps/{name}.csv"]).id
    default = plan_offload(store, [sweep], deadline_s=1e9).default
    print(f"{name} (real data; 8 blocks, all on the device): slack, then clock and energy saved")
    for slack in SLACKS:
        plan = plan_offload(store, [sweep], deadline_s=default.time_s * (1 + slack))
        picks = [
            f"{label} {pick.clock_mhz or np.nan:g} MHz, {1 - pick.energy_j / default.energy_j:.1%}"
            + ("" if pick.meets_goal else ", late")
            for label, pick in (("sweeps", plan.choice), ("FLOPs", plan.flops_choice))
        ]
        print(f"  {slack:.0%}: {'; '.join(picks)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in ("a100-llm-training", "a40-llm-training"):
            compare(Store(folder), name)
