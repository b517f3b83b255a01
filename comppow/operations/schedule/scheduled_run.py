"""The process in which the scheduler runs one plan. The outcome goes into the plan's history."""

import signal
import sys
import time
from pathlib import Path

from comppow.cluster.schedule.plan import Plan, read_plan
from comppow.cluster.schedule.timetable import ledger_of
from comppow.control.leftovers import recover_leftovers
from comppow.core.errors import ComppowError, InputError, StoreError
from comppow.core.text import printable
from comppow.operations.schedule.plans import run_plan
from comppow.store.ledger import Ledger, Run
from comppow.store.store import Store


def main(store: Store, path: Path, ledger: Ledger) -> None:
    signal.signal(signal.SIGTERM, _unwind)
    recover_leftovers()
    try:
        plan = _read_again(store, path, ledger)
    except InputError as error:
        booking = ledger.booking()
        name = booking.name if booking else path.stem
        ledger.save(Run(plan=name, status="failed", error=str(error), finished_ns=time.time_ns()))
        return
    try:
        run_plan(store, plan, scheduled=True)
    except StoreError as error:
        sys.exit(printable(f"Error: {error}"))
    except ComppowError:
        sys.exit(2)  # The history has the cause, and the scheduler logs it.


def _read_again(store: Store, path: Path, ledger: Ledger) -> Plan:
    plan = read_plan(path)
    if ledger_of(store.path, plan).folder != ledger.folder:
        raise InputError(f"{path} has a new name or executor. Restart `comppow schedule` to take it on.")
    return plan


def _unwind(number: int, _: object) -> None:
    """Restores the caps on the way out. A service manager and the scheduler may each send the signal."""
    signal.signal(number, lambda *_: None)
    sys.exit(128 + number)


if __name__ == "__main__":
    main(Store(sys.argv[1]), Path(sys.argv[2]), Ledger(Path(sys.argv[3])))
