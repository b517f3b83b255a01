"""The figures that describe a recording."""

from collections.abc import Iterator

import msgspec
import pandas as pd

from comppow.analysis.accounting import kernel_totals, rank_kernels, unclassified_beside_gemms
from comppow.analysis.coverage import bridged_share, coverage_warnings
from comppow.analysis.energy import Series, cumulative_j, series, unknown_spans
from comppow.analysis.findings.in_step import SummedPower
from comppow.analysis.findings.stragglers import slowest_gpu
from comppow.analysis.findings.usage import Usage, usage_of
from comppow.analysis.findings.waste import LEAST_SHARE, findings_of
from comppow.analysis.jostling import jostling
from comppow.analysis.kernel_classes import RULES_VARIABLE
from comppow.analysis.kernel_names import function_of
from comppow.analysis.marks import region_energies_j, regions_of, summarise_regions
from comppow.core import signals
from comppow.core.recording import Track
from comppow.core.results.recording import (
    Energies,
    GpuSummary,
    RecordingSummary,
    SlowestGpu,
    summed_energy_j,
)
from comppow.core.text import counted, shortened
from comppow.core.units import NS_PER_S, format_joules, format_seconds

LEAST_COVERAGE = 0.99
"""Of a GPU's time. A component that starts later or stops earlier than this has no energy."""
_NAMED_RAILS = 3
_TRACED = ("time_s", "span_s", "exposed_comm_s", "copy_s", "unseen_s")


class Summary:
    """Takes a recording's tracks one at a time, and keeps none of their tables."""

    def __init__(self, marks: pd.DataFrame | None) -> None:
        self._warnings: list[str] = []
        self._regions = regions_of(marks)
        self._region_energies_j: list[list[float | None]] = []
        self._power = SummedPower()
        self._usages: list[Usage] = []
        self._kernel_totals: list[pd.DataFrame] = []
        self._gpus: list[GpuSummary] = []
        self._bridged: list[float] = []

    def add(self, track: Track) -> None:
        """Take in one GPU."""
        usage = usage_of(track)
        self._usages.append(usage)
        self._power.add(track)
        self._bridged.append(bridged_share(track.samples, usage.rail))
        self._gpus.append(_with_samples(_from_usage(usage), track, usage, self._warnings))
        self._region_energies_j.append(region_energies_j(track.samples, self._regions))
        if track.kernels is not None and len(track.kernels):
            self._kernel_totals.append(kernel_totals(track.kernels))
            self._warnings += _unknown_collectives(track.kernels, usage)
        if usage.times and usage.times.profiler_s:
            self._warnings.append(
                "To collect counters, the profiler ran kernels one at a time, with pauses of its own. "
                "Findings leave out gaps and overlap: trace again without counters to see those."
            )

    def result(self) -> RecordingSummary:
        """The figures of all the tracks that were added."""
        top, unclassified = rank_kernels(self._kernel_totals)
        result = RecordingSummary(
            warnings=(*coverage_warnings(self._gpus, self._bridged), *self._warnings),
            gpus=self._gpus,
            duration_s=max(
                (gpu.duration_s for gpu in self._gpus if gpu.duration_s is not None), default=None
            ),
            energy_j=summed_energy_j(self._gpus),
            slowest_gpu=self._slowest(),
            top_kernels=top,
            unclassified_kernels=unclassified,
            marks=summarise_regions(self._regions, self._region_energies_j),
            findings=findings_of(self._usages, self._power.swing()),
        )
        return msgspec.structs.replace(result, headline=self._headline(result))

    def _slowest(self) -> SlowestGpu | None:
        slowest = slowest_gpu([each for each in self._usages if each.on_gpu])
        if slowest is None:
            return None
        gpu = slowest.usage.gpu
        return SlowestGpu(gpu=gpu.id, host=gpu.host, behind_pct=slowest.behind_pct, basis=slowest.basis)

    def _headline(self, result: RecordingSummary) -> str:
        gpus = sum(each.on_gpu for each in self._usages)
        parts = [counted(gpus, "GPU") if gpus or not self._usages else "CPU"]
        if result.duration_s:
            parts.append(format_seconds(result.duration_s))
        if result.total_j:
            parts.append(format_joules(result.total_j))
        else:
            rails = (result.energy_j or {}).items()
            parts += [f"{format_joules(joules)} on {rail}" for rail, joules in rails if joules][:_NAMED_RAILS]
        kernels = sum(gpu.kernels for gpu in result.gpus)
        if kernels:
            parts.append(counted(kernels, "kernel"))
        return ", ".join(parts)


def _from_usage(usage: Usage) -> GpuSummary:
    gpu = GpuSummary(
        gpu=usage.gpu.id,
        host=usage.gpu.host,
        pci=usage.gpu.pci,
        model=usage.gpu.model,
        kernels=usage.kernels,
        start_up_s=usage.start_up_s,
        clock_mhz=usage.loaded_clock_mhz,
        power_limit_w=usage.limit_w,
        power_limited_s=usage.limited.time_s if usage.limited else None,
        power_limited_origin=usage.limited.origin if usage.limited else None,
        thermal_limited_s=usage.thermal.time_s if usage.thermal else None,
        thermal_limited_origin=usage.thermal.origin if usage.thermal else None,
    )
    if usage.times is None:
        return gpu
    return msgspec.structs.replace(
        gpu, duration_s=usage.times.span_s, **{key: getattr(usage.times, key) for key in _TRACED}
    )


def _unknown_collectives(kernels: pd.DataFrame, usage: Usage) -> Iterator[str]:
    found = unclassified_beside_gemms(kernels)
    if found and usage.on_gpu and usage.times and found[1] > LEAST_SHARE * usage.times.span_s:
        yield (
            f"Kernels such as {shortened(function_of(found[0]), 80)} run beside GEMMs on a stream of their own, "
            f"as collectives do, and are counted as `other`. If they communicate, add a rule in ${RULES_VARIABLE}."
        )


def _with_samples(gpu: GpuSummary, track: Track, usage: Usage, warnings: list[str]) -> GpuSummary:
    samples = track.samples
    if samples is None or samples.empty:
        return gpu
    span_ns = int(samples[signals.TIME].iloc[-1] - samples[signals.TIME].iloc[0])
    energies: Energies = {}
    covered_s = None
    for part in signals.components_in(samples.columns):
        counter = cumulative_j(samples, part)
        if counter and part == usage.rail:
            covered_s = (span_ns - unknown_spans(samples, counter).total_ns) / NS_PER_S
        if span_ns and counter:
            energies[part] = _whole_energy_j(counter, span_ns, f"GPU {track.gpu.id}: {part}", warnings)
    return msgspec.structs.replace(
        gpu,
        samples=len(samples),
        duration_s=span_ns / NS_PER_S,
        covered_s=covered_s,
        energy_j=dict.fromkeys((signals.TOTAL, *signals.DIES)) | energies if energies else None,
        origin=dict.fromkeys(energies, usage.origin),
        mean_power_w=_mean_w(samples, usage, energies.get(signals.TOTAL)),
        jostling=jostling(samples, usage.limit_w),
    )


def _mean_w(samples: pd.DataFrame, usage: Usage, total_j: float | None) -> float | None:
    """Over the time whose energy is known. A lone reading has no energy, and stands for itself."""
    if usage.whole and usage.whole.time_s and total_j is not None:
        return total_j / usage.whole.time_s
    watts = series(samples, signals.power(signals.TOTAL))[1]
    return float(watts[0]) if len(watts) == 1 else None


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
