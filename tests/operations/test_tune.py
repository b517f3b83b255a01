import math
import shlex

import pytest

from comppow.collect.sweep.job.session import FinishedError
from comppow.collect.tuning import Tuning
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.setting import Setting
from tests.rigs import amd_tree, fake_amdsmi, virtual_job
from tests.rigs import simulated_loop as sim
from tests.rigs.simulation import random_chip

LOOP = [sim.GEMM, sim.ALL_GATHER, sim.ALL_GATHER]


@pytest.mark.parametrize(
    ("seed", "loop", "source"),
    [(0, LOOP, "marks"), (2, LOOP, "power"), (1, [sim.GEMM] * 3 + [sim.ALL_GATHER, 0.04], "marks")],
)
def test_the_cap_that_is_kept_has_most_of_the_best_saving_within_the_budget(seed, loop, source):
    chip = random_chip(seed)
    base, best = sim.static_cost(chip, loop, None), sim.best_static_saving(chip, loop, 0.02)
    tuning, bench, _ = sim.tuned(
        chip, [loop] * 1000, 0.02, seed=seed, marks=source == "marks", until_settled=True
    )
    kept = tuning.phases[0].experiment.verdict().setting
    slowdown, saving = sim.effect(sim.static_cost(chip, loop, kept.clock_mhz), base)
    assert (bench.definition.source, tuning.settled_ns is not None) == (source, True)
    assert slowdown <= 0.02
    assert saving >= 0.8 * best


def test_a_seeded_simulation_is_the_same_whenever_it_is_run(monkeypatch):
    def caps_at(now_s):
        monkeypatch.setattr("time.time_ns", lambda: now_s * 10**9)
        return sim.tuned(random_chip(0), [LOOP] * 250, 0.02, marks=True)[2]

    assert caps_at(1_798_698_379) == caps_at(1_798_698_415)


def tuned_in_virtual_time(job, script):
    """Tune a job until `script`, which maps seconds to what then happens, has run out. Returns the caps then."""
    session, bench = virtual_job.rigged(job, math.inf, block_s=1)
    tuning, sleep, caps = Tuning(session, bench, [Gpu(id="0")], list(job.truth), Goal()), job.sleep, []

    def scripted_sleep(duration_s):
        sleep(duration_s)
        if job.elapsed_s > min(script):
            caps.append(job.setting)
            script.pop(min(script))()
        if not script:
            raise FinishedError("The job ended.")

    job.sleep = scripted_sleep
    tuning.run()
    return tuning, caps


def test_it_tests_again_when_the_workload_changes():
    second = virtual_job.curve(lambda share: 0.4 * (1 / share - 1), lambda share: 0.8 * share**2)
    job = virtual_job.VirtualJob(virtual_job.KNEE, virtual_job.CALM)
    tuning, caps = tuned_in_virtual_time(job, {400: lambda: setattr(job, "truth", second), 800: lambda: None})
    assert virtual_job.effect(second, caps[0])[0] > 0.05
    assert len(tuning.phases) == 2
    (time, power), default_power = second[caps[1]], second[Setting()][1]
    assert time <= 1.02
    assert time * power < 0.97 * default_power


def test_the_default_returns_while_the_steps_have_stopped():
    job = virtual_job.VirtualJob(virtual_job.KNEE, virtual_job.CALM)
    script = {400: lambda: job.spend(60, 80), 430: lambda: None, 490: lambda: None}
    tuning, (before, during, after) = tuned_in_virtual_time(job, script)
    assert (before.clock_mhz is not None, during, after) == (True, Setting(), before)
    phases = tuning.marks().query("lane == 'tuner'")["name"].tolist()
    assert (phases[0], "trying" in phases, phases[-1]) == ("searching", True, "holding")


