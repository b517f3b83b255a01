"""Which plans are on the schedule, and whether a run is owed."""

import os
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from comppow.cluster.schedule.cron import Cron
from comppow.cluster.schedule.plan import Plan, read_plan
from comppow.core.errors import InputError
from comppow.core.units import NS_PER_S
from comppow.store.ledger import Booking, Ledger, Run


def scheduled_plans(paths: Sequence[Path]) -> list[Plan]:
    """A folder stands for those of its TOML files that have a schedule."""
    plans: dict[str, Plan] = {}
    for path in paths:
        found = [read_plan(each) for each in (sorted(path.glob("[!.]*.toml")) if path.is_dir() else [path])]
        if not any(plan.cron for plan in found):
            raise InputError(
                f"{path} has no [schedule] with `cron` and `time_zone`. `comppow sweep PLAN.toml` runs a plan once."
            )
        for plan in (each for each in found if each.cron):
            if not (first := plans.setdefault(plan.name, plan)).path.samefile(plan.path):
                raise InputError(
                    f"{first.path} and {plan.path} are both called {plan.name!r}. Change one's `name`."
                )
    return list(plans.values())


def ledger_of(store_path: Path, plan: Plan) -> Ledger:
    return Ledger.of(store_path, plan.name, None if plan.slurm else os.uname().nodename)


def booking_for(plan: Plan, earlier: Booking | None) -> Booking:
    """A new or changed cron line owes nothing for the past."""
    assert plan.cron is not None
    timing = (plan.cron.line, plan.cron.time_zone)
    return Booking(
        name=plan.name,
        path=str(plan.path).encode(errors="replace").decode(),
        host=os.uname().nodename,
        cron=plan.cron.line,
        time_zone=plan.cron.time_zone,
        executor="slurm" if plan.slurm else "local",
        since_ns=earlier.since_ns
        if earlier and (earlier.cron, earlier.time_zone) == timing
        else time.time_ns(),
    )


def is_owed(booking: Booking, last: Run | None, now: datetime) -> bool:
    """Whether the last run was cut short, or the line has fired since it ended, however many times."""
    if last and last.finished_ns is None:
        return True
    served_ns = max(booking.since_ns, (last and last.finished_ns) or 0)
    due = Cron(booking.cron, booking.time_zone).after(datetime.fromtimestamp(served_ns / NS_PER_S, UTC))
    return due.timestamp() <= now.timestamp()
