"""The energy of a trace's spans, as far as the sensor can tell them from the kernels around them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from comppow.analysis.cells import Mask, Values
from comppow.analysis.energy import Series, cumulative_j, known_ns, power_w, rise_between, series
from comppow.core import signals
from comppow.core.spans import Spans
from comppow.core.units import NS_PER_S

LONGEST_AVERAGE_S = 1.0
"""Sensors average over up to a second, so a shorter gap does not show in power."""
_LEAST_METERED = 0.9
"""Of a trace. With power for less of it, its energy is unknown."""
_LEAST_RESOLVED = 0.9
"""Of a kind of time. With less of it in spans that the sensor resolves, its energy is rough."""
_FIRST_ROWS = 100_000
"""Enough to show how often a sensor updates."""


class Cost(NamedTuple):
    """The energy of some of a trace's time."""

    energy_j: float
    brief_j: float
    """The part of it in spans too short to show in power alone."""
    rough: bool
    """Whether the readings are largely those of the work around it."""


class Levels(NamedTuple):
    """The mean power in each of some spans, which is NaN in a hole."""

    watts: Values
    resolved: Mask
    brief: Mask

    def at_most(self, ceiling_w: float | None) -> "Levels":
        """With a ceiling on the power of the brief spans that the sensor does not resolve."""
        blurred = self.brief & ~self.resolved
        return self._replace(watts=np.where(blurred, np.fmin(self.watts, ceiling_w or np.inf), self.watts))

    def cost(self, seconds: Values) -> Cost:
        """Of so many seconds of each span. Those in holes are taken at the mean power of the others."""
        read_s = np.where(np.isfinite(self.watts), seconds, 0)
        joules = np.nan_to_num(self.watts) * read_s * seconds.sum() / (read_s.sum() or 1)
        rough = seconds[self.resolved].sum() < _LEAST_RESOLVED * seconds.sum()
        return Cost(float(joules.sum()), float(joules[self.brief].sum()), bool(rough))


@dataclass(frozen=True, kw_only=True, eq=False)
class Meter:
    """One component's energy, and how far its readings spread an edge in power."""

    samples: pd.DataFrame
    counter: Series
    update_ns: int
    settling_ns: int
    """For how long after a change a reading still shows what came before."""

    def mean_w(self, spans: Spans) -> Values:
        """Over the part of each span that was read."""
        read_s = known_ns(self.samples, self.counter, *spans) / NS_PER_S
        return rise_between(self.counter, *spans) / np.where(read_s > 0, read_s, np.nan)

    def energy_j(self, spans: Spans) -> float:
        """Of all the spans, with any holes in them taken at the mean power of the rest."""
        read_ns = int(known_ns(self.samples, self.counter, *spans).sum())
        return float(rise_between(self.counter, *spans).sum()) * spans.total_ns / (read_ns or 1)

    def levels(self, spans: Spans) -> Levels:
        """A span that is long enough is read without its edges."""
        lengths_ns = spans.end_ns - spans.start_ns
        resolved = lengths_ns > 1.5 * (self.settling_ns + self.update_ns)
        inner = Spans(spans.start_ns + resolved * self.settling_ns, spans.end_ns - resolved * self.update_ns)
        watts = self.mean_w(inner)
        return Levels(watts, resolved & np.isfinite(watts), lengths_ns < LONGEST_AVERAGE_S * NS_PER_S)


def meter_of(samples: pd.DataFrame, component: str, busy: Spans) -> Meter | None:
    """None unless the energy is known for nearly all of the time that kernels ran."""
    counter = cumulative_j(samples, component)
    if counter is None or known_ns(samples, counter, *busy).sum() < _LEAST_METERED * busy.total_ns:
        return None
    steps_ns = np.diff(power_w(samples.iloc[:_FIRST_ROWS], component)[0])
    update_ns = int(np.median(steps_ns[steps_ns > 0]) if steps_ns.any() else np.ptp(counter[0]))
    counted = len(series(samples, signals.energy(component))[0]) >= 2
    settling_ns = update_ns + (update_ns if counted else round(LONGEST_AVERAGE_S * NS_PER_S))
    return Meter(samples=samples, counter=counter, update_ns=update_ns, settling_ns=settling_ns)
