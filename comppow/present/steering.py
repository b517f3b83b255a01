"""What the tuner or stage clocks did during a recording."""

from collections.abc import Iterator

from comppow.core.results.recording import RecordingSummary
from comppow.core.results.steering import (
    BalanceCause,
    BalancedGpu,
    BalanceReport,
    StageClockRun,
    TuningReport,
    TuningTrial,
)
from comppow.core.text import counted
from comppow.core.units import format_clock_cap, format_seconds, format_watts
from comppow.present.blocks import Block, Cell, Command, Note, Numeric, Section, Table, Text

_BALANCE: dict[BalanceCause, str] = {
    "faster": "Each GPU was given its own cap, with more watts for those that the others waited for.",
    "not-faster": "Moving watts to the slowest GPU did not make iterations faster, so the first caps stayed.",
    "alike": "The slowest GPU ran at about the clock of the others on its node, so no watts were moved.",
    "unlimited": "No GPU was seen to be held back by its power cap, so no watts were moved.",
    "hot": "The slowest GPU runs hot, so it got no more watts. Have its cooling checked.",
    "at-most": "The slowest GPU has the highest cap that it and the site allow, so no watts were moved.",
    "unsettled": "The job was too short or too noisy to tell whether moving watts helps, so the first caps stayed.",
    "no-steps": "No steady iterations showed in the job's optimizer, output or power, so no watts were moved.",
}


def steering(result: RecordingSummary) -> Iterator[Block]:
    """Nothing for a plain recording."""
    if result.tuning:
        yield Section("Tuning", list(_tuning(result.tuning)))
    if result.balance:
        yield Section("Power balance", list(_balance(result.balance)))
    if result.stage_clocks:
        yield Section("Stage clocks", list(_stage_clocks(result.stage_clocks, result.id)))


def _tuning(tuning: TuningReport) -> Iterator[Block]:
    yield Text(tuning.reason)
    if tuning.recommendation_id:
        yield Command("To start there next time", f"comppow apply {tuning.recommendation_id} -- COMMAND")
    if len(tuning.trials) > 1:
        titles = [Numeric(title) for title in ("Clock cap", "Iterations", "Energy", "Time")]
        yield Table(titles, [_row(trial) for trial in tuning.trials])
    if tuning.iterations:
        facts = [_iterations(tuning.iterations, tuning.source)]
        if tuning.settled_after:
            facts.append(f"settled after {tuning.settled_after}")
        if tuning.restarts:
            facts.append(f"{counted(tuning.restarts, 'change')} of workload")
        yield Note(", ".join(facts) + ".")


def _iterations(count: int, source: str | None) -> str:
    """A job that never became steady has no source."""
    return counted(count, "iteration") + (f" from {source}" if source else "")


def _row(trial: TuningTrial) -> list[Cell]:
    return [
        format_clock_cap(trial.clock_mhz),
        trial.iterations,
        None if trial.energy_saving_pct is None else f"{-trial.energy_saving_pct:+z.1f}%",
        None if trial.slowdown_pct is None else f"{trial.slowdown_pct:+z.1f}%",
    ]


def _balance(balance: BalanceReport) -> Iterator[Block]:
    yield Text(f"{_BALANCE[balance.cause]} The ceiling was {format_watts(balance.ceiling_w)} a node.")
    if trial := balance.trial:
        low, high = trial.slowdown_interval_pct
        yield Text(
            f"In {counted(trial.pairs, 'fresh pair')} against the first caps, the moved ones changed an iteration's "
            f"time by {trial.slowdown_pct:+z.1f}% ({low:+z.1f}% to {high:+z.1f}%) "
            f"and its energy by {-trial.energy_saving_pct:+z.1f}%."
        )
    hosts = len({gpu.host for gpu in balance.gpus}) > 1
    titles = [Numeric(title) for title in ("First cap", "Clock at it", "Kept cap", "Clock at it")]
    yield Table(["GPU", *titles], [_balance_row(gpu, hosts) for gpu in balance.gpus])
    if balance.iterations:
        yield Note(f"{_iterations(balance.iterations, balance.source)}.")


def _balance_row(gpu: BalancedGpu, hosts: bool) -> list[Cell]:
    name = f"{gpu.host}:{gpu.gpu}" if hosts else gpu.gpu
    return [
        f"{name} (hot)" if gpu.hot else name,
        format_watts(gpu.start_w),
        f"{gpu.start_clock_mhz:.0f} MHz" if gpu.start_clock_mhz else None,
        format_watts(gpu.power_cap_w),
        f"{gpu.clock_mhz:.0f} MHz" if gpu.clock_mhz else None,
    ]


def _stage_clocks(clocks: StageClockRun, recording_id: str) -> Iterator[Block]:
    yield Text(f"It ran under the stage clocks of {clocks.id}.")
    if clocks.writes:
        yield Text(
            f"{counted(clocks.writes, 'clock change')} at {counted(clocks.marks, 'mark')}, written "
            f"{format_seconds(clocks.delay_s)} after the mark on average."
        )
    yield Text(f"`comppow compare ID {recording_id}` sets it beside a plain recording of the job.")
