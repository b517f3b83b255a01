"""A clock and a cut, beside the FLOPs model's."""

from collections.abc import Iterator

from comppow.core.results.offload import OffloadChoice, OffloadPlan
from comppow.core.units import format_clock_cap, format_joules, format_seconds
from comppow.present.blocks import Block, Cell, Figures, Lead, Note, Numeric, Section, Table, Text


def present(plan: OffloadPlan) -> Iterator[Block]:
    """The choice, its bounds, and its rivals."""
    choice = plan.choice
    yield Lead(f"Run {plan.headline} ({choice.basis}).")
    if choice.first_server_block:
        yield Text(f"The server takes over at block {choice.device_blocks + 1}, {choice.first_server_block}.")
    yield Figures(
        {"Deadline": format_seconds(plan.deadline_s), "Most energy": format_joules(plan.max_energy_j)}
    )
    choices = {
        "From the sweeps": choice,
        "From FLOPs": plan.flops_choice,
        "Default, all on the device": plan.default,
    }
    titles = ("Clock cap", "On the device", "Upload", "Server", "Time", "Device energy")
    rows = [_row(title, each, len(plan.blocks)) for title, each in choices.items() if each]
    yield Section("Choices", [Table(["Choice", *map(Numeric, titles)], rows), *_flops_notes(plan)])


def _row(title: str, choice: OffloadChoice, blocks: int) -> list[Cell]:
    if not choice.meets_goal:
        title += " (over the bound)"
    remote: list[Cell] = [None, None]
    if choice.device_blocks < blocks:
        remote = [format_seconds(choice.upload_s), format_seconds(choice.server_s)]
    return [
        title,
        format_clock_cap(choice.clock_mhz),
        f"{choice.device_blocks} of {blocks}",
        *remote,
        format_seconds(choice.time_s),
        format_joules(choice.energy_j),
    ]


def _flops_notes(plan: OffloadPlan) -> Iterator[Note]:
    if plan.flops_choice:
        expected = format_seconds(plan.flops_choice.expected_time_s or None)
        yield Note(f"The FLOPs model expects its own choice to take {expected}.")
    else:
        yield Note("The FLOPs model finds no choice within the bound.")
    if not plan.flops_counted:
        yield Note("Not every block has `flops`, so each block's time at the default clock stands for them.")
