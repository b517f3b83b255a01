"""A site's rules for caps, and who can hold one."""

import os
from typing import Annotated, Literal

import msgspec

from comppow.core.toml_file import Table

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]


class Limit(Table, frozen=True, kw_only=True):
    """The values of a cap that may be asked for."""

    min: Positive | None = None
    max: Positive | None = None

    def __post_init__(self) -> None:
        if self.min and self.max and self.min > self.max:
            raise ValueError("min is above max")


class Commands(Table, frozen=True, kw_only=True):
    """Argument lists, in which `{gpu}`, `{pci}` and `{value}` are filled in."""

    set: tuple[str, ...]
    reset: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not any("{value}" in argument for argument in self.set):
            raise ValueError("set must hold {value}")
        for command in filter(None, (self.set, self.reset)):
            if not os.path.isabs(command[0]):
                raise ValueError(f"{command[0]!r} must be an absolute path")
            if not any("{gpu}" in argument or "{pci}" in argument for argument in command):
                raise ValueError("a command must name its GPU with {gpu} or {pci}")


class NodePolicy(Table, frozen=True, kw_only=True):
    """Standing power caps, one for each GPU by index. The node's ceiling guards against a slip in them."""

    power_caps_w: Annotated[tuple[Positive, ...], msgspec.Meta(min_length=1)]
    ceiling_w: Positive | None = None

    def __post_init__(self) -> None:
        if self.ceiling_w and sum(self.power_caps_w) > self.ceiling_w + 1e-6:
            raise ValueError(f"power_caps_w add up to {sum(self.power_caps_w):g} W, above ceiling_w")


class Owner(msgspec.Struct, frozen=True, kw_only=True):
    """Who holds a lease."""

    kind: Literal["process", "slurm-job", "site"]
    user: str
    pid: int | None = None
    command: str | None = None
    job_id: str | None = None
    slurm_conf: str | None = None

    def __str__(self) -> str:
        if self.kind == "process":
            return f"process {self.pid} of {self.user} ({self.command})"
        return f"Slurm job {self.job_id} of {self.user}" if self.kind == "slurm-job" else "the site"
