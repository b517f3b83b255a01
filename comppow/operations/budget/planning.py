"""Planning a rack's power from its jobs' recordings and sweeps."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from comppow.allocate.budget.curves import curve_of
from comppow.allocate.budget.sharing import Objective, Sharing
from comppow.core.errors import InputError
from comppow.core.origin import weakest
from comppow.core.rack import Curve, Rack
from comppow.core.sweep import Point
from comppow.core.text import counted
from comppow.core.units import format_watts
from comppow.formats.inputs.rack_file import JobEntry, RackFile, listed, read_rack_file
from comppow.operations.budget.load import rack_load
from comppow.store.draft import drafting
from comppow.store.item import Item, Meta
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

FURTHER_CUT = 0.05

_Workloads = dict[str, dict[str | None, list[Point]]]
"""A sweep's points by workload, then by GPU."""


class _Swept(NamedTuple):
    workloads: _Workloads
    limit_w: float | None
    """The cap under which the default setting was measured, where that is known."""


@dataclass(frozen=True)
class _Stored:
    rack: Rack


def plan_budget(
    store: Store,
    path: Path,
    budget_w: float | None,
    objective: Objective = "throughput",
    name: str | None = None,
) -> Item:
    file = read_rack_file(path)
    budget_w = file.budget_w if budget_w is None else budget_w
    if budget_w is None:
        raise InputError(f"Give the budget with --watts, as in --watts 40kW, or as `watts` in {path}.")
    sources: dict[str, Item] = {}
    warnings: list[str] = []
    rack = _with_curves(store, file, sources, warnings)
    load = rack_load(store, file, budget_w)
    sources |= {item.id: item for item in load.sources}
    warnings += load.warnings
    details = _plan(Sharing(rack), rack, budget_w, objective) | {"load": load.figures, "rack": rack}
    headline = f"{format_watts(budget_w)} over {counted(sum(node.gpus for node in rack.nodes), 'GPU')}"
    if details["throughput_pct"] is not None:
        headline += f": {details['throughput_pct']:.1f}% of uncapped throughput"
    meta = Meta(
        kind="budget",
        name=name,
        headline=headline,
        origin=weakest(["estimated", *(item.meta.origin for item in sources.values())]),
        devices=tuple(dict.fromkeys(gpu for item in sources.values() for gpu in item.meta.devices)),
        sources=(str(path), *sources),
        warnings=tuple(dict.fromkeys(warnings)),
    )
    with drafting(store.path) as draft:
        return draft.finish(meta, details)


def replan_budget(item: Item, budget_w: float, objective: Objective) -> dict[str, Any]:
    """A stored rack at another budget. Nothing is stored."""
    return _plan(*_prepared(item), budget_w, objective)


@lru_cache(maxsize=8)
def _prepared(item: Item) -> tuple[Sharing, Rack]:
    rack = item.details_as(_Stored).rack
    return Sharing(rack), rack


def _plan(sharing: Sharing, rack: Rack, budget_w: float, objective: Objective) -> dict[str, Any]:
    shares = sharing.share(budget_w, objective)
    nodes = []
    for place, node in enumerate(rack.nodes):
        caps_w = [shares.caps_w[place, gpu] for gpu in range(node.gpus)]
        nodes.append({"name": node.name, "power_caps_w": caps_w, "ceiling_w": sum(caps_w) + node.host_w})
    ours, equal = shares.throughput_pct, shares.equal_throughput_pct
    cut_w = max(sharing.least_w, budget_w * (1 - FURTHER_CUT))
    further = None
    if ours is not None and cut_w < budget_w:
        further = {"budget_w": cut_w, "throughput_pct": sharing.share(cut_w, objective).throughput_pct}
    return {
        "budget_w": budget_w,
        "objective": objective,
        "budgeted_w": shares.budgeted_w,
        "least_feasible_w": sharing.least_w,
        "uncapped_w": sharing.ample_w,
        "throughput_pct": ours,
        "equal_cap_w": shares.equal_cap_w,
        "equal_throughput_pct": equal,
        "gain_pct": 100 * ours / equal - 100 if ours and equal else None,
        "further_cut": further,
        "jobs": [dataclasses.asdict(job) for job in shares.jobs],
        "nodes": nodes,
    }


def _with_curves(store: Store, file: RackFile, sources: dict[str, Item], warnings: list[str]) -> Rack:
    @cache
    def swept(reference: str) -> _Swept:
        item = store.get(reference, "sweep", "recommendation", "advice")
        if item.kind != "sweep":
            item = store.get(item.details.get("sweep_id") or item.id, "sweep")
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
