"""A setting for a whole job, from its trace and sweeps of its operators."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from comppow.allocate.subjects import Subject
from comppow.analysis.findings.usage import usage_of
from comppow.analysis.kernel_classes import COMM
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.recording import Track
from comppow.core.results.recommendation import JobPrediction
from comppow.core.setting import CAPS, Setting
from comppow.core.units import NS_PER_S
from comppow.models.binding import sound
from comppow.models.job import Floats, Mix, job_cost, mix_of
from comppow.models.kernel_matching import UNMATCHED, class_of_workload, match_kernels
from comppow.models.pooling import pool
from comppow.models.response.fit import Model, fit

IDLE_SHARE = 0.2
"""Of the highest swept power, for the gaps of a trace that has no power. An MI300X idles at 140 W of 750."""


class Curve:
    """One swept workload against the caps."""

    def __init__(self, subject: Subject) -> None:
        pooled = sound(pool(subject.readings))
        baseline = pooled.baseline
        self.workload = subject.workload
        self.baseline = baseline.setting
        self.base = pooled.base
        self.points = {
            choice.setting: measured
            for choice, measured in pooled.measurements.items()
            if choice.env == baseline.env and choice.setting.comm_cus == baseline.setting.comm_cus
        }

    def at(self, caps: Setting) -> Measurement | None:
        """None below the lowest cap that was swept, where a model would only guess."""
        wanted = {}
        for cap in CAPS:
            value, top = getattr(caps, cap), getattr(self.baseline, cap)
            if value and value < min((getattr(each, cap) or np.inf for each in self.points), default=np.inf):
                return None
            wanted[cap] = min(value, top) if value and top else value or top
        setting = Setting(**wanted, comm_cus=self.baseline.comm_cus)
        return self.points.get(setting) or self._model.predict(setting)

    @cached_property
    def _model(self) -> Model:
        return fit(self.points)


class Job:
    """A job's kernels, each tied to the swept workload that stands for it."""

    def __init__(self, tracks: Iterable[Track], subjects: Sequence[Subject]) -> None:
        curves = list({each.workload: Curve(each) for each in subjects if each.readings}.values())
        swept_s = {curve.workload: curve.base.time_s for curve in curves}
        self._mixes: list[Mix] = []
        time_s, exact_s = np.zeros(len(curves) + 1), 0.0
        for track in tracks:
            if track.kernels is not None and len(track.kernels) and curves:
                matched, exact = match_kernels(track.kernels, swept_s)
                lengths_s = (track.kernels["end_ns"] - track.kernels["start_ns"]).to_numpy() / NS_PER_S
                np.add.at(time_s, matched, lengths_s)
                exact_s += lengths_s[exact].sum()
                idle_w = usage_of(track).floor_w or IDLE_SHARE * max(curve.base.power_w for curve in curves)
                self._mixes.append(mix_of(track.kernels, matched, idle_w))
        if not time_s[:UNMATCHED].any():
            raise InputError(
                f"None of the swept workloads ({', '.join(list(swept_s)[:4]) or 'there are none'}) is like a kernel "
                "of this trace. `comppow sweep --from ID` sweeps the job's own GEMMs and collectives."
            )
        self._curves = curves
        self._used = np.flatnonzero(time_s[:UNMATCHED])
        self._weights = time_s[:UNMATCHED]
        self.shares_pct = {curves[at].workload: 100 * time_s[at] / time_s.sum() for at in self._used}
        """Of the job's kernel time."""
        self.exact_pct = float(100 * exact_s / time_s.sum())
        self.points_measured = sum(len(curves[at].points) for at in self._used)

    def settings(self) -> list[Setting]:
        """The caps that were measured for any of the job's workloads."""
        found = {
            Setting(
                **{
                    cap: getattr(each, cap)
                    for cap in CAPS
                    if getattr(each, cap) != getattr(curve.baseline, cap)
                }
            )
            for curve in (self._curves[at] for at in self._used)
            for each in curve.points
        } - {Setting()}
        return sorted(found, key=lambda each: (-(each.clock_mhz or np.inf), -(each.power_cap_w or np.inf)))

    def predict(self, setting: Setting, goal: Goal) -> JobPrediction | None:
        """None where no sweep reaches the setting.

        Unswept kernels are expected to save nothing. At best they keep their time and save as the best swept
        workload does; at worst they slow in step with the cap, at the same power.
        """
        base_w = np.array([curve.base.power_w for curve in self._curves])
        base_w = np.append(base_w, np.average(base_w, weights=self._weights))
        stretch, energy = np.full((2, len(base_w)), np.nan)
        for at in self._used:
            base = self._curves[at].base
            if measured := self._curves[at].at(setting):
                stretch[at], energy[at] = measured.time_s / base.time_s, measured.energy_j / base.energy_j
        known = np.isfinite(stretch)
        if not known.any():
            return None
        sensitive = max(1.0, stretch[known].max())
        worst = np.maximum(
            base_w / (setting.power_cap_w or np.inf), self._fastest_mhz() / (setting.clock_mhz or np.inf)
        )
        worst = worst.clip(min=sensitive)
        likely = worst.copy()
        # A collective says nothing about how compute kernels take a cap.
        if any(class_of_workload(self._curves[at].workload) != COMM for at in np.flatnonzero(known)):
            likely[UNMATCHED] = sensitive
        base_s, base_j = job_cost(self._mixes, np.ones(len(base_w)), base_w)

        def outcome(unswept_stretch: Floats | float, unswept_energy: Floats | float) -> tuple[float, float]:
            factors = np.where(known, stretch, unswept_stretch)
            power_w = base_w * np.where(known, energy, unswept_energy) / factors
            time_s, energy_j = job_cost(self._mixes, factors, power_w)
            saving = 1 - goal.energy_j(time_s, energy_j) / goal.energy_j(base_s, base_j)
            return 100 * saving, 100 * (time_s / base_s - 1)

        cases = outcome(likely, 1), outcome(1, min(1.0, energy[known].min())), outcome(worst, worst)
        savings, slowdowns = zip(*cases, strict=True)
        return JobPrediction(
            setting=setting,
            energy_saving_pct=savings[0],
            saving_interval_pct=(min(savings), max(savings)),
            slowdown_pct=slowdowns[0],
            slowdown_interval_pct=(min(slowdowns), max(slowdowns)),
        )

    def _fastest_mhz(self) -> float:
        curves = [self._curves[at] for at in self._used]
        return max(
            measured.achieved_clock_mhz or setting.clock_mhz or 0
            for curve in curves
            for setting, measured in curve.points.items()
        )
