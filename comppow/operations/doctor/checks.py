"""The verdict on a sensor, from how it followed known loads."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from comppow.analysis import energy
from comppow.analysis.spot_lag import spot_lag_s
from comppow.analysis.stitching import stitch
from comppow.collect.known_loads import COPY
from comppow.core import signals
from comppow.core.errors import InputError
from comppow.core.recording import Recording
from comppow.core.results.doctor import Check, GpuStatus, Load, Outcome, Validation
from comppow.core.signals import HBM, IOD, TOTAL, XCD
from comppow.core.units import NS_PER_S, format_seconds
from comppow.models.binding import passes_cap

# No card has been run against these, so each is as wide as still catches a wrong label or unit.
_LEAST_RISE = 0.25
"""Of idle power. A GEMM takes an MI300X from 140 to 750 W, and a 70 W card from about 30 W to its limit."""
_OVER_LIMIT = 1.1
"""Firmware holds a steady load to its limit within a few percent."""
_SCALE_TOLERANCE = 0.1
"""NVML's undisturbed counter was found 2 to 4% under its power readings."""
_SUM_TOLERANCE = 0.03
"""On the one public firmware table, the parts miss the socket by 0.003%."""
_LEAST_XCD_SHARE = 0.4
"""Of what a GEMM adds. Published MI300X profiles show the XCDs taking most of it."""
_HBM_CONTRAST = 1.5
"""The copy moves over ten times the bytes that the GEMM must."""
_MEMORY_PJ_PER_BIT = (1.5, 15.0)
"""Published figures run from about 3.5 for HBM3 to 8 for GDDR6. This is a factor of two on either side."""
_STITCH_TOLERANCE = 0.05
"""Of total power. Leakage alone differs by a few percent between a long run and pulses."""
_LEAST_SLOWDOWN = 1.1
"""A GEMM at 60% of its clock takes about 1.6 times as long."""
_BUSY_PCT = 20.0
"""Compute activity above this at idle is someone else's work."""


def judge(recording: Recording, gpu: GpuStatus, cap_mhz: float | None) -> Validation:
    """Check a recording of `run_loads`. `gpu` says what the sensor offered beforehand."""
    evidence = _Evidence(recording)
    checks = [evidence.check_signals(gpu), *evidence.check_power(cap_mhz)]
    outcomes = {check.outcome for check in checks}
    worst_first: tuple[Outcome, ...] = ("fail", "inconclusive", "pass")
    return Validation(
        verdict=next(outcome for outcome in worst_first if outcome in outcomes),
        checks=tuple(checks),
        power_w=evidence.power_w,
        update_period_s=_update_period_s(evidence.samples),
        lag_s=spot_lag_s(evidence.samples),
        clock_cap_mhz=cap_mhz,
    )


