"""What advice that was tested on one job would save on jobs like it.

Like jobs have the same name and model of GPU, and either the advice was tested within a job of that name and
user, or the advice itself has that name.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comppow.core.errors import StoreError
from comppow.core.gpu_model import same_model
from comppow.core.recommendation import Recommendation
from comppow.core.setting import CAPS
from comppow.core.units import NS_PER_S
from comppow.store.item import Item
from comppow.store.recommendations import read_recommendations
from comppow.store.store import Store

DEFAULT_NAMES = ("sbatch", "wrap", "interactive", "bash", "sh", "zsh", "python", "python3")
"""Slurm gives these to jobs that were not named, which have nothing in common."""


@dataclass(frozen=True)
class TestedAdvice:
    """The result of testing settings on a whole job."""

    item: Item
    recommendation: Recommendation
    job: str | None
    """The Slurm job in which it was tested."""

    @property
    def time_s(self) -> float:
        """When the test ended."""
        return self.item.meta.created_ns / NS_PER_S


def tested_advice(store: Store) -> list[TestedAdvice]:
    """The store's conclusive tests of whole jobs on real GPUs, newest first."""
    items = store.items()
    groups = {item.id: item.meta.group for item in items}
    found = []
    for item in items:
        if item.kind != "advice" or not item.meta.command or item.meta.origin == "simulated":
            continue
        with suppress(StoreError):
            advice = read_recommendations(item)
            if len(advice) == 1 and advice[0].basis == "tested" and advice[0].outcome != "inconclusive":
                jobs = [item.meta.group, *map(groups.get, item.meta.sources)]
                found.append(TestedAdvice(item, advice[0], next(filter(None, jobs), None)))
    return found


def add_savings(jobs: pd.DataFrame, rows: pd.DataFrame, tests: list[TestedAdvice]) -> None:
    """Give `jobs` the columns `advice_id`, `possible_saving_j` and `saved_j`. `rows` hold the tested jobs."""
    by_name = _by_name(rows, tests)
    chosen = np.full(len(jobs), -1)
    possible_j, saved_j = np.full(len(jobs), np.nan), np.full(len(jobs), np.nan)
    advised = jobs[jobs["name"].isin(list(by_name))]
    for (name, user, model), likes in advised.groupby(["name", "user", "model"], observed=True, dropna=False):
        fitting = [
            place
            for place, tester in by_name[str(name)]
            if tester in (None, user) and same_model(tests[place].recommendation.device, _text(model))
        ]
        if fitting:
            chosen[likes.index] = fitting[0]
            possible_j[likes.index], saved_j[likes.index] = _savings(likes, tests[fitting[0]].recommendation)
    jobs["advice_id"] = pd.Categorical.from_codes(
        chosen, pd.Index([test.item.id for test in tests], dtype="str")
    )
    jobs["possible_saving_j"], jobs["saved_j"] = possible_j, saved_j


def _by_name(rows: pd.DataFrame, tests: list[TestedAdvice]) -> dict[str, list[tuple[int, str | None]]]:
    """For each name of a job, the tests that bear on it, newest first: their places, and whose jobs."""
    labels = [test.job for test in tests if test.job]
    hosting = rows[
        rows["job"].isin(labels) | rows["job_id"].isin([int(each) for each in labels if each.isdecimal()])
    ]
    owners = {
        str(label): (str(row.name), str(row.user))
        for row in hosting[hosting["name"].notna()].itertuples()
        for label in (row.job, row.job_id)
    }
    found: dict[str, list[tuple[int, str | None]]] = {}
    for place, test in enumerate(tests):
        if test.item.name:
            found.setdefault(test.item.name, []).append((place, None))
        if test.job in owners:
            name, user = owners[test.job]
            found.setdefault(name, []).append((place, user))
    return {name: each for name, each in found.items() if name not in DEFAULT_NAMES}


def _savings(likes: pd.DataFrame, advice: Recommendation) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    """What jobs without caps could have saved, and what those under the advised caps did. Others are unknown."""
    percent = advice.energy_saving_pct if advice.gpu_saving_pct is None else advice.gpu_saving_pct
    share = percent / 100 if advice.change else 0.0
    working_j = likes["total_j"] - likes["wasted_j"].fillna(0)
    uncapped = likes[list(CAPS)].isna().all(axis="columns")
    # The accounts do not tell whether a job set the advice's variables.
    followed = ~uncapped & (advice.change and not advice.env and not advice.setting.comm_cus)
    for cap in CAPS:
        followed &= likes[cap].fillna(0) == int(getattr(advice.setting, cap) or 0)
    return (working_j * share).where(uncapped), (working_j * share / (1 - share)).where(followed)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
