"""Balancing a running job under a power ceiling: move watts to the GPU that the others wait for.

1. Search: from equal caps, move a few watts at a time until the GPUs' clocks agree.
2. Confirm: put those caps on trial against the equal ones, in fresh pairs whose order is random.
3. Hold them if the steps were faster, and else the equal ones, until the job changes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from comppow.allocate.balance import Caps, Ceiling
from comppow.allocate.experiment.trial import LEAST_PAIRS, Trial
from comppow.analysis.pace import Load
from comppow.collect.sweep.job.session import DEFAULT, Session
from comppow.collect.sweep.job.step_bench import StepBench
from comppow.collect.sweep.loop import JobChangedError, pair_order
from comppow.collect.tuning import Steering
from comppow.core.measurement import Measurement
from comppow.core.results.steering import BalanceCause
from comppow.core.verdict import Ratio

_MOST_MOVES = 12
"""Enough to take one cap across a quarter of an MI300X's 750 W."""
_FIRST_PAIRS, _MOST_PAIRS = 6, 40
"""A short trial settles a calm job. One that it leaves open gets a second, on fresh pairs."""
_LEAST_GAIN = 0.005
"""Of a step's time. Two launches of one job differ by as much."""
_SLOWER = 0.01
"""How much slower than the block before it a move may read, beyond the noise of both, before it is taken back."""


@dataclass
class Attempt:
    """What was found for one stretch of the job."""

    start_ns: int
    first_loads: Sequence[Load]
    caps_w: Caps
    """Those that are kept."""
    loads: Sequence[Load]
    """Under `caps_w`."""
    cause: BalanceCause = "unsettled"
    ratios: tuple[Ratio, Ratio] | None = None
    """Time and energy under the caps that were on trial, over those under equal ones."""
    pairs: int = 0
    end_ns: int = 0


class Balancing(Steering):
    """`hold` sets each GPU's power cap, and has set the ceiling's first ones. They stay through a job's pauses."""

    def __init__(
        self, session: Session, bench: StepBench, ceiling: Ceiling, hold: Callable[[Caps], object]
    ) -> None:
        super().__init__(session, bench)
        self.attempts: list[Attempt] = []
        self.hot: set[int] = set()
        """The places of the GPUs that ran hot at any time."""
        self._ceiling, self._hold_caps = ceiling, hold
        self._caps_w = ceiling.start_w
        self._order = pair_order(self._clock)

    def _tune_phase(self) -> None:
        self._set(self._ceiling.start_w)
        self._lane.enter("searching", self._clock.now_ns(), None)
        first = self._bench.launch(DEFAULT)
        loads = self._note_heat()
        attempt = Attempt(self._clock.now_ns(), loads, self._caps_w, loads)
        self.attempts.append(attempt)
        try:
            obstacle = self._search(first)
            if self._caps_w == self._ceiling.start_w:
                attempt.cause = obstacle
            else:
                self._confirm(attempt, self._caps_w)
            self.settled_ns = self.settled_ns or self._clock.now_ns()
            self._hold(lambda: self._read(attempt.caps_w), None)
        finally:
            attempt.end_ns = self._clock.now_ns()

    def _search(self, before: Measurement) -> BalanceCause:
        """Ends with the caps to put on trial in force. Returns why it went no further."""
        for _ in range(_MOST_MOVES):
            earlier_w = self._caps_w
            moved_w = self._ceiling.move(earlier_w, self._bench.last_loads, self.hot)
            if isinstance(moved_w, str):
                return moved_w
            after = self._read(moved_w)
            if _slower(after, before):
                self._set(earlier_w)
                break
            before = after
        return "not-faster"

    def _confirm(self, attempt: Attempt, caps_w: Caps) -> None:
        start_w, loads = self._ceiling.start_w, {}
        for planned in (_FIRST_PAIRS, _MOST_PAIRS):
            trial = Trial(DEFAULT, planned)
            while trial.pairs < planned:
                halves = {}
                for each in self._order.sample([start_w, caps_w], 2):
                    self._lane.enter("baseline" if each == start_w else "trying", self._clock.now_ns(), None)
                    halves[each], loads[each] = self._read(each), self._bench.last_loads
                trial.add(halves[start_w], halves[caps_w])
                if trial.pairs < LEAST_PAIRS:
                    continue
                attempt.ratios, attempt.pairs = trial.ratios(), trial.pairs
                if _faster(attempt.ratios[0]):
                    attempt.cause, attempt.caps_w, attempt.loads = "faster", caps_w, loads[caps_w]
                    return
                if attempt.ratios[0].low > 1 - _LEAST_GAIN:
                    attempt.cause = "not-faster"
                    return
                # The long trial is the last, so it goes on until it can say yes or no.
                if planned == _FIRST_PAIRS and not _faster(trial.with_luck()[0]):
                    break

    def _read(self, caps_w: Caps) -> Measurement:
        """A GPU that has run hot on its extra watts loses them, and all starts again."""
        self._set(caps_w)
        measured = self._bench.measure(DEFAULT)
        self._note_heat()
        if any(caps_w[gpu] > self._ceiling.start_w[gpu] for gpu in self.hot):
            self.attempts.pop()
            raise JobChangedError
        return measured

    def _note_heat(self) -> Sequence[Load]:
        loads = self._bench.last_loads
        self.hot.update(gpu for gpu, load in enumerate(loads) if load.hot)
        return loads

    def _set(self, caps_w: Caps) -> None:
        if caps_w != self._caps_w:
            self._hold_caps(caps_w)
            self._caps_w = caps_w
            self._bench.settle()


def _faster(time: Ratio) -> bool:
    return time.high < 1 and time.mean <= 1 - _LEAST_GAIN


def _slower(after: Measurement, before: Measurement) -> bool:
    least_s = (after.time_interval_s or (after.time_s,))[0] / (after.work or 1)
    most_s = (before.time_interval_s or (before.time_s,))[-1] / (before.work or 1)
    return least_s > most_s * (1 + _SLOWER)
