"""Results that no longer describe the machine: baselines that moved, and drivers that changed."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from comppow.core.gpu import Gpu
from comppow.store.ledger import Baseline, Run

_REMEMBERED_RUNS = 5
"""A lasting change becomes the norm once it fills most of these."""


class Step(NamedTuple):
    run: Run
    baseline: Baseline
    flag: str | None


def trends(runs: Sequence[Run]) -> dict[tuple[str, str], list[Step]]:
    """By workload and GPU, from one plan's runs, oldest first. A GPU is compared with its own past alone."""
    found: dict[tuple[str, str], list[Step]] = {}
    for run in runs:
        for baseline in run.baselines:
            steps = found.setdefault((baseline.workload, baseline.gpu), [])
            earlier = [step.baseline for step in steps[-_REMEMBERED_RUNS:]]
            steps.append(Step(run, baseline, _drift(baseline, earlier, run.drift)))
    return found


def _drift(now: Baseline, earlier: Sequence[Baseline], tolerance: float) -> str | None:
    if not earlier:
        return None
    changes = {
        "time": now.time_s / median(each.time_s for each in earlier) - 1,
        "energy": now.energy_j / median(each.energy_j for each in earlier) - 1,
    }
    moved = [f"{name} {change:+.1%}" for name, change in changes.items() if abs(change) > tolerance]
    return f"{now.workload} on {now.gpu} drifted: {', '.join(moved)} against earlier runs." if moved else None


class Versions:
    """The driver and firmware that each GPU was last seen with."""

    def __init__(self, sightings: Iterable[tuple[int, Sequence[Gpu]]]) -> None:
        """A sighting is a time in nanoseconds, and the GPUs as they were then."""
        self._newest: dict[tuple[str | None, ...], str] = {}
        for _, gpus in sorted(sightings, key=lambda sighting: sighting[0]):
            self._newest |= {key: version for gpu in gpus for key, version in _versions(gpu)}

    def changes_since(self, gpus: Sequence[Gpu]) -> list[str]:
        flags = (
            f"Predates a {key[0]} change on {gpu.host}: {version} then, {self._newest[key]} now."
            for gpu in gpus
            for key, version in _versions(gpu)
            if self._newest.get(key, version) != version
        )
        return list(dict.fromkeys(flags))


def _versions(gpu: Gpu) -> Iterator[tuple[tuple[str | None, ...], str]]:
    if gpu.host and gpu.driver:
        yield ("driver", gpu.host, gpu.vendor), gpu.driver
    if gpu.host and gpu.firmware:
        yield ("firmware", gpu.host, gpu.pci or gpu.id), gpu.firmware
