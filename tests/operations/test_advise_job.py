import json
import os
import pwd
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
from pathlib import Path

import pytest

from comppow.core.setting import Setting
from comppow.devices.simulated.chip import Chip
from tests import needs
from tests.rigs import amd_tree, fake_amdsmi, served_job
from tests.rigs.emulated_node import emulated_node
from tests.rigs.ports import free_ports
from tests.rigs.simulation import true_measurement
from tests.rigs.waiting import running, until

FACTORY = (2100, 750, "auto")
STEP = "all-gather:4GB"
ENDLESS = ("--steps", 10**7)
QUICK = ("--duration", "0.4s")
RIGS = Path(served_job.__file__).parent


@pytest.fixture
def node(emulate, monkeypatch):
    fake_amdsmi.install(monkeypatch)
    return emulate(1)


def script(text):
    """A job that may use `Work`, `mark`, and `capped()`."""
    prelude = f"""
        import glob, os, sys, time
        sys.path.insert(0, {str(RIGS)!r})
        from comppow_marks import mark
        from emulated_job import Work
        limits, = glob.glob(os.environ["COMPPOW_SYSFS"] + "/class/drm/card*/device/pp_od_clk_voltage")
        capped = lambda: "1: 2100Mhz" not in open(limits).read()
    """
    return [sys.executable, "-c", textwrap.dedent(prelude) + textwrap.dedent(text)]


def document_of(result):
    return json.loads(result.out.splitlines()[-1])


def test_one_launch_gives_a_tested_cap_within_budget_and_apply_confirms_it(node, cli, store):
    metrics = ("--metric", r"steps=step (\d+)", "--metric", r"tokens=tokens (\d+)")
    job = node.job(STEP, "--loading", 1, *ENDLESS)
    result = cli(
        "advise",
        "--duration",
        "0.8s",
        "--max-time",
        "50s",
        "--max-slowdown",
        "8%",
        *metrics,
        "--json",
        "--",
        *job,
    )
    advice = result.json
    (found,) = advice["recommendations"]
    assert (found["change"], found["basis"], advice["problem"]) == (True, "tested", None)
    assert result.out.count("step 1 tokens") == advice["launches"] == 1
    assert "STOPPED" in result.err.partition("It is steady")[0]
    assert node.caps(0) == FACTORY

    free, capped = (true_measurement(Chip(), STEP, each) for each in (Setting(), Setting(**found["setting"])))
    true_saving_pct = 100 * (1 - capped.energy_j / free.energy_j)
    assert capped.time_s <= 1.08 * free.time_s
    assert true_saving_pct > 5
    assert found["energy_saving_pct"] == pytest.approx(true_saving_pct, abs=3)
    assert advice["work"]["default"]["joules_per_step"] == pytest.approx(free.energy_j, rel=0.05)
    assert advice["work"]["default"]["joules_per_token"] == pytest.approx(free.energy_j / 4096, rel=0.05)
    assert shlex.split(advice["action"]["command"]) == ["comppow", "apply", advice["id"], "--", *job]

    achieved = cli("apply", advice["id"], "--json", "--", *node.job(STEP, "--steps", 500)).json["achieved"]
    assert (achieved["per"], achieved["confirmed"]) == ("token", True)
    assert achieved["energy_saving_pct"] == pytest.approx(true_saving_pct, abs=3)
    assert node.caps(0) == FACTORY

    # Work that is twice as large is not held against the tested job's default.
    other = cli("apply", advice["id"], "--", *node.job("all-gather:8GB", "--steps", 50))
    assert ("cannot be compared" in other.out, "--verify" in other.out) == (True, True)
    # Nor is work that is half as large, which would seem to save 55%.
    other = cli("apply", advice["id"], "--json", "--", *node.job("all-gather:2GB", "--steps", 200)).json
    assert (other["achieved"]["confirmed"], other["achieved"]["judgement"]) == (False, "too-good")
    quiet = cli("apply", advice["id"], "--json", "--", *node.job(STEP, "--quiet", "--steps", 50))
    assert (quiet.json["achieved"]["confirmed"], "does not show the steps" in quiet.err) == (None, True)


