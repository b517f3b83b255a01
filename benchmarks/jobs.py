"""Job accounting: ranking a million jobs, opening their page, and what the hooks pay for it."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from comppow.store import accounts
from tests import needs
from tests.rigs.cappable_node import CappableNode
from tests.rigs.dashboard import chromium, drawn, serving
from tests.rigs.emulated_node import emulated_node
from tests.rigs.waiting import until

JOBS = 1_000_000
MONTH_S = 365 * 86_400 / 12


def write_month(store, month, rng):
    """A twelfth of the jobs, by 500 users on 640 nodes. One in 20 has 2 to 8 nodes, and one in 5 is in an array."""
    count = -(-JOBS // 12)
    nodes = np.where(rng.random(count) < 0.05, rng.integers(2, 9, count), 1)
    job = np.repeat(np.arange(count), nodes)
    duration_s = rng.lognormal(7, 1.5, count).clip(5, 2e5)[job]
    last_s = time.time() - (11 - month) * MONTH_S
    end_s = np.sort(last_s - rng.random(count) * MONTH_S)[job] + rng.random(len(job)) - 1
    gpus = np.where(nodes > 1, 8, rng.choice([1, 2, 4, 8], count))[job]
    idle = (rng.random(count) < 0.05)[job]
    total_j = gpus * duration_s * np.where(idle, 140, rng.uniform(300, 750, len(job)))
    xcd = rng.uniform(0.3, 0.8, count)[job]
    user, job_id = rng.integers(500, size=count)[job], month * count + job + 1
    columns = {
        "cluster": ["hpc"] * len(job),
        "job_id": job_id,
        "job": [None if each % 5 else f"{each // 100 * 100}_{each % 100}" for each in job_id],
        "restarts": np.zeros(len(job), int),
        "node": [f"gpu{each % 640:03}" for each in range(len(job))],
        "nodes": nodes[job],
        "nodes_in_row": np.ones(len(job), int),
        "user": [f"user{each}" for each in user],
        "account": [f"group{each % 40}" for each in user],
        "partition": ["gpu"] * len(job),
        "name": [f"run-{each}" for each in user * 40 + rng.integers(40, size=count)[job]],
        "model": ["MI300X"] * len(job),
        "gpus": gpus,
        "start_ns": ((end_s - duration_s) * 1e9).astype(int),
        "end_ns": (end_s * 1e9).astype(int),
        "total_j": total_j,
        "xcd_j": total_j * xcd,
        "iod_j": total_j * (1 - xcd) * 0.6,
        "hbm_j": total_j * (1 - xcd) * 0.4,
        "wasted_j": total_j * idle,
        "activity_pct": rng.uniform(20, 100, len(job)) * ~idle,
        "limited_s": duration_s * rng.random(len(job)) * ~idle,
        "origin": ["measured"] * len(job),
    }
    absent = {name: [None] * len(job) for name in accounts.SCHEMA.names}
    accounts.add(store, pa.table(absent | columns, accounts.SCHEMA).take(np.argsort(end_s)), last_s)


def run(*arguments, env=None):
    """Wall time, CPU time and peak memory in MB."""
    started_s = time.monotonic()
    command = [sys.executable, "-m", "comppow", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env) as process:
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    return time.monotonic() - started_s, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000


def ranking(store):
    for flags in ([], ["--by", "user"], ["--since", "7d"]):
        wall_s, cpu_s, peak_mb = min(run("jobs", "--store", store, *flags) for _ in range(3))
        print(f"jobs {' '.join(flags):<11} {wall_s:.2f} s ({cpu_s:.2f} s of CPU), {peak_mb:.0f} MB")


def page(store):
    with serving(store) as (address, _), chromium(needs.program("chromium")) as browser:
        tab = browser.new_page()
        for period in ("7d", "all"):
            times_s = []
            for _ in range(3):
                started_s = time.monotonic()
                tab.goto(f"{address}?view=jobs&since={period}")
                tab.wait_for_selector("#body table")
                drawn(tab)
                times_s.append(time.monotonic() - started_s)
            print(f"The page for {period}: {min(times_s[1:]):.2f} s")


def hooks(folder):
    """Whole hooks for a job of 8 GPUs, with accounting on and off in turn."""
    with emulated_node(folder / "sys", 8, period_s=0.05):
        node = CappableNode(folder, 8, live=True)
        (folder / "accounts").mkdir()
        added = {"prolog": [], "epilog": []}
        for job in range(1, 8):
            env = (
                os.environ
                | node.environment()
                | {"SLURM_JOB_ID": str(job), "SLURM_JOB_GPUS": "0,1,2,3,4,5,6,7"}
            )
            times = []
            for text in ("", f'[accounting]\nstore = "{folder}/accounts"'):
                node.write_site(text)
                times.append({hook: run("site", hook, "--site", node.site, env=env) for hook in added})
            until(lambda job=job: len(accounts.files(folder / "accounts")) == job)
            for hook, each in added.items():
                each.append(np.subtract(times[1][hook], times[0][hook]))
    for hook, each in added.items():
        wall_s, cpu_s = (statistics.median(row[place] for row in each) for place in (0, 1))
        print(
            f"Accounting adds {wall_s * 1000:.0f} ms ({cpu_s * 1000:.0f} ms of CPU) to the {hook.capitalize()}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        generator = np.random.default_rng(0)
        for number in range(12):
            write_month(Path(temporary), number, generator)
        ranking(temporary)
        page(temporary)
        hooks(Path(temporary))
