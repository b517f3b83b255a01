"""That a job failed, which is said before its result."""

from collections.abc import Iterator

from comppow.core.results.base import Result
from comppow.core.results.recording import RecordingSummary
from comppow.core.units import format_seconds
from comppow.present.blocks import Block, Lead, Text


def job_failure(status: int | None, ran_s: float | None) -> Iterator[Block]:
    """Nothing for a job that succeeded, or that comppow stopped. `ran_s` is None where it is not known."""
    if status:
        after = f" after {format_seconds(round(ran_s) or ran_s)}" if ran_s else ""
        yield Lead(f"The job exited with status {status}{after}. See its output above.")


def past_failure(result: Result) -> Iterator[Block]:
    """The same of a recording that is opened later, when the job's output is gone."""
    if isinstance(result, RecordingSummary) and result.exit_status:
        yield Text(f"The job exited with status {result.exit_status}, so this may be only part of its work.")
