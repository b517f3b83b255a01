import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow import ComppowError
from comppow.cli.goal_options import read_goal

TABLE = "workload,clock_mhz,time_s,energy_j\njob,1400,10,1000\njob,1200,10.1,900\njob,1000,11,800\njob,800,14,700\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "sweep.csv").write_text(TABLE)
    return tmp_path / "sweep.csv"


def test_the_public_training_sweep_saves_what_its_table_allows(cli, reference):
    sweep = cli("import", reference / "sweeps/a100-llm-training.csv", "--json").json
    advice = cli("recommend", "latest", "--max-slowdown", "5%", "--json").json
    assert (advice["kind"], advice["sweep_id"]) == ("recommendation", sweep["id"])
    assert sum(each["energy_saving_pct"] for each in advice["recommendations"]) / 8 == pytest.approx(
        11.65, abs=0.005
    )
    # 235 W is half of what these GPUs draw.
    with_host = cli("recommend", "latest", "--max-slowdown", "5%", "--host-power", "235W", "--json").json
    assert with_host["mean_saving_pct"] == pytest.approx(6.3, abs=0.05)


def test_a_clock_that_the_mi210_ignored_is_never_advised(cli, reference):
    cli("import", reference / "sweeps/mi210-clock-not-applied.csv")
    for each in cli("recommend", "latest", "--max-slowdown", "5%", "--json").json["recommendations"]:
        assert not each["change"]
        assert "800 MHz was not applied" in each["reason"]
        assert each["outcome"] == "inconclusive"


@pytest.mark.parametrize(
    ("options", "clock"),
    [
        ([], 1200),
        (["--deadline", "12s"], 1000),
        (["--objective", "edp"], 1000),
        (["--objective", "edp", "--max-slowdown", "2%"], 1200),
        (["--objective", "time", "--max-energy", "0.75kJ"], 800),
        (["--objective", "cost", "--gpu-hour-price", "$2.50", "--price", "0.15"], 1400),
    ],
    ids=str,
)
def test_options_make_the_goal(cli, table, options, clock):
    cli("import", table)
    advice = cli("recommend", *options, "--json").json
    assert advice["recommendations"][0]["setting"] == {
        "clock_mhz": clock,
        "power_cap_w": None,
        "comm_cus": None,
    }
    assert advice["recommendations"][0]["reason"] in cli("show", advice["id"]).out


def test_replay_stores_only_what_the_search_measured(cli, store, table):
    advice = cli("sweep", "--replay", table, "--max-points", 3, "--max-slowdown", "10%", "--json").json
    measured = store.get(advice["sweep_id"]).table("points")
    assert len(measured) == 3
    assert (
        advice["recommendations"][0]["setting"]["clock_mhz"]
        == measured.query("time_s <= 11")["clock_mhz"].min()
    )
    assert (
        cli("sweep", "job", "--replay", table, "--grid", "--json").json["recommendations"][0][
            "points_measured"
        ]
        == 4
    )
    assert "It has: job" in cli("sweep", "other", "--replay", table).error


def test_a_log_cannot_justify_a_cap(cli, tmp_path):
    (tmp_path / "log.csv").write_text("time_s,power_w\n0,100\n1,110\n2,105\n")
    cli("import", tmp_path / "log.csv")
    assert "cannot justify a cap" in cli("recommend", "latest").error
    assert "is a log" in cli("sweep", "--replay", tmp_path / "log.csv").error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--objective", "cost"], "--price"),
        (["--objective", "speed"], "edp"),
        (["--limit", "500"], "p99_ttft_ms=500"),
    ],
)
def test_a_bad_goal_names_its_cause(cli, options, cause):
    assert cause in cli("recommend", *options).error


@given(st.text(max_size=12))
def test_any_limit_is_read_or_refused(text):
    try:
        ((name, ceiling),) = read_goal(limits=[text + "=5"]).limits.items()
    except ComppowError:
        assert not text.replace("<", "").strip()
    else:
        assert (bool(name), ceiling) == (True, 5)


def test_a_long_list_is_cut_and_a_shared_reason_is_given_once(cli, tmp_path):
    rows = "".join(f"job{index},1400,10,1000\n" for index in range(130))
    (tmp_path / "many.csv").write_text("workload,clock_mhz,time_s,energy_j\n" + rows)
    cli("import", tmp_path / "many.csv")
    printed = cli("recommend").out
    assert "and 30 more workloads" in printed
    assert printed.count("only one setting") == 1


@pytest.mark.parametrize(
    ("title", "sound", "failed"),
    [
        ("status", "ok", "OOM"),
        ("State", "COMPLETED", "CANCELLED by 7"),
        ("exit_code", 0, 137),
        ("ok", True, False),
    ],
)
def test_a_run_that_failed_is_left_out(cli, tmp_path, title, sound, failed):
    rows = [f"2100,{sound},100,70000", f"1700,{sound},101.2,59700", f"1500,{failed},95,50000"]
    (tmp_path / "t.csv").write_text("\n".join([f"clock_mhz,{title},time_s,energy_j", *rows]))
    assert "runs that failed" in cli("import", tmp_path / "t.csv").err
    (found,) = cli("recommend", "--json").json["recommendations"]
    assert found["setting"]["clock_mhz"] == 1700


def test_a_run_that_was_cut_short_is_not_taken_for_a_fast_one(cli, tmp_path):
    rows = "2100,100,70000\n1900,100.5,64300\n1700,101.2,59700\n1500,31,16700\n1300,111,55500"
    (tmp_path / "t.csv").write_text(f"clock_mhz,time_s,energy_j\n{rows}")
    cli("import", tmp_path / "t.csv")
    (found,) = cli("recommend", "--json").json["recommendations"]
    assert (found["setting"]["clock_mhz"], "cut short" in found["notes"][0]) == (1700, True)
