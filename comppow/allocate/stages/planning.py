"""From an iteration's operators to its stages and their clocks, beside the best static cap."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from comppow.allocate.pick import best_within
from comppow.allocate.stages.exact import solve
from comppow.allocate.stages.genetic import evolve
from comppow.allocate.stages.merging import Places, like_runs, long_enough
from comppow.allocate.stages.operators import Operators
from comppow.allocate.stages.problem import Heat, Plan, Problem
from comppow.allocate.stages.thermal import Warming, split_leakage
from comppow.allocate.stages.throttling import Throttling
from comppow.core.errors import InputError

MAX_STAGES = 20_000
LEAST_GAIN_PCT = 0.05
"""Of the default's energy. Switching for less is not worth a runtime."""
SWITCH_WASTE_S = 10e-6
"""Each switch is charged this long at mean power, so that none is made for nothing."""


class Effect(NamedTuple):
    energy_saving_pct: float
    slowdown_pct: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Staging:
    firsts: Places
    """Each stage's first operator."""
    plan: Plan
    effect: Effect
    static_column: int
    static_effect: Effect
    method: Literal["exact", "bounded", "genetic"]
    gap_pct: float | None
    """How far above the least energy the plan can be, where that is known."""

    @property
    def gain_pct(self) -> float:
        return self.effect.energy_saving_pct - self.static_effect.energy_saving_pct


def clocks_for(operators: int) -> int:
    """How many caps to choose among. The search's work grows with their cube."""
    return min(max(round((2e7 / operators) ** (1 / 3)), 20), 100)


def plan_stages(
    operators: Operators,
    switch_s: float,
    max_slowdown: float,
    warming: Warming | None = None,
    throttling: Throttling | None = None,
) -> Staging:
    """Where switching gains too little, the plan is the static cap in every stage."""
    firsts = _stages(operators, switch_s)
    if len(firsts) > MAX_STAGES:
        raise InputError(
            f"The iteration has {len(firsts):,} stages, over the limit of {MAX_STAGES:,}. "
            "Trace one iteration, or give a longer --switch-time."
        )
    problem = _problem(operators, firsts, switch_s, warming, throttling)
    statics = problem.static_plans()
    base_s, base_j = problem.cost(statics[0])
    limit_s = float(base_s) * (1 + max_slowdown) * (1 + 1e-12)

    def effect(plan: Plan) -> Effect:
        time_s, energy_j = problem.cost(plan)
        return Effect(float(100 * (1 - energy_j / base_j)), float(100 * (time_s / base_s - 1)))

    savings_pct, slowdowns_pct = zip(*map(effect, statics), strict=True)
    static = statics[best_within(savings_pct, slowdowns_pct, 100 * max_slowdown, least_gain=0) or 0]
    plan, gap = solve(problem.at_temperature_of(static), limit_s)
    if warming:
        plan = evolve(problem, limit_s, np.vstack([plan, statics]))
    if effect(plan).energy_saving_pct - effect(static).energy_saving_pct < LEAST_GAIN_PCT:
        plan = static
    return Staging(
        firsts=firsts,
        plan=plan,
        effect=effect(plan),
        static_column=int(static[0]),
        static_effect=effect(static),
        method="genetic" if warming else "bounded" if gap else "exact",
        gap_pct=None if warming else 100 * gap,
    )


def _stages(operators: Operators, switch_s: float) -> Places:
    time_s = operators.time_s[:, 0]
    if not operators.signals:
        return like_runs(time_s, operators.sensitive, switch_s)
    firsts = long_enough(time_s, np.unique([signal.operator for signal in operators.signals]), switch_s)
    # Repeats of one workload share a clock.
    longest = [
        first + int(each.argmax()) for first, each in zip(firsts, np.split(time_s, firsts[1:]), strict=True)
    ]
    alone = time_s[longest] > 0.9 * np.add.reduceat(time_s, firsts)
    alone &= operators.rows[longest] >= 0
    repeats = alone[1:] & alone[:-1] & (np.diff(operators.rows[longest]) == 0)
    return np.asarray(firsts[np.append(True, ~repeats)])


def _problem(
    operators: Operators,
    firsts: Places,
    switch_s: float,
    warming: Warming | None,
    throttling: Throttling | None,
) -> Problem:
    if throttling:
        operators = throttling.corrected(operators)
    energy_j, heat = operators.energy_j, None
    if warming:
        energy_j, leak_j_per_c = split_leakage(operators, warming)
        leaks = np.add.reduceat(leak_j_per_c, firsts)
        heat = Heat(leak_j_per_c=leaks, ambient_c=warming.ambient_c, c_per_w=warming.c_per_w)
    return Problem(
        time_s=np.add.reduceat(operators.time_s, firsts),
        energy_j=np.add.reduceat(energy_j, firsts),
        switch_s=switch_s,
        switch_j=SWITCH_WASTE_S * operators.energy_j[:, 0].sum() / operators.time_s[:, 0].sum(),
        heat=heat,
        entry=throttling.entry_costs(operators, firsts, switch_s) if throttling else None,
    )
