import sys

import pandas as pd
import pytest

from comppow.collect.stage_clocks import measure_switch_s
from comppow.core.gpu import Gpu
from comppow.core.measurement import Measurement
from comppow.core.recording import Recording, Track
from comppow.core.results.sweep import SweepSummary
from comppow.core.setting import Setting
from comppow.core.sweep import Point, Sweep
from comppow.operations.record.storing import save_recording
from comppow.operations.stages.planning import plan_stage_clocks
from comppow.store.item import Meta
from comppow.store.sweeps import put_sweep
from tests.rigs import fake_amdsmi
from tests.rigs import simulated_loop as sim
from tests.rigs.simulation import node_of, random_chip, simulated_device

LOOP = [sim.GEMM, *[sim.ALL_GATHER] * 3]
MS = 1_000_000


def true_effect(store, chip, loop, sources):
    plan = plan_stage_clocks(store, [each.id for each in sources], switch_s=0.001)
    return plan, *sim.effect(
        sim.staged_cost(chip, loop, store.get(plan.id)), sim.static_cost(chip, loop, None)
    )


def test_fast_switches_truly_save_more_than_the_best_static_cap_over_random_chips(store):
    gains = []
    for chip in map(random_chip, range(5)):
        sources = [sim.stored_trace(store, chip, LOOP), sim.stored_sweep(store, chip, LOOP)]
        plan, slowdown, saving = true_effect(store, chip, LOOP, sources)
        assert slowdown <= 0.02
        gains.append(saving - sim.best_static_saving(chip, LOOP, 0.02))
        assert plan.switching
    assert sum(gain > 0 for gain in gains) >= 4
    assert sum(gains) / len(gains) > 0.001


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("gemm", [sim.GEMM, "gemm:16384x16384x8192"])
def test_a_gemm_that_starts_fast_after_a_collective_keeps_the_bound(store, gemm, traced):
    chip, loop = random_chip(3), [gemm, sim.ALL_GATHER]
    sources = [
        sim.stored_sweep(store, chip, loop),
        *([sim.stored_trace(store, chip, loop)] if traced else []),
    ]
    plan, slowdown, _ = true_effect(store, chip, loop, sources)
    assert 0.01 < slowdown <= 0.02
    assert any("no clock samples" in each for each in plan.warnings) != traced


def test_a_gemm_swept_only_near_its_own_clock_still_gets_a_plan_and_a_warning(store):
    chip, loop = random_chip(0), LOOP[:2]
    sweeps = [
        sim.stored_sweep(store, chip, loop[:1], (None, 1180, 1170, 1150)),
        sim.stored_sweep(store, chip, loop[1:]),
    ]
    plan = plan_stage_clocks(store, [each.id for each in sweeps], switch_s=0.001, max_slowdown=0.2)
    assert plan.stages[0].clock_mhz == 1150
    assert any("lowest cap at which gemm" in each for each in plan.warnings)


def test_slow_switches_fall_back_to_the_static_cap_and_say_so(cli, store):
    sweep = sim.stored_sweep(store, random_chip(1), LOOP[:2])
    document = cli("stages", sweep.id, "--switch-time", "500ms", "--json").json
    assert [stage["clock_mhz"] for stage in document["stages"]] == [document["static"]["clock_mhz"]]
    assert document["static"]["clock_mhz"] < 1300
    assert "too slow to pay" in cli("show").out


@pytest.mark.parametrize("switch_s", [0.015, 0.1])
def test_the_switching_time_is_measured(switch_s):
    node = node_of(simulated_device(chip=random_chip(0, switch_s=switch_s)))
    assert measure_switch_s(node) == pytest.approx(switch_s, abs=0.007)


@pytest.fixture
def sweep(store):
    """Halving the clock doubles a GEMM's time at 60% of its power, and halves a collective's power."""
    costs = {"gemm:512x512x512": ((1, 100), (2, 120)), "all-gather:1GB": ((1, 100), (1, 50))}
    points = [
        Point(
            workload=workload,
            setting=Setting(clock_mhz=clock),
            measurement=Measurement(time_s / 1e3, energy_j / 1e3),
        )
        for workload, rows in costs.items()
        for clock, (time_s, energy_j) in zip((2000, 1000), rows, strict=True)
    ]
    return put_sweep(store, Sweep(points=tuple(points)), SweepSummary())


