"""From recommendations and findings to one action, and the cheapest measurement that would say more."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean

import msgspec

from comppow.core.errors import InputError
from comppow.core.finding import Finding, by_kind, energy_share, hosts_of
from comppow.core.goal import Goal
from comppow.core.recommendation import Recommendation
from comppow.core.results.advice import Action, NextMeasurement, Work
from comppow.core.results.recording import Launcher, RecordingSummary
from comppow.core.text import counted
from comppow.core.units import format_joules
from comppow.core.workload import parse_workload
from comppow.store.item import Item
from comppow.store.results import get_result

CAP_FINDINGS = ("power-limit", "high-clock")
"""The kinds of waste that a cap addresses."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that advice is drawn from."""

    goal: Goal = field(default_factory=Goal)
    recommendations: Sequence[Recommendation] = ()
    findings: Sequence[Finding] = ()
    recording: Item | None = None
    sweep: Item | None = None
    command: Sequence[str] = ()
    """What the advice is for: the job, or the server."""
    blocked: bool = False
    """Whether this user is known to be unable to set any cap."""
    retry: NextMeasurement | None = None
    """What to measure again, where a test was cut short or left the answer open."""
    failed: bool = False
    """Whether the job ended with an error, so that no line to paste may run it again."""
    work: Work | None = None

    @property
    def job(self) -> str:
        """The job as it is typed, or the placeholder `COMMAND`."""
        return "COMMAND" if self.failed or self.workload or not self.command else shlex.join(self.command)

    def around_job(self, command: str) -> str:
        """The line that runs the job under a comppow command, on all of the nodes that it had."""
        line = f"{command} -- {self.job}"
        return self.launcher.line(line) if self.launcher else line

    @property
    def launcher(self) -> Launcher | None:
        """What started comppow on each of the job's nodes, if anything did."""
        return (get_result(self.recording, RecordingSummary).launcher or None) if self.recording else None

    @property
    def workload(self) -> str | None:
        """A profile's recording holds its workload where others hold a command."""
        with suppress(InputError):
            return str(parse_workload(self.command[0])) if len(self.command) == 1 else None
        return None


def action_for(evidence: Evidence, advice_id: str) -> Action:
    """A tested gain comes first, then waste that was seen, then whatever the tests did show."""
    found = evidence.recommendations
    if any(each.change for each in found):
        return _use_setting(evidence, advice_id)
    if evidence.failed and not found and (measurement := next_measurement(evidence)):
        # GPUs that a failed job left idle are no waste of its own.
        return Action(
            summary=measurement.purpose, basis="none", evidence="the job failed", command=measurement.command
        )
    # Where caps were tested and none gained, the waste that a cap addresses is no lead.
    caps_tested = bool(found) and not evidence.blocked
    leads = [each for each in evidence.findings if not (caps_tested and each.kind in CAP_FINDINGS)]
    if leads and evidence.recording:
        return _act_on(leads, evidence.recording, evidence)
    measurement = next_measurement(evidence)
    if any(each.outcome == "inconclusive" for each in found):
        assert measurement
        return _measure_again(found, measurement)
    if found:
        unchanged = (
            evidence.job if evidence.command and not evidence.launcher else f"comppow show {advice_id}"
        )
        return Action(
            summary=found[0].reason
            if len(found) == 1
            else "Change nothing: no workload gains from a setting.",
            energy_saving_pct=0.0,
            slowdown_pct=0.0,
            basis=found[0].basis,
            evidence=_tests(found),
            command=measurement.command if measurement else unchanged,
        )
    assert measurement
    return Action(
        summary=f"Change nothing yet: no waste shows, and no setting was tested. {measurement.purpose}",
        basis="none",
        evidence="one setting cannot justify a cap",
        command=measurement.command,
    )


def next_measurement(evidence: Evidence) -> NextMeasurement | None:
    """The cheapest measurement that would say more. None once settings have been tested to the end."""
    recording, found = evidence.recording, evidence.recommendations
    if evidence.retry:
        return evidence.retry
    if evidence.failed and recording:
        return NextMeasurement(
            purpose="The job failed, and its output says why. What it did until then was recorded.",
            command=f"comppow show {recording.id}",
        )
    if found:
        unsettled = next((each for each in found if each.outcome == "inconclusive"), None)
        if unsettled is None:
            return None
        return NextMeasurement(
            purpose=unsettled.would_settle or "Test caps on the job itself.",
            command=evidence.around_job("comppow advise"),
        )
    if evidence.workload and recording:
        device = " --device sim" if recording.meta.origin == "simulated" else ""
        return NextMeasurement(
            purpose="Test caps on this workload.",
            command=f"comppow sweep {shlex.quote(evidence.workload)}{device}",
        )
    if not evidence.blocked:
        return NextMeasurement(
            purpose="Test caps on the job itself. It takes one launch, and a few minutes.",
            command=evidence.around_job("comppow advise"),
        )
    if recording and _is_traced(recording):
        return NextMeasurement(
            purpose="Sweep this job's largest kernels, on a node that allows caps.",
            command=f"comppow sweep --from {recording.id}",
        )
    return NextMeasurement(
        purpose="Trace the job's kernels, which needs no privilege, to see gaps and exposed communication.",
        command=evidence.around_job("comppow record --trace"),
    )


def _measure_again(found: Sequence[Recommendation], measurement: NextMeasurement) -> Action:
    summary = found[0].explanation
    if len(found) > 1:
        unsettled = sum(each.outcome == "inconclusive" for each in found)
        summary = (
            f"Inconclusive: no workload was shown to gain, and for {unsettled:,} of {len(found):,} "
            "the measurements cannot tell."
        )
    return Action(
        summary=summary, basis="none", evidence="the measurements cannot tell", command=measurement.command
    )


