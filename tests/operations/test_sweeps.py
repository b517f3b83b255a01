import os
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import groupby

import pandas as pd
import pytest

from comppow import ComppowError, Setting
from comppow.allocate.recommend import recommend
from comppow.collect.sweep.kernel_bench import open_bench
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.core.sweep import Choice
from comppow.core.workload import parse_workload
from comppow.operations.record.storing import save_recording
from comppow.operations.sweep.live import measure_sweep
from comppow.operations.sweep.running import Method, sweep_workload
from comppow.store.item import Meta
from comppow.store.sweeps import read_sweep
from tests.rigs import fake_amdsmi
from tests.rigs.simulation import node_of, random_chip, simulated_device, true_measurement
from tests.rigs.waiting import until

GATHER = "all-gather:4GB"
GEMM = "gemm:8192x8192x10240"


def swept(store, workload, seed=1, **method):
    item = measure_sweep(store, node_of(simulated_device(seed)), [parse_workload(workload)], Method(**method))
    return read_sweep(item)


@pytest.mark.parametrize(
    ("workload", "setting", "switch_s"),
    [(GEMM, Setting(), 1e-3), (GEMM, Setting(power_cap_w=500), 1e-3), (GATHER, Setting(clock_mhz=900), 0.5)],
    ids=str,
)
def test_a_reading_matches_the_hidden_truth(workload, setting, switch_s):
    chip = random_chip(3, switch_s=switch_s, thermal_s=0.02)
    with open_bench(node_of(simulated_device(3, chip))) as bench:
        measured = bench.measure(parse_workload(workload), Choice(setting))
    truth = true_measurement(random_chip(3), workload, setting)
    assert measured.time_s == pytest.approx(truth.time_s, rel=0.01)
    assert measured.component_energy_j == pytest.approx(truth.component_energy_j, rel=0.015)
    assert measured.achieved_clock_mhz == pytest.approx(truth.achieved_clock_mhz, rel=0.02)


def test_an_all_gather_gains_more_from_a_clock_cap_than_from_a_power_cap(store):
    sweep = swept(store, GATHER)
    (found,) = recommend(sweep, Goal())
    savings = {each.knobs: each.energy_saving_pct for each in found.alternatives}
    assert savings["clock cap"] > savings["power cap"]
    assert "clock cap + power cap" in savings
    assert (found.affinity.component, found.origin) == ("iod", "simulated")
    base, capped = (true_measurement(random_chip(1), GATHER, each) for each in (Setting(), found.setting))
    assert capped.time_s / base.time_s <= 1.02
    assert found.energy_saving_pct == pytest.approx(100 * (1 - capped.energy_j / base.energy_j), abs=1)
    defaults = [point.setting == Setting() for point in sweep.points]
    assert all(any(defaults[max(place - 1, 0) : place + 2]) for place in range(len(defaults)))
    assert (sweep.verdicts[0].setting, sweep.verdicts[0].pairs >= 3) == (found.setting, True)


def test_fewer_cus_are_advised_only_where_the_gemm_is_critical(store):
    (helped,) = recommend(swept(store, "gemm:18432x16384x16384+all-gather:1.5GB"), Goal())
    assert helped.setting.comm_cus < 64
    assert helped.partition_gain.total_pct > 0
    (bound,) = recommend(swept(store, f"{GEMM}+{GATHER}", max_points=5), Goal())
    assert (bound.criticality.operation, bound.setting.comm_cus) == (GATHER, None)


def test_a_grid_skips_only_the_caps_that_cannot_bind(store):
    sweep = swept(store, GEMM, knobs=["clock_mhz"], grid=True, duration_s=0.1)
    reached_mhz = sweep.points[0].measurement.achieved_clock_mhz
    clocks = {point.setting.clock_mhz for point in sweep.points} - {None}
    assert clocks == {clock for clock in range(500, 2100, 100) if clock < reached_mhz}


def test_an_interrupted_sweep_restores_the_gpu_and_resumes(store):
    device, method = simulated_device(1), Method(max_points=4)
    activities = []

    def interrupt(activity, fraction):
        activities.append(activity)
        if len(activities) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measure_sweep(store, node_of(device), [parse_workload(GATHER)], method, progress=interrupt)
    assert [device.open_control().get(cap) for cap in ("clock_mhz", "power_cap_w")] == [2100, 750]
    (kept,) = (store.path / ".sweeps").iterdir()
    kept.write_bytes(kept.read_bytes() + b'{"workload": "all-ga')
    item = measure_sweep(store, node_of(device), [parse_workload(GATHER)], method)
    assert "4 readings in hand" in item.meta.warnings[0]
    assert len({point.setting for point in read_sweep(item).points}) == 4
    assert (len(store.items()), kept.exists()) == (1, False)


