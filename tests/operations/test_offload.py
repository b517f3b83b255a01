import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.core.errors import InputError
from comppow.formats.inputs.networks import parse_rate

SWEEP = """workload,clock_mhz,time_s,energy_j
head,1000,0.010,0.20
head,500,0.011,0.10
tail,1000,0.100,2.00
tail,500,0.200,1.50
"""
NETWORK = """
[link]
rate = "80Mbit/s"
sending_power = "2W"

[[block]]
workload = "head"
input = "2MB"
server_time = "1ms"

[[block]]
workload = "tail"
input = "100kB"
server_time = "4ms"
"""


@pytest.fixture
def offload(cli, tmp_path):
    (tmp_path / "blocks.csv").write_text(SWEEP)
    assert cli("import", tmp_path / "blocks.csv", "--name", "blocks").status == 0

    def run(*arguments, network=NETWORK):
        (tmp_path / "net.toml").write_text(network)
        return cli("offload", "blocks", "--network", tmp_path / "net.toml", *arguments)

    return run


def test_the_cut_falls_after_the_block_that_shrinks_the_tensor(offload):
    document = offload("--deadline", "26ms", "--json").json
    choice, guess = document["choice"], document["flops_choice"]
    assert (choice["clock_mhz"], choice["device_blocks"], choice["first_server_block"]) == (500, 1, "tail")
    # 11 ms on the device, 100 kB at 10 MB/s, and 4 ms on the server.
    assert (choice["time_s"], choice["energy_j"]) == pytest.approx((0.025, 0.1 + 2 * 0.01))
    assert guess["clock_mhz"] > 800
    assert guess["energy_j"] > choice["energy_j"]
    assert "From FLOPs" in offload("--deadline", "26ms").out


def test_the_link_rate_moves_the_cut(offload):
    rates = {"10GB/s": 0, "80Mb/s": 1, "100kbps": 2}
    cuts = {
        rate: offload("--deadline", "1s", "--link-rate", rate, "--json").json["choice"]["device_blocks"]
        for rate in rates
    }
    assert cuts == rates


def test_refusals_name_their_cause(offload):
    assert "shortest possible is 24 ms" in offload("--deadline", "5ms").error
    assert "least possible is 120 mJ" in offload("--max-energy", "1mJ").error
    assert "--deadline" in offload().error
    for old, new, cause in [
        ('"tail"', '"tial"', "'tial' is in none of the sweeps"),
        ('input = "2MB"', "", "block 1 (head)"),
        ('"80Mbit/s"', "80", "with its unit"),
        ("server_time", "server", "unknown field"),
    ]:
        assert cause in offload("--deadline", "1s", network=NETWORK.replace(old, new)).error


def test_on_real_sweeps_the_pick_is_the_tables_best_row(cli, reference):
    path = reference / "sweeps/a40-llm-training.csv"
    totals = pd.read_csv(path).groupby("clock_mhz")[["time_s", "energy_j"]].sum()
    deadline_s = 1.1 * totals["time_s"].min()
    assert cli("import", path).status == 0
    choice = cli("offload", "latest", "--deadline", deadline_s, "--json").json["choice"]
    assert choice["clock_mhz"] == totals.query("time_s <= @deadline_s")["energy_j"].idxmin()


@given(st.text("0123456789.e -kMGiBbtps/", max_size=12))
def test_any_text_is_a_positive_rate_or_an_input_error(text):
    try:
        rate = parse_rate(text)
    except InputError:
        return
    assert rate > 0


def test_a_choice_that_rests_on_the_links_model_is_an_estimate(offload):
    rates = {"80Mb/s": "estimated", "100kbps": "measured"}
    found = {
        rate: offload("--deadline", "1s", "--link-rate", rate, "--json").json["origin"] for rate in rates
    }
    assert found == rates
