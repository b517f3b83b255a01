"""The commands as Python functions, for notebooks and scripts. Each returns the item that it stored.

`store` is a `Store` or a folder, and by default that of the command line. An `item` may also be an ID or a name.
Slowdowns are fractions: 0.05 is 5%.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from comppow.core.arguments import require
from comppow.core.errors import InputError
from comppow.core.goal import DEFAULT_MAX_SLOWDOWN, Goal
from comppow.core.setting import Setting
from comppow.store.item import Item
from comppow.store.store import Store

PathLike = str | os.PathLike[str]


def import_files(
    paths: PathLike | Iterable[PathLike],
    *,
    columns: Mapping[str, str] | None = None,
    interval_s: float | None = None,
    offset_s: float | None = None,
    dates: str | None = None,
    gpus: int | None = None,
    name: str | None = None,
    store: Store | PathLike | None = None,
) -> Item:
    """Read power logs, kernel traces or sweep tables into one recording or sweep, as `comppow import` does.

    `columns` names a column for a role, as in `{"power": "Watts"}`, like `--map`. `interval_s` is the time between
    rows that have none, `offset_s` is added to a log's clock, `dates` is as `--dates`, and `gpus` is the number
    of GPUs that take turns in a log with no column for them.
    """
    from comppow.operations.importing import files

    if hasattr(paths, "to_csv"):
        raise InputError("`import_files` takes paths. Save the table first, as with `table.to_csv(path)`.")
    return files.import_files(
        _opened(store),
        [paths] if isinstance(paths, str | os.PathLike) else paths,
        name=name,
        columns=[f"{role}={title}" for role, title in (columns or {}).items()],
        interval_s=interval_s,
        offset_s=offset_s,
        dates=dates,
        gpus=gpus,
    )


def stitch(item: Item | str, *, name: str | None = None, store: Store | PathLike | None = None) -> Item:
    """Recover each kernel's power from a recording that has both samples and kernels. Returns a profile."""
    from comppow.operations.profiles import stitch_item

    opened, reference = _located(item, store)
    return opened.get(stitch_item(opened, reference, name=name).id)


def profile(
    workload: str,
    *,
    device: str | None = None,
    setting: Setting | None = None,
    duration_s: float | None = None,
    python: str | None = None,
    name: str | None = None,
    store: Store | PathLike | None = None,
) -> Item:
    """Run a workload such as `gemm:8192x8192x10240` many times, and stitch its power over time. Returns a profile.

    `device` is as `--device`: `sim`, `amd:0` and so on. `setting` is held meanwhile, for at most `duration_s`.
    `python` is the interpreter whose PyTorch runs the workload.
    """
    from comppow.operations.profiles import run_profile

    opened = _opened(store)
    result = run_profile(
        opened,
        str(workload),
        device=device,
        name=name,
        setting=require(setting or Setting(), Setting, "`setting`"),
        duration_s=duration_s,
        python=python,
    )
    return opened.get(result.id)


def sweep(
    workload: str,
    *,
    device: str | None = None,
    knobs: str | Sequence[str] | None = None,
    max_slowdown: float | None = DEFAULT_MAX_SLOWDOWN,
    objective: str = "energy",
    max_points: int | None = None,
    duration_s: float | None = None,
    python: str | None = None,
    name: str | None = None,
    store: Store | PathLike | None = None,
) -> Item:
    """Measure a workload under a few settings, and pick the best. Returns the recommendation.

    `knobs` are any of `clock`, `power` and `cus`. At most `max_points` settings are tried, for `duration_s` a
    reading. `recommend` picks again from the result, for another goal.
    """
    from comppow.collect.sweep.candidates import parse_knobs
    from comppow.operations.sweep.running import Method, sweep_workload

    if knobs is not None and not isinstance(knobs, str):
        knobs = ",".join(knobs)
    method = Method(
        goal=_goal(max_slowdown, objective, 0.0),
        knobs=None if knobs is None else parse_knobs(knobs),
        max_points=max_points,
        duration_s=duration_s,
    )
    opened = _opened(store)
    return opened.get(
        sweep_workload(opened, str(workload), device=device, name=name, method=method, python=python).id
    )


def recommend(
    item: Item | str,
    *,
    max_slowdown: float | None = DEFAULT_MAX_SLOWDOWN,
    objective: str = "energy",
    host_power_w: float = 0.0,
    name: str | None = None,
    store: Store | PathLike | None = None,
) -> Item:
    """Pick the best measured setting for each workload of a sweep. Returns the recommendation.

    `objective` is `energy`, `edp` or `time`. `host_power_w` is the rest of the node, which a slowdown also burns.
    """
    from comppow.core.results.recommendation import Recommendations
    from comppow.operations.recommend.from_sweep import recommend_sweep

    opened, reference = _located(item, store)
    goal = _goal(max_slowdown, objective, host_power_w)
    return opened.get(recommend_sweep(opened, reference, goal, about=Recommendations(name=name)).id)


def advise(
    item: Item | PathLike,
    *,
    max_slowdown: float | None = DEFAULT_MAX_SLOWDOWN,
    name: str | None = None,
    store: Store | PathLike | None = None,
) -> Item:
    """Say what to do about a recording, a profile or a sweep: waste to remove, or a setting. Returns the advice.

    A file is imported first. As on the command line, it wins over an item of the same name.
    """
    from comppow.operations.advise.recorded import advise_files, advise_item

    goal = _goal(max_slowdown, "energy", 0.0)
    if isinstance(item, os.PathLike) or (isinstance(item, str) and os.path.lexists(item)):
        return advise_files(_opened(store), [Path(item)], goal, name=name)
    opened, reference = _located(item, store)
    return advise_item(opened, reference, goal, name=name)


def _opened(store: Store | PathLike | None) -> Store:
    return store if isinstance(store, Store) else Store(store)


def _located(item: Item | str, store: Store | PathLike | None) -> tuple[Store, str]:
    """The store that holds an item, and what it is called there. What is made from it refers to it, so stays by it."""
    if isinstance(item, str):
        return _opened(store), item
    if not isinstance(item, Item):
        raise InputError(
            f"Give a stored item, its ID or its name, not {item!r:.80}. `import_files` stores a file."
        )
    return _opened(store or item.path.parent), item.id


def _goal(max_slowdown: float | None, objective: str, host_power_w: float) -> Goal:
    goal = Goal(objective=objective, max_slowdown=max_slowdown, host_power_w=host_power_w)
    if goal.max_slowdown is not None and goal.max_slowdown >= 1:
        raise InputError(
            f"max_slowdown is a fraction: for {goal.max_slowdown:g}%, give {goal.max_slowdown / 100:g}."
        )
    return goal
