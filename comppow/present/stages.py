"""A clock for each stage of an iteration."""

from collections.abc import Iterator

from comppow.core.results.stages import Stage, StagePlan
from comppow.core.text import counted, shortened
from comppow.core.units import format_clock_cap, format_seconds
from comppow.present.blocks import Block, Cell, Command, Figures, Lead, Note, Numeric, Section, Table

_LISTED_STAGES = 50
_NAME_WIDTH = 80


def present(plan: StagePlan) -> Iterator[Block]:
    """What the plan gains and how to run it, then its stages."""
    yield from outcome(plan)
    yield stages(plan)


def outcome(plan: StagePlan) -> Iterator[Block]:
    """Whether switching pays, and the command that applies the plan."""
    yield Lead(plan.reason)
    line = f"comppow stages {plan.id} -- COMMAND"
    if plan.switching:
        example = f"with comppow_marks.mark({plan.switches[0].region!r}):"
        yield Command(f"Mark each stage in the job, as in `{example}`, and run", line)
    elif plan.static.clock_mhz:
        yield Command("To apply it", line)
    yield Figures(
        {
            "One iteration": f"{format_seconds(plan.iteration_s)}, {counted(plan.operators, 'operator')}",
            "A switch takes": f"{format_seconds(plan.switch_s)} ({plan.switch_origin})",
        }
    )


def stages(plan: StagePlan) -> Section:
    """The stages in order, and how their clocks were found."""
    columns: list[str | Numeric] = [
        "Stage",
        Numeric("Start"),
        Numeric("Length"),
        "Mostly",
        "Follows the clock",
        Numeric("Clock cap"),
    ]
    blocks: list[Block] = [Table(columns, [_row(stage) for stage in plan.stages[:_LISTED_STAGES]])]
    if len(plan.stages) > _LISTED_STAGES:
        blocks.append(Note(f"`comppow show {plan.id} --json` lists all {len(plan.stages):,}."))
    note = f"Predicted from the sweeps, by {_method(plan)}."
    if round(plan.margin_pct, 2):
        note += f" {plan.margin_pct:.2f} points of the {plan.max_slowdown_pct:g}% budget are left for error."
    return Section("Stages", [*blocks, Note(note)])


def _row(stage: Stage) -> list[Cell]:
    return [
        stage.name,
        format_seconds(stage.start_s),
        format_seconds(stage.time_s),
        shortened(stage.mostly, _NAME_WIDTH),
        "yes" if stage.sensitive else "no",
        format_clock_cap(stage.clock_mhz),
    ]


def _method(plan: StagePlan) -> str:
    if plan.thermal:
        return f"a genetic search with {plan.thermal.leakage_w_per_c:.2g} W of leakage per degree"
    if plan.method == "exact":
        return "exact dynamic programming"
    return f"dynamic programming, within {max(plan.gap_pct or 0, 0.001):.2g}% of the least energy"
