import numpy as np
import pandas as pd
import pytest

from comppow.analysis.jostling import jostling, overlap_shift
from comppow.core.jostling import OverlapShift
from comppow.core.profile import KernelProfile, Part

IOD_W = 200 + 40 * np.sin(np.arange(500) / 20)


def samples(xcd_w):
    columns = {"xcd_w": xcd_w, "iod_w": IOD_W, "total_w": xcd_w + IOD_W + 50}
    return pd.DataFrame({"time_ns": np.arange(500) * 10**6, **columns})


def test_xcd_that_pays_for_iod_at_the_limit_is_jostling():
    found = jostling(samples(700 - IOD_W), 750)
    assert found.present
    assert (found.xcd_w_per_iod_w, found.limited_pct) == pytest.approx((-1, 100))


def test_opposed_phases_under_the_limit_are_not():
    found = jostling(samples(400 - IOD_W), 750)
    assert (found.present, found.limited_pct) == (False, 0)


def test_unrelated_components_that_pass_through_the_limit_are_not():
    assert not jostling(samples(np.random.default_rng(0).uniform(200, 560, 500)), 750).present


def test_nothing_is_said_without_components_or_a_limit():
    assert jostling(samples(700 - IOD_W)[["time_ns", "total_w"]], 750) is None
    assert jostling(samples(700 - IOD_W), None) is None


def kernel(power_w, parts=()):
    unknown = dict.fromkeys(["resolution_s", "reason", "interval_w", "energy_j"])
    return KernelProfile(
        name="k",
        gpu="0",
        executions=1,
        duration_s=4e-9,
        resolved=True,
        power_w=power_w,
        origin={},
        parts=parts,
        **unknown,
    )


@pytest.mark.parametrize(
    ("gemm_xcd_w", "shift"), [(500, OverlapShift(xcd_w=-80, iod_w=50, hbm_w=-5)), (400, None)]
)
def test_a_pair_is_held_against_its_gemm_only_while_the_two_overlap(gemm_xcd_w, shift):
    """They overlap for all of the first bin and half of the second."""
    pair = kernel(None, (Part(name="gemm", start_s=0, end_s=4e-9), Part(name="comm", start_s=0, end_s=3e-9)))
    bins = pd.DataFrame(
        {"component": np.repeat(["xcd", "iod", "hbm"], 2), "power_w": [400, 460, 210, 180, 45, 45]}
    )
    bins = bins.assign(start_ns=[0, 2] * 3, end_ns=[2, 4] * 3)
    assert overlap_shift(pair, bins, kernel({"xcd": gemm_xcd_w, "iod": 150, "hbm": 50})) == shift
