"""What a job's processes say to each other."""

import msgspec

from comppow.analysis.pace import Load, Span
from comppow.core.finding import Finding
from comppow.core.gpu import Gpu
from comppow.core.results.changes import Change
from comppow.core.setting import Cap, PowerRange, Setting
from comppow.devices.interfaces import Range
from comppow.store.item import Meta

OWN = ""
"""Stands for the ID of the process that carries an order out."""


class _Tagged(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    pass


class Hello(_Tagged, frozen=True):
    """Each process's first message."""

    node: str
    gpus: tuple[Gpu, ...]
    problem: str | None = None
    """Why it has no GPUs to offer."""


class Beat(_Tagged, frozen=True):
    """A sign of life, with the sender's time."""

    sent_ns: int


class Assign(_Tagged, frozen=True):
    """The leader's first order: the processes that it leads, and which of its GPUs each looks after."""

    gpus: dict[str, list[int]]


class Limits(_Tagged, frozen=True):
    """Say what stands in the way of a cap, and else which values it can take."""

    cap: Cap


class Hold(_Tagged, frozen=True):
    """Hold a setting. With `keep_lower`, a lower cap that is already in force stays."""

    setting: Setting
    keep_lower: bool = False


class PowerRanges(_Tagged, frozen=True):
    """Give each GPU's power cap, and how far it may be moved."""


class HoldPower(_Tagged, frozen=True):
    """Hold a power cap on each GPU, and no other. The caps are listed by the process that looks after them."""

    caps_w: dict[str, list[float]]


class Verify(_Tagged, frozen=True):
    """Check that no GPU runs above its clock cap."""


class Release(_Tagged, frozen=True):
    """End the lease."""


class Measure(_Tagged, frozen=True):
    """Give each GPU's means over spans on the leader's clock."""

    spans: list[Span]
    findings: bool = False
    """Whether to give the waste that shows since the first span began, too."""


class Record(_Tagged, frozen=True):
    """Start a recording."""

    meta: Meta
    rate_hz: float


class Save(_Tagged, frozen=True):
    """Store the recording. A node whose job made no marks takes those in the leader's file `marks`."""

    marks: str


class Start(_Tagged, frozen=True):
    """Start this node's share of the job, if the process has a command."""

    env: dict[str, str]


class Running(_Tagged, frozen=True):
    """Say whether that share still runs."""


class Stop(_Tagged, frozen=True):
    """Stop that share."""


class End(_Tagged, frozen=True):
    """The last order. With `error`, the leader gave up."""

    error: str | None = None


class Reply(_Tagged, frozen=True):
    """The answer to one order. Each order has one, in turn."""

    error: str | None = None
    notes: tuple[str, ...] = ()
    allowed: Range | None = None
    power_ranges: tuple[PowerRange, ...] = ()
    changes: tuple[Change, ...] = ()
    loads: tuple[Load, ...] = ()
    findings: tuple[Finding, ...] = ()
    running: bool = False
    recording_id: str | None = None


class Left(_Tagged, frozen=True):
    """A process's last message, if it goes before the end."""

    why: str


_OfGpus = Limits | Hold | PowerRanges | HoldPower | Verify | Release | Measure
Order = _OfGpus | Assign | Record | Save | Start | Running | Stop | End
Message = Order | Hello | Beat | Reply | Left
