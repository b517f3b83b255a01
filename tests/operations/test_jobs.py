"""`comppow jobs`, on accounts and histories whose answers are round numbers."""

import csv
import io
import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.jobs.combining import jobs_of
from comppow.analysis.jobs.totals import over_time
from comppow.core.errors import InputError
from comppow.core.job_usage import JobUsage
from comppow.core.results.advice import Action, Advice
from comppow.formats.sacct import read_sacct
from comppow.store import accounts
from comppow.store.results import put_result
from comppow.web.page import Request
from comppow.web.pages.jobs import PAGE
from tests.rigs.cappable_node import recommendation

KWH, HOUR_S, DAY_S = 3.6e6, 3600, 86_400
NOW_S = int(time.time())
ODD_NAME = '=HYPERLINK("x") <script>alert(1)</script>'


def row(job_id, kwh=1.0, days_ago=1, hours=1, split=(0.6, 0.25, 0.15), idle=False, **fields):
    end_s = NOW_S - round(days_ago * DAY_S)
    energies = {
        f"{part}_j": kwh * KWH * share for part, share in zip(("xcd", "iod", "hbm"), split, strict=False)
    }
    usual = {"node": "n1", "gpus": 4, "user": "u1", "account": "vision", "name": "train", "model": "MI300X"}
    times = {"start_ns": (end_s - hours * HOUR_S) * 10**9, "end_ns": end_s * 10**9}
    return JobUsage(
        job_id=job_id, total_j=kwh * KWH, wasted_j=kwh * KWH * idle, **energies | usual | times | fields
    )


def put(store, *rows):
    store.path.mkdir(exist_ok=True)
    accounts.add(store.path, accounts.to_table(rows), time.time())


@pytest.fixture
def week(store):
    put(store, row(1, 10), row(2, 2, idle=True, user="u2", name=ODD_NAME, job="2_0"), row(3, 50, days_ago=9))
    put(store, row(4, 3, user="u2", account="bio", name="copy", split=(0.3, 0.4, 0.3)))


def order(cli, *flags):
    return [job["job"] for job in cli("jobs", *flags, "--json").json["jobs"]]


def test_jobs_are_ranked_and_filtered(week, cli):
    assert order(cli) == ["2_0", "3", "1", "4"]
    assert order(cli, "--since", "7d", "--rank", "energy") == ["1", "4", "2_0"]
    assert order(cli, "--top", "2") == ["2_0", "3"]
    assert order(cli, "--until", "7d") == order(cli, "--job", "3") == ["3"]
    assert order(cli, "--user", "u2", "--account", "vision") == order(cli, "--job", "2") == ["2_0"]
    assert order(cli, "--user", "nobody") == []
    assert "Job 4" in cli("jobs", "--job", "4").out


def test_users_add_up_in_energy_money_and_co2(week, cli):
    result = cli("jobs", "--since", "7d", "--by", "user", "--price", "0.2", "--co2", "0.4kg", "--json").json
    figures = [
        [each[key] for key in ("jobs", "gpu_hours", "wasted_j", "cost", "co2_kg")]
        for each in result["groups"]
    ]
    assert [each["name"] for each in result["groups"]] == ["u2", "u1"]
    assert figures == [pytest.approx([2, 8, 2 * KWH, 1, 2]), pytest.approx([1, 4, 0, 2, 4])]
    assert result["total"]["energy_j"]["xcd"] == pytest.approx((6 + 1.2 + 0.9) * KWH)
    assert "3 GPU jobs used 15 kWh" in cli("jobs", "--since", "7d", "--by", "account").out


def test_an_empty_store_says_how_to_fill_it(cli):
    assert "[accounting]" in cli("jobs").out
    assert cli("jobs", "--csv").out.startswith("job,")
    assert "--from needs --sacct" in cli("jobs", "--from", "latest").error


@pytest.mark.parametrize("flags", ["--user zed", "--account none", "--job 99", "--since 1h", "--until 30d"])
def test_a_filter_that_matches_nothing_says_how_many_jobs_there_are(week, cli, flags):
    out = cli("jobs", *flags.split()).out
    assert ("No match among 4 GPU jobs" in out, "--sacct" in out) == (True, False)


