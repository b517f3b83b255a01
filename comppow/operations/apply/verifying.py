"""`apply --verify`: pairs of the advised caps and the default, within the run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from comppow.allocate.experiment.evidence import Evidence
from comppow.allocate.experiment.trial import LEAST_PAIRS, Trial, final_margin
from comppow.collect.sweep.job.experiment import Bench, JobExperiment
from comppow.collect.sweep.job.session import DEFAULT, Session
from comppow.collect.sweep.loop import JobChangedError
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.measurement import Measurement
from comppow.core.recommendation import Recommendation
from comppow.core.results.apply import Achieved
from comppow.core.sweep import Choice
from comppow.core.units import NS_PER_S
from comppow.operations.apply.judging import judged, plainly_too_slow, with_host

_PAIRS = range(4, 21)
_MARGIN = 0.005
"""The plan is for the fewest pairs that give the slowdown to within this."""


class Verification:
    """Takes as many pairs as the job's noise calls for. However `run` ends, `achieved` holds for those taken."""

    def __init__(
        self, session: Session, bench: Bench, gpus: Sequence[Gpu], advice: Recommendation, goal: Goal
    ) -> None:
        self.uncapped_s = 0.0
        """How long `run` kept the job at the default setting."""
        self.capped_s = 0.0
        """And how long under the advised one."""
        self._session, self._bench, self._gpus = session, bench, gpus
        self._advice, self._goal = advice, goal
        self._first: Measurement | None = None
        self._trial: Trial | None = None

    def run(self) -> None:
        """Take the pairs, from the default setting, and start again if the job changes."""
        session = self._session
        start_ns = session.clock.now_ns()
        try:
            while True:
                with suppress(JobChangedError):
                    self._take_pairs()
                    return
        finally:
            session.note_held()
            self.capped_s = sum(each.end_ns - each.start_ns for each in session.held) / NS_PER_S
            self.uncapped_s = (session.clock.now_ns() - start_ns) / NS_PER_S - self.capped_s

    def harms(self) -> bool:
        """Whether the setting is plainly too slow, or surely costs the energy that it was to save."""
        trial, first = self._trial, self._first
        if not (trial and first and trial.pairs >= LEAST_PAIRS):
            return False
        time, energy = trial.ratios()
        costs_energy = with_host(energy, time, first.power_w, self._goal).low > 1
        too_slow = plainly_too_slow(self._advice, time, self._goal.max_slowdown)
        return too_slow or (costs_energy and self._advice.energy_saving_pct > 0)

    def achieved(self) -> Achieved:
        """What the pairs show. Fewer than were planned can refute the promise, and never confirm it."""
        trial, first = self._trial, self._first
        if not (trial and first and trial.pairs):
            return Achieved(pairs=0)
        # A lone pair has no scatter of its own. Counted twice it gives its means, and its intervals are dropped.
        time, energy = (
            trial if trial.pairs > 1 else replace(trial, differences=trial.differences * 2)
        ).ratios()
        energy = with_host(energy, time, first.power_w, self._goal)
        found = judged(self._advice, time, energy, per="token" if first.work else "step", paired=True)
        found = msgspec.structs.replace(found, pairs=trial.pairs, pairs_planned=trial.planned)
        if trial.pairs == 1:
            found = msgspec.structs.replace(found, saving_interval_pct=None, slowdown_interval_pct=None)
        if trial.pairs == 1 or (trial.pairs < trial.planned and found.confirmed):
            found = msgspec.structs.replace(found, judgement="noisy", confirmed=None)
        return found

    def _take_pairs(self) -> None:
        self._trial = None
        experiment = JobExperiment(self._session, self._bench, self._gpus)
        self._first = experiment.open(DEFAULT)
        noise = Evidence(experiment.readings, DEFAULT).noise
        enough = (pairs for pairs in _PAIRS if final_margin(noise, pairs)[0] <= _MARGIN)
        trial = self._trial = Trial(Choice(self._advice.setting), next(enough, _PAIRS[-1]))
        while trial.pairs < trial.planned:
            pair = Trial(trial.choice, planned=1)
            experiment.fill(pair)
            trial.differences += pair.differences
            if self.harms():
                return
