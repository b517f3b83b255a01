"""A run under advice: what was promised, and what was achieved."""

from collections.abc import Iterator, Sequence

from msgspec import UNSET

from comppow.core.results.apply import Achieved, Applied, Judgement
from comppow.core.text import counted
from comppow.core.units import format_joules, format_seconds
from comppow.present.blocks import Block, Command, Lead, Note, Numeric, Table, Text
from comppow.present.changes import changes_table

_JUDGEMENTS: dict[Judgement, str] = {
    "confirmed": "The saving is confirmed.",
    "short": "The run falls short of the promise.",
    "too-good": "This run cannot be compared with its advice. Its steps are so much lighter that they must differ.",
    "other-steps": (
        "This run cannot be compared with its advice. It is not the command that was tested, and its steps cost "
        "far more than promised: they are other work, or the setting suits them badly."
    ),
    "noisy": "Not confirmed, and not refuted: this run's steps are too few or too noisy to tell.",
}
_UNFINISHED = "The job did not finish. Until then, its steps kept the promise."
_WHOLLY_COVERED_PCT = 98


def present(result: Applied) -> Iterator[Block]:
    """The verdict, the figures behind it, and what was held."""
    if result.dry_run:
        yield from _dry_run(result)
        return
    if result.exit_status and result.held_s is UNSET:
        yield Text(f"It ran under {result.setting}. A plain run would show whether that played a part.")
    if result.achieved:
        yield from _proof(result, result.achieved)
    gpus = {change.gpu for change in result.changes}
    if gpus:
        ending = "restored" if result.restored else "could NOT restore"
        held = f"Held {result.setting} on {counted(len(gpus), 'GPU')}"
        if result.held_s is not UNSET and result.ran_s:
            held += f" for {format_seconds(round(result.held_s))} of {format_seconds(round(result.ran_s))}"
        yield Text(f"{held}, and {ending} the earlier values.")
    else:
        yield Text(f"Ran with {counted(len(result.env), 'variable')} set, and no cap changed.")


def _dry_run(result: Applied) -> Iterator[Block]:
    yield Lead(f"Dry run for {result.workload}: {result.setting}.")
    if result.changes or not result.env:
        yield changes_table(result.changes)
    for name, value in result.env.items():
        yield Text(f"Would run with {name}={value}")


def _proof(result: Applied, achieved: Achieved) -> Iterator[Block]:
    promised = result.promised
    if achieved.confirmed and result.exit_status:
        yield Lead(_UNFINISHED)
    elif achieved.judgement:
        yield Lead(_JUDGEMENTS[achieved.judgement])
    saved = [
        "Energy saved",
        _percent(promised.energy_saving_pct, promised.saving_interval_pct),
        _percent(achieved.energy_saving_pct, achieved.saving_interval_pct),
    ]
    slowed = [
        "Slowdown",
        _percent(promised.slowdown_pct, promised.slowdown_interval_pct),
        _percent(achieved.slowdown_pct, achieved.slowdown_interval_pct),
    ]
    yield Table(["", Numeric("Promised"), Numeric("Achieved")], [saved, slowed])
    yield Note(f"Promised is for {result.workload} ({promised.basis}, {promised.origin}).")
    yield from _basis(result, achieved)
    clock = f", at {achieved.clock_mhz:.0f} MHz" if achieved.clock_mhz else ""
    cost = f"{format_joules(achieved.energy_j)} in {format_seconds(achieved.duration_s)}"
    yield Text(f"Recording {result.id}: {cost}{clock} ({achieved.origin}).")


def _basis(result: Applied, achieved: Achieved) -> Iterator[Block]:
    if achieved.pairs == 0:
        yield Note("No pair against the default was finished, so nothing is verified. It takes a longer run.")
    elif achieved.per:
        if achieved.energy_saving_pct is not None:
            yield Note(
                f"Achieved is per steady {achieved.per}, against the default setting {_when(achieved)}."
            )
        if achieved.step_share_pct and achieved.step_share_pct < _WHOLLY_COVERED_PCT:
            yield Note(f"Steps took {achieved.step_share_pct:.0f}% of the time. Pauses are left out.")
        if not achieved.confirmed and not achieved.pairs:
            line = f"comppow apply {result.recommendation_id} --verify -- COMMAND"
            if result.env:  # An environment cannot be switched within a run.
                line = "comppow advise -- COMMAND"
            yield Command("To test the setting on this very job", line)
    elif achieved.baseline_ids:
        runs = counted(len(achieved.baseline_ids), "plain run")
        yield Note(f"Achieved is for the whole command, against {runs} of it.")
        yield Command("To tell that from noise", f"comppow compare {achieved.baseline_ids[0]} {result.id}")
    elif result.exit_status:
        yield Note("A run that failed is not compared with plain runs.")
    else:
        yield Note(
            "No plain run of this command is stored to compare with. `comppow record -- COMMAND` makes one."
        )


def _when(achieved: Achieved) -> str:
    if not achieved.pairs:
        return "when the advice was measured"
    if achieved.pairs_planned and achieved.pairs < achieved.pairs_planned:
        return f"in {achieved.pairs} of {achieved.pairs_planned} planned pairs within this run"
    return f"in {counted(achieved.pairs, 'pair')} within this run"


def _percent(value: float | None, interval: Sequence[float | None] | None) -> str | None:
    if value is None:
        return None
    if not interval or None in interval:
        return f"{value:z.1f}%"
    return f"{value:z.1f}% ({interval[0]:z.1f} to {interval[1]:z.1f})"
