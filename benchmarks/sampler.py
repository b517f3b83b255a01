"""What recording costs, beside Zeus's power poller: `python -m benchmarks.sampler [SECONDS]`.

Both read 8 emulated GPUs from plain files, so the cost of a real firmware read is not in these figures.
"""

import compileall
import json
import math
import multiprocessing
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import timeit
from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.peers import python_with
from comppow.collect.injected.comppow_marks import Marker
from comppow.devices.factory import open_node
from comppow.operations.record.recorder import recording
from comppow.store.item import Meta
from comppow.store.spool.reader import read_spool
from comppow.store.store import Store
from tests.rigs import amd_tree
from tests.rigs.emulated_node import emulated_node
from tests.rigs.spools import START_NS, open_spool
from tests.rigs.waiting import samplers_of

GPUS = 8
RATE_HZ = 1000
COUNTERS = ("total_j", "xcd_j", "iod_j", "hbm_j", "memory_bytes", "link_bytes", "limited_s")
ZEUS = "zeus==0.16.0"

# The cheapest library that Zeus could have: one read of hwmon's power. AMD's own parses a whole table.
AMDSMI = """
import glob, os, types
files = sorted(glob.glob(os.environ["COMPPOW_SYSFS"] + "/class/drm/card*/device/hwmon/*/power1_input"))
descriptors = [os.open(path, os.O_RDONLY) for path in files]
AmdSmiException = AmdSmiLibraryException = OSError
AmdSmiInitFlags = types.SimpleNamespace(INIT_AMD_GPUS=2)
amdsmi_init = amdsmi_shut_down = lambda *flags: None
amdsmi_get_processor_handles = lambda: range(len(files))
amdsmi_get_gpu_enumeration_info = lambda handle: {"hip_id": handle}
amdsmi_get_gpu_asic_info = lambda handle: {"market_name": "MI300X"}
amdsmi_get_energy_count = lambda handle: {"energy_accumulator": 0, "counter_resolution": 15.3}
def amdsmi_get_power_info(handle):
    watts = int(os.pread(descriptors[handle], 32, 0)) // 10**6
    return {"current_socket_power": watts, "average_socket_power": "N/A"}
"""
MEASURED = (
    "import sys, comppow.cli.main as cli; cli.main(sys.argv[1:]); print(open('/proc/self/status').read())"
)
# The least that any Python sampler does: wake each millisecond, read the tables, and drop them.
BARE = """
import glob, os, time
files = [os.open(path, 0) for path in glob.glob(os.environ["COMPPOW_SYSFS"] + "/class/drm/card*/device/pm_metrics")]
while True:
    time.sleep(0.001 - time.monotonic() % 0.001)
    for file in files:
        os.pread(file, 4096, 0)
"""
ZEUS_MONITOR = """
import json, sys, time
from zeus.monitor.power import PowerMonitor
if __name__ == "__main__":
    began = time.time()
    monitor = PowerMonitor(update_period=0.001, power_domains=["device_instant"])
    print(json.dumps([time.time() - began, *(each.pid for each in monitor.processes.values())]), flush=True)
    sys.stdin.read()
    monitor.get_power()
    monitor.stop()
"""


