"""Recommending from a stored sweep."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from comppow.allocate.recommend import recommend
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.recommendation import Recommendation
from comppow.core.sweep import Choice
from comppow.store.item import Item, Meta
from comppow.store.recommendations import KINDS, write_recommendations
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep


def recommend_item(
    store: Store,
    reference: str,
    goal: Goal | None = None,
    *,
    critical: str | None = None,
    name: str | None = None,
    details: Mapping[str, Any] | None = None,
) -> Item:
    """Store the advice of a sweep, or of the sweep behind earlier advice."""
    goal = goal or Goal()
    source = sweep_behind(store, reference)
    found = recommend(read_sweep(source), goal, critical=critical or source.details.get("critical"))
    meta = Meta(
        kind="recommendation",
        name=name,
        headline=_headline(found),
        origin=source.meta.origin,
        devices=source.meta.devices,
        sources=(source.id,),
        partial=source.meta.partial,
        warnings=source.meta.warnings,
    )
    own = {
        "sweep_id": source.id,
        "goal": goal,
        "vendor": next((gpu.vendor for gpu in source.meta.devices), None),
        "mean_saving_pct": fmean(each.energy_saving_pct for each in found),
    }
    return write_recommendations(store, found, meta, own | dict(details or {}))


def sweep_behind(store: Store, reference: str) -> Item:
    """The sweep that a reference names, or from which the advice that it names was drawn."""
    if reference == "latest" and store.items("sweep"):
        newest = store.get(reference, "sweep", "recommendation")
        return (
            newest
            if newest.kind == "sweep"
            else store.get(newest.details.get("sweep_id") or reference, "sweep")
        )
    item = store.get(reference)
    if item.kind in KINDS and item.details.get("sweep_id"):
        return store.get(item.details["sweep_id"], "sweep")
    if item.kind != "sweep":
        raise InputError(
            f"{item.kind.capitalize()} {item.id} holds one setting, and one setting cannot justify a cap. "
            "`comppow sweep WORKLOAD` or `comppow advise -- COMMAND` measures more, "
            "and `comppow import TABLE` reads a sweep that you have."
        )
    return item


def _headline(found: Sequence[Recommendation]) -> str:
    if len(found) > 1:
        return f"{len(found)} workloads, mean saving {fmean(each.energy_saving_pct for each in found):.2f}%"
    (only,) = found
    if not only.change:
        return f"{only.workload}: change nothing"
    choice = Choice(only.setting, tuple(only.env.items()))
    return (
        f"{only.workload}: {choice}, {-only.energy_saving_pct:+.1f}% energy, {only.slowdown_pct:+.1f}% time"
    )
