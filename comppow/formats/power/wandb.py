"""Weights & Biases' system metrics: a chart's CSV export, a run's `events` history, or `wandb-events.jsonl`."""

import re

from comppow.formats.prometheus.exporters import Exporter, Labels, Metric

TIMES = ("time_stamp", "wall_time", "runtime|relative_time_(process|wall)@s")
"""`_timestamp` and `_runtime`, and what a chart calls them."""

# A chart puts the run's name first, and adds `__MIN` and `__MAX` columns. In a shared run `/l:` names the node.
_TITLE = re.compile(
    r"(?:(?P<run>.*) - )?(?:system[./])?gpu\.(?P<own>process\.)?(?P<gpu>\d+)\.(?P<name>[a-z]+)(?:/l:(?P<node>.+?))?"
    r"(?<!__MIN)(?<!__MAX)",
    re.IGNORECASE,
)
_METRICS = {
    "powerWatts": "power",
    "enforcedPowerLimitWatts": "power_cap",
    "smClock": "clock",
    "memoryClock": "memory_clock",
    "temp": "temperature",
    "gpu": "compute_activity",
    "memory": "memory_activity",
}

EXPORTER = Exporter(
    title="Weights & Biases",
    gpu="gpu",
    facts={},
    # `gpu.process.0` repeats `gpu.0` while the run's own process uses that GPU.
    metrics=tuple(Metric(own + name, role) for own in ("", "process_") for name, role in _METRICS.items()),
)


def labels_of(title: str) -> Labels | None:
    """The series that a column holds, if it is a GPU's system metric."""
    match = _TITLE.fullmatch(title)
    if not match:
        return None
    name = ("process_" if match["own"] else "") + match["name"]
    return {"__name__": name, "gpu": match["gpu"], "run": match["run"] or "", "host": match["node"] or ""}
