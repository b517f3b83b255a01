"""The shipped gpu-cap and its sudoers file, through the real sudo, in jobs of the real Slurm."""

import pytest

from tests.rigs.amd_tree import pci_address
from tests.rigs.cappable_node import FACTORY
from tests.rigs.slurm import slurm_cluster
from tests.rigs.waiting import until

WAIT = "echo waiting; while [ ! -e go-$SLURM_JOB_ID ]; do sleep 0.1; done\n"
LIMITS = "[limits]\nclock_mhz = {min = 1000, max = 1900}\npower_cap_w = {min = 400}"
EARLIER = (2100, 600, "auto")


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster(2, users=True) as running:
        running.approve_caps(LIMITS)
        running.nodes["n1"].preset(1, power_cap_w=600)
        # GPU 0 is another user's throughout.
        until_waiting(running, WAIT, user="daemon")
        yield running


def until_waiting(cluster, script, *flags, user="nobody"):
    job = cluster.submit(script, "-w", "n1", "--gres=gpu:1", *flags, user=user)
    until(lambda: "waiting" in cluster.output(job), 150)
    return job


def let_go(cluster, job):
    (cluster.root / f"go-{job}").touch()
    assert cluster.wait(job) == "COMPLETED"


def test_a_user_caps_only_their_own_gpu_within_the_limits_and_the_epilog_undoes_it(cluster):
    node = cluster.nodes["n1"]
    own, other, command = pci_address(1), pci_address(0), node.folder / "gpu-cap"
    lenient = cluster.root / "lenient.toml"
    lenient.write_text(f'journal = "{node.journal}"\nsysfs = "{node.sysfs}"\n')
    refusals = {
        f"sudo -n {command} power {other} 500": "not held by a running job of yours",
        f"SUDO_UID=1 sudo -n {command} power {other} 500": "not held by a running job of yours",
        f"sudo -n SUDO_UID=1 {command} power {other} 500": "not allowed to set",
        f"COMPPOW_SITE={lenient} sudo -n {command} power {own} 300": "no less than 400 W",
        f"sudo -n {command} --site {lenient} power {own} 300": "in whole numbers",
        f"sudo -n {command} power {own} 700": "began under 600 W",
        f"sudo -n {command} clock {other} 1400": "not held by a running job of yours",
        f"sudo -n {command} clock {own} 900": "no less than 1000 MHz",
        f"{command} power {own} 500": "for sudo to run",
    }
    script = "".join(f"echo $({line} 2>&1 && echo accepted)\n" for line in refusals)
    script += f"sudo -n {command} power {own} 450 && sudo -n {command} clock {own} 1400\n"
    job = until_waiting(cluster, script + WAIT)
    for said, reason in zip(cluster.output(job).splitlines(), refusals.values(), strict=False):
        assert reason in said
    assert node.caps() == [FACTORY, (1400, 450, "manual")]
    let_go(cluster, job)
    assert node.caps() == [FACTORY, EARLIER]


def test_a_users_lease_goes_through_the_command_and_ends_however_its_holder_does(cluster):
    node = cluster.nodes["n1"]
    hold = f"{cluster.python} -m comppow site hold --device amd:1 --clock 1400MHz --power-cap 500W"
    script = f"""
        {hold} >held-$SLURM_JOB_ID &
        until [ -s held-$SLURM_JOB_ID ] || ! kill -0 $!; do sleep 0.1; done
        {WAIT}
        kill $!; wait
        echo again
        exec {hold}
    """
    neighbour = cluster.run("squeue", "--noheader", "--user=daemon", "--format=%A")
    job = until_waiting(cluster, script)
    assert node.caps() == [FACTORY, (1400, 500, "manual")], cluster.output(job)
    (cluster.root / f"go-{job}").touch()
    # The second lease saves 2100 MHz, which the site's limits would not let a user ask for.
    until(lambda: "2100 MHz" in cluster.output(job), 150)
    cluster.run("scancel", "--signal=KILL", job)
    cluster.wait(job)
    assert node.caps() == [FACTORY, EARLIER]
    assert [path.name for path in node.entries()] == [f"slurm-{neighbour}.tenancy.lease"]
    assert "drain" not in " ".join(cluster.node_states())
