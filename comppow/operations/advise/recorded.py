"""Advice from what has already been measured: logs, traces, sweep tables and stored items."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from comppow.analysis.findings.waste import find_waste
from comppow.analysis.iterations.marked import loop_name, own_regions
from comppow.analysis.pace import JOULES_PER_STEP, JOULES_PER_TOKEN
from comppow.core.errors import InputError
from comppow.core.finding import Finding
from comppow.core.goal import Goal
from comppow.core.progress import Progress, quiet
from comppow.core.results.advice import Advice, Work
from comppow.core.results.profile import ProfileSummary
from comppow.core.results.recording import RecordingSummary
from comppow.core.results.sweep import SweepSummary
from comppow.core.units import format_seconds
from comppow.formats import vllm
from comppow.formats.job_output import DURATION, STEPS, TOKENS
from comppow.operations.advise.action import Evidence
from comppow.operations.advise.storing import advice_tested_in, findings_in, put_advice, with_sweep
from comppow.operations.browse.like_runs import cost_of, holed_coverage
from comppow.operations.importing.files import import_files
from comppow.store.item import Item
from comppow.store.recommendations import KINDS, read_advising
from comppow.store.recordings import read_recording
from comppow.store.results import get_result
from comppow.store.store import Store

_SAME_SPAN = 0.1


def advise_item(store: Store, reference: str, goal: Goal | None = None, *, name: str | None = None) -> Item:
    """Findings from a recording or a profile, a recommendation from a sweep; earlier advice is drawn again."""
    item = store.get(reference, "recording", "profile", "sweep", *KINDS)
    item = advice_tested_in(store, item) or item
    evidence = _evidence(store, item, goal or Goal())
    return store.get(
        put_advice(store, evidence, name=name, origin=item.meta.origin, devices=item.meta.devices).id
    )


def advise_files(
    store: Store,
    paths: Sequence[Path],
    goal: Goal | None = None,
    *,
    name: str | None = None,
    progress: Progress = quiet,
    **hints: Any,
) -> Item:
    """Import the files, with the `hints` of `import_files`. A vLLM result among them counts the log's work."""
    results = [path for path in paths if vllm.is_result(path)]
    logs = [path for path in paths if path not in results]
    if len(results) > 1 or not logs:
        raise InputError(
            f"{results[0]} is a vLLM benchmark result, which holds no power. Give one result with the power log "
            "of its run, or measure both with `comppow advise --server CMD --ready URL -- LOAD`."
        )
    figures = vllm.read_result(results[0]) if results else {}
    item = import_files(store, logs, progress=progress, **hints)
    evidence = _evidence(store, item, goal or Goal())
    warnings: list[str] = []
    if figures:
        work, warnings = _work_in_log(item, figures)
        evidence = replace(evidence, work=work)
    return store.get(put_advice(store, evidence, name=name, warnings=warnings).id)


def _evidence(store: Store, item: Item, goal: Goal) -> Evidence:
    profile = None
    if item.kind == "profile":
        profile, item = item, store.get(item.meta.sources[0], "recording")
    if item.kind == "recording":
        findings = _findings(store, item, profile)
        evidence = Evidence(goal=goal, findings=findings, recording=item, command=item.meta.command)
        return replace(evidence, work=_work_in_marks(item))
    if item.kind == "sweep":
        sweep = get_result(item, SweepSummary)
        evidence = Evidence(
            findings=sweep.findings or (),
            recording=_recording(store, sweep.recording_id or None),
            blocked=bool(sweep.blocked),
        )
        return with_sweep(evidence, item, goal)
    earlier = read_advising(item)
    evidence = Evidence(goal=goal, recording=_recording(store, earlier.recording_id or None))
    if isinstance(earlier, Advice):
        evidence = replace(
            evidence,
            findings=earlier.findings,
            command=earlier.command,
            blocked=bool(earlier.blocked),
            work=earlier.work,
        )
    if earlier.sweep_id:
        return with_sweep(evidence, store.get(earlier.sweep_id, "sweep"), goal)
    # With no sweep to pick from again, the picks stand, and so does the goal that they were made for.
    if earlier.recommendations and earlier.goal:
        goal = earlier.goal
    return replace(evidence, goal=goal, recommendations=earlier.recommendations)


def _findings(store: Store, recording: Item, profile: Item | None) -> Sequence[Finding]:
    """The stored findings, priced again by the given or the newest profile where the sensor left them rough."""
    findings = findings_in(recording)
    if not any(each.trace and each.trace.rough for each in findings):
        return findings
    if profile is None:
        profile = next((each for each in store.items("profile") if recording.id in each.meta.sources), None)
    classes = get_result(profile, ProfileSummary).classes if profile else ()
    return find_waste(read_recording(recording), classes) if classes else findings


def _recording(store: Store, recording_id: str | None) -> Item | None:
    return store.get(recording_id, "recording") if recording_id else None


def _work_in_marks(recording: Item) -> Work | None:
    if "marks" not in recording.tables:
        return None
    regions = own_regions(recording.table("marks"))
    name = loop_name(list(map(str, regions["name"])), regions["start_ns"].to_numpy("int64"))
    marks = get_result(recording, RecordingSummary).marks
    step_j = next((mark.mean_energy_j for mark in marks if mark.name == name), None)
    if not step_j:
        return None
    tokens = float(regions["work"][regions["name"] == name].fillna(0).mean()) if "work" in regions else 0
    default = {JOULES_PER_STEP: step_j, JOULES_PER_TOKEN: step_j / tokens if tokens else None}
    return Work(default={**default}, counted_from={STEPS: "marks"})


def _work_in_log(log: Item, figures: Mapping[str, float]) -> tuple[Work | None, list[str]]:
    energy_j, duration_s = cost_of(log) if log.kind == "recording" else (0.0, 0.0)
    if not energy_j:
        return None, ["The vLLM result is not used, since there is no power log beside it."]
    units = {JOULES_PER_STEP: STEPS, JOULES_PER_TOKEN: TOKENS}
    default: dict[str, float | None] = {
        name: each for name, each in figures.items() if name not in units.values()
    }
    covered = holed_coverage(log)
    if covered:
        return Work(default=default, counted_from={}), [
            f"Joules per token are unknown, since the readings cover only {covered:.1%} of the log's time."
        ]
    joules = {name: energy_j / figures[unit] if figures.get(unit) else None for name, unit in units.items()}
    warnings = []
    if abs(figures.get(DURATION, duration_s) / duration_s - 1) > _SAME_SPAN:
        warnings.append(
            f"The log covers {format_seconds(duration_s)} and the benchmark {format_seconds(figures[DURATION])}. "
            "Joules per token divide the whole log's energy, so cut the log to the run."
        )
    return Work(default={**default, **joules}, counted_from={TOKENS: "output"}), warnings
