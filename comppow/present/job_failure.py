"""That a job failed, which every command that ran one says before its result."""

from collections.abc import Iterator

from comppow.core.units import format_seconds
from comppow.present.blocks import Block, Lead


def job_failure(status: int | None, ran_s: float | None) -> Iterator[Block]:
    """Nothing for a job that succeeded, or that comppow stopped. `ran_s` is None where it is not known."""
    if status:
        after = f" after {format_seconds(round(ran_s) or ran_s)}" if ran_s else ""
        yield Lead(f"The job exited with status {status}{after}. See its output above.")
