"""A recording's document, for commands that still print documents."""

from collections.abc import Sequence

import msgspec

from comppow.cli.output import Document, emit, show
from comppow.core.finding import Finding
from comppow.core.results.recording import RecordingSummary
from comppow.present.recording import findings


def render(document: Document) -> None:
    emit(msgspec.convert({**document, "warnings": ()}, RecordingSummary), False)


def render_findings(found: Sequence[Document]) -> None:
    show(findings(msgspec.convert(found, list[Finding])).blocks)
