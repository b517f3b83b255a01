"""Which of a job's events were counted as its steps."""

from typing import Literal

import msgspec

StepSource = Literal["marks", "optimizer", "output", "power"]


class StepDefinition(msgspec.Struct, frozen=True, kw_only=True):
    """How a job's steps were counted: enough to count another run of it in the same way."""

    source: StepSource
    name: str | None = None
    """The mark, the optimizer with its number of parameters, or the form of the line. None if it has none."""
    metrics: tuple[str, ...] = ()
    """The `--metric` options, as they were given."""
    units: tuple[str, ...] = ("steps",)
    """`steps`, `tokens` or both."""

    def same_as(self, other: "StepDefinition | None") -> bool:
        """Whether nothing shows these to be different steps. A change of batch size does not show."""
        if other is None or (self.source, self.units) != (other.source, other.units):
            return False
        return None in (self.name, other.name) or self.name == other.name
