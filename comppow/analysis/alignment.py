"""Puts a power log on the clock of a kernel trace."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike

from comppow.analysis import energy
from comppow.analysis.activity_match import Activity, Match, best_match, components_by_lead, support
from comppow.analysis.ticks import find_updates
from comppow.core import signals
from comppow.core.errors import InputError
from comppow.core.recording import Alignment, Track
from comppow.core.units import NS_PER_S, format_seconds

GIVEN = "given"
SAME_CLOCK = "same clock"
TIME_ZONE = "time zone"
CORRELATION = "correlation"
GUESS = "guess"
"""Nothing ties the two clocks together, so no energy is attributed to kernels."""

_DATED_NS = range(10**18, 4 * 10**18)
_ZONE_OFFSETS_S = range(-14 * 3600, 14 * 3600 + 1, 900)
_MAX_SKEW_S = 30.0
"""Hosts that run no time service drift apart by about this much."""
_MAX_OFFSET_S = 5e9
_MATCHED_GPUS = 4
_BORNE_OUT = 0.95
"""A correlation that leaves a tenth of power's variance. A job that ran on beside the trace would leave far more."""

Span = tuple[int, int]


def align(
    tracks: Sequence[Track], *, offset_s: float | None = None, zoned: bool = False
) -> tuple[list[Track], Alignment]:
    """Shift every track's samples onto the kernels' clock. `zoned` says that the log states its time zone."""
    log = _span([each.samples[signals.TIME] for each in tracks if each.samples is not None])
    trace = _span(
        [each.kernels[at] for each in tracks if each.kernels is not None for at in ("start_ns", "end_ns")]
    )
    if offset_s is not None and not abs(offset_s) < _MAX_OFFSET_S:
        raise InputError(f"An offset of {offset_s:g} s is longer than any two clocks differ. Check --offset.")
    if offset_s is not None or log is None or trace is None:
        alignment = Alignment(
            offset_s=offset_s or 0.0, uncertainty_s=None, method=SAME_CLOCK if offset_s is None else GIVEN
        )
        if log and trace and _overlap_s(log, trace, alignment.offset_s) <= 0:
            raise _apart(log, trace, f"with an offset of {offset_s:g} s")
    elif log[0] in _DATED_NS and trace[0] in _DATED_NS:
        alignment = _by_date(tracks, log, trace, [0] if zoned else _ZONE_OFFSETS_S)
    else:
        alignment = _by_activity(tracks, log, trace)
    shift_ns = round(alignment.offset_s * NS_PER_S)
    return [_shifted(track, shift_ns) for track in tracks], alignment


def caveat(alignment: Alignment) -> str | None:
    """The warning that an alignment calls for, if any."""
    if alignment.method == GUESS:
        return (
            "Nothing ties the power log's clock to the kernels', so their offset is a guess. "
            "Give what to add to the log's times with --offset."
        )
    if alignment.method == CORRELATION:
        return (
            f"{alignment.offset_s:+,.3f} s was added to the power log's times, give or take "
            f"{format_seconds(alignment.uncertainty_s)}, since power follows the kernels there and not as stamped. "
            "If the clocks did agree, import again with --offset 0, or with the time zone's offset alone."
        )
    return None


def _by_date(tracks: Sequence[Track], log: Span, trace: Span, zones_s: Sequence[int]) -> Alignment:
    possible = [zone_s for zone_s in zones_s if _overlap_s(log, trace, zone_s) > 0]
    if not possible:
        raise _apart(log, trace, "in any time zone" if len(zones_s) > 1 else "as they are stamped")
    zone_s = min(possible, key=abs)
    activities = _activities(tracks, log, trace)
    if not activities:
        return _in_zone(zone_s, possible)
    apart_s = (trace[0] - log[0]) / NS_PER_S
    near = {each: support(activities, each - apart_s, _lateness_s(activities)) for each in possible}
    best_s, *others_s = sorted(possible, key=lambda each: -near[each].correlation)
    if near[best_s].convincing and all(_beats(near[best_s], near[each]) for each in others_s):
        zone_s, possible = best_s, [best_s]
    stated_s = zone_s - apart_s
    skewed = best_match(activities, stated_s - _MAX_SKEW_S, stated_s + _MAX_SKEW_S, stated_s)
    if _overrules(skewed, near[zone_s], stated_s, _lateness_s(activities)):
        return _correlated(skewed, apart_s)
    return _in_zone(zone_s, possible)


def _in_zone(zone_s: int, possible: Sequence[int]) -> Alignment:
    if zone_s and len(possible) > 1:
        return Alignment(
            offset_s=float(zone_s), uncertainty_s=float(max(possible) - min(possible)), method=GUESS
        )
    return Alignment(offset_s=float(zone_s), uncertainty_s=0.0, method=TIME_ZONE if zone_s else SAME_CLOCK)


