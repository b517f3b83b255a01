"""Importing a span of time from Prometheus."""

import re
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from comppow.cluster.prometheus.client import Prometheus, selector
from comppow.core.errors import InputError
from comppow.core.progress import Progress, quiet
from comppow.core.results.recording import PrometheusQuery
from comppow.core.units import parse_seconds
from comppow.formats.prometheus.exporters import EXPORTERS
from comppow.formats.prometheus.series import to_recording
from comppow.operations.record.storing import save_recording
from comppow.store.item import Item, Meta
from comppow.store.store import Store

_MAX_DAYS = 400
_LAST_S = 2**32
_TIME_FORMS = (
    "Give 2025-03-01T14:00 (local, unless it ends in Z or +01:00), Unix seconds, or 2h for that long ago."
)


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


def parse_moment(text: str, now_s: float) -> float:
    """Unix seconds. Grafana's `now-6h` and its milliseconds are read too."""
    text = text.strip()
    if text.lower() == "now":
        return now_s
    if re.fullmatch(r"[0-9]{9,13}(\.[0-9]*)?", text):
        moment_s = float(text) / (1000 if float(text) > 1e11 else 1)
    elif match := re.fullmatch(r"(?:now)?-?([0-9]+(?:\.[0-9]+)? ?(?:s|m|min|h|d))(?: ago)?", text):
        moment_s = now_s - parse_seconds(match[1])
    else:
        moment_s = _dated(text)
    if not 0 <= moment_s < _LAST_S:
        raise InputError(f"The time {text[:100]!r} is out of range. {_TIME_FORMS}")
    return moment_s


def _dated(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
        moment_s, other_s = moment.timestamp(), moment.replace(fold=1).timestamp()
    except (ValueError, OverflowError) as error:
        raise InputError(f"Cannot read the time {text[:100]!r}. {_TIME_FORMS}") from error
    if moment_s != other_s:
        raise InputError(f"The clocks changed at {text}, so it needs a zone such as Z or +01:00.")
    return moment_s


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
