"""Typed put and get: a result becomes an item, and an item becomes a result again."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import TypeVar

import msgspec

from comppow.core.gpu import Gpu
from comppow.core.results.base import StoredResult
from comppow.store.damage import damage
from comppow.store.draft import Draft, drafting
from comppow.store.item import META_FILE, Item, Meta
from comppow.store.store import Store

R = TypeVar("R", bound=StoredResult)
S = TypeVar("S", bound=msgspec.Struct)

# By name, so that a command imports only the kinds that it meets.
_TYPES = {
    "recording": "RecordingSummary",
    "profile": "ProfileSummary",
    "sweep": "SweepSummary",
    "recommendation": "Recommendations",
    "advice": "Advice",
    "budget": "BudgetPlan",
    "stages": "StagePlan",
    "offload": "OffloadPlan",
    "tiles": "TileShortlist",
    "study": "Study",
}


def put_result(
    store: Store, result: R, *, devices: Sequence[Gpu] = (), labels: Mapping[str, str] | None = None
) -> R:
    """Store a result that has no tables, and return it with its ID."""
    with drafting(store.path) as draft:
        return get_result(publish(draft, result, devices=devices, labels=labels), type(result))


def publish(
    draft: Draft,
    result: StoredResult,
    *,
    devices: Sequence[Gpu] = (),
    labels: Mapping[str, str] | None = None,
    host: str | None = None,
    created_ns: int = 0,
) -> Item:
    """Finish a draft as the item of `result`. The keywords are the fields of `Meta` that results leave out."""
    fields = msgspec.structs.asdict(result)
    header = {key: fields.pop(key) for key in StoredResult.__struct_fields__}
    del header["id"], header["created"]
    meta = Meta(
        kind=result.kind,
        devices=tuple(devices),
        labels=dict(labels or {}),
        host=host,
        created_ns=created_ns,
        **header,
    )
    return draft.finish(meta, {key: value for key, value in fields.items() if value is not msgspec.UNSET})


def get_result(item: Item, shape: type[R]) -> R:
    """The result that an item holds."""
    try:
        return msgspec.convert(item.document(), shape)
    except msgspec.ValidationError as error:
        raise damage(item.path, f"{META_FILE}: {error}") from error


def get_fields(item: Item, shape: type[S]) -> S:
    """Some of a result's own fields, as a Struct that names only those. This is for reading many items quickly."""
    return item.details_as(shape)


def any_result(item: Item) -> StoredResult | None:
    """The result that an item of any kind holds, or None for a kind from a later release."""
    if item.kind not in _TYPES:
        return None
    shape: type[StoredResult] = resolve_name(f"comppow.core.results.{item.kind}:{_TYPES[item.kind]}")
    return get_result(item, shape)
