from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import lfilter

from comppow.analysis.findings.waste import find_waste
from comppow.core.recording import Recording
from comppow.operations.advise.recorded import advise_item
from comppow.operations.profiles import stitch_item
from tests.rigs.recordings import kernels, samples, saved, track

GEMM_W, COMM_W, IDLE_W = 600, 220, 90


def job(seconds, step_s, *, lag_s=0.1, window=None, stall=(0, 0), gap=0.0, copies=False):
    """A track with a lagging 50 Hz sensor, and the true seconds of communication and of gaps in its trace."""
    rng, power_w, rows, now = np.random.default_rng(1), np.full(seconds * 1000, float(IDLE_W)), [], 0
    while now < 1000 * (seconds - 2 * step_s):
        if stall[0] <= now / 1000 < stall[1]:
            now = 1000 * stall[1]
        for name, watts, share in (
            ("gemm", GEMM_W, 0.7),
            ("ncclAllReduce", COMM_W, 0.3),
            (None, IDLE_W, gap),
        ):
            end = now + round(1000 * step_s * share * rng.uniform(0.7, 1.3))
            power_w[now:end] = watts
            rows += [(name, now / 1000, end / 1000)] if name else []
            now = end
    rate = 0.001 / lag_s
    read_w = lfilter([rate], [1, rate - 1], power_w - GEMM_W)[::20] + GEMM_W
    first_s, last_s = window or (0, seconds)
    rows = [row for row in rows if first_s <= row[1] and row[2] <= last_s]
    gaps_s = np.array([0] + [after[1] - before[2] for before, after in pairwise(rows)])
    trace = kernels(*rows, **({"gap_copy_s": gaps_s} if copies else {}))
    log = samples(0.02, total_w=read_w + rng.normal(0, 1, len(read_w)))
    comm_s = sum(end - start for name, start, end in rows if name != "gemm")
    return track(samples=log, kernels=trace), comm_s, gaps_s.sum()


def found(one):
    return {finding.kind: finding for finding in find_waste(Recording(tracks=[one]))}


def joules(advice):
    return {each["kind"]: each["energy_j"] for each in advice.document()["findings"]}


@pytest.mark.parametrize(("copies", "kind"), [(False, "stall"), (True, "exposed-copies")])
def test_spans_that_the_sensor_resolves_cost_what_it_read_once_it_had_settled(copies, kind):
    one, comm_s, gaps_s = job(300, 12, lag_s=0.3, gap=0.3, copies=copies)
    findings = found(one)
    assert findings["exposed-communication"].energy_j == pytest.approx(comm_s * COMM_W, rel=0.02)
    assert findings[kind].energy_j == pytest.approx(gaps_s * IDLE_W, rel=0.02)
    assert not any(each.trace.rough for each in findings.values())


@pytest.mark.parametrize(("copies", "kind"), [(False, "stall"), (True, "exposed-copies")])
def test_shorter_spans_are_rough_until_a_profile_gives_their_power(copies, kind, store, cli):
    one, comm_s, gaps_s = job(120, 0.6, gap=0.25, copies=copies)
    recording = saved(store, one)
    assert [each.trace.rough for each in found(one).values()] == [True, True]
    assert "may be much too high" in " ".join(cli("advise", recording.id).out.split())
    assert "exposed-communication: roughly" in cli("show", recording.id).out
    profile = stitch_item(store, recording.id)
    for reference in (profile.id, recording.id):
        advice = advise_item(store, reference)
        truth = {"exposed-communication": comm_s * COMM_W, kind: gaps_s * IDLE_W}
        assert joules(advice) == pytest.approx(truth, rel=0.05)
        assert "too high" not in cli("show", advice.id).out


def test_work_between_traced_windows_does_not_price_their_gaps():
    log = samples(0.1, total_w=np.repeat([600, 100, 600], [100, 100, 801]))
    trace = kernels(("gemm", 0, 10), ("gemm", 20, 30), ("gemm", 90, 100), gap_untraced_s=[0, 0, 60])
    assert found(track(samples=log, kernels=trace))["stall"].energy_j == pytest.approx(1000, rel=0.01)


def test_a_window_gives_shares_of_the_window_and_says_so(store, cli):
    one, comm_s, _ = job(600, 10, window=(200, 260))
    trace_s = (one.kernels["end_ns"].max() - one.kernels["start_ns"].min()) / 1e9
    share_pct = 100 * comm_s * COMM_W / (comm_s * COMM_W + (trace_s - comm_s) * GEMM_W)
    finding = found(one)["exposed-communication"]
    assert finding.trace.share_pct == pytest.approx(share_pct, rel=0.03)
    assert finding.trace.projected_j == pytest.approx(0.3 * 580 * COMM_W, rel=0.15)
    assert f"{comm_s / trace_s:.0%} of the traced time" in finding.summary
    assert f"The trace covers {trace_s / 600:.0%} of the log" in finding.summary
    item = saved(store, one)
    for command in ("show", "advise"):
        assert f"{finding.trace.share_pct:.0f}% of the traced energy" in " ".join(
            cli(command, item.id).out.split()
        )


def test_long_collectives_that_a_trace_shows_are_no_stall_for_drawing_little():
    one, *_ = job(600, 10, window=(200, 260))
    assert list(found(one)) == ["exposed-communication"]


def test_waste_in_a_window_is_ranked_by_its_size_over_the_job():
    """The stall is 15 s at 90 W. Communication is 3 s at 220 W in the window, and ten times that in the job."""
    one, *_ = job(120, 0.2, window=(50, 60), stall=(80, 95))
    assert list(found(one)) == ["exposed-communication", "stall"]


def test_a_long_stall_in_the_window_is_not_taken_to_recur_where_power_shows_none():
    one, *_ = job(300, 0.2, window=(50, 70), stall=(55, 65))
    stall = found(one)["stall"]
    assert stall.energy_at_stake_j == pytest.approx(10 * IDLE_W, rel=0.05)


def test_a_stall_outside_the_window_leads_to_the_trace_that_it_asks_for(store):
    one, *_ = job(120, 0.2, window=(5, 10), stall=(15, 110))
    action = advise_item(store, saved(store, one).id).document()["action"]
    assert "comppow record --trace" in action["summary"]
    assert action["command"] == "comppow record --trace -- COMMAND"


def test_the_rests_of_a_profiling_procedure_are_no_waste(cli):
    profile = cli("profile", "gemm:4096x4096x4096", "--device", "sim", "--duration", "2s", "--json").json
    assert cli("show", profile["sources"][0], "--json").json["findings"] == []


def test_a_small_share_is_not_shown_as_none(store, cli):
    logs = [track(index, samples=samples(total_w=[600 if index else 59.8] * 601)) for index in range(40)]
    assert "idle-gpu: 35.9 kJ, 0.3% of the energy" in cli("show", saved(store, *logs).id).out
