import numpy as np

from comppow.analysis.differences import Figure, difference


def test_intervals_cover_the_true_change_19_times_in_20_whatever_shape_both_runs_share():
    rng, shape = np.random.default_rng(0), np.array([150, 150, 400, *[700] * 7])

    def figure(scale):
        blocks = scale * shape + rng.normal(0, 5, 10)
        return Figure("power", "W", blocks.mean(), blocks=tuple(blocks), between_runs=0.0)

    found = [difference(figure(1), figure(0.95)) for _ in range(1000)]
    assert 0.93 < np.mean([each.interval_pct[0] < -5 < each.interval_pct[1] for each in found]) < 0.97
    assert {each.verdict for each in found} == {"lower"}


def test_a_figure_without_noise_gets_no_verdict_unless_the_change_dwarfs_any():
    assert difference(Figure("t", "s", 1.0), Figure("t", "s", 1.1)).verdict == "noise unknown"
    assert difference(Figure("t", "s", 1.0), Figure("t", "s", 2.0)).verdict == "higher"
    assert difference(Figure("t", "s", 0.0), Figure("t", "s", 2.0)).change_pct is None
