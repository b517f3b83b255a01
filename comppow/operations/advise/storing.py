"""Storing advice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from comppow.allocate.recommend import recommend
from comppow.analysis.pace import JOULES_PER_STEP, JOULES_PER_TOKEN
from comppow.core.goal import Goal
from comppow.core.origin import weakest
from comppow.core.recommendation import Finding
from comppow.core.sweep import Choice, Sweep
from comppow.models.pooling import pool
from comppow.operations.advise.action import CAP_FINDINGS, Evidence, action_for, next_measurement
from comppow.store.draft import drafting
from comppow.store.item import Item, Meta
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

_HEADLINE_WIDTH = 100


def write_advice(
    store: Store, evidence: Evidence, meta: Meta, details: Mapping[str, Any] | None = None
) -> Item:
    evidence = replace(evidence, findings=[_in_context(each, evidence) for each in evidence.findings])
    sources = [item for item in (evidence.sweep, evidence.recording) if item]
    devices = next((item.meta.devices for item in sources), meta.devices)
    with drafting(store.path) as draft:
        action = action_for(evidence, draft.id)
        saving = f" ({action.energy_saving_pct:.1f}% of the energy)" if action.energy_saving_pct else ""
        meta = msgspec.structs.replace(
            meta,
            headline=action.summary.split(". ")[0].rstrip(".")[:_HEADLINE_WIDTH] + saving,
            origin=weakest([meta.origin, *(item.meta.origin for item in sources)]),
            devices=devices,
            command=tuple(evidence.command),
            sources=tuple(item.id for item in sources),
            warnings=tuple(
                dict.fromkeys([*meta.warnings, *(text for item in sources for text in item.meta.warnings)])
            ),
        )
        own = {
            "findings": evidence.findings,
            "recommendations": evidence.recommendations,
            "action": action,
            "next_measurement": next_measurement(evidence),
            "work": evidence.work,
            "goal": evidence.goal,
            "vendor": next((gpu.vendor for gpu in devices), None),
            "sweep_id": evidence.sweep and evidence.sweep.id,
            "recording_id": evidence.recording and evidence.recording.id,
        }
        return draft.finish(meta, own | dict(details or {}))


def findings_in(item: Item) -> Sequence[Finding]:
    return msgspec.convert(item.details.get("findings", []), list[Finding])


def with_sweep(evidence: Evidence, item: Item, goal: Goal) -> Evidence:
    """A job's sweep with the default setting alone tested nothing, but still says what a step costs."""
    sweep, job = read_sweep(item), item.details.get("job")
    goal = replace(goal, limits={**sweep.limits, **goal.limits})
    tested = not job or len({point.choice for point in sweep.points}) > 1
    found = recommend(sweep, goal, critical=item.details.get("critical")) if tested else []
    chosen = next(
        (Choice(each.setting, tuple(sorted(each.env.items()))) for each in found if each.change), None
    )
    return replace(
        evidence,
        goal=goal,
        sweep=item,
        recommendations=found,
        command=item.meta.command if job else evidence.command,
        work=_work(sweep, chosen) | {"counted_from": job["sources"]} if job else evidence.work,
    )


def _work(sweep: Sweep, chosen: Choice | None) -> dict[str, Any]:
    """The job's metrics at the default setting and at the advised one. Joules are those of all its GPUs."""
    pooled = pool([(point.choice, point.measurement) for point in sweep.points])

    def figures(choice: Choice) -> dict[str, float | None]:
        means = pooled.measurements[choice].metrics
        joules = {name: means.get(name) for name in (JOULES_PER_STEP, JOULES_PER_TOKEN)}
        return {**pooled.worst_metrics[choice], **joules}

    return {"default": figures(pooled.baseline), "advised": chosen and figures(chosen)}


def _in_context(finding: Finding, evidence: Evidence) -> Finding:
    """A recording's own findings send the reader to `advise` for caps, which is where the reader now is."""
    if finding.kind in CAP_FINDINGS and evidence.blocked:
        return replace(
            finding, action="A cap may save energy here. Ask whoever may set caps on this node to test one."
        )
    if finding.kind in CAP_FINDINGS and evidence.recommendations:
        return replace(finding, action="The settings that were tested show what can be had from this.")
    return finding
