"""How stitching's time and memory grow. Each size runs in a process of its own, on made-up data."""

import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd

from comppow.analysis.stitching import stitch
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track

IDLE_W = {"xcd": 20.0, "iod": 90.0, "hbm": 30.0}
CASES = {
    "counter": "4 counters, 1 kernel",
    "mixed": "4 counters, 3,000 names",
    "averaged": "averaged, 1 kernel",
}


def made_up(case, samples):
    """Readings at 1 kHz, an execution for every ten of them, and the first kernel's true total power."""
    rng = np.random.default_rng(0)
    count = samples // 10
    edges_s = np.cumsum(rng.uniform([1e-3, 5.5e-3], [7e-3, 6.5e-3], (count, 2)).ravel())
    edges_s = 2 + edges_s * (samples * 1e-3 - 4) / edges_s[-1]
    code = np.minimum(rng.zipf(1.3, count), 3000) % 3000 if case == "mixed" else np.ones(count, int)
    tick_s = np.arange(samples + 1) * 1e-3
    columns, true_w = {}, 0.0
    for name, idle_w in IDLE_W.items():
        extra_w = rng.uniform(50, 250, 3000)
        done_j = np.cumsum(np.column_stack([np.zeros(count), extra_w[code] * np.diff(edges_s)[::2]]))
        noise_j = np.cumsum(rng.normal(0, 1e-3, len(tick_s)))
        columns[f"{name}_j"] = idle_w * tick_s + np.interp(tick_s, edges_s, done_j) + noise_j
        true_w += idle_w + extra_w[1]
    columns["total_j"] = sum(columns.values())
    tick_ns = np.round(tick_s * 1e9).astype(np.int64)
    if case == "averaged":
        table = pd.DataFrame({"time_ns": tick_ns[1:], "total_w": np.diff(columns["total_j"]) * 1e3})
    else:
        late_ns = rng.integers(5_000, 900_000, len(tick_ns))
        table = pd.DataFrame(
            {"time_ns": tick_ns + late_ns, "device_ns": tick_ns + 10**12, **columns}, copy=False
        )
    start_ns, end_ns = np.round(edges_s * 1e9).astype(np.int64).reshape(-1, 2).T
    names = pd.Categorical.from_codes(code, [f"kernel_{index}" for index in range(3000)])
    kernels = pd.DataFrame({"name": names, "start_ns": start_ns, "end_ns": end_ns})
    return Recording(tracks=[Track(gpu=Gpu(id="0"), samples=table, kernels=kernels)]), true_w


def measure(case, samples):
    recording, true_w = made_up(case, samples)
    started = time.perf_counter(), time.process_time()
    profile = stitch(recording)
    wall_s, cpu_s = time.perf_counter() - started[0], time.process_time() - started[1]
    kernel = next(each for each in profile.kernels if each.name == "kernel_1")
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(wall_s, cpu_s, peak_mb, kernel.power_w["total"] / true_w - 1)


def main():
    print("Made-up data, an execution per 10 samples. Memory is the whole process's peak, input included.")
    for case, title in CASES.items():
        first_s = None
        for samples in (10**6, 10**7):
            command = [sys.executable, "-m", __spec__.name, case, str(samples)]
            wall_s, cpu_s, peak_mb, error = map(float, subprocess.check_output(command, text=True).split())
            first_s = first_s or cpu_s
            print(
                f"{title:<26}{samples:>11,} samples  {wall_s:5.1f} s ({cpu_s:.1f} s CPU, x{cpu_s / first_s:.1f})"
                f"  {peak_mb:6,.0f} MB  error {error:+.2%}",
                flush=True,
            )


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main()
