"""Each way to run `comppow sweep`: measure or replay, store the sweep, and store its advice."""

from dataclasses import replace

import msgspec

from comppow.allocate.recommend import goal_for
from comppow.allocate.search.replay import replay
from comppow.core.errors import InputError
from comppow.core.progress import Progress, quiet
from comppow.core.results.recommendation import Recommendations
from comppow.core.results.sweep import SweepSummary
from comppow.core.setting import Setting
from comppow.core.sweep import Choice
from comppow.core.workload import parse_workload
from comppow.devices.factory import open_node
from comppow.operations.recommend.from_sweep import recommend_sweep
from comppow.operations.sweep.live import Method, measure_sweep
from comppow.operations.sweep.sources import recorded_sweep, top_workloads
from comppow.store.store import Store
from comppow.store.sweeps import put_sweep

__all__ = ["Method", "replay_table", "sweep_workload"]

_REPLAY_POINTS = 8


def sweep_workload(
    store: Store,
    workload: str | None,
    *,
    source: str | None = None,
    device: str | None = None,
    name: str | None = None,
    method: Method | None = None,
    python: str | None = None,
    progress: Progress = quiet,
) -> Recommendations:
    """Sweep a workload live, and return the advice.

    `source` names a recording, whose top kernels are swept in place of `workload`; or a shortlist of tile
    sizes, each of which reaches `workload` through its environment.
    """
    method = method or Method()
    origin = store.get(source, "recording", "tiles") if source else None
    about = SweepSummary(name=name, sources=(origin.id,) if origin else ())
    if origin and origin.kind == "recording":
        if workload:
            raise InputError(
                "--from takes its workloads from the recording. Give it or a workload, not both."
            )
        shares = top_workloads(origin)
        workloads = list(shares)
        shares_pct = {str(each): 100 * share for each, share in shares.items()}
        about = msgspec.structs.replace(about, kernel_time_pct=shares_pct, job_id=origin.id)
    elif workload:
        workloads = [parse_workload(workload)]
    else:
        raise InputError(
            "Give a workload, such as gemm:8192x8192x10240; or --replay TABLE; or --from a recording."
        )
    if origin and origin.kind == "tiles":
        from comppow.operations.tiles import tile_environments

        choices = [Choice(Setting(), tuple(sorted(env.items()))) for env in tile_environments(origin)]
        method = replace(method, choices=choices, grid=True)
    node = open_node(device, single=not any(each.communicates for each in workloads), python=python)
    sweep = measure_sweep(store, node, workloads, method, about=about, progress=progress)
    advice = Recommendations(name=name, kernel_time_pct=about.kernel_time_pct, job_id=about.job_id)
    return recommend_sweep(store, sweep.id, method.goal, about=advice)


def replay_table(
    store: Store,
    table: str,
    *,
    workload: str | None = None,
    name: str | None = None,
    method: Method | None = None,
    progress: Progress = quiet,
) -> Recommendations:
    """Search a table or a stored sweep as if it were a GPU, and return the advice."""
    method = method or Method()
    sweep, source = recorded_sweep(store, table, workload)
    goal = goal_for(sweep, method.goal)
    if not method.grid:
        sweep = replay(
            sweep, goal, method.max_points or _REPLAY_POINTS, critical=method.critical, progress=progress
        )
    stored = put_sweep(store, sweep, SweepSummary(name=name, sources=(source,), critical=method.critical))
    return recommend_sweep(store, stored.id, method.goal, about=Recommendations(name=name))
