"""Planning a rack's power from its jobs' recordings and sweeps."""

import dataclasses
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from comppow.allocate.budget.curves import curve_of
from comppow.allocate.budget.sharing import Sharing
from comppow.core.errors import InputError
from comppow.core.origin import modelled
from comppow.core.rack import Curve, Rack
from comppow.core.results.budget import BudgetPlan, FurtherCut, NodeBudget, Objective
from comppow.core.sweep import Point
from comppow.core.text import counted
from comppow.core.units import format_watts
from comppow.formats.inputs.rack_file import JobEntry, RackFile, listed, read_rack_file
from comppow.operations.budget.load import at_budget, rack_load
from comppow.operations.recommend.from_sweep import sweep_behind
from comppow.store.item import Item
from comppow.store.results import get_result, put_result
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

FURTHER_CUT = 0.05
"""A plan also says what this much less would leave, to show how steep its trade is."""

_Workloads = dict[str, dict[str | None, list[Point]]]
"""A sweep's points by workload, then by GPU."""


class _Swept(NamedTuple):
    workloads: _Workloads
    limit_w: float | None
    """The cap under which the default setting was measured, where that is known."""


def plan_budget(
    store: Store,
    path: Path,
    budget_w: float | None,
    objective: Objective = "throughput",
    name: str | None = None,
) -> BudgetPlan:
    """Share a budget among the GPUs of a rack file, and store the plan."""
    file = read_rack_file(path)
    budget_w = file.budget_w if budget_w is None else budget_w
    if budget_w is None:
        raise InputError(f"Give the budget with --watts, as in --watts 40kW, or as `watts` in {path}.")
    sources: dict[str, Item] = {}
    warnings: list[str] = []
    rack = _with_curves(store, file, sources, warnings)
    plan = _plan(Sharing(rack), rack, budget_w, objective)
    load = rack_load(store, file, plan)
    sources |= {item.id: item for item in load.sources}
    warnings += load.warnings
    plan = msgspec.structs.replace(
        plan,
        name=name,
        origin=modelled(item.meta.origin for item in sources.values()),
        sources=(str(path), *sources),
        warnings=tuple(dict.fromkeys(warnings)),
        load=load.figures,
    )
    devices = dict.fromkeys(gpu for item in sources.values() for gpu in item.meta.devices)
    return put_result(store, plan, devices=list(devices))


def replan_budget(
    item: Item, budget_w: float | None = None, objective: Objective | None = None
) -> BudgetPlan:
    """A stored plan at another budget or objective. A plan that differs is not stored, and has no ID."""
    stored, sharing = _prepared(item)
    if budget_w is None:
        budget_w = stored.budget_w
    objective = objective or stored.objective
    if (budget_w, objective) == (stored.budget_w, stored.objective):
        return stored
    load = None
    if stored.load:
        # What other caps would take off a swing needs the recordings again.
        swings = tuple(msgspec.structs.replace(swing, range_cut_w=None) for swing in stored.load.swings)
        load = msgspec.structs.replace(at_budget(stored.load, stored.rack, budget_w), swings=swings)
    plan = _plan(sharing, stored.rack, budget_w, objective)
    return msgspec.structs.replace(plan, origin=stored.origin, sources=stored.sources, load=load)


@lru_cache(maxsize=8)
def _prepared(item: Item) -> tuple[BudgetPlan, Sharing]:
    stored = get_result(item, BudgetPlan)
    return stored, Sharing(stored.rack)


