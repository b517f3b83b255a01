"""Other exporters' series, backfilled into a real Prometheus. Each GPU draws a constant power for two hours."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.cluster.prometheus import client
from comppow.core.errors import InputError
from comppow.core.moments import parse_moment
from tests.rigs.prometheus import prometheus

START_S, SPAN_S = 1_740_830_400, 7200
SPAN = ("--start", "2025-03-01T12:00Z", "--end", "2025-03-01T15:00+01:00")
ODD_POD = 'a"} or {b="\\ $(x) 🙂'


def rows(value, rate=0, since=0, until=SPAN_S):
    return [(START_S + at, value + rate * at) for at in range(since, until + 1, 30)]


def history():
    card = 'card_model="102-G30211-0C",card_series="AMD Instinct MI300X"'
    amd = ('gpu_id="{}",gpu_partition_id="{}",hostname="mi300",job_id="{}",' + card).format
    dcgm = 'gpu="{}",pci_bus_id="00000000:3B:00.0",modelName="NVIDIA H100",Hostname="h100"'.format
    omnistat = 'card="{}",instance="mi250:8001"'.format
    series = {}
    for job, part in ((7, {"until": 3600}), (8, {"since": 3630})):
        series[f"amd_gpu_package_power{{{amd(0, 0, job)}}}"] = rows(600, **part)
        series[f"amd_gpu_energy_consumed{{{amd(0, 0, job)}}}"] = rows(5e12, 610e6, **part)
    for index, (kind, mhz) in enumerate(
        [("system", 1200), ("system", 1300), ("system", 65535), ("memory", 900)]
    ):
        series[f'amd_gpu_clock{{{amd(0, 0, 7)},clock_index="{index}",clock_type="{kind}"}}'] = rows(
            mhz, until=3600
        )
    for instance in (1, 2):
        series[f'DCGM_FI_DEV_POWER_USAGE{{{dcgm(0)},GPU_I_ID="{instance}"}}'] = rows(300)
    restarted = rows(9e9, 300e3, until=3600) + rows(-3600 * 300e3, 300e3, since=3630)
    pod = 'pod="' + ODD_POD.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return series | {
        f"amd_gpu_package_power{{{amd(1, 1, 7)}}}": rows(0),
        f"amd_gpu_average_package_power{{{amd(0, 0, 7)}}}": rows(0, until=3600),
        'other_gpu_power_usage{gpu="0"}': rows(1),
        f"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{{{dcgm(0)}}}": restarted,
        f"DCGM_FI_DEV_POWER_VIOLATION{{{dcgm(0)}}}": rows(0, 0.25e9),
        f"DCGM_FI_DEV_POWER_USAGE{{{dcgm(10)},{pod}}}": rows(100),
        f"rocm_average_socket_power_watts{{{omnistat(0)}}}": rows(450),
        f"rocm_energy_joules{{{omnistat(0)}}}": rows(1e6, 455),
        f'rocm_version_info{{{omnistat(0)},type="MI250X",driver_ver="6.8.5"}}': rows(1),
        f"rocm_average_socket_power_watts{{{omnistat(1)}}}": rows(0),
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It refuses large queries, as a busy server does."""
    with prometheus(
        tmp_path_factory.mktemp("history"), "--query.max-samples=400", history=history()
    ) as running:
        yield running


def imported(cli, server, *arguments):
    return cli("metrics", "import", server.url + "/graph?g0.expr=up", *SPAN, *arguments, "--json").json


def energies(recording):
    return {(gpu["host"], gpu["gpu"]): gpu["energy_j"]["total"] for gpu in recording["gpus"]}


def test_amds_series_join_across_jobs_in_microjoules_without_partitions(cli, server, store):
    recording = imported(cli, server)
    assert energies(recording) == {("mi300", "0"): pytest.approx(610 * SPAN_S)}
    assert recording["gpus"][0]["energy_j"]["xcd"] is None
    item = store.get(recording["id"])
    samples = item.table("samples")
    assert list(samples["time_ns"]) == [at * 10**9 for at, _ in rows(0)]
    assert (samples["clock_mhz"][0], samples["memory_clock_mhz"][0]) == (1250, 900)
    assert item.meta.devices[0].model == "MI300X"
    assert sum("--exporter" in text for text in recording["warnings"]) == 2


def test_dcgms_series_count_mig_slices_once_and_span_a_counter_reset(cli, server, store):
    recording = imported(cli, server, "--exporter", "dcgm")
    assert energies(recording) == pytest.approx({("h100", "0"): 300 * SPAN_S, ("h100", "10"): 100 * SPAN_S})
    assert recording["gpus"][0]["pci"] == "0000:3b:00.0"
    assert recording["gpus"][0]["power_limited_s"] == pytest.approx(SPAN_S / 4)
    assert any("went back 1 time" in text for text in recording["warnings"])


