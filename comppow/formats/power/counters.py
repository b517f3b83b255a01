"""Turning a log's energy column into a counter that only rises."""

from collections.abc import Callable

import numpy as np

from comppow.core.holes import holes
from comppow.core.text import counted
from comppow.core.units import NS_PER_S, format_watts
from comppow.formats.notes import Notes
from comppow.formats.power.plausibility import LEAST_W, MOST_GPU_W, MOST_NODE_W, note_sum
from comppow.formats.tables.columns import JOULES
from comppow.formats.tables.dates import Times
from comppow.formats.tables.numbers import Floats
from comppow.formats.tables.table import Mask

IF_A_SWEEP = (
    "If its rows are a sweep's runs, name their setting with --map clock_mhz=COLUMN or power_cap_w=COLUMN."
)
_MAX_FALLING_SHARE = 0.25
_DISAGREEMENT = 1.25
"""Sampled power and a sound counter differ by a few percent on real logs."""
_GROSS_DISAGREEMENT = 4.0
_SHORTEST_CHECK_S = 2.0
_JUMP = 10
"""Times the rate of a counter's busy steps."""
_JUMP_FROM_ZERO = 4
"""Less is enough from 0, which is also what a counter gives until its first good read."""
_FASTEST_UPDATE_S = 1e-3
"""Of any counter: the MI300's."""


def energy_counter(
    time_ns: Times, values: Floats, power_w: Floats | None, notes: Notes, *, stamped: bool, chosen: bool
) -> Floats | None:
    """Joules since the first reading, across resets; None where the power readings are the better source.

    A counter that the user has `chosen` never yields to them.
    """
    known = _readings(values)
    if power_w is not None and np.isfinite(power_w).sum() < 2:
        power_w = None
    may_yield = power_w is not None and not chosen
    if len(known) < 2 or (may_yield and known[-1] - known[0] < 0.9 * (len(values) - 1)):
        return None if may_yield or not len(known) else values - values[known[0]]
    steps, elapsed_s = np.diff(values[known]), np.diff(time_ns[known]) / NS_PER_S
    if not steps.any() or (steps < 0).sum() > max(1, _MAX_FALLING_SHARE * len(steps)):
        problem = "falls as often as it rises, so it is no counter" if steps.any() else "never changes"
        if not may_yield:
            raise notes.error(
                f"its energy column {problem}. If each row holds the energy since the row before, "
                f"give --map interval_energy=COLUMN. {IF_A_SWEEP}"
            )
        notes.warn(f"its energy column {problem}. Energy comes from the power readings.")
        return None
    expected = None if power_w is None else np.diff(_integral(time_ns, power_w)[known])
    in_hole = holes(time_ns[known])
    broken = _breaks(steps, elapsed_s, values[known], notes)
    if broken[0] and not steps[0]:  # It was not read at first. One step is estimated, and no more.
        unread = np.arange(len(values)) < known[np.argmax(steps > 0)]
        values = np.where(unread, np.nan, values)
        return energy_counter(time_ns, values, power_w, notes, stamped=stamped, chosen=chosen)
    if broken.any():
        guess = _at_nearby_rate(steps, elapsed_s, broken) if expected is None else expected
        steps = np.where(broken, np.where(in_hole, 0, guess), steps)
    if expected is not None:
        sums = (float(each[~in_hole].sum()) for each in (steps, expected, elapsed_s))
        if not _agrees(*sums, notes=notes, stamped=stamped, chosen=chosen):
            return None
    counter = np.full(len(values), np.nan)
    counter[known] = np.append(0.0, np.cumsum(steps))
    return counter


def check_rate(
    energy_j: float, span_s: float, notes: Notes, unit_option: Callable[[str], str] | None = None
) -> None:
    """Say so where an energy stands for a power that no GPU draws. `unit_option` is for a column with no unit."""
    if not span_s:
        return
    mean_w = energy_j / span_s
    if LEAST_W <= mean_w <= MOST_NODE_W:
        note_sum(mean_w, notes)
        return
    if unit_option:
        fitting = (
            unit for unit in ("mj", "uj", "wh", "kwh") if LEAST_W <= mean_w * JOULES[unit] <= MOST_GPU_W
        )
        raise notes.error(
            f"its energy column has no unit, and as joules it would mean {format_watts(mean_w)}. "
            f"Give one, as in {unit_option(next(fitting, 'mj'))}."
        )
    notes.warn(
        f"its energy counter stands for {format_watts(mean_w)}, which no working GPU draws. "
        "The counter is dead, or its unit is wrong: log power as well."
    )


