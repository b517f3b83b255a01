"""All that an experiment on a job asks of the job's GPUs, on however many nodes they are."""

from collections.abc import Sequence
from typing import Protocol

from comppow.analysis.findings.waste import find_waste
from comppow.analysis.held_back import with_limits
from comppow.analysis.pace import Load, Span, load_of
from comppow.collect.sampler.capture import Capture
from comppow.core.finding import Finding
from comppow.core.recording import Recording
from comppow.core.setting import Setting
from comppow.core.units import NS_PER_S


class Caps(Protocol):
    """Sets the caps of a job's GPUs. A `Lease` is one."""

    def change(self, setting: Setting) -> object:
        """Hold `setting` on every GPU by the time this returns, or on none and raise a ControlError."""


class Meter(Protocol):
    """Reads a job's GPUs."""

    def loads(self, spans: Sequence[Span]) -> Sequence[Load]:
        """Each GPU's means over some spans that have just ended, in order and on the caller's clock."""


class LocalMeter:
    """The GPUs that this node samples."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture

    def loads(self, spans: Sequence[Span]) -> Sequence[Load]:
        # Power comes from a counter's change, so it takes readings from before the first span.
        tracks = self._capture.tracks(spans[0][0] - NS_PER_S)
        return [with_limits(load_of(track, spans), track, spans) for track in tracks]

    def findings(self, since_ns: int) -> Sequence[Finding]:
        """The waste that the samples show from then on."""
        return find_waste(Recording(tracks=self._capture.tracks(since_ns)))