def traced(store, *, marked=False):
    """Five iterations of 400 GEMMs of 50 us, one of which is cut by a tiny collective, then 20 ms of all-gather."""
    rows, marks = [], []
    for start in range(0, 200 * MS, 40 * MS):
        for at in range(400):
            name = "ncclKernel_Barrier" if at == 100 else "ampere_gemm"
            rows.append((name, start + at * 50_000, start + (at + 1) * 50_000))
        rows.append(("ncclKernel_AllGather", start + 20 * MS, start + 40 * MS))
        marks += [("step", start, start + 40 * MS), ("gather", start + 20 * MS, start + 40 * MS)]
    kernels, marks = (pd.DataFrame(each, columns=["name", "start_ns", "end_ns"]) for each in (rows, marks))
    track = Track(gpu=Gpu(id="0"), kernels=kernels.astype({"name": "category"}))
    return save_recording(
        store, Recording(tracks=[track], marks=marks if marked else None), Meta(kind="recording")
    )


@pytest.mark.parametrize(("marked", "names"), [(False, ["stage-1", "stage-2"]), (True, ["step", "gather"])])
def test_a_traces_short_operators_join_into_stages(cli, store, sweep, marked, names):
    trace = traced(store, marked=marked)
    document = cli("stages", trace.id, sweep.id, "--switch-time", "1ms", "--json").json
    stages = [(each["name"], each["operators"], each["sensitive"]) for each in document["stages"]]
    assert stages == [(names[0], 400, True), (names[1], 1, False)]
    assert document["stages"][1]["clock_mhz"] == 1000
    # Half the energy is the collective's, and 19 of its 20 ms run at half the power.
    assert document["energy_saving_pct"] == pytest.approx(23.75, abs=1)
    assert document["slowdown_pct"] <= 2


def test_what_is_missing_is_named(cli, store, sweep):
    assert "--switch-time" in cli("stages", sweep.id).error
    assert "Give sweeps" in cli("stages", traced(store).id, "--switch-time", "1ms").error
    plan = cli("stages", sweep.id, "--switch-time", "0", "--json").json["id"]
    assert "-- COMMAND" in cli("stages", plan).error


JOB = """
import pathlib, sys, time
from comppow_marks import mark
limits = next(pathlib.Path(sys.argv[1]).glob("bus/pci/devices/*/pp_od_clk_voltage"))
for region, cap in [("gemm:512x512x512", "2100Mhz"), ("all-gather:1GB", "1000Mhz")] * 3:
    with mark(region):
        deadline = time.monotonic() + 60
        while cap not in limits.read_text().partition("OD_MCLK")[0]:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        time.sleep(0.1)
sys.exit(7)
"""


def test_a_real_child_gets_each_regions_clock_and_the_gpu_is_restored(
    cli, store, sweep, emulate, monkeypatch
):
    node = emulate(count=1)
    fake_amdsmi.install(monkeypatch)
    plan = plan_stage_clocks(store, [sweep.id], switch_s=0, max_slowdown=0)
    result = cli("stages", plan.id, "--device", "amd:0", "--", sys.executable, "-c", JOB, node.sysfs)
    assert result.status == 7, result.err
    assert "5 clock changes" in result.out
    assert "5 clock changes" in cli("show").out
    lane = store.get("latest").table("marks").query("lane == 'stage'")
    assert lane["clock_mhz"].fillna(0).tolist() == [0, 1000] * 3
    assert node.caps(0) == (2100, 750, "auto")


def test_a_plan_is_an_estimate_though_its_sweeps_were_measured(cli, sweep):
    assert sweep.meta.origin == "measured"
    assert cli("stages", sweep.id, "--switch-time", "1ms", "--json").json["origin"] == "estimated"
