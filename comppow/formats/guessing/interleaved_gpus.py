"""Telling apart GPUs that take turns in a log with no column for them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from comppow.core.units import NS_PER_S
from comppow.formats.notes import Notes
from comppow.formats.tables.dates import Times
from comppow.formats.tables.numbers import Floats

MAX_TURNS = 32
_MOST_IN_A_NODE = 8
_EXAMINED_ROWS = 20_000
_CONVINCING_F = 12.0
_SLOWEST_READ_NS = 150_000_000
_FASTEST_SENSOR_NS = 15_000_000
"""NVIDIA's sensors refresh every 20 ms at best, so readings that alternate faster are of different GPUs."""

Turns = NDArray[np.intp]


def find_turns(
    time_ns: Times, power_w: Floats | None, steady: Sequence[Floats], notes: Notes, *, nvidia: bool
) -> Turns | None:
    """Each row's GPU, or -1 in a round with rows missing. None for a log of one GPU.

    `steady` holds signals that cannot jump from row to row on one GPU, such as temperature.
    """
    steps = np.abs(np.diff(time_ns[:_EXAMINED_ROWS]))
    if len(steps) < 3:
        return None
    readings = [*steady, *([] if power_w is None else [power_w])]
    if rounds := _rounds(steps):
        count, pause_ns = rounds
        turns = _in_rounds(time_ns, count, pause_ns)
        coarse = not (time_ns[:_EXAMINED_ROWS] % NS_PER_S).any()
        regular = not coarse and (nvidia or len(steps) >= 5 * count)
        if regular or any(_differ_by_turn(values, turns, count) for values in readings):
            return turns
        if not coarse:
            return None
        # Stamps in whole seconds bunch the rows of one fast-polled GPU in just the same way.
        if len(steps) < 10 * count:
            raise notes.error(
                f"rows share their stamps {count} at a time, and no column names a GPU. Give --gpus {count} "
                "if they are different GPUs, or --gpus 1 if they are one."
            )
        notes.warn(
            f"rows share their stamps {count} at a time. If they are different GPUs, give --gpus {count}."
        )
        return None
    count = turns_by_value(readings if nvidia and np.median(steps) < _FASTEST_SENSOR_NS else steady)
    return np.arange(len(time_ns)) % count if count > 1 else None


def given_turns(time_ns: Times | None, rows: int, count: int) -> Turns:
    """For a count that the user gave. Pauses between rounds, if there are any, survive a lost row."""
    rounds = None if time_ns is None or rows < 4 else _rounds(np.abs(np.diff(time_ns[:_EXAMINED_ROWS])))
    if time_ns is not None and rounds and rounds[0] == count:
        return _in_rounds(time_ns, *rounds)
    return np.arange(rows) % count


def turns_by_value(signals: Sequence[Floats]) -> int:
    """The period with which some signal jumps about and comes back; 1 if none does."""
    for signal in signals:
        values = np.nan_to_num(signal[:2000])
        lags = range(1, min(MAX_TURNS, len(values) // 3) + 1)
        change = [np.abs(values[lag:] - values[:-lag]).mean() for lag in lags]
        if change and change[0] >= 1 and min(change) < change[0] / 4:
            return next(lag for lag in lags if change[lag - 1] <= min(1.5 * min(change) + 0.1, change[0] / 4))
    return 1


def turns_by_line(lines: Times) -> int:
    """How many rows stand under each header, where a shell loop ran the tool once a round; else 1."""
    sizes = np.diff(np.flatnonzero(np.diff(lines[:_EXAMINED_ROWS]) > 1), prepend=-1)
    regular = len(sizes) > 1 and not np.ptp(sizes) and sizes[0] <= _MOST_IN_A_NODE
    return int(sizes[0]) if regular else 1


def _rounds(steps: Times) -> tuple[int, float] | None:
    """How many rows come in each quick burst, and a length that only the pauses between bursts exceed."""
    for count in range(2, min(MAX_TURNS, len(steps)) + 1):
        usual_pause = np.quantile(steps, 1 - 0.5 / count, method="higher")
        pauses = np.flatnonzero(steps > usual_pause / 3)
        if not len(pauses) or len(pauses) == len(steps):
            continue
        sizes = np.diff(pauses, prepend=-1)
        if len(pauses) == 1:
            sizes = np.append(sizes, len(steps) - pauses[0])
        quick = np.median(np.delete(steps, pauses))
        if (sizes == count).mean() >= 0.66 and quick < min(usual_pause / 4, _SLOWEST_READ_NS):
            return count, float(usual_pause / 3)
    return None


def _in_rounds(time_ns: Times, count: int, pause_ns: float) -> Turns:
    starts = np.flatnonzero(np.append(True, np.abs(np.diff(time_ns)) > pause_ns))
    sizes = np.diff(starts, append=len(time_ns))
    # A slow read splits a round in two, and a late one joins two; their rows still come out even.
    ends = np.cumsum(sizes)
    place = np.full(len(time_ns), -1)
    at = 0
    odd = np.flatnonzero(sizes % count)
    whole = np.ones(len(sizes), bool)
    while at < len(odd):
        first = odd[at]
        joined = at + 1 < len(odd) and odd[at + 1] == first + 1 and sizes[first] + sizes[first + 1] == count
        whole[first] = joined or (ends[first] == len(time_ns) and sizes[first] < count)
        at += 2 if joined else 1
    kept = np.repeat(whole, sizes)
    place[kept] = np.arange(kept.sum()) % count
    return place


def _differ_by_turn(signal: Floats, turns: Turns, count: int) -> bool:
    """Whether the step from one row to the next depends on the turn: a one-way analysis of variance."""
    steps = np.diff(np.nan_to_num(signal[turns >= 0][:_EXAMINED_ROWS]))
    rounds = len(steps) // count
    if rounds < 2:
        return False
    table = steps[: rounds * count].reshape(rounds, count)
    # Medians, because all GPUs of a job rise and fall together between rounds.
    middle = np.median(table, axis=0)
    noise = np.mean(np.minimum(np.abs(table - middle), np.abs(middle).max()) ** 2)
    return bool(rounds * np.var(middle, ddof=1) > _CONVINCING_F * noise and np.ptp(middle) > 0)
