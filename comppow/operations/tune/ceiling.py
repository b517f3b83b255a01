"""`comppow tune --power-ceiling`: a job recorded while each node's watts are shared among its GPUs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from comppow.allocate.balance import Ceiling
from comppow.collect.balancing import Attempt, Balancing
from comppow.collect.job.launch import check_command
from comppow.collect.nodes.leader import Allocation
from comppow.collect.sweep.job.step_bench import StepBench
from comppow.core.errors import ComppowError, ControlError
from comppow.core.results.steering import BalanceCause, BalancedGpu, BalanceReport, BalanceTrial
from comppow.devices.factory import open_node
from comppow.operations.record.job import Outcome
from comppow.operations.record.nodes import allocation
from comppow.operations.tune.running import cause_of, launched
from comppow.store.item import Meta
from comppow.store.store import Store

_OUTCOMES: dict[BalanceCause, Literal["gain", "inconclusive"]] = {
    "faster": "gain",
    "unsettled": "inconclusive",
    "no-steps": "inconclusive",
}
"""Any other cause means that there is nothing to gain."""


def balance_job(
    store: Store,
    command: Sequence[str],
    ceiling_w: float,
    *,
    device: str | None = None,
    name: str | None = None,
) -> Outcome:
    """Run a job to its end, with its GPUs' caps on each node within `ceiling_w`. The recording has `balance`."""
    check_command(command)
    meta = Meta(kind="recording", name=name, command=tuple(command))
    with allocation(store, open_node(device), command, device) as nodes:
        if causes := nodes.obstacles("power_cap_w"):
            raise ControlError(f"{' '.join(causes)} The job was not run.")
        ranges = nodes.power_ranges()
        ceiling = Ceiling(ceiling_w, list(ranges.values()))
        nodes.hold_power(ceiling.start_w)
        hosts = [node for node, gpus in ranges.items() for _ in gpus]
        return _balance(store, nodes, meta, ceiling, hosts)


def _balance(store: Store, nodes: Allocation, meta: Meta, ceiling: Ceiling, hosts: Sequence[str]) -> Outcome:
    with launched(store, nodes, meta) as (rig, bench):
        run, balancing = rig.run, Balancing(rig.session, bench, ceiling, nodes.hold_power)
        try:
            balancing.run()
        except Exception as error:  # Whatever went wrong, it must not become the job's failure.
            with suppress(ComppowError):  # Caps that cannot be moved back still keep to the ceiling.
                nodes.hold_power(ceiling.start_w)
            held = "under the caps from before it" if nodes.lost else "under the ceiling, untuned"
            run.warnings.append(f"{cause_of(error)} The job ran on {held}.")
        rig.session.wait()
        rig.release()
        run.warnings += rig.warnings
        if ceiling.found_sum_w > ceiling.ceiling_w:
            run.warnings.append(
                f"The ceiling held only for this job. Before and after it, a node's caps add up to "
                f"{ceiling.found_sum_w:g} W."
            )
        run.own_marks = balancing.marks()
        run.details["balance"] = _report(balancing, bench, ceiling, [gpu.id for gpu in rig.gpus], hosts)
        rig.save()
    return Outcome(rig.session.status or 0, run.id, run.item, tuple(run.warnings))


def _report(
    balancing: Balancing, bench: StepBench, ceiling: Ceiling, gpus: Sequence[str], hosts: Sequence[str]
) -> BalanceReport:
    """Of the stretch of the job that lasted longest."""
    attempt = max(balancing.attempts, key=lambda each: each.end_ns - each.start_ns, default=None)
    cause: BalanceCause = "unsettled" if bench.definition else "no-steps"
    if attempt:
        cause = attempt.cause
    return BalanceReport(
        ceiling_w=ceiling.ceiling_w,
        outcome=_OUTCOMES.get(cause, "no-gain"),
        cause=cause,
        source=bench.definition.source if bench.definition else None,
        iterations=round(bench.steps.count.sum()),
        gpus=[
            BalancedGpu(
                gpu=gpu,
                host=host,
                start_w=ceiling.start_w[place],
                power_cap_w=(attempt.caps_w if attempt else ceiling.start_w)[place],
                start_clock_mhz=attempt.first_loads[place].limited_clock_mhz if attempt else None,
                clock_mhz=attempt.loads[place].limited_clock_mhz if attempt else None,
                hot=place in balancing.hot,
            )
            for place, (gpu, host) in enumerate(zip(gpus, hosts, strict=True))
        ],
        trial=_trial(attempt) if attempt else None,
    )


def _trial(attempt: Attempt) -> BalanceTrial | None:
    if not attempt.ratios:
        return None
    time, energy = attempt.ratios
    return BalanceTrial(
        pairs=attempt.pairs,
        slowdown_pct=100 * (time.mean - 1),
        slowdown_interval_pct=time.rise_pct,
        energy_saving_pct=100 * (1 - energy.mean),
        saving_interval_pct=energy.fall_pct,
    )
