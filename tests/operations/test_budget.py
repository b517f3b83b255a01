import itertools
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow import Measurement, Setting
from comppow.allocate.budget.knapsack import choose
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.core.results.sweep import SweepSummary
from comppow.core.sweep import Point, Sweep
from comppow.formats.host_lists import expand_names
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from comppow.store.sweeps import put_sweep
from tests import needs

TIMES_S = {
    "hungry": {100: 2.0, 150: 4 / 3, 200: 1.0},
    "frugal": {100: 1.0, 150: 1.0, 200: 1.0},
    "light": {100: 1.0, 150: 2 / 3, 200: 0.5},
    "leaky": {100: 2.0, 200: 1.0},
}
NODE = '[[nodes]]\nname = "n[1-2]"\ngpus = 1\nmax_cap_w = 200\nhost_w = 50\n'


def job(name, nodes, **keys):
    lines = (f"{key} = {value!r}" for key, value in ({"name": name, "nodes": nodes} | keys).items())
    return "[[jobs]]\n" + "\n".join(lines) + "\n"


@pytest.fixture
def budget(cli, store, tmp_path):
    points = [
        Point(
            workload=workload,
            setting=Setting(power_cap_w=cap),
            measurement=Measurement(time_s, time_s * (max(cap, 120) if workload == "leaky" else 0.9 * cap)),
        )
        for workload, times in TIMES_S.items()
        for cap, time_s in times.items()
    ]
    put_sweep(store, Sweep(points=tuple(points)), SweepSummary(name="caps"))

    def run(text, watts, *options):
        (tmp_path / "rack.toml").write_text(text)
        return cli("budget", tmp_path / "rack.toml", "--watts", watts, *options)

    return run


def caps(document):
    return [cap for node in document["nodes"] for cap in node["power_caps_w"]]


PAIR = (
    NODE + job("a", "n1", sweep="caps", workload="hungry") + job("b", "n2", sweep="caps", workload="frugal")
)


def test_power_goes_to_the_job_that_uses_it(budget):
    plan = budget(PAIR, 400, "--json").json
    assert caps(plan) == [200, 100]
    assert plan["equal_cap_w"] == 150
    assert (plan["throughput_pct"], plan["equal_throughput_pct"]) == pytest.approx((100, 87.5))
    assert plan["further_cut"]["throughput_pct"] < 100
    assert "against 87.5% with equal caps" in budget(PAIR, 400).out


def test_a_synchronous_job_is_balanced(budget):
    plan = budget(NODE + job("a", "n[1-2]", sweep="caps", workload=["hungry", "light"]), 400, "--json").json
    assert caps(plan) == [200, 100]
    assert plan["jobs"][0]["slowdown_pct"] == pytest.approx(0)


def test_least_worst_slowdown_shares_the_pain(budget):
    rack = (
        NODE
        + job("a", "n1", sweep="caps", workload="hungry", weight=9)
        + job("b", "n2", sweep="caps", workload="light")
    )
    assert caps(budget(rack, 400, "--json").json) == [200, 100]
    assert caps(budget(rack, 400, "--objective", "worst-slowdown", "--json").json) == [150, 150]


def test_an_infeasible_budget_names_the_least_and_counts_power_above_the_cap(budget):
    rack = 'margin = "20%"\n' + NODE + job("a", "n[1-2]", sweep="caps", workload="leaky")
    assert "least feasible is 425 W" in budget(rack, 424).error  # (2 x 120 + 2 x 50) / 0.8
    assert caps(budget(rack, 425, "--json").json) == [100, 100]


def test_a_job_with_no_sweep_gets_at_least_the_equal_share(budget):
    plan = budget(
        NODE + job("a", "n1", sweep="caps", workload="hungry") + job("new", "n2"), 400, "--json"
    ).json
    assert caps(plan) == [150, 150]
    assert plan["jobs"][1]["slowdown_pct"] is None


@pytest.mark.parametrize(("max_cap_w", "cap_w", "slowdown_pct"), [(200, 160, 0), (130, 130, 100 / 3)])
def test_a_baseline_counts_at_the_limit_that_it_was_measured_under(
    budget, store, max_cap_w, cap_w, slowdown_pct
):
    points = [
        Point(workload="w", setting=Setting(power_cap_w=cap), measurement=Measurement(time_s, 100 * time_s))
        for cap, time_s in ((100, 2.0), (None, 1.0))
    ]
    sweep = Sweep(points=tuple(points), gpus=(Gpu(id="0", power_limit_w=160),))
    put_sweep(store, sweep, SweepSummary(name="limited"))
    plan = budget(
        NODE.replace("200", str(max_cap_w)) + job("a", "n[1-2]", sweep="limited"), 900, "--json"
    ).json
    assert caps(plan) == [cap_w] * 2
    assert plan["jobs"][0]["slowdown_pct"] == pytest.approx(
        slowdown_pct
    )  # Halfway from 0.5 to 1 step a second.
    assert any("limit of 160 W" in text for text in plan["warnings"]) == (max_cap_w > 160)


