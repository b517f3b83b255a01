"""Sums over many jobs: by user or account, by like jobs, and over time."""

import time

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.jobs.combining import ENERGIES
from comppow.core.results.jobs import EnergyOverTime
from comppow.core.signals import DIES

_HOUR_S = 3600
_STEPS_S = (1, 10, 60, 600, _HOUR_S, 6 * _HOUR_S, 24 * _HOUR_S, 7 * 24 * _HOUR_S)
_MOST_STEPS = 200
_LEAST_SHOWN = 1e-4
"""Of all energy. Sound components miss the total by 0.003%, which deserves no colour of its own."""


def summed(jobs: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """One row for each `user` or `account`, or one for all jobs. A sum of nothing known is NaN."""
    names = [None] if by is None else [None, *jobs[by].cat.categories]
    groups = np.zeros(len(jobs), np.intp) if by is None else jobs[by].cat.codes.to_numpy(np.intp) + 1

    def count(chosen: "pd.Series[bool]") -> NDArray[np.intp]:
        return np.bincount(groups[chosen.to_numpy()], minlength=len(names))

    sums = pd.DataFrame(
        {"name": pd.Series(names, dtype=object), "jobs": np.bincount(groups, minlength=len(names))}
    )
    measured = count(jobs["total_j"].notna())
    sums["jobs_unknown"] = sums["jobs"] - measured
    for name in (*ENERGIES, "possible_saving_j", "saved_j", "gpu_s"):
        known = count(jobs[name].notna())
        # Components that only some jobs have would not add up to the total.
        enough = known >= np.maximum(measured if name.removesuffix("_j") in DIES else 1, 1)
        sums[name] = np.where(enough, np.bincount(groups, jobs[name].fillna(0), len(names)), np.nan)
    origins = np.zeros(len(names), np.int8)
    np.maximum.at(origins, groups, jobs["origin"].to_numpy())
    sums["origin"] = origins
    return sums if by is None else sums[sums["jobs"] > 0]


def worth_testing(jobs: pd.DataFrame, count: int) -> pd.DataFrame:
    """The largest sets of like jobs that a clock cap should suit, and that have neither a cap nor advice.

    Where IOD and HBM draw more than the XCDs, the work is moving data, which a lower clock hardly slows. An idle
    GPU looks the same, so jobs that mostly wasted are left out. `latest` is a row of `jobs`.
    """
    moving_j = jobs["iod_j"] + jobs["hbm_j"]
    untried = jobs["advice_id"].isna() & jobs["clock_mhz"].isna() & jobs["power_cap_w"].isna()
    chosen = untried & (moving_j > jobs["xcd_j"]) & (jobs["wasted_j"] < jobs["total_j"] / 2)
    suited = jobs.loc[chosen, ["user", "name", "total_j", "time_s"]].assign(moving_j=moving_j[chosen])
    likes = suited.groupby(["user", "name"], observed=True, dropna=False, sort=False).agg(
        jobs=("total_j", "size"),
        total_j=("total_j", "sum"),
        moving_j=("moving_j", "sum"),
        latest=("time_s", "idxmax"),
    )
    return likes.nlargest(count, "total_j").reset_index()


def over_time(jobs: pd.DataFrame) -> EnergyOverTime | None:
    """Energy by component in steps of local time. None where no job has any."""
    known = (jobs["total_j"].notna() & (jobs["end_s"] > jobs["start_s"])).to_numpy()
    if not known.any():
        return None
    start_s, end_s = jobs["start_s"].to_numpy()[known], jobs["end_s"].to_numpy()[known]
    span_s = end_s.max() - start_s.min()
    step_s = next((step for step in _STEPS_S if span_s / step <= _MOST_STEPS), _STEPS_S[-1])
    first_s = float(start_s.min() - (start_s.min() + time.localtime(start_s.min()).tm_gmtoff) % step_s)
    steps = int(np.ceil((end_s.max() - first_s) / step_s))
    parts = {part: jobs[f"{part}_j"].fillna(0).to_numpy()[known] for part in DIES}
    parts["other"] = np.maximum(jobs["total_j"].to_numpy()[known] - sum(parts.values()), 0)
    starts, ends = (_Onsets((each - first_s) / step_s, steps) for each in (start_s, end_s))
    energy_j = {}
    for part, joules in parts.items():
        if joules.sum() > _LEAST_SHOWN * jobs["total_j"].sum():
            rate = joules * step_s / (end_s - start_s)
            energy_j[part] = np.maximum(starts.energy(rate) - ends.energy(rate), 0).tolist()
    return EnergyOverTime(start_s=first_s, step_s=step_s, energy_j=energy_j)


class _Onsets:
    """Moments, counted in steps, at each of which a steady draw begins and never ends."""

    def __init__(self, moments: NDArray[np.float64], steps: int) -> None:
        self._steps = steps
        self._within = moments.astype(np.intp)
        self._missed = moments - self._within

    def energy(self, rate: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each step's energy, for draws in joules per step."""
        begun = np.cumsum(np.bincount(self._within, rate, self._steps))
        missed = np.bincount(self._within, rate * self._missed, self._steps)
        return np.asarray(begun - missed, np.float64)[: self._steps]
