"""A recorded GPU's iterations, from the best evidence that it has: marks or its optimizer, then kernels, then power."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from comppow.analysis.energy import power_w, series
from comppow.analysis.iterations.detection import find_iterations, usual_length
from comppow.analysis.iterations.marked import (
    is_optimizer_step,
    loop_name,
    once_a_loop,
    own_regions,
    without_pauses,
)
from comppow.analysis.iterations.matching import LONGEST
from comppow.analysis.iterations.traced import Stamps, kernel_starts_ns
from comppow.analysis.ticks import find_updates
from comppow.core import signals
from comppow.core.recording import Track
from comppow.core.units import NS_PER_S, format_seconds

LEAST_UPDATES = 4
"""Per iteration, for a sensor to show it."""


class Loop(NamedTuple):
    """A GPU's iterations, and what they were found in."""

    source: str
    period_s: float
    start_ns: Stamps
    end_ns: Stamps


def find_loop(track: Track, marks: pd.DataFrame | None = None) -> Loop | None:
    """The GPU's iterations, or None if nothing repeats."""
    loop = _from_marks(own_regions(marks))
    if loop:
        return loop
    if track.kernels is not None and len(track.kernels):
        start_ns = kernel_starts_ns(track.kernels)
        if len(start_ns) > 1:
            return _from_starts("kernels", start_ns)
    if track.samples is None:
        return None
    return _from_signal("power", *power_w(track.samples, signals.TOTAL)) or _from_signal(
        "activity", *series(track.samples, signals.COMPUTE_ACTIVITY)
    )


def iteration_marks(track: Track, marks: pd.DataFrame | None = None) -> pd.DataFrame:
    """The `iteration` lane of a timeline. It is empty where nothing repeats."""
    loop = find_loop(track, marks) or Loop("", 0, np.empty(0, np.int64), np.empty(0, np.int64))
    return pd.DataFrame({"start_ns": loop.start_ns, "end_ns": loop.end_ns}).assign(
        name="iteration", lane="iteration"
    )


def update_period_s(samples: pd.DataFrame) -> float | None:
    """How often the sensor's power changes, which may be less often than it was read."""
    time_ns, watts = power_w(samples, signals.TOTAL)
    if len(time_ns) < 10 or time_ns[0] == time_ns[-1]:
        return None
    return find_updates((time_ns - time_ns[0]) / NS_PER_S, watts[:, None]).period_s


def aliasing(samples: pd.DataFrame, loop: Loop, update_s: float) -> str | None:
    """A warning, where the sensor updates too seldom to follow the iterations."""
    if loop.period_s >= LEAST_UPDATES * update_s:
        return None
    sensor, period = (
        f"The sensor updates every {format_seconds(round(update_s, 4))}",
        format_seconds(loop.period_s),
    )
    if loop.source in ("power", "activity"):
        return f"{sensor}, so the period of {period} may be aliasing of a faster loop. Kernels or marks would tell."
    text = f"{sensor}, too seldom for iterations of {period}: only their mean energy is known."
    beat_hz = abs(1 / loop.period_s - round(update_s / loop.period_s) / update_s)
    if beat_hz * loop.period_s < 0.7 and (wave_s := _wave_near(samples, loop, beat_hz)):
        text += f" The {wave_s:.2g} s wave in the power readings is aliasing of the two, and not in the job."
    return text


def _wave_near(samples: pd.DataFrame, loop: Loop, expected_hz: float) -> float | None:
    """The period of a wave of about this frequency, if it makes up much of the readings during the loop."""
    time_ns, watts = power_w(samples, signals.TOTAL)
    time_s = (time_ns - loop.start_ns[0]) / NS_PER_S
    during = np.flatnonzero((time_s > 0) & (time_ns < loop.end_ns[-1]) & (time_s * expected_hz < 10))[:20_000]
    time_s, watts = time_s[during], watts[during]
    if len(during) < 8 or time_s[-1] * expected_hz < 1 or not watts.var():
        return None

    def unexplained(hz: float) -> float:
        terms = np.column_stack([np.sin(2 * np.pi * hz * time_s), np.cos(2 * np.pi * hz * time_s), time_s**0])
        return float(np.var(watts - terms @ np.linalg.lstsq(terms, watts)[0]) / watts.var())

    share, hz = min((unexplained(hz), hz) for hz in expected_hz * np.linspace(0.75, 1.25, 101))
    return float(1 / hz) if share < 0.6 else None


def _from_marks(regions: pd.DataFrame) -> Loop | None:
    if regions.empty:
        return None
    name = loop_name(list(map(str, regions["name"])), regions["start_ns"].to_numpy(np.int64))
    if name is None:
        return None
    start_ns, end_ns = (
        regions[edge][regions["name"] == name].to_numpy(np.int64) for edge in ("start_ns", "end_ns")
    )
    if not is_optimizer_step(name):
        return _from_starts("marks", once_a_loop(name, start_ns))
    start_ns, end_ns = without_pauses(start_ns, end_ns)
    return Loop("optimizer", float(np.mean(end_ns - start_ns)) / NS_PER_S, start_ns, end_ns)


def _from_starts(source: str, start_ns: Stamps) -> Loop:
    gaps_ns = np.diff(start_ns)
    period_ns = round(usual_length(gaps_ns.astype(np.float64)))
    lengths_ns = (
        np.where(gaps_ns <= LONGEST * period_ns, gaps_ns, period_ns) if source == "kernels" else gaps_ns
    )
    return Loop(source, period_ns / NS_PER_S, start_ns, start_ns + np.append(lengths_ns, period_ns))


def _from_signal(source: str, time_ns: Stamps, values: np.ndarray) -> Loop | None:
    found = find_iterations((time_ns - time_ns[:1]) / NS_PER_S, values)
    if found.period_s is None:
        return None
    start_ns, end_ns = (
        time_ns[0] + np.round(each * NS_PER_S).astype(np.int64) for each in (found.starts_s, found.ends_s)
    )
    return Loop(source, found.period_s, start_ns, end_ns)
