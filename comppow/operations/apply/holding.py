"""Holding a recommendation for the length of a command."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import msgspec

from comppow.collect.job.launch import Job, check_command
from comppow.collect.job.passthrough import between_lines
from comppow.collect.nodes.leader import Allocation
from comppow.control.lease import hold, obstacles
from comppow.control.limits import without_raising
from comppow.core.errors import ComppowError, ControlError, InputError
from comppow.core.gpu import Gpu
from comppow.core.gpu_model import same_model
from comppow.core.recommendation import Recommendation
from comppow.core.results.apply import Applied
from comppow.core.setting import CAPS, Setting
from comppow.devices.factory import Node, open_node
from comppow.export.handover import effect, job_environment
from comppow.operations.apply.proof import Proof, promise
from comppow.operations.recommend import applicable
from comppow.operations.record.nodes import allocation, job_recording
from comppow.operations.record.recorder import Run
from comppow.store.item import Item, Meta
from comppow.store.store import Store

Tell = Callable[[str], None]
CLOCK_CHECKS_S = (5, 30, 120, 600)
"""When to look at the achieved clock, so that a long job hears early of a cap that does not hold."""
_POLL_S = 5


def apply_item(
    store: Store,
    reference: str,
    command: Sequence[str],
    *,
    tell: Tell,
    workload: str | None = None,
    device: str | None = None,
    name: str | None = None,
    force: bool = False,
    verify: bool = False,
    dry_run: bool = False,
) -> Applied:
    """Run and record `command` under the advice. `tell` hears what cannot wait for the job's end."""
    if dry_run:
        return _previewed(store, reference, open_node(device), workload, tell, force=force)
    check_command(command)
    with allocation(store, open_node(device), command, device) as nodes:
        item, node = store.get(reference, *applicable.ADVISING), nodes.share.node
        advice = _advice_for(item, nodes.gpus, workload, tell, force=force)
        result, proof = _planned(item, advice, node), Proof(store, item, advice, verifying=verify)
        try:
            changes = nodes.change(advice.setting, keep_lower=True)
        except ControlError as error:
            raise ControlError(f"{error} {_still_stands(item, advice, result.env)}") from error
        for note in nodes.notes:
            tell(f"Warning: {note}")
        meta = Meta(
            kind="recording", name=name, command=tuple(command), setting=advice.setting, sources=(item.id,)
        )
        result = msgspec.structs.replace(result, changes=tuple(changes))
        return _run(store, nodes, meta, proof, result, between_lines(tell))


def _previewed(
    store: Store, reference: str, node: Node, workload: str | None, tell: Tell, *, force: bool
) -> Applied:
    """What would change on this node."""
    item = store.get(reference, *applicable.ADVISING)
    # A dry run on the simulator is how advice is looked at without a GPU.
    advice = _advice_for(item, node.gpus, workload, tell, force=force or node.origin == "simulated")
    result = _planned(item, advice, node)
    settings, notes = without_raising(node.devices, advice.setting)
    with hold(node.devices, Setting()) as lease:
        try:
            changes = lease.preview(settings)
        except ControlError as error:
            raise ControlError(f"{error} {_still_stands(item, advice, result.env)}") from error
    notes += [why for cap in CAPS if getattr(advice.setting, cap) for why in obstacles(node.devices, cap)]
    return msgspec.structs.replace(result, dry_run=True, changes=tuple(changes), warnings=tuple(notes))


def _planned(item: Item, advice: Recommendation, node: Node) -> Applied:
    return Applied(
        recommendation_id=item.id,
        dry_run=False,
        workload=advice.workload,
        setting=advice.setting,
        env=dict(job_environment(advice, node.gpus[0].vendor)),
        promised=promise(advice),
    )


def _advice_for(
    item: Item, gpus: Sequence[Gpu], workload: str | None, tell: Tell, *, force: bool
) -> Recommendation:
    found = applicable.recommendations_in(item)
    suited = [each for each in found if same_model(each.device, gpus[0].model)]
    advice, notes = applicable.choose(suited or found, workload)
    objections = applicable.objections(advice, gpus)
    if objections and not force:
        raise InputError(
            f"{' '.join(objections)} Measure this job with `comppow advise -- COMMAND`, or apply it with --force."
        )
    then = applicable.measured_on(advice, item.meta.devices)
    for note in (*notes, *objections, *([] if objections else applicable.doubts(advice, then, gpus))):
        tell(f"Warning: {note}")
    return advice


def _still_stands(item: Item, advice: Recommendation, env: Mapping[str, str]) -> str:
    unprivileged = (
        f" `comppow export {item.id} --to env` gives the part that needs no privilege." if env else ""
    )
    return (
        f"The command was not run. The advice stands: {advice.setting}, for {effect(advice)}. "
        f"`comppow export {item.id} --to markdown` writes the request for your administrator.{unprivileged}"
    )


def _run(store: Store, nodes: Allocation, meta: Meta, proof: Proof, result: Applied, tell: Tell) -> Applied:
    run: Run | None = None
    warnings, restored = [], True
    with ExitStack() as stack:
        try:
            run = stack.enter_context(job_recording(store, nodes, meta))
        except ComppowError as error:
            tell(f"Warning: {error} The job runs without a recording.")
        on_line = proof.count(run) if run else None
        start_s = time.monotonic()
        with nodes.start_job(meta.command, env=result.env, on_line=on_line) as job:
            if run and proof.verifying:
                proof.verify(job, nodes, _AdvisedCaps(nodes), nodes.gpus, tell)
            status = _wait(job, nodes, proof, tell)
            ran_s = time.monotonic() - start_s
        if run:
            proof.poll()
            run.stop()
            run.details |= {"exit_status": status, "promised": result.promised}
            if proof.verifying:
                run.details["held_s"] = proof.held_s(ran_s)
            if proof.refutation:
                run.meta = msgspec.structs.replace(run.meta, warnings=(*run.meta.warnings, proof.refutation))
        # Before the recording is saved, which can take a while.
        try:
            nodes.release()
        except ControlError as error:
            warnings.append(str(error))
            restored = False
    recorded = run.item if run else None
    whole = recorded and not nodes.lost and not (nodes.several and recorded.meta.partial)
    achieved, doubts = proof.of(recorded) if recorded and whole else (None, [])
    return msgspec.structs.replace(
        result,
        id=recorded.id if recorded else None,
        exit_status=status,
        ran_s=ran_s,
        held_s=proof.held_s(ran_s) if proof.verifying else msgspec.UNSET,
        restored=restored,
        achieved=achieved,
        warnings=(*warnings, *(run.warnings if run else ()), *doubts),
    )


def _wait(job: Job, nodes: Allocation, proof: Proof, tell: Tell) -> int:
    checks_s, waited_s, told_of_loss = list(CLOCK_CHECKS_S), 0, False
    while (status := job.wait(_POLL_S)) is None:
        waited_s += _POLL_S
        proof.poll()
        if nodes.lost and not told_of_loss:
            tell(f"Warning: {nodes.lost} The job goes on with no cap on its other nodes.")
            checks_s, told_of_loss = [], True
        if checks_s and waited_s >= checks_s[0]:
            del checks_s[0]
            try:
                nodes.verify()
            except ComppowError as error:
                tell(f"Warning: {error} The job goes on.")
                checks_s.clear()
    return status


@dataclass(frozen=True)
class _AdvisedCaps:
    """Switches between the default and the advice, which each GPU takes as far as a lower cap leaves room."""

    nodes: Allocation

    def change(self, setting: Setting) -> None:
        self.nodes.change(setting, keep_lower=True)
