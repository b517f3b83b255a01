"""The end of a command that changed a job's clocks."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from comppow.cli.output import emit, heading, note
from comppow.cli.views.steering import render_result

if TYPE_CHECKING:
    from comppow.operations.record.job import Outcome


def finish(outcome: Outcome, as_json: bool) -> NoReturn:
    """Print the recording as JSON, or what its clocks did, and exit with the job's status."""
    document = outcome.document()
    with suppress(OSError):
        print(flush=True)  # The job may have left its last line open.
        if as_json:
            emit(document, as_json)
        else:
            for warning in document["warnings"]:
                note(f"Warning: {warning}")
            if outcome.item:
                heading(document)
                render_result(document)
    sys.exit(outcome.status)
