"""From evidence to stored advice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from comppow.allocate.recommend import recommend
from comppow.analysis.pace import JOULES_PER_STEP, JOULES_PER_TOKEN
from comppow.core.finding import Finding
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.origin import Origin, weakest
from comppow.core.results.advice import Action, Advice, Work
from comppow.core.results.recording import RecordingSummary
from comppow.core.results.sweep import SweepSummary, SweptJob
from comppow.core.sweep import Choice, Sweep
from comppow.core.text import shortened
from comppow.models.pooling import pool
from comppow.operations.advise.action import CAP_FINDINGS, Evidence, action_for, next_measurement
from comppow.store.draft import drafting
from comppow.store.item import Item
from comppow.store.jobs import Job, job_name
from comppow.store.results import get_result, publish
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

_HEADLINE_WIDTH = 100


@dataclass(frozen=True, kw_only=True)
class JobEnding:
    """How the job that was measured ended. These are keys of `Advice`."""

    launches: int
    exit_status: int | None
    restored: bool
    problem: str | None
    blocked: tuple[str, ...]


def put_advice(
    store: Store,
    evidence: Evidence,
    *,
    name: str | None = None,
    origin: Origin = "measured",
    devices: Sequence[Gpu] = (),
    warnings: Sequence[str] = (),
    ending: JobEnding | None = None,
) -> Advice:
    """Choose the action, and store it with its evidence.

    The evidence's sweep and recording add their own origins and warnings, and their GPUs stand for `devices`.
    """
    evidence = replace(evidence, findings=[_in_context(each, evidence) for each in evidence.findings])
    sources = [item for item in (evidence.sweep, evidence.recording) if item]
    if sources:
        devices = sources[0].meta.devices
    inherited = [text for item in sources for text in item.meta.warnings]
    with drafting(store.path) as draft:
        action = action_for(evidence, draft.id)
        advice = Advice(
            name=name,
            headline=_headline(action, evidence),
            origin=weakest(
                [
                    origin,
                    *(item.meta.origin for item in sources),
                    *(each.origin for each in evidence.recommendations),
                ]
            ),
            command=tuple(evidence.command),
            sources=tuple(item.id for item in sources),
            partial=bool(ending and ending.problem),
            warnings=tuple(dict.fromkeys([*warnings, *inherited])),
            action=action,
            findings=tuple(evidence.findings),
            recommendations=tuple(evidence.recommendations),
            next_measurement=next_measurement(evidence),
            work=evidence.work,
            goal=evidence.goal,
            vendor=next((gpu.vendor for gpu in devices), None),
            sweep_id=evidence.sweep.id if evidence.sweep else None,
            recording_id=evidence.recording.id if evidence.recording else None,
            **(vars(ending) if ending else {}),
        )
        return get_result(publish(draft, advice, devices=devices), Advice)


def advice_tested_in(store: Store, item: Item) -> Item | None:
    """The newest advice from settings that were tested while this recording, or its job, was made."""
    if item.kind != "recording":
        return None
    members = item.members if isinstance(item, Job) else ()
    names = {item.id, job_name(item), *(member.id for member in members)}
    for each in store.items("advice"):
        # One Slurm job may run several commands.
        same_run = names.intersection(each.meta.sources) and each.meta.command == item.meta.command
        if same_run and get_result(each, Advice).recommendations:
            return each
    return None


def findings_in(recording: Item) -> Sequence[Finding]:
    """The waste that a stored recording shows."""
    return get_result(recording, RecordingSummary).findings


def with_sweep(evidence: Evidence, item: Item, goal: Goal) -> Evidence:
    """Add a stored sweep and the picks from it.

    A job's sweep with the default setting alone tested nothing, but still says what a step costs.
    """
    sweep, job = read_sweep(item), get_result(item, SweepSummary).job
    goal = replace(goal, limits={**sweep.limits, **goal.limits})
    tested = not job or len({point.choice for point in sweep.points}) > 1
    found = recommend(sweep, goal) if tested else []
    evidence = replace(evidence, goal=goal, sweep=item, recommendations=found)
    if not job:
        return evidence
    chosen = next((each.choice for each in found if each.change), None)
    return replace(evidence, command=item.meta.command, work=work_in(sweep, job, chosen))


def work_in(sweep: Sweep, job: SweptJob, chosen: Choice | None) -> Work:
    """A job's metrics at the default setting and at the advised one. Joules are those of all its GPUs."""
    pooled = pool([(point.choice, point.measurement) for point in sweep.points])

    def figures(choice: Choice) -> dict[str, float | None]:
        means = pooled.measurements[choice].metrics
        joules = {name: means.get(name) for name in (JOULES_PER_STEP, JOULES_PER_TOKEN)}
        return {**pooled.worst_metrics[choice], **joules}

    return Work(
        default=figures(pooled.baseline), advised=chosen and figures(chosen), counted_from=job.sources
    )


def _headline(action: Action, evidence: Evidence) -> str:
    said = action.summary if action.finding is None else evidence.findings[action.finding].summary
    saving = f" ({action.energy_saving_pct:.1f}% of the energy)" if action.energy_saving_pct else ""
    return shortened(said.rstrip("."), _HEADLINE_WIDTH) + saving


def _in_context(finding: Finding, evidence: Evidence) -> Finding:
    """A recording's own findings send the reader to `advise` for caps, which is where the reader now is."""
    if finding.kind in CAP_FINDINGS and evidence.blocked:
        return replace(
            finding, action="A cap may save energy here. Ask whoever may set caps on this node to test one."
        )
    if finding.kind in CAP_FINDINGS and evidence.recommendations:
        return replace(finding, action="The settings that were tested show what can be had from this.")
    return finding
