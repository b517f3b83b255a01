"""Predicting what a setting does to a whole job."""

import math
from collections.abc import Sequence

import msgspec

from comppow.allocate.job_prediction import Job
from comppow.allocate.subjects import Subject, subjects
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.gpu_model import other_models
from comppow.core.origin import modelled
from comppow.core.recommendation import Recommendation
from comppow.core.results.recommendation import JobPrediction, Recommendations
from comppow.core.setting import Setting
from comppow.operations.recommend.from_sweep import headline_of, sweep_behind
from comppow.store.item import Item
from comppow.store.recordings import read_recording, track_entries
from comppow.store.results import put_result
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

LEAST_SAVING_PCT = 0.5
"""A smaller predicted saving is within the error of the fits."""

_NO_CHANGE = JobPrediction(
    setting=Setting(),
    energy_saving_pct=0,
    saving_interval_pct=(0, 0),
    slowdown_pct=0,
    slowdown_interval_pct=(0, 0),
)


def predict_job(
    store: Store,
    trace: str,
    sweeps: Sequence[str],
    goal: Goal | None = None,
    *,
    setting: Setting | None = None,
    name: str | None = None,
) -> Recommendations:
    """Store the best setting for a traced job as a recommendation; or, given `setting`, what that one does."""
    goal = goal or Goal()
    recording = store.get(trace, "recording")
    if not any(entry.kernels for entry in track_entries(recording)):
        raise InputError(
            f"Recording {recording.id} has no kernels. Import the job's trace, "
            "or capture one with `comppow record --trace -- COMMAND`."
        )
    sources = [sweep_behind(store, reference) for reference in sweeps]
    swept = [subject for source in sources for subject in subjects(read_sweep(source))]
    job = Job(read_recording(recording).tracks, swept)
    swept = [subject for subject in swept if subject.workload in job.shares_pct]
    predictions = [
        found for each in ([setting] if setting else job.settings()) if (found := job.predict(each, goal))
    ]
    if setting and not predictions:
        raise InputError(f"No sweep reaches {setting}, so it cannot be predicted. Sweep that far first.")
    chosen = predictions[0] if setting else _best(predictions, goal)
    origin = modelled(item.meta.origin for item in (recording, *sources))
    advice = Recommendation(
        workload=f"whole job ({recording.name or recording.id})",
        device=next((subject.device for subject in swept), None),
        origin=origin,
        basis="predicted",
        **msgspec.structs.asdict(chosen),
        points_measured=job.points_measured,
        reason=_reason(chosen, predictions, goal),
        change=chosen is not _NO_CHANGE,
        meets_goal=_within(chosen, goal),
        notes=_notes(job),
    )
    devices = tuple(dict.fromkeys(gpu for source in sources for gpu in source.meta.devices))
    result = Recommendations(
        name=name,
        headline=f"{headline_of([advice])} (predicted)",
        origin=origin,
        sources=(recording.id, *(source.id for source in sources)),
        warnings=_doubts(recording, swept),
        recommendations=(advice,),
        recording_id=recording.id,
        goal=goal,
        vendor=next((gpu.vendor for gpu in devices), None),
        kernel_time_pct=job.shares_pct,
        predictions=tuple(predictions),
    )
    return put_result(store, result, devices=devices)


def _within(prediction: JobPrediction, goal: Goal) -> bool:
    return goal.max_slowdown is None or prediction.slowdown_pct <= 100 * goal.max_slowdown


def _best(predictions: Sequence[JobPrediction], goal: Goal) -> JobPrediction:
    worthwhile = [
        each for each in predictions if _within(each, goal) and each.energy_saving_pct >= LEAST_SAVING_PCT
    ]
    return max(worthwhile, key=lambda each: each.energy_saving_pct, default=_NO_CHANGE)


def _reason(chosen: JobPrediction, predictions: Sequence[JobPrediction], goal: Goal) -> str:
    if chosen is not _NO_CHANGE:
        over = "" if _within(chosen, goal) else f" That is beyond {goal.bounds}."
        if not over and chosen.slowdown_interval_pct[1] > 100 * (goal.max_slowdown or math.inf):
            over = " Kernels that were not swept could take it past the budget."
        return (
            f"For the whole job, {chosen.setting} should save {chosen.energy_saving_pct:z.1f}% of the energy for "
            f"{chosen.slowdown_pct:z.1f}% more time.{over} `comppow advise -- COMMAND` tests caps on the job itself."
        )
    reason = f"No swept setting should save the whole job {LEAST_SAVING_PCT:g}% of its energy within {goal.bounds}."
    if savers := [each for each in predictions if each.energy_saving_pct >= LEAST_SAVING_PCT]:
        near = min(savers, key=lambda each: each.slowdown_pct)
        reason += f" Nearest is {near.setting}: {near.energy_saving_pct:.1f}% for {near.slowdown_pct:.1f}% more time."
    return reason


def _notes(job: Job) -> tuple[str, ...]:
    matched_pct = sum(job.shares_pct.values())
    note = (
        f"Of the job's kernel time, {job.exact_pct:.0f}% was swept itself, {matched_pct - job.exact_pct:z.0f}% follows "
        f"a swept workload of its class, and {100 - matched_pct:z.0f}% has no sweep."
    )
    rest = " Those kernels are taken to save nothing, and the intervals span what they may do."
    return (note + (rest if matched_pct < 99.5 else ""),)


def _doubts(recording: Item, swept: Sequence[Subject]) -> tuple[str, ...]:
    traced = {gpu.model for gpu in recording.meta.devices if gpu.model}
    others = other_models((each.device for each in swept), traced)
    doubts = []
    if others:
        doubts.append(
            f"The job ran on {', '.join(sorted(traced))} and the sweeps on {', '.join(others)}. "
            "Caps do not carry over between models."
        )
    if len({each.workload for each in swept}) < len(swept):
        doubts.append("A workload was swept more than once, and only its last sweep was used.")
    return tuple(doubts)
