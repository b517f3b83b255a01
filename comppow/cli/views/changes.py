"""Changes to caps: made, foreseen or from the log."""

from collections.abc import Sequence

import msgspec

from comppow.cli.output import Document, show
from comppow.core.results.changes import Change
from comppow.present.changes import changes_table


def render_changes(changes: Sequence[Document]) -> None:
    show([changes_table(msgspec.convert(changes, list[Change]))])