def test_unknown_energy_has_no_origin(store, cli):
    put(store, row(1, nodes=2), row(2, 5, origin="estimated"), row(3))
    rows = {words[0]: words[-1] for line in cli("jobs").out.splitlines() if (words := line.split())}
    assert [rows[job] for job in "123"] == ["-", "estimated", "measured"]


def test_a_jobs_name_stays_text(week, cli, tmp_path):
    done = cli("jobs", "--csv", "--report", tmp_path / "week.html")
    first = next(csv.DictReader(io.StringIO(done.out)))
    assert (first["name"], float(first["total_j"])) == (f"'{ODD_NAME}", 2 * KWH)
    assert cli("jobs", "--json").json["jobs"][0]["name"] == ODD_NAME
    page = (tmp_path / "week.html").read_text()
    assert "=HYPERLINK(&quot;x&quot;) &lt;script&gt;" in page
    assert "<script>alert" not in page


def test_the_page_leads_from_a_user_to_a_job(week, store):
    def body(**query):
        return str(PAGE.body(Request(store, query)))

    assert "view=jobs&by=job&user=u2" in body(by="user")
    assert "view=jobs&user=u2&by=job&job=2_0" in body(user="u2")
    assert "Job 2_0" in body(user="u2", job="2_0")
    assert ("3 GPU jobs" in body(since="nonsense"), "4 GPU jobs" in body(since="all")) == (True, True)


def test_no_figure_is_given_for_a_job_from_part_of_its_nodes(store, cli):
    put(store, row(1, nodes=2, name=None, node="n2"), row(2, 5))
    result = cli("jobs", "--json").json
    assert (result["jobs"][1]["energy_j"]["total"], result["total"]["jobs_unknown"]) == (None, 1)
    assert result["warnings"] == ["Job 1: Not all of its nodes have reported."]
    put(store, row(1, 2, nodes=2))
    job = cli("jobs", "--job", "1", "--json").json["jobs"][0]
    assert (job["energy_j"]["total"], job["gpus"], job["name"]) == (3 * KWH, 8, "train")


def test_an_id_that_slurm_used_again_is_another_job(store, cli):
    put(store, row(1, 1, days_ago=20), row(1, 2), row(1, 3, cluster="other"))
    assert [job["energy_j"]["total"] / KWH for job in cli("jobs", "--json").json["jobs"]] == [3, 2, 1]


def advise(store, **fields):
    action = Action(summary="Cap it.", basis="tested", evidence="", command="")
    advised = recommendation(clock_mhz=1500, energy_saving_pct=20, basis=fields.pop("basis", "tested"))
    return put_result(
        store, Advice(action=action, command=("train",), recommendations=(advised,), **fields)
    ).id


def test_tested_advice_gives_savings_for_like_jobs_alone(store, cli):
    unlike = [row(5, user="u2"), row(6, name="other"), row(7, model="MI250X"), row(8, clock_mhz=900)]
    put(store, row(1, days_ago=20), row(2, 10), row(3, 8, clock_mhz=1500), *unlike)
    advise(store, name="other", origin="simulated")
    advise(store, name="other", basis="predicted")
    advise(store, group="1")
    jobs = cli("jobs", "--since", "7d", "--json").json["jobs"]
    savings = {job["job"]: (job["possible_saving_j"], job["saved_j"]) for job in jobs}
    assert savings == dict.fromkeys("5678", (None, None)) | {"2": (2 * KWH, None), "3": (None, 2 * KWH)}


def test_jobs_that_move_data_are_worth_testing_until_they_have_advice(store, cli):
    moving = {"split": (0.3, 0.4, 0.3)}
    put(store, row(1, 99), row(2, 50, idle=True, name="idle", **moving), row(3, 4, name="b", **moving))
    put(store, row(4, 3, days_ago=2, name="a", **moving), row(5, 3, name="a", **moving))
    found = cli("jobs", "--json").json["worth_testing"]
    assert [(each["name"], each["latest_job"], each["energy_j"]) for each in found] == [
        ("a", "5", 6 * KWH),
        ("b", "3", 4 * KWH),
    ]
    advise(store, name="a")
    assert [each["name"] for each in cli("jobs", "--json").json["worth_testing"]] == ["b"]


