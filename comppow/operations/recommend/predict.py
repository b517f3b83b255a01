"""Predicting what a setting does to a whole job."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from comppow.allocate.job_prediction import Job
from comppow.allocate.pick import LEAST_MODELLED_GAIN, best_within, within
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

_WOULD_SETTLE = (
    "`comppow advise -- COMMAND` would settle it on the job itself, and so would sweeps of its other kernels."
)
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
    hopeful = _hopeful(predictions, goal) if chosen is _NO_CHANGE else None
    origin = modelled(item.meta.origin for item in (recording, *sources))
    advice = Recommendation(
        workload=f"whole job ({recording.name or recording.id})",
        device=next((subject.device for subject in swept), None),
        origin=origin,
        basis="predicted",
        **msgspec.structs.asdict(chosen),
        points_measured=job.points_measured,
        reason=_doubted(hopeful, goal) if hopeful else _reason(chosen, predictions, goal),
        change=chosen is not _NO_CHANGE,
        meets_goal=_within(chosen, goal),
        notes=_notes(job),
    )
    if hopeful:
        advice = replace(advice, outcome="inconclusive", would_settle=_WOULD_SETTLE)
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
    return within(prediction.slowdown_interval_pct[1] / 100, goal.max_slowdown)


def _best(predictions: Sequence[JobPrediction], goal: Goal) -> JobPrediction:
    savings = [each.energy_saving_pct / 100 for each in predictions]
    worst = [each.slowdown_interval_pct[1] / 100 for each in predictions]
    place = best_within(savings, worst, goal.max_slowdown)
    return _NO_CHANGE if place is None else predictions[place]


def _hopeful(predictions: Sequence[JobPrediction], goal: Goal) -> JobPrediction | None:
    """The setting that would be advised if the unswept kernels took it well."""
    savings = [each.energy_saving_pct / 100 for each in predictions]
    least = [each.slowdown_interval_pct[0] / 100 for each in predictions]
    place = best_within(savings, least, goal.max_slowdown)
    return None if place is None else predictions[place]


def _doubted(hopeful: JobPrediction, goal: Goal) -> str:
    return (
        f"Inconclusive: {hopeful.setting} should save {hopeful.energy_saving_pct:.1f}% of the energy, but kernels "
        f"that were not swept could make it up to {hopeful.slowdown_interval_pct[1]:.1f}% more time, "
        f"which is beyond {goal.bounds}."
    )


def _reason(chosen: JobPrediction, predictions: Sequence[JobPrediction], goal: Goal) -> str:
    if chosen is not _NO_CHANGE:
        over = ""
        if not within(chosen.slowdown_pct / 100, goal.max_slowdown):
            over = f" That is beyond {goal.bounds}."
        elif not _within(chosen, goal):
            over = " Kernels that were not swept could take it past the budget."
        return (
            f"For the whole job, {chosen.setting} should save {chosen.energy_saving_pct:z.1f}% of the energy for "
            f"{chosen.slowdown_pct:z.1f}% more time.{over} `comppow advise -- COMMAND` tests caps on the job itself."
        )
    reason = f"No swept setting should save the whole job {LEAST_MODELLED_GAIN:.1%} of its energy within {goal.bounds}."
    savers = [each for each in predictions if each.energy_saving_pct >= 100 * LEAST_MODELLED_GAIN]
    if savers:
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
