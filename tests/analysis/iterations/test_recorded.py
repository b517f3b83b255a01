import numpy as np
import pandas as pd
import pytest

from comppow.analysis.iterations.recorded import find_loop
from comppow.analysis.marks import region_energies_j, regions_of
from comppow.core.gpu import Gpu
from comppow.core.recording import Track

SECOND = 10**9


def marks_of(name, lengths_s):
    edges_ns = np.cumsum([1, *lengths_s]) * SECOND
    return pd.DataFrame({"name": name, "start_ns": edges_ns[:-1], "end_ns": edges_ns[1:]})


def test_a_recordings_optimizer_steps_leave_out_its_evaluations():
    marks = marks_of("optimizer step: AdamW, 10 parameters", [2] * 30 + [60] + [2] * 30)
    loop, (region,) = find_loop(Track(gpu=Gpu(id="0")), marks), regions_of(marks)
    assert (loop.source, loop.period_s, len(loop.start_ns)) == ("optimizer", 2, 59)
    assert (region.mean_s, region.count) == (2, 59)


def test_a_region_over_a_hole_in_the_samples_has_no_energy():
    time_s = np.concatenate([np.arange(0, 100), np.arange(400, 500)])
    samples = pd.DataFrame({"time_ns": time_s * SECOND, "total_w": 300.0})
    regions = [*regions_of(marks_of("early", [50])), *regions_of(marks_of("all", [480]))]
    assert region_energies_j(samples, regions) == [pytest.approx(15_000), None]
