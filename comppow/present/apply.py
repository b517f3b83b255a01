"""A run under advice: what was promised, and what was achieved."""

from collections.abc import Iterator, Sequence

from comppow.core.results.apply import Achieved, Applied, Judgement
from comppow.core.text import counted
from comppow.core.units import format_joules, format_seconds
from comppow.present.blocks import Block, Command, Lead, Note, Numeric, Table, Text
from comppow.present.changes import changes_table

_JUDGEMENTS: dict[Judgement, str] = {
    "confirmed": "The saving is confirmed.",
    "short": "The run falls short of the promise.",
    "too-good": "Not confirmed: the run is so far beyond the promise that its steps cannot be the same.",
    "noisy": "Not confirmed, and not refuted: this run's steps are too few or too noisy to tell.",
}
_WHOLLY_COVERED_PCT = 98


def present(result: Applied) -> Iterator[Block]:
    """The verdict, the figures behind it, and what was held."""
    if result.dry_run:
        yield from _dry_run(result)
        return
    if result.achieved:
        yield from _proof(result, result.achieved)
    gpus = {change.gpu for change in result.changes}
    if gpus:
        ending = "restored" if result.restored else "could NOT restore"
        yield Text(f"Held {result.setting} on {counted(len(gpus), 'GPU')}, and {ending} the earlier values.")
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
    if achieved.judgement:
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
    verify = f"comppow apply {result.recommendation_id} --verify -- COMMAND"
    if achieved.per:
        against = "the default setting when the advice was measured"
        if achieved.pairs:
            against = f"the default setting in {counted(achieved.pairs, 'pair')} within this run"
        yield Note(f"Achieved is per steady {achieved.per}, against {against}.")
        if achieved.step_share_pct and achieved.step_share_pct < _WHOLLY_COVERED_PCT:
            yield Note(f"Steps took {achieved.step_share_pct:.0f}% of the time. Pauses are left out.")
        if not achieved.confirmed and not achieved.pairs and not result.env:
            yield Command("To test the setting on this very job", verify)
    elif achieved.baseline_ids:
        runs = counted(len(achieved.baseline_ids), "plain run")
        yield Note(f"Achieved is for the whole command, against {runs} of it.")
        yield Command("To tell that from noise", f"comppow compare {achieved.baseline_ids[0]} {result.id}")
    elif result.exit_status:
        yield Note(f"The command ended with status {result.exit_status}, so its run is not compared.")
    else:
        yield Note(
            "No plain run of this command is stored to compare with. `comppow record -- COMMAND` makes one."
        )


def _percent(value: float | None, interval: Sequence[float | None] | None) -> str | None:
    if value is None:
        return None
    if not interval or None in interval:
        return f"{value:z.1f}%"
    return f"{value:z.1f}% ({interval[0]:z.1f} to {interval[1]:z.1f})"
