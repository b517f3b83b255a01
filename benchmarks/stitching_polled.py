"""Whether intervals hold the truth when a counter without stamps is polled, on real kernel timelines."""

import os
import sys
from pathlib import Path

import numpy as np

from comppow.analysis.stitching import stitch
from tests.rigs.sensors import counted, powered, real_timeline, scored

TRACES = (
    "a100-training.kineto.json.gz",
    "mi300x-resnet-ddp.kineto.json.gz",
    "mi350x-training.rocprofv3.json.gz",
    "rank0.kineto.json.gz",
)
SENSORS = {
    "1 ms counter, polled every 1 ms": (1e-3, 1e-3),
    "1 ms counter, polled every 0.8 ms": (1e-3, 0.8e-3),
    "1 ms counter, polled every 1.3 ms": (1e-3, 1.3e-3),
}


def main(reference, seeds):
    print("Real kernel timelines, each name drawing a made-up power. Intervals that hold, of those resolved.")
    timelines = [real_timeline(reference, name) for name in TRACES]
    scores = {title: [] for title in SENSORS}
    for seed in range(seeds):
        for kernels in timelines:
            waveform = powered(kernels, seed)
            for title, (period_s, poll_s) in SENSORS.items():
                samples = counted(waveform, period_s, stamped=False, poll_s=poll_s, seed=seed)
                scores[title] += scored(waveform, stitch(waveform.recording(samples)))
    for title, found in scores.items():
        print(f"  {title}")
        for kind in sorted({each.kind for each in found}):
            held, error = np.array([(each.held, each.error) for each in found if each.kind == kind]).T
            print(f"    {kind:<18}{held.sum():4.0f} of {len(held):<4} worst error {error.max():.1%}")


if __name__ == "__main__":
    if "COMPPOW_REFERENCE_DATA" not in os.environ:
        print("Skipped: set COMPPOW_REFERENCE_DATA.")
        sys.exit()
    main(Path(os.environ["COMPPOW_REFERENCE_DATA"]), int(sys.argv[1]) if sys.argv[1:] else 3)
