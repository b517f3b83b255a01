"""Whether a traced window within a job stays on its clock, and is still moved when its log really is offset."""

import numpy as np

from comppow.analysis.alignment import align
from tests.rigs.sensors import averaged, job_with_a_traced_window

SEEDS = 50


def offset_found_s(seed, period_s, ahead_s):
    window = job_with_a_traced_window(seed)
    samples = averaged(window, period_s, period_s, noise_w=4, seed=seed)
    samples["time_ns"] += round(ahead_s * 1e9)
    return align(window.recording(samples).tracks)[1].offset_s


if __name__ == "__main__":
    print("Made-up jobs, with 1-5 s traced 5-20 s after their start.")
    for period_s in (0.1, 0.001):
        stayed = sum(offset_found_s(seed, period_s, 0) == 0 for seed in range(SEEDS))
        # Only a job with irregular pauses shows where in it a window belongs.
        found_s = np.array([offset_found_s(seed, period_s, 4) for seed in range(2, SEEDS, 3)])
        right, left = np.sum(np.abs(found_s + 4) < 0.25), np.sum(found_s == 0)
        print(
            f"  {period_s * 1e3:3.0f} ms sensor. One clock: {stayed} of {SEEDS} stay put. Log 4 s ahead, irregular "
            f"pauses: {right} of {len(found_s)} aligned, {left} left as stamped.",
            flush=True,
        )
