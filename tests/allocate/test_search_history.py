import numpy as np
import pytest

from comppow.allocate.search.exploration import Search
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.sweep import Choice
from comppow.models.surrogate.history import DEPTHS
from comppow.models.surrogate.posterior import Prior
from comppow.operations.recommend.history import history_of as stored_history
from comppow.store.sweeps import put_sweep
from tests.rigs.public_sweeps import best_saving, load
from tests.rigs.search_scores import history_of, savings, shares_with_history
from tests.rigs.sweep_tables import clock_table, row, sweep_of

TABLES = [clock_table(range(600, 2001, 20), scaling=scaling) for scaling in (0.04, 0.06, 0.08)]


def share(counts, history):
    found = [list(savings(table, 0.02, counts, Prior(history=history))) for table in TABLES]
    return np.sum(found, axis=0) / sum(best_saving(table, 0.02) for table in TABLES)


def test_like_workloads_make_four_points_enough():
    alike = history_of([clock_table(scaling=scaling) for scaling in (0.05, 0.07)])
    assert share([4], alike) > max(0.9, share([4], ()) + 0.1)


def test_four_points_find_most_of_the_saving_in_public_training_sweeps(reference):
    assert shares_with_history(load(reference, "a100-llm-training"), [4]).min() >= 88


def test_unlike_workloads_only_delay_the_search():
    assert share([7], history_of([clock_table(scaling=1)])) > 0.9


def test_history_is_of_the_same_model_and_never_the_simulators(store):
    def swept(workload, model, origin="measured"):
        rows = [row(clock, 2000 / clock, 100, workload=workload) for clock in (2000, 1600, 1300, 1000)]
        put_sweep(store, sweep_of(*rows, gpus=(Gpu(id="0", model=model),), origin=origin))

    swept("gemm", "NVIDIA A100-SXM4-80GB")
    swept("other model", "A10")
    swept("no model", None)
    swept("made up", "A100", "simulated")
    (response,) = stored_history(store, "A100", "measured")
    # Time follows the clock, and energy stays, so power falls as time rises.
    assert response.log_time == pytest.approx(DEPTHS)
    assert np.interp(np.log(1.5), DEPTHS, response.log_power) == pytest.approx(-np.log(1.5))


def test_a_gemms_curve_does_not_steer_the_search_of_a_collective():
    def visited(history):
        choices = [Choice(each) for each in TABLES[0]]
        search = Search(
            choices=choices,
            goal=Goal(),
            max_points=4,
            workload="all-gather:1GB",
            prior=Prior(history=history),
        )
        return [choice for choice, _ in search.run(lambda choice: TABLES[0][choice.setting])]

    assert visited(history_of([clock_table(scaling=1)])) == visited(())
    assert visited(history_of([clock_table(scaling=0.05)])) != visited(())


def test_a_live_sweep_starts_from_the_stores_earlier_ones(store, cli):
    def caps_tried():
        advice = cli(
            "sweep", "all-gather:4GB", "--device", "sim", "--knobs", "clock", "--max-points", 3, "--json"
        )
        (found,) = advice.json["recommendations"]
        assert found["slowdown_pct"] <= 2
        return set(store.get(advice.json["sweep_id"]).table("points")["clock_mhz"].dropna())

    unaided = caps_tried()
    assert caps_tried() == unaided  # Two caps are too few to learn from.
    cli("sweep", "all-gather:1GB", "--device", "sim", "--knobs", "clock")
    assert caps_tried() != unaided
