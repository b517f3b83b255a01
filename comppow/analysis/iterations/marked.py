"""Which of a job's marks is its loop."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

LEAST_MARKS = 3
MOST_IN_LOOP = 16
_OPTIMIZER_STEP = "optimizer step: "
"""How the marks begin that `collect/injected/comppow_steps.py` makes."""
_STEP = re.compile(r"(train(ing)?[-_ ]?)?(step|iter|iteration|batch)", re.IGNORECASE)


def is_optimizer_step(name: str) -> bool:
    """Whether a mark was made by comppow's hook on the optimizer, and not by the job."""
    return name.startswith(_OPTIMIZER_STEP)


def loop_name(names: Sequence[str], start_ns: NDArray[np.int64]) -> str | None:
    """A name such as `step`; else the optimizer's; else the rarest of the names that recur for longest."""
    starts = pd.Series(start_ns).groupby(np.asarray(names, object), sort=False).agg(["count", "min", "max"])
    starts = starts[starts["count"] >= LEAST_MARKS]
    steps = list(filter(_STEP.fullmatch, starts.index)) or list(filter(is_optimizer_step, starts.index))
    if steps:
        starts = starts.loc[steps]
    if starts.empty:
        return None
    spans_ns = starts["max"] - starts["min"]
    counts = starts["count"][spans_ns >= spans_ns.max() / 2]
    # Of the regions of one loop, the first opens it, and may have come once more than the others.
    return str(counts.index[counts <= counts.min() + 1][0])


def once_a_loop(name: str, start_ns: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of a region that comes several times in each iteration, only the first time."""
    if _STEP.fullmatch(name):
        return start_ns
    for stride in range(1, min(MOST_IN_LOOP, len(start_ns) // LEAST_MARKS) + 1):
        gaps_ns = np.diff(start_ns[::stride])
        if np.mean(np.abs(gaps_ns - np.median(gaps_ns)) <= 0.1 * np.median(gaps_ns)) >= 0.9:
            return start_ns[::stride]
    return start_ns


def without_pauses(
    start_ns: NDArray[np.int64], end_ns: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Of an optimizer's marks, in order, those that hold no evaluation, checkpoint or stall."""
    from comppow.analysis.iterations.steps import (
        Steps,  # SciPy is slow to import, and most recordings need none.
    )

    edges_ns = np.append(0, np.cumsum(end_ns - start_ns))
    spans_ns = np.reshape(Steps.from_reports(edges_ns, np.arange(len(edges_ns))).spans_ns, -1)
    steady = np.searchsorted(spans_ns, edges_ns[:-1], "right") % 2 == 1
    return (start_ns[steady], end_ns[steady]) if steady.any() else (start_ns, end_ns)


def own_regions(marks: pd.DataFrame | None) -> pd.DataFrame:
    """The regions that one rank of the job marked, its optimizer's steps among them, in order."""
    if marks is None or marks.empty:
        return pd.DataFrame({"name": [], "start_ns": [], "end_ns": []})
    if "lane" in marks:
        marks = marks[marks["lane"].isna() | (marks["lane"] == "region")]
    if "rank" in marks and len(marks):
        ranks = marks["rank"].astype("float64").fillna(-1)
        marks = marks[ranks == ranks.mode().iloc[0]]
    return marks.sort_values("start_ns", kind="stable")
