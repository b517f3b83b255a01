import pytest

from comppow import Measurement, Setting
from comppow.core.gpu import Gpu
from comppow.core.sweep import Point, Sweep
from comppow.models.kernel_matching import match_kernels
from comppow.store.sweeps import put_sweep
from tests.rigs.recordings import kernels, saved, track


def swept(store, workload, points, model=None):
    rows = [
        Point(workload=workload, setting=Setting(clock_mhz=clock), measurement=Measurement(*cost))
        for clock, cost in points.items()
    ]
    return put_sweep(store, Sweep(points=tuple(rows), gpus=(Gpu(id="0", model=model),))).id


@pytest.fixture
def sweeps(store):
    """At 1500 MHz the GEMM is untouched and the all-gather saves 20%; at 1000 MHz the GEMM is 20% slower."""
    return (
        swept(store, "gemm:8192x8192x8192", {2000: (1, 700), 1500: (1, 700), 1000: (1.2, 600)}, "MI300X"),
        swept(store, "all-gather:1GB", {2000: (1, 500), 1500: (1.01, 400), 1000: (1.05, 350)}, "MI300X"),
    )


@pytest.fixture
def predict(store, cli, sweeps):
    def run(rows, *options, sweeps=sweeps):
        (advice,) = cli(
            "predict", saved(store, track(kernels=kernels(*rows))).id, *sweeps, *options, "--json"
        ).json["recommendations"]
        return advice

    return run


def test_an_operators_saving_shrinks_to_its_share_of_the_job(predict):
    advice = predict([("gemm", 0, 6), ("nccl", 6, 8), ("gemm", 9, 10)])
    assert (advice["setting"]["clock_mhz"], advice["basis"]) == (1500, "predicted")
    # 7 s at 700 W, 2 s at 500 W, and 1 s idle at a fifth of 700 W.
    assert advice["energy_saving_pct"] == pytest.approx(100 * 200 / (4900 + 1000 + 140))
    assert advice["slowdown_pct"] == pytest.approx(0.2)


def test_a_collective_hidden_behind_a_gemm_saves_nothing(predict):
    advice = predict([("gemm", 0, 10), ("nccl", 2, 8)])
    assert (advice["change"], advice["energy_saving_pct"]) == (False, 0)
    assert "1000 MHz: 14.3% for 20.0% more time" in advice["reason"]


def test_kernels_without_a_sweep_save_nothing_and_widen_the_interval(predict):
    advice = predict([("nccl", 0, 5), ("attention", 5, 10), ("gemm", 10, 10.000001)], "--clock", "1500")
    assert (advice["energy_saving_pct"], advice["slowdown_pct"]) == pytest.approx((10, 1), rel=1e-4)
    assert advice["slowdown_interval_pct"] == pytest.approx([0.5, 0.5 + 50 * (2000 / 1500 - 1)], rel=1e-4)
    assert "50% has no sweep" in advice["notes"][0]


def test_a_cap_between_those_measured_comes_from_the_fit(predict, store):
    compute_bound = swept(
        store, "gemm:64x64x64", {clock: (2000 / clock, 700) for clock in (2000, 1600, 1300, 1000)}
    )
    advice = predict([("gemm", 0, 1)], "--clock", "1800", sweeps=[compute_bound])
    assert advice["slowdown_pct"] == pytest.approx(100 * (2000 / 1800 - 1), abs=0.3)
    assert not advice["meets_goal"]


def test_what_cannot_be_predicted_is_refused(store, cli, sweeps):
    job, unlike = (saved(store, track(kernels=kernels((name, 0, 1)))).id for name in ("gemm", "relu"))
    assert "No sweep reaches" in cli("predict", job, *sweeps, "--clock", "600").error
    assert "sweep --from" in cli("predict", unlike, *sweeps).error
    assert "has no kernels" in cli("predict", saved(store, track()).id, *sweeps).error


def test_sweeps_of_another_model_are_warned_of(store, cli, sweeps):
    job = saved(store, track(kernels=kernels(("gemm", 0, 1)), model="NVIDIA H100"))
    result = cli("predict", job.id, *sweeps)
    assert "do not carry over" in result.err
    assert f"whole job ({job.id})" in result.out


def test_kernels_match_by_name_then_by_spec_then_by_time():
    rows = kernels(
        ("mine", 0, 1),
        ("sgemm", 1, 2),
        ("sgemm", 2, 2.002),
        ("nccl", 3, 4),
        workload=[None, "gemm:2x2x2", None, None],
    )
    matched, exact = match_kernels(rows, {"gemm:2x2x2:bf16": 0.001, "gemm:9x9x9": 1, "mine": 5})
    assert (matched.tolist(), exact.tolist()) == ([2, 0, 0, -1], [True, True, False, False])


@pytest.mark.parametrize("label", ["all-gather", "AllReduce 1GB", "reduce_scatter"])
def test_a_collective_that_a_table_names_without_a_size_stands_for_communication(label):
    matched, _ = match_kernels(kernels(("ncclAllGather", 0, 1), ("relu", 1, 2)), {label: 1})
    assert matched.tolist() == [0, -1]


def test_a_collectives_sweep_alone_does_not_clear_a_cap_for_the_gemms(predict, sweeps):
    rows = [("gemm", 0, 5), ("nccl", 5, 10)]
    assert not predict(rows, sweeps=sweeps[1:])["change"]
    assert predict(rows, "--clock", "1000", sweeps=sweeps[1:])["slowdown_pct"] == pytest.approx(50 + 2.5)


@pytest.mark.parametrize(
    ("traced", "swept_on", "warned"),
    [
        ("NVIDIA A100", "A10", True),
        ("GeForce RTX 3090 Ti", "RTX 3090", True),
        ("NVIDIA RTX 6000 Ada Generation", "Quadro RTX 6000", True),
        ("NVIDIA A100-SXM4-80GB", "A100 80GB", False),
    ],
)
def test_a_model_is_known_by_its_words_and_not_its_letters(store, cli, traced, swept_on, warned):
    sweep = swept(store, "gemm:8x8x8", {2000: (1, 700), 1500: (1, 600)}, swept_on)
    job = saved(store, track(kernels=kernels(("gemm", 0, 1)), model=traced))
    assert ("do not carry over" in cli("predict", job.id, sweep).err) == warned


def test_a_prediction_from_measured_sweeps_is_an_estimate(store, cli, sweeps):
    result = cli("predict", saved(store, track(kernels=kernels(("nccl", 0, 1)))).id, *sweeps, "--json").json
    assert (result["origin"], result["recommendations"][0]["origin"]) == ("estimated", "estimated")


def test_a_cap_that_unswept_kernels_could_take_over_the_budget_is_not_advised(predict):
    rows = [("nccl", 0, 7), ("gemm", 7, 8), ("attention", 8, 10)]
    # The attention kernels may slow with the clock: a fifth of the job, by a third.
    advice = predict(rows)
    assert (advice["change"], advice["outcome"]) == (False, "inconclusive")
    assert "up to 7.4% more time" in advice["reason"]
    assert "advise -- COMMAND" in advice["would_settle"]
    assert predict(rows, "--max-slowdown", "8%")["setting"]["clock_mhz"] == 1500
    assert not predict(rows, "--clock", "1500")["meets_goal"]
