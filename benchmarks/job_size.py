"""How `list`, `show` and `report` of a job grow with its nodes: `python -m benchmarks.job_size`."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.traces import cost_of
from comppow.core.recording import Recording
from comppow.operations.record.storing import save_recording
from comppow.store.item import META_FILE, Meta
from comppow.store.store import Store
from tests.rigs.recordings import samples, track

NODES = (2, 64, 640)
HOST = "the-host"


def write_job(folder: Path, nodes: int) -> None:
    """One generated node of 8 GPUs at their limit, copied under other hosts' names."""
    logs = (samples(total_w=[695] * 600, clock_mhz=1500 + index) for index in range(8))
    tracks = [track(index, host=HOST, power_limit_w=700, samples=log) for index, log in enumerate(logs)]
    first = save_recording(
        Store(folder), Recording(tracks=tracks), Meta(kind="recording", group="4", host=HOST)
    )
    meta = (first.path / META_FILE).read_text()
    for node in range(1, nodes):
        copy = shutil.copytree(first.path, folder / f"{node:012x}")
        (copy / META_FILE).write_text(meta.replace(HOST, f"n{node:03}"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        stores = [Path(scratch, str(nodes)) for nodes in NODES]
        for store, nodes in zip(stores, NODES, strict=True):
            write_job(store, nodes)
        print(f"CPU seconds for a job of {NODES} nodes of 8 GPUs, whole process, best of 2:")
        for words in (["list"], ["show", "job:4"], ["report", "job:4", "--output", f"{scratch}/report.html"]):
            commands = ([sys.executable, "-m", "comppow", *words, "--store", str(store)] for store in stores)
            cpu_s = [min(cost_of(command).cpu_s for _ in range(2)) for command in commands]
            print(f"  {words[0]}: {', '.join(f'{each:.2f}' for each in cpu_s)}")


if __name__ == "__main__":
    main()
