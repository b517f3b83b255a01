"""A rack's caps, and what they cost."""

import shlex
from collections.abc import Iterator, Sequence

from comppow.core.results.budget import BudgetPlan, JobShare, LoadSwing, RackLoad
from comppow.core.text import counted
from comppow.core.units import format_percent, format_seconds, format_watts
from comppow.present.blocks import Block, Cell, Command, Figures, Lead, Note, Numeric, Section, Table


def present(plan: BudgetPlan) -> Iterator[Block]:
    """The outcome and how to enforce it, then the tables."""
    yield from outcome(plan)
    yield from tables(plan)


def outcome(plan: BudgetPlan) -> Iterator[Block]:
    """What the caps keep of the rack's throughput. A plan without an ID has yet to be stored."""
    budget = format_watts(plan.budget_w)
    if plan.throughput_pct is None:
        yield Lead(
            f"At {budget}, GPUs share equally, at up to {plan.equal_cap_w:g} W. "
            "Slowdown is unknown, since no job has a sweep."
        )
    else:
        yield Lead(
            f"At {budget}, these caps keep {plan.throughput_pct:.1f}% of the uncapped throughput, against "
            f"{format_percent(plan.equal_throughput_pct)} with equal caps of {plan.equal_cap_w:g} W."
        )
    if plan.id:
        yield Command("To enforce it", f"comppow export {plan.id} --to policy")
    else:
        options = ["--watts", f"{plan.budget_w:.10g}", "--objective", plan.objective]
        yield Command("To keep this plan", shlex.join(["comppow", "budget", *options, plan.sources[0]]))
    margin = plan.rack.margin
    figures = {
        "Budget": budget,
        f"Kept free as a {100 * margin:g}% margin": format_watts(margin * plan.budget_w) if margin else None,
        "Highest draw under these caps": format_watts(plan.budgeted_w),
        "Least feasible budget": format_watts(plan.least_feasible_w),
        "Gain over equal caps": format_percent(plan.gain_pct),
    }
    yield Figures(figures)
    if cut := plan.further_cut:
        yield Note(
            f"If the budget were cut to {format_watts(cut.budget_w)}, lower caps would keep "
            f"{format_percent(cut.throughput_pct)} of the uncapped throughput."
        )


def tables(plan: BudgetPlan) -> Iterator[Block]:
    """The recorded load, and each job's caps."""
    if plan.load:
        yield Section("Recorded without caps", list(_load(plan.load)))
    if plan.load and plan.load.swings:
        yield _swings(plan.load.swings)
    if plan.jobs:
        numbers = map(Numeric, ("GPUs", "Power cap", "Slowdown", "With equal caps"))
        yield Section("Jobs", [Table(["Job", *numbers, "Basis"], [_row(job) for job in plan.jobs])])


def _load(load: RackLoad) -> Iterator[Block]:
    room = "Headroom" if load.headroom_w >= 0 else "Over the budget by"
    yield Figures(
        {
            "Peak": format_watts(load.peak_w),
            "99th percentile": format_watts(load.p99_w),
            room: format_watts(abs(load.headroom_w)),
            "Room for": counted(load.more_nodes or 0, "more node"),
        }
    )
    if round(load.unrecorded_w):
        yield Note(f"That counts GPUs without a recording at their limit: {format_watts(load.unrecorded_w)}.")


def _swings(swings: Sequence[LoadSwing]) -> Section:
    titles = ("Range", "Period", "Steepest ramp", "In 0.1-20 Hz", "The caps take off", "Seen every")
    rows: list[list[Cell]] = [
        [
            swing.job or "All jobs",
            format_watts(swing.range_w),
            format_seconds(swing.period_s),
            f"{format_watts(swing.ramp_w_per_s)}/s",
            format_percent(swing.band_share_pct),
            format_watts(swing.range_cut_w),
            format_seconds(swing.step_s),
        ]
        for swing in swings
    ]
    note = "Faster swings than the readings cannot show, so the true ramp is at least this steep."
    return Section("Power swings", [Table(["Job", *map(Numeric, titles)], rows), Note(note)])


def _row(job: JobShare) -> list[Cell]:
    low_w, high_w = job.caps_w
    caps = f"{low_w:g} W" if low_w == high_w else f"{low_w:g}-{high_w:g} W"
    slowdowns = (job.slowdown_pct, job.equal_slowdown_pct)
    shown = ["unknown" if value is None else format_percent(value) for value in slowdowns]
    return [job.name, job.gpus, caps, *shown, job.basis]
