"""`comppow profile PLAN.toml`."""

import pytest

from comppow.core.recommendation import Alternative, Recommendation
from comppow.core.setting import Setting
from comppow.operations.study import cap_effects

GEMM, GATHER = "gemm:8192x8192x10240", "all-gather:160MB"
PLAN = f"""
workloads = ["{GATHER}", "{GEMM}", "{GEMM}+{GATHER}"]
devices = "sim"
budget = {{ duration = "0.2s" }}
"""


def test_one_command_gives_the_papers_findings_and_one_report(cli, tmp_path):
    (tmp_path / "operators.toml").write_text(PLAN)
    study = cli("profile", tmp_path / "operators.toml", "--duration", "0.5s", "--json").json
    gather, gemm, _ = (each["kernel"]["power_w"] for each in study["workloads"])
    assert (study["reference"], study["origin"]) == (GEMM, "simulated")
    assert (gemm["xcd"] > gemm["iod"], gather["iod"] > gather["xcd"]) == (True, True)
    savings = {
        tuple(each["caps"]): each["mean_saving_pct"]
        for each in study["cap_effects"]
        if each["kind"] == "all-gather"
    }
    assert savings["clock_mhz",] > savings["power_cap_w",]
    fewest, *_, most = (point for point in study["partitions"][0]["points"] if point["comm_cus"])
    assert fewest["ends_s"][1] > most["ends_s"][1]

    assert cli("report", "operators", "--output", tmp_path / "study.html").status == 0
    report = (tmp_path / "study.html").read_text()
    titles = (
        "Component power against",
        "Clock cap against",
        "against arithmetic",
        "through each",
        "and together",
        "CUs for",
    )
    assert [title for title in titles if title not in report] == []


def test_a_cap_that_is_over_the_budget_counts_as_no_saving():
    def advice(workload, saving_pct, objection=None):
        best = Alternative(
            knobs="",
            setting=Setting(clock_mhz=900),
            energy_saving_pct=saving_pct,
            slowdown_pct=1.5,
            objection=objection,
        )
        figures = {"energy_saving_pct": 0, "slowdown_pct": 0, "points_measured": 2, "reason": ""}
        return Recommendation(workload=workload, setting=Setting(), alternatives=(best,), **figures)

    found = [advice("a", 12), advice("b", 6), advice("c", 30, "too slow")]
    (effect,) = cap_effects(found, dict.fromkeys("abc", "gemm"))
    assert (effect.mean_saving_pct, effect.mean_slowdown_pct, effect.best_saving_pct) == pytest.approx(
        (6, 1, 12)
    )


def test_a_study_refuses_a_setting(cli, tmp_path):
    assert "no --clock" in cli("profile", tmp_path / "plan.toml", "--clock", "900").error
