"""What `assets/package.js` needs to draw a GPU's package: one figure for each kind of die, and each XCD's clock."""

import re
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from comppow.core import signals
from comppow.core.gpu import Gpu
from comppow.operations.browse.clocks import DIE_CLOCKS
from comppow.web.figures import style

Values = NDArray[np.float64]

_STACKED = (*signals.DIES, signals.CCD)


class Series(msgspec.Struct, frozen=True, kw_only=True):
    """A value from each of a package's times until the next, and their mean."""

    values: list[float | None]
    mean: float | None


class Part(Series, frozen=True, kw_only=True):
    """The watts of all dies of one kind."""

    component: str
    name: str
    colour: str


class Package(msgspec.Struct, frozen=True, kw_only=True):
    """One GPU along the x axis of a chart."""

    title: str
    whole: str
    """What the means are over, as in `over the kernel`."""
    unit: str
    time: list[float | None]
    parts: list[Part]
    clock: Series | None
    clocks: list[Series]
    """By XCD, where each was measured."""
    xcds: int
    iods: int
    limit_w: float | None
    full_shade_w: float
    full_bar_w: float
    axis: str = "xaxis"
    y: float = 0.0
    """Where it is on the chart's y axis, for charts of several GPUs."""
    opens: bool = False
    """Whether it is the one shown before the pointer comes."""
    play: tuple[float, float] | None = None
    play_label: str = "Play"


def package(
    gpu: Gpu, title: str, whole: str, unit: str, edges: Values, series: Mapping[str, Values]
) -> Package | None:
    """A GPU's drawing, or None where its XCDs and IODs are not measured.

    `series` has signals by name, each with one value between every two `edges`.
    """
    watts = {part: series[signals.power(part)] for part in _STACKED if signals.power(part) in series}
    if not all(part in watts and np.isfinite(watts[part]).any() for part in (signals.XCD, signals.IOD)):
        return None
    widths = np.diff(edges)
    clocks = [series[name] for name in DIE_CLOCKS if name in series]
    peak_w = float(np.nansum(list(watts.values()), axis=0).max())
    return Package(
        title=title,
        whole=whole,
        unit=unit,
        time=style.numbers(edges, 9),
        parts=[_part(part, _series(values, widths)) for part, values in watts.items()],
        clock=_series(series[signals.CLOCK], widths) if signals.CLOCK in series else None,
        clocks=[_series(values, widths) for values in clocks],
        # The MI300A has CPU dies in place of two XCDs, and the MI350 series two larger IODs in place of four.
        xcds=6 if signals.CCD in watts or "MI300A" in (gpu.model or "") else 8,
        iods=2 if re.search(r"MI35\d", gpu.model or "") else 4,
        limit_w=gpu.power_limit_w,
        full_shade_w=0.75 * (gpu.power_limit_w or peak_w or 1),
        full_bar_w=max(gpu.power_limit_w or 1, peak_w),
    )


def _series(values: Values, widths: Sequence[float] | Values) -> Series:
    known = np.isfinite(values) & (np.asarray(widths) > 0)
    mean = float(np.average(values[known], weights=np.asarray(widths)[known])) if known.any() else None
    return Series(values=style.numbers(values, 0), mean=mean)


def _part(component: str, series: Series) -> Part:
    name, colour = style.name_of(component), style.colour_of(component)
    return Part(component=component, name=name, colour=colour, values=series.values, mean=series.mean)
