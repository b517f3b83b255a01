"""`comppow import` of a 5-million-row power log, beside pandas reading the same file. The logs are made up."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

ROWS = 5_000_000
GPUS = 8
PERIOD_MS = 10
START_MS = 1_741_944_400_000
BATCH_ROWS = 500_000

PANDAS = """
import sys, numpy as np, pandas as pd
if open(sys.argv[1]).read(1) == "#":
    log = pd.read_csv(sys.argv[1], sep=r"\\s+", comment="#", header=None)
    time_s = (pd.to_datetime(log[0].astype(str) + " " + log[1]) - pd.Timestamp(0)).dt.total_seconds()
    gpu, power = log[2], log[3]
elif "timestamp" in (log := pd.read_csv(sys.argv[1], skipinitialspace=True)):
    time_s = (pd.to_datetime(log["timestamp"]) - pd.Timestamp(0)).dt.total_seconds()
    gpu, power = log["index"], log["power.draw [W]"].str.removesuffix(" W").astype(float)
else:
    time_s, gpu, power = log["time_s"], log["gpu"], log["power_w"]
print(sum(np.trapezoid(own, time_s[own.index]) for _, own in power.groupby(gpu)))
"""


def write_log(path: Path, rows: int, *, nvidia: bool) -> None:
    rng = np.random.default_rng(0)
    header = "timestamp, index, utilization.gpu [%], temperature.gpu, clocks.current.sm [MHz], power.draw [W]"
    with path.open("wb") as file:
        file.write(f"{header if nvidia else 'time_s,gpu,power_w'}\n".encode())
        for first in range(0, rows, BATCH_ROWS):
            tick, gpu = np.divmod(np.arange(first, min(first + BATCH_ROWS, rows)), GPUS)
            time_ms = START_MS + tick * PERIOD_MS + gpu
            power_w = rng.integers(6_000, 70_000, len(gpu)) / 100
            columns = [time_ms / 1000, gpu, power_w]
            if nvidia:
                stamps = pc.replace_substring(
                    pa.array(time_ms, pa.timestamp("ms")).cast(pa.string()), "-", "/"
                )
                gauges = (
                    rng.integers(low, high, len(gpu)) for low, high in ((0, 101), (30, 80), (1200, 1980))
                )
                cells = zip((gpu, *gauges, power_w), ("", " %", "", " MHz", " W"), strict=True)
                columns = [stamps, *(_spaced(values, unit) for values, unit in cells)]
            table = pa.table(columns, names=[str(at) for at in range(len(columns))])
            csv.write_csv(table, file, csv.WriteOptions(include_header=False, quoting_style="none"))


def write_dmon(path: Path, rows: int) -> None:
    """As `nvidia-smi dmon -o DT` prints it, with its header again every few seconds."""
    rng = np.random.default_rng(0)
    gauges = {"pwr": ("W", 60, 700), "gtemp": ("C", 30, 80), "mtemp": ("C", 30, 80)}
    gauges |= dict.fromkeys(("sm", "mem", "enc", "dec", "jpg", "ofa"), ("%", 0, 101))
    gauges |= dict.fromkeys(("mclk", "pclk"), ("MHz", 1200, 1980))
    units, lows, highs = zip(*gauges.values(), strict=True)

    def line(start: str, *cells: object) -> str:
        return start + "".join(f"{cell:>7}" for cell in cells) + "\n"

    header = line("#Date       Time    ", "gpu", *gauges) + line("#YYYYMMDD   HH:MM:SS", "Idx", *units)
    rounds = [[line("", gpu, *rng.integers(lows, highs)) for gpu in range(GPUS)] for _ in range(997)]
    with path.open("w") as file:
        for second in range(rows // GPUS):
            stamp = time.strftime(" %Y%m%d   %H:%M:%S", time.gmtime(START_MS // 1000 + second))
            file.write(("" if second % 5 else header) + stamp + stamp.join(rounds[second % len(rounds)]))


def _spaced(values: np.ndarray, unit: str) -> pa.Array:
    return pc.binary_join_element_wise(" ", pa.array(values).cast(pa.string()), unit, "")


def run(*arguments: object) -> tuple[str, float, str]:
    """A Python process's output, its CPU time, and its costs in words."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    wall_s = time.perf_counter() - started
    if status:
        raise SystemExit(f"{arguments} failed")
    cpu_s = usage.ru_utime + usage.ru_stime
    return output, cpu_s, f"{wall_s:.1f} s ({cpu_s:.1f} s of CPU), {usage.ru_maxrss / 1024:,.0f} MB"


def main() -> None:
    writers = {
        "nvidia-smi CSV, 6 columns with units": partial(write_log, nvidia=True),
        "plain table, 3 columns": partial(write_log, nvidia=False),
        "nvidia-smi dmon, 14 aligned columns": write_dmon,
    }
    for label, write in writers.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log.csv")
            write(path, ROWS)
            document, own_s, own = run(
                "-m", "comppow", "import", path, "--store", Path(folder, "store"), "--json"
            )
            expected_j, peer_s, peer = run("-c", PANDAS, path)
            ratio = sum(gpu["energy_j"]["total"] for gpu in json.loads(document)["gpus"]) / float(expected_j)
            print(f"{label}: {ROWS:,} made-up rows, {path.stat().st_size / 1e6:,.0f} MB")
            print(f"  comppow import, whole process:        {own}")
            print(f"  pandas, reading and integrating only: {peer}")
            print(f"  CPU time against pandas {own_s / peer_s:.2f}; energy against pandas {ratio:.6f}")


if __name__ == "__main__":
    main()
