"""The cost of a run's steady steps against the default's, in the sweep behind its advice."""

import math
from collections.abc import Sequence
from itertools import pairwise

import msgspec
import numpy as np

from comppow.allocate.experiment.trial import as_ratios, log_cost
from comppow.analysis.iterations.steps import Steps
from comppow.analysis.pace import cost_of_work, load_of
from comppow.collect.sweep.job.session import DEFAULT
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.intervals import student_t
from comppow.core.measurement import Measurement
from comppow.core.recommendation import Recommendation
from comppow.core.recording import Recording
from comppow.core.results.apply import Achieved
from comppow.core.results.steps import StepDefinition
from comppow.core.results.sweep import SweptJob
from comppow.core.sweep import Sweep
from comppow.formats.job_output import STEPS, TOKENS
from comppow.models.pooling import usable
from comppow.models.surrogate.prior import Array
from comppow.operations.apply.judging import judged, with_host

_WARM_UP_SHARE = 0.2
_PARTS = 5
_LEAST_INTERVALS = 7


def definition_of(job: SweptJob) -> StepDefinition:
    """How a sweep's steps were counted. The first release stored only their sources."""
    if job.steps:
        return job.steps
    source = job.sources.get(STEPS) or job.sources[TOKENS]
    units = [unit for unit in (STEPS, TOKENS) if unit in job.sources]
    return msgspec.convert(
        {"source": source, "name": job.mark, "metrics": job.metrics, "units": units}, StepDefinition
    )


def against_sweep(
    sweep: Sweep,
    recording: Recording,
    steps: Steps,
    definition: StepDefinition,
    advice: Recommendation,
    goal: Goal,
    *,
    same_command: bool,
) -> Achieved:
    """Compare a run's steps, after its first fifth and without pauses, with the sweep's default."""
    unit = _unit(definition)
    if len(recording.tracks) != len(sweep.gpus):
        raise InputError(
            "This run has another number of GPUs than its advice, so their steps are not compared."
        )
    if len(steps) < _LEAST_INTERVALS:
        raise InputError(f"This run shows too few {unit}s to be compared with its advice.")
    edges = np.linspace(round(len(steps) * _WARM_UP_SHARE), len(steps), _PARTS + 1).astype(int)
    edges_ns = steps.time_ns[edges].tolist()
    parts = [steps.between(*span) for span in pairwise(edges_ns)]
    costs = [_cost(recording, part, STEPS in definition.units) for part in parts if part.spans_ns]
    if len(costs) < _PARTS - 1:
        raise InputError("This run's work did not advance steadily, so it is not compared with its advice.")
    defaults = [
        each.measurement for each in sweep.points if each.choice == DEFAULT and usable(each.measurement)
    ]
    (mean, half), (base, base_half) = _mean_and_margin(costs), _mean_and_margin(defaults)
    time, energy = as_ratios(mean - base, np.hypot(half, base_half))
    achieved = judged(
        advice, time, with_host(energy, time, defaults[0].power_w, goal), per=unit, same_command=same_command
    )
    return msgspec.structs.replace(achieved, step_share_pct=100 * steps.between(edges_ns[0]).covered)


def _unit(definition: StepDefinition) -> str:
    return "token" if TOKENS in definition.units else "step"


def _cost(recording: Recording, steps: Steps, by_step: bool) -> Measurement:
    loads = [load_of(track, steps.spans_ns) for track in recording.tracks]
    return cost_of_work(loads, steps.step_s if by_step else None, steps.token_s, {})


def _mean_and_margin(costs: Sequence[Measurement]) -> tuple[Array, Array]:
    """Of the logarithms of time and energy."""
    logs = np.array([log_cost(each) for each in costs])
    if len(logs) < 2:
        return logs[0], np.zeros(2)
    return logs.mean(axis=0), student_t(len(logs) - 1) * logs.std(axis=0, ddof=1) / math.sqrt(len(logs))
