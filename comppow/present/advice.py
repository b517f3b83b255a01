"""Advice: the action, the line that takes it, and then the evidence."""

from collections.abc import Iterator

from comppow.core.results.advice import Advice, Work
from comppow.core.units import format_joules, format_percent
from comppow.present import recommendation, recording
from comppow.present.blocks import Block, Cell, Command, Figures, Lead, Note, Numeric, Section, Table, Text

_JOULES = {"joules_per_step": "Energy per step", "joules_per_token": "Energy per token"}
_SOURCES = {
    "marks": "the job's marks",
    "optimizer": "its optimizer's steps",
    "output": "what it reported",
    "power": "what repeats in its power",
}


def present(result: Advice) -> Iterator[Block]:
    """The action once, then the settings that were tested, other findings, and what work costs."""
    yield from action(result)
    if result.recommendations:
        yield from recommendation.evidence(result)
    yield from remainder(result)


def action(result: Advice) -> Iterator[Block]:
    """What to do, what it gives, and the line to paste."""
    chosen, found = result.action, result.recommendations
    yield Lead(chosen.summary)
    if len(found) == 1 and found[0].explanation != chosen.summary:
        yield Text(found[0].explanation)
    if chosen.energy_saving_pct or any(each.change for each in found):
        yield Command("To do it", chosen.command)
    elif result.next_measurement or chosen.finding is not None:
        yield Command("Next", chosen.command)
    if chosen.basis == "observed":
        saving = "not known until it is tested"
        if chosen.energy_saving_pct is not None:
            saving = f"{format_percent(chosen.energy_saving_pct)} of the energy"
        yield Figures({"Saving": saving, "Basis": f"observed ({chosen.evidence})"})
    elif any(each.change for each in found) and not result.command:
        yield Note("The saving is that of what was swept, which may not be a whole job.")


def remainder(result: Advice) -> Iterator[Block]:
    """The findings that the action does not state, the cost of work, and what else to measure."""
    stated = None if result.action.finding is None else result.findings[result.action.finding].kind
    others = [each for each in result.findings if each.kind != stated]
    if others:
        title = "Findings" if result.action.finding is None else "Other findings"
        yield Section(title, recording.findings(others).blocks)
    if result.work:
        yield from _work(result.work)
    following = result.next_measurement
    if following and following.command != result.action.command:
        yield Section("What to measure next", [Command(following.purpose.rstrip("."), following.command)])


def _work(work: Work) -> Iterator[Block]:
    sides = {"Default": work.default}
    if work.advised:
        sides["Advised"] = work.advised
    names = [name for name, value in work.default.items() if value is not None]
    titles = dict(_JOULES)
    if "duration" in names:  # Only a server's load reports one.
        titles["joules_per_step"] = "Energy per request"
    rows: list[list[Cell]] = [
        [titles.get(name, name), *(_figure(name, side.get(name)) for side in sides.values())]
        for name in sorted(names, key=lambda name: (name not in _JOULES, name))
    ]
    if rows:
        yield Table(["All GPUs", *map(Numeric, sides)], rows)
    sources = dict.fromkeys(_SOURCES.get(each, each) for each in work.counted_from.values())
    if sources:
        yield Note(f"Work was counted from {' and '.join(sources)}.")


def _figure(name: str, value: float | None) -> str | None:
    if value is None:
        return None
    return format_joules(value) if name in _JOULES else f"{value:.5g}"
