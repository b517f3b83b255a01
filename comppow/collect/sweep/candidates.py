"""The settings that a live sweep may try."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial

from comppow.control.lease import allowed_range, obstacles
from comppow.control.limits import lowest_to_try
from comppow.core.errors import ControlError, InputError
from comppow.core.setting import CAPS, KNOBS, Cap, Knob, Setting
from comppow.core.workload import Workload
from comppow.devices.interfaces import Device, Range

_NAMES: dict[str, Knob] = {"clock": "clock_mhz", "power": "power_cap_w", "cus": "comm_cus"}
_STEP = {"clock_mhz": 10, "power_cap_w": 5}
# RCCL takes about 64 CUs by default and saturates near 32. NCCL takes up to 32.
_COMM_CUS = {"nvidia": (2, 4, 8, 12, 16, 24)}
_AMD_COMM_CUS = (8, 16, 24, 32, 40, 48)
# How many values of a cap go: alone; with the other cap; with each partition.
_SEARCH_COUNTS = {"clock_mhz": (200, 24, 80), "power_cap_w": (100, 20, 0)}
_GRID_COUNTS = {"clock_mhz": (17, 5, 5), "power_cap_w": (10, 4, 0)}


def parse_knobs(text: str) -> list[Knob]:
    """`clock,power,cus`, or the knobs' full names."""
    names: dict[str, Knob] = {**_NAMES, **{str(knob): knob for knob in KNOBS}, "power_cap": "power_cap_w"}
    words = [word.strip().lower().replace("-", "_") for word in text.split(",")]
    if unknown := [word for word in words if word not in names]:
        raise InputError(f"{unknown[0]!r} is not a knob. Use any of {', '.join(_NAMES)}, joined by commas.")
    return list(dict.fromkeys(names[word] for word in words))


def usable_knobs(
    devices: Sequence[Device], workloads: Sequence[Workload], wanted: Collection[Knob] | None = None
) -> tuple[list[Knob], list[str]]:
    """The wanted knobs, by default all that can be turned here; and why any other cannot."""
    communicates = any(each.communicates for each in workloads)
    if wanted and "comm_cus" in wanted and not communicates:
        raise InputError("The knob `cus` sets a collective's CUs, and this workload has no collective.")
    blocked = {cap: obstacles(devices, cap) for cap in CAPS if not wanted or cap in wanted}
    causes = [cause for found in blocked.values() for cause in found]
    knobs: list[Knob] = [cap for cap, found in blocked.items() if not found]
    paired = any(each.communicates and len(each.operators) > 1 for each in workloads)
    if "comm_cus" in wanted if wanted else paired or (communicates and not knobs):
        knobs.append("comm_cus")
    if not knobs or (wanted and causes):
        raise ControlError(f"{' '.join(dict.fromkeys(causes))} `comppow doctor` says what this node allows.")
    return knobs, causes


def candidates(
    devices: Sequence[Device],
    knobs: Collection[Knob],
    *,
    grid: bool = False,
    range_of: Callable[[Cap], Range] | None = None,
) -> list[Setting]:
    """The default first. A search gets fine steps; a `grid`, which measures them all, coarse ones.

    `range_of` says what a cap can be, for a job that has more GPUs than these.
    """
    range_of = range_of or partial(allowed_range, devices)
    counts = _GRID_COUNTS if grid else _SEARCH_COUNTS
    clocks, caps = (
        [_spread(levels, count) for count in counts[cap]]
        for cap in CAPS
        for levels in [_levels(range_of(cap), _STEP[cap]) if cap in knobs else []]
    )
    partitions = _COMM_CUS.get(devices[0].gpu.vendor or "", _AMD_COMM_CUS) if "comm_cus" in knobs else ()
    return [
        Setting(),
        *(Setting(clock_mhz=clock) for clock in clocks[0]),
        *(Setting(power_cap_w=cap) for cap in caps[0]),
        *(Setting(clock_mhz=clock, power_cap_w=cap) for clock in clocks[1] for cap in caps[1]),
        *(Setting(clock_mhz=clock, comm_cus=cus) for cus in partitions for clock in (None, *clocks[2])),
    ]


def _levels(allowed: Range, step: int) -> list[float]:
    """Rising, and without the top of the range, which is the default."""
    low = lowest_to_try(allowed)
    even = range(math.ceil(low / step) * step, math.ceil(allowed.high), step)
    return [level for level in sorted(allowed.steps) or even if low <= level < allowed.high]


def _spread(levels: list[float], count: int) -> list[float]:
    """Up to `count` evenly spaced levels, falling, and ending on the lowest."""
    return levels[:: max(math.ceil(len(levels) / count), 1)][::-1] if count else []
