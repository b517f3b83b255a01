"""Whether good component counters are kept and bad sensors are caught, on the rigs.

python -m benchmarks.trust [recordings|validation]
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from comppow.collect.sampler.capture import capture
from comppow.devices.factory import Node, open_node
from comppow.operations.doctor.validation import validate
from comppow.store.store import Store
from tests.rigs.emulated_node import emulated_node, make_reads_costly
from tests.rigs.virtual_cards import amd_card, nvidia_card

RECORDINGS = 100
CARDS: dict[str, Callable[..., Node]] = {
    "AMD, sound": amd_card,
    "AMD, XCD and HBM swapped": partial(amd_card, spoil=lambda parts: parts[::-1]),
    "AMD, IOD and HBM swapped": partial(amd_card, spoil=lambda parts: [parts[0], parts[2], parts[1]]),
    "AMD, HBM frozen": partial(amd_card, spoil=lambda parts: [*parts[:2], 1e5]),
    "AMD, XCD 10% high": partial(amd_card, spoil=lambda parts: [1.1 * parts[0], *parts[1:]]),
    "AMD, every counter 15% low": partial(amd_card, scale=0.85),
    "AMD, a limit that does nothing": partial(amd_card, deaf=True),
    "NVIDIA, sound": nvidia_card,
    "NVIDIA, total and memory swapped": partial(
        nvidia_card, spoil=lambda now: {"instant_w": now["memory_w"], "memory_w": now["instant_w"]}
    ),
    "NVIDIA, memory frozen": partial(nvidia_card, spoil=lambda now: {"memory_w": 60}),
    "NVIDIA, memory a tenth": partial(nvidia_card, spoil=lambda now: {"memory_w": now["memory_w"] // 10}),
    "NVIDIA, counter frozen": partial(nvidia_card, spoil=lambda now: {"energy_mj": 5_000_000_000}),
    "NVIDIA, a lock that does nothing": partial(nvidia_card, deaf=True),
}


@contextmanager
def _isolated() -> Iterator[tuple[Path, pytest.MonkeyPatch]]:
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as monkeypatch:
        for name in ("SYSFS", "JOURNAL", "SITE"):
            monkeypatch.setenv(f"COMPPOW_{name}", f"{folder}/{name}")
        monkeypatch.setattr(os, "geteuid", lambda: 0)
        yield Path(folder), monkeypatch


def recordings() -> None:
    """Start the sampler again and again on a node in real time, under bursts of 150 ms."""
    with _isolated() as (folder, monkeypatch), emulated_node(folder / "SYSFS", 1) as emulated:
        make_reads_costly(monkeypatch)
        emulated.work(["gemm:16384x16384x16384", 12], 0.23)
        kept = 0
        for _ in range(RECORDINGS):
            node = open_node("amd:0")
            with capture(node, 100) as sampling:
                node.clock.sleep(0.1)
                samples = sampling.tracks()[0].samples
            kept += samples is not None and "xcd_j" in samples and bool(samples["xcd_j"].notna().all())
    print(f"{kept} of {RECORDINGS} recordings kept their components")


def validation() -> None:
    """Validate each card, with a cap, through the vendor's own interface in virtual time."""
    for name, card in CARDS.items():
        with _isolated() as (folder, monkeypatch):
            node = card(folder, monkeypatch)
            start_ns = node.clock.now_ns()
            result = validate(
                Store(folder / "store"), node, report=folder / "bundle.gz", try_cap=True
            ).validation
        assert result
        print(f"{name}: {result.verdict} after {(node.clock.now_ns() - start_ns) / 1e9:.0f} s", flush=True)
        for check in result.checks:
            if check.outcome != "pass":
                print(f"    {check.name}, {check.outcome}: {check.reason}")


def main() -> None:
    for part in (recordings, validation):
        if sys.argv[1:] in ([], [part.__name__]):
            part()


if __name__ == "__main__":
    main()
