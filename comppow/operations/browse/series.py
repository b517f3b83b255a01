"""A stored recording's signals, ready to draw at any zoom."""

from collections.abc import Collection
from functools import lru_cache

from comppow.analysis.envelope import GAUGES, SHARES, Buckets, Line, buckets_of, line, readings
from comppow.core import signals
from comppow.store.item import Item
from comppow.store.recordings import has_part, read_part, read_samples, track_entries

_FEWEST_BUCKETS_PER_POINT = 0.3


def track_series(
    item: Item,
    index: int,
    start_ns: int | None = None,
    end_ns: int | None = None,
    *,
    points: int = 1000,
    gauges: Collection[str] = GAUGES,
) -> dict[str, Line]:
    """One track's signals over a span.

    The signals are each component's power, the shares of time held back, and the `gauges`.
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
            columns = _columns(item, index, gauges)
            buckets = buckets | dict(readings(read_samples(item, index, *span_ns, columns=columns)))
    wanted = (name for name in buckets if name in gauges or name not in GAUGES)
    return {name: line(buckets[name], start, end, points) for name in wanted}


def _columns(item: Item, index: int, gauges: Collection[str]) -> list[str]:
    """The samples' columns that a track's envelope was made from."""
    components = signals.components_in(_overview(item, index))
    powers = [*map(signals.energy, components), *map(signals.power, components)]
    return [signals.TIME, signals.DEVICE_TIME, *SHARES.values(), *gauges, *powers]


@lru_cache(maxsize=32)
def _overview(item: Item, index: int) -> dict[str, Buckets]:
    """A track's envelope, or all the readings of a short one. Items never change, so this can be kept."""
    if has_part(item, "envelope", index):
        return buckets_of(read_part(item, "envelope", index))
    return dict(readings(read_part(item, "samples", index)))
