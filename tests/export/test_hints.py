import json

import pandas as pd
import pytest

from comppow import ComppowError
from comppow.allocate.phases import kernel_affinity
from comppow.core.profile import KernelProfile
from comppow.core.results.sweep import SweepSummary
from comppow.export import hints
from comppow.store.sweeps import put_sweep
from tests.rigs.sweep_tables import row, sweep_of

MATRIX, STREAM = {"xcd": 500, "iod": 150, "hbm": 50}, {"xcd": 150, "iod": 300, "hbm": 250}


def phases_of(powers):
    rows = [
        {
            "state": "ssp",
            "component": part,
            "start_ns": index * 10**5,
            "end_ns": (index + 1) * 10**5,
            "power_w": watts,
        }
        for index, power in enumerate(powers)
        for part, watts in power.items()
    ]
    blank = dict.fromkeys(["resolution_s", "reason", "interval_w", "energy_j"])
    kernel = KernelProfile(
        name="k", gpu="0", executions=1, duration_s=2e-3, resolved=True, power_w=MATRIX, origin={}, **blank
    )
    return [
        (each.component, each.start_s, each.end_s)
        for each in kernel_affinity(kernel, pd.DataFrame(rows)).phases
    ]


def test_each_phase_has_its_own_affinity():
    assert phases_of([MATRIX] * 12 + [STREAM] * 8) == [("xcd", 0, 0.0012), ("iod", 0.0012, 0.002)]
    assert [each[0] for each in phases_of([STREAM] * 4 + [MATRIX] * 12 + [STREAM] * 4)] == [
        "iod",
        "xcd",
        "iod",
    ]
    assert phases_of([MATRIX] * 20) == []


def test_a_profiled_pair_exports_affinity_and_criticality(cli):
    cli("profile", "gemm:8192x8192x10240+all-gather:160MB", "--device", "sim", "--duration", "1s")
    document = json.loads(cli("export", "latest", "--to", "hints").out)
    assert (document["format"], document["version"], document["origin"]) == ("comppow-hints", 1, "simulated")
    (pair,) = document["operations"]
    assert pair["criticality"] == {"operation": "gemm:8192x8192x10240", "source": "measured"}
    assert (pair["affinity"]["component"], sum(pair["affinity"]["shares"].values())) == (
        "xcd",
        pytest.approx(1),
    )


def test_a_sweep_gives_hints_only_where_it_has_evidence(store):
    sweep = put_sweep(store, sweep_of(row(None, 1, 700, component_energy_j=STREAM)), SweepSummary())
    assert hints.hints_of(sweep).operations[0].affinity.component == "iod"
    with pytest.raises(ComppowError, match="no hint"):
        hints.hints_of(put_sweep(store, sweep_of(row(None, 1, 700)), SweepSummary()))
