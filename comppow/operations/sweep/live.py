"""Sweeping workloads on live GPUs, into the store."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec

from comppow.allocate.pairs import hinted_operation
from comppow.allocate.recommend import per_gpu
from comppow.allocate.search.exploration import Search
from comppow.collect.sweep.candidates import candidates, usable_knobs
from comppow.collect.sweep.kernel_bench import Bench, open_bench
from comppow.collect.sweep.loop import Design, Experiment, Status
from comppow.core.errors import ControlError, DeviceError, InputError
from comppow.core.goal import Goal
from comppow.core.progress import Progress, quiet
from comppow.core.results.sweep import SweepSummary
from comppow.core.setting import Knob
from comppow.core.sweep import Choice, Point, Sweep
from comppow.core.text import counted
from comppow.core.verdict import Verdict
from comppow.core.workload import Workload
from comppow.devices.factory import Node
from comppow.devices.pytorch.runner import compute_cus
from comppow.models.surrogate.posterior import Prior
from comppow.operations.recommend.history import history_of
from comppow.store.item import Item
from comppow.store.store import Store
from comppow.store.sweep_checkpoints import Checkpoint, checkpoint
from comppow.store.sweeps import put_sweep

_POINTS = {1: 8, 2: 10, 3: 14}
"""By the number of knobs."""
_MOST_PAIRS = 9
"""For confirming: enough for a pick, a milder one and a milder again."""


@dataclass(frozen=True, kw_only=True)
class Method:
    """How a sweep goes about its work. None is the default that suits the workload and the device.

    A checkpoint is found by a hash of these fields, so a new field would orphan those of earlier releases.
    """

    goal: Goal = field(default_factory=Goal)
    knobs: Sequence[Knob] | None = None
    choices: Sequence[Choice] | None = None
    """Exactly what may be tried, in place of `knobs`."""
    max_points: int | None = None
    grid: bool = False
    duration_s: float | None = None
    critical: str | None = None


def measure_sweep(
    store: Store,
    node: Node,
    workloads: Sequence[Workload],
    method: Method,
    *,
    about: SweepSummary | None = None,
    labels: Mapping[str, str] | None = None,
    progress: Progress = quiet,
) -> Item:
    """Store one sweep of all the workloads. After a kill or an error, the same call goes on where it stopped."""
    if method.goal.limits:
        raise InputError(
            "--limit bounds a job's own metrics, which `comppow advise` measures and `sweep` does not."
        )
    searches, warnings = _searches(store, node, workloads, method)
    mask = compute_cus() if node.origin == "measured" else None
    identity = [
        os.uname().nodename,
        [each.spec for each in node.devices],
        node.gpus,
        list(map(str, workloads)),
        method,
        mask,
    ]
    verdicts: list[Verdict | None] = []
    with checkpoint(store, identity) as kept:
        if kept.points:
            warnings.append(
                f"Resumed an interrupted sweep, with {counted(len(kept.points), 'reading')} in hand."
            )
        with open_bench(node, duration_s=method.duration_s) as bench:
            for workload, search in searches.items():
                try:
                    design = Design(search=search, grid=method.grid, most_pairs=_MOST_PAIRS)
                    verdicts.append(_sweep_one(bench, node, workload, design, kept, progress))
                except DeviceError as error:
                    if isinstance(error, ControlError) or len(searches) == 1:
                        raise
                    warnings.append(f"{workload} was not swept to the end. {error}")
            warnings += bench.warnings
        if not kept.points:
            raise DeviceError(f"No workload could be measured. {warnings[0]}")
        sweep = Sweep(
            points=tuple(kept.points),
            gpus=node.gpus,
            origin=node.origin,
            warnings=tuple(warnings),
            verdicts=tuple(filter(None, verdicts)),
            critical=method.critical,
        )
        about = msgspec.structs.replace(about or SweepSummary(), critical=method.critical, compute_cus=mask)
        item = put_sweep(store, sweep, about, labels=labels)
        kept.remove()
    return item


def _searches(
    store: Store, node: Node, workloads: Sequence[Workload], method: Method
) -> tuple[dict[Workload, Search], list[str]]:
    knobs, warnings = ([], []) if method.choices else usable_knobs(node.devices, workloads, method.knobs)
    prior = Prior(history=history_of(store, node.gpus[0].model, node.origin))
    searches = {}
    for workload in workloads:
        own = [knob for knob in knobs if knob != "comm_cus" or workload.communicates]
        choices = method.choices or [Choice(each) for each in candidates(node.devices, own, grid=method.grid)]
        searches[workload] = Search(
            choices=choices,
            goal=per_gpu(method.goal, len(node.devices)),
            max_points=method.max_points or _POINTS.get(len(own), _POINTS[2]),
            workload=str(workload),
            prior=prior,
            critical=method.critical and hinted_operation(str(workload), method.critical),
        )
    return searches, warnings


def _sweep_one(
    bench: Bench, node: Node, workload: Workload, design: Design, kept: Checkpoint, progress: Progress
) -> Verdict | None:
    """None where the default was all there was to measure."""
    name = design.search.workload

    def show(status: Status) -> None:
        done = status.spent_s / (status.spent_s + status.left_s) if status.left_s else 0.0
        progress(f"Measuring {name}: {status.choice}", done)

    experiment = Experiment(
        partial(bench.measure, workload),
        node.clock,
        gpus=node.gpus,
        known=[(each.choice, each.measurement) for each in kept.points if each.workload == name],
        on_status=show,
        on_reading=lambda choice, measured: kept.add(Point.of(name, choice, measured)),
    )
    experiment.run(design)
    return experiment.verdict() if len(dict(experiment.readings)) > 1 else None