def test_recordings_give_the_coincident_peak(budget, store):
    time_ns = np.arange(200) * 10**9
    for name, phase in (("even", 0), ("odd", 1)):
        watts = np.where(np.arange(200) // 10 % 2 == phase, 200.0, 100.0)
        track = Track(gpu=Gpu(id="0"), samples=pd.DataFrame({"time_ns": time_ns, "total_w": watts}))
        save_recording(store, Recording(tracks=[track]), Meta(kind="recording", name=name))
    rack = NODE + job("a", "n1", recording="even") + job("b", "n2", recording="odd")
    load = budget(rack, "1.05kW", "--json").json["load"]
    assert (load["peak_w"], load["p99_w"], load["headroom_w"], load["more_nodes"]) == (400, 400, 650, 3)
    assert "Slowdown is unknown" in budget(rack, "1kW").out


def constant(store, name, watts_by_host, **meta):
    samples = pd.DataFrame({"time_ns": np.arange(20) * 30 * 10**9})
    tracks = [
        Track(gpu=Gpu(id="0", host=host), samples=samples.assign(total_w=float(watts)))
        for host, watts in watts_by_host.items()
    ]
    save_recording(store, Recording(tracks=tracks), Meta(kind="recording", name=name, **meta))


@pytest.mark.parametrize("recording", ["cluster", ["first", "second"], "job:7"])
def test_a_job_is_read_from_its_own_nodes_in_any_recordings(budget, store, recording):
    constant(store, "cluster", {"n1.rack": 190, "n2.rack": 170, "idle": 10})
    constant(store, "first", {"n1": 190}, group="7")
    constant(store, "second", {"n2": 170}, group="7")
    plan = budget(NODE + job("a", "n1,n2", recording=recording), 500, "--json").json
    assert plan["load"]["peak_w"] == pytest.approx(190 + 170 + 2 * 50)
    assert "30 s apart" in plan["warnings"][0]


def test_two_recordings_of_one_gpu_are_not_averaged(budget, store):
    for name in ("day", "night"):
        constant(store, name, {"n1": 190})
    assert "GPU 0 of n1" in budget(NODE + job("a", "n1", recording=["day", "night"]), 500).error


@pytest.mark.parametrize("pattern", ["gpu[01-03,07],login", "r[1-2]n[8-10]", "a,b", "n[9-11]"])
def test_node_lists_mean_what_they_mean_to_slurm(pattern, tmp_path):
    (tmp_path / "slurm.conf").write_text("ClusterName=test\nSlurmctldHost=localhost\n")
    command = [needs.program("scontrol"), "show", "hostnames", pattern]
    names = subprocess.check_output(command, env={"SLURM_CONF": str(tmp_path / "slurm.conf")}, text=True)
    assert expand_names(pattern) == names.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "nodes"),
        ("marign = 0.1\n" + NODE, "marign"),
        ("margin = 5\n" + NODE, "Write 5%"),
        (NODE + NODE, "listed 2 times"),
        (NODE + job("a", "n3"), "'n3'"),
        (NODE + job("a", "n1") + job("b", "n1"), "both have GPU 0"),
        (NODE + job("a", "n1", sweep="caps"), "needs a `workload`"),
        (NODE.replace("1-2", "1-999999999"), "at most 20,000"),
        (NODE.replace("1-2", "1-999]r[1-999"), "at most 20,000"),
        (NODE.replace("n[1-2]", "n1 n2"), "Cannot read the node name"),
        (NODE.replace("50", '"1,200 W"'), "`nodes[0].host_w`"),
        (NODE.replace('"', "\u201d"), "straight quotes"),
        (NODE.replace("gpus = ", "gpus =\xa0"), "no-break space"),
        (NODE.replace("200", "0.2"), "max_cap_w from 10 W"),
        (NODE + "margin = 0.1", "Move `margin` above"),
        (NODE + job("a", "n1", synchronous=False), "lower case"),
        (NODE + job("a", "n1", workload="hungry"), "no `sweep`"),
    ],
)
def test_a_bad_rack_file_names_its_cause(budget, text, cause):
    assert cause in budget(text, 400).error


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_the_knapsack_equals_brute_force(seed, tightness):
    rng = np.random.default_rng(seed)
    costs, values = rng.integers(1, 60, (5, 4)).astype(float), rng.random((5, 4))
    capacity = costs.min(1).sum() + tightness * np.ptp(costs, axis=1).sum()
    rows = np.arange(5)
    feasible = (each for each in itertools.product(range(4), repeat=5) if costs[rows, each].sum() <= capacity)
    choice = choose(costs, values, capacity)
    assert costs[rows, choice].sum() <= capacity
    assert values[rows, choice].sum() == pytest.approx(max(values[rows, each].sum() for each in feasible))


def test_a_jobs_swing_and_what_its_cap_takes_off_are_given(cli, tmp_path):
    """8 GPUs in step, for 1.5 s at 700 W and 0.5 s at 150 W. A budget of 4,000 W caps each at 500 W."""
    rows = (
        f"{tick / 10},{gpu},{700 if tick % 20 < 15 else 150}\n" for tick in range(600) for gpu in range(8)
    )
    (tmp_path / "power.csv").write_text("time_s,gpu,power_w\n" + "".join(rows))
    cli("import", tmp_path / "power.csv", "--name", "steps")
    (tmp_path / "rack.toml").write_text(
        '[[nodes]]\nname = "n"\ngpus = 8\nmin_cap_w = 300\nmax_cap_w = 750\nhost_w = 0\n'
        '[[jobs]]\nname = "train"\nnodes = "n"\nrecording = "steps"\n'
    )
    (swing,) = cli("budget", tmp_path / "rack.toml", "--watts", 4000, "--json").json["load"]["swings"]
    assert (swing["job"], swing["period_s"]) == ("train", pytest.approx(2))
    assert (swing["range_w"], swing["range_cut_w"]) == pytest.approx((8 * 550, 8 * 200), rel=0.01)
    assert swing["band_share_pct"] > 95
    assert "4,400 W" in cli("show").out


def test_the_margin_and_the_further_cut_are_told_apart(budget):
    out = budget(f'margin = "5%"\n{PAIR}', 400).out
    assert re.search(r"Kept free as a 5% margin +20 W", out)
    assert "If the budget were cut to 380 W, lower caps would keep" in out
