"""Gathering the stored evidence on how a workload's components share power."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from comppow.analysis.energy import power_w
from comppow.analysis.jostling import NEAR_LIMIT, Jostling, jostling
from comppow.core.errors import StoreError
from comppow.core.profile import KernelProfile
from comppow.core.signals import DIES, IOD, TOTAL, XCD
from comppow.store.item import Item
from comppow.store.recordings import read_samples, track_entries
from comppow.store.store import Store

MAX_PROFILES = 200
MAX_READINGS = 2500
WINDOW_NS = 120 * 10**9


@dataclass(frozen=True)
class Profiled:
    item: Item
    index: int
    kernel: KernelProfile

    def steady_bins(self) -> pd.DataFrame:
        bins = self.item.table("bins")
        return bins[(bins["kernel"] == self.index) & (bins["state"] == "ssp")]


@dataclass(frozen=True)
class Readings:
    """Power per component at the same instants, thinned to draw, with a `limited` column."""

    table: pd.DataFrame
    limit_w: float | None
    measure: Jostling | None


@dataclass(frozen=True)
class _Kernels:
    kernels: tuple[KernelProfile, ...]


def profiled_in(item: Item) -> list[Profiled]:
    """A profile's kernels that were resolved for every die."""
    kernels = item.details_as(_Kernels).kernels
    return [
        Profiled(item, index, each)
        for index, each in enumerate(kernels)
        if set(DIES) <= set(each.power_w or ())
    ]


def comparable(store: Store, item: Item) -> dict[str, Profiled]:
    """By name, the newest kernels that were profiled like `item`: on its model of GPU, under its caps."""
    found: dict[str, Profiled] = {}
    others = [other for other in store.items("profile") if _conditions(other) == _conditions(item)]
    for other in [item] * (item.kind == "profile") + others[:MAX_PROFILES]:
        try:
            found = {each.kernel.name: each for each in reversed(profiled_in(other))} | found
        except StoreError:
            continue
    return found


def readings_behind(store: Store, item: Item) -> Readings | None:
    """From the first GPU with components in a recording, or in a profile's; up to two minutes, from the middle."""
    if item.kind == "profile":
        try:
            item = store.get(next(iter(item.meta.sources), ""), "recording")
        except StoreError:
            return None
    for index, (entry, gpu) in enumerate(zip(track_entries(item), item.details["gpus"], strict=True)):
        if not {TOTAL, *DIES} <= set(gpu["origin"]) or entry.start_ns is None or entry.end_ns is None:
            continue
        start_ns = (entry.start_ns + entry.end_ns - WINDOW_NS) // 2
        samples = read_samples(item, index, start_ns, start_ns + WINDOW_NS)
        series = {part: power_w(samples, part) for part in (TOTAL, XCD, IOD)}
        if not all(len(times) for times, _ in series.values()):
            continue
        time_ns, limit_w = series[XCD][0], gpu.get("power_limit_w")
        # Evenly spaced picks could fall in step with the kernel, and show one phase of it.
        at = np.random.default_rng(0).permutation(time_ns - time_ns[0])[:MAX_READINGS]
        table = pd.DataFrame(
            {part: np.interp(at, times - time_ns[0], watts) for part, (times, watts) in series.items()}
        )
        table["limited"] = bool(limit_w) and (table[TOTAL] / limit_w - 1).abs() <= 1 - NEAR_LIMIT
        return Readings(table, limit_w, jostling(samples, limit_w))
    return None


def _conditions(item: Item) -> tuple[object, ...]:
    setting = item.meta.setting
    caps = (setting.clock_mhz, setting.power_cap_w) if setting else (None, None)
    return (item.meta.origin == "simulated", {gpu.model for gpu in item.meta.devices}, caps)
