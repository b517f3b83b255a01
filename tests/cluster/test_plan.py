from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.cluster.schedule.plan import read_plan
from comppow.core.errors import InputError
from comppow.core.setting import Setting

PROFILES = Path(__file__).parents[2] / "profiles"
GEMM = 'workloads = ["gemm:64x64x64"]\n'
ON_SLURM = GEMM + "settings = [{clock_mhz = 1400}]\n[slurm]\n"
FULL = """\
name = "Café"
workloads = ["gemm:64x64x64", "all-gather:1GB", "GEMM:64x64x64:bf16"]
settings = [{}, {clock_mhz = 1400, power_cap_w = 600}]
python = "env/bin/python"
drift = "3%"
[budget]
max_slowdown = 0.01
duration = "2min"
[schedule]
cron = "0 2 * * sun"
time_zone = "Europe/Berlin"
[slurm]
gpus = 8
flags = ["--partition=gpu"]
"""


def plan_of(tmp_path, text, encoding="utf-8"):
    (tmp_path / "plan.toml").write_text(text, encoding)
    return read_plan(tmp_path / "plan.toml")


def test_every_key_is_read(tmp_path):
    plan = plan_of(tmp_path, FULL)
    assert (plan.name, plan.drift, plan.goal.max_slowdown, plan.duration_s) == ("Café", 0.03, 0.01, 120)
    assert list(map(str, plan.workloads)) == ["gemm:64x64x64", "all-gather:1GB"]
    assert plan.settings == (Setting(clock_mhz=1400, power_cap_w=600),)
    assert plan.python == str(tmp_path / "env/bin/python")
    assert (plan.slurm.gpus, plan.slurm.flags, plan.slurm.wait_s) == (8, ("--partition=gpu",), 12 * 3600)


def test_an_unknown_users_home_is_a_plain_folder_name(tmp_path):
    assert plan_of(tmp_path, GEMM + 'python = "~no-such-user/python"').python.endswith("~no-such-user/python")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_plan_saved_on_windows_is_the_same_plan(tmp_path, encoding):
    assert plan_of(tmp_path, FULL.replace("\n", "\r\n"), encoding) == plan_of(tmp_path, FULL)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('worklaods = ["gemm:64x64x64"]', "worklaods"),
        ("", "workloads"),
        ("workloads = []", "workloads"),
        ('workloads = ["gemm:64x64x64", "gem:1x1x1"]', "workloads[1]"),
        (GEMM + 'knobs = ["clok"]', "`knobs`: 'clok'"),
        (GEMM + 'devices = "amd0"', "`devices`"),
        (GEMM + "drift = 5", "`drift`"),
        (GEMM + "settings = [{clock = 1400}]", "`clock`"),
        (GEMM + "settings = [{clock_mhz = inf}]", "`settings`"),
        (GEMM + "settings = [{comm_cus = 32}]", "no collective"),
        (GEMM + 'knobs = ["clock"]\nsettings = [{clock_mhz = 900}]', "drop `knobs`"),
        (GEMM + '[budget]\nmax_slowdwn = "2%"', "max_slowdwn"),
        (GEMM + "[budget]\nmax_slowdown = 2", "`budget.max_slowdown`"),
        (GEMM + '[budget]\nduration = "3 secs"', "`budget.duration`"),
        (GEMM + '[budget]\nobjective = "power"', "budget.objective"),
        (GEMM + '[schedule]\ncron = "0 2 * * *"', "time_zone"),
        (GEMM + '[schedule]\ncron = "0 25 * * *"\ntime_zone = "UTC"', "`schedule.cron`"),
        (GEMM + '[schedule]\ncron = "0 2 * * *"\ntime_zone = "Europe/Berln"', "Did you mean Europe/Berlin?"),
        (GEMM + '[schedule]\ncron = "0 2 * * *"\ntime_zone = "Europe"', "`schedule.time_zone`"),
        (GEMM + "[slurm]", "`settings`"),
        (ON_SLURM + 'flags = ["--comment=mine"]', "`slurm.flags`"),
        (ON_SLURM + 'flags = ["-p", "gpu"]', "`slurm.flags`"),
        (ON_SLURM + 'template = "--gpu-power-cap={power_cap_w}"', "`slurm.template`"),
        (ON_SLURM.replace("gemm:64x64x64", "all-gather:1GB"), "`slurm.gpus`"),
    ],
)
def test_a_mistake_is_named_with_its_key(tmp_path, text, named):
    with pytest.raises(InputError) as refusal:
        plan_of(tmp_path, text)
    assert named in str(refusal.value)
    assert "plan.toml" in str(refusal.value)


@given(st.integers(0, len(FULL) - 1), st.text('a0 "=[]{}.,-/%\n', max_size=2))
def test_any_slip_gives_a_plan_or_a_message(tmp_path, at, typed):
    try:
        outcome = bool(plan_of(tmp_path, FULL[:at] + typed + FULL[at + 1 :]).workloads)
    except InputError as error:
        outcome = "plan.toml" in str(error)
    assert outcome


def test_the_operator_table_has_each_published_pair_and_its_two_halves():
    published = {
        "16384x106496x8192": ["4GB", "26.5GB"],
        "18432x16384x16384": ["1.5GB", "3.5GB"],
        "8192x57344x8192": ["7GB"],
        "8192x8192x10240": ["160MB"],
    }
    pairs = [(f"gemm:{shape}", f"all-gather:{size}") for shape, sizes in published.items() for size in sizes]
    expected = {name for pair in pairs for name in (*pair, "+".join(pair))}
    assert set(map(str, read_plan(PROFILES / "operators.toml").workloads)) == expected
