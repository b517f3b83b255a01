"""Which of an item's recommendations to act on, and whether it suits these GPUs."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.gpu_model import same_model
from comppow.core.recommendation import Recommendation
from comppow.core.setting import CAPS, Setting
from comppow.store.item import Item
from comppow.store.recommendations import KINDS, read_recommendations

ADVISING = (*KINDS, "sweep")
"""The kinds of item that give a setting."""

_VENDOR_WORDS = {
    "amd": r"amd|instinct|radeon|mi\d{2,3}\w?|w\d{4}",
    "nvidia": r"nvidia|tesla|geforce|quadro|titan|[gr]tx\d*|g[bh]\d00|[abhlptv]\d{1,4}[gs]?",
}


def recommendations_in(item: Item, goal: Goal | None = None) -> list[Recommendation]:
    """A sweep is recommended on first. Advice to change nothing gets the default setting."""
    if item.kind == "sweep":
        from comppow.allocate.recommend import recommend
        from comppow.store.sweeps import read_sweep

        found = list(recommend(read_sweep(item), goal or Goal()))
    else:
        found = list(read_recommendations(item))
    if not found:
        raise InputError(
            f"{item.kind.capitalize()} {item.id} recommends no setting. `comppow show {item.id}` has its "
            "findings, and what to measure next."
        )
    found = [replace(each, origin="simulated") if item.meta.origin == "simulated" else each for each in found]
    return [each if each.change else replace(each, setting=Setting(), env={}) for each in found]


def choose(found: Sequence[Recommendation], workload: str | None) -> tuple[Recommendation, list[str]]:
    """The named workload's recommendation. Of several, the mildest: it slows none of them past its budget."""
    if workload is not None:
        named = [each for each in found if each.workload == workload]
        named = named or [each for each in found if _full_name(each) == workload]
        if not named:
            raise InputError(f"No recommendation here is for {workload!r}. There are: {_names(found)}.")
        found = named
    if _spans_models(found):
        raise InputError(f"This advice is for several GPU models. Name one with --workload: {_names(found)}.")
    highest = [max(_caps(each)[index] for each in found) for index in range(len(CAPS))]
    mildest = next((each for each in found if _caps(each) == highest), None)
    alike = len({(each.setting.comm_cus, tuple(each.env.items())) for each in found}) == 1
    if mildest is None or not alike:
        untouched = (each for each in found if each.setting == Setting() and not each.env)
        mildest = next(untouched, None)
    if mildest is None:
        raise InputError(
            f"These workloads need different settings. Name one with --workload: {_names(found)}."
        )
    notes = [] if mildest.meets_goal else [f"No setting that was measured met the goal. {mildest.reason}"]
    if any(each.setting != mildest.setting for each in found):
        best = max(found, key=lambda each: each.energy_saving_pct)
        notes.append(
            f"Of {len(found)} recommendations, this is the mildest: {mildest.setting}, for {mildest.workload!r}. "
            f"--workload picks another, such as {best.workload!r} ({best.energy_saving_pct:.1f}% less energy)."
        )
    return mildest, notes


def vendor_of(advice: Recommendation, gpus: Sequence[Gpu]) -> str | None:
    """As measured, or else from the name of the model."""
    gpu = measured_on(advice, gpus)
    if gpu and gpu.vendor:
        return gpu.vendor
    words = re.findall(r"[a-z0-9]+", (advice.device or "").lower())
    matches = (name for name, known in _VENDOR_WORDS.items() if any(re.fullmatch(known, w) for w in words))
    return next(matches, None)


def measured_on(advice: Recommendation, gpus: Sequence[Gpu]) -> Gpu | None:
    """The first of these GPUs that is of the model that the advice is for."""
    return next((gpu for gpu in gpus if same_model(gpu.model, advice.device)), None)


def objections(advice: Recommendation, gpus: Sequence[Gpu]) -> list[str]:
    """Why this advice should not be applied here."""
    found = ["This advice comes from simulated data."] if advice.origin == "simulated" else []
    for gpu in gpus:
        if not same_model(gpu.model, advice.device):
            return [*found, f"This advice was made for {advice.device}, and GPU {gpu.id} is {gpu.model}."]
    return found


def doubts(advice: Recommendation, then: Gpu | None, gpus: Sequence[Gpu]) -> list[str]:
    """What may have made the advice stale."""
    found = [] if advice.device else ["This advice does not say which GPU model it was made for."]
    for part in ("driver", "firmware"):
        earlier = getattr(then, part, None)
        now = next((version for gpu in gpus if (version := getattr(gpu, part)) not in (None, earlier)), None)
        if earlier and now:
            found.append(
                f"The {part} has changed from {earlier} to {now} since this advice. Sweep again to be sure."
            )
    return found


def _caps(advice: Recommendation) -> list[float]:
    return [getattr(advice.setting, cap) or math.inf for cap in CAPS]


def _spans_models(found: Sequence[Recommendation]) -> bool:
    models = {each.device for each in found if each.device}
    return not all(same_model(*pair) for pair in combinations(models, 2))


def _full_name(advice: Recommendation) -> str:
    return f"{advice.workload} on {advice.device}"


def _names(found: Sequence[Recommendation]) -> str:
    several = _spans_models(found)
    names = list(dict.fromkeys(_full_name(each) if several else each.workload for each in found))
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")
