import msgspec
import numpy as np
import pandas as pd
import pytest

from comppow.analysis.differences import difference
from comppow.analysis.run_figures import run_figures
from comppow.core.recording import Recording
from comppow.core.setting import Setting
from comppow.operations.compare import compare_items
from comppow.operations.profiles import run_profile
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from comppow.store.sweeps import put_sweep
from tests.rigs.recordings import at, samples, saved, track
from tests.rigs.sweep_tables import row, sweep_of


def rows_of(store, a, b):
    return {each.metric: msgspec.structs.asdict(each) for each in compare_items(store, a.id, b.id).rows}


def run(store, seed, watts, step_s=2.0):
    rng = np.random.default_rng(seed)
    edges = [at(each) for each in np.cumsum(rng.normal(step_s, 0.02, 41))]
    marks = pd.DataFrame({"name": "step", "start_ns": edges[:-1], "end_ns": edges[1:]})
    return saved(store, track(samples=samples(total_w=rng.normal(watts, 5, round(42 * step_s)))), marks=marks)


def test_recordings_differ_by_what_was_put_in(store):
    rows = rows_of(store, run(store, 1, 400), run(store, 2, 320, step_s=2.1))
    for metric, change_pct, verdict in (
        ("Mean power", -20, "lower"),
        ("Time per step", 5, "higher"),
        ("Energy per step", -16, "lower"),
    ):
        assert rows[metric]["interval_pct"][0] < change_pct < rows[metric]["interval_pct"][1]
        assert rows[metric]["verdict"] == verdict


def test_two_runs_of_one_job_are_within_noise(store, cli):
    a, b = run(store, 3, 400), run(store, 4, 400)
    assert {each["verdict"] for each in rows_of(store, a, b).values()} == {"within noise"}
    assert "5 within noise." in cli("compare", a.id, b.id).out


def test_repeated_runs_give_the_noise_of_totals(store):
    def plain(watts, command="job"):
        recording = Recording(tracks=[track(samples=samples(total_w=[watts] * 30))])
        return save_recording(
            store, recording, Meta(kind="recording", command=(command,)), {"exit_status": 0}
        )

    first, other = plain(400), plain(410, "other job")
    assert rows_of(store, first, other)["Energy"]["verdict"] == "noise unknown"
    plain(390), plain(410)
    energy = rows_of(store, first, other)["Energy"]
    # Student's t for two degrees of freedom is 4.303, and the runs' deviation is 2.5%.
    assert energy["interval_pct"][1] == pytest.approx(2.5 + 4.303 * 2.5 * 2**0.5 * 1.025, rel=1e-3)
    assert energy["verdict"] == "within noise"


def test_sweeps_are_compared_setting_by_setting(store):
    def sweep(energy_j):
        margins = {"time_interval_s": (0.99, 1.01), "energy_interval_j": (energy_j - 1, energy_j + 1)}
        return put_sweep(store, sweep_of(row(Setting(), 1.0, energy_j, **margins)))

    rows = rows_of(store, sweep(100), sweep(110))
    assert rows["job: time at default"]["verdict"] == "within noise"
    assert (rows["job: energy at default"]["change_pct"], rows["job: energy at default"]["verdict"]) == (
        pytest.approx(10),
        "higher",
    )


def test_profiles_are_compared_by_component_and_not_with_other_kinds(store, cli):
    free, capped = (
        store.get(run_profile(store, "all-gather:4GB", device="sim", setting=setting, duration_s=2).id)
        for setting in (Setting(), Setting(clock_mhz=1000))
    )
    assert rows_of(store, free, capped)["all-gather:4GB: XCD power"]["verdict"] == "lower"
    assert "Compare two items of one kind" in cli("compare", free.id, free.meta.sources[0]).error


def wandering_run(rng, watts, *, between=0.0, wander=0.0):
    """Two minutes of steps, whose pace and power differ between runs and wander slowly within one."""

    def drift(count):
        phase = rng.uniform(0, 2 * np.pi) + np.linspace(0, rng.uniform(0, 2 * np.pi), count)
        return rng.normal(1, between) + wander * 2**0.5 * np.sin(phase)

    edges = at(np.cumsum(drift(120) * rng.normal(1, 0.005, 120)))
    marks = pd.DataFrame({"name": "step", "start_ns": edges[:-1], "end_ns": edges[1:]})
    power = samples(total_w=watts * drift(125) * rng.normal(1, 0.005, 125))
    return run_figures(Recording(tracks=[track(samples=power)], marks=marks), 0, ())


