"""The order of a job's sweep: caps within the first launch, then one launch for each environment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from comppow.allocate.pick import outcomes, pick
from comppow.allocate.recommend import per_gpu
from comppow.allocate.search.exploration import Search
from comppow.analysis.findings.waste import find_waste
from comppow.collect.sampler.capture import Capture
from comppow.collect.sweep.candidates import candidates
from comppow.collect.sweep.job.plan import Plan
from comppow.collect.sweep.job.session import DEFAULT, FinishedError, LaunchError, Session, launch_of
from comppow.core.errors import ControlError
from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.recommendation import Finding
from comppow.core.recording import Recording
from comppow.core.setting import Cap
from comppow.core.sweep import Choice
from comppow.core.text import counted
from comppow.core.units import format_seconds
from comppow.devices.factory import Node
from comppow.formats.vllm import FAILED
from comppow.models.pooling import Reading, pool

MAX_POINTS = 7
"""Settings of the caps, the default included."""
_BASELINE_READINGS = 4
"""Their scatter is the noise against which every setting is judged."""
_CONFIRMING_READINGS = 2


class Bench(Protocol):
    interleaved: bool
    """Whether the default setting is read between all others."""
    sources: Mapping[str, str]
    """Where steps and tokens are counted."""
    mark: str | None
    """The name of the marks that are steps."""
    steady_since_ns: int
    reading_s: float

    def launch(self, choice: Choice) -> list[Measurement]: ...

    def measure(self, choice: Choice) -> Measurement: ...


def expected_readings(points: int, interleaved: bool) -> int:
    settings = points - 1 and points - 1 + _CONFIRMING_READINGS
    return _BASELINE_READINGS + settings * (2 if interleaved else 1)


class JobSweep:
    """Whatever ends `run`, the attributes hold all that was measured until then."""

    def __init__(
        self, session: Session, bench: Bench, node: Node, plan: Plan, goal: Goal, tell: Callable[[str], None]
    ) -> None:
        self.readings: list[Reading] = []
        self.findings: list[Finding] | None = None
        """Of the steady job at its default setting."""
        self.warnings: list[str] = []
        self.refusal: str | None = None
        """Why the very first cap failed, where nothing had foretold it."""
        self.goal = goal
        self._session, self._bench, self._node, self._plan, self._tell = session, bench, node, plan, tell

    def run(self, capture: Capture) -> None:
        self.readings += [(DEFAULT, each) for each in self._bench.launch(DEFAULT)]
        self.findings = find_waste(Recording(tracks=capture.tracks(self._bench.steady_since_ns)))
        idle = sum(len(each.gpus) for each in self.findings if each.kind == "idle-gpu")
        busy = len(self._node.devices) - idle
        if (failed := self.readings[-1][1].metrics.get(FAILED)) is not None:
            # A request that fails has no latency, so failures would pass any limit on it.
            self.goal = replace(self.goal, limits={FAILED: failed, **self.goal.limits})
        variants = () if self._plan.partitions_offered and busy < 2 else self._plan.variants
        # Beside idle GPUs, the mean power says nothing of where a power cap binds.
        caps = self._plan.caps[:1] if idle else self._plan.caps
        try:
            if caps or variants:
                self._sweep_caps(caps, len(variants))
        except ControlError as error:
            if any(choice != DEFAULT for choice, _ in self.readings):
                raise
            self.refusal = str(error)
            self.warnings.append(f"{error} No cap was tested.")
        except FinishedError:
            if not variants:
                raise
            self.warnings.append("The first launch ended before its measurements did.")
        if variants:
            self._sweep_environments(variants)

    def _sweep_caps(self, caps: Sequence[Cap], variants: int) -> None:
        bench = self._bench
        affordable = len(self.readings) + self._session.left_s / bench.reading_s / (2 if variants else 1)
        fitting = (
            n for n in range(MAX_POINTS, 2, -1) if expected_readings(n, bench.interleaved) <= affordable
        )
        points = next(fitting, 2) if caps else 1
        if caps:
            expected_s = (expected_readings(points, bench.interleaved) - len(self.readings)) * bench.reading_s
            self._tell(
                f"It is steady. Testing up to {counted(points - 1, 'setting')} will take about "
                f"{format_seconds(round(min(expected_s, self._session.left_s)))}."
            )
        choices = [Choice(each) for each in candidates(self._node.devices, caps)]
        search = Search(choices=choices, goal=self._goal_per_gpu(), max_points=points)
        while len(self.readings) < _BASELINE_READINGS:
            self._read(DEFAULT)
        while choice := search.next_choice(self.readings):
            self._read(choice)
            if bench.interleaved and choice != DEFAULT:
                self._read(DEFAULT)

    def _sweep_environments(self, variants: Sequence[Choice]) -> None:
        caps = self._best().setting
        for variant in variants:
            self._relaunch(Choice(replace(caps, comm_cus=variant.setting.comm_cus), variant.env))
        # One launch differs from the next, so the winner must win twice.
        if launch_of(best := self._best()) != DEFAULT:
            self._relaunch(DEFAULT)
            self._relaunch(best)

    def _relaunch(self, choice: Choice) -> None:
        launch = launch_of(choice)
        self._tell(f"Relaunching with {'its own environment' if launch == DEFAULT else launch}.")
        try:
            self.readings.append((launch, self._bench.launch(launch)[-1]))
            if choice != launch:
                self._read(choice)
        except LaunchError as error:
            if self._session.status:
                raise
            self.warnings.append(f"{choice} was not measured. {error}")

    def _read(self, choice: Choice) -> None:
        if choice != DEFAULT:
            self._tell(f"Measuring {choice}.")
        self.readings.append((choice, self._bench.measure(choice)))

    def _best(self) -> Choice:
        judged = outcomes(pool(self.readings), self._goal_per_gpu())
        return pick(judged.values(), judged[DEFAULT]).choice

    def _goal_per_gpu(self) -> Goal:
        return per_gpu(self.goal, len(self._node.devices))
