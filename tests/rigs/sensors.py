"""Known power waveforms, and the logs that sensors of any window and period would make of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from comppow.analysis.kernel_classes import classify
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.formats import traces

EPOCH_NS = 1_700_000_000 * 10**9


@dataclass(frozen=True)
class Waveform:
    """Power on an even grid of time from zero, and the kernels that drew it."""

    step_s: float
    power_w: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    names: np.ndarray

    @property
    def time_s(self):
        return self.step_s * np.arange(len(self.power_w) + 1)

    def energy_j(self, until_s):
        return np.interp(until_s, self.time_s, np.append(0, np.cumsum(self.power_w)) * self.step_s)

    def true_w(self, name=None):
        chosen = slice(None) if name is None else self.names == name
        start_s, end_s = self.start_s[chosen], self.end_s[chosen]
        return (self.energy_j(end_s) - self.energy_j(start_s)).sum() / (end_s - start_s).sum()

    @property
    def cycle_s(self):
        return (self.start_s[-1] - self.start_s[0]) / (len(self.start_s) - 1)

    def with_gaps_raised(self, extra_w):
        at_s = self.time_s[:-1]
        last = np.searchsorted(self.start_s, at_s, "right") - 1
        between = (last >= 0) & (last < len(self.start_s) - 1) & (at_s >= self.end_s[last])
        return replace(self, power_w=self.power_w + extra_w * between)

    def traced(self, rows):
        """The same power, with only some of the kernels known."""
        return replace(self, start_s=self.start_s[rows], end_s=self.end_s[rows], names=self.names[rows])

    def kernels(self):
        start_ns, end_ns = (to_ns(at_s) for at_s in (self.start_s, self.end_s))
        return pd.DataFrame({"name": pd.Categorical(self.names), "start_ns": start_ns, "end_ns": end_ns})

    def recording(self, samples):
        return Recording(tracks=[Track(gpu=Gpu(id="0"), samples=samples, kernels=self.kernels())])


def to_ns(time_s):
    return EPOCH_NS + np.round(np.asarray(time_s) * 1e9).astype(np.int64)


def metered(reference, run):
    """A real waveform, as an external meter saw it."""
    meter = pd.read_csv(reference / "meter" / f"{run}.meter.csv.gz")
    kernels = pd.read_csv(reference / "meter" / f"{run}.kernels.csv")
    time_s, step_s = meter["time_s"] - meter["time_s"][0], 2e-4
    power_w = np.interp(np.arange(step_s / 2, time_s.iloc[-1], step_s), time_s, meter["power_w"])
    start_s, end_s = (kernels[at].to_numpy() / 1e6 - meter["time_s"][0] for at in ("start_us", "end_us"))
    return Waveform(step_s, power_w, start_s, end_s, kernels["name"].to_numpy(str))


def drawn(start_s, end_s, names, phases_w, *, idle_w=60.0, step_s=2e-4, rest_s=1.5):
    """Kernels that each pass through their name's equally long `phases_w`. Concurrent ones add above idle."""
    start_s, end_s = (np.round((np.asarray(at_s) + rest_s) / step_s) * step_s for at_s in (start_s, end_s))
    changes_w = np.zeros(round((end_s.max() + rest_s) / step_s))
    names = np.broadcast_to(names, len(start_s))
    for name, rows in pd.Series(names).groupby(names).indices.items():
        steps_w = np.diff([idle_w, *np.atleast_1d(phases_w[name]), idle_w])
        at_s = np.linspace(start_s[rows], end_s[rows], len(steps_w))
        np.add.at(changes_w, np.round(at_s / step_s).astype(int), steps_w[:, None])
    return Waveform(step_s, idle_w + np.cumsum(changes_w), start_s, end_s, names)


def pulses(on_s, off_s, count, phases_w, **options):
    start_s = (on_s + off_s) * np.arange(count)
    return drawn(start_s, start_s + on_s, "load", {"load": phases_w}, **options)


def averaged(waveform, window_s, period_s, *, delay_s=0.0, lag_s=0.0, poll_s=None, noise_w=0.0, seed=0):
    """The mean over a window, updated every period, and logged at each update or else every `poll_s`."""
    rng = np.random.default_rng(seed)
    if lag_s:
        kept = np.exp(-waveform.step_s / lag_s)
        lagged_w = lfilter([1 - kept], [1, -kept], waveform.power_w - waveform.power_w[0])
        waveform = replace(waveform, power_w=lagged_w + waveform.power_w[0])
    tick_s = np.arange(window_s + delay_s + rng.uniform(0, period_s), waveform.time_s[-1], period_s)
    power_w = (
        waveform.energy_j(tick_s - delay_s) - waveform.energy_j(tick_s - delay_s - window_s)
    ) / window_s
    power_w = np.round(power_w + rng.normal(0, noise_w, len(tick_s)), 2)
    row_s, row = _polled(tick_s, poll_s, rng)
    return pd.DataFrame({"time_ns": to_ns(row_s), "total_w": power_w[row]})


def counted(waveform, period_s, *, stamped=True, poll_s=None, offset_s=0.0, drift=0.0, seed=0):
    """An energy counter that is latched every period, perhaps with a stamp from a drifting clock."""
    rng = np.random.default_rng(seed)
    tick_s = np.arange(rng.uniform(0, period_s), waveform.time_s[-1], period_s)
    row_s, row = _polled(tick_s, poll_s, rng)
    samples = pd.DataFrame(
        {"time_ns": to_ns(row_s + offset_s), "total_j": 1e6 + waveform.energy_j(tick_s)[row]}
    )
    if stamped:
        samples["device_ns"] = 10**14 + np.round(tick_s[row] * (1 + drift) * 1e9).astype(np.int64)
    return samples


