"""`comppow stages`: a clock for each stage of an iteration, from sweeps and perhaps a trace."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from comppow.allocate.clock_table import ClockTable, clock_table
from comppow.allocate.stages.margin import margin
from comppow.allocate.stages.operators import Operators, of_workloads
from comppow.allocate.stages.planning import Staging, clocks_for, plan_stages
from comppow.allocate.stages.thermal import fit_warming
from comppow.allocate.stages.throttling import Throttling, assumed_throttling
from comppow.collect.stage_clocks import measure_switch_s
from comppow.core.errors import InputError
from comppow.core.goal import DEFAULT_MAX_SLOWDOWN
from comppow.core.origin import modelled
from comppow.core.progress import Progress, quiet
from comppow.core.results.stages import Stage, StagePlan, StaticCap, Switch, Thermal
from comppow.core.text import counted
from comppow.devices.factory import open_node
from comppow.operations.recommend.from_sweep import sweep_behind
from comppow.operations.stages.reasons import cap_in_words, doubts_about, reason_for
from comppow.operations.stages.trace import traced_operators
from comppow.operations.sweep.curves import curves_in
from comppow.store.item import Item
from comppow.store.results import put_result
from comppow.store.store import Store


def plan_stage_clocks(
    store: Store,
    references: Sequence[str],
    *,
    max_slowdown: float = DEFAULT_MAX_SLOWDOWN,
    switch_s: float | None = None,
    device: str | None = None,
    python: str | None = None,
    leakage_w_per_c: float | None = None,
    name: str | None = None,
    progress: Progress = quiet,
) -> StagePlan:
    """Choose a clock for each stage of an iteration, and store the plan.

    `references` are sweeps and at most one traced recording. Without `switch_s`, it is timed on `device`.
    """
    trace, sweeps = _sorted_out(store, references)
    if switch_s is None and device is None:
        raise InputError(
            "Stage clocks depend on how long a clock takes to change. Give --switch-time, as in "
            "--switch-time 15ms, or name a GPU with --device to measure it there."
        )
    curves = curves_in(sweeps)
    if trace:
        operators, throttling, warnings = traced_operators(trace, curves)
        table = throttling.table
    else:
        table = clock_table(list(curves.values()), clocks_for(len(curves)), clocks_for(len(curves)))
        operators, throttling, warnings = of_workloads(list(curves), table), assumed_throttling(table), []
    switch_origin = "given"
    if switch_s is None:
        progress("Timing clock switches", None)
        node = open_node(device, single=True, python=python)
        switch_s, switch_origin = measure_switch_s(node), node.origin
    progress("Choosing clocks", None)
    warming = fit_warming(table, leakage_w_per_c)
    if leakage_w_per_c and not warming:
        warnings.append("The sweeps show no temperature that rises with power, so --leakage is not used.")
    error = margin(operators, table, [curves[name].base for name in table.workloads])
    unspent = min(error, max_slowdown)
    if error > max_slowdown:
        warnings.append(f"The prediction may be off by {error:.2%}, which is more than the budget.")
    staging = plan_stages(operators, switch_s, max_slowdown - unspent, warming, throttling)
    warnings += doubts_about(operators, throttling, staging)
    stages = _stages(operators, staging, table)
    switching = len(set(staging.plan)) > 1
    instant_pct = None
    if not switching:
        instant_pct = _gain_with_instant_switches(operators, throttling, max_slowdown - unspent, switch_s)
    merged = len(stages) == 1 and len(set(operators.sensitive.tolist())) > 1
    static_mhz = table.clocks_mhz[staging.static_column]
    sources = [*filter(None, [trace]), *sweeps]
    clocks = counted(len(stages), "stage") if switching else f"{cap_in_words(static_mhz)} throughout"
    saving_pct, slowdown_pct = staging.effect
    plan = StagePlan(
        name=name,
        headline=f"{clocks}, {-saving_pct:+z.1f}% energy, {slowdown_pct:+z.1f}% time (predicted)",
        origin=modelled(source.meta.origin for source in sources),
        sources=tuple(source.id for source in sources),
        warnings=tuple(warnings),
        max_slowdown_pct=100 * max_slowdown,
        margin_pct=100 * unspent,
        switch_s=switch_s,
        switch_origin=switch_origin,
        operators=len(operators.time_s),
        iteration_s=float(operators.time_s[:, 0].sum()),
        method=staging.method,
        gap_pct=staging.gap_pct,
        thermal=Thermal(**warming._asdict()) if warming else None,
        energy_saving_pct=saving_pct,
        slowdown_pct=slowdown_pct,
        static=StaticCap(clock_mhz=static_mhz, **staging.static_effect._asdict()),
        gain_pct=staging.gain_pct,
        switching=switching,
        reason=reason_for(staging, cap_in_words(static_mhz), switch_s, instant_pct, merged),
        stages=stages,
        switches=_switches(operators, staging, stages),
    )
    devices = dict.fromkeys(gpu for sweep in sweeps for gpu in sweep.meta.devices)
    return put_result(store, plan, devices=list(devices))


def _sorted_out(store: Store, references: Sequence[str]) -> tuple[Item | None, list[Item]]:
    items = [store.get(reference) for reference in references]
    if plan := next((item for item in items if item.kind == "stages"), None):
        raise InputError(
            f"{plan.id} already holds stage clocks. Apply them with `comppow stages {plan.id} -- COMMAND`."
        )
    traces = [item for item in items if item.kind == "recording"]
    sweeps = [sweep_behind(store, item.id) for item in items if item.kind != "recording"]
    if len(traces) > 1 or not sweeps:
        raise InputError(
            "Give sweeps of the job's operators, and at most one traced recording. "
            "`comppow sweep --from ID` sweeps a recording's GEMMs and collectives."
        )
    return next(iter(traces), None), sweeps


def _stages(operators: Operators, staging: Staging, table: ClockTable) -> list[Stage]:
    time_s, sensitive = operators.time_s[:, 0], operators.sensitive
    # Of the marks at one operator, the last to open is the innermost.
    ordered = sorted(operators.signals, key=lambda signal: signal.at == "start")
    regions = {
        each.operator: each.region if each.at == "start" else f"after {each.region}" for each in ordered
    }
    stages, start_s = [], 0.0
    for number, (places, column) in enumerate(
        zip(np.split(np.arange(len(time_s)), staging.firsts[1:]), staging.plan, strict=True), 1
    ):
        shares: Counter[str] = Counter()
        for place in places:
            shares[operators.names[place]] += time_s[place]
        length_s = float(time_s[places].sum())
        stages.append(
            Stage(
                name=regions.get(places[0], f"stage-{number}"),
                start_s=start_s,
                time_s=length_s,
                operators=len(places),
                sensitive=bool(time_s[places] @ sensitive[places] > length_s / 2),
                mostly=shares.most_common(1)[0][0],
                clock_mhz=table.clocks_mhz[column],
            )
        )
        start_s += length_s
    return stages


def _switches(operators: Operators, staging: Staging, stages: Sequence[Stage]) -> list[Switch]:
    if not operators.signals:
        return [Switch(stage.name, "start", stage.name, stage.clock_mhz) for stage in stages]
    places = np.searchsorted(staging.firsts, [signal.operator for signal in operators.signals], "right") - 1
    return [
        Switch(signal.region, signal.at, stages[place].name, stages[place].clock_mhz)
        for signal, place in zip(operators.signals, places, strict=True)
    ]


def _gain_with_instant_switches(
    operators: Operators, throttling: Throttling, max_slowdown: float, switch_s: float
) -> float:
    """What switching would gain if it took a thousandth of the iteration, which keeps the stages few."""
    instant_s = float(operators.time_s[:, 0].sum()) / 1000
    if instant_s >= switch_s:
        return 0.0
    return plan_stages(operators, instant_s, max_slowdown, None, throttling).gain_pct
