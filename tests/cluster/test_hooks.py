"""The hooks on their own, with the variables that Slurm gives them."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.cluster.slurm import gres
from comppow.cluster.slurm.request import parse_request
from comppow.control.location import journal_path
from comppow.core.errors import InputError
from comppow.core.setting import Setting
from comppow.export.slurm import sbatch_flags
from tests import needs
from tests.rigs.amd_tree import pci_address
from tests.rigs.cappable_node import FACTORY, CappableNode
from tests.rigs.holders import abandon, holder

REQUEST = "comppow:v1:power_cap_w=500"
CAPPED = (2100, 500, "auto")
caps = st.none() | st.integers(1, 99_999)


@pytest.fixture
def node(tmp_path, monkeypatch):
    made = CappableNode(tmp_path, 3).install(monkeypatch)
    made.write_site()
    monkeypatch.setenv("PATH", str(tmp_path / "no-squeue"))
    return made


@pytest.fixture
def hook(node, cli, monkeypatch):
    def run(name, job="7001", gpus="0", comment=REQUEST):
        for variable, value in {"ID": job, "GPUS": gpus, "COMMENT": comment, "USER": "user"}.items():
            monkeypatch.setenv(f"SLURM_JOB_{variable}", value)
        return cli("site", name, "--site", node.site)

    return run


@given(caps, caps)
def test_a_request_reads_back_as_it_was_exported(clock_mhz, power_cap_w):
    setting = Setting(clock_mhz=clock_mhz, power_cap_w=power_cap_w)
    (flag,) = sbatch_flags(setting)
    assert parse_request(flag.removeprefix("--comment=")) == setting


@given(
    st.text(st.characters(exclude_characters="0123456789"), min_size=1, max_size=6),
    st.integers(8, len(REQUEST)),
)
def test_any_text_put_into_a_request_voids_it(text, place):
    with pytest.raises(InputError):
        parse_request(REQUEST[:place] + text + REQUEST[place:])


@pytest.mark.parametrize(
    "comment", ["comppow:v1:", f"{REQUEST},power_cap_w=400", "comppow:v1:clock_mhz=0", "comppow:x"]
)
def test_a_bad_request_is_logged_and_exits_0(node, hook, cli, comment):
    assert hook("prolog", comment=comment).status == 0
    assert node.caps() == [FACTORY] * 3
    assert "is not of the form" in cli("site", "log").out


@pytest.mark.parametrize("trouble", ["site file", "no site file", "refused", "gpus"])
def test_trouble_on_the_node_does_not_drain_it(node, hook, trouble):
    if trouble == "site file":
        node.write_site("limts = 1")
    elif trouble == "no site file":
        node.site.unlink()
    node.fault(1, "refuse")
    started = hook("prolog", gpus="0,9" if trouble == "gpus" else "0,1")
    assert (started.status, bool(started.err), node.caps()) == (0, True, [FACTORY] * 3)
    assert (hook("epilog").status, node.entries()) == (0, [])


def test_only_a_failed_restore_drains(node, hook):
    hook("prolog")
    node.fault(0, "refuse")
    assert "GPU 0's power cap" in hook("epilog").error


def test_a_request_is_clamped_and_never_raises_a_cap(node, hook):
    node.write_site("[limits]\nclock_mhz = {min = 1000}")
    node.preset(0, power_cap_w=600)
    assert "became" in hook("prolog", gpus="0,2", comment="comppow:v1:clock_mhz=1,power_cap_w=700").err
    assert node.caps() == [(1000, 600, "manual"), FACTORY, (1000, 700, "manual")]


@pytest.mark.parametrize("name", ["prolog", "epilog"])
def test_what_a_process_left_when_slurm_killed_its_watcher_too_is_restored(node, hook, name):
    with holder("amd:1", clock_mhz=900) as process:
        abandon(node, process)
    assert hook(name, comment="").status == 0
    assert node.caps() == [FACTORY] * 3


def test_a_job_that_asks_for_nothing_does_not_inherit_the_caps_of_a_missed_epilog(node, hook, tmp_path):
    hook("prolog", job="7001")
    (tmp_path / "no-squeue").mkdir()
    (tmp_path / "no-squeue/squeue").write_text("#!/bin/sh\necho 7001 NODE_FAIL\n")
    (tmp_path / "no-squeue/squeue").chmod(0o755)
    hook("prolog", job="7002", comment="")
    assert node.caps() == [FACTORY] * 3


def test_a_syntax_error_in_the_site_file_does_not_hide_its_journal(node, monkeypatch):
    monkeypatch.delenv("COMPPOW_JOURNAL")
    node.write_site("[limits")
    assert journal_path() == str(node.journal)


def test_a_requeued_job_starts_afresh(node, hook):
    hook("prolog", gpus="0")
    hook("prolog", gpus="1")
    assert node.caps() == [FACTORY, CAPPED, FACTORY]


def test_a_gpu_that_the_job_has_only_part_of_is_left_alone(node, hook):
    node.write_site(f"[slurm]\ngpus = {[pci_address(2)] * 2 + [pci_address(0)] * 2 + ['shared']}")
    assert "left alone" in hook("prolog", gpus="0,1,2,4").err
    assert node.caps() == [FACTORY, FACTORY, CAPPED]


@pytest.mark.parametrize("comments", [(REQUEST, ""), ("", REQUEST)])
def test_a_gpu_that_two_jobs_were_given_is_not_capped(node, hook, comments):
    for job, comment in zip(("7001", "7002"), comments, strict=True):
        hook("prolog", job=job, comment=comment)
    assert node.caps() == [FACTORY] * 3


def test_observing_only_logs(node, hook, cli):
    node.write_site("observe_only = true")
    hook("prolog")
    assert node.caps() == [FACTORY] * 3
    assert [each["action"] for each in cli("site", "log", "--json").json["changes"]] == ["would-set"]


def test_roots_hooks_ignore_comppow_variables(node, hook, monkeypatch):
    needs.root()
    for name in ("JOURNAL", "SYSFS", "SITE"):
        monkeypatch.setenv(f"COMPPOW_{name}", str(node.folder / "elsewhere"))
    hook("prolog")
    assert (node.caps()[0], (node.folder / "elsewhere").exists()) == (CAPPED, False)


def test_a_hook_imports_no_heavy_library(node, hook):
    hook("epilog")
    command = [sys.executable, "-X", "importtime", "-m", "comppow", "site", "prolog", "--site", node.site]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert node.caps()[0] == CAPPED
    assert imported & {"msgspec", "numpy", "pandas", "scipy", "pyarrow", "dash"} == {"msgspec"}


@pytest.fixture
def first_gpu(tmp_path):
    """What GRES 0 is, under a gres.conf, on an NVIDIA node whose device files are not in PCI order."""
    for address, minor in (("0000:1b:00.0", 1), ("0000:3b:00.0", 0)):
        folder = tmp_path / "proc/driver/nvidia/gpus" / address
        folder.mkdir(parents=True)
        (folder / "information").write_text(f"Model: \t\t H100\nDevice Minor: \t {minor}\n")

    def find(text, declared=(), gpus="0"):
        (tmp_path / "gres.conf").write_text(text)
        return gres.job_sockets(gpus, declared, str(tmp_path / "slurm.conf"))[0]

    return find


def test_gres_are_in_file_order_unless_slurm_detects_them(first_gpu):
    assert first_gpu("# AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-1]") == ["0000:3b:00"]
    assert first_gpu("AutoDetect=nvidia") == ["0000:3b:00"]
    assert first_gpu("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-1]") == ["0000:1b:00"]


@pytest.mark.parametrize("text", ["AutoDetect=nvml\nNodeName=a AutoDetect=off", "Include gpus.conf"])
def test_an_unknown_order_needs_a_list_unless_it_makes_no_difference(first_gpu, text):
    with pytest.raises(InputError, match="not in PCI order"):
        first_gpu(text)
    assert sorted(first_gpu(text, gpus="0,1")) == ["0000:1b:00", "0000:3b:00"]
    assert first_gpu(text, ["00000000:3B:00.0", "0000:1b:00.0"]) == ["0000:3b:00"]


def test_mig_needs_a_list(first_gpu, tmp_path):
    (tmp_path / "proc/driver/nvidia/capabilities/gpu0/mig/gi1").mkdir(parents=True)
    with pytest.raises(InputError, match="MIG"):
        first_gpu("")


def confine(folder):
    (folder / "slurm.conf").write_text("TaskPlugin=task/affinity,task/cgroup\n")
    (folder / "cgroup.conf").write_text("ConstrainDevices=yes\n")


@pytest.mark.parametrize(
    "text",
    [
        "Name=gpu File=/dev/nvidia1\nName=gpu File=/dev/nvidia0",
        "name=gpu file=/dev/nvidia[1,0]  # Swapped.",
        'Name=gpu \\\n  File="/dev/nvidia1"\nName=shard Count=8 File=/dev/nvidia0',
        "NodeName=n[2-3] Name=gpu File=/dev/nvidia[0-1]\nNodeName=n[0-1] Name=gpu File=/dev/nvidia1",
        "Include more.conf",
    ],
)
def test_files_out_of_order_or_in_part_give_the_jobs_own_gpu_or_none(first_gpu, tmp_path, monkeypatch, text):
    monkeypatch.setenv("SLURMD_NODENAME", "n1")
    (tmp_path / "more.conf").write_text("Name=gpu File=/dev/nvidia1")
    # Slurm only sets CUDA_VISIBLE_DEVICES=0, so the job runs on a GPU other than the one that it was given.
    with pytest.raises(InputError, match="ConstrainDevices"):
        first_gpu(text)
    confine(tmp_path)
    assert first_gpu(text) == ["0000:1b:00"]


@pytest.mark.parametrize(
    "text",
    [
        "Name=gpu File=/dev/mine1\nName=gpu File=/dev/mine0",
        "Name=gpu File=/dev/mine1",
        "Name=gpu Type=a File=/dev/nvidia0\nName=gpu Type=b File=/dev/nvidia1",
    ],
)
def test_unknown_files_and_several_types_are_not_guessed_at(first_gpu, tmp_path, text):
    confine(tmp_path)
    with pytest.raises(InputError, match="gpus` under"):
        first_gpu(text)


@given(st.permutations(range(3)), st.integers(1, 3), st.integers(0, 2), st.booleans())
def test_no_list_of_amd_files_gives_another_jobs_gpu(node, tmp_path, order, count, number, confined):
    listed = order[:count]
    number %= count
    (tmp_path / "gres.conf").write_text(
        "".join(f"Name=gpu File=/dev/dri/renderD{128 + 8 * n}\n" for n in listed)
    )
    confine(tmp_path)
    if not confined:
        (tmp_path / "cgroup.conf").unlink()
    if confined or listed[number] == number:
        own = pci_address(listed[number]).removesuffix(".0")
        assert gres.job_sockets(str(number), (), str(tmp_path / "slurm.conf")) == ([own], [])
    else:
        with pytest.raises(InputError):
            gres.job_sockets(str(number), (), str(tmp_path / "slurm.conf"))
