"""For the demo's view, until it renders `present.recommendation` itself."""

import msgspec

from comppow.cli.output import Document, emit, show
from comppow.core.results.recommendation import Recommendations
from comppow.present.recommendation import evidence


def render(document: Document) -> None:
    emit(msgspec.convert({**document, "warnings": ()}, Recommendations), False)


def render_recommendations(document: Document) -> None:
    show(evidence(msgspec.convert({"recommendations": document["recommendations"]}, Recommendations)))
