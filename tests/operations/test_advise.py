import json

import pytest


def log(path, *watts):
    """100 s of constant power on each GPU."""
    rows = (f"{second},{gpu},{power}" for second in range(101) for gpu, power in enumerate(watts))
    path.write_text("time_s,gpu,power_w\n" + "\n".join(rows) + "\n")
    return path


def test_the_serving_log_leads_with_seven_idle_gpus(cli, reference):
    advice = cli("advise", reference / "power/mi300x-8gpu-vllm.custom.csv", "--json").json
    first = advice["findings"][0]
    assert (first["kind"], first["gpus"], round(first["share_pct"])) == ("idle-gpu", list("1234567"), 76)
    assert (advice["kind"], advice["recommendations"]) == ("advice", [])
    assert advice["action"]["command"] == "srun --gpus=1 COMMAND"
    assert advice["next_measurement"]["command"] == "comppow advise -- COMMAND"


def test_the_hpl_log_is_not_called_idle(cli, reference):
    advice = cli("advise", reference / "power/mi300x-8gpu-hpl.amd-smi.csv.gz", "--json").json
    assert advice["findings"][0]["kind"] == "power-limit"
    assert "idle-gpu" not in [each["kind"] for each in advice["findings"]]
    assert advice["action"]["energy_saving_pct"] is None


def test_the_host_turns_a_tables_saving_from_11_7_to_6_3_percent(cli, reference):
    table = reference / "sweeps/a100-llm-training.csv"
    alone = cli("advise", table, "--max-slowdown", "5%", "--json").json
    counted = cli("advise", alone["id"], "--max-slowdown", "5%", "--host-power", "235W", "--json").json
    assert alone["action"]["energy_saving_pct"] == pytest.approx(11.7, abs=0.06)
    assert counted["action"]["energy_saving_pct"] == pytest.approx(6.3, abs=0.06)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "sweep.csv"
    path.write_text("workload,clock_mhz,time_s,energy_j\nmy job,1400,100,40000\nmy job,1200,104.5,35320\n")
    return path


def test_a_table_gives_a_recommendation_whose_line_can_be_pasted(cli, table):
    advice = cli("advise", table, "--max-slowdown", "5%", "--host-power", "200W", "--json").json
    assert advice["action"]["energy_saving_pct"] == pytest.approx(100 * (1 - (35320 + 20900) / 60000))
    pasted = advice["action"]["command"].split()
    assert cli(*pasted[1:3], "--dry-run", "--device", "sim", "--json").json["setting"]["clock_mhz"] == 1200
    shown = cli("show", advice["id"]).out
    assert shown.splitlines()[1] == "Run with clock cap 1200 MHz."
    assert (shown.count("6.3%"), shown.count(advice["action"]["command"])) == (1, 1)


@pytest.mark.parametrize(
    ("bounds", "clock_mhz"),
    [("--deadline 105s", 1200), ("--deadline 104s", None), ("--objective time --max-energy 36kJ", 1200)],
)
def test_a_deadline_or_an_energy_limit_bounds_the_pick(cli, table, bounds, clock_mhz):
    (found,) = cli("advise", table, *bounds.split(), "--json").json["recommendations"]
    assert (found["setting"]["clock_mhz"] if found["change"] else None) == clock_mhz


def test_rent_by_the_hour_outweighs_electricity(cli, table):
    owned = cli("advise", table, "--objective", "cost", "--price", "0.36", "--json").json["recommendations"][
        0
    ]
    assert owned["money_saved_per_gpu_hour"] == pytest.approx(4680 * 36 / 3.6e6 * 0.36)
    rented = cli(
        "advise", table, "--objective", "cost", "--price", "0.36", "--gpu-hour-price", "2", "--json"
    ).json
    assert rented["action"]["summary"].startswith("Change nothing")


def test_idle_gpus_are_priced_and_weighed_against_the_host(cli, tmp_path):
    options = ("--host-power", "300W", "--gpu-hour-price", "36", "--json")
    action = cli("advise", log(tmp_path / "log.csv", 600, 100), *options).json["action"]
    assert action["energy_saving_pct"] == pytest.approx(10)
    assert "which cost 1.00" in action["evidence"]


