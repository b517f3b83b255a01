"""The figures that describe a recording."""

from typing import Any

import pandas as pd

from comppow.analysis.accounting import kernel_totals, rank_kernels
from comppow.analysis.energy import Series, cumulative_j
from comppow.analysis.findings.stragglers import slowest_gpu
from comppow.analysis.findings.usage import Usage, usage_of
from comppow.analysis.findings.waste import findings_of
from comppow.analysis.jostling import jostling
from comppow.analysis.marks import region_energies_j, regions_of, summarise_regions
from comppow.core import signals
from comppow.core.recording import Track
from comppow.core.text import counted
from comppow.core.units import NS_PER_S, format_joules, format_seconds

LEAST_COVERAGE = 0.99


class Summary:
    """Takes a recording's tracks one at a time, and keeps none of their tables."""

    def __init__(self, marks: pd.DataFrame | None) -> None:
        self.warnings: list[str] = []
        self._regions = regions_of(marks)
        self._region_energies_j: list[list[float | None]] = []
        self._usages: list[Usage] = []
        self._kernel_totals: list[pd.DataFrame] = []
        self._gpus: list[dict[str, Any]] = []

    def add(self, track: Track) -> None:
        usage = usage_of(track)
        self._usages.append(usage)
        self._gpus.append(_identity(track) | _from_usage(usage) | _from_samples(track, usage, self.warnings))
        self._region_energies_j.append(region_energies_j(track.samples, self._regions))
        if track.kernels is not None and len(track.kernels):
            self._kernel_totals.append(kernel_totals(track.kernels))

    def details(self) -> dict[str, Any]:
        """The keys of the recording's document."""
        slowest = slowest_gpu([each for each in self._usages if each.on_gpu])
        return {
            "gpus": self._gpus,
            "duration_s": self._duration_s(),
            "energy_j": self._energy_j(),
            "slowest_gpu": slowest
            and {
                "gpu": slowest.usage.gpu.id,
                "host": slowest.usage.gpu.host,
                "behind_pct": slowest.behind_pct,
                "basis": slowest.basis,
            },
            **rank_kernels(self._kernel_totals),
            "marks": summarise_regions(self._regions, self._region_energies_j),
            "findings": findings_of(self._usages),
        }

    def headline(self) -> str:
        gpus = sum(each.on_gpu for each in self._usages)
        parts = [counted(gpus, "GPU") if gpus or not self._usages else "CPU"]
        if duration_s := self._duration_s():
            parts.append(format_seconds(duration_s))
        if total_j := (self._energy_j() or {}).get(signals.TOTAL):
            parts.append(format_joules(total_j))
        if kernels := sum(gpu["kernels"] for gpu in self._gpus):
            parts.append(counted(kernels, "kernel"))
        return ", ".join(parts)

    def _duration_s(self) -> float | None:
        return max((gpu["duration_s"] for gpu in self._gpus if gpu["duration_s"] is not None), default=None)

    def _energy_j(self) -> dict[str, float | None] | None:
        """A component is summed only where every GPU with power has it."""
        energies = [gpu["energy_j"] for gpu in self._gpus if gpu["energy_j"]]
        parts = {part: [each.get(part) for each in energies] for gpu in energies for part in gpu}
        return {part: None if None in values else sum(values) for part, values in parts.items()} or None


def _identity(track: Track) -> dict[str, Any]:
    return {"gpu": track.gpu.id, "host": track.gpu.host, "pci": track.gpu.pci, "model": track.gpu.model}


def _from_usage(usage: Usage) -> dict[str, Any]:
    limited = usage.limited
    return {
        "duration_s": usage.traced and usage.traced.time_s,
        "kernels": usage.kernels,
        "energy_j": None,
        "origin": {},
        "time_s": usage.time_s,
        "span_s": usage.traced and usage.traced.time_s,
        "exposed_comm_s": usage.exposed and usage.exposed.time_s,
        "mean_power_w": None,
        "clock_mhz": usage.loaded_clock_mhz,
        "power_limit_w": usage.limit_w,
        "power_limited_s": limited and limited.time_s,
        "power_limited_origin": limited and limited.origin,
    }


def _from_samples(track: Track, usage: Usage, warnings: list[str]) -> dict[str, Any]:
    samples = track.samples
    if samples is None or samples.empty:
        return {"samples": 0, "jostling": None}
    span_ns = int(samples[signals.TIME].iloc[-1] - samples[signals.TIME].iloc[0])
    keys: dict[str, Any] = {"samples": len(samples), "duration_s": span_ns / NS_PER_S}
    energies: dict[str, float | None] = {}
    for part in signals.components_in(samples.columns):
        if span_ns and (counter := cumulative_j(samples, part)):
            energies[part] = _whole_energy_j(counter, span_ns, f"GPU {track.gpu.id}: {part}", warnings)
    if energies:
        keys["energy_j"] = dict.fromkeys((signals.TOTAL, *signals.DIES)) | energies
        keys["origin"] = dict.fromkeys(energies, usage.origin)
    if usage.whole and (total_j := energies[signals.TOTAL]) is not None:
        keys["mean_power_w"] = total_j / usage.whole.time_s
    keys["jostling"] = jostling(samples, usage.limit_w)
    return keys


def _whole_energy_j(counter: Series, span_ns: int, subject: str, warnings: list[str]) -> float | None:
    """None where readings start late or stop early, since a partial sum would pass for the whole."""
    time_ns, energy_j = counter
    read_ns = int(time_ns[-1] - time_ns[0])
    # A reading or two may be missing at either end of any log.
    if read_ns * (1 + 4 / len(time_ns)) >= LEAST_COVERAGE * span_ns:
        return float(energy_j[-1])
    warnings.append(
        f"{subject} was read for only {read_ns / span_ns:.0%} of the time, so its energy is unknown. "
        f"It used {format_joules(energy_j[-1])} while it was read."
    )
    return None
