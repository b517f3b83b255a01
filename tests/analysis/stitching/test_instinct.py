"""Recordings from real Instinct GPUs by Adam McDaniel, and the habits that they show."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from comppow.analysis.stitching import stitch
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from tests.rigs.sensors import counted, drawn, hpl_on_mi250x, spot_power_on_mi300


@pytest.fixture(scope="module")
def hpl(reference):
    return hpl_on_mi250x(reference)


@pytest.fixture(scope="module")
def from_all(hpl):
    return stitch(Recording(tracks=[hpl]))


def test_long_gemms_draw_what_the_counter_shows_while_they_run(from_all):
    """Apart from comppow, the counter gives 563 W within those GEMMs, and a regression on it gives the classes."""
    assert from_all.kernels[0].power_w["total"] == pytest.approx(563, rel=0.01)
    found_w = {each.name: each.power_w["total"] for each in from_all.classes}
    assert found_w == pytest.approx({"gemm": 549, "other": 300, "idle": 134}, rel=0.08)


def test_every_30th_reading_resolves_the_classes_and_agrees_with_all_of_them(hpl, from_all):
    thinned = stitch(Recording(tracks=[replace(hpl, samples=hpl.samples[::30])]))
    for few, every in zip(thinned.classes, from_all.classes, strict=True):
        (low_w, high_w), (least_w, most_w) = few.interval_w["total"], every.interval_w["total"]
        assert max(low_w, least_w) < min(high_w, most_w)
    assert [each.origin["total"] for each in thinned.classes[:2]] == ["measured", "estimated"]
    low_w, high_w = thinned.kernels[0].interval_w["total"]
    assert low_w < 563 < high_w


@pytest.mark.parametrize(("gpu", "counted_w"), [(0, 389), (1, 687)])
def test_spot_power_alone_gives_its_lag_and_what_the_counter_gives(reference, gpu, counted_w):
    profile = stitch(Recording(tracks=[spot_power_on_mi300(reference, gpu)]))
    assert 0.08 <= profile.sensors[0].lag_s <= 0.12
    assert profile.kernels[0].power_w["total"] == pytest.approx(counted_w, rel=0.02)


def dies(model, *, logged):
    """Each die runs a kernel of its own, which adds 200 or 120 W to the package's 90 W."""
    rng = np.random.default_rng(0)
    edges_s = np.cumsum(rng.uniform(0.005, 0.05, (2, 80)), axis=1)
    start_s, end_s = edges_s[:, ::2].ravel(), edges_s[:, 1::2].ravel()
    names = np.repeat(["even", "odd"], 40)
    package = drawn(start_s, end_s, names, {"even": 290, "odd": 210}, idle_w=90.0, step_s=1e-4, rest_s=0.1)
    samples = counted(package, 0.001)
    silent = pd.DataFrame({"time_ns": samples["time_ns"], "total_w": 0.0}) if logged else None
    tracks = [
        Track(gpu=Gpu(id=str(die), model=model), samples=its, kernels=package.traced(names == name).kernels())
        for die, (name, its) in enumerate([("even", samples), ("odd", silent)])
    ]
    return package, stitch(Recording(tracks=tracks))


@pytest.mark.parametrize(("model", "logged"), [("AMD Instinct MI250X", False), (None, True)])
def test_both_dies_of_an_mi250_are_stitched_against_its_one_counter(model, logged):
    package, profile = dies(model, logged=logged)
    found_w = {each.name: each.power_w["total"] for each in profile.kernels}
    assert found_w == pytest.approx({name: package.true_w(name) for name in ("even", "odd")}, rel=0.005)
    assert profile.classes[-1].power_w["total"] == pytest.approx(90, rel=0.01)
    assert "dies of one MI250" in profile.warnings[0]


@pytest.mark.parametrize(("model", "warned"), [("AMD Instinct MI300X", False), (None, True)])
def test_a_neighbour_that_is_merely_missing_from_the_log_is_not_joined(model, warned):
    _, profile = dies(model, logged=False)
    assert [(each.gpu, each.name) for each in profile.kernels] == [("0", "even"), ("1", "odd")]
    assert any("MI250" in each for each in profile.warnings) == warned