def test_idle_gpus_come_before_a_larger_finding_whose_saving_is_unknown(cli, tmp_path):
    advice = cli("advise", log(tmp_path / "log.csv", 750, 750, 130), "--json").json
    assert [each["kind"] for each in advice["findings"]] == ["power-limit", "idle-gpu"]
    assert advice["action"]["command"] == "srun --gpus=2 COMMAND"


def test_the_finding_that_is_acted_on_is_said_once_and_first(cli, tmp_path):
    advice = cli("advise", log(tmp_path / "log.csv", 750, 750, 130), "--json").json
    shown = cli("show", advice["id"]).out
    limit, idle = (each["summary"] for each in advice["findings"])
    assert shown.splitlines()[1].startswith(idle)
    assert (shown.count(idle), shown.count(limit)) == (1, 1)


def test_a_log_without_waste_ends_with_the_next_measurement(cli, tmp_path):
    cli("import", log(tmp_path / "log.csv", 400), "--name", "plain")
    action = cli("advise", "plain", "--json").json["action"]
    assert (action["basis"], action["command"]) == ("none", "comppow advise -- COMMAND")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_vllm_result_beside_a_log_gives_joules_per_token(cli, tmp_path, encoding):
    result = tmp_path / "result.json"
    result.write_text(json.dumps({"duration": 100, "completed": 10, "total_output_tokens": 8000}), encoding)
    advice = cli("advise", log(tmp_path / "log.csv", 400), result, "--json").json
    assert advice["work"]["default"] == pytest.approx(
        {"duration": 100, "joules_per_step": 4000, "joules_per_token": 5}
    )
    assert "holds no power" in cli("advise", result).error


def test_only_what_follows_two_dashes_is_run(cli, tmp_path):
    path = log(tmp_path / "log.csv", 400)
    path.chmod(0o755)
    assert cli("advise", path, "--json").json["recording_id"]
    assert "put it after --" in cli("advise", "true").error
    assert "--max-time is for a job" in cli("advise", path, "--max-time", "1m").error
    assert "nothing to advise on" in cli("advise").error
    assert "missing.csv" in cli("advise", "missing.csv").error


def test_a_profile_leads_to_a_sweep_of_its_workload(cli):
    cli("profile", "all-gather:4GB", "--device", "sim", "--duration", "2s")
    assert (
        cli("advise", "latest", "--json").json["action"]["command"]
        == "comppow sweep all-gather:4GB --device sim"
    )


def test_an_inconclusive_table_is_not_called_tested_and_says_what_would_settle_it(cli, tmp_path):
    runs = {1400: (100, 103, 97), 1200: (101, 104, 98.5)}
    rows = [f"job,{clock},{time_s},{time_s * clock / 4}" for clock, times in runs.items() for time_s in times]
    (tmp_path / "noisy.csv").write_text("\n".join(["workload,clock_mhz,time_s,energy_j", *rows]))
    advice = cli("advise", tmp_path / "noisy.csv", "--json").json
    (found,), action = advice["recommendations"], advice["action"]
    assert (found["outcome"], action["basis"], action["energy_saving_pct"]) == ("inconclusive", "none", None)
    shown = cli("show", advice["id"]).out
    assert shown.count(found["would_settle"]) == 1
    assert "Change nothing" not in shown
    assert "tested" not in shown


def test_a_log_with_a_hole_gives_no_joules_per_token(cli, tmp_path):
    result, path = tmp_path / "result.json", log(tmp_path / "log.csv", 400)
    result.write_text(json.dumps({"duration": 100, "completed": 10, "total_output_tokens": 8000}))
    lines = path.read_text().splitlines()
    path.write_text("\n".join(lines[:31] + lines[60:]) + "\n")
    advice = cli("advise", path, result, "--json").json
    assert advice["work"]["default"] == {"duration": 100}
    assert "cover only 70.0%" in advice["warnings"][0]