def _polled(tick_s, poll_s, rng):
    if poll_s is None:
        return tick_s, np.arange(len(tick_s))
    row_s = tick_s[0] + np.cumsum(poll_s * rng.uniform(0.8, 1.2, int((tick_s[-1] - tick_s[0]) / poll_s)))
    return row_s, np.searchsorted(tick_s, row_s, "right") - 1


def powered(kernels, seed=0):
    """A real trace's kernels, each name drawing a made-up power of its own."""
    rng = np.random.default_rng(seed)
    start_s, end_s = (
        (kernels[at] - kernels["start_ns"].min()).to_numpy() / 1e9 for at in ("start_ns", "end_ns")
    )
    names = kernels["name"].to_numpy(object)
    powers_w = {name: rng.uniform(180, 600) for name in dict.fromkeys(names)}
    return drawn(start_s, end_s, names, powers_w, idle_w=140.0, step_s=2e-6)


def job_with_a_traced_window(seed):
    """A job that rests, starts up and trains, of which a few seconds are traced 5-20 s after its start.

    By seed, its kernels run back to back, in steps with a pause for the host, or in bursts of any length.
    """
    rng = np.random.default_rng(seed)
    count = 8000
    lengths_s = rng.uniform(0.003, 0.007, count)
    gaps_s = np.full(count, 1e-4)
    if seed % 3 == 1:
        gaps_s[:: rng.integers(40, 200)] = rng.uniform(0.02, 0.2)
    elif seed % 3 == 2:
        gaps_s += (rng.random(count) < 0.02) * rng.uniform(0.01, 0.3, count)
    end_s = np.cumsum(gaps_s + lengths_s)
    names = np.where(np.arange(count) // 20 % 4 == 3, "nccl", "gemm")
    names[end_s < rng.uniform(0, 4)] = "init"
    powers_w = {"gemm": 600, "nccl": rng.choice([250, 600]), "init": rng.uniform(150, 500)}
    job = drawn(end_s - lengths_s, end_s, names, powers_w, idle_w=100.0, step_s=1e-4, rest_s=10)
    opens_s = job.start_s[0] + rng.uniform(5, 20)
    return job.traced((job.start_s > opens_s) & (job.end_s < opens_s + rng.uniform(1, 5)))


def real_timeline(reference, name):
    return traces.read(reference / "traces" / name).tracks[0].kernels


class Score(NamedTuple):
    kind: str
    held: bool
    error: float


def scored(waveform, profile):
    """Each resolved kernel and class of a profile, against the waveform's own power."""
    classes = np.array(classify(list(waveform.names)))

    def running(rows):
        steps = np.zeros(len(waveform.power_w) + 1, np.int32)
        for at_s, step in ((waveform.start_s, 1), (waveform.end_s, -1)):
            np.add.at(steps, np.round(at_s[rows] / waveform.step_s).astype(int), step)
        return np.cumsum(steps)[:-1] > 0

    gemm, comm, busy = running(classes == "gemm"), running(classes == "comm"), running(slice(None))
    traced = np.maximum.accumulate(busy) & np.maximum.accumulate(busy[::-1])[::-1]
    during = {"gemm": gemm & ~comm, "comm": comm & ~gemm, "overlap": gemm & comm}
    during |= {"other": busy & ~gemm & ~comm, "idle": traced & ~busy}
    truths = [("kernels", each, waveform.true_w(each.name)) for each in profile.kernels if each.resolved]
    for each in profile.classes:
        if each.resolved:
            kind = "classes, estimated" if each.assumptions else "classes"
            truths.append((kind, each, waveform.power_w[during[each.name]].mean()))
    return [
        Score(
            kind,
            each.interval_w["total"][0] <= true_w <= each.interval_w["total"][1],
            abs(each.power_w["total"] / true_w - 1),
        )
        for kind, each, true_w in truths
    ]


def hpl_on_mi250x(reference):
    """A real package's energy counter, read every 3.2 ms, with the kernels of both its dies."""
    counter, kernels = (
        pd.read_csv(reference / f"amd/real/mi250x-hpl.{part}.csv.gz") for part in ("counter", "kernels")
    )
    samples = pd.DataFrame({"time_ns": counter["timestamp_us"] * 1000, "total_j": counter["energy_uj"] / 1e6})
    kernels = kernels.assign(start_ns=kernels["start_us"] * 1000, end_ns=kernels["end_us"] * 1000)
    return Track(gpu=Gpu(id="0"), samples=samples, kernels=kernels.sort_values("start_ns"))


def spot_power_on_mi300(reference, gpu):
    """One real device's lagging power readings, without its counter."""
    log, kernels = (
        pd.read_csv(reference / f"amd/real/mi300-power-lag.{part}").query(f"gpu == {gpu}")
        for part in ("csv.gz", "kernels.csv")
    )
    samples = pd.DataFrame({"time_ns": to_ns(log["time_s"]), "total_w": log["power_w"].to_numpy()})
    kernels = kernels.assign(start_ns=to_ns(kernels["start_s"]), end_ns=to_ns(kernels["end_s"]))
    return Track(gpu=Gpu(id=str(gpu)), samples=samples, kernels=kernels)
