import pandas as pd
import pytest

from comppow.analysis.iterations.recorded import find_loop
from comppow.collect.sampler.capture import capture
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.formats import traces
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from tests.rigs.simulated_loop import ALL_GATHER, GEMM, Loop
from tests.rigs.simulation import random_chip


def test_kernels_give_the_true_period_and_the_sensors_wave_is_called_aliasing(cli, reference):
    files = [reference / f"meter/a100-pulses.{part}.csv" for part in ("kernels", "nvidia-smi")]
    assert cli("import", *files).status == 0
    document = cli("iterations", "--json").json
    (gpu,) = document["gpus"]
    assert (gpu["source"], gpu["iterations"], gpu["energy_j"]) == ("kernels", 76, None)
    assert gpu["period_s"] == pytest.approx(0.104, abs=0.0005)
    # The meter saw 192.5 W for half of each 104.3 ms, and 65.7 W for the rest.
    assert gpu["mean_energy_j"]["total"] == pytest.approx(13.47, rel=0.06)
    (warning,) = document["warnings"]
    assert "aliasing" in warning
    assert float(warning.split(" s wave")[0].split()[-1]) == pytest.approx(3.3, abs=0.15)


def test_the_aliased_log_alone_is_given_no_period(cli, reference):
    assert cli("import", reference / "meter/a100-pulses.nvidia-smi.csv").status == 0
    assert "Nothing repeats" in cli("iterations").out


@pytest.mark.parametrize(
    ("name", "steps"), [("a100-nccl", 3), ("a100-training", 6), ("v100-large", 5), ("rank0", 2), ("rank1", 2)]
)
def test_a_real_trace_has_as_many_iterations_as_its_rarest_kernels_have_launches(reference, name, steps):
    track = traces.read(reference / f"traces/{name}.kineto.json.gz").tracks[0]
    assert track.kernels["name"].value_counts().loc[lambda counts: counts > 0].min() == steps
    assert len(find_loop(track).start_ns) == steps


@pytest.mark.parametrize("marked", [False, True])
def test_energy_per_iteration_and_affinity_match_the_simulators_truth(cli, store, marked):
    loop = Loop(random_chip(2))
    with capture(loop.node, 200) as samples:
        starts_ns = [loop.step([GEMM, GEMM, ALL_GATHER, 0.02]) for _ in range(21)]
        tracks = samples.tracks()
    marks = pd.DataFrame({"name": "step", "start_ns": starts_ns[:-1], "end_ns": starts_ns[1:]})
    save_recording(store, Recording(tracks=tracks, marks=marks if marked else None), Meta(kind="recording"))
    (gpu,) = cli("iterations", "--json").json["gpus"]
    true_j = {
        part: loop.truth.energy_j(part, starts_ns[0], starts_ns[-1]) / 20 for part in ("xcd", "iod", "hbm")
    }
    assert gpu["source"] == ("marks" if marked else "power")
    assert gpu["mean_energy_j"] == pytest.approx(true_j | {"total": sum(true_j.values())}, rel=0.02)
    assert len(gpu["energy_j"]) == gpu["iterations"] >= 20
    assert gpu["affinity"]["component"] == max(true_j, key=true_j.get)
    assert gpu["affinity"]["learned_after"] <= 5
    assert "known by iteration" in cli("iterations").out


def test_a_region_that_comes_twice_in_an_iteration_counts_once():
    starts_ns = [step * 1000 + offset for step in range(10) for offset in (0, 200)]
    marks = pd.DataFrame({"name": "exchange", "start_ns": starts_ns}).eval("end_ns = start_ns + 100")
    assert find_loop(Track(gpu=Gpu(id="0")), marks).start_ns.tolist() == list(range(0, 10_000, 1000))