def firmware(sysfs):
    """Publishes a new table for every GPU each millisecond, at a steady 140 W."""
    files = [
        [
            os.open(amd_tree.device_folder(sysfs, index) / name, os.O_WRONLY)
            for name in ("pm_metrics", "gpu_metrics")
        ]
        for index in range(GPUS)
    ]
    table, began_s = amd_tree.pm_metrics(), time.monotonic()
    while True:
        time.sleep(0.001 - (time.monotonic() - began_s) % 0.001)
        ticks = 5_000_000 + int((time.monotonic() - began_s) * 1000)
        counts = [ticks * watts * 2**16 // 1000 for watts in (140, 0, 20, 90, 30)]
        struct.pack_into("<I", table, 16, ticks)
        struct.pack_into("<I6Q", table, 64, 140 * 1024 + ticks % 9, ticks * 100_000, *counts)
        # Real clocks and counters move at every tick, and columns that stood still would be cheaper to decode.
        struct.pack_into("<2Q", table, 1304, ticks * 50 * 1024, ticks * 1024)
        struct.pack_into("<8I", table, 1388, *[1200 * 1024 + ticks % 99] * 8)
        struct.pack_into("<8Q", table, 196, *[ticks * 1200 * 1024 + ticks % 99] * 8)
        struct.pack_into("<16Q", table, 1612, *[ticks * 1024] * 16)
        witness = ticks % 5 == 0 and amd_tree.gpu_metrics(ticks=ticks, socket_j=ticks * 0.14)
        for pm_metrics, gpu_metrics in files:
            os.pwrite(pm_metrics, table, 0)
            if witness:
                os.pwrite(gpu_metrics, witness, 0)


def usage(pid):
    """CPU seconds, resident MB and read calls so far."""
    folder = Path(f"/proc/{pid}")
    cpu_s = sum(int(path.read_text().split()[0]) for path in folder.glob("task/*/schedstat")) / 1e9
    resident_mb = int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return cpu_s, resident_mb, int((folder / "io").read_text().split("syscr:")[1].split()[0])


def watch(pid, duration_s):
    time.sleep(2)
    before = usage(pid)
    time.sleep(duration_s)
    after = usage(pid)
    cpu_s, reads = after[0] - before[0], after[2] - before[2]
    return {
        "Reads a second, per GPU": reads / duration_s / GPUS,
        "CPU, % of one core": 100 * cpu_s / duration_s,
        "The same, at a full 1 kHz": 100 * cpu_s / reads * GPUS * RATE_HZ,
        "CPU per read, us": 1e6 * cpu_s / reads,
        "Memory at 2 s, MB": before[1],
        "Memory at the end, MB": after[1],
    }


def our_sampler(store, duration_s):
    node, starts_s = open_node(), []
    assert len(node.gpus) == GPUS
    for attempt in range(5):
        began_s = time.monotonic()
        with recording(store, node, Meta(kind="recording"), rate_hz=RATE_HZ) as run:
            starts_s.append(time.monotonic() - began_s)
            if attempt == 4:
                figures = watch(*samplers_of(store), duration_s)
                since_ns = time.time_ns() - 10**9
                tail_s = min(timeit.repeat(lambda: list(read_spool(run.path, since_ns).tracks), number=1))  # noqa: B023
    print(
        f"Reading the last second of the live spool takes {tail_s * 1e3:.1f} ms. Warnings: {run.item.meta.warnings}"
    )
    return {"First sample, s": statistics.median(starts_s)} | figures


def zeus_poller(folder, duration_s):
    python = python_with("zeus", ZEUS)
    (folder / "amdsmi.py").write_text(AMDSMI)
    (folder / "monitor.py").write_text(ZEUS_MONITOR)
    with subprocess.Popen(
        [python, folder / "monitor.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as monitor:
        if not (line := monitor.stdout.readline()):
            print("Zeus's poller did not start; it gives up after 10 s on a busy machine.")
            return defaultdict(lambda: math.nan)
        start_s, pid = json.loads(line)
        return {"First sample, s": start_s} | watch(pid, duration_s)


def bare_reads(duration_s):
    with subprocess.Popen([sys.executable, "-c", BARE]) as process:
        try:
            return watch(process.pid, duration_s)
        finally:
            process.kill()


def mark_cost_us(folder):
    (folder / "marks").touch()
    marker = Marker(str(folder / "marks"))

    def region():
        with marker.mark("step"):
            pass

    return min(timeit.repeat(region, number=5000)) / 5000 * 1e6


def finishing(folder):
    """Recover a made-up spool with an MI300X's columns, in a process of its own; one GPU, then four."""
    rows, blocks = 250, 2400
    for count in (1, 4):
        writer = open_spool(folder / f"long{count}", [str(index) for index in range(count)])
        gauges = {f"xcd{n}_mhz": array("f", [1200 + row % 7 for row in range(rows)]) for n in range(17)}
        for block in range(blocks):
            ticks = np.arange(block * rows, (block + 1) * rows)
            stamps = array("q", (START_NS + ticks * 10**6).tobytes())
            counters = {name: array("d", (ticks * 0.25).tobytes()) for name in COUNTERS}
            for track in range(count):
                writer.append(track, {"time_ns": stamps, "device_ns": stamps, **counters, **gauges})
            writer.flush()
        writer.close()
        began_s = time.monotonic()
        status = subprocess.check_output(
            [sys.executable, "-c", MEASURED, "list", "--store", folder / f"long{count}"],
            stderr=subprocess.DEVNULL,
        )
        peak_mb = int(status.split(b"VmHWM:")[1].split()[0]) / 1000
        print(
            f"Storing 10 minutes at 1 kHz, GPUs {count}: {time.monotonic() - began_s:.1f} s, {peak_mb:.0f} MB"
        )


def worst_energy_error_pct(folder):
    """`comppow record` of a job on the emulated node, against the truth between its first and last samples."""
    with emulated_node(folder / "node", GPUS) as node:
        job = node.job(
            "--quiet", "--steps", 150, "--gpus", "0,1,2,3,4,5,6,7", "gemm:8192x57344x8192", "all-gather:7GB"
        )
        env = os.environ | {"COMPPOW_SYSFS": str(node.sysfs), "COMPPOW_STORE": str(folder / "store")}
        command = [sys.executable, "-m", "comppow", "record", "--json", "--", *job]
        document = json.loads(subprocess.check_output(command, env=env))
        return max(
            100 * abs(energy_j / node.true_energy_j(index, part, track["start_ns"], track["end_ns"]) - 1)
            for index, (gpu, track) in enumerate(zip(document["gpus"], document["tracks"], strict=True))
            for part, energy_j in gpu["energy_j"].items()
        )


def main(duration_s):
    compileall.compile_dir(
        Path(__file__).parents[1] / "comppow", quiet=1
    )  # As pip does, and has done for Zeus.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["COMPPOW_SYSFS"] = str(amd_tree.make_tree(folder / "sys", GPUS))
        writer = multiprocessing.Process(target=firmware, args=(folder / "sys",), daemon=True)
        writer.start()
        ours, zeus = our_sampler(Store(folder / "store"), duration_s), zeus_poller(folder, duration_s)
        bare = bare_reads(duration_s)
        writer.kill()
        print(f"\n{GPUS} emulated GPUs at {RATE_HZ} Hz for {duration_s:g} s")
        print(f"{'':26}{'comppow':>10}{'Zeus':>10}{'ratio':>8}{'bare reads':>12}")
        for title, value in ours.items():
            print(
                f"{title:26}{value:10.2f}{zeus[title]:10.2f}{value / zeus[title]:8.2f}{bare.get(title, math.nan):12.2f}"
            )
        print(
            "comppow keeps every signal of pm_metrics from a read; Zeus keeps socket power when it changes."
        )
        print(f"\nA marked region costs the job {mark_cost_us(folder):.1f} us.")
        finishing(folder)
        print(
            f"Worst energy error of any component and GPU (simulator): {worst_energy_error_pct(folder):.3f}%"
        )


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 30)
