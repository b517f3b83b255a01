"""What was measured on a job, stored as a sweep and the advice that follows from it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from comppow.collect.sweep.job.plan import Plan
from comppow.collect.sweep.job.procedure import Bench, JobSweep
from comppow.core.advice import NextMeasurement
from comppow.core.errors import ComppowError
from comppow.core.sweep import Point, Sweep
from comppow.core.text import counted, shortened
from comppow.devices.factory import Node
from comppow.operations.advise.action import Evidence
from comppow.operations.advise.request import JobRequest
from comppow.operations.advise.storing import findings_in, with_sweep, write_advice
from comppow.operations.record.recorder import Run
from comppow.store.item import Item, Meta
from comppow.store.store import Store
from comppow.store.sweeps import write_sweep

_WORKLOAD_WIDTH = 60
_CLOSE_TO_LIMIT = 0.95


@dataclass
class Measured:
    sweep: JobSweep
    bench: Bench
    problem: str | None = None
    """Why the measurements ended early."""
    warnings: list[str] = field(default_factory=list)
    restored: bool = True


def store_advice(
    store: Store,
    node: Node,
    request: JobRequest,
    plan: Plan,
    run: Run,
    measured: Measured,
    name: str | None,
    details: dict[str, Any],
) -> Item:
    sweep = measured.sweep
    findings = sweep.findings if sweep.findings is not None else findings_in(run.item) if run.item else ()
    again = shlex.join(["comppow", "advise", *(request.typed or ["--", *request.command])])
    blocked = (sweep.refusal,) if sweep.refusal else () if plan.caps else plan.blocked
    evidence = Evidence(
        goal=request.goal,
        findings=() if node.origin == "simulated" else findings,
        recording=run.item,
        command=request.subject,
        blocked=bool(blocked),
        retry=NextMeasurement(purpose="Mend what cut it short, and measure again.", command=again)
        if measured.problem and (plan.caps or plan.variants)
        else None,
    )
    details |= {"problem": measured.problem, "blocked": blocked}
    if sweep.readings:
        job = {
            "sources": measured.bench.sources,
            "mark": measured.bench.mark,
            "metrics": request.metrics,
            "served": bool(request.server),
        }
        own = {"job": job, "recording_id": run.item and run.item.id, "findings": evidence.findings}
        meta = Meta(kind="sweep", command=tuple(request.subject), partial=bool(measured.problem))
        item = write_sweep(store, _as_sweep(sweep, node, request), meta, own | {"blocked": blocked})
        evidence = _recommended(evidence, item, measured)
    warnings = [*sweep.warnings, *measured.warnings, *run.warnings, *_doubts(request, evidence)]
    if measured.problem:
        warnings.insert(0, f"{measured.problem} {_what_is_left(measured, run)}")
    meta = Meta(
        kind="advice", name=name, origin=node.origin, partial=bool(measured.problem), warnings=tuple(warnings)
    )
    return write_advice(store, evidence, meta, details)


def _as_sweep(sweep: JobSweep, node: Node, request: JobRequest) -> Sweep:
    words = [word.rpartition("/")[2] or word for word in request.subject]
    workload = " ".join(" ".join(words).encode(errors="replace").decode().split())
    workload = shortened(workload, _WORKLOAD_WIDTH)
    points = (
        Point(workload=workload, setting=choice.setting, measurement=each, env=dict(choice.env))
        for choice, each in sweep.readings
    )
    return Sweep(points=tuple(points), gpus=node.gpus, origin=node.origin, limits=sweep.goal.limits)


def _recommended(evidence: Evidence, item: Item, measured: Measured) -> Evidence:
    """A limit on a metric that was never printed allows no advice, but loses no measurement."""
    try:
        return with_sweep(evidence, item, evidence.goal)
    except ComppowError as error:
        measured.warnings.append(f"{error} The measurements are kept as sweep {item.id}.")
        return evidence


def _what_is_left(measured: Measured, run: Run) -> str:
    settings = len({choice for choice, _ in measured.sweep.readings})
    kept = [f"readings of {counted(settings, 'setting')}"] if settings else []
    kept += [f"recording {run.item.id}"] if run.item else []
    restored = "Settings are as they were before. " if measured.restored else ""
    return restored + (f"Kept: {' and '.join(kept)}." if kept else "")


def _doubts(request: JobRequest, evidence: Evidence) -> Iterator[str]:
    advised = (evidence.work or {}).get("advised")
    if advised and request.server and not request.goal.limits:
        yield (
            "No --limit was given. At a fixed request rate the load's time hides a ruined latency, "
            "so check its metrics, or give one such as --limit p99_ttft_ms=500."
        )
    for name, limit in request.goal.limits.items():
        if advised and advised.get(name, 0) > _CLOSE_TO_LIMIT * limit:
            yield f"{name} reached {advised[name]:g} of its limit of {limit:g}, so a heavier load may pass it."
