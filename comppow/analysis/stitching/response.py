"""How much each level of power weighs in each reading."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from comppow.analysis.stitching.readings import Readings
from comppow.analysis.stitching.timeline import Levels, Timeline
from comppow.analysis.ticks import Floats

Weights = sparse.csr_array

_LAG_REACH = 7
"""In time constants. What came earlier weighs under 0.1%."""
_ENTRIES_AT_ONCE = 250_000
_CELLS_PER_WINDOW = 32


class Response(NamedTuple):
    """A reading is a first-order lag's mean over a window that ends `delay_s` before its stamp."""

    delay_s: float
    window_s: float = 0.0
    """Zero for a counter, whose readings each have their own."""
    lag_s: float = 0.0

    def spans_s(self, readings: Readings) -> tuple[Floats, Floats]:
        return readings.start_s - self.delay_s - self.window_s, readings.end_s - self.delay_s


def weights(timeline: Timeline, readings: Readings, response: Response) -> Weights:
    """One row per reading and one column per level. Each row sums to 1."""
    start_s, end_s = response.spans_s(readings)
    edges_s, levels = timeline.edges_s, len(timeline.levels)
    cell_s = (response.window_s + response.lag_s) / _CELLS_PER_WINDOW
    if cell_s * len(edges_s) < 4 * (edges_s[-1] - edges_s[0]):
        return _weigh(edges_s, timeline.level, levels, start_s, end_s, response.lag_s, readings.age_s)
    # Long windows overlap and would visit each short kernel many times, so those are summed into cells first.
    needed_s = [start_s.min() - _LAG_REACH * response.lag_s, end_s.max()]
    first, last = (np.clip(needed_s, edges_s[0], edges_s[-1]) - edges_s[0]) // cell_s
    grid_s = edges_s[0] + cell_s * np.arange(first - 1, last + 3)
    cells = _weigh(edges_s, timeline.level, levels, grid_s[:-1], grid_s[1:], 0.0)
    count = len(grid_s) - 1
    return Weights(_weigh(grid_s[1:-1], np.arange(count), count, start_s, end_s, response.lag_s) @ cells)


def _weigh(
    edges_s: Floats,
    column: Levels,
    columns: int,
    start_s: Floats,
    end_s: Floats,
    lag_s: float,
    blur_s: float = 0.0,
) -> Weights:
    first = np.searchsorted(edges_s, start_s - _LAG_REACH * lag_s - blur_s / 2, "right")
    counts = np.maximum(np.searchsorted(edges_s, end_s + blur_s / 2), first) - first + 1
    cuts = np.searchsorted(np.cumsum(counts), np.arange(0, counts.sum(), _ENTRIES_AT_ONCE), "right")
    blocks = []
    for rows in (slice(*each) for each in pairwise(np.unique(np.append(cuts, len(counts))))):
        count = counts[rows]
        pointers = np.append(0, np.cumsum(count))
        segment = np.arange(pointers[-1]) - np.repeat(pointers[:-1] - first[rows], count)
        until_s = edges_s.take(segment, mode="clip")
        since_start_s, since_end_s = (np.repeat(at_s[rows], count) - until_s for at_s in (start_s, end_s))
        so_far = _faded(since_end_s, lag_s, blur_s) - _faded(since_start_s, lag_s, blur_s)
        so_far /= since_end_s - since_start_s
        so_far[pointers[1:] - 1] = 1
        share = np.diff(so_far, prepend=0)
        share[pointers[:-1]] = so_far[pointers[:-1]]
        layout = (share, column[segment].astype(np.int32), pointers.astype(np.int32))
        block = Weights(layout, shape=(len(count), columns))
        block.sum_duplicates()
        blocks.append(block)
    return blocks[0] if len(blocks) == 1 else Weights(sparse.vstack(blocks, format="csr"))


def _faded(age_s: Floats, lag_s: float, blur_s: float) -> Floats:
    """The integral of the share of the sensor's output that stems from more than `age_s` ago.

    An average has a lag. A counter has a blur instead: its stamps are off by up to half of that either way.
    """
    if blur_s:
        within_s = np.maximum(blur_s / 2 - np.abs(age_s), 0)
        return np.asarray(np.minimum(age_s, 0) - within_s**2 / (2 * blur_s))
    if not lag_s:
        return np.minimum(age_s, 0)
    return np.minimum(age_s, 0) - lag_s * np.expm1(-np.maximum(age_s, 0) / lag_s)
