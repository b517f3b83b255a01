"""The hint file: each operation's affinity and criticality, for a power manager. docs/exports.md has its keys."""

import msgspec

from comppow.allocate.phases import kernel_affinity, kernel_criticality
from comppow.allocate.recommend import recommend
from comppow.core.affinity import Affinity, Criticality
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.origin import Origin
from comppow.core.results.profile import ProfileSummary
from comppow.store.item import Item
from comppow.store.profiles import read_profile
from comppow.store.recommendations import read_recommendations
from comppow.store.results import get_result
from comppow.store.sweeps import read_sweep


class Operation(msgspec.Struct, frozen=True):
    """The hints for one kernel or workload."""

    name: str
    device: str | None
    affinity: Affinity | None
    criticality: Criticality | None
    jostling: float | None


class Hints(msgspec.Struct, frozen=True, kw_only=True):
    """The whole file."""

    format: str = "comppow-hints"
    version: int = 1
    source: str
    origin: Origin
    operations: list[Operation]


def hints_of(item: Item) -> Hints:
    """The hints of a profile, a sweep or advice. Only a profile has phases."""
    operations = _from_profile(item) if item.kind == "profile" else _from_advice(item)
    if not any(each.affinity or each.criticality for each in operations):
        raise InputError(
            f"{item.kind.capitalize()} {item.id} has no component power, activity or kernel shape, so it gives "
            "no hint. `comppow profile WORKLOAD` or `comppow sweep WORKLOAD` collects them."
        )
    return Hints(source=item.id, origin=item.meta.origin, operations=operations)


def _from_profile(item: Item) -> list[Operation]:
    profile = read_profile(item)
    models = {(gpu.host, gpu.id): gpu.model for gpu in profile.gpus}
    bins = dict(iter(profile.bins.groupby("kernel")))
    measured = get_result(item, ProfileSummary).jostling
    jostling = None
    if measured and measured.correlation is not None and len(profile.kernels) == 1:
        jostling = max(0.0, -measured.correlation)
    return [
        Operation(
            kernel.name,
            models.get((kernel.host, kernel.gpu)),
            kernel_affinity(kernel, bins.get(index, profile.bins.iloc[:0])),
            kernel_criticality(kernel),
            jostling,
        )
        for index, kernel in enumerate(profile.kernels)
    ]


def _from_advice(item: Item) -> list[Operation]:
    found = recommend(read_sweep(item), Goal()) if item.kind == "sweep" else read_recommendations(item)
    return [
        Operation(each.workload, each.device, each.affinity, each.criticality, each.jostling)
        for each in found
    ]
