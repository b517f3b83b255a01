"""Gathering the stored evidence on how a workload's components share power."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from comppow.allocate.affinity import operators_of
from comppow.analysis.energy import power_w
from comppow.analysis.jostling import at_limit, jostling, overlap_shift
from comppow.core.errors import StoreError
from comppow.core.gpu import Gpu
from comppow.core.jostling import Jostling, OverlapShift
from comppow.core.profile import KernelProfile
from comppow.core.results.profile import ProfileSummary
from comppow.core.results.recording import RecordingSummary
from comppow.core.signals import DIES, IOD, TOTAL, XCD
from comppow.core.workload import Gemm, Operator
from comppow.store.item import Item
from comppow.store.recordings import read_samples, track_entries
from comppow.store.results import get_result
from comppow.store.store import Store

MAX_PROFILES = 200
MAX_READINGS = 2500
WINDOW_NS = 120 * 10**9


@dataclass(frozen=True)
class Profiled:
    """One kernel of a stored profile."""

    item: Item
    index: int
    kernel: KernelProfile

    @property
    def gpu(self) -> Gpu:
        """The GPU that it ran on."""
        place = (self.kernel.host, self.kernel.gpu)
        found = (gpu for gpu in self.item.meta.devices if (gpu.host, gpu.id) == place)
        return next(found, None) or Gpu(id=self.kernel.gpu)

    def steady_bins(self) -> pd.DataFrame:
        """Its rows of the profile's bins, at steady state."""
        bins = self.item.table("bins")
        return bins[(bins["kernel"] == self.index) & (bins["state"] == "ssp")]


@dataclass(frozen=True)
class Readings:
    """Power per component at the same instants, thinned to draw, with a `limited` column."""

    table: pd.DataFrame
    limit_w: float | None
    measure: Jostling | None


@dataclass(frozen=True)
class Alone:
    """One operator of a pair, and its own profile if the store has one."""

    name: str
    operator: Operator | None
    profiled: Profiled | None


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a store shows of jostling in one profile or recording."""

    subject: Profiled | None
    """The profile's longest kernel that has all the dies."""
    parts: list[Alone]
    """The subject's operators, if it is a pair."""
    shift: OverlapShift | None
    readings: Readings | None
    peers: list[KernelProfile]
    """Kernels with byte counts that were profiled under the same conditions."""


def jostling_evidence(store: Store, item: Item) -> Evidence | None:
    """Gather the evidence on a profile or a recording. None if it has no XCD and IOD power."""
    subject = next(iter(profiled_in(item)), None) if item.kind == "profile" else None
    readings = _readings_behind(store, item)
    if subject is None and readings is None:
        return None
    known = _comparable(store, item)
    parts, shift = [], None
    if subject:
        for part in subject.kernel.parts:
            parts.append(Alone(part.name, next(iter(operators_of(part.name)), None), known.get(part.name)))
        gemms = [part.profiled for part in parts if isinstance(part.operator, Gemm) and part.profiled]
        if gemms:
            shift = overlap_shift(subject.kernel, subject.steady_bins(), gemms[0].kernel)
    peers = [each.kernel for each in known.values() if each.kernel.memory_bytes]
    return Evidence(subject=subject, parts=parts, shift=shift, readings=readings, peers=peers)


def likeliest_profile(store: Store) -> Item | None:
    """The newest profile of two operators at once, or else the newest of all."""
    recent = store.items("profile")[:MAX_PROFILES]
    pairs = [item for item in recent if any(len(operators_of(word)) > 1 for word in item.meta.command)]
    return next(iter(pairs + recent), None)


def profiled_in(item: Item) -> list[Profiled]:
    """A profile's kernels that were resolved for every die."""
    kernels = get_result(item, ProfileSummary).kernels
    return [
        Profiled(item, index, each)
        for index, each in enumerate(kernels)
        if set(DIES) <= set(each.power_w or ())
    ]


def _comparable(store: Store, item: Item) -> dict[str, Profiled]:
    """By name, the newest kernels that were profiled like `item`: on its model of GPU, under its caps."""
    found: dict[str, Profiled] = {}
    others = [other for other in store.items("profile") if _conditions(other) == _conditions(item)]
    own = [item] if item.kind == "profile" else []
    for other in own + others[:MAX_PROFILES]:
        try:
            found = {each.kernel.name: each for each in reversed(profiled_in(other))} | found
        except StoreError:
            continue
    return found


def _readings_behind(store: Store, item: Item) -> Readings | None:
    """From the first GPU with components in a recording, or in a profile's; up to two minutes, from the middle."""
    if item.kind == "profile":
        try:
            item = store.get(next(iter(item.meta.sources), ""), "recording")
        except StoreError:
            return None
    for index, (entry, gpu) in enumerate(
        zip(track_entries(item), get_result(item, RecordingSummary).gpus, strict=True)
    ):
        if not {TOTAL, *DIES} <= set(gpu.origin) or entry.start_ns is None or entry.end_ns is None:
            continue
        start_ns = (entry.start_ns + entry.end_ns - WINDOW_NS) // 2
        samples = read_samples(item, index, start_ns, start_ns + WINDOW_NS)
        series = {part: power_w(samples, part) for part in (TOTAL, XCD, IOD)}
        if not all(len(times) for times, _ in series.values()):
            continue
        time_ns, limit_w = series[XCD][0], gpu.power_limit_w
        # Evenly spaced picks could fall in step with the kernel, and show one phase of it.
        at = np.random.default_rng(0).permutation(time_ns - time_ns[0])[:MAX_READINGS]
        table = pd.DataFrame(
            {part: np.interp(at, times - time_ns[0], watts) for part, (times, watts) in series.items()}
        )
        table["limited"] = at_limit(table[TOTAL].to_numpy(), limit_w) if limit_w else False
        return Readings(table, limit_w, jostling(samples, limit_w))
    return None


def _conditions(item: Item) -> tuple[object, ...]:
    setting = item.meta.setting
    caps = (setting.clock_mhz, setting.power_cap_w) if setting else (None, None)
    return (item.meta.origin == "simulated", {gpu.model for gpu in item.meta.devices}, caps)
