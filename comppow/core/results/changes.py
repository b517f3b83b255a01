"""Changes to caps: made, foreseen, or read from the log."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec

from comppow.core.results.base import Result
from comppow.core.setting import Cap

Action = Literal["set", "restored", "refused", "restore-failed", "would-set", "skipped", "expired"]


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """What happened to one cap of one GPU, or a note about a lease."""

    action: Action
    gpu: str | None = None
    control: Cap | None = None
    before: float | None = None
    after: float | None = None
    """None is the device's default, or a value that it cannot report."""
    note: str | None = None


class Logged(Change, frozen=True, kw_only=True):
    """A change as the log holds it."""

    time: datetime
    lease: str
    owner: str
    by: str
    """The user who made the change, who is not the owner when a lease is recovered."""
    uid: int = -1
    """Filled in from the file's owner, which its writer cannot forge."""


class Changes(Result, frozen=True, kw_only=True, tag="changes"):
    """The result of `site log`, `site enforce` and `site hold`."""

    changes: Sequence[Change]
