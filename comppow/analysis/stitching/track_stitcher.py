"""Stitches one GPU's track."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from comppow.analysis.stitching import runs, shapes, timeline
from comppow.analysis.stitching.executions import MAX_KERNELS, POOLED, SSE, SSP, Executions, by_name, spans_s
from comppow.analysis.stitching.facts import FactFinder
from comppow.analysis.stitching.readings import MIN_READINGS, Readings, read
from comppow.analysis.stitching.recovery import Recovery
from comppow.analysis.stitching.verdicts import Verdict, judge, judge_classes, refusal, unseen
from comppow.core import signals
from comppow.core.origin import Origin, weakest
from comppow.core.profile import ClassProfile, KernelProfile, SensorFit
from comppow.core.recording import Track
from comppow.core.text import counted
from comppow.core.units import NS_PER_S

_NO_POWER = (
    "Too few power readings cover this GPU's kernels. Record power while they run, with `comppow record`."
)


class _Figures(TypedDict):
    gpu: str
    host: str | None
    resolved: bool
    reason: str | None
    power_w: dict[str, float] | None
    interval_w: dict[str, tuple[float, float]] | None
    energy_j: dict[str, float] | None
    origin: dict[str, Origin]
    assumptions: tuple[str, ...]


class TrackStitcher:
    """`slack_s` is how far the two clocks may be apart. With an `obstacle`, nothing is resolved."""

    def __init__(self, track: Track, kernels: pd.DataFrame, slack_s: float, obstacle: str | None) -> None:
        self._track = track
        self.warnings: list[str] = []
        zero_ns = int(kernels["start_ns"].iloc[0])
        edges_s = np.unique(spans_s(kernels, zero_ns))
        sources = [] if track.samples is None or obstacle else read(track.samples, zero_ns, edges_s)
        sources = [each for each in sources if _during(each, kernels, zero_ns) >= MIN_READINGS - 2]
        if sources:
            kernels = self._covered(kernels, sources[0], zero_ns)
        self._designed = bool(sources) and runs.is_procedure(kernels)
        self._executions = self._grouped(kernels, sources, zero_ns)
        bins = (
            shapes.choose_bins(self._executions, sources[0])
            if sources
            else [1] * len(self._executions.groups)
        )
        self._timeline = timeline.build(self._executions, bins, sources[0].period_s if sources else 0.0)
        self._recoveries = [Recovery(self._timeline, self._executions, each, slack_s) for each in sources]
        self._facts = FactFinder(track, kernels, self._executions, zero_ns)
        self._obstacle = refusal(obstacle or _NO_POWER)
        self._verdicts = self._judged([[index] for index in range(len(self._executions.groups))])

    def kernels(self) -> list[tuple[KernelProfile, list[shapes.Rows], list[shapes.Rows]]]:
        """Each kernel, with its rows for the tables of bins and of points."""
        groups = self._executions.groups
        steady = [index for index, group in enumerate(groups) if group.state == SSP]
        early = next((index for index, group in enumerate(groups) if group.state == SSE), None)
        return [self._kernel(index, early) for index in steady]

    def classes(self) -> list[ClassProfile]:
        """Nothing for a profiling procedure, whose mix of work and rest is of its own making."""
        if self._designed:
            return []
        line = self._timeline
        names = [name for name in timeline.CLASSES if line.time_s[line.kinds == name].any()]
        time_s = np.array([line.time_s * (line.kinds == name) for name in names])
        verdicts = [judge_classes(recovery, time_s) for recovery in self._recoveries]
        found = []
        for row, name in enumerate(names):
            members = np.isin(
                self._executions.group,
                np.flatnonzero(self._timeline.group_time_s[:, line.kinds == name].any(axis=1)),
            )
            judged = [each[row] for each in verdicts]
            if members.any():
                judged = [
                    self._if_seen(*pair, members) for pair in zip(judged, self._recoveries, strict=True)
                ]
            total_s = float(time_s[row].sum())
            found.append(ClassProfile(name=name, time_s=total_s, **self._figures(judged, total_s)))
        return found

    def families(self) -> list[ClassProfile]:
        """Like kernels that are resolved together, where some of them are not resolved alone."""
        if self._designed or not self._recoveries:
            return []
        like: dict[tuple[str, str], list[int]] = {}
        for index, group in enumerate(self._executions.groups):
            if group.state == SSP:
                like.setdefault((group.family, group.kernel_class), []).append(index)
        wanting = [
            (stem, groups)
            for (stem, _), groups in like.items()
            if len(groups) > 1 and any(self._verdicts[0][each].reason for each in groups)
        ]
        if not wanting:
            return []
        verdicts = self._judged([groups for _, groups in wanting])
        found = []
        for row, (stem, groups) in enumerate(wanting):
            time_s = float(self._executions.time_s[groups].sum())
            figures = self._figures([each[row] for each in verdicts], time_s)
            if figures["resolved"]:
                found.append(ClassProfile(name=f"{stem}*", time_s=time_s, **figures))
        return found

    def sensors(self) -> list[SensorFit]:
        """The timing that was fitted to each source of readings."""
        return [
            SensorFit(
                gpu=self._track.gpu.id,
                host=self._track.gpu.host,
                components=each.readings.components,
                kind="counter" if each.readings.counter else "averaged",
                readings=len(each.readings),
                update_period_s=each.readings.period_s,
                window_s=each.response.window_s or each.readings.period_s,
                delay_s=each.response.delay_s,
                lag_s=each.response.lag_s,
            )
            for each in self._recoveries
        ]

    def _covered(self, kernels: pd.DataFrame, readings: Readings, zero_ns: int) -> pd.DataFrame:
        first_ns = zero_ns + round((readings.start_s[0] - readings.period_s) * NS_PER_S)
        last_ns = zero_ns + round((readings.end_s[-1] + readings.period_s) * NS_PER_S)
        inside = (kernels["end_ns"] > first_ns) & (kernels["start_ns"] < last_ns)
        if inside.all() or not inside.any():
            return kernels
        self.warnings.append(
            f"GPU {self._track.gpu.id}: the power log misses {(~inside).sum():,} of "
            f"{counted(len(kernels), 'execution')}, which are left out."
        )
        return kernels.iloc[np.flatnonzero(inside)]

    def _grouped(self, kernels: pd.DataFrame, sources: Sequence[Readings], zero_ns: int) -> Executions:
        if self._designed:
            return runs.by_state(runs.find_runs(kernels, zero_ns), sources[0])
        executions = by_name(kernels, zero_ns)
        if pooled := [group.state == POOLED for group in executions.groups[MAX_KERNELS:]]:
            share = executions.time_s[-len(pooled) :].sum() / executions.time_s.sum()
            self.warnings.append(
                f"GPU {self._track.gpu.id}: the {MAX_KERNELS} kernels that take most time are listed. "
                f"The rest, {100 * share:.2g}% of kernel time, count towards their classes only."
            )
        return executions

    def _judged(self, sets: Sequence[list[int]]) -> list[list[Verdict]]:
        """For each source of readings, a verdict on each set of groups."""
        time_s = np.array([self._timeline.group_time_s[groups].sum(axis=0) for groups in sets])
        pooled = np.array([level.pooled for level in self._timeline.levels])
        pooled_share = time_s @ pooled / [self._executions.time_s[groups].sum() for groups in sets]
        members = [np.concatenate([self._executions.members[each] for each in groups]) for groups in sets]
        found = []
        for recovery in self._recoveries:
            verdicts = judge(recovery, time_s, pooled_share, designed=self._designed)
            found.append(
                [self._if_seen(each, recovery, rows) for each, rows in zip(verdicts, members, strict=True)]
            )
        return found

    def _if_seen(self, verdict: Verdict, recovery: Recovery, rows: np.ndarray) -> Verdict:
        if verdict.reason:
            return verdict
        reason = unseen(recovery, self._executions.start_s[rows], self._executions.end_s[rows])
        return refusal(reason) if reason else verdict

    def _kernel(
        self, group: int, early: int | None
    ) -> tuple[KernelProfile, list[shapes.Rows], list[shapes.Rows]]:
        executions, verdicts = self._executions, self._verdicts
        duration_s = float(executions.duration_s[group])
        figures = self._figures([each[group] for each in verdicts], duration_s)
        # Where power settles within the warm-ups, the two steady states are one.
        states = {SSP: group, SSE: group if early is None else early} if self._designed else {SSP: group}
        bins, points = [], []
        sse_power_w: dict[str, float] = {}
        for state, index in states.items():
            for recovery, verdict in zip(self._recoveries, (each[index] for each in verdicts), strict=True):
                if group < shapes.SHAPED_GROUPS:
                    points.append(shapes.points(recovery, executions, index) | {"state": state})
                if figures["resolved"] and not verdict.reason:
                    found = shapes.shape(
                        recovery, self._timeline, index, executions.duration_s[index], verdict
                    )
                    bins.append(found | {"state": state})
                    sse_power_w |= verdict.power_w if state == SSE else {}
        alone_s = self._timeline.group_time_s[group, self._timeline.groups == group].sum()
        kernel = KernelProfile(
            name=executions.groups[group].name,
            executions=len(executions.members[group]),
            duration_s=duration_s,
            resolution_s=int(np.min(bins[0]["end_ns"])) / NS_PER_S if bins else None,
            sse_power_w=sse_power_w or None,
            shared_pct=round(max(0.0, 100 * float(1 - alone_s / executions.time_s[group])), 3),
            **figures,
            **self._facts.facts(group),
        )
        return kernel, bins, points

    def _figures(self, verdicts: Sequence[Verdict], time_s: float) -> _Figures:
        """The first source decides. Components from other sources join it where they too are resolved."""
        track = self._track
        reason = (verdicts[0] if verdicts else self._obstacle).reason
        kept = [] if reason else verdicts
        power_w = {name: value for each in kept for name, value in each.power_w.items()}
        sensed: Origin = track.sensor.origin if track.sensor else "measured"
        sensed_names = [name for each in self._recoveries for name in each.readings.components]
        if not sensed_names and track.samples is not None:
            sensed_names = list(signals.components_in(track.samples.columns))
        origin = dict.fromkeys(signals.in_order(sensed_names), sensed)
        origin |= {
            name: weakest([sensed, "estimated"]) for each in kept if each.assumption for name in each.power_w
        }
        return _Figures(
            gpu=track.gpu.id,
            host=track.gpu.host,
            resolved=reason is None,
            reason=reason,
            power_w=power_w or None,
            interval_w={name: value for each in kept for name, value in each.interval_w.items()} or None,
            energy_j={name: value * time_s for name, value in power_w.items()} or None,
            origin=origin,
            assumptions=tuple(each.assumption for each in kept if each.assumption),
        )


def _during(readings: Readings, kernels: pd.DataFrame, zero_ns: int) -> int:
    last_s = (int(kernels["end_ns"].max()) - zero_ns) / NS_PER_S
    return int(np.count_nonzero((readings.end_s >= 0) & (readings.start_s <= last_s + readings.period_s)))