@pytest.mark.parametrize("noise", [{"between": 0.005}, {"wander": 0.01}], ids=str)
def test_like_runs_are_seldom_called_different_and_400_w_is_told_from_300(noise):
    rng = np.random.default_rng(0)
    called = 0
    for _ in range(60):
        first, like, lower = (wandering_run(rng, watts, **noise) for watts in (400, 400, 300))
        called += any(
            difference(*pair).verdict in ("higher", "lower") for pair in zip(first, like, strict=True)
        )
        assert difference(first[0], lower[0]).verdict == "lower"
    assert called <= 6


def test_a_small_change_needs_repeated_runs_to_be_called(store, cli):
    def stored(seed, watts, command):
        power = samples(total_w=np.random.default_rng(seed).normal(watts, 0.5, 60))
        meta = Meta(kind="recording", command=(command,))
        return save_recording(store, Recording(tracks=[track(samples=power)]), meta, {"exit_status": 0})

    before, after = stored(0, 400, "job"), stored(1, 392, "tuned job")
    assert rows_of(store, before, after)["Mean power"]["verdict"] == "noise unknown"
    said = next(line for line in cli("compare", before.id, after.id).out.splitlines() if "Mean power" in line)
    assert said.endswith("within assumed noise")
    stored(2, 400.4, "job"), stored(3, 399.6, "job")
    assert rows_of(store, before, after)["Mean power"]["verdict"] == "lower"
    # An edit may change what a command does, and that is no noise between runs.
    assert rows_of(store, before, stored(4, 300, "job"))["Mean power"]["verdict"] == "lower"


def test_a_difference_that_dwarfs_any_noise_needs_no_interval(store):
    a, b = (saved(store, track(samples=samples(total_w=[watts] * 8))) for watts in (400, 300))
    energy = rows_of(store, a, b)["Energy"]
    assert (energy["verdict"], energy["interval_pct"]) == ("lower", None)


def test_kernels_whose_long_names_differ_only_at_their_ends_are_each_compared(store, cli, tmp_path):
    first, second = ("gemm<" + "Tile128, " * 70 + end for end in ("Relu>", "Gelu>"))
    for second_s in (0.2, 0.3):
        rows = "".join(
            f'"{first}",{at},{at + 0.5}\n"{second}",{at + 0.5},{at + 0.5 + second_s}\n' for at in range(30)
        )
        (tmp_path / "kernels.csv").write_text(f"name,start_s,end_s\n{rows}")
        cli("import", tmp_path / "kernels.csv")
    b, a = store.items()
    rows = rows_of(store, a, b)
    assert [rows[f"Time of {name}"]["change_pct"] for name in (first, second)] == pytest.approx([0, 50])


def test_a_hole_in_a_log_does_not_lower_its_mean_power(store):
    whole = samples(total_w=[400] * 300)
    a, b = (saved(store, track(samples=each)) for each in (whole, whole.drop(range(60, 240))))
    assert rows_of(store, a, b)["Mean power"]["b"] == pytest.approx(400)


def test_a_gpu_that_a_job_recorded_twice_counts_once():
    first, second = samples(total_w=[400] * 31), samples(total_w=[200] * 11)
    second["time_ns"] += 60 * 10**9
    (power,) = run_figures(Recording(tracks=[track(samples=first), track(samples=second)]), 0, ())
    assert power.value == pytest.approx((30 * 400 + 10 * 200) / 40)


def test_a_hole_in_one_log_is_no_saving(store):
    marks = pd.DataFrame({"name": "step", "start_ns": at(range(90)), "end_ns": at(range(1, 91))})
    log = samples(0.02, total_w=[400] * 4501)
    whole, holed = (
        saved(store, track(0, samples=log), track(1, samples=each), marks=marks)
        for each in (log, log.drop(range(1011, 1910)))
    )
    rows = rows_of(store, whole, holed)
    assert (rows["Energy per step"]["b"], rows["Mean power"]["b"]) == pytest.approx((800, 800))
    assert "Energy" not in rows
    (warning,) = compare_items(store, whole.id, holed.id).warnings
    assert "B's readings cover only 80" in warning


def test_steps_after_the_end_of_the_log_are_not_free(store):
    marks = pd.DataFrame({"name": "step", "start_ns": at(range(90)), "end_ns": at(range(1, 91))})
    a, b = (saved(store, track(samples=samples(total_w=[400] * rows)), marks=marks) for rows in (91, 40))
    assert rows_of(store, a, b)["Energy per step"]["b"] == pytest.approx(400)