def _plan(sharing: Sharing, rack: Rack, budget_w: float, objective: Objective) -> BudgetPlan:
    shares = sharing.share(budget_w, objective)
    nodes = []
    for place, node in enumerate(rack.nodes):
        caps_w = tuple(shares.caps_w[place, gpu] for gpu in range(node.gpus))
        nodes.append(NodeBudget(node.name, caps_w, sum(caps_w) + node.host_w))
    headline = f"{format_watts(budget_w)} over {counted(sum(node.gpus for node in rack.nodes), 'GPU')}"
    ours, equal = shares.throughput_pct, shares.equal_throughput_pct
    further = None
    if ours is not None:
        headline += f": {ours:.1f}% of uncapped throughput"
        cut_w = max(sharing.least_w, budget_w * (1 - FURTHER_CUT))
        if cut_w < budget_w:
            further = FurtherCut(
                budget_w=cut_w, throughput_pct=sharing.share(cut_w, objective).throughput_pct
            )
    return BudgetPlan(
        headline=headline,
        budget_w=budget_w,
        objective=objective,
        budgeted_w=shares.budgeted_w,
        least_feasible_w=sharing.least_w,
        uncapped_w=sharing.ample_w,
        throughput_pct=ours,
        equal_cap_w=shares.equal_cap_w,
        equal_throughput_pct=equal,
        gain_pct=100 * ours / equal - 100 if ours and equal else None,
        further_cut=further,
        jobs=shares.jobs,
        nodes=nodes,
        rack=rack,
    )


def _with_curves(store: Store, file: RackFile, sources: dict[str, Item], warnings: list[str]) -> Rack:
    @cache
    def swept(reference: str) -> _Swept:
        item = sweep_behind(store, store.get(reference, "sweep", "recommendation", "advice").id)
        sources[item.id] = item
        sweep = read_sweep(item)
        found: _Workloads = defaultdict(lambda: defaultdict(list))
        for point in sweep.points:
            found[point.workload][point.gpu].append(point)
        limit_w = max((gpu.power_limit_w or 0 for gpu in sweep.gpus), default=0)
        credible = limit_w > 0 and all(limit_w >= (point.setting.power_cap_w or 0) for point in sweep.points)
        return _Swept(found, limit_w if credible else None)

    @cache
    def curves_of(reference: str, workload: str, max_cap_w: float) -> list[Curve | None]:
        workloads, limit_w = swept(reference)
        return [curve_of(points, limit_w or max_cap_w) for points in workloads[workload].values()]

    jobs = []
    for job, entry in zip(file.rack.jobs, file.entries, strict=True):
        curves: list[Curve | None] = []
        max_cap_w = file.rack.nodes[job.slots[0][0]].max_cap_w
        if entry.sweep:
            for workload in _workloads(entry, list(swept(entry.sweep).workloads)):
                curves += curves_of(entry.sweep, workload, max_cap_w)
        known = tuple(curve for curve in curves if curve) if all(curves) else ()
        warnings += _doubts(entry, known, max_cap_w)
        if known and entry.sweep and (limit_w := swept(entry.sweep).limit_w) and limit_w < max_cap_w:
            warnings.append(
                f"Sweep {entry.sweep!r} ran under a limit of {limit_w:g} W, below max_cap_w. Its jobs get no more, "
                "and their slowdown is against that. Sweep without the limit to learn what more would give."
            )
        jobs.append(dataclasses.replace(job, curves=known))
    return dataclasses.replace(file.rack, jobs=tuple(jobs))


def _workloads(entry: JobEntry, swept: list[str]) -> list[str]:
    wanted = listed(entry.workload)
    if not wanted and len(swept) == 1:
        return swept
    if wanted and set(wanted) <= set(swept):
        return wanted
    problem = (
        f"has no workload {next(each for each in wanted if each not in swept)!r}" if wanted else "has several"
    )
    raise InputError(
        f"Job {entry.name!r} needs a `workload` from sweep {entry.sweep!r}, which {problem}. "
        f"It has: {', '.join(swept[:6])}{', ...' if len(swept) > 6 else ''}."
    )


def _doubts(entry: JobEntry, curves: tuple[Curve, ...], max_cap_w: float) -> list[str]:
    if entry.sweep and not curves:
        return [
            f"Job {entry.name!r} has fewer than two usable settings in its sweep, so it gets the default cap."
        ]
    doubts = []
    if not all(curve.tested for curve in curves):
        doubts.append(
            f"Sweep {entry.sweep!r} varies the clock, and a clock cap does not bound watts. Power caps are "
            "predicted from the power seen at each clock; sweep power caps to test them."
        )
    if any(curve.caps_w[0] > max_cap_w for curve in curves):
        raise InputError(
            f"Every cap in the sweep of job {entry.name!r} is above its nodes' max_cap_w of {max_cap_w:g} W. "
            "Sweep it on the GPU model that these nodes have."
        )
    return doubts
