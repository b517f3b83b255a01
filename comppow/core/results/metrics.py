"""The result of `comppow metrics serve`."""

from comppow.core.origin import Origin
from comppow.core.results.base import Result


class MetricsEndpoint(Result, frozen=True, kw_only=True, tag="metrics"):
    """Where a node's power is served to Prometheus."""

    url: str
    gpus: tuple[str, ...]
    origin: Origin