def _by_activity(tracks: Sequence[Track], log: Span, trace: Span) -> Alignment:
    log_s, trace_s = ((span[1] - span[0]) / NS_PER_S for span in (log, trace))
    apart_s = (trace[0] - log[0]) / NS_PER_S
    overlapping = _overlap_s(log, trace, 0) > min(log_s, trace_s) / 2
    # Clocks that each count from their own start overlap by construction. Far from zero, it is evidence.
    shared = overlapping and min(log[0], trace[0]) / NS_PER_S > 10 * max(log_s, trace_s)
    activities = _activities(tracks, log, trace)
    if activities and shared:
        match, lateness_s = best_match(activities, -log_s, trace_s, -apart_s), _lateness_s(activities)
        if _overrules(match, support(activities, -apart_s, lateness_s), -apart_s, lateness_s):
            return _correlated(match, apart_s)
    elif activities:
        match = best_match(activities, -log_s, trace_s)
        if match.convincing and overlapping and abs(match.offset_s + apart_s) <= 2 * match.uncertainty_s:
            return Alignment(offset_s=0.0, uncertainty_s=2 * match.uncertainty_s, method=SAME_CLOCK)
        if match.convincing:
            return _correlated(match, apart_s)
        stated = support(activities, -apart_s, _lateness_s(activities))
        if overlapping and stated.convincing and stated.correlation > _BORNE_OUT:
            return Alignment(offset_s=0.0, uncertainty_s=2 * stated.uncertainty_s, method=SAME_CLOCK)
    if shared:
        return Alignment(offset_s=0.0, uncertainty_s=0.0, method=SAME_CLOCK)
    return Alignment(
        offset_s=0.0 if overlapping else apart_s, uncertainty_s=max(log_s, trace_s), method=GUESS
    )


def _correlated(match: Match, apart_s: float) -> Alignment:
    return Alignment(offset_s=match.offset_s + apart_s, uncertainty_s=match.uncertainty_s, method=CORRELATION)


def _lateness_s(activities: Sequence[Activity]) -> float:
    """How much of an offset a sensor's delay and window can account for. The stitcher fits those."""
    return max(0.25, 2 * max(each.period_s for each in activities))


def _overrules(match: Match, stated: Match, stated_s: float, lateness_s: float) -> bool:
    """Whether a match is strong enough, and far enough away, to be believed over the files' own stamps."""
    far = abs(match.offset_s - stated_s) > lateness_s + match.uncertainty_s
    # Where power falls in the trace's gaps as it is stamped, a better correlation elsewhere is only a quieter stretch.
    borne_out = stated.correlation > 0.5 and stated.swing_w > match.swing_w / 2
    if borne_out and not match.whole:
        return False
    return far and match.convincing and _beats(match, stated)


def _beats(match: Match, rival: Match) -> bool:
    """Clearly: on a periodic load, offsets a few cycles apart differ a little by chance."""
    unexplained, rivals = 1 - match.correlation**2, 1 - rival.correlation**2
    return rivals > max(2 * unexplained, unexplained + 0.15)


def _activities(tracks: Sequence[Track], log: Span, trace: Span) -> list[Activity]:
    """Each on a clock that starts with its file."""
    found: list[Activity] = []
    for track in tracks:
        if track.samples is None or track.kernels is None or len(found) == _MATCHED_GPUS:
            continue
        component = next(iter(components_by_lead(track.samples)), signals.TOTAL)
        time_ns, power_w = energy.power_w(track.samples, component)
        if len(time_ns) < 2 or time_ns[0] == time_ns[-1] or not len(track.kernels):
            continue
        updates = find_updates((time_ns - log[0]) / NS_PER_S, power_w[:, None])
        start_s, end_s = (
            (track.kernels[at].to_numpy(np.int64) - trace[0]) / NS_PER_S for at in ("start_ns", "end_ns")
        )
        end_s = np.maximum.accumulate(end_s)
        opens = np.append(True, start_s[1:] > end_s[:-1])
        busy = start_s[opens], end_s[np.roll(opens, -1)]
        found.append(Activity(updates.time_s, power_w[updates.row], updates.period_s, *busy))
    return found


def _span(columns: Sequence[ArrayLike]) -> Span | None:
    filled = [values for values in map(np.asarray, columns) if len(values)]
    if not filled:
        return None
    return int(min(values.min() for values in filled)), int(max(values.max() for values in filled))


def _overlap_s(log: Span, trace: Span, offset_s: float) -> float:
    shift_ns = round(offset_s * NS_PER_S)
    return (
        min(
            log[1] + shift_ns - trace[0],
            trace[1] - log[0] - shift_ns,
            log[1] - log[0] + 1,
            trace[1] - trace[0] + 1,
        )
        / NS_PER_S
    )


def _apart(log: Span, trace: Span, how: str) -> InputError:
    return InputError(
        f"The power log ({_describe(log)}) and the kernels ({_describe(trace)}) "
        f"do not overlap in time {how}. "
        "Check that they come from one run, or give what to add to the log's times with --offset."
    )


def _describe(span: Span) -> str:
    start = f"{span[0] / NS_PER_S:,.3f} s"
    if span[0] in _DATED_NS:
        start = f"{datetime.fromtimestamp(span[0] // NS_PER_S, UTC):%Y-%m-%d %H:%M:%S}"
    return f"{format_seconds((span[1] - span[0]) / NS_PER_S)} from {start}"


def _shifted(track: Track, shift_ns: int) -> Track:
    if track.samples is None or not shift_ns:
        return track
    return replace(
        track, samples=track.samples.assign(**{signals.TIME: track.samples[signals.TIME] + shift_ns})
    )
