"""A clock, and a cut between the blocks that a device runs and those that a server does (Han et al.)."""

import math
from dataclasses import dataclass

import numpy as np

from comppow.allocate.pick import best_within, within
from comppow.core.errors import InputError
from comppow.core.units import format_joules, format_seconds
from comppow.models.job import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Link:
    """What it takes to hand the rest of a network to a server."""

    input_bytes: Floats
    """Of each block."""
    server_s: Floats
    """Each block's time on the server."""
    bytes_per_s: float
    latency_s: float = 0.0
    sending_w: float
    waiting_w: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """End-to-end time and device energy. Row k runs k blocks on the device; there is a column per clock."""

    time_s: Floats
    energy_j: Floats

    def meets(self, cut: int, column: int, deadline_s: float | None, max_energy_j: float | None) -> bool:
        """Whether one option keeps to both bounds."""
        time_s, energy_j = float(self.time_s[cut, column]), float(self.energy_j[cut, column])
        return within(time_s, deadline_s) and within(energy_j, max_energy_j)

    def best(self, deadline_s: float | None, max_energy_j: float | None) -> tuple[int, int] | None:
        """The row and column of least energy within a deadline, or the fastest within an energy limit alone."""
        possible = np.isfinite(self.time_s)
        time_s, energy_j = self.time_s[possible], self.energy_j[possible]
        if deadline_s is None and max_energy_j is not None:
            place = best_within((-time_s).tolist(), energy_j.tolist(), max_energy_j, least_gain=-math.inf)
        else:
            place = best_within((-energy_j).tolist(), time_s.tolist(), deadline_s, least_gain=-math.inf)
        if place is None:
            return None
        cut, column = (int(each) for each in np.argwhere(possible)[place])
        return (cut, column) if self.meets(cut, column, deadline_s, max_energy_j) else None

    def require(self, deadline_s: float | None, max_energy_j: float | None) -> tuple[int, int]:
        """As `best`, with an error that names the nearest bound that can be met."""
        if found := self.best(deadline_s, max_energy_j):
            return found
        if not (cheapest := self.best(deadline_s, None)):
            raise InputError(
                f"No clock and cut meets a deadline of {format_seconds(deadline_s)}. "
                f"The shortest possible is {format_seconds(_rounded_up(self.time_s.min()))}."
            )
        within = "" if deadline_s is None else f" within {format_seconds(deadline_s)}"
        raise InputError(
            f"No clock and cut meets an energy limit of {format_joules(max_energy_j)}. "
            f"The least possible{within} is {format_joules(_rounded_up(self.energy_j[cheapest]))}."
        )


def options(time_s: Floats, energy_j: Floats, link: Link | None) -> Options:
    """From each block's time and energy at each clock. Without a link, every block runs on the device."""
    device_s, device_j = (np.cumsum(np.pad(each, ((1, 0), (0, 0))), axis=0) for each in (time_s, energy_j))
    if link is None:
        remote_s = remote_j = np.append(np.full(len(time_s), np.inf), 0)
    else:
        upload_s, wait_s = remote_times(link)
        remote_s, remote_j = upload_s + wait_s, upload_s * link.sending_w + wait_s * link.waiting_w
    return Options(time_s=device_s + remote_s[:, None], energy_j=device_j + remote_j[:, None])


def remote_times(link: Link) -> tuple[Floats, Floats]:
    """For each cut, the time to upload, and then to wait for the answer."""
    wait_s = np.cumsum(link.server_s[::-1])[::-1] + link.latency_s
    return np.append(link.input_bytes / link.bytes_per_s, 0), np.append(wait_s, 0)


def by_flops(flops: Floats, relative_clock: Floats, time_s: float, energy_j: float) -> tuple[Floats, Floats]:
    """The usual model: time is FLOPs over the clock, and energy is FLOPs times its square.

    Its two constants make it exact for the whole network at the top clock.
    """
    share = (flops / flops.sum())[:, None]
    return share * time_s / relative_clock, share * energy_j * relative_clock**2


def _rounded_up(value: float) -> float:
    """To three digits, so that the figure in a message is one that can be met."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 2) if value > 0 else 1.0
    return math.ceil(value / unit - 1e-10) * unit
