"""The start and the end of a command that recorded a job."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from comppow.cli.output import emit, warn

if TYPE_CHECKING:
    from comppow.operations.record.job import Outcome
    from comppow.store.store import Store


def lead_or_follow(store: Store, command: Sequence[str], device: str | None) -> None:
    """Return in the process that leads the job. One that was started beside it serves it, and exits."""
    from comppow.operations.record.nodes import follow

    status = follow(store, command, device)
    if status is not None:
        sys.exit(status)


def print_outcome(outcome: Outcome, as_json: bool) -> None:
    """Print a recording. Where none was stored, words have only its warnings to give."""
    if as_json or outcome.item:
        emit(outcome.result(), as_json)
    else:
        warn(outcome.warnings)


def finish(outcome: Outcome, as_json: bool) -> NoReturn:
    """Print the recording, and exit with the job's status."""
    with suppress(OSError):
        print(flush=True)  # The job may have left its last line open.
        print_outcome(outcome, as_json)
    sys.exit(outcome.status)
