"""`record`, `advise`, `apply` and `tune` on both nodes of the real Slurm."""

import json

import pytest

from tests.rigs.slurm import slurm_cluster

WORK = "gemm:8192x8192x10240"


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster(2, live=True, users=True) as running:
        yield running


def comppow(cluster, command, *arguments):
    return " ".join(
        [cluster.python, "-m comppow", command, "--json --store", str(cluster.store), *map(str, arguments)]
    )


def results(cluster, job):
    return [json.loads(line) for line in cluster.output(job).splitlines() if line.startswith('{"kind"')]


def clocks_mhz(cluster):
    return [node.caps()[0][0] for node in cluster.nodes.values()]


def test_one_record_around_srun_covers_every_gpu_of_both_nodes_with_the_prologs_cap(cluster):
    script = comppow(cluster, "record", "-- srun", cluster.job("--steps", 20, WORK))
    flags = ["-N2", "--ntasks-per-node=2", "--gpus-per-task=1", "--comment=comppow:v1:clock_mhz=1500"]
    job = cluster.submit(script, *flags, user="nobody")
    assert cluster.wait(job) == "COMPLETED", cluster.output(job)

    (result,) = results(cluster, job)
    assert (result["id"], result["partial"], result["exit_status"]) == (f"job:{job}", False, 0)
    assert [(gpu["host"], gpu["gpu"]) for gpu in result["gpus"]] == [
        (n, g) for n in ("n1", "n2") for g in "01"
    ]
    assert [member["setting"]["clock_mhz"] for member in result["members"]] == [1500, 1500]
    assert not list(cluster.store.glob(".nodes/*"))
