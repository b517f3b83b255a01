"""The tour's profiles and advice."""

from collections.abc import Iterator

from comppow.core.results.demo import Demo
from comppow.present.blocks import Block, Lead, Section, Text
from comppow.present.profile import kernel_table
from comppow.present.recommendation import overview


def present(demo: Demo) -> Iterator[Block]:
    """Where each workload's power goes, and the setting that it should run with."""
    yield Lead("A simulated MI300X. These figures show the method, and say nothing about real hardware.")
    yield Section("Where the power goes", [kernel_table(demo.kernels)])
    reasons = [Text(f"{each.workload}: {each.explanation}") for each in demo.recommendations]
    yield Section("What saves energy", [overview(demo.recommendations), *reasons])
    yield Text(f"All of it is stored in {demo.store}. `comppow list` lists it, and `comppow serve` shows it.")
