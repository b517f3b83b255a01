"""A stored recording's signals, ready to draw at any zoom."""

from collections.abc import Collection
from functools import lru_cache

from comppow.analysis.envelope import GAUGES, Buckets, Line, buckets_of, line, readings
from comppow.core import signals
from comppow.store.item import Item
from comppow.store.recordings import has_part, read_part, read_samples, track_entries

_COLUMNS = (
    signals.TIME,
    signals.DEVICE_TIME,
    signals.LIMITED,
    *GAUGES,
    *map(signals.energy, signals.COMPONENTS),
    *map(signals.power, signals.COMPONENTS),
)
_FEWEST_BUCKETS_PER_POINT = 0.3


def track_series(
    item: Item,
    index: int,
    start_ns: int | None = None,
    end_ns: int | None = None,
    *,
    points: int = 1000,
    only: Collection[str] | None = None,
) -> dict[str, Line]:
    """One track's signals over a span.

    The signals are `total_w` and the other components, the gauges, and `limited_pct`; or `only` some.
    """
    entry = track_entries(item)[index]
    if not entry.samples or entry.start_ns is None or entry.end_ns is None:
        return {}
    start = entry.start_ns if start_ns is None else max(start_ns, entry.start_ns)
    end = max(start, entry.end_ns if end_ns is None else min(end_ns, entry.end_ns))
    buckets = _overview(item, index)
    if has_part(item, "envelope", index):
        shown = [each.within(start, end) for each in buckets.values()]
        if max(len(each.mean) for each in shown) < _FEWEST_BUCKETS_PER_POINT * points:
            finest = max(shown, key=lambda each: len(each.mean))
            span_ns = int(finest.start_ns[0]), int(finest.end_ns[-1])
            columns = [name for name in _COLUMNS if not only or name in only or name not in GAUGES]
            buckets = buckets | dict(readings(read_samples(item, index, *span_ns, columns=columns)))
    return {
        name: line(each, start, end, points) for name, each in buckets.items() if not only or name in only
    }


@lru_cache(maxsize=32)
def _overview(item: Item, index: int) -> dict[str, Buckets]:
    """A track's envelope, or all the readings of a short one. Items never change, so this can be kept."""
    if has_part(item, "envelope", index):
        return buckets_of(read_part(item, "envelope", index))
    return dict(readings(read_part(item, "samples", index, columns=_COLUMNS)))