def test_writers_that_merge_at_once_lose_and_double_nothing(store, cli):
    store.path.mkdir()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: put(store, row(job)), range(60)))
    put(store, row(0))
    assert len(accounts.files(store.path)) <= 17
    assert cli("jobs", "--json").json["total"]["energy_j"]["total"] == 60 * KWH


def test_a_damaged_file_is_named_and_hides_no_other(week, store, cli):
    (store.path / "accounting/2999-01-cut.parquet").write_bytes(b"PAR1")
    result = cli("jobs", "--json").json
    assert (len(result["jobs"]), "2999-01-cut.parquet are left out" in result["warnings"][0]) == (4, True)


@given(
    st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 99)), max_size=5), st.randoms()
)
def test_rows_in_any_order_and_repeated_give_each_job_its_sum(shapes, random):
    rows = [
        row(job, kwh, days_ago=5 - run, node=f"n{node}", nodes=nodes, restarts=run)
        for job, (runs, nodes, kwh) in enumerate(shapes)
        for run in range(runs)
        for node in range(nodes)
    ]
    rows += random.sample(rows, len(rows) // 2)
    random.shuffle(rows)
    jobs = jobs_of(accounts.to_frame(accounts.encoded(accounts.to_table(rows))))
    assert jobs[["total_j", "gpus", "duration_s"]].to_numpy().tolist() == [
        [runs * nodes * kwh * KWH, 4 * nodes, runs * HOUR_S] for runs, nodes, kwh in shapes
    ]


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(1, 10**5)), min_size=1, max_size=5))
def test_each_step_of_time_gets_the_seconds_that_jobs_ran_in_it(spans):
    start_s, duration_s = (pd.Series(each, dtype=float) for each in zip(*spans, strict=True))
    start_s += NOW_S
    parts = dict.fromkeys(["xcd_j", "iod_j", "hbm_j"], float("nan"))
    energy = over_time(
        pd.DataFrame({"start_s": start_s, "end_s": start_s + duration_s, "total_j": duration_s} | parts)
    )
    edges = [energy.start_s + step * energy.step_s for step in range(len(energy.energy_j["other"]))]
    expected = [
        ((start_s + duration_s).clip(at, at + energy.step_s) - start_s.clip(at, at + energy.step_s)).sum()
        for at in edges
    ]
    assert energy.energy_j["other"] == pytest.approx(expected, abs=1e-3)
    assert sum(expected) == duration_s.sum()


START_S = 1_772_409_600  # 2 March 2026, 00:00 UTC.
TITLES = "JobID|JobName|User|Account|Start|End|NodeList|AllocTRES"


def line(job, start_h, end_h, nodes, gpus, name="train"):
    start, end = (
        "Unknown" if hours is None else datetime.fromtimestamp(START_S + hours * HOUR_S).isoformat()
        for hours in (start_h, end_h)
    )
    return f"{job}|{name}|u1|vision|{start}|{end}|{nodes}|cpu=8,gres/gpu:a100={gpus},gres/gpu={gpus},gres/gpumem=9G"


@pytest.fixture
def joined(cli, tmp_path):
    """Ten hours of two nodes, read each minute. Their GPUs draw 600 W, except that n2's second idles at 100 W."""

    def join(*lines, hole_h=(0, 0), activity=True):
        readings = [
            {
                "timestamp": datetime.fromtimestamp(START_S + 60 * minute, UTC).isoformat(),
                "host": f"{node}.example.org:9400",
                "gpu": gpu,
                "power_w": 100 if (node, gpu) == ("n2", 1) else 600,
                "compute_activity_pct": 0 if (node, gpu) == ("n2", 1) else 90,
            }
            for minute in range(601)
            for node in ("n1", "n2")
            for gpu in (0, 1)
            if not hole_h[0] < minute / 60 < hole_h[1]
        ]
        pd.DataFrame(readings).iloc[:, : 4 + activity].to_csv(tmp_path / "history.csv", index=False)
        assert cli("import", tmp_path / "history.csv").status == 0
        (tmp_path / "sacct.txt").write_text("\n".join([TITLES, *lines]))
        jobs = cli("jobs", "--sacct", tmp_path / "sacct.txt", "--json").json["jobs"]
        return {job["job"]: job for job in jobs}

    return join


def kwh_of(jobs):
    return {
        name: job["energy_j"]["total"] and round(job["energy_j"]["total"] / KWH, 6)
        for name, job in jobs.items()
    }


