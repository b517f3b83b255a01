"""Running plans on their cron lines. APScheduler wakes a plan, and the store says whether a run is owed."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from comppow.cluster.schedule.cron import Cron
from comppow.cluster.schedule.plan import Plan
from comppow.cluster.schedule.timetable import booking_for, is_owed, ledger_of, scheduled_plans
from comppow.core.errors import ComppowError
from comppow.core.results.schedule import ScheduleStatus
from comppow.operations.schedule.status import schedule_status
from comppow.store.ledger import Booking, Ledger, Run
from comppow.store.store import Store

_MOST_ATTEMPTS = 3
"""At a run whose process keeps dying while the scheduler lives."""
_CLOCK_CHECK_S = 30.0

Log = Callable[[str], None]


def preview_plans(store: Store, paths: Sequence[Path]) -> ScheduleStatus:
    """Check plans, and give their next runs and history. Nothing is run or written."""
    ledgers = [(ledger_of(store.path, plan), plan) for plan in scheduled_plans(paths)]
    return schedule_status(store, bookings=[(ledger, booking_for(plan, None)) for ledger, plan in ledgers])


def run_schedule(
    store: Store, paths: Sequence[Path], *, ready: Callable[[ScheduleStatus], None], log: Log
) -> None:
    """Run until the process is told to end. Plans for this node's GPUs take turns."""
    plans = scheduled_plans(paths)
    # It would warn of each firing that falls within a run, which is dropped by design.
    logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)
    executors = {"local": ThreadPoolExecutor(1), "slurm": ThreadPoolExecutor(2 * len(plans))}
    timer = BackgroundScheduler(executors=executors, timezone=UTC)
    children, bookings = _Children(), []
    with ExitStack() as stack:
        for plan in plans:
            ledger = ledger_of(store.path, plan)
            stack.enter_context(
                ledger.lock("scheduler", f"Another `comppow schedule` has {plan.name!r}. End it first.")
            )
            booking = booking_for(plan, ledger.booking())
            ledger.book(booking)
            bookings.append((ledger, booking))
            timer.add_job(
                _Keeper(store, plan, ledger, booking, children, log).wake,
                _Trigger(Cron(booking.cron, booking.time_zone)),
                executor=booking.executor,
                next_run_time=datetime.now(UTC),
                misfire_grace_time=None,
                coalesce=True,
                # A firing that falls just after a run's end, while its process exits, must wait and not be lost.
                max_instances=2,
            )
        ready(schedule_status(store, bookings=bookings))
        timer.start()
        stack.callback(timer.shutdown)
        stack.callback(children.end)
        while True:
            # APScheduler's own wait sees neither a suspend nor a step of the clock.
            time.sleep(_CLOCK_CHECK_S)
            timer.wakeup()


class _Trigger(BaseTrigger):  # type: ignore[misc]
    def __init__(self, cron: Cron) -> None:
        self._cron = cron

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return self._cron.after(previous_fire_time or now).astimezone(UTC)


class _Children:
    """A run has a process of its own, so that the scheduler holds no driver open and outlives a crash."""

    def __init__(self) -> None:
        self.ended = False
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()

    def run(self, command: list[str]) -> int | None:
        with self._lock:
            if self.ended:
                return None
            # In a session of its own, it hears of Ctrl-C once: from `end`.
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
            self._running.add(child)
        status = child.wait()
        with self._lock:
            self._running.remove(child)
            return None if self.ended else status

    def end(self) -> None:
        with self._lock:
            self.ended = True
            for child in self._running:
                child.terminate()


class _Keeper:
    def __init__(
        self, store: Store, plan: Plan, ledger: Ledger, booking: Booking, children: _Children, log: Log
    ) -> None:
        self._plan, self._ledger, self._booking = plan, ledger, booking
        self._children, self._log = children, log
        self._serving = threading.Lock()
        module = "comppow.operations.schedule.scheduled_run"
        self._command = [sys.executable, "-m", module, str(store.path), str(plan.path), str(ledger.folder)]

    def wake(self) -> None:
        try:
            with self._serving:
                self._serve()
        except ComppowError as error:
            self._log(f"{self._plan.name}: {error}")

    def _serve(self) -> None:
        for _ in range(_MOST_ATTEMPTS):
            # A run by hand, or one that outlived an earlier scheduler, may yet be cut short.
            while self._ledger.is_locked("run") and not self._children.ended:
                time.sleep(1)
            before = self._last()
            if not is_owed(self._booking, before, datetime.now(UTC)):
                return
            self._log(f"{self._plan.name}: {'resuming' if before and not before.finished_ns else 'starting'}")
            if (status := self._children.run(self._command)) is None:
                return
            if (run := self._last()) and run != before and run.finished_ns:
                self._log(f"{self._plan.name}: {run.status}. {run.error or f'comppow show {run.item_id}'}")
                return
            how = f"status {status}" if status >= 0 else f"signal {-status}"
        self._give_up(
            f"Its process died {_MOST_ATTEMPTS} times, the last with {how}. See the scheduler's log."
        )

    def _give_up(self, error: str) -> None:
        with self._ledger.lock("run", "It is being run by hand."):
            last = self._last()
            run = last if last and not last.finished_ns else Run(plan=self._plan.name)
            run.status, run.error, run.finished_ns = "failed", error, time.time_ns()
            self._ledger.save(run)
        self._log(f"{self._plan.name}: failed. {error}")

    def _last(self) -> Run | None:
        return next(reversed(self._ledger.runs()), None)