def traced(store, workloads):
    kernels = pd.DataFrame(
        {"name": pd.Categorical(["kernel"] * len(workloads)), "workload": pd.Categorical(workloads)}
    )
    kernels = kernels.assign(start_ns=kernels.index * 1000, end_ns=kernels.index * 1000 + 500)
    return save_recording(
        store, Recording(tracks=[Track(gpu=Gpu(id="0"), kernels=kernels)]), Meta(kind="recording")
    )


def test_a_recordings_top_kernels_are_swept(store):
    recording = traced(store, [GEMM, GATHER, GEMM, None, "py:os:abort"])
    advice = sweep_workload(store, None, source=recording.id, device="sim", method=Method(max_points=2))
    assert [each.workload for each in advice.recommendations] == [GEMM, GATHER]
    assert advice.kernel_time_pct == {GEMM: 40, GATHER: 20}
    with pytest.raises(ComppowError, match="record_shapes"):
        sweep_workload(store, None, source=traced(store, ["py:os:abort"]).id, device="sim")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Give a workload"),
        ([GEMM, "--knobs", "cus"], "no collective"),
        ([GEMM, "--knobs", "voltage"], "not a knob"),
        ([GEMM, "--critical", "gemm"], "pair"),
        ([GEMM, "--limit", "p99=1"], "advise"),
        ([GEMM, "--grid", "--max-points", 3], "--grid"),
    ],
    ids=str,
)
def test_a_sweep_that_cannot_work_is_refused_at_once(cli, store, arguments, cause):
    assert cause in cli("sweep", *arguments, "--device", "sim").error
    assert not store.items()


SWEEP_OF_EMULATED_GPU = """
import dataclasses, time
from comppow.core.workload import parse_workload
from comppow.devices.factory import open_node
from comppow.devices.interfaces import Execution
from comppow.operations.sweep.live import Method, measure_sweep
from comppow.store.store import Store

class Bystander:
    "The emulator does the work. This reports an execution every 50 ms."

    def run(self, workload, bursts, comm_cus=None):
        places = [(burst, each) for burst, (_, count) in enumerate(bursts) for each in range(count)]
        edges = [time.time_ns() + step * 50_000_000 for step in range(len(places) + 1)]
        time.sleep(0.05 * len(places))
        return [Execution(str(workload), *place, *edges[at : at + 2]) for at, place in enumerate(places)]

    def close(self):
        pass

node = dataclasses.replace(open_node("amd:0"), open_runner=Bystander)
method = Method(knobs=["clock_mhz"], max_points=2, duration_s=1.5)
measure_sweep(Store(), node, [parse_workload("all-gather:4GB")], method)
"""


def test_a_sweep_killed_on_an_emulated_gpu_is_undone_and_goes_on(emulate, store):
    node = emulate(count=1)
    before = node.caps(0)
    command = [sys.executable, "-c", SWEEP_OF_EMULATED_GPU]
    env = os.environ | fake_amdsmi.environment()
    node.work(GATHER)
    with subprocess.Popen(command, env=env) as process:
        until(lambda: node.caps(0) != before or process.poll() is not None)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    until(lambda: node.caps(0) == before)
    subprocess.run(command, env=env, check=True)
    assert "1 reading in hand" in store.get("latest", "sweep").meta.warnings[0]
    assert node.caps(0) == before
    capped = [point for point in read_sweep(store.get("latest", "sweep")).points if point.setting.clock_mhz]
    assert len({point.setting for point in capped}) == 1
    assert all(point.measurement.achieved_clock_mhz <= point.setting.clock_mhz * 1.03 for point in capped)


def test_each_environment_gets_a_runner_of_its_own(store):
    device, seen = simulated_device(), []

    def open_runner():
        seen.append(os.environ.get("COMPPOW_TILES"))
        return device.open_runner()

    node = replace(node_of(device), open_runner=open_runner)
    choices = [Choice(Setting(), (("COMPPOW_TILES", tiles),)) for tiles in ("i=16", "i=32")]
    item = measure_sweep(
        store, node, [parse_workload(GEMM)], Method(choices=choices, grid=True, duration_s=0.1)
    )
    measured = [
        tiles for tiles, _ in groupby(point.env["COMPPOW_TILES"] for point in read_sweep(item).points)
    ]
    assert (seen, seen[:2]) == (measured, ["i=16", "i=32"])
    assert "COMPPOW_TILES" not in os.environ
