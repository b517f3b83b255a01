"""Recommendations: the setting to use, how to apply it, and why."""

import shlex
from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec import UnsetType

from comppow.core.goal import Goal
from comppow.core.partition import comm_environment
from comppow.core.recommendation import Recommendation
from comppow.core.results.recommendation import Advising, Recommendations
from comppow.core.sweep import Choice
from comppow.core.text import counted
from comppow.core.units import format_percent
from comppow.present.blocks import Block, Cell, Command, Figures, Lead, Note, Numeric, Section, Table, Text
from comppow.present.sweep import MOST_LISTED

_MOST_IN_DETAIL = 4
"""More workloads than this get a table and their caveats, with no section each."""
_MOST_NAMED = 3


def present(result: Recommendations) -> Iterator[Block]:
    """What to do, the lines that do it, and the evidence."""
    found = result.recommendations
    changes = sum(each.change for each in found)
    if len(found) == 1:
        yield from verdict(found[0])
    elif changes:
        yield Lead(f"Give each workload its own setting: {changes:,} of {len(found):,} gain.")
    elif any(each.outcome == "inconclusive" for each in found):
        yield Lead("Inconclusive: no workload was shown to gain, and not all were shown not to.")
    else:
        yield Lead("Change nothing: no workload gains from a setting.")
    if changes:
        which = f"{result.id} --workload NAME" if len(found) > 1 else result.id
        yield Command("To use it", f"comppow apply {which} -- COMMAND\ncomppow export {which} --to shell")
    yield from evidence(result)
    if result.origin == "simulated":
        yield Note("These figures are simulated. They show the method, and say nothing about real hardware.")


def verdict(advice: Recommendation) -> Iterator[Block]:
    """One workload's result: the setting and its reason, or why there is none."""
    if advice.change:
        yield Lead(f"Run with {advice.choice}.")
        yield Text(advice.reason)
    else:
        yield Lead(advice.explanation)


def evidence(result: Advising) -> Iterator[Block]:
    """All that follows the verdict: one workload in detail, or a table of several."""
    found = result.recommendations
    if len(found) == 1:
        yield from details(found[0], result.vendor, goal_in_words(result.goal))
        return
    yield Figures(
        {"Goal": goal_in_words(result.goal), f"Mean saving over {len(found):,} workloads": mean_saving(found)}
    )
    yield overview(found[:MOST_LISTED])
    if len(found) > MOST_LISTED:
        yield Note(f"... and {counted(len(found) - MOST_LISTED, 'more workload')}; --json lists them all.")
    if len(found) > _MOST_IN_DETAIL:
        yield from _shared_caveats(found[:MOST_LISTED])
        return
    for each in found:
        yield Section(each.workload, [Text(each.explanation), *_background(each, result.vendor)])


def details(advice: Recommendation, vendor: str | None, goal: str | None = None) -> Iterator[Block]:
    """What one workload's reason leaves out: how sure its figures are, caveats, and the other knobs."""
    width = "range" if advice.basis == "predicted" else "95% interval"
    figures = {"Workload": _name(advice), "Goal": goal}
    if advice.change:
        figures[f"Saving, {width}"] = _interval(advice.saving_interval_pct)
        figures[f"Slowdown, {width}"] = _interval(advice.slowdown_interval_pct)
        figures |= _accounts(advice)
    if advice.outcome != "inconclusive":
        figures["Basis"] = f"{advice.basis}, {counted(advice.points_measured, 'setting')}"
    yield Figures(figures)
    yield from _background(advice, vendor)


def overview(found: Sequence[Recommendation]) -> Table:
    """One row for each workload."""
    accounts = [_accounts(each) for each in found]
    extra = [title for title in accounts[0] if any(each[title] for each in accounts)]
    several_models = len({each.device for each in found}) > 1
    rows: list[list[Cell]] = [
        [
            _name(each) if several_models else each.workload,
            pick_label(each),
            format_percent(each.energy_saving_pct, each.saving_interval_pct),
            format_percent(each.slowdown_pct, each.slowdown_interval_pct),
            *(own[title] for title in extra),
            None if each.outcome == "inconclusive" else each.basis,
            each.points_measured,
        ]
        for each, own in zip(found, accounts, strict=True)
    ]
    numbers = map(Numeric, ["Energy saving", "Slowdown", *extra])
    return Table(["Workload", "Setting", *numbers, "Basis", Numeric("Points")], rows)


