"""A tour of the main job, on the simulated MI300X."""

import tempfile
from pathlib import Path

from comppow.core.progress import Progress, quiet
from comppow.core.results.budget import BudgetPlan
from comppow.core.results.demo import Demo
from comppow.operations.budget.planning import plan_budget
from comppow.operations.profiles import run_profile
from comppow.operations.sweep.running import Method, sweep_workload
from comppow.store.recommendations import read_recommendations
from comppow.store.store import Store

GEMM, ALL_GATHER = "gemm:8192x57344x8192", "all-gather:1.5GB"
WORKLOADS = {"gemm": GEMM, "pair": f"{GEMM}+{ALL_GATHER}", "all-gather": ALL_GATHER}
LOW_INTENSITY_GEMMS = ("gemm:128x65536x16384", "gemm:512x65536x16384")
"""Profiled too, so that the dashboard can show power moving with arithmetic intensity."""
BUDGET_W = 17_500


def run_demo(store: Store, progress: Progress = quiet) -> Demo:
    """Profile and sweep a GEMM, an all-gather and both together, and share a rack's budget between two."""
    for workload in LOW_INTENSITY_GEMMS:
        run_profile(store, workload, device="sim", duration_s=2, progress=progress)
    profiles = [
        run_profile(store, workload, device="sim", name=f"demo-{name}", duration_s=6, progress=progress)
        for name, workload in WORKLOADS.items()
    ]
    budget = _budget(store, progress)
    advice = [
        sweep_workload(store, workload, device="sim", name=f"demo-{name}-advice", progress=progress)
        for name, workload in WORKLOADS.items()
    ]
    return Demo(
        store=str(store.path),
        profiles=[profile.id for profile in profiles],
        advice=[item.id for item in advice],
        budget=budget.id,
        kernels=[kernel for profile in profiles for kernel in profile.kernels],
        recommendations=[each for item in advice for each in read_recommendations(store.get(item.id))],
    )


def _budget(store: Store, progress: Progress) -> BudgetPlan:
    lines = ['[[nodes]]\nname = "node[1-3]"\ngpus = 8\nmin_cap_w = 300\nmax_cap_w = 750\nhost_w = 1200']
    method = Method(knobs=["power_cap_w"], grid=True, duration_s=0.15)
    for number, (name, workload) in enumerate(WORKLOADS.items(), 1):
        caps = sweep_workload(store, workload, device="sim", method=method, progress=progress)
        lines.append(f'[[jobs]]\nname = "{name}"\nnodes = "node{number}"\nsweep = "{caps.id}"')
    with tempfile.TemporaryDirectory() as folder:
        rack = Path(folder, "rack.toml")
        rack.write_text("\n".join(lines))
        return plan_budget(store, rack, BUDGET_W, name="demo-rack")
