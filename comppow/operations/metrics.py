"""Serving a node's power to Prometheus."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

from prometheus_client import CollectorRegistry, start_http_server

from comppow.cluster.prometheus.exposition import NodeCollector
from comppow.cluster.prometheus.meter import Meter
from comppow.core.errors import InputError
from comppow.core.results.metrics import MetricsEndpoint
from comppow.devices.batches import batched
from comppow.devices.factory import Node, open_node
from comppow.devices.interfaces import VirtualClock

_PERIOD_S = 0.2


def serve_metrics(
    *, device: str | None, host: str, port: int, ready: Callable[[MetricsEndpoint], None]
) -> None:
    """Serve until the process is told to end. It needs no privilege."""
    node = open_node(device)
    with ExitStack() as stack:
        sensors = [batched(each.open_sensor()) for each in node.devices]
        meters = [Meter(gpu, sensor) for gpu, sensor in zip(node.gpus, sensors, strict=True)]
        registry = CollectorRegistry()
        registry.register(NodeCollector(meters))
        try:
            server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(
                f"Cannot listen on {host}, port {port}: {cause}. Give another --port or --host."
            ) from error
        stack.callback(server.server_close)
        stack.callback(server.shutdown)
        ended = threading.Event()
        stack.callback(ended.set)
        # A thread for each GPU, so that one whose driver hangs shows its age and stalls no other.
        for meter in meters:
            threading.Thread(target=_follow, args=(node, meter, ended), daemon=True).start()
        notes = [f"GPU {each.gpu.id}: {text}" for each in meters for text in each.snapshot.sensor.notes]
        address = f"[{host}]" if ":" in host else host
        ready(
            MetricsEndpoint(
                url=f"http://{address}:{server.server_port}/metrics",
                gpus=tuple(gpu.id for gpu in node.gpus),
                origin=node.origin,
                warnings=tuple(notes),
            )
        )
        ended.wait()


def _follow(node: Node, meter: Meter, ended: threading.Event) -> None:
    meter.update()
    while not ended.wait(_PERIOD_S):
        if isinstance(node.clock, VirtualClock):
            node.clock.sleep(_PERIOD_S)
        meter.update()
