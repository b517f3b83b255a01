"""Which GPU a trace's kernels go to, where the files name hosts or UUIDs."""

import pytest

from tests.rigs.importing import files

__all__ = ["files"]

START_S = 1_741_944_400
A, B, C = (f"GPU-{letter * 8}-1111-2222-3333-444444444444" for letter in "abc")


@pytest.fixture
def imported(cli, files):
    """Takes `host,gpu` of each side. Logged GPUs are busy unless `idle`. The nth traced one runs n kernels."""

    def run(logged, traced, idle=()):
        samples = [
            f"{START_S + at},{gpu},{400 if 5 <= at < 15 and gpu not in idle else 100}"
            for at in range(20)
            for gpu in logged
        ]
        kernels = [
            f"gemm,{START_S + 5 + at},{START_S + 6 + at},{gpu}"
            for place, gpu in enumerate(traced)
            for at in range(place + 1)
        ]
        log = files.write(["timestamp,host,gpu,power_w", *samples])
        trace = files.write(["name,start_s,end_s,host,gpu", *kernels], "k.csv")
        document = cli("import", log, trace, "--offset", "0s", "--json").json
        joined = {
            f"{gpu['host']},{gpu['gpu']}": traced[gpu["kernels"] - 1]
            for gpu in document["gpus"]
            if gpu["kernels"] and gpu["energy_j"]
        }
        assert len(document["gpus"]) == len(logged) + len(traced) - len(joined)
        return joined, " ".join(document["warnings"])

    return run


@pytest.mark.parametrize(
    ("logged", "traced", "shared", "alone"),
    [
        (["node2,0", "node10,0"], ["node10,0", "node11,0"], "node10,0", "node11:0"),
        ([f"n1,{A}", f"n1,{B}"], [f"n1,{B}", f"n1,{C}"], f"n1,{B}", C),
        ([f"n1,{A}"], [f"n1,{B}"], None, B),
    ],
)
def test_a_gpu_that_the_log_lacks_gets_no_others_power(imported, logged, traced, shared, alone):
    joined, warnings = imported(logged, traced)
    assert joined == ({shared: shared} if shared else {})
    assert f"{alone}, so they have no energy" in warnings


@pytest.mark.parametrize(
    ("hosts", "traced"),
    [
        (["10.0.0.2", "10.0.0.9", "10.0.0.10"], "10.0.0.10"),
        (["gpu.rack1", "gpu.rack2"], "gpu.rack2"),
        (["fd00::1", "fd00::2"], "FD00::2"),
        (["7", "007"], "007"),
        (["gpu1", "gpu01"], "gpu01"),
        (["n1.site.example", "n2.site.example"], "N2"),
        (["n1:9400", "n2:9400"], "n2.site.example"),
    ],
)
def test_hosts_are_told_apart_and_known_in_another_spelling(imported, hosts, traced):
    joined, warnings = imported([f"{host},0" for host in hosts], [f"{traced},0"])
    assert (joined, "match" in warnings) == ({f"{hosts[-1]},0": f"{traced},0"}, False)


def test_a_job_that_numbers_its_gpus_from_0_is_matched_within_each_host(imported):
    logged = ["n1,0", "n1,1", "n2,0", "n2,1", "n3,0", "n3,1"]
    joined, warnings = imported(logged, ["n2,0", "n3,0"], idle=["n2,0", "n3,1"])
    assert joined == {"n2,1": "n2,0", "n3,0": "n3,0"}
    assert "On n2: The kernels of GPU 0 were matched to the power log's GPU 1" in warnings


def test_hosts_with_no_name_in_common_are_matched_with_a_warning(imported):
    joined, warnings = imported(["node2,0", "node2,1"], ["pod-x,1"])
    assert (joined, "pod-x" in warnings, "node2" in warnings) == ({"node2,1": "pod-x,1"}, True, True)
    joined, warnings = imported(["n1,0", "n2,0"], ["pod-x,0", "pod-y,0"])
    assert joined == {"n1,0": "pod-x,0", "n2,0": "pod-y,0"}
    assert ("pod-x:0, pod-y:0" in warnings, "n1:0, n2:0" in warnings) == (True, True)
