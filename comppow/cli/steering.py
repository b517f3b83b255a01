"""The start and the end of a command that recorded a job."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from comppow.cli.output import after_job, emit, warn
from comppow.core.results.recording import RecordingSummary

if TYPE_CHECKING:
    from comppow.operations.record.job import Outcome
    from comppow.store.store import Store


def lead_or_follow(store: Store, command: Sequence[str], device: str | None) -> None:
    """Return in the process that leads the job. One that was started beside it serves it, and exits."""
    from comppow.operations.record.nodes import follow

    status = follow(store, command, device)
    if status is not None:
        sys.exit(status)


def print_outcome(outcome: Outcome, as_json: bool, *, ran_job: bool = True, whole: bool = True) -> None:
    """Print a recording, which is `whole` if it lasted as long as its job.

    Where none was stored, words have only the job's failure and the warnings to give.
    """
    result = outcome.result()
    if ran_job and (as_json or outcome.item or outcome.status):
        ran_s = result.duration_s if whole and isinstance(result, RecordingSummary) else None
        after_job(outcome.status, ran_s, as_json)
    if as_json or outcome.item:
        emit(result, as_json)
    else:
        warn(outcome.warnings)


def finish(outcome: Outcome, as_json: bool) -> NoReturn:
    """Print the recording, and exit with the job's status."""
    with suppress(OSError):
        print_outcome(outcome, as_json)
    sys.exit(outcome.status)
