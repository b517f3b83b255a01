"""Importing a span of time from Prometheus."""

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from comppow.cluster.prometheus.client import Prometheus, selector
from comppow.core.errors import InputError
from comppow.core.moments import parse_moment
from comppow.core.progress import Progress, quiet
from comppow.core.results.recording import PrometheusQuery
from comppow.formats.prometheus.exporters import EXPORTERS
from comppow.formats.prometheus.series import to_recording
from comppow.operations.record.storing import save_recording
from comppow.store.item import Item, Meta
from comppow.store.store import Store

_MAX_DAYS = 400


def import_history(
    store: Store,
    url: str,
    start: str,
    end: str = "now",
    *,
    labels: Sequence[str] = (),
    exporter: str | None = None,
    name: str | None = None,
    progress: Progress = quiet,
) -> Item:
    """One exporter's series become a recording: two on the same GPUs would count their energy twice."""
    if exporter is not None and exporter.lower() not in EXPORTERS:
        raise InputError(f"{exporter!r} is not an exporter that comppow reads. Use {', '.join(EXPORTERS)}.")
    start_ms, end_ms = _span(start, end)
    wanted, server = _labels(labels), Prometheus(url)
    keys = [exporter.lower()] if exporter else list(EXPORTERS)
    selectors = {key: selector(EXPORTERS[key].pattern, EXPORTERS[key].gpu, wanted) for key in keys}
    present = [key for key in keys if server.has(selectors[key], start_ms, end_ms)]
    for at, key in enumerate(present):
        recording = to_recording(EXPORTERS[key], server.samples(selectors[key], start_ms, end_ms, progress))
        if not recording.tracks:
            continue
        others = (
            f"Read the series of {EXPORTERS[key].title}. "
            f"For those of {EXPORTERS[other].title}, give --exporter {other}."
            for other in present[at + 1 :]
        )
        meta = Meta(kind="recording", name=name, sources=(server.url,), warnings=(*server.warnings, *others))
        query = PrometheusQuery(exporter=key, start=_iso(start_ms), end=_iso(end_ms), labels=dict(wanted))
        return save_recording(store, recording, meta, {"prometheus": query}, progress=progress)
    raise InputError(
        f"{server.url} has no two readings of GPU power from {' or '.join(EXPORTERS[key].title for key in keys)} "
        f"between {_iso(start_ms)} and {_iso(end_ms)}{' with those labels' if wanted else ''}. "
        "Check the times against the server's retention, which is 15 days by default."
    )


def _span(start: str, end: str) -> tuple[int, int]:
    now_s = time.time()
    start_ms, end_ms = (round(parse_moment(text, now_s) * 1000) for text in (start, end))
    if start_ms >= end_ms:
        raise InputError(f"--start ({_iso(start_ms)}) must come before --end ({_iso(end_ms)}).")
    if end_ms - start_ms > _MAX_DAYS * 86_400_000:
        raise InputError(f"The span is over {_MAX_DAYS} days, the limit. Import it in parts.")
    return start_ms, end_ms


def _labels(texts: Sequence[str]) -> Mapping[str, str]:
    labels: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.encode(errors="replace").decode().partition("=")
        if not equals or name in labels:
            raise InputError(f"Cannot use --label {text!r}. Give each label once, as in job_id=4711.")
        labels[name] = value
    return labels


def _iso(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="seconds")
