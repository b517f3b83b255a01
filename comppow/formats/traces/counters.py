"""Bytes moved per kernel, from AMD's hardware counters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from comppow.core.recording import GAP_PROFILER, Track
from comppow.formats.notes import Notes
from comppow.formats.traces.gaps import describe_profiler_pauses

TRAFFIC = ["memory_bytes", "cache_bytes"]
L2_LINE_BYTES = 128
"""On MI200 and later."""

# Requests that leave L2, in bytes each. One counter has them all, and others those of another size.
_READS = {"RDREQ": 64, "RDREQ32B": 32 - 64, "BUBBLE": 128 - 64}
_WRITES = {"WRREQ": 32, "WRREQ64B": 64 - 32}
_USED = {"FETCHSIZE", "WRITESIZE", "REQ", "HIT", "MISS", *_READS, *_WRITES}
# A hardware block's raw counters, and then the metrics that rocprof derives from them.
_ANY_COUNTER = re.compile(
    r"(SQC?|TC[ACP]|T[AD]|GRBM|CP[CF]|SPI|GL[12]C|GDS)[_ ]|[VS]ALU|MFMA|LDS_?(Insts|Bank)|Flat|[VS]Fetch|VWrite"
    r"|(Mem|Write)Unit|L2Cache|GPU_?(Busy|Util)|Wavefronts|(Mean)?Occupancy",
    re.IGNORECASE,
)


def is_counter(title: str) -> bool:
    """Whether a column of rocprof's CSV holds a hardware counter, of any kind."""
    return bool(_ANY_COUNTER.match(title) or counter_key(title))


def counter_key(name: str) -> str | None:
    """One name for the spellings of a counter, such as `TCC_EA0_RDREQ_sum`; None for one that is not used."""
    key = re.sub(r"^TCC(EA0?)?|SUM$", "", re.sub("[^A-Z0-9]", "", name.upper()))
    return key if key in _USED else None


def traffic(counters: Mapping[str, Any], notes: Notes) -> dict[str, Any]:
    """`memory_bytes` and `cache_bytes` where `counters`, which are columns by `counter_key`, give them."""
    working = {key: np.asarray(values, np.float64) for key, values in counters.items()}
    if working and not any((values > 0).any() for values in working.values()):
        notes.warn("its traffic counters all read 0, as on GPUs that lack them, so they were left out.")
        return {}
    reads, writes = _bytes(working, "FETCHSIZE", _READS), _bytes(working, "WRITESIZE", _WRITES)
    columns = {}
    if reads is not None and writes is not None:
        columns["memory_bytes"] = reads + writes
    elif reads is not None or writes is not None:
        columns["memory_bytes"] = writes if reads is None else reads
        counted = "writes" if reads is None else "reads"
        notes.warn(f"memory_bytes has {counted} only. Collect FETCH_SIZE and WRITE_SIZE together for both.")
    if "REQ" in working:
        columns["cache_bytes"] = L2_LINE_BYTES * working["REQ"]
    elif "HIT" in working and "MISS" in working:
        columns["cache_bytes"] = L2_LINE_BYTES * (working["HIT"] + working["MISS"])
    return columns


def one_row_each(readings: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Kernels with their traffic, from rows that each hold one `counter`'s `value` for a kernel."""
    counter, value = readings.pop("counter"), readings.pop("value")
    kernel = readings.groupby(list(readings), observed=True, sort=False, dropna=False).ngroup().to_numpy()
    kernels = readings.iloc[np.unique(kernel, return_index=True)[1]].reset_index(drop=True)
    counters = {}
    for name in counter.dropna().unique():
        if key := counter_key(str(name)):
            own = (counter == name).to_numpy()
            counters[key] = value[own].groupby(kernel[own]).sum(min_count=1).reindex(kernels.index)
    return kernels.assign(**traffic(counters, notes))


def with_traffic(kernels: pd.DataFrame, counted: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """`kernels`, with the traffic of the rows of `counted` that have the same `keys`."""
    columns = [name for name in TRAFFIC if name in counted and name not in kernels]
    return kernels.merge(counted[[*keys, *columns]].drop_duplicates(list(keys)), on=list(keys), how="left")


def joined(first: Track, second: Track) -> Track | None:
    """One track, if both are of the same kernels, as rocprofv3's trace and its counter file are."""
    if first.kernels is None or second.kernels is None or first.gpu.id != second.gpu.id:
        return None
    keys = ["start_ns", "end_ns"]
    if first.gpu.host != second.gpu.host or not (first.gpu.vendor == second.gpu.vendor == "amd"):
        return None
    fewer, more = sorted((first.kernels, second.kernels), key=len)
    if not all(fewer[key].isin(more[key]).all() for key in keys):
        return None
    kernels = with_traffic(more, fewer, keys)
    if GAP_PROFILER in fewer:
        describe_profiler_pauses(kernels)
    return replace(first, kernels=kernels)


def _bytes(counters: Mapping[str, Any], kibibytes: str, requests: Mapping[str, int]) -> Any:
    if kibibytes in counters:
        return 1024 * counters[kibibytes]
    if not all(key in counters for key in list(requests)[:2]):
        return None
    return sum(size * counters[key] for key, size in requests.items() if key in counters)