def test_omnistats_second_die_is_left_out_and_not_taken_for_idle(cli, server, store):
    recording = imported(cli, server, "--exporter", "omnistat")
    assert energies(recording) == {("mi250", "0"): pytest.approx(455 * SPAN_S)}
    assert store.get(recording["id"]).meta.devices[0].driver == "6.8.5"
    assert any("mi250 GPU 1" in text for text in recording["warnings"])


def test_a_label_chooses_one_job_and_stays_text(cli, server):
    assert energies(imported(cli, server, "--label", "job_id=7")) == {
        ("mi300", "0"): pytest.approx(610 * 3600)
    }
    assert list(energies(imported(cli, server, "--label", f"pod={ODD_POD}"))) == [("h100", "10")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--start", "1h"), "retention"),
        (("--start", "now", "--end", "1h"), "must come before"),
        (("--start", "500d"), "400 days"),
        (("--start", "yesterday"), "Cannot read the time"),
        ((*SPAN, "--label", 'a="b",c=d', "--label", "e}=f"), "'e}' is not a label"),
        ((*SPAN, "--exporter", "zeus"), "omnistat"),
    ],
)
def test_a_request_that_cannot_be_met_names_its_cause(cli, server, store, arguments, cause):
    assert cause in cli("metrics", "import", server.url, *arguments).error
    assert not store.items()


def test_too_many_samples_are_refused(cli, server, monkeypatch):
    monkeypatch.setattr(client, "MAX_SAMPLES", 100)
    assert "more than 100 samples" in cli("metrics", "import", server.url, *SPAN).error


def test_a_short_job_early_in_a_long_span_is_not_taken_for_too_many(cli, server, monkeypatch):
    monkeypatch.setattr(client, "MAX_SAMPLES", 2000)
    recording = imported(cli, server, "--label", "job_id=7", "--end", "2025-03-20")
    assert energies(recording) == {("mi300", "0"): pytest.approx(610 * 3600)}


@contextmanager
def answering(status, body):
    logins = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append(self.headers["Authorization"])
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as own:
        threading.Thread(target=own.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{own.server_port}", logins
        finally:
            own.shutdown()


def test_a_login_is_sent_and_never_shown(cli, monkeypatch):
    with answering(401, b"") as (address, logins):
        error = cli("metrics", "import", f"http://Aladdin:open%20sesame@{address}", *SPAN).error
        monkeypatch.setenv("COMPPOW_PROMETHEUS_TOKEN", "abc\n")
        cli("metrics", "import", address, *SPAN)
    assert "refuses the login" in error
    assert "sesame" not in error
    assert logins == ["Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==", "Bearer abc"]  # The first is RFC 7617's example.


@pytest.mark.parametrize(("status", "body"), [(200, b"<html>\xff"), (200, b"{}"), (404, b"not found")])
def test_another_kind_of_server_is_told_apart(cli, status, body):
    with answering(status, body) as (address, _):
        assert "does not answer as Prometheus" in cli("metrics", "import", address, *SPAN).error


def test_a_failure_that_comes_with_http_200_is_not_taken_for_no_data(cli):
    with answering(200, b'{"status": "error", "error": "no such tenant"}') as (address, _):
        assert "no such tenant" in cli("metrics", "import", address, *SPAN).error


def test_only_http_is_spoken(cli, tmp_path):
    assert "not a server's URL" in cli("metrics", "import", tmp_path.as_uri(), *SPAN).error


@pytest.mark.parametrize(
    "text", ["1740830400", "1740830400000", "2025-03-01 13:00:00+01:00", "2h", "now-120m", "2h ago"]
)
def test_times_as_people_and_grafana_write_them(text):
    assert parse_moment(text, START_S + 7200) == START_S


def test_a_local_time_that_came_twice_needs_its_zone(monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
            time.tzset()
            assert parse_moment("2025-03-01T13:00", 0) == START_S
            with pytest.raises(InputError, match="needs a zone"):
                parse_moment("2025-10-26T02:30", 0)
    finally:
        time.tzset()


@given(st.text("0123456789-:T.+Zhdnow ", max_size=22))
def test_any_time_is_read_or_refused_by_name(text):
    try:
        outcome = 0 <= parse_moment(text, START_S) < 2**32
    except InputError as error:
        outcome = text.strip() in str(error)
    assert outcome
