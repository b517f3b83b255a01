import numpy as np
import pytest

from comppow.analysis.envelope import readings
from comppow.core.results.recording import RecordingSummary
from comppow.store.results import get_result
from tests.rigs.recordings import samples, saved, track


def with_gaps(gap_s, **signals):
    """60 s at 50 Hz, with a gap every 6 s."""
    log = samples(0.02, **signals)
    row = np.arange(len(log))
    return log[(row < 300) | (row % 300 == 0) | (row % 300 >= round(gap_s * 50))]


@pytest.mark.parametrize(("gap_s", "covered_s", "warning"), [(2, 42, "70.0%"), (0.5, 60, "7.5% of the time")])
def test_energy_coverage_and_charts_agree_on_what_is_a_hole(gap_s, covered_s, warning, store):
    log = with_gaps(gap_s, total_w=[400] * 3001)
    summary = get_result(saved(store, track(samples=log)), RecordingSummary)
    assert (summary.gpus[0].covered_s, summary.total_j) == pytest.approx((covered_s, 400 * covered_s))
    assert dict(readings(log))["total_w"].gap_ns.sum() / 1e9 == pytest.approx(60 - covered_s)
    (said,) = summary.warnings
    assert warning in said


@pytest.mark.parametrize("gap_s", [0.5, 2])
def test_a_counter_spans_short_gaps(gap_s, store):
    log = with_gaps(gap_s, total_j=np.arange(3001) * 8)
    summary = get_result(saved(store, track(samples=log)), RecordingSummary)
    assert (summary.gpus[0].covered_s, summary.total_j, summary.warnings) == (60, 24_000, ())


def test_one_short_gap_is_bridged_without_a_word(store):
    log = samples(0.02, total_w=[400] * 3001).drop(range(100, 120))
    assert saved(store, track(samples=log)).meta.warnings == ()