def implied_interval_s(energy_j: Floats, power_w: Floats) -> float | None:
    """The time between rows that makes a counter agree with the power beside it, to two digits."""
    known = np.isfinite(energy_j) & (power_w > 0)
    steps = np.diff(energy_j[known])
    if not steps.any() or (steps < 0).any():
        return None
    return float(f"{steps.sum() / power_w[known][1:].sum():.2g}")


def _readings(values: Floats) -> Times:
    """The rows that hold a true reading. A failed read gives 0, or a value out of line, and is no reset."""
    known = np.flatnonzero(np.isfinite(values))
    positive = values[known] > 0
    if positive.any():
        # Zeros at the start may be true, and one at the end may be a reset. `_breaks` judges those.
        kept = positive | ~np.maximum.accumulate(positive)
        kept[-1] |= positive[-2:].any()
        known = known[kept]
    before, middle, after = values[known[:-2]], values[known[1:-1]], values[known[2:]]
    odd = (after >= before) & ((middle < before) | (middle > after))
    if odd.sum() > max(2, _MAX_FALLING_SHARE / 2 * len(known)):
        return known
    return np.delete(known, np.flatnonzero(odd) + 1)


def _jumps(steps: Floats, elapsed_s: Floats, *, from_zero: bool) -> Mask:
    """The steps up by more than the GPU can have used, with the zeros before a first one."""
    jumps, rises = np.zeros(len(steps), bool), np.flatnonzero(steps > 0)
    if len(rises) < 3:
        return jumps
    # A counter that is read faster than it is updated rises by all since its last change.
    since_s = np.diff(np.cumsum(elapsed_s)[rises], prepend=0)
    usual_s = max(float(np.median(since_s)), _FASTEST_UPDATE_S)
    rates_w = steps[rises] / np.maximum(since_s, usual_s)
    high_w = np.quantile(rates_w, 0.9, method="lower")
    too_high = rates_w > max(_JUMP * high_w, MOST_GPU_W)
    # Several in a row are a whole node at work.
    sustained = np.append(too_high[1:], False) | np.append(False, too_high[:-1])
    jumps[rises] = too_high & (~sustained | (rates_w > MOST_NODE_W))
    first_w = steps[rises[0]] / max(elapsed_s[rises[0]], usual_s)
    if from_zero and first_w > max(_JUMP_FROM_ZERO * high_w, MOST_GPU_W / 2):
        jumps[: rises[0] + 1] = True
    return jumps


def _breaks(steps: Floats, elapsed_s: Floats, readings: Floats, notes: Notes) -> Mask:
    """The steps that are not energy: back, at a reset or a wrap, or too far ahead."""
    falls, jumps = steps < 0, _jumps(steps, elapsed_s, from_zero=readings[0] == 0)
    for found, what in ((falls, "went back {}, by a reset or a wrap"), (jumps & (steps > 0), "jumped {}")):
        if found.any():
            notes.warn(
                f"an energy counter {what.format(counted(int(found.sum()), 'time'))}. "
                "The step across each is estimated from the readings around it."
            )
    return falls | jumps


def _integral(time_ns: Times, power_w: Floats) -> Floats:
    time_s, known = (time_ns - time_ns[0]) / NS_PER_S, np.isfinite(power_w)
    filled = power_w if known.all() else np.interp(time_s, time_s[known], power_w[known])
    return np.append(0.0, np.cumsum((filled[1:] + filled[:-1]) / 2 * np.diff(time_s)))


def _at_nearby_rate(steps: Floats, elapsed_s: Floats, broken: Mask) -> Floats:
    sound = np.flatnonzero(~broken & (elapsed_s > 0))
    if not len(sound):
        return np.zeros(len(steps))
    return np.interp(np.arange(len(steps)), sound, steps[sound] / elapsed_s[sound]) * elapsed_s


def _agrees(
    counted_j: float, integral_j: float, span_s: float, *, notes: Notes, stamped: bool, chosen: bool
) -> bool:
    if integral_j <= 0 or counted_j <= 0:
        return counted_j > 0
    ratio = counted_j / integral_j
    factor = max(ratio, 1 / ratio)
    if factor < _DISAGREEMENT or (span_s < _SHORTEST_CHECK_S and stamped and factor < _GROSS_DISAGREEMENT):
        return True
    trusted = chosen or factor < (_GROSS_DISAGREEMENT if stamped else 300)
    notes.warn(
        f"its energy counter gives {ratio:.3g} times the energy of its power readings. "
        f"Energy comes from the {'counter' if trusted else 'power readings'}."
        + ("" if stamped else " Check --interval.")
    )
    return trusted
