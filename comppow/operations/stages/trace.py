"""One iteration of a traced job, as operators that stage clocks can be chosen for."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.allocate.clock_table import clock_table
from comppow.allocate.job_prediction import IDLE_SHARE, Curve
from comppow.allocate.stages.job_clocks import at_reached_clocks, fit_throttling
from comppow.allocate.stages.operators import Operators, of_trace
from comppow.allocate.stages.planning import clocks_for
from comppow.allocate.stages.throttling import Throttling, since_light_work_s, throttled_rows
from comppow.analysis.energy import series
from comppow.analysis.findings.usage import usage_of
from comppow.analysis.iterations.marked import own_regions
from comppow.analysis.iterations.recorded import find_loop
from comppow.core import signals
from comppow.core.errors import InputError
from comppow.core.units import NS_PER_S
from comppow.models.job import Floats
from comppow.models.kernel_matching import UNMATCHED, match_kernels
from comppow.store.item import Item
from comppow.store.recordings import read_recording, track_entries

MAX_KERNELS = 500_000
"""In one iteration."""


def traced_operators(trace: Item, curves: Mapping[str, Curve]) -> tuple[Operators, Throttling, list[str]]:
    """The iteration of median length on the GPU with the most kernels."""
    recording = read_recording(trace)
    track = recording.tracks[int(np.argmax([entry.kernels for entry in track_entries(trace)]))]
    if (kernels := track.kernels) is None:
        raise InputError(
            f"Recording {trace.id} has no kernels. Import the job's trace, "
            "or capture one with `comppow record --trace -- COMMAND`."
        )
    warnings = []
    span_ns = int(kernels["start_ns"].min()), int(kernels["end_ns"].max())
    loop = find_loop(replace(track, samples=None), recording.marks)
    spans_ns = list(zip(loop.start_ns[:-1].tolist(), loop.end_ns.tolist(), strict=False)) if loop else []
    # A marked iteration opens a little before its first kernel.
    whole = [
        (start, end)
        for start, end in spans_ns
        if span_ns[0] - (end - start) // 20 <= start < end <= span_ns[1]
    ]
    lengths_ns = np.diff(whole).ravel()
    # Where the median is far from the mean, what was found is a part of the iteration.
    if whole and abs(np.median(lengths_ns) / lengths_ns.mean() - 1) < 0.2:
        span_ns = whole[np.argsort(lengths_ns)[(len(whole) - 1) // 2]]
    else:
        warnings.append("No steady iteration shows in the trace, so all of it is taken as one.")
    inside = ((kernels["end_ns"] > span_ns[0]) & (kernels["start_ns"] < span_ns[1])).to_numpy()
    count = int(inside.sum())
    if count > MAX_KERNELS:
        raise InputError(
            f"The iteration has {count:,} kernels, over the limit of {MAX_KERNELS:,}. Trace less."
        )
    matched, _ = match_kernels(kernels, {name: curve.base.time_s for name, curve in curves.items()})
    used = np.unique(matched[inside & (matched != UNMATCHED)])
    if not len(used):
        raise InputError(
            f"None of the swept workloads ({', '.join(list(curves)[:4])}) is like a kernel of recording {trace.id}. "
            f"`comppow sweep --from {trace.id}` sweeps the job's own."
        )
    names = [list(curves)[place] for place in used]
    table = clock_table([curves[name] for name in names], clocks_for(count), clocks_for(count))
    matched = np.where(np.isin(matched, used), np.searchsorted(used, matched), UNMATCHED)
    rows, since_s, clock_mhz = _clock_samples(kernels, matched, throttled_rows(table), track.samples)
    table = at_reached_clocks(table, rows, clock_mhz)
    idle_w = usage_of(track).floor_w or IDLE_SHARE * float((table.energy_j / table.time_s).max())
    operators = of_trace(
        kernels[inside], matched[inside], own_regions(recording.marks), span_ns, names, table, idle_w
    )
    if (share := operators.time_s[operators.unswept, 0].sum() / operators.time_s[:, 0].sum()) >= 0.05:
        warnings.append(
            f"Kernels without a sweep run for {share:.0%} of the iteration. They are taken to slow as the most "
            "sensitive swept workload does, and to save nothing."
        )
    return operators, fit_throttling(table, rows, since_s, clock_mhz), warnings


def _clock_samples(
    kernels: pd.DataFrame, rows: NDArray[np.intp], throttled: NDArray[np.intp], samples: pd.DataFrame | None
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Over all iterations, each sample within a swept kernel: its row, its time since light work, and the clock."""
    time_ns, clock_mhz = series(pd.DataFrame() if samples is None else samples, signals.CLOCK)
    start_s, end_s, time_s = (
        (np.asarray(each) - kernels["start_ns"].iloc[0]) / NS_PER_S
        for each in (kernels["start_ns"], kernels["end_ns"], time_ns)
    )
    heavy, since_s = np.isin(rows, throttled), np.zeros(len(rows))
    if heavy.any():
        since_s[heavy] = since_light_work_s(start_s[heavy], end_s[heavy])
    latest = np.searchsorted(start_s, time_s, "right") - 1
    within = (latest >= 0) & (time_s < end_s[latest]) & (rows[latest] != UNMATCHED)
    return rows[latest][within], (since_s[latest] + time_s - start_s[latest])[within], clock_mhz[within]
