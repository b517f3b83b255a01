"""Stitching against an external meter: the real sensor, then the meter's waveform through other sensors."""

import itertools
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from comppow.analysis.stitching import stitch
from comppow.operations.importing.files import import_files
from comppow.store.recordings import read_recording
from comppow.store.store import Store
from tests.rigs.sensors import averaged, metered, pulses

RUNS = ("a100-pulses", "a100-step", "rtx3090-step")


def real_sensors(reference):
    print("Real data: nvidia-smi beside a meter, power within the kernel.")
    for run in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            files = [reference / "meter" / f"{run}.{part}.csv" for part in ("nvidia-smi", "kernels")]
            recording = read_recording(import_files(Store(folder), files))
            (kernel,), track = stitch(recording).kernels, recording.tracks[0]
        time_ns = track.samples["time_ns"].to_numpy()[:, None]
        inside = (time_ns >= track.kernels["start_ns"].to_numpy()) & (
            time_ns < track.kernels["end_ns"].to_numpy()
        )
        plain_w = track.samples["total_w"][inside.any(axis=1)].mean()
        print(
            f"  {run:<14} meter {metered(reference, run).true_w():5.1f} W   "
            f"stitched {kernel.power_w['total']:5.1f} W   plain average {plain_w:5.1f} W"
        )


def tally(title, cases):
    errors, estimated, held, count = [], 0, 0, 0
    for count, (waveform, window_s, period_s, options) in enumerate(cases, 1):
        samples = averaged(waveform, window_s, period_s, seed=count, **options)
        (kernel,) = stitch(waveform.recording(samples)).kernels
        if kernel.resolved:
            errors.append(abs(kernel.power_w["total"] / waveform.true_w() - 1))
            estimated += kernel.origin["total"] == "estimated"
            held += kernel.interval_w["total"][0] <= waveform.true_w() <= kernel.interval_w["total"][1]
    print(
        f"  {title:<52} {len(errors):>2} of {count} resolved ({estimated} estimated, {held} intervals hold), "
        f"{sum(error > 0.08 for error in errors)} off by over 8%, worst {max(errors, default=0):.1%}",
        flush=True,
    )


def random_loads(count):
    rng = np.random.default_rng(0)
    for phases_w in itertools.islice(
        itertools.cycle([[300], [400, 200], [150, 350], [200, 400, 200]]), count
    ):
        on_s = np.exp(rng.uniform(np.log(0.003), np.log(0.4)))
        off_s = on_s * np.exp(rng.uniform(-2.5, 1.5))
        waveform = pulses(on_s, off_s, int(8 / (on_s + off_s)) + 2, phases_w).with_gaps_raised(
            rng.choice([0, 25])
        )
        choices = {
            "poll_s": [None, 0.014],
            "delay_s": [0, 0.02],
            "noise_w": [0, 0.5, 2],
            "lag_s": [0, 0, 0.01, 0.1],
        }
        options = {name: rng.choice(values) for name, values in choices.items()}
        yield waveform, rng.choice([0.01, 0.025, 0.05, 0.1, 1]), rng.choice([0.02, 0.05, 0.1]), options


def other_sensors(reference):
    print("The meter's a100-pulses waveform through made-up sensors, logged at each update and every 14 ms.")
    real = metered(reference, "a100-pulses")
    cycle_s = real.cycle_s
    sensors = {
        "windows of 10-50 ms, every 20-100 ms": list(
            itertools.product((0.01, 0.025, 0.04, 0.05), (0.02, 0.06, 0.1))
        ),
        "a window of whole cycles": [(cycle_s, 0.02), (cycle_s, 0.1), (cycle_s, cycle_s), (2 * cycle_s, 0.1)],
        "an update every cycle": [(0.01, cycle_s), (0.025, cycle_s), (0.05, cycle_s)],
        "windows of 0.1-1 s": [(0.1, 0.1), (0.15, 0.1), (1.0, 0.1)],
    }
    for (title, timings), extra_w in itertools.product(sensors.items(), (0, 25)):
        waveform = real.with_gaps_raised(extra_w)
        cases = ((waveform, *timing, {"poll_s": poll_s}) for timing in timings for poll_s in (None, 0.014))
        tally(f"{title}, gaps +{extra_w} W", cases)
    print("Made-up pulses of 3-400 ms with 1-3 phases, through made-up sensors with lag, delay and noise.")
    tally("random", random_loads(100))


if __name__ == "__main__":
    if "COMPPOW_REFERENCE_DATA" not in os.environ:
        print("Skipped: set COMPPOW_REFERENCE_DATA.")
        sys.exit()
    real_sensors(Path(os.environ["COMPPOW_REFERENCE_DATA"]))
    other_sensors(Path(os.environ["COMPPOW_REFERENCE_DATA"]))
