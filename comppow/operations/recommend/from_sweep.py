"""Recommending from a stored sweep."""

from collections.abc import Sequence
from statistics import fmean

import msgspec

from comppow.allocate.recommend import recommend
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.origin import weakest
from comppow.core.recommendation import Recommendation
from comppow.core.results.recommendation import Recommendations
from comppow.store.item import Item
from comppow.store.recommendations import sweep_id_of, sweep_of
from comppow.store.results import put_result
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep


def recommend_sweep(
    store: Store,
    reference: str,
    goal: Goal | None = None,
    *,
    critical: str | None = None,
    about: Recommendations | None = None,
) -> Recommendations:
    """Pick from a sweep, or from the sweep behind earlier advice, and store the picks.

    `about` has the result's name, and any keys of the caller's own, such as `plan`.
    """
    goal = goal or Goal()
    source = sweep_behind(store, reference)
    found = recommend(read_sweep(source), goal, critical=critical)
    result = msgspec.structs.replace(
        about or Recommendations(),
        headline=headline_of(found),
        origin=weakest(each.origin for each in found),
        sources=(source.id,),
        partial=source.meta.partial,
        warnings=source.meta.warnings,
        recommendations=tuple(found),
        sweep_id=source.id,
        goal=goal,
        vendor=next((gpu.vendor for gpu in source.meta.devices), None),
        mean_saving_pct=fmean(each.energy_saving_pct for each in found),
    )
    return put_result(store, result, devices=source.meta.devices)


def sweep_behind(store: Store, reference: str) -> Item:
    """The sweep that a reference names, or from which the advice that it names was drawn."""
    if reference == "latest" and store.items("sweep"):
        newest = store.get(reference, "sweep", "recommendation")
        return sweep_of(store, newest) or store.get(reference, "sweep")
    item = store.get(reference)
    sweep_id = sweep_id_of(item)
    if sweep_id is None:
        raise InputError(
            f"{item.kind.capitalize()} {item.id} holds one setting, and one setting cannot justify a cap. "
            "`comppow sweep WORKLOAD` or `comppow advise -- COMMAND` measures more, "
            "and `comppow import TABLE` reads a sweep that you have."
        )
    return store.get(sweep_id, "sweep")


def headline_of(found: Sequence[Recommendation]) -> str:
    """Recommendations in one line, for lists."""
    if len(found) > 1:
        return f"{len(found)} workloads, mean saving {fmean(each.energy_saving_pct for each in found):.2f}%"
    (only,) = found
    if only.change:
        effect = f"{-only.energy_saving_pct:+.1f}% energy, {only.slowdown_pct:+.1f}% time"
        return f"{only.workload}: {only.choice}, {effect}"
    return f"{only.workload}: {'inconclusive' if only.outcome == 'inconclusive' else 'change nothing'}"
