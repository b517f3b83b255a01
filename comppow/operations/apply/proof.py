"""What a run under advice achieved, beside what the advice promised."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import fmean

import msgspec

from comppow.allocate.recommend import per_gpu
from comppow.analysis.iterations.steps import Steps
from comppow.collect.job.counter import StepCounter
from comppow.collect.job.launch import Job
from comppow.collect.job.signal_relay import Relay
from comppow.collect.sweep.gpus import Caps, Meter
from comppow.collect.sweep.job.session import Session
from comppow.collect.sweep.job.step_bench import Pacing, StepBench
from comppow.core.errors import ComppowError, DeviceError, InputError
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.recommendation import Recommendation
from comppow.core.results.apply import Achieved
from comppow.core.results.recording import RecordingSummary
from comppow.core.results.steering import Promised
from comppow.core.results.sweep import SweepSummary
from comppow.core.setting import Setting
from comppow.devices.factory import HostClock
from comppow.models.binding import passes_cap
from comppow.operations.advise.request import DEFAULT_WINDOW_S
from comppow.operations.apply.steps import against_sweep, definition_of
from comppow.operations.apply.verifying import Verification
from comppow.operations.browse.like_runs import cost_of, is_whole, runs_like
from comppow.operations.record.recorder import Run
from comppow.store.item import Item
from comppow.store.recommendations import read_advising, sweep_of
from comppow.store.recordings import read_recording
from comppow.store.results import get_result
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

BASELINE_RUNS = 5


def promise(advice: Recommendation) -> Promised:
    """What the advice says that its setting will do."""
    return Promised(**{key: getattr(advice, key) for key in Promised.__struct_fields__})


class Proof:
    """Holds a run to pairs within it, or to the steps behind its advice, or else to plain runs of its command."""

    def __init__(self, store: Store, source: Item, advice: Recommendation, *, verifying: bool) -> None:
        if verifying and (advice.env or advice.setting.comm_cus or advice.setting == Setting()):
            raise InputError(
                f"--verify switches caps on and off within one run, and this advice ({advice.choice}) is not "
                "caps alone. Apply it without --verify."
            )
        self.verifying = verifying
        self.refutation: str | None = None
        """What `verify` found against the advice, for the recording to keep."""
        self._verification: Verification | None = None
        self._store, self._advice = store, advice
        goal = None if source.kind == "sweep" else read_advising(source).goal
        self._goal = Goal(max_slowdown=None)
        if goal:
            self._goal = Goal(max_slowdown=goal.max_slowdown, host_power_w=goal.host_power_w)
        self._sweep = sweep_of(store, source)
        job = get_result(self._sweep, SweepSummary).job if self._sweep else None
        self._definition = definition_of(job) if job and job.sources and not job.served else None
        self._counter: StepCounter | None = None
        self._steps = Steps()
        self._paired: Achieved | None = None

    def count(self, run: Run) -> Callable[[str], None] | None:
        """Begin to count steps. Returns what is to be given the job's lines, where they may hold its steps."""
        steps, clock = self._definition, HostClock()
        if self.verifying:
            self._counter = StepCounter(clock, run, run.marks.poll, steps.metrics if steps else ())
        elif steps:
            self._counter = StepCounter(clock, run, run.marks.poll, like=steps)
        if not self._counter or (
            steps and not self.verifying and steps.source != "output" and not steps.metrics
        ):
            return None
        return self._counter.on_line

    def poll(self) -> None:
        """Keep up with the job. A sampler that has failed is the recording's to report."""
        if self._counter and not self._paired:
            with suppress(DeviceError):
                self._steps = self._counter.poll()

    def verify(
        self, job: Job, meter: Meter, caps: Caps, gpus: Sequence[Gpu], tell: Callable[[str], None]
    ) -> None:
        """Take pairs on the running job, and leave it under the advice unless that harms it."""
        assert self._counter
        counter, session = self._counter, Session(caps, HostClock(), Relay())
        session.watch(job)
        pacing = Pacing(DEFAULT_WINDOW_S, gpus[0].vendor)
        bench = StepBench(session, meter, lambda choice, like: counter, pacing)
        verification = Verification(session, bench, gpus, self._advice, per_gpu(self._goal, len(gpus)))
        self._verification = verification
        try:
            try:
                caps.change(Setting())
                verification.run()
            finally:
                self._paired, lifted = verification.achieved(), verification.harms()
                caps.change(Setting() if lifted else self._advice.setting)
        except ComppowError as error:
            tell(f"Warning: The verification was cut short. {error}")
            return
        found = (
            f"In {self._paired.pairs} pairs, {self._advice.setting} saved "
            f"{self._paired.energy_saving_pct:.1f}% for {self._paired.slowdown_pct:z.1f}% more time, which "
            f"{'confirms' if self._paired.confirmed else 'does NOT confirm'} the promise."
        )
        if self._paired.confirmed is False:
            self.refutation = found
        tell(f"comppow: {found} It is {'lifted' if lifted else 'held'} from here on.")

    def held_s(self, ran_s: float) -> float:
        """How much of a run of `ran_s` was under the setting."""
        verification = self._verification
        if verification is None:
            return ran_s
        return verification.capped_s if verification.harms() else ran_s - verification.uncapped_s

    def of(self, run: Item) -> tuple[Achieved, list[str]]:
        """The run's figures, and warnings."""
        gpus, cap_mhz = get_result(run, RecordingSummary).gpus, self._advice.setting.clock_mhz
        held_throughout = not self.verifying and run.meta.origin != "simulated"
        warnings = [
            f"GPU {gpu.gpu} ran at {gpu.clock_mhz:.0f} MHz, above its clock cap of {cap_mhz:g} MHz."
            for gpu in gpus
            if held_throughout and cap_mhz and gpu.clock_mhz and passes_cap(gpu.clock_mhz, cap_mhz)
        ]
        compared = self._paired
        if not self.verifying:
            try:
                compared = self._against_sweep(run)
            except ComppowError as error:
                warnings.append(str(error))
        energy_j, duration_s = cost_of(run)
        busiest = max(gpus, key=lambda gpu: gpu.mean_power_w or 0, default=None)
        achieved = msgspec.structs.replace(
            compared or self._against_plain_runs(run),
            energy_j=energy_j or None,
            duration_s=duration_s or None,
            origin=run.meta.origin,
            clock_mhz=(busiest.clock_mhz or None) if busiest else None,
        )
        return achieved, warnings

    def _against_sweep(self, run: Item) -> Achieved | None:
        if not (self._sweep and self._definition and self._counter):
            return None
        if not self._definition.same_as(self._counter.definition):
            raise InputError(
                "This run does not show the steps that its advice was measured on, so the promise is not "
                "checked. `comppow apply --verify` tests the setting on any job."
            )
        sweep = read_sweep(self._sweep)
        goal = per_gpu(self._goal, sum(gpu.host == sweep.gpus[0].host for gpu in sweep.gpus))
        same_command = run.meta.command == self._sweep.meta.command
        return against_sweep(
            sweep,
            read_recording(run),
            self._steps,
            self._definition,
            self._advice,
            goal,
            same_command=same_command,
        )

    def _against_plain_runs(self, run: Item) -> Achieved:
        baselines = runs_like(self._store, run, None)[:BASELINE_RUNS] if is_whole(run) else []
        if not baselines:
            return Achieved()
        energy_j, duration_s = cost_of(run)
        base_j, base_s = map(fmean, zip(*map(cost_of, baselines), strict=True))
        saving = 1 - self._goal.energy_j(duration_s, energy_j) / self._goal.energy_j(base_s, base_j)
        return Achieved(
            baseline_ids=tuple(item.id for item in baselines),
            energy_saving_pct=100 * saving,
            slowdown_pct=100 * (duration_s / base_s - 1),
        )
