"""What the tuner or stage clocks did during a recording."""

from collections.abc import Iterator

from comppow.core.results.recording import RecordingSummary
from comppow.core.results.steering import StageClockRun, TuningReport, TuningTrial
from comppow.core.text import counted
from comppow.core.units import format_clock_cap, format_seconds
from comppow.present.blocks import Block, Cell, Command, Note, Numeric, Section, Table, Text


def steering(result: RecordingSummary) -> Iterator[Block]:
    """Nothing for a plain recording."""
    if result.tuning:
        yield Section("Tuning", list(_tuning(result.tuning)))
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
        facts = [f"{counted(tuning.iterations, 'iteration')} from {tuning.source}"]
        if tuning.settled_after:
            facts.append(f"settled after {tuning.settled_after}")
        if tuning.restarts:
            facts.append(f"{counted(tuning.restarts, 'change')} of workload")
        yield Note(", ".join(facts) + ".")


def _row(trial: TuningTrial) -> list[Cell]:
    return [
        format_clock_cap(trial.clock_mhz),
        trial.iterations,
        None if trial.energy_saving_pct is None else f"{-trial.energy_saving_pct:+z.1f}%",
        None if trial.slowdown_pct is None else f"{trial.slowdown_pct:+z.1f}%",
    ]


def _stage_clocks(clocks: StageClockRun, recording_id: str) -> Iterator[Block]:
    yield Text(f"It ran under the stage clocks of {clocks.id}.")
    if clocks.writes:
        yield Text(
            f"{counted(clocks.writes, 'clock change')} at {counted(clocks.marks, 'mark')}, written "
            f"{format_seconds(clocks.delay_s)} after the mark on average."
        )
    yield Text(f"`comppow compare ID {recording_id}` sets it beside a plain recording of the job.")
