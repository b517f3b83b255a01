"""Power caps for a rack, within its budget."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from comppow.allocate.budget.knapsack import choose
from comppow.allocate.budget.teams import Member, Team
from comppow.core.errors import InputError
from comppow.core.rack import Rack
from comppow.core.results.budget import JobShare, Objective

Slot = tuple[int, int]
MAX_OPTIONS = 48
_FLOORS_AT_ONCE = 256


@dataclass(frozen=True)
class Shares:
    """Throughput is the weighted mean speed of the GPUs that have a sweep, in percent of uncapped."""

    caps_w: dict[Slot, float]
    jobs: list[JobShare]
    budgeted_w: float
    equal_cap_w: float
    throughput_pct: float | None
    equal_throughput_pct: float | None


@dataclass(frozen=True)
class _Unit:
    job: int
    slots: tuple[Slot, ...]
    team: Team
    weight: float


class Sharing:
    """A rack, prepared once to be planned at any number of budgets."""

    def __init__(self, rack: Rack) -> None:
        self._rack = rack
        self._units = _units(rack)
        self._teams = Counter(unit.team for unit in self._units)
        self._members = Counter(member for unit in self._units for member in unit.team.members)
        swept = {slot for unit in self._units for slot in unit.slots}
        self._unswept = {
            (place, gpu): (math.ceil(node.min_cap_w), math.ceil(node.max_cap_w))
            for place, node in enumerate(rack.nodes)
            for gpu in range(node.gpus)
            if (place, gpu) not in swept
        }
        self._unswept_ranges = Counter(self._unswept.values())
        self._top_cap_w = math.ceil(max(node.max_cap_w for node in rack.nodes))
        self.least_w = self._budget_for(self._equal_cost(0))
        """The least feasible budget."""
        self.ample_w = self._budget_for(self._equal_cost(self._top_cap_w))
        """The budget at which no GPU needs a cap."""

    def share(self, budget_w: float, objective: Objective) -> Shares:
        if budget_w < self.least_w:
            raise InputError(
                f"A budget of {budget_w:,.0f} W cannot be met: the least feasible is {self.least_w:,.0f} W, "
                f"with every GPU at its lowest known cap and {self._rack.non_gpu_w:,.0f} W of other load. "
                "Raise the budget, sweep lower caps, or switch nodes off."
            )
        room_w = budget_w * (1 - self._rack.margin) - self._rack.non_gpu_w + 1e-6
        equal_w = self._highest_cap(lambda cap_w: self._equal_cost(cap_w) <= room_w)
        # GPUs with no sweep keep what equal caps would give them, and then take whatever is left over.
        speeds = self._speeds(room_w - self._unswept_cost(equal_w), equal_w, objective)
        caps_for = cache(Team.caps_for)
        caps_w: dict[Slot, float] = {}
        spent_w = 0.0
        for unit, speed in zip(self._units, speeds, strict=True):
            unit_caps_w = caps_for(unit.team, speed)
            caps_w.update(zip(unit.slots, unit_caps_w, strict=True))
            spent_w += sum(
                each.under(cap_w).cost_w for each, cap_w in zip(unit.team.members, unit_caps_w, strict=True)
            )
        default_w = self._highest_cap(lambda cap_w: spent_w + self._unswept_cost(cap_w) <= room_w)
        caps_w |= {slot: min(max(default_w, low), high) for slot, (low, high) in self._unswept.items()}
        equal = {team: team.speed_under(equal_w) for team in self._teams}
        equal_speeds = [equal[unit.team] for unit in self._units]
        return Shares(
            caps_w=caps_w,
            jobs=self._job_shares(caps_w, speeds, equal_speeds),
            budgeted_w=spent_w + self._unswept_cost(default_w) + self._rack.non_gpu_w,
            equal_cap_w=equal_w,
            throughput_pct=self._throughput_pct(speeds),
            equal_throughput_pct=self._throughput_pct(equal_speeds),
        )

    def _speeds(self, room_w: float, equal_w: float, objective: Objective) -> list[float]:
        if not self._units:
            return []
        floor = self._best_floor(room_w) if objective == "worst-slowdown" else 0.0
        offers = {}
        for team in self._teams:
            measured = team.measured_speeds()
            if len(measured) > MAX_OPTIONS:
                measured = measured[np.linspace(0, len(measured) - 1, MAX_OPTIONS).round().astype(int)]
            speeds = team.within_reach(np.maximum(np.append(measured, team.speed_under(equal_w)), floor))
            offers[team] = np.array([speeds, team.cost_for(speeds)])
        width = max(offer.shape[1] for offer in offers.values())
        padded = {team: offer.take(np.arange(width), axis=1, mode="clip") for team, offer in offers.items()}
        speeds, costs = np.array([padded[unit.team] for unit in self._units]).transpose(1, 0, 2)
        weights = np.array([[unit.weight] for unit in self._units])
        chosen = speeds[np.arange(len(speeds)), choose(costs, speeds * weights, room_w)]
        return [float(speed) for speed in chosen]

    def _best_floor(self, room_w: float) -> float:
        """The highest speed that every team can be given."""
        floor, step = 0.0, 1.0
        for _ in range(3):
            step /= _FLOORS_AT_ONCE
            floors = floor + step * np.arange(1, _FLOORS_AT_ONCE)
            costs_w = sum(count * team.cost_for(floors) for team, count in self._teams.items())
            floor += step * int(np.count_nonzero(costs_w <= room_w))
        return floor

    def _job_shares(
        self, caps_w: dict[Slot, float], speeds: list[float], equal: list[float]
    ) -> list[JobShare]:
        worst: dict[int, tuple[float, float]] = {}
        predicted = set()
        for unit, speed, equal_speed in zip(self._units, speeds, equal, strict=True):
            so_far = worst.get(unit.job, (1.0, 1.0))
            worst[unit.job] = (min(so_far[0], speed), min(so_far[1], equal_speed))
            pairs = zip(unit.slots, unit.team.members, strict=True)
            if not all(each.curve.tested and caps_w[slot] in each.curve.caps_w for slot, each in pairs):
                predicted.add(unit.job)
        shares = []
        for index, job in enumerate(self._rack.jobs):
            own_w = [caps_w[slot] for slot in job.slots]
            span_w = (min(own_w), max(own_w))
            if index in worst:
                ours, theirs = (100 / speed - 100 for speed in worst[index])
                basis: Literal["tested", "predicted"] = "predicted" if index in predicted else "tested"
                shares.append(JobShare(job.name, len(own_w), span_w, ours, theirs, basis))
            else:
                shares.append(JobShare(job.name, len(own_w), span_w, None, None, "default"))
        return shares

    def _throughput_pct(self, speeds: list[float]) -> float | None:
        return (
            100 * float(np.average(speeds, weights=[unit.weight for unit in self._units])) if speeds else None
        )

    def _highest_cap(self, fits: Callable[[int], bool]) -> int:
        low, high = 0, self._top_cap_w
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if fits(middle) else (low, middle - 1)
        return low

    def _equal_cost(self, cap_w: float) -> float:
        return self._unswept_cost(cap_w) + sum(
            count * member.under(cap_w).cost_w for member, count in self._members.items()
        )

    def _unswept_cost(self, cap_w: float) -> float:
        return sum(count * min(max(cap_w, low), high) for (low, high), count in self._unswept_ranges.items())

    def _budget_for(self, gpus_w: float) -> float:
        return math.ceil((gpus_w + self._rack.non_gpu_w) / (1 - self._rack.margin))


def _units(rack: Rack) -> list[_Unit]:
    member, team = cache(Member), cache(Team)
    units = []
    for index, job in enumerate(rack.jobs):
        members = [
            member(
                job.curves[turn % len(job.curves)], rack.nodes[place].min_cap_w, rack.nodes[place].max_cap_w
            )
            for turn, (place, _) in enumerate(job.slots if job.curves else ())
        ]
        size = len(job.slots) if job.synchronous else 1
        for first in range(0, len(members), size):
            together = slice(first, first + size)
            units.append(_Unit(index, job.slots[together], team(tuple(members[together])), job.weight * size))
    return units
