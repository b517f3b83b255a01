"""Importing kernel traces and drawing long recordings: `python -m benchmarks.traces`."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers import python_with

RUNS = 4
LARGE_BYTES = 10**9

PEER = """
import sys
from hta.trace_analysis import TraceAnalysis
TraceAnalysis(trace_dir=sys.argv[1]).get_comm_comp_overlap(visualize=False)
"""

ZOOM = """
import sys, time
import numpy as np, pandas as pd
from benchmarks.peers import python_with
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.operations.record.storing import save_recording
from comppow.operations.browse.series import track_series
from comppow.store.item import Meta
from comppow.store.recordings import LazyTracks
from comppow.store.store import Store

def track(index):
    noise = np.random.default_rng(index).uniform(0.1, 0.3, (4, 3_600_000))
    samples = pd.DataFrame(dict(zip(("total_j", "xcd_j", "iod_j", "hbm_j"), noise.cumsum(axis=1))))
    samples = samples.assign(time_ns=np.arange(3_600_000) * 10**6, clock_mhz=7000 * noise[0])
    return Track(gpu=Gpu(id=str(index)), samples=samples)

item = save_recording(Store(sys.argv[1]), Recording(tracks=LazyTracks(8, track)), Meta(kind="recording"))
for span_s in (3600, 600, 45, 30, 1):
    began, used = time.perf_counter(), time.process_time()
    for index in range(8):
        track_series(item, index, 0, span_s * 10**9)
    wall_ms, cpu_ms = 1000 * (time.perf_counter() - began), 1000 * (time.process_time() - used)
    print(f"  {span_s:>5} s of all 8 GPUs: {wall_ms:.0f} ms ({cpu_ms:.0f} ms of CPU)")
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s ({self.cpu_s:.2f} s of CPU), {self.peak_mb:.0f} MB"


def cost_of(command: Sequence[str | Path]) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} ended with status {process.returncode}")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def importing(trace: Path, scratch: Path) -> list[str | Path]:
    return [sys.executable, "-m", "comppow", "import", trace, "--store", scratch / "store"]


def against_peer(trace: Path, scratch: Path) -> None:
    commands = {"comppow import": importing(trace, scratch)}
    peer = python_with("hta", "HolisticTraceAnalysis==0.5.0", "pandas<3")
    (scratch / "ranks").mkdir()
    shutil.copy(trace, scratch / "ranks")
    commands["HolisticTraceAnalysis"] = [peer, "-c", PEER, scratch / "ranks"]
    rounds = [[cost_of(command) for command in commands.values()] for _ in range(RUNS)]
    best = [min(costs) for costs in zip(*rounds, strict=True)]
    print(f"{trace.name} (real data), whole process, best of {RUNS}:")
    for name, cost in zip(commands, best, strict=True):
        print(f"  {name}: {cost}")
    speed, cpu, memory = (theirs / ours for ours, theirs in zip(*best, strict=True))
    print(f"  {speed:.1f} times as fast ({cpu:.1f} by CPU time), in {1 / memory:.0%} of the memory")


def repeated(trace: Path) -> Iterator[str]:
    """A real trace's events over and over. Memory does not depend on their times being distinct."""
    with gzip.open(trace, "rt") as file:
        text = file.read()
    events = text[text.index("[", text.index('"traceEvents"')) + 1 : text.rindex("]")]
    while True:
        yield events


def kernels_only() -> Iterator[str]:
    """The worst case: every event is a kernel, and a short one to write."""
    for first in range(0, 10**9, 10_000):
        yield ",".join(
            f'{{"ph":"X","cat":"kernel","name":"gemm_{at % 500}","pid":0,"tid":7,"ts":{10 * at + 1},"dur":8,'
            f'"args":{{"External id":{at},"device":0,"stream":7,"correlation":{at},'
            f'"grid":[64,1,1],"block":[256,1,1]}}}}'
            for at in range(first, first + 10_000)
        )


def large(title: str, pieces: Iterator[str], scratch: Path) -> None:
    path = scratch / "large.json"
    with path.open("w") as file:
        file.write('{"traceEvents":[' + next(pieces))
        while file.tell() < LARGE_BYTES:
            file.write("," + next(pieces))
        file.write("]}")
    cost = cost_of(importing(path, scratch))
    newest = max((scratch / "store").glob("*/meta.json"), key=lambda meta: meta.stat().st_mtime)
    print(
        f"{title}: {path.stat().st_size / 1e9:.2f} GB, {json.loads(newest.read_text())['headline']}\n  {cost}"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # Both tools run from cached bytecode, as they do when installed, whatever this environment's habits.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(scratch / "bytecode"))
        trace = Path(os.environ.get("COMPPOW_REFERENCE_DATA", "")) / "traces/v100-large.kineto.json.gz"
        if trace.exists():
            against_peer(trace, scratch)
            large("That trace repeated", repeated(trace), scratch)
        else:
            print("Set COMPPOW_REFERENCE_DATA to measure a real trace too.")
        large("Kernels only (generated)", kernels_only(), scratch)
        print("Series to draw from 8 GPUs for an hour at 1 kHz (generated), the first from cold:", flush=True)
        subprocess.run([sys.executable, "-c", ZOOM, scratch / "store"], check=True)


if __name__ == "__main__":
    main()
