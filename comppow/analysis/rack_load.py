"""What recorded GPUs draw together."""

from collections.abc import Iterable, Sequence

import numpy as np

from comppow.analysis.energy import Series, cumulative_j, power_w, rise_between
from comppow.core import signals
from comppow.core.recording import Track
from comppow.core.spans import in_order

WINDOW_NS = 100_000_000
"""Faster samples are averaged over this: power supplies ride through shorter spikes."""
_MOST_TIMES_PER_READING = 16


def job_power(tracks: Iterable[Track], gpus: float, cap_w: float = np.inf) -> Series | None:
    """A job's power over time, with each GPU's clipped at `cap_w`.

    GPUs beyond those recorded are taken to move in step with them.
    """
    parts = [part for track in tracks if (part := _smoothed(track)) is not None]
    if not parts:
        return None
    time_ns, watts = _sum([(times, np.minimum(each_w, cap_w)) for times, each_w in parts])
    return time_ns, watts * gpus / len(parts)


def peak_and_p99_w(jobs: Sequence[Series]) -> tuple[float, float, bool]:
    """The third value says whether the jobs were recorded at the same time.

    If they were not, their peaks could coincide, so each job's figures are added.
    """
    shared_ns = min(time_ns[-1] for time_ns, _ in jobs) - max(time_ns[0] for time_ns, _ in jobs)
    together = all(2 * shared_ns >= time_ns[-1] - time_ns[0] for time_ns, _ in jobs)
    groups = [_sum(jobs)] if together else jobs
    return sum(float(watts.max()) for _, watts in groups), sum(map(_p99_w, groups)), together


def _p99_w(series: Series) -> float:
    time_ns, watts = series
    if len(watts) < 2:
        return float(watts[0])
    return float(np.quantile(watts, 0.99, weights=np.gradient(time_ns - time_ns[0]), method="inverted_cdf"))


def _smoothed(track: Track) -> Series | None:
    counter = None if track.samples is None else cumulative_j(track.samples, signals.TOTAL)
    if track.samples is None or counter is None:
        return None
    time_ns = counter[0]
    windows = int(time_ns[-1] - time_ns[0]) // WINDOW_NS
    if not 0 < windows < len(time_ns):
        series = power_w(track.samples, signals.TOTAL)
        return series if len(series[0]) else None
    ends_ns = (time_ns[0] // WINDOW_NS + 2 + np.arange(max(1, windows - 1))) * WINDOW_NS
    return ends_ns, rise_between(counter, ends_ns - WINDOW_NS, ends_ns) * (1e9 / WINDOW_NS)


def _sum(parts: Sequence[Series]) -> Series:
    time_ns = in_order(*(times for times, _ in parts))
    # Every node stamps its own times, and to take each GPU at all of them would cost the square of their number.
    most = _MOST_TIMES_PER_READING * max(len(times) for times, _ in parts)
    time_ns = time_ns[:: -(-len(time_ns) // most)]
    total_w = np.zeros(len(time_ns))
    for times, watts in parts:
        total_w += np.interp(time_ns - time_ns[0], times - time_ns[0], watts)
    return time_ns, total_w
