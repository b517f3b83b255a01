"""The result of `comppow restore`."""

from dataclasses import dataclass
from typing import Literal

from comppow.core.results.base import Result
from comppow.core.results.changes import Change


@dataclass(frozen=True)
class Outcome:
    """What became of one lease."""

    lease: str
    state: Literal["restored", "failed", "held", "expired", "left"]
    """`expired` is from before a reboot; `left` is not this user's to restore."""
    message: str
    changes: tuple[Change, ...] = ()

    @property
    def unresolved(self) -> bool:
        """Whether caps stay changed although their owner is gone."""
        return self.state in ("failed", "left")


class Restoration(Result, frozen=True, kw_only=True, tag="restore"):
    """The leases on this node, after those of dead owners were undone."""

    journal: str
    clean: bool
    leases: list[Outcome]
