"""Holding a recommendation for the length of a command."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from comppow.collect.job.launch import Job, check_command, start_job
from comppow.collect.sampler.ranks import default_group
from comppow.control.lease import Lease, hold, obstacles
from comppow.control.limits import without_raising
from comppow.core.errors import ComppowError, ControlError, InputError
from comppow.core.recommendation import Recommendation
from comppow.core.setting import CAPS, Setting
from comppow.devices.factory import Node, open_node
from comppow.export.handover import effect, job_environment
from comppow.operations.apply.proof import Proof, promise
from comppow.operations.recommend import applicable
from comppow.operations.record.recorder import Run, recording
from comppow.store.item import Item, Meta
from comppow.store.store import Store

Warn = Callable[[str], None]
CLOCK_CHECKS_S = (5, 25, 90, 480)
"""Waits between looks at the achieved clock, so that a long job hears early of a cap that does not hold."""


def apply_item(
    store: Store,
    reference: str,
    command: Sequence[str],
    *,
    warn: Warn,
    workload: str | None = None,
    device: str | None = None,
    name: str | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Run and record `command` under the advice. `warn` hears what cannot wait for the job's end."""
    item = store.get(reference, *applicable.ADVISING)
    if not dry_run:
        check_command(command)
    node = open_node(device)
    # A dry run on the simulator is how advice is looked at without a GPU.
    advice = _advice_for(item, node, workload, warn, force=force or (dry_run and node.origin == "simulated"))
    env = job_environment(advice, node.gpus[0].vendor)
    settings, notes = without_raising(node.devices, advice.setting)
    document: dict[str, Any] = {"kind": "apply", "recommendation_id": item.id, "dry_run": dry_run}
    document |= {
        "workload": advice.workload,
        "setting": advice.setting,
        "env": env,
        "promised": promise(advice),
    }
    with hold(node.devices, Setting()) as lease:
        try:
            changes = lease.preview(settings) if dry_run else lease.change_each(settings)
        except ControlError as error:
            raise ControlError(f"{error} {_still_stands(item, advice, env)}") from error
        if dry_run:
            notes += [
                why for cap in CAPS if getattr(advice.setting, cap) for why in obstacles(node.devices, cap)
            ]
            return document | {"changes": changes, "warnings": notes}
        for note in (*notes, *lease.notes):
            warn(note)
        meta = Meta(
            kind="recording",
            name=name,
            group=default_group(),
            command=tuple(command),
            setting=advice.setting,
            sources=(item.id,),
        )
        outcome = _run(store, node, lease, meta, Proof(store, item, advice), env, warn)
    return document | {"changes": changes} | outcome


def _advice_for(item: Item, node: Node, workload: str | None, warn: Warn, *, force: bool) -> Recommendation:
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
        warn(note)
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
    store: Store,
    node: Node,
    lease: Lease,
    meta: Meta,
    proof: Proof,
    env: Mapping[str, str],
    warn: Warn,
) -> dict[str, Any]:
    run: Run | None = None
    warnings, restored = [], True
    with ExitStack() as stack:
        try:
            run = stack.enter_context(recording(store, node, meta))
        except ComppowError as error:
            warn(f"{error} The job runs without a recording.")
        with start_job(meta.command, env={**env, **(run.env if run else {})}, on_line=proof.on_line) as job:
            status = _wait(job, lease, warn)
        if run:
            run.stop()
            run.details |= {"exit_status": status, "promised": promise(proof.advice)}
        # Before the recording is saved, which can take a while.
        try:
            lease.release()
        except ControlError as error:
            warnings.append(str(error))
            restored = False
    recorded = run.item if run else None
    achieved, doubts = proof.of(recorded) if recorded else (None, [])
    return {
        "id": recorded and recorded.id,
        "exit_status": status,
        "restored": restored,
        "achieved": achieved,
        "warnings": [*warnings, *(run.warnings if run else ()), *doubts],
    }


def _wait(job: Job, lease: Lease, warn: Warn) -> int:
    for wait_s in CLOCK_CHECKS_S:
        if (status := job.wait(wait_s)) is not None:
            return status
        try:
            lease.verify()
        except ComppowError as error:
            warn(f"{error} The job goes on.")
            break
    return job.wait() or 0
