"""Holding a recommendation for the length of a command."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import msgspec

from comppow.collect.job.launch import Job, check_command, start_job
from comppow.collect.job.passthrough import between_lines
from comppow.collect.sampler.ranks import default_group
from comppow.control.lease import Lease, hold, obstacles
from comppow.control.limits import without_raising
from comppow.core.errors import ComppowError, ControlError, InputError
from comppow.core.recommendation import Recommendation
from comppow.core.results.apply import Applied
from comppow.core.setting import CAPS, Setting
from comppow.devices.factory import Node, open_node
from comppow.export.handover import effect, job_environment
from comppow.operations.apply.proof import Proof, promise
from comppow.operations.recommend import applicable
from comppow.operations.record.recorder import Run, recording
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
    item = store.get(reference, *applicable.ADVISING)
    if not dry_run:
        check_command(command)
    node = open_node(device)
    # A dry run on the simulator is how advice is looked at without a GPU.
    advice = _advice_for(item, node, workload, tell, force=force or (dry_run and node.origin == "simulated"))
    env = job_environment(advice, node.gpus[0].vendor)
    settings, notes = without_raising(node.devices, advice.setting)
    result = Applied(
        recommendation_id=item.id,
        dry_run=dry_run,
        workload=advice.workload,
        setting=advice.setting,
        env=dict(env),
        promised=promise(advice),
    )
    proof = Proof(store, item, advice, verifying=verify)
    with hold(node.devices, Setting()) as lease:
        try:
            changes = lease.preview(settings) if dry_run else lease.change_each(settings)
        except ControlError as error:
            raise ControlError(f"{error} {_still_stands(item, advice, env)}") from error
        if dry_run:
            notes += [
                why for cap in CAPS if getattr(advice.setting, cap) for why in obstacles(node.devices, cap)
            ]
            return msgspec.structs.replace(result, changes=tuple(changes), warnings=tuple(notes))
        for note in (*notes, *lease.notes):
            tell(f"Warning: {note}")
        meta = Meta(
            kind="recording",
            name=name,
            group=default_group(),
            command=tuple(command),
            setting=advice.setting,
            sources=(item.id,),
        )
        result = msgspec.structs.replace(result, changes=tuple(changes))
        return _run(store, node, _AdvisedCaps(lease, settings), meta, proof, result, between_lines(tell))


def _advice_for(item: Item, node: Node, workload: str | None, tell: Tell, *, force: bool) -> Recommendation:
    found = applicable.recommendations_in(item)
    model = node.gpus[0].model or ""
    suited = [each for each in found if applicable.same_model(each.device or "", model)]
    advice, notes = applicable.choose(suited or found, workload)
    objections = applicable.objections(advice, node.gpus)
    if objections and not force:
        raise InputError(
            f"{' '.join(objections)} Measure this job with `comppow advise -- COMMAND`, or apply it with --force."
        )
    then = applicable.measured_on(advice, item.meta.devices)
    for note in (*notes, *objections, *([] if objections else applicable.doubts(advice, then, node.gpus))):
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


def _run(
    store: Store, node: Node, caps: "_AdvisedCaps", meta: Meta, proof: Proof, result: Applied, tell: Tell
) -> Applied:
    run: Run | None = None
    warnings, restored = [], True
    with ExitStack() as stack:
        try:
            run = stack.enter_context(recording(store, node, meta))
        except ComppowError as error:
            tell(f"Warning: {error} The job runs without a recording.")
        on_line = proof.count(run) if run else None
        with start_job(meta.command, env={**result.env, **(run.env if run else {})}, on_line=on_line) as job:
            if run and proof.verifying:
                proof.verify(job, run, caps, node.gpus, tell)
            status = _wait(job, caps.lease, proof, tell)
        if run:
            proof.poll()
            run.stop()
            run.details |= {"exit_status": status, "promised": result.promised}
        # Before the recording is saved, which can take a while.
        try:
            caps.lease.release()
        except ControlError as error:
            warnings.append(str(error))
            restored = False
    recorded = run.item if run else None
    achieved, doubts = proof.of(recorded) if recorded else (None, [])
    return msgspec.structs.replace(
        result,
        id=recorded.id if recorded else None,
        exit_status=status,
        restored=restored,
        achieved=achieved,
        warnings=(*warnings, *(run.warnings if run else ()), *doubts),
    )


def _wait(job: Job, lease: Lease, proof: Proof, tell: Tell) -> int:
    checks_s, waited_s = list(CLOCK_CHECKS_S), 0
    while (status := job.wait(_POLL_S)) is None:
        waited_s += _POLL_S
        proof.poll()
        if checks_s and waited_s >= checks_s[0]:
            del checks_s[0]
            try:
                lease.verify()
            except ComppowError as error:
                tell(f"Warning: {error} The job goes on.")
                checks_s.clear()
    return status


@dataclass(frozen=True)
class _AdvisedCaps:
    """Switches between the default and the advice, which each GPU takes as far as a lower cap leaves room."""

    lease: Lease
    settings: Sequence[Setting]

    def change(self, setting: Setting) -> None:
        self.lease.change_each([setting] * len(self.settings) if setting == Setting() else self.settings)