def test_an_unchanged_child_on_the_emulated_node_is_tuned_and_the_gpu_restored(
    cli, store, emulate, monkeypatch
):
    node = emulate(count=1)
    fake_amdsmi.install(monkeypatch)
    job = node.job("--steps", 240, "--quiet", sim.GEMM, sim.ALL_GATHER, sim.ALL_GATHER)
    tuning = cli("tune", "--device", "amd:0", "--max-slowdown", "5%", "--json", "--", *job).json["tuning"]
    assert tuning["source"] == "power"
    assert tuning["chosen"]["clock_mhz"] < 1600
    assert tuning["chosen"]["energy_saving_pct"] > 3
    assert tuning["chosen"]["slowdown_pct"] <= 5
    assert set(store.get("latest", "recording").table("marks")["lane"]) == {"tuner", "iteration"}
    assert tuning["reason"] in cli("show", store.get("latest", "recording").id).out
    advice = cli("show", tuning["recommendation_id"], "--json").json["recommendations"][0]
    assert advice["setting"]["clock_mhz"] == tuning["chosen"]["clock_mhz"]
    assert node.caps(0) == (2100, 750, "auto")


def test_a_cap_that_is_refused_leaves_the_job_running_to_its_own_status(cli, emulate, monkeypatch):
    node = emulate(count=1)
    fake_amdsmi.install(monkeypatch)
    fake_amdsmi.set_faults(next(node.sysfs.glob("bus/pci/devices/*/pp_od_clk_voltage")).parent, "refuse")
    job = node.job("--steps", 50, "--status", 3, sim.GEMM, sim.ALL_GATHER)
    result = cli("tune", "--device", "amd:0", "--max-slowdown", "10%", "--", *job)
    assert result.status == 3
    assert "step 50" in result.out
    assert "ran on at the default clock" in result.err


def test_a_job_without_iterations_is_left_alone(cli):
    assert "No iterations showed" in cli("tune", "--device", "sim", "--", "true").out
    assert "no command" in cli("tune", "--device", "sim").error


def test_under_a_ceiling_the_slow_gpu_of_an_unchanged_job_gets_the_others_watts(cli, emulate, monkeypatch):
    node = emulate(2, period_s=0.005, chips=[{}, {"floor_v": 0.7, "top_v": 1.05}])
    fake_amdsmi.install(monkeypatch)
    job = node.job("--steps", 450, "--gpus", "0,1", "--barrier", sim.GEMM, sim.GEMM)
    result = cli("tune", "--power-ceiling", "1.2kW", "--json", "--", *job).json
    balance = result["balance"]
    fast, slow = balance["gpus"]
    assert (balance["outcome"], fast["start_w"], slow["start_w"]) == ("gain", 600, 600), balance
    assert 610 < slow["power_cap_w"] <= 1200 - fast["power_cap_w"]
    assert balance["trial"]["slowdown_pct"] < -1
    assert "add up to 1500 W" in " ".join(result["warnings"])
    assert f"{slow['power_cap_w']:.0f} W" in cli("show", result["id"]).out
    assert [node.caps(index)[1] for index in (0, 1)] == [750, 750]


def test_a_ceiling_that_cannot_be_kept_is_refused_before_the_job_runs(cli, tmp_path):
    def tune(*options):
        return cli("tune", "--device", "sim", *options, "--", "touch", tmp_path / "ran")

    assert "at least 300 W" in tune("--power-ceiling", "200W").error
    assert "Drop one" in tune("--power-ceiling", "600W", "--max-slowdown", "5%").error
    assert not (tmp_path / "ran").exists()
    assert "No steady iterations" in tune("--power-ceiling", "600W").out


def test_a_move_that_is_refused_leaves_the_job_running_under_the_ceiling(cli, emulate, monkeypatch):
    node = emulate(2, period_s=0.005, chips=[{}, {"floor_v": 0.7, "top_v": 1.05}])
    fake_amdsmi.install(monkeypatch)
    faults = amd_tree.device_folder(node.sysfs, 1) / "fake_faults"
    caps = " ".join(str(amd_tree.hwmon_folder(node.sysfs, index) / "power1_cap") for index in (0, 1))
    job = shlex.join(node.job("--steps", 100, "--gpus", "0,1", "--barrier", sim.GEMM, sim.GEMM))
    script = f"echo refuse-power >{faults}; {job}; echo caps $(cat {caps}); rm {faults}; exit 3"
    result = cli("tune", "--power-ceiling", "1200W", "--", "sh", "-c", script)
    assert (result.status, "caps 600000000 600000000" in result.out) == (3, True)
    assert "ran on under the ceiling" in result.err
    assert [node.caps(index)[1] for index in (0, 1)] == [750, 750]