def pick_label(advice: Recommendation) -> str:
    """The pick in a few words."""
    if advice.change:
        return str(advice.choice)
    return "inconclusive" if advice.outcome == "inconclusive" else "change nothing"


def mean_saving(found: Sequence[Recommendation]) -> str:
    """The saving of several workloads, each weighted alike."""
    return f"{fmean(each.energy_saving_pct for each in found):.2f}%"


def _name(advice: Recommendation) -> str:
    return f"{advice.workload} on {advice.device}" if advice.device else advice.workload


def goal_in_words(goal: Goal | UnsetType) -> str | None:
    """What the picks serve, with the host's power where that counts."""
    if not goal:
        return None
    return f"{goal}, counting {goal.host_power_w:g} W for the host" if goal.host_power_w else str(goal)


def _interval(ends_pct: tuple[float, float] | None) -> str | None:
    return ends_pct and " to ".join(map(format_percent, ends_pct))


def _accounts(advice: Recommendation) -> dict[str, str | None]:
    """The figures that a host's power or a price adds."""
    money = advice.money_saved_per_gpu_hour
    return {
        "GPU alone": None if advice.gpu_saving_pct is None else format_percent(advice.gpu_saving_pct),
        "Cost saving": None if advice.cost_saving_pct is None else format_percent(advice.cost_saving_pct),
        "Saved per GPU-hour": None if money is None else f"{money:.4f}",
    }


def _background(advice: Recommendation, vendor: str | None) -> Iterator[Block]:
    yield from map(Note, advice.notes)
    if advice.affinity:
        shares = [f"{part.upper()} {share:.0%}" for part, share in (advice.affinity.shares or {}).items()]
        source = f"{advice.affinity.source}: {', '.join(shares)}" if shares else advice.affinity.source
        jostling = "" if advice.jostling is None else f" Jostling: {advice.jostling:.2f}."
        yield Note(f"Affinity: {advice.affinity.component.upper()} ({source}).{jostling}")
    gain = advice.partition_gain
    if gain:
        yield Note(
            f"{gain.comm_cus} CUs alone save {gain.total_pct:.1f}% of the time: "
            f"{gain.freed_cus_pct:.1f}% from freed CUs (seen at {gain.unthrottled_clock_mhz:g} MHz) "
            f"and {gain.freed_power_pct:.1f}% from freed power."
        )
    if len(advice.alternatives) > 1:
        yield Section("The best of each knob", [_alternatives(advice)])
    comm_cus = advice.setting.comm_cus
    env = {**(comm_environment(comm_cus, vendor or "amd") if comm_cus else {}), **advice.env}
    if env and advice.change:
        assignments = (shlex.quote(f"{name}={value}") for name, value in env.items())
        yield Command("For the job's environment", f"export {' '.join(assignments)}")


def _alternatives(advice: Recommendation) -> Table:
    rows = [
        [
            each.knobs,
            str(Choice(each.setting, tuple(each.env.items()))),
            format_percent(each.energy_saving_pct),
            format_percent(each.slowdown_pct),
            each.objection or "",
        ]
        for each in advice.alternatives
    ]
    return Table(["Knobs", "Best measured", Numeric("Energy saving"), Numeric("Slowdown"), "Objection"], rows)


def _shared_caveats(found: Sequence[Recommendation]) -> Iterator[Block]:
    """Each caveat once, after the workloads that it concerns."""
    concerned: dict[str, list[str]] = {}
    for each in found:
        for line in each.notes if each.change else (each.explanation, *each.notes):
            concerned.setdefault(line, []).append(each.workload)
    for line, names in concerned.items():
        others = f" and {counted(len(names) - _MOST_NAMED, 'other')}" if len(names) > _MOST_NAMED else ""
        yield Note(f"{', '.join(names[:_MOST_NAMED])}{others}: {line}")
