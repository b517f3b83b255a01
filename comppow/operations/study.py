"""`comppow profile PLAN.toml`: the CompPow study of a plan's workloads, from one command."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean

from comppow.allocate.subjects import subjects
from comppow.cluster.schedule.plan import Plan
from comppow.core.errors import ComppowError, DeviceError, InputError, StoreError
from comppow.core.origin import weakest
from comppow.core.progress import Progress, quiet
from comppow.core.recommendation import Alternative, Recommendation
from comppow.core.results.study import CapEffect, Partition, PartitionPoint, StudiedWorkload, Study
from comppow.core.setting import CAPS, Cap
from comppow.core.sweep import OPERATOR_ENDS
from comppow.core.text import counted
from comppow.core.workload import Gemm, Workload
from comppow.models.pooling import pool
from comppow.operations.profiles import run_profile
from comppow.operations.recommend.from_sweep import sweep_behind
from comppow.operations.schedule.plans import run_plan
from comppow.operations.sweep.running import Method, sweep_workload
from comppow.store.results import put_result
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep


def run_study(
    store: Store, plan: Plan, *, profile_s: float | None = None, progress: Progress = quiet
) -> Study:
    """Profile each workload of a plan, sweep the plan, and move the CUs of each pair.

    What this node cannot run or set is left out with a warning, so that the rest is not lost.
    """
    if plan.slurm:
        raise InputError(f"A study runs on this node's GPUs, so drop [slurm] from {plan.path}.")
    warnings: list[str] = []
    sources: list[str] = []
    studied: dict[Workload, StudiedWorkload] = {}
    for workload in plan.workloads:
        with _or_warn(warnings, f"{workload} was not profiled."):
            profile = run_profile(
                store,
                str(workload),
                device=plan.devices,
                duration_s=profile_s,
                python=plan.python,
                progress=progress,
            )
            studied[workload] = StudiedWorkload(
                workload=str(workload), kind=_kind(workload), profile_id=profile.id, kernel=profile.kernels[0]
            )
            sources.append(profile.id)
            warnings += profile.warnings
    if not studied:
        raise DeviceError(warnings[0])

    advice = None
    with _or_warn(warnings, "No caps were compared."):
        advice = run_plan(store, replace(plan, workloads=tuple(studied)), progress=progress)
        sources.append(advice.id)
        warnings += advice.warnings
    partitions = []
    for pair in filter(_shares_cus, studied):
        with _or_warn(warnings, f"The CUs of {pair} were not moved."):
            sweep_id, partition = _partition(store, plan, pair, progress)
            sources.append(sweep_id)
            partitions.append(partition)

    items = [store.get(source) for source in sources]
    kinds = {each.workload: each.kind for each in studied.values()}
    gemms = [each for each in studied if len(each.operators) == 1 and isinstance(each.operators[0], Gemm)]
    study = Study(
        name=plan.name,
        headline=f"{counted(len(studied), 'workload')} of the plan {plan.name}",
        origin=weakest(item.meta.origin for item in items),
        sources=tuple(sources),
        partial=len(studied) < len(plan.workloads),
        warnings=tuple(dict.fromkeys(warnings)),
        plan=plan.name,
        workloads=list(studied.values()),
        reference=str([*gemms, *studied][0]),
        recommendation_id=advice.id if advice else None,
        cap_effects=cap_effects(advice.recommendations if advice else (), kinds),
        partitions=partitions,
    )
    return put_result(
        store, study, devices=list(dict.fromkeys(gpu for item in items for gpu in item.meta.devices))
    )


def cap_effects(advice: Sequence[Recommendation], kinds: dict[str, str]) -> list[CapEffect]:
    """The mean and the best saving of each combination of caps, over the workloads of each kind."""
    tried: dict[tuple[str, tuple[Cap, ...]], list[Alternative]] = defaultdict(list)
    for each in advice:
        for best in each.alternatives:
            caps = tuple(cap for cap in CAPS if getattr(best.setting, cap))
            if caps and not best.setting.comm_cus:
                tried[kinds[each.workload], caps].append(best)
    found = []
    for (kind, caps), bests in tried.items():
        gains = [
            (0.0, 0.0)
            if best.objection or best.energy_saving_pct <= 0
            else (best.energy_saving_pct, best.slowdown_pct)
            for best in bests
        ]
        savings_pct, slowdowns_pct = zip(*gains, strict=True)
        found.append(
            CapEffect(
                kind=kind,
                caps=caps,
                workloads=len(gains),
                mean_saving_pct=fmean(savings_pct),
                mean_slowdown_pct=fmean(slowdowns_pct),
                best_saving_pct=max(gains)[0],
                best_slowdown_pct=max(gains)[1],
            )
        )
    return sorted(found, key=lambda effect: (effect.kind, len(effect.caps), effect.caps))


@contextmanager
def _or_warn(warnings: list[str], loss: str) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except ComppowError as error:
        warnings.append(f"{loss} {error}")


def _kind(workload: Workload) -> str:
    return "+".join(str(operator).partition(":")[0] for operator in workload.operators)


def _shares_cus(workload: Workload) -> bool:
    return workload.communicates and len(set(workload.operators)) == 2


def _partition(store: Store, plan: Plan, pair: Workload, progress: Progress) -> tuple[str, Partition]:
    method = Method(goal=plan.goal, knobs=["comm_cus"], grid=True, duration_s=plan.duration_s)
    advice = sweep_workload(
        store, str(pair), device=plan.devices, method=method, python=plan.python, progress=progress
    )
    sweep = sweep_behind(store, advice.id)
    first, second = OPERATOR_ENDS
    points = [
        PartitionPoint(
            comm_cus=choice.setting.comm_cus, ends_s=(measured.metrics[first], measured.metrics[second])
        )
        for choice, measured in pool(subjects(read_sweep(sweep))[0].readings).measurements.items()
        if first in measured.metrics and second in measured.metrics
    ]
    points.sort(key=lambda point: point.comm_cus or 0)
    return sweep.id, Partition(workload=str(pair), operators=tuple(map(str, pair.operators)), points=points)
