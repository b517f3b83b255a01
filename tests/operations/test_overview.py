"""What the dashboard's first page is drawn from."""

import pytest

from comppow.core.results.recommendation import Recommendations
from comppow.operations.browse.overview import overview_of
from comppow.store.results import put_result


def test_energy_is_summed_by_component_and_totals_stay_apart(cli, store, tmp_path):
    (tmp_path / "dies.csv").write_text(
        "time_s,total_w,xcd_w,iod_w,hbm_w\n0,500,300,150,50\n2,500,300,150,50\n"
    )
    (tmp_path / "total.csv").write_text("time_s,power_w\n0,100\n3,100\n")
    for name in ("dies.csv", "total.csv"):
        cli("import", tmp_path / name)
    cli("record", "--device", "sim", "--", "sleep", "0.1")
    assert overview_of(store.items()).energy_j == pytest.approx(
        {"xcd": 600, "iod": 300, "hbm": 100, "total": 300}
    )


def test_a_saving_is_found_behind_any_number_of_newer_items(cli, store, tmp_path):
    (tmp_path / "sweep.csv").write_text("workload,clock_mhz,time_s,energy_j\nw,1400,1,100\nw,1200,1.01,90\n")
    cli("import", tmp_path / "sweep.csv")
    cli("recommend")
    for _ in range(101):
        put_result(store, Recommendations())
    assert [each.advice.energy_saving_pct for each in overview_of(store.items()).savings] == pytest.approx(
        [10]
    )