def test_a_server_is_never_advised_past_its_limit_though_the_load_takes_as_long(node, cli, store, tmp_path):
    (port,) = free_ports(1)
    rig = [sys.executable, served_job.__file__]
    result = cli(
        *(
            "advise",
            "--server",
            shlex.join([*rig, "serve", str(port)]),
            "--ready",
            f"http://127.0.0.1:{port}/",
        ),
        *("--limit", "p99_ttft_ms=60", "--max-slowdown", "40%", "--knobs", "clock", "--json"),
        *("--", *rig, "load", port, "--result-filename", tmp_path / "result.json"),
    )
    advice = result.json
    assert served_job.latency_ms(advice["recommendations"][0]["setting"]["clock_mhz"]) <= 60
    points = store.get(advice["sweep_id"]).table("points")
    ruined = points[points["metric.p99_ttft_ms"] > 65]
    assert ruined["metric.duration"].min() == pytest.approx(served_job.LOAD_S, rel=0.2)
    assert ruined["metric.joules_per_token"].min() < advice["work"]["default"]["joules_per_token"]
    (pid,) = re.findall(r"^server (\d+)", result.out, re.M)
    assert (running(pid), node.caps(0)) == (False, FACTORY)
    again = cli("recommend", advice["sweep_id"], "--max-slowdown", "45%", "--json").json
    assert served_job.latency_ms(again["recommendations"][0]["setting"]["clock_mhz"]) <= 60


def test_a_server_that_dies_before_it_is_ready_gives_its_status(node, cli):
    ready = f"http://127.0.0.1:{free_ports(1)[0]}/"
    result = cli("advise", "--server", "MODEL=none sh -c 'exit 9'", "--ready", ready, "--", "true")
    assert result.status == 9
    assert f"The server had not answered at {ready}" in result.err


def test_a_user_without_root_on_a_virtual_function_still_gets_an_action(monkeypatch):
    user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([sysconfig.get_path("platlib"), str(RIGS.parents[1])]))
    pythons = (sys.executable, f"/usr/bin/python{sysconfig.get_python_version()}")
    python = next((each for each in pythons if _may_run(each, user)), None) or needs.missing(
        "a Python for others"
    )
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for name in ("SYSFS", "STORE", "JOURNAL", "SITE"):
            monkeypatch.setenv(f"COMPPOW_{name}", f"{folder}/{name}")
        fake_amdsmi.install(monkeypatch)
        with emulated_node(Path(folder, "SYSFS"), 1, device_id=amd_tree.MI300X_VF) as node:
            command = [python, "-m", "comppow", "advise", *QUICK, "--", python, *node.job(STEP, *ENDLESS)[1:]]
            done = subprocess.run(command, user=user, cwd=folder, capture_output=True, text=True, check=False)
            assert node.caps(0) == FACTORY
    assert (done.returncode, "virtual function" in done.stderr) == (0, True), done.stderr
    assert "Ask whoever may set caps" in " ".join(done.stdout.split())
    assert "comppow record --trace --" in done.stdout


def _may_run(python, user):
    try:
        return not subprocess.run(
            [python, "-P", "-c", "import comppow, numpy"], user=user, check=False
        ).returncode
    except OSError:
        return False


def test_an_environment_is_tested_by_announced_relaunches_where_no_cap_can_be_set(emulate, cli):
    emulate(1, device_id=amd_tree.MI300X_VF)
    job = script("""
        print("launched with", os.environ.get("GAP"))
        work = Work(["all-gather:4GB", float(os.environ.get("GAP", 0.02))])
        for step in range(1, 10**7):
            work.wait(step)
            sys.stdout.write(f"iteration {step}{os.linesep}")  # In one piece, which a stop cannot cut.
    """)
    result = cli("advise", *QUICK, "--env", "GAP=0.001,oops", "--json", "--", *job)
    assert result.json["recommendations"][0]["env"] == {"GAP": "0.001"}
    launched = re.findall(r"^launched with (\S+)", result.out, re.M)
    assert (launched[:3], sorted(launched[3:])) == (["None", "0.001", "oops"], ["0.001"] * 3 + ["None"] * 3)
    assert "RELAUNCHED up to 8 times" in result.err.partition("It is steady")[0]
    assert "GAP=oops was not measured" in result.err


def test_a_cap_that_is_refused_unforeseen_leads_to_the_advice_for_users_without_root(node, cli):
    fake_amdsmi.set_faults(amd_tree.device_folder(node.sysfs, 0), "refuse")
    advice = cli("advise", *QUICK, "--json", "--", *node.job(STEP, *ENDLESS)).json
    assert "permission denied" in advice["blocked"][0]
    assert (advice["problem"], advice["partial"], node.caps(0)) == (None, False, FACTORY)
    assert "Ask whoever may set caps" in advice["action"]["summary"]


