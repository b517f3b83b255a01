"""The store's record of plans and their runs. Unlike items these change, each by one atomic rename."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from comppow.core.atomic import replace_file
from comppow.core.errors import StoreError
from comppow.core.gpu import Gpu
from comppow.core.origin import Origin
from comppow.core.results.schedule import Attempt
from comppow.core.results.schedule import FailedTask as FailedTask
from comppow.store.draft import to_json
from comppow.store.location import new_id, shared_folder

FOLDER = ".schedule"
_LOCK_TRIES = 20

T = TypeVar("T")


class Booking(msgspec.Struct, frozen=True, kw_only=True):
    """A plan that a scheduler has taken on."""

    name: str
    path: str
    host: str
    cron: str
    time_zone: str
    executor: Literal["local", "slurm"]
    since_ns: int
    """No firing before this is owed."""


class Baseline(msgspec.Struct, frozen=True, kw_only=True):
    """One workload at the default setting, on one GPU or one set of them."""

    workload: str
    gpu: str
    time_s: float
    energy_j: float
    origin: Origin
    driver: str | None = None


class Run(msgspec.Struct, kw_only=True):
    id: str = msgspec.field(default_factory=new_id)
    plan: str
    host: str = msgspec.field(default_factory=lambda: os.uname().nodename)
    started_ns: int = msgspec.field(default_factory=time.time_ns)
    finished_ns: int | None = None
    status: Literal["running", "done", "incomplete", "skipped", "failed"] = "running"
    """A run that was killed stays `running`, and only its plan's free lock tells."""
    attempts: int = 0
    error: str | None = None
    failed_tasks: list[FailedTask] = []
    notes: list[str] = []
    sweep_id: str | None = None
    item_id: str | None = None
    gpus: list[Gpu] = []
    baselines: list[Baseline] = []
    drift: float = 0.05
    earlier_attempts: list[Attempt] = []


class Ledger:
    """One plan's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def of(cls, store_path: Path, name: str, host: str | None) -> "Ledger":
        """With `host`, each node of a shared store runs the plan for itself."""
        return cls(store_path / FOLDER / hashlib.sha256(to_json([name, host])).hexdigest()[:24])

    @classmethod
    def all(cls, store_path: Path) -> list["Ledger"]:
        return [cls(folder) for folder in sorted((store_path / FOLDER).glob("*/"))]

    def booking(self) -> Booking | None:
        return read_record(self.folder / "plan.json", Booking)

    def book(self, booking: Booking) -> None:
        write_record(self.folder / "plan.json", booking)

    def runs(self) -> list[Run]:
        """Oldest first."""
        found = (read_record(path, Run) for path in self.folder.glob("runs/*.json"))
        return sorted(filter(None, found), key=lambda run: run.started_ns)

    def damaged(self) -> list[Path]:
        return [path for path in self.folder.glob("runs/*.json") if not read_record(path, Run)]

    def save(self, run: Run) -> None:
        write_record(self.folder / "runs" / f"{run.id}.json", run)

    @contextmanager
    def lock(self, role: Literal["run", "scheduler"], refusal: str) -> Iterator[None]:
        """Hold a role until the block or the process ends. `refusal` is the error if another has it."""
        try:
            shared_folder(self.folder.parent)
            self.folder.mkdir(exist_ok=True)
            file = (self.folder / f"{role}.lock").open("ab")
        except OSError as error:
            raise _unwritable(self.folder, error) from error
        with file:
            # One who only looks holds the lock for an instant.
            for _ in range(_LOCK_TRIES):
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(0.05)
                except OSError as error:
                    raise StoreError(
                        f"Cannot lock {file.name} ({error.strerror}), so runs could overlap. "
                        "Mount the store with locks (Lustre's `flock`), or name another --store."
                    ) from error
            else:
                raise StoreError(refusal)
            yield

    def is_locked(self, role: Literal["run", "scheduler"]) -> bool:
        with suppress(OSError), (self.folder / f"{role}.lock").open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


def read_record(path: Path, shape: type[T]) -> T | None:
    """None for a file that is absent or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except (OSError, ValueError, RecursionError):
        return None


def write_record(path: Path, record: object) -> None:
    """Replace a record whole, or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, to_json(record) + b"\n")
    except OSError as error:
        raise _unwritable(path.parent, error) from error


def _unwritable(folder: Path, error: OSError) -> StoreError:
    return StoreError(
        f"Cannot write to {folder}: {error.strerror}. Make it writable, or name another --store."
    )
