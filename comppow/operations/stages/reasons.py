"""Why a plan of stage clocks is as it is, and what may be wrong with it."""

import numpy as np

from comppow.allocate.stages.operators import Operators
from comppow.allocate.stages.planning import LEAST_GAIN_PCT, Staging
from comppow.allocate.stages.throttling import Throttling, throttled_rows
from comppow.core.units import format_seconds


def doubts_about(operators: Operators, throttling: Throttling, staging: Staging) -> list[str]:
    table, doubts = throttling.table, []
    throttled = throttled_rows(table)
    if len(throttled) and not throttling.measured:
        doubts.append(
            f"{table.workloads[throttled[0]]} throttles, so it runs faster after light work than in its sweep. With "
            "no clock samples from the job, a cautious cost is assumed. `comppow record --trace` takes them."
        )
    columns = np.repeat(staging.plan, np.diff([*staging.firsts, len(operators.rows)]))
    for row, lowest in enumerate(table.lowest_swept):
        if (columns[operators.rows == row] >= lowest).any() and lowest < len(table.clocks_mhz) - 1:
            doubts.append(
                f"The plan reaches the lowest cap at which {table.workloads[row]} was swept, and counts no saving "
                "from it below that. `comppow sweep WORKLOAD --max-slowdown 25%` goes lower."
            )
    return doubts


def cap_in_words(clock_mhz: float | None) -> str:
    return f"a cap of {clock_mhz:g} MHz" if clock_mhz else "the default clock"


def reason_for(
    staging: Staging, static: str, switch_s: float, instant_pct: float | None, merged: bool
) -> str:
    saving_pct, slowdown_pct = staging.static_effect
    one = (
        f"{static} saves {saving_pct:z.1f}% for {slowdown_pct:z.1f}% more time"
        if staging.static_column
        else "no cap saves energy within the budget"
    )
    if instant_pct is None:
        return (
            f"Stage clocks should save {staging.effect[0]:.1f}% of the energy for {staging.effect[1]:z.1f}% more time. "
            f"That is {staging.gain_pct:.1f} points more than one clock throughout, where {one}."
        )
    if instant_pct >= LEAST_GAIN_PCT:
        return (
            f"Switching is too slow to pay: it takes {format_seconds(switch_s)}, and only much faster switches "
            f"would save {instant_pct:.1f} points more. Use one clock throughout: {one}."
        )
    if merged:
        return (
            f"Switching is too slow to pay: it takes {format_seconds(switch_s)}, which is longer than a stage. Faster "
            f"switches would gain little too. Use one clock throughout: {one}."
        )
    return (
        f"Switching does not pay, however fast: within this budget, a clock for each stage would save under "
        f"{LEAST_GAIN_PCT:g} points more. Use one clock throughout: {one}."
    )
