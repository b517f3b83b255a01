"""Where the metrics endpoint listens."""

from collections.abc import Iterator

from comppow.core.results.metrics import MetricsEndpoint
from comppow.core.text import counted
from comppow.present.blocks import Block, Lead


def present(endpoint: MetricsEndpoint) -> Iterator[Block]:
    """One line, with the address to scrape."""
    gpus = counted(len(endpoint.gpus), "GPU")
    yield Lead(f"Serving {gpus} ({endpoint.origin}) at {endpoint.url}. Ctrl-C ends it.")
