"""Each way to run `comppow sweep`: measure or replay, store the sweep, and store its advice."""

from dataclasses import replace

from comppow.allocate.recommend import goal_for
from comppow.allocate.search.replay import replay
from comppow.core.errors import InputError
from comppow.core.progress import Progress, quiet
from comppow.core.setting import Setting
from comppow.core.sweep import Choice
from comppow.core.workload import parse_workload
from comppow.devices.factory import open_node
from comppow.operations.recommend.from_sweep import recommend_item, sweep_behind
from comppow.operations.sweep.live import Method, measure_sweep
from comppow.operations.sweep.sources import recorded_sweep, top_workloads
from comppow.store.item import Item, Meta
from comppow.store.store import Store
from comppow.store.sweeps import write_sweep

__all__ = ["Method", "recommend_item", "replay_table", "sweep_behind", "sweep_workload"]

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
) -> Item:
    """Sweep a workload live, and return the advice.

    `source` names a recording, whose top kernels are swept in place of `workload`; or a shortlist of tile
    sizes, each of which reaches `workload` through its environment.
    """
    method = method or Method()
    origin = store.get(source, "recording", "tiles") if source else None
    details: dict[str, object] = {}
    if origin and origin.kind == "recording":
        if workload:
            raise InputError(
                "--from takes its workloads from the recording. Give it or a workload, not both."
            )
        shares = top_workloads(origin)
        workloads = list(shares)
        details = {
            "kernel_time_pct": {str(each): 100 * share for each, share in shares.items()},
            "job_id": origin.id,
        }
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
    meta = Meta(kind="sweep", name=name, sources=(origin.id,) if origin else ())
    sweep = measure_sweep(store, node, workloads, method, meta=meta, details=details, progress=progress)
    return recommend_item(store, sweep.id, method.goal, name=name, details=details)


def replay_table(
    store: Store,
    table: str,
    *,
    workload: str | None = None,
    name: str | None = None,
    method: Method | None = None,
    progress: Progress = quiet,
) -> Item:
    """Search a table or a stored sweep as if it were a GPU, and return the advice."""
    method = method or Method()
    sweep, source = recorded_sweep(store, table, workload)
    goal = goal_for(sweep, method.goal)
    if not method.grid:
        sweep = replay(
            sweep, goal, method.max_points or _REPLAY_POINTS, critical=method.critical, progress=progress
        )
    stored = write_sweep(
        store, sweep, Meta(kind="sweep", name=name, sources=(source,)), {"critical": method.critical}
    )
    return recommend_item(store, stored.id, method.goal, name=name)
