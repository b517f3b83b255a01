"""`comppow stages ID -- COMMAND`: a job run under stored stage clocks."""

from collections.abc import Sequence

from comppow.collect.stage_clocks import POLL_S, StageClocks
from comppow.core.errors import InputError
from comppow.core.gpu_model import other_models
from comppow.core.results.stages import StagePlan
from comppow.core.results.steering import StageClockRun
from comppow.devices.factory import Node, open_node
from comppow.operations.record.job import Outcome
from comppow.operations.record.steering import steer, steered
from comppow.store.item import Item, Meta
from comppow.store.results import get_result
from comppow.store.store import Store


def run_with_stage_clocks(
    store: Store,
    reference: str,
    command: Sequence[str],
    *,
    device: str | None = None,
    name: str | None = None,
) -> Outcome:
    """Record a command while each of its marks sets its stage's clock."""
    item = store.get(reference, "stages")
    plan = get_result(item, StagePlan)
    node = open_node(device)
    meta = Meta(
        kind="recording", name=name, command=tuple(command), sources=(item.id,), warnings=_doubts(item, node)
    )
    with steered(store, node, meta) as (run, lease):
        clocks = StageClocks(plan.switches, node, lease)
        clocks.prepare()
        status = steer(run, lease, command, POLL_S, lambda: clocks.take(run.marks.poll()))
        clocks.lane.close(node.clock.now_ns())
        run.own_marks = clocks.lane.marks()
        delay_s = clocks.delay_s / clocks.writes if clocks.writes else None
        run.details["stage_clocks"] = StageClockRun(
            id=item.id, marks=clocks.marks_seen, writes=clocks.writes, delay_s=delay_s
        )
        if not clocks.marks_seen and plan.switching:
            regions = list(dict.fromkeys(switch.region for switch in plan.switches))
            run.warnings.append(
                f"The job marked none of the regions ({', '.join(regions[:4])}), so its clock never changed. "
                f"Use `with comppow_marks.mark({regions[0]!r}):` around each."
            )
    return Outcome(status, run.id, run.item, tuple(run.warnings))


def _doubts(plan: Item, node: Node) -> tuple[str, ...]:
    if plan.meta.origin == "simulated" != node.origin:
        raise InputError(
            f"The clocks of {plan.id} come from the simulator. Sweep the operators on this GPU, and plan again."
        )
    swept = {gpu.model for gpu in plan.meta.devices if gpu.model}
    if others := other_models((gpu.model for gpu in node.gpus), swept):
        return (f"The clocks were chosen for {', '.join(sorted(swept))}, and this is {', '.join(others)}.",)
    return ()
