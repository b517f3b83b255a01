"""The folder that holds what undoes each lease.

It belongs to root or to its one user. A site that lets users set caps makes it sticky, so that each can
add files and none can touch another's. Nothing is synced: an entry must outlive a process, not a boot.
"""

import fcntl
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from comppow.control.entry import FORMAT_VERSION, STANDING_ID, Entry, boot_id
from comppow.control.location import ENTRY_SUFFIX, exposure, journal_path
from comppow.core.atomic import replacing
from comppow.core.errors import ControlError

LOCK_TIMEOUT_S = 90
MAX_ENTRY_BYTES = 2**20
SAFE_OPEN = os.O_NOFOLLOW | os.O_NONBLOCK


@dataclass(frozen=True)
class Filed:
    """An entry and the user who wrote it, or why it cannot be read."""

    id: str
    uid: int
    entry: Entry | None
    problem: str | None = None

    @property
    def trusted(self) -> bool:
        return self.uid in (0, os.geteuid())


class Journal:
    def __init__(self) -> None:
        self.folder = Path(journal_path())
        self._threads = threading.RLock()
        self._lock: int | None = None

    def obstacle(self) -> str | None:
        """Why this process cannot keep a lease here."""
        nearest = next(path for path in (self.folder, *self.folder.parents) if os.path.lexists(path))
        if problem := self._danger():
            return problem
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK, effective_ids=True):
            return (
                f"the journal {self.folder} cannot be written, and no cap is set without one. Root can "
                f"open it to a group with `install -d -m 1775 -g GROUP {self.folder}`"
            )
        return None

    @contextmanager
    def locked(self, inherited: int | None = None) -> Iterator[int]:
        """Exclude every other writer on the node. Gives the lock's descriptor, and may be nested.

        `inherited` is a descriptor through which the parent process may already hold the lock.
        """
        with self._threads:
            if self._lock is not None:
                yield self._lock
                return
            if inherited is not None and self._holds_lock(inherited):
                yield inherited
                return
            descriptor = self._open_lock()
            try:
                self._wait_for(descriptor)
                self._lock = descriptor
                yield descriptor
            finally:
                self._lock = None
                fcntl.flock(descriptor, fcntl.LOCK_UN)
                os.close(descriptor)

    def write(self, entry: Entry) -> None:
        try:
            with replacing(self.path_of(entry.id), durable=False) as draft, open(draft, "xb") as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(msgspec.json.encode(entry))
        except OSError as error:
            raise self.unwritable(error) from error

    def remove(self, lease_id: str) -> None:
        try:
            self.path_of(lease_id).unlink(missing_ok=True)
            self.pulse_of(lease_id).unlink(missing_ok=True)
        except OSError as error:
            raise self.unwritable(error) from error

    def read(self, lease_id: str) -> Filed | None:
        path = self.path_of(lease_id)
        uid = -1
        try:
            uid = path.lstat().st_uid
            with open(os.open(path, os.O_RDONLY | SAFE_OPEN), "rb") as file:
                # The owner is taken again from what was opened, in case the name was swapped meanwhile.
                status = os.fstat(file.fileno())
                uid = status.st_uid
                if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1 or status.st_mode & 0o022:
                    raise ValueError("it is not a private, plain file")
                return Filed(lease_id, uid, _decode(lease_id, uid, file.read(MAX_ENTRY_BYTES)))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            return Filed(lease_id, uid, None, f"The journal entry {path} cannot be used: {error}.")

    def all(self) -> list[Filed]:
        if problem := self._danger():
            raise ControlError(f"Cannot read leases: {problem}.")
        try:
            names = sorted(name for name in os.listdir(self.folder) if name.endswith(ENTRY_SUFFIX))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise ControlError(f"Cannot read the journal {self.folder}: {error.strerror}.") from error
        return [filed for name in names if (filed := self.read(name.removesuffix(ENTRY_SUFFIX)))]

    def current(self) -> list[Entry]:
        """The entries of this boot."""
        return [each.entry for each in self.all() if each.entry and each.entry.boot_id == boot_id()]

    def own(self, lease_id: str) -> Entry | None:
        """An entry of this boot that root or this user wrote."""
        filed = self.read(lease_id)
        if filed and filed.trusted and filed.entry and filed.entry.boot_id == boot_id():
            return filed.entry
        return None

    def standing_w(self, key: str) -> float | None:
        """The site's standing power cap on a GPU."""
        entry = self.own(STANDING_ID)
        claim = entry.claim_on(key) if entry else None
        return claim.values.get("power_cap_w") if claim else None

    def path_of(self, lease_id: str) -> Path:
        return self.folder / f"{lease_id}{ENTRY_SUFFIX}"

    def pulse_of(self, lease_id: str) -> Path:
        return self.folder / f"{lease_id}.pulse"

    def unwritable(self, error: OSError) -> ControlError:
        return ControlError(f"Cannot write to the journal {self.folder}: {error.strerror}.")

    def _danger(self) -> str | None:
        """Whoever can replace the folder, or a folder above it, chooses what is restored."""
        problem = exposure(self.folder)
        return problem and f"the journal {self.folder} is not safe: {problem}"

    def _holds_lock(self, descriptor: int) -> bool:
        """Whether a descriptor from the parent process is the lock, and has it or could take it at once."""
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), (self.folder / "lock").lstat()):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
        return False

    def _open_lock(self) -> int:
        if problem := self.obstacle():
            raise ControlError(f"Cannot change leases: {problem}.")
        path = self.folder / "lock"
        try:
            if not self.folder.exists():
                self.folder.mkdir(0o755, parents=True, exist_ok=True)
                self.folder.chmod(0o755)
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            descriptor = os.open(path, os.O_RDONLY | SAFE_OPEN)
            _share_with_writers(descriptor, self.folder.stat())
        except OSError as error:
            raise self.unwritable(error) from error
        return descriptor

    def _wait_for(self, descriptor: int) -> None:
        deadline = time.monotonic() + LOCK_TIMEOUT_S
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.01)
        raise ControlError(
            f"Another process has held {self.folder}/lock for {LOCK_TIMEOUT_S} s. `lslocks` names it."
        )


def _share_with_writers(descriptor: int, folder: os.stat_result) -> None:
    """Whoever can open the lock can hold it, so only those who may write to the folder can."""
    lock = os.fstat(descriptor)
    mode = 0o600 | (folder.st_mode & 0o022) << 1
    changed = (stat.S_IMODE(lock.st_mode), lock.st_gid) != (mode, folder.st_gid)
    if changed and lock.st_uid == os.geteuid() and lock.st_nlink == 1:
        with suppress(PermissionError):
            os.fchown(descriptor, -1, folder.st_gid)
        os.fchmod(descriptor, mode)


class _Version(msgspec.Struct):
    format_version: int


def _decode(lease_id: str, uid: int, data: bytes) -> Entry:
    if msgspec.json.decode(data, type=_Version).format_version > FORMAT_VERSION:
        raise ValueError("a newer comppow wrote it, and must restore it")
    entry = msgspec.json.decode(data, type=Entry)
    if entry.id != lease_id:
        raise ValueError("it has been renamed")
    if entry.owner.kind != "process" and uid not in (0, os.geteuid()):
        raise ValueError("only root holds leases for Slurm jobs and the site")
    return entry
