"""From rows, one for each run of a job on each node, to one row for each job.

NumPy does the sums. Unlike a pandas group's sum it keeps NaN, so a job that lacks a figure on one
node lacks it altogether.
"""

from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.core.origin import Origin
from comppow.core.units import NS_PER_S

ENERGIES = ("total_j", "xcd_j", "iod_j", "hbm_j", "wasted_j")
ORIGINS: tuple[Origin, ...] = get_args(Origin)
"""From the strongest to the weakest. A job's `origin` is a place in this."""

_TEXTS = ("job", "user", "account", "partition", "name", "model", "note")
_CAPS = ("clock_mhz", "power_cap_w", "standing_cap_w")
_REUSED_AFTER_S = 3600
"""A job's nodes overlap in time. Rows that have its ID and lie this far apart are of different jobs."""
_NODES_MISSING = "Not all of its nodes have reported."

_Places = NDArray[np.intp]
_Columns = dict[str, NDArray[Any]]


class _Groups:
    """Consecutive `places`, with a new group at each of `starts`."""

    def __init__(self, places: _Places, starts: _Places) -> None:
        first = np.zeros(len(places), bool)
        first[starts] = True
        self._firsts, self._others = places[starts], places[~first]
        self._owners = np.cumsum(first)[~first] - 1

    def fold(self, how: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """One value for each group. Most groups have one member, which makes this quicker than `reduceat`."""
        folded = values[self._firsts]
        with np.errstate(invalid="ignore"):
            how.at(folded, self._owners, values[self._others])
        return folded


def jobs_of(rows: pd.DataFrame, since_s: float | None = None, until_s: float | None = None) -> pd.DataFrame:
    """One row for each job, from those of its runs that ended in the period. Repeated rows count once.

    `rows` has the fields of `JobUsage`, with repeated text as categories.
    """
    order, run_starts, job_numbers = _arranged(rows)
    runs = _runs(rows, order, run_starts)
    wanted = (runs["time_s"] >= (since_s or -np.inf)) & (
        runs["time_s"] < (np.inf if until_s is None else until_s)
    )
    starts = _changes(job_numbers[wanted])
    of_job = _Groups(np.flatnonzero(wanted), starts)

    def over_runs(how: np.ufunc, name: str) -> NDArray[Any]:
        return of_job.fold(how, runs.pop(name))

    jobs: dict[str, Any] = {"runs": np.diff(starts, append=np.count_nonzero(wanted))}
    jobs |= {
        name: over_runs(np.add, name) for name in (*ENERGIES, "duration_s", "gpu_s", "busy_s", "limited_s")
    }
    jobs |= {
        name: over_runs(np.fmax, name) for name in ("job_id", "gpus", "nodes", "origin", "end_s", "time_s")
    }
    jobs |= {name: over_runs(np.fmin, name) for name in ("start_s", *_CAPS)}
    for name in _TEXTS:
        jobs[name] = rows[name].array.take(over_runs(np.maximum, name), allow_fill=True)
    jobs["note"] = jobs["note"].add_categories([_NODES_MISSING])
    jobs["note"][~over_runs(np.logical_and, "whole")] = _NODES_MISSING
    jobs["activity_pct"] = 100 * jobs.pop("busy_s") / np.where(jobs["gpu_s"] > 0, jobs["gpu_s"], np.nan)
    return pd.DataFrame(jobs, copy=False)


def _arranged(rows: pd.DataFrame) -> tuple[_Places, _Places, _Places]:
    """The distinct rows in order of job and run; where each run starts among them; and each run's job."""
    start_s, end_s = _seconds(rows, "start_ns"), _seconds(rows, "end_ns")
    owner = _codes(rows, "cluster") * (len(rows["user"].cat.categories) + 1) + _codes(rows, "user")
    job = rows["job_id"].to_numpy() * (owner.max(initial=0) + 1) + owner
    node, restarts = _codes(rows, "node"), rows["restarts"].to_numpy()
    time_s = np.fmin(start_s, end_s)
    # Most jobs have one row, and so need no more than the quick sort by job.
    order = np.argsort(job, kind="stable")
    tied = np.flatnonzero(_has_equal_neighbour(job[order]))
    places = order[tied]
    keys = (np.isnan(end_s), node, time_s, restarts, job)
    order[tied] = places[np.lexsort([key[places] for key in keys])]
    order = order[_changes(job[order], node[order], time_s[order])]
    # Slurm may run an Epilog twice. The second finds no open record, and reports a missed Prolog.
    unstarted = np.isnan(start_s[order])
    if unstarted.any():
        suspects = np.flatnonzero(np.isin(job[order], job[order[unstarted]]))
        suspects = suspects[np.argsort(unstarted[suspects], kind="stable")]
        again = pd.DataFrame({"job": job[order[suspects]], "node": node[order[suspects]]}).duplicated()
        order = np.delete(order, suspects[again.to_numpy() & unstarted[suspects]])
    apart = time_s[order][1:] - np.fmax(start_s, end_s)[order][:-1] > _REUSED_AFTER_S
    # A row that lacks its start or its end says nothing about a gap.
    timed = np.isfinite(start_s + end_s)[order]
    apart &= timed[1:] & timed[:-1]
    requeued = np.diff(restarts[order]) != 0
    new_job = np.append(True, (np.diff(job[order]) != 0) | (apart & ~requeued))[: len(order)]
    run_starts = np.flatnonzero(new_job | np.append(True, requeued)[: len(order)])
    return order, run_starts, np.cumsum(new_job)[run_starts]


def _runs(rows: pd.DataFrame, order: _Places, starts: _Places) -> _Columns:
    """Each run's figures, over its nodes. For a text, it gives the place of a row that has it, or -1."""

    def column(name: str) -> NDArray[Any]:
        return rows[name].to_numpy()[order]

    start_s, end_s = _seconds(rows, "start_ns")[order], _seconds(rows, "end_ns")[order]
    gpus = column("gpus")
    nodes = _Groups(np.arange(len(order)), starts)
    origins = np.array([ORIGINS.index(each) for each in rows["origin"].cat.categories], np.int8)
    runs: _Columns = {
        "job_id": column("job_id")[starts],
        "gpus": nodes.fold(np.add, gpus),
        "nodes": nodes.fold(np.maximum, column("nodes")),
        "start_s": nodes.fold(np.fmin, start_s),
        "end_s": nodes.fold(np.fmax, end_s),
        "duration_s": nodes.fold(np.fmax, end_s - start_s),
        "gpu_s": nodes.fold(np.add, gpus * (end_s - start_s)),
        "origin": nodes.fold(np.maximum, origins[_codes(rows, "origin")[order] - 1]),
    }
    runs["time_s"] = np.fmax(runs["start_s"], runs["end_s"])
    runs["whole"] = nodes.fold(np.add, column("nodes_in_row")) >= runs["nodes"]
    sums = {name: nodes.fold(np.add, column(name)) for name in ENERGIES}
    sums["busy_s"] = nodes.fold(np.add, column("activity_pct") / 100 * gpus * (end_s - start_s))
    sums["limited_s"] = nodes.fold(np.add, column("limited_s") * gpus) / runs["gpus"]
    for values in sums.values():
        values[~runs["whole"]] = np.nan
    runs |= sums
    runs |= {name: nodes.fold(np.fmin, column(name)) for name in _CAPS}
    for name in _TEXTS:
        places = np.where(rows[name].notna().to_numpy()[order], order, -1).astype(np.int32)
        runs[name] = nodes.fold(np.maximum, places)
    return runs


def _seconds(rows: pd.DataFrame, name: str) -> NDArray[np.float64]:
    return rows[name].to_numpy(np.float64) / NS_PER_S


def _codes(rows: pd.DataFrame, name: str) -> NDArray[np.int64]:
    """A number for each category, and 0 for none."""
    return np.asarray(rows[name].cat.codes, np.int64) + 1


def _changes(*keys: NDArray[Any]) -> _Places:
    """Where a row differs from the one before it in any key. The first row does."""
    differs = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.flatnonzero(np.append(True, differs)[: len(keys[0])])


def _has_equal_neighbour(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    equal = values[1:] == values[:-1]
    found = np.zeros(len(values), bool)
    found[1:] = equal
    found[:-1] |= equal
    return found
