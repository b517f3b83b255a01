"""The result of `comppow compare`."""

from typing import Literal

import msgspec

from comppow.core.origin import Origin
from comppow.core.results.base import Result
from comppow.core.setting import Setting

Verdict = Literal["higher", "lower", "within noise", "noise unknown"]


class Compared(msgspec.Struct, frozen=True, kw_only=True):
    """One of the two items, by the keys that every item has."""

    id: str
    kind: str
    name: str | None
    headline: str
    created: str
    origin: Origin
    setting: Setting | None
    command: tuple[str, ...]
    sources: tuple[str, ...]
    group: str | None
    partial: bool
    warnings: tuple[str, ...]


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """One figure of A and of B."""

    metric: str
    unit: str
    a: float
    b: float
    change_pct: float | None
    interval_pct: tuple[float, float] | None
    verdict: Verdict
    """Of B against A."""
    subject: str | None = None
    """The kernel or workload, with which `metric` then starts."""


class Comparison(Result, frozen=True, kw_only=True, tag="comparison"):
    """How B differs from A."""

    compared: str
    """The kind of both items."""
    a: Compared
    b: Compared
    origin: Origin
    rows: tuple[Difference, ...]
    notes: tuple[str, ...]
