import numpy as np
import pandas as pd
import pytest

from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from comppow.web.page import Request
from comppow.web.pages.timeline import chart_for
from tests.rigs.figures import lowest_panel


def test_a_thinned_timeline_keeps_a_single_peak_and_a_gap(store):
    time_ns = np.delete(np.arange(300_000), np.s_[200_000:210_000]) * 10**6
    watts = np.where(time_ns == 77_777 * 10**6, 900.0, 300.0)
    track = Track(gpu=Gpu(id="0"), samples=pd.DataFrame({"time_ns": time_ns, "total_w": watts}))
    save_recording(store, Recording(tracks=[track]), Meta(kind="recording"))
    figure = chart_for(Request(store, {})).figure
    assert np.nanmax(lowest_panel(figure, "Highest and lowest")[1]) == pytest.approx(900, abs=0.1)
    outlines_s = lowest_panel(figure, "Total")[0]
    before, after, _ = np.split(outlines_s, np.flatnonzero(np.isnan(outlines_s)) + 1)
    assert (np.nanmax(before), np.nanmin(after)) == pytest.approx((200, 210), abs=0.3)