def _act_on(leads: Sequence[Finding], recording: Item, evidence: Evidence) -> Action:
    # Releasing idle GPUs saves for certain, and a cap that was never tested only perhaps.
    kinds = by_kind(leads)
    lead = next((alike for alike in kinds if alike[0].kind not in CAP_FINDINGS), kinds[0])
    if lead[0].kind == "idle-gpu" and _gpus_of(lead) < _gpus_in(recording):
        action = _release_gpus(lead, recording, evidence)
    else:
        lead = kinds[0]
        action = _mend(lead, recording, evidence)
    return msgspec.structs.replace(action, finding=evidence.findings.index(lead[0]))


def _use_setting(evidence: Evidence, advice_id: str) -> Action:
    found = evidence.recommendations
    best = max((each for each in found if each.change), key=lambda each: each.energy_saving_pct)
    if len(found) == 1:
        summary, which = f"Run with {best.choice}.", ""
    else:
        summary = (
            f"Give each workload its own setting: {sum(each.change for each in found)} of {len(found)} gain. "
            f"The most is {best.energy_saving_pct:.1f}%, for {best.workload} with {best.choice}."
        )
        which = f" --workload={shlex.quote(best.workload)}"
    idle = [each for each in evidence.findings if each.kind == "idle-gpu"]
    idle_pct = sum(each.share_pct or 0 for each in idle)
    if idle and idle_pct > best.energy_saving_pct:
        summary += f" Releasing {counted(_gpus_of(idle), 'idle GPU')} would save more: {idle_pct:.0f}%."
    return Action(
        summary=summary,
        energy_saving_pct=fmean(each.energy_saving_pct for each in found),
        slowdown_pct=max(each.slowdown_pct for each in found),
        basis=best.basis,
        evidence=_tests(found) + ("" if evidence.command else "; the saving is not that of a whole job"),
        command=evidence.around_job(f"comppow apply {advice_id}{which}"),
    )


def _tests(found: Sequence[Recommendation]) -> str:
    if len(found) > 1:
        return f"the mean saving and the worst slowdown of {len(found)} workloads, {found[0].origin}"
    return f"{counted(found[0].points_measured, 'setting')}, {found[0].origin}"


def _release_gpus(idle: Sequence[Finding], recording: Item, evidence: Evidence) -> Action:
    share_pct = sum(each.share_pct or 0 for each in idle) or None
    energy_j = sum(each.energy_j or 0 for each in idle) or None
    # No one line gives a job of several nodes fewer GPUs. `show` lists which are idle.
    busy = _gpus_in(recording) - _gpus_of(idle)
    command = (
        f"comppow show {shlex.quote(recording.id)}" if idle[0].host else f"srun --gpus={busy} {evidence.job}"
    )
    goal, summary = evidence.goal, get_result(recording, RecordingSummary)
    duration_s = summary.duration_s or 0.0
    if share_pct and summary.total_j:
        share_pct *= summary.total_j / goal.energy_j(duration_s, summary.total_j)
    money = ""
    if goal.priced and energy_j and not evidence.work:
        rent = Goal(price_per_kwh=goal.price_per_kwh, gpu_hour_price=goal.gpu_hour_price)
        money = f", which cost {rent.money(duration_s * _gpus_of(idle), energy_j):,.2f}"
    return Action(
        summary=_stated(idle),
        energy_saving_pct=share_pct,
        slowdown_pct=0.0,
        basis="observed",
        evidence=f"{format_joules(energy_j)} on idle GPUs{money}, {idle[0].origin}; "
        "it is saved once they do other work or are off",
        command=command,
    )


def _mend(alike: Sequence[Finding], recording: Item, evidence: Evidence) -> Action:
    """A finding says where energy goes. How much of it can be had is known only by trying."""
    finding, share = alike[0], energy_share(alike)
    # A stall that only power shows lies outside any trace that there is.
    untraced = not _is_traced(recording) or (finding.kind == "stall" and not finding.trace)
    measurement = next_measurement(evidence)
    if finding.kind in CAP_FINDINGS and evidence.blocked:
        command = f"comppow report {recording.id} --output for-the-administrator.html"
    elif finding.kind in ("stall", "straggler") and untraced and not (evidence.retry or evidence.workload):
        command = evidence.around_job("comppow record --trace")
    else:
        command = measurement.command if measurement else evidence.around_job("comppow record")
    return Action(
        summary=_stated(alike),
        basis="observed",
        evidence=f"{share} goes there, {finding.origin}" if share else finding.origin,
        command=command,
    )


def _stated(alike: Sequence[Finding]) -> str:
    """One kind of finding and its action. The node that shows the most of it speaks for a job's others."""
    first, hosts = alike[0], hosts_of(alike)
    if not hosts:
        return f"{first.summary} {first.action}"
    where = hosts if hosts == first.host else f"{hosts}, and most on {first.host}"
    return f"On {where}: {first.summary} {first.action}"


def _gpus_of(alike: Sequence[Finding]) -> int:
    return len({(each.host, gpu) for each in alike for gpu in each.gpus})


def _gpus_in(recording: Item) -> int:
    """A trace of PyTorch's CPU build adds tracks that are no GPUs."""
    return sum(gpu.model != "CPU" for gpu in recording.meta.devices)


def _is_traced(recording: Item) -> bool:
    return any(gpu.kernels for gpu in get_result(recording, RecordingSummary).gpus)