def test_a_crash_under_a_cap_gives_its_status_and_keeps_the_measurements(node, cli, store):
    job = script("""
        work, step = Work(["all-gather:4GB"]), 0
        while not capped():
            with mark("step", work=100):
                work.wait(step := step + 1)
        sys.exit(7)
    """)
    result = cli("advise", *QUICK, "--knobs", "clock", "--json", "--", *job)
    advice = document_of(result)
    assert (result.status, advice["partial"], node.caps(0)) == (7, True, FACTORY)
    assert re.search(r"exited with status 7, under clock cap \d+ MHz", result.err)
    assert len(store.get(advice["sweep_id"]).table("points")) >= 1
    assert shlex.join(job) not in advice["action"]["command"]
    assert store.get(advice["recording_id"]).details["energy_j"]["total"] > 0
    assert advice["work"]["counted_from"] == {"steps": "marks", "tokens": "marks"}
    cost = advice["work"]["default"]
    assert cost["joules_per_token"] == pytest.approx(cost["joules_per_step"] / 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--metric", r"steps=epoch (\d+)"), "matches --metric"), ((), "printed no steps")],
)
def test_a_job_without_its_metric_is_told_so(node, cli, store, options, message):
    result = cli("advise", *options, "--json", "--", *node.job(STEP, "--quiet", "--steps", 5))
    assert message in result.err
    assert shlex.split(result.json["action"]["command"]).count("--metric") == (0 if options else 1)
    assert (result.json["recommendations"], node.caps(0)) == ([], FACTORY)
    assert store.get(result.json["recording_id"]).details["exit_status"] == 0


@pytest.mark.alone
def test_a_job_that_never_becomes_steady_is_stopped_with_a_message(node, cli, store):
    job = script("""
        print("pid", os.getpid())
        start = time.monotonic()
        while True:
            time.sleep(0.01)
            print("step", int(2 ** (6 * (time.monotonic() - start) ** 0.6) * 1000))
    """)
    result = cli("advise", "--duration", "0.15s", "--json", "--", *job)
    assert "never became steady" in result.json["problem"]
    assert store.get(result.json["recording_id"]).details["energy_j"]["total"] > 0
    assert (running(re.search(r"pid (\d+)", result.out)[1]), node.caps(0)) == (False, FACTORY)


def test_a_cap_does_not_wait_on_a_job_that_has_hung(node, cli):
    job = script("""
        work, step = Work(["all-gather:4GB"]), 0
        while not capped():
            with mark("step"):
                work.wait(step := step + 1)
        while capped():
            time.sleep(0.01)
        print("lifted")
        time.sleep(10**6)
    """)
    result = cli("advise", *QUICK, "--max-time", "9s", "--knobs", "clock", "--json", "--", *job)
    assert ("No step was seen" in result.json["problem"], "lifted" in result.out) == (True, True)
    assert node.caps(0) == FACTORY


def test_a_job_on_one_gpu_of_two_is_not_relaunched_for_its_collectives(emulate, cli):
    node = emulate(2, device_id=amd_tree.MI300X_VF)
    result = cli("advise", *QUICK, "--json", "--", *node.job(STEP, *ENDLESS))
    assert "If several GPUs work, it is then STOPPED AND RELAUNCHED" in result.err
    assert (result.json["launches"], result.json["findings"][0]["gpus"]) == (1, ["1"])
    assert result.json["action"]["command"].startswith("srun --gpus=1 ")


def test_max_time_ends_a_job_that_is_still_loading(node, cli):
    result = cli("advise", "--max-time", "1s", "--json", "--", "sleep", 10**6)
    assert "The 1 s of --max-time ran out" in result.json["problem"]
    assert result.json["action"]["command"] == "comppow advise --json --max-time 1min -- sleep 1000000"


