"""The cost of a run's steady steps, against those of the sweep that its advice came from."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from comppow.allocate.recommend import per_gpu
from comppow.analysis.differences import Figure, difference, margin_of_mean
from comppow.analysis.energy import Series
from comppow.analysis.iterations.marked import own_regions
from comppow.analysis.iterations.recorded import find_loop
from comppow.analysis.pace import cost_of_work, load_of, seconds_each
from comppow.collect.job.output import JobOutput
from comppow.collect.job.steps import MARKS, OUTPUT, MarkedSteps
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.recommendation import Recommendation
from comppow.core.recording import Recording
from comppow.formats.job_output import STEPS, TOKENS, parse_metrics
from comppow.models.pooling import half_widths, pool, scaled
from comppow.store.item import Item
from comppow.store.recordings import read_recording
from comppow.store.spool.marks import Mark
from comppow.store.sweeps import read_sweep

_WARM_UP_SHARE = 0.2
_BLOCKS = 5
_BETWEEN_LAUNCHES_PCT = 0.5
"""Allowed for what differs between two launches, which the intervals of neither can see."""
_LEAST_REPORTS = 8


class StepProof:
    def __init__(self, sweep: Item) -> None:
        self._sweep = sweep
        job = sweep.details["job"]
        readings = [(point.choice, point.measurement) for point in read_sweep(sweep).points]
        by_token = STEPS not in job["sources"] or all(each.work for _, each in readings)
        self._unit = TOKENS if by_token else STEPS
        base = pool(readings).base
        each = 1 / (base.work or 1) if by_token else 1
        self._base = scaled(base, each, each)
        self._source = job["sources"][self._unit]
        self._output = JobOutput(parse_metrics(job["metrics"]))
        self.on_line = self._output.add_line if self._source == OUTPUT else None

    def against_sweep(self, run: Item, advice: Recommendation, goal: Goal) -> dict[str, Any]:
        gpus = len(self._sweep.meta.devices)
        if len(run.meta.devices) != gpus:
            raise InputError(
                "This run has another number of GPUs than its advice, so their steps are not compared."
            )
        recording = read_recording(run)
        counts = self._counts(recording, run)
        if counts is None or len(counts[0]) < _LEAST_REPORTS:
            raise InputError(f"This run shows too few {self._unit} to be compared with its advice.")
        base = self._base
        whole, *blocks = _costs(recording, counts)
        share = per_gpu(goal, gpus)

        def joules(each: Measurement) -> float:
            return share.energy_j(each.time_s, each.energy_j)

        time_margin, energy_margin = half_widths(base)
        time = difference(
            Figure("time", "s", base.time_s, time_margin),
            Figure("time", "s", whole.time_s, margin_of_mean([each.time_s for each in blocks])),
        )
        energy = difference(
            Figure("energy", "J", joules(base), energy_margin),
            Figure("energy", "J", joules(whole), margin_of_mean(list(map(joules, blocks)))),
        )
        saving_pct, slowdown_pct = -(energy.change_pct or 0), time.change_pct or 0
        saving_ends = energy.interval_pct and (-energy.interval_pct[1], -energy.interval_pct[0])
        least_pct = min(advice.saving_interval_pct or [advice.energy_saving_pct]) - _BETWEEN_LAUNCHES_PCT
        most_pct = max(advice.slowdown_interval_pct or [advice.slowdown_pct]) + _BETWEEN_LAUNCHES_PCT
        kept = (
            max(saving_ends or [saving_pct]) >= least_pct
            and min(time.interval_pct or [slowdown_pct]) <= most_pct
        )
        return {
            "per": self._unit.removesuffix("s"),
            "energy_saving_pct": saving_pct,
            "saving_interval_pct": saving_ends,
            "slowdown_pct": slowdown_pct,
            "slowdown_interval_pct": time.interval_pct,
            # A run so noisy that it allows any promise confirms none, and refutes none.
            "confirmed": kept and (energy.verdict == "lower" or advice.energy_saving_pct <= 0 or None),
        }

    def _counts(self, recording: Recording, run: Item) -> Series | None:
        if self._source == OUTPUT:
            return self._output.counts().get(self._unit)
        if self._source == MARKS:
            marked = MarkedSteps(self._sweep.details["job"]["mark"])
            marked.add(_opened(recording))
            return marked.counts().get(self._unit)
        powers_w = [gpu["mean_power_w"] or 0 for gpu in run.details["gpus"]]
        loop = find_loop(replace(recording.tracks[int(np.argmax(powers_w))], kernels=None))
        return loop and (loop.start_ns, np.arange(len(loop.start_ns), dtype=np.float64))


def _opened(recording: Recording) -> Sequence[Mark]:
    regions = own_regions(recording.marks)
    works = regions["work"].fillna(0) if "work" in regions else [0] * len(regions)
    rows = zip(regions["name"], regions["start_ns"], works, strict=True)
    return [Mark(str(name), int(start_ns), None, None, work) for name, start_ns, work in rows]


def _costs(recording: Recording, counts: Series) -> list[Measurement]:
    """One unit of work: over the steady part, and then over each of its blocks."""
    time_ns, done = counts
    first, last = round(len(done) * _WARM_UP_SHARE), len(done) - 1
    edges = np.linspace(first, last, _BLOCKS + 1).astype(int).tolist()
    costs = []
    for start, end in [(first, last), *pairwise(edges)]:
        if not (unit_s := seconds_each((time_ns[start : end + 1], done[start : end + 1]))):
            raise InputError(
                "This run's work did not advance steadily, so it is not compared with its advice."
            )
        costs.append(
            cost_of_work(
                [load_of(each, [(int(time_ns[start]), int(time_ns[end]))]) for each in recording.tracks],
                unit_s,
                None,
                {},
            )
        )
    return costs
