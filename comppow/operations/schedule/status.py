"""What the schedule will do and has done, from the store alone."""

import os
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from comppow.cluster.schedule.cron import Cron
from comppow.cluster.schedule.drift import Step, Versions, trends
from comppow.core.errors import InputError
from comppow.core.gpu import Gpu
from comppow.core.results.schedule import BaselinePoint, BaselineTrend, PastRun, ScheduledPlan, ScheduleStatus
from comppow.devices.factory import VENDORS, find_devices
from comppow.store.ledger import Booking, Ledger, Run
from comppow.store.store import Store

_NEXT_RUNS = 3


def schedule_status(
    store: Store, *, bookings: Sequence[tuple[Ledger, Booking]] | None = None, present: Sequence[Gpu] = ()
) -> ScheduleStatus:
    """Plans with their next runs, the history newest first, and each baseline over time.

    `bookings` are shown in place of the store's. `present` are GPUs as they are now, to tell a changed driver.
    """
    if bookings is None:
        ledgers = Ledger.all(store.path)
        bookings = [
            (each, found) for each in ledgers if (found := each.booking()) and not _retired(each, found)
        ]
    else:
        ledgers = [ledger for ledger, _ in bookings]
    runs = {ledger: ledger.runs() for ledger in ledgers}
    versions = _versions(store, [run for own in runs.values() for run in own], present)
    history, drift = [], []
    for ledger, own in runs.items():
        flags: dict[str, list[str]] = {run.id: [] for run in own}
        for steps in trends(own).values():
            drift.append(_trend(steps))
            for step in steps:
                flags[step.run.id] += [step.flag] if step.flag else []
        for run in own:
            outdated = versions.changes_since(run.gpus) if run.sweep_id else []
            alive = run is own[-1] and ledger.is_locked("run")
            history.append((run.started_ns, _entry(run, [*flags[run.id], *outdated], alive)))
    plans = sorted((_plan(*each) for each in bookings), key=lambda plan: (plan.name, plan.host))
    return ScheduleStatus(
        store=str(store.path),
        running=any(plan.running for plan in plans),
        plans=plans,
        history=[entry for _, entry in sorted(history, key=lambda pair: pair[0], reverse=True)],
        drift=drift,
        warnings=tuple(
            f"The run record {path} is damaged, and left out." for each in ledgers for path in each.damaged()
        ),
    )


def present_gpus() -> list[Gpu]:
    """This host's GPUs, if it has any."""
    return [device.gpu for vendor in VENDORS for device in find_devices(vendor)]


def _retired(ledger: Ledger, booking: Booking) -> bool:
    here = booking.host == os.uname().nodename
    return here and not os.path.exists(booking.path) and not ledger.is_locked("scheduler")


def _versions(store: Store, runs: Sequence[Run], present: Sequence[Gpu]) -> Versions:
    # An item with sources repeats what an older item or a file said.
    first_hand = (
        [item.meta for item in store.items("recording", "sweep") if not item.meta.sources] if runs else []
    )
    return Versions(
        [
            *((run.finished_ns or run.started_ns, run.gpus) for run in runs),
            *((meta.created_ns, meta.devices) for meta in first_hand),
            (time.time_ns(), present),
        ]
    )


def _plan(ledger: Ledger, booking: Booking) -> ScheduledPlan:
    next_runs, error = [], None
    try:
        next_runs = Cron(booking.cron, booking.time_zone).upcoming(datetime.now(UTC), _NEXT_RUNS)
    except InputError as fault:
        error = str(fault)
    return ScheduledPlan(
        name=booking.name,
        path=booking.path,
        host=booking.host,
        cron=booking.cron,
        time_zone=booking.time_zone,
        executor=booking.executor,
        running=ledger.is_locked("scheduler"),
        next_runs=[moment.isoformat() for moment in next_runs],
        error=error,
    )


def _entry(run: Run, flags: list[str], alive: bool) -> PastRun:
    return PastRun(
        plan=run.plan,
        host=run.host,
        started=_iso(run.started_ns),
        finished=_iso(run.finished_ns) if run.finished_ns else None,
        status="interrupted" if run.status == "running" and not alive else run.status,
        attempts=run.attempts,
        error=run.error,
        failed_tasks=run.failed_tasks,
        item_id=run.item_id,
        sweep_id=run.sweep_id,
        flags=[*run.notes, *flags],
        earlier_attempts=run.earlier_attempts,
    )


def _trend(steps: Sequence[Step]) -> BaselineTrend:
    last = steps[-1]
    return BaselineTrend(
        plan=last.run.plan,
        workload=last.baseline.workload,
        gpu=last.baseline.gpu,
        origin=last.baseline.origin,
        points=[
            BaselinePoint(
                started=_iso(run.started_ns),
                time_s=baseline.time_s,
                energy_j=baseline.energy_j,
                driver=baseline.driver,
                drifted=flag is not None,
            )
            for run, baseline, flag in steps
        ],
    )


def _iso(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns // 10**9, UTC).isoformat()