class _Evidence:
    """Each load's power over its second half, and the checks on it."""

    def __init__(self, recording: Recording) -> None:
        (self._track,) = recording.tracks
        assert self._track.kernels is not None
        assert recording.marks is not None
        samples = self._track.samples
        if samples is None:
            samples = pd.DataFrame({signals.TIME: np.empty(0, np.int64)})
        self.samples, self._kernels = samples, self._track.kernels
        self._loads = {load: (start, end) for load, start, end in recording.marks.itertuples(index=False)}
        self._steady_ns: dict[Load, tuple[int, int]] = {
            load: ((start + end) // 2, end) for load, (start, end) in self._loads.items() if load != "pulses"
        }
        self.power_w = {load: _mean_power_w(samples, *span) for load, span in self._steady_ns.items()}

    def check_signals(self, gpu: GpuStatus) -> Check:
        notes = self._track.sensor.notes if self._track.sensor else ()
        offered = [name for name in gpu.signals if signals.component_of(name)]
        lost = [
            name for name in offered if None in (self._mean(name, load) for load in ("idle", "gemm", "copy"))
        ]
        if gpu.counters_failed:
            return Check(name="signals", outcome="fail", reason=" ".join(gpu.notes))
        if lost or not self._has(TOTAL):
            reason = f"Readings of {', '.join(lost) or 'total power'} did not last through the loads."
            return Check(name="signals", outcome="fail", reason=" ".join([reason, *notes]))
        return Check(name="signals", outcome="pass", reason=f"{', '.join(offered)} could be read throughout.")

    def check_power(self, cap_mhz: float | None) -> Iterator[Check]:
        """The checks that apply to the components that were read."""
        if not self._has(TOTAL):
            return
        busy_pct = self._mean(signals.COMPUTE_ACTIVITY, "idle") or 0
        if busy_pct > _BUSY_PCT:
            reason = (
                f"The GPU was {busy_pct:.0f}% busy when it should have been idle. Run this on a free one."
            )
            yield Check(name="total", outcome="inconclusive", reason=reason)
            return
        yield self._check_total()
        if signals.energy(TOTAL) in self.samples:
            yield from self._check_scale()
        if all(map(self._has, signals.DIES)):
            yield self._check_sum()
        if self._has(XCD):
            yield self._check_xcd()
        if self._has(HBM):
            yield self._check_hbm()
        if {IOD, HBM} <= self.power_w.get("cached_copy", {}).keys():
            yield self._check_iod()
        yield self._check_stitch()
        if cap_mhz:
            yield self._check_cap(cap_mhz)

    def _check_total(self) -> Check:
        idle_w, gemm_w = self.power_w["idle"][TOTAL], self.power_w["gemm"][TOTAL]
        limit_w = self._track.gpu.power_limit_w
        found = f"The GEMM took total power from {idle_w:.0f} to {gemm_w:z.0f} W"
        if gemm_w <= (1 + _LEAST_RISE) * idle_w:
            reason = f"{found}. The sensor is frozen, or is not that of the GPU that ran."
            return Check(name="total", outcome="fail", reason=reason)
        if limit_w and gemm_w > _OVER_LIMIT * limit_w:
            reason = f"{found}, which the limit of {limit_w:.0f} W rules out. Its scale is wrong."
            return Check(name="total", outcome="fail", reason=reason)
        return Check(name="total", outcome="pass", reason=f"{found}.")

    def _check_scale(self) -> Iterator[Check]:
        counter_w, spot_w = self.power_w["gemm"][TOTAL], self._mean(signals.power(TOTAL), "gemm")
        if not spot_w:
            return
        found = f"The energy counter gave {counter_w:.0f} W where the power sensor gave {spot_w:.0f} W."
        if abs(counter_w / spot_w - 1) > _SCALE_TOLERANCE:
            yield Check(name="scale", outcome="fail", reason=f"{found} One has the wrong scale.")
        else:
            yield Check(name="scale", outcome="pass", reason=found)

    def _check_sum(self) -> Check:
        powers = [self.power_w[load] for load in ("idle", "gemm", "copy")]
        shares = [sum(each.values()) / each[TOTAL] - 1 for each in powers]
        worst = max(shares, key=lambda share: abs(share - 1))
        found = f"The components sum to {worst:.1%} of the total at worst."
        if abs(worst - 1) > _SUM_TOLERANCE:
            return Check(name="sum", outcome="fail", reason=f"{found} One is frozen or has the wrong scale.")
        return Check(name="sum", outcome="pass", reason=found)

    def _check_xcd(self) -> Check:
        gemm_w, copy_w, total_w = self._rise(XCD, "gemm"), self._rise(XCD, "copy"), self._rise(TOTAL, "gemm")
        found = f"it took {gemm_w:z.0f} of the {total_w:z.0f} W that the GEMM added, and {copy_w:z.0f} W for the copy"
        if gemm_w <= max(_LEAST_XCD_SHARE * total_w, copy_w):
            reason = f"XCD does not follow the GEMM: {found}. It is frozen, or is another component."
            return Check(name="xcd", outcome="fail", reason=reason)
        return Check(name="xcd", outcome="pass", reason=f"XCD follows the GEMM: {found}.")

    def _check_hbm(self) -> Check:
        copy_w, gemm_w = self._rise(HBM, "copy"), self._rise(HBM, "gemm")
        found = f"it rose by {copy_w:z.0f} W for the copy and {gemm_w:z.0f} W for the GEMM"
        if copy_w <= max(_HBM_CONTRAST * gemm_w, 1):
            reason = f"HBM does not follow the copy: {found}. It is frozen, or is another component."
            return Check(name="hbm", outcome="fail", reason=reason)
        pj_per_bit = 1e12 * copy_w * self._cycle_s("copy") / (8 * COPY.least_bytes)
        found = f"HBM follows the copy: {found}. That is {pj_per_bit:.1f} pJ for each bit moved"
        low, high = _MEMORY_PJ_PER_BIT
        if copy_w > self._rise(TOTAL, "copy"):
            reason = f"{found}, and more than the total rose by. Its scale is wrong."
            return Check(name="hbm", outcome="fail", reason=reason)
        if not low <= pj_per_bit <= high:
            reason = f"{found}, where memory takes {low:g} to {high:g}. Its scale is wrong."
            return Check(name="hbm", outcome="fail", reason=reason)
        return Check(name="hbm", outcome="pass", reason=f"{found}.")

    def _check_iod(self) -> Check:
        """Both rise with a large copy, so only one that stays in the I/O dies' cache tells them apart."""
        iod_w, hbm_w = self._rise(IOD, "cached_copy"), self._rise(HBM, "cached_copy")
        found = f"a copy within the cache: it rose by {iod_w:z.0f} W, and HBM by {hbm_w:z.0f} W"
        if iod_w <= max(hbm_w, 1):
            reason = f"IOD does not follow {found}. It is frozen, or is another component."
            return Check(name="iod", outcome="fail", reason=reason)
        return Check(name="iod", outcome="pass", reason=f"IOD follows {found}.")

    def _check_stitch(self) -> Check:
        try:
            (kernel,) = stitch(self._pulses()).kernels
        except InputError as error:
            return Check(
                name="stitch", outcome="inconclusive", reason=f"The pulses cannot be stitched. {error}"
            )
        if not kernel.power_w or TOTAL not in kernel.power_w:
            reason = f"The GEMM could not be resolved from its pulses. {kernel.reason}"
            return Check(name="stitch", outcome="inconclusive", reason=reason)
        long_w = self.power_w["gemm"]
        errors_w = {
            part: abs(watts - long_w[part]) for part, watts in kernel.power_w.items() if part in long_w
        }
        agrees = max(errors_w.values()) <= _STITCH_TOLERANCE * long_w[TOTAL]
        part = TOTAL if agrees else max(errors_w, key=errors_w.__getitem__)
        reason = (
            f"Stitched from pulses, the {format_seconds(kernel.duration_s)} GEMM draws {kernel.power_w[part]:.0f} W "
            f"({part}). Run for long, it draws {long_w[part]:.0f} W."
        )
        return Check(name="stitch", outcome="pass" if agrees else "fail", reason=reason)

    def _check_cap(self, cap_mhz: float) -> Check:
        """A limit can read back as set and do nothing, so the proof is the clock and the kernel's time."""
        achieved_mhz = self._mean(signals.CLOCK, "capped")
        slowdown = self._cycle_s("capped") / self._cycle_s("gemm")
        found = f"Under a cap of {cap_mhz:,.0f} MHz the GEMM took {slowdown:.2f} times as long"
        if achieved_mhz:
            found += f", at {achieved_mhz:,.0f} MHz"
        if achieved_mhz and passes_cap(achieved_mhz, cap_mhz):
            return Check(
                name="cap", outcome="fail", reason=f"{found}. The cap was accepted and does nothing."
            )
        if slowdown < _LEAST_SLOWDOWN:
            reason = f"{found}. Either the cap does nothing, or it is too high to matter."
            return Check(name="cap", outcome="inconclusive", reason=reason)
        return Check(name="cap", outcome="pass", reason=f"{found}.")

    def _pulses(self) -> Recording:
        """With the rest that comes before the first pulse, as far as it is sure to be idle."""
        start_ns, end_ns = self._loads["pulses"]
        earlier_ns = max(end for _, end in self._loads.values() if end <= start_ns)
        later_ns = self._loads.get("capped", (np.inf,))[0]
        samples = self.samples[self.samples[signals.TIME].between((earlier_ns + start_ns) // 2, later_ns)]
        kernels = self._kernels[self._kernels["start_ns"].between(start_ns, end_ns)]
        kernels = kernels.assign(name=kernels["name"].cat.remove_unused_categories())
        track = replace(
            self._track, samples=samples.reset_index(drop=True), kernels=kernels.reset_index(drop=True)
        )
        return Recording(tracks=[track])

    def _has(self, part: str) -> bool:
        return all(part in self.power_w[load] for load in ("idle", "gemm", "copy"))

    def _rise(self, part: str, load: Load) -> float:
        return self.power_w[load][part] - self.power_w["idle"][part]

    def _mean(self, signal: str, load: Load) -> float | None:
        return energy.mean_of(self.samples, signal, *self._steady_ns[load])

    def _cycle_s(self, load: Load) -> float:
        starts_ns = self._kernels["start_ns"]
        return float(starts_ns[starts_ns.between(*self._steady_ns[load])].diff().mean()) / NS_PER_S


def _update_period_s(samples: pd.DataFrame) -> float | None:
    """The median time between changes of the total's counter, or else of its power."""
    signal = next((name for name in (signals.energy(TOTAL), signals.power(TOTAL)) if name in samples), None)
    if signal is None:
        return None
    _, values = energy.series(samples, signal)
    changes_ns = energy.latched_ns(samples, signal)[1:][np.diff(values) != 0]
    return float(np.median(np.diff(changes_ns))) / NS_PER_S if len(changes_ns) > 1 else None


def _mean_power_w(samples: pd.DataFrame, start_ns: int, end_ns: int) -> dict[str, float]:
    """A counter that was read and stood still gives 0 W, and so fails its check."""
    counters = (part for part in signals.components_in(map(str, samples)) if part != TOTAL)
    read = [
        part
        for part in counters
        if energy.mean_of(samples, signals.energy(part), start_ns, end_ns) is not None
    ]
    means_w = energy.mean_power_w(samples, start_ns, end_ns)
    return means_w | {part: 0.0 for part in read if part not in means_w}