def test_attach_tests_a_running_job_from_its_log_and_leaves_it_running(node, cli, tmp_path):
    log = tmp_path / "slurm-1.out"
    with log.open("w") as file, subprocess.Popen(node.job(STEP, *ENDLESS), stdout=file) as job:
        try:
            options = ("--knobs", "clock", "--max-slowdown", "8%", "--max-time", "30s", "--json")
            advice = cli("advise", "--attach", "--log", log, *QUICK, *options).json
            assert job.poll() is None
        finally:
            job.kill()
    (found,) = advice["recommendations"]
    assert (found["outcome"], advice["launches"], node.caps(0)) == ("gain", 0, FACTORY)
    assert advice["work"]["counted_from"] == {"steps": "output"}
    free, capped = (true_measurement(Chip(), STEP, each) for each in (Setting(), Setting(**found["setting"])))
    assert capped.time_s <= 1.08 * free.time_s
    assert "no such file" in cli("advise", "--attach", "--log", tmp_path / "none").error.lower()


def test_steps_are_found_in_power_alone(emulate, cli):
    node = emulate(1, device_id=amd_tree.MI300X_VF)
    advice = cli(
        "advise", "--json", "--duration", "1s", "--", *node.job("all-gather:26.5GB", 0.1, "--quiet", *ENDLESS)
    ).json
    assert advice["work"]["counted_from"] == {"steps": "power"}
    busy_s = true_measurement(Chip(), "all-gather:26.5GB", Setting()).time_s
    times_s = cli("compare", advice["id"], advice["id"], "--json").json["rows"]
    assert times_s[0]["a"] == pytest.approx(busy_s + 0.1, rel=0.05)


def test_keep_running_lets_the_job_end_by_itself(node, cli, store):
    job = script(f"""
        while not any('"kind":"advice"' in open(path).read() for path in glob.glob({f"{store.path}/*/meta.json"!r})):
            time.sleep(0.05)
        sys.exit(3 + capped())
    """)
    assert cli("advise", "--keep-running", "--max-time", "0.5s", "--", *job).status == 3


def test_sigterm_under_a_cap_restores_it_before_the_job_is_waited_for_and_a_rerun_goes_on(node, cli, store):
    job = script("""
        import signal
        def checkpoint(*_):
            while capped():
                time.sleep(0.01)
            sys.exit(5)
        signal.signal(signal.SIGTERM, checkpoint)
        work = Work(["all-gather:4GB"])
        for step in range(1, 10**7):
            with mark("step"):
                work.wait(step)
    """)
    command = [sys.executable, "-m", "comppow", "advise", *QUICK, "--knobs", "clock", "--", *job]
    with subprocess.Popen(command) as process:
        try:
            until(lambda: process.poll() is not None or "1: 2100Mhz" not in _limits(node), 300)
            process.send_signal(signal.SIGTERM)
            assert process.wait(120) == 5
        finally:
            process.terminate()
    assert node.caps(0) == FACTORY
    assert "interrupted" in store.get("latest", "advice").details["problem"]
    again = cli("advise", *QUICK, "--knobs", "clock", "--max-time", "0.1s", "--", *job)
    assert re.search(r"Going on from an interrupted experiment, with \d+ reading", again.err)


def _limits(node):
    return (amd_tree.device_folder(node.sysfs, 0) / "pp_od_clk_voltage").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--limit", "p99_ttft_ms=5"), "which nothing measures"),
        (("--server", "sleep 1"), "go together"),
        (("--server", "sleep 1", "--ready", "localhost:80"), "Cannot read --ready"),
        (("--server", "sleep '1", "--ready", "x"), "Cannot read --server"),
        (("--env", "A"), "Cannot read --env"),
        (("--env", "A=1,2,3,4,5,6", "--env", "B=1,2,3,4,5,6"), "36 environments"),
        (("--env", "A=1", "--keep-running"), "never restarts"),
        (("--max-time", "0"), "longer than zero"),
        (("log.csv",), "not both"),
        (("--attach",), "takes no command"),
        (("--log", "x.out"), "goes with --attach"),
    ],
)
def test_a_bad_request_is_refused_before_the_job_starts(cli, tmp_path, monkeypatch, options, message):
    monkeypatch.setenv("COMPPOW_SYSFS", str(amd_tree.make_tree(tmp_path / "sys", 1)))
    assert message in cli("advise", *options, "--", "touch", tmp_path / "ran").error
    assert not (tmp_path / "ran").exists()


def test_a_job_that_fails_at_once_is_not_told_to_release_its_idle_gpus(node, cli):
    advice = document_of(cli("advise", "--json", "--", sys.executable, "no-such-script.py"))
    assert advice["action"]["summary"].startswith("The job failed")