@pytest.mark.parametrize("activity", [True, False])
def test_sacct_with_steps_arrays_requeues_and_running_jobs(joined, activity):
    jobs = joined(
        line("10", 0, 1, "n[1-2]", 4),
        line("10.batch", 0, 1, "n1", 2),
        line("10.0", 0, 1, "n[1-2]", 4),
        line("11_3", 1, 3, "n1", 2),
        line("11_[4-9%2]", None, None, "None assigned", 2),
        line("12", 3, 4, "n1", 2),
        line("12", 6, 7, "n2", 2),
        line("13", 8, None, "n1", 2),
        line("14", 4, 5, "n1", 0),
        activity=activity,
    )
    assert kwh_of(jobs) == {"10": 1.9, "11_3": 2.4, "12": 1.9, "13": 2.4}
    assert [round(jobs[name]["wasted_j"] / KWH, 6) for name in ("10", "11_3")] == [0.1, 0]
    assert [jobs["12"]["duration_s"], jobs["10"]["gpus"], jobs["10"]["nodes"]] == [2 * HOUR_S, 4, 2]
    assert jobs["10"]["origin"] == ("measured" if activity else "estimated")
    assert "still running" in jobs["13"]["note"]


def test_what_a_history_cannot_tell_is_said(joined):
    jobs = joined(
        line("1", 0, 2, "n1", 1),
        line("2", 1, 3, "n1", 1),
        line("3", 0, 1, "n2", 1),
        line("4", 4, 7, "n1", 2),
        line("5", 9, 12, "n1", 2),
        line("6", 7, 8, "n[2-3]", 4),
        line("7", 7, 8, "n1", 1),
        hole_h=(5, 6),
    )
    assert kwh_of(jobs) == dict.fromkeys("124567") | {"3": 0.6}
    assert jobs["3"]["origin"] == "estimated"
    notes = {"1": "shared a node", "4": "does not cover", "5": "does not cover", "6": "lacks some"}
    assert [name for name, words in notes.items() if words not in jobs[name]["note"]] == []


def test_a_history_of_other_hosts_is_refused(joined, cli, tmp_path):
    joined(line("1", 0, 1, "n1", 2))
    (tmp_path / "sacct.txt").write_text(f"{TITLES}\n{line('1', 0, 1, 'gpu7', 2)}")
    assert "such as gpu7. It has: n1.example.org" in cli("jobs", "--sacct", tmp_path / "sacct.txt").error


@given(st.text('ab|=" <>\n', min_size=1, max_size=5), st.sampled_from(["\n", "\r\n", "|\n"]))
def test_any_name_reads_back_from_sacct(tmp_path, name, ending):
    lines = [TITLES, line("1", 0, 1, "n1", 2, name), line("2", 1, 2, "n1", 2)]
    (tmp_path / "sacct.txt").write_bytes("".join(each + ending for each in lines).encode("utf-8-sig"))
    runs, warnings = read_sacct(tmp_path / "sacct.txt")
    assert ([run.name for run in runs], warnings) == ([name, "train"], [])


def test_the_hour_that_repeats_is_told_by_the_elapsed_time(tmp_path):
    rows = "1|2025-10-26T01:30:00|2025-10-26T02:30:00|02:00:00|n1|gres/gpu=1"
    (tmp_path / "sacct.txt").write_text(f"JobID|Start|End|Elapsed|NodeList|AllocTRES\n{rows}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        (run,), _ = read_sacct(tmp_path / "sacct.txt")
    time.tzset()
    assert (run.start_s, run.end_s) == (1_761_435_000, 1_761_442_200)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line of titles"),
        ("JobID   JobName   Start\n----- ------- -----", "no line of titles"),
        ("JobID|Start|End\n1|a|b", "lacks NodeList, AllocTRES"),
        (f"{TITLES}\n1|a|u|b|Ystday 10:00|10:30|n1|gres/gpu=1", "SLURM_TIME_FORMAT"),
    ],
)
def test_other_output_is_refused_with_the_command_to_run(tmp_path, text, cause):
    (tmp_path / "sacct.txt").write_text(text)
    with pytest.raises(InputError, match=f"{cause}.*`sacct --allusers"):
        read_sacct(tmp_path / "sacct.txt")
