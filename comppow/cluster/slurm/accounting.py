"""The hooks' part of accounting: two reads of the counters, kept on the node's own disk.

A job's record is `ID.open` from its Prolog, and `*.ended` from its Epilog. `delivery` takes it from there.
"""

import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from comppow.control.entry import STANDING_ID, Entry, boot_id, socket_of
from comppow.control.journal import Journal
from comppow.control.location import exposure, site_path
from comppow.core.atomic import replacing
from comppow.core.errors import ControlError, DeviceError
from comppow.core.job_usage import JobUsage, with_use
from comppow.core.setting import Cap
from comppow.core.site import Owner
from comppow.core.text import encodable
from comppow.devices.counters import Counters, read_counters, use_between
from comppow.formats.host_lists import expand_names

OPEN, ENDED, READY = ".open", ".ended", ".ready"
SHARED = "It shared a GPU with other jobs, and the counters are the whole GPU's."
NO_EPILOG = "Its Epilog did not run, so the counters were not read at its end."
_NO_PROLOG = "Its Prolog did not run, so the counters were not read at its start."


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """A job's row in the making. One whose `usage` has a note will get no energy."""

    owner: Owner
    usage: JobUsage
    first_node: bool
    """One node of each job asks the controller for what the hooks are not told."""
    sockets: tuple[str, ...] = ()
    counters: dict[str, Counters] = {}
    boot_id: str = msgspec.field(default_factory=boot_id)


class Outbox:
    """A folder beside the journal. Users may be allowed to write to the journal, but never here."""

    def __init__(self) -> None:
        journal = Journal().folder
        self.folder = journal.with_name(f"{journal.name}-accounting")

    def prepare(self) -> None:
        """Make the folder, and refuse one that someone else could change."""
        self.folder.mkdir(0o755, parents=True, exist_ok=True)
        if problem := exposure(self.folder, exclusive=True):
            raise ControlError(f"{self.folder} is not safe: {problem}.")

    def records(self, suffix: str) -> Iterator[tuple[Path, Record]]:
        """The records at one stage. One that cannot be read is set aside as `*.damaged`."""
        for path in sorted(self.folder.glob(f"*{suffix}")):
            try:
                yield path, msgspec.json.decode(path.read_bytes(), type=Record)
            except FileNotFoundError:
                continue
            except msgspec.DecodeError:
                path.replace(path.with_suffix(".damaged"))

    def write(self, path: Path, record: Record, *, durable: bool = False) -> None:
        """Hooks do not wait for the disk: delivery does, a moment later."""
        with replacing(path, durable=durable) as draft:
            draft.write_bytes(msgspec.json.encode(record))

    def close(self, record: Record, usage: JobUsage) -> None:
        """End a job's open record with this row."""
        name = f"{usage.job_id}-{usage.start_ns}-{usage.end_ns}{ENDED}"
        self.write(self.folder / name, replace(record, usage=usage, counters={}))
        (self.folder / f"{usage.job_id}{OPEN}").unlink(missing_ok=True)

    def waiting(self) -> int:
        """How many jobs have ended, and are not in the store yet."""
        return sum(len(list(self.folder.glob(f"*{suffix}"))) for suffix in (ENDED, READY))


def begin(
    owner: Owner,
    environment: Mapping[str, str],
    sockets: Collection[str],
    shared: Collection[str],
    doubt: str | None,
) -> None:
    """Read the counters of a job's GPUs. `doubt` says why they would not be the job's own."""
    outbox = Outbox()
    outbox.prepare()
    for path, other in outbox.records(OPEN):
        if other.owner.job_id == owner.job_id:
            outbox.close(other, replace(other.usage, note=NO_EPILOG))
        elif set(other.sockets) & set(shared):
            outbox.write(path, replace(other, usage=replace(other.usage, note=SHARED)))
    record = _record(owner, environment)
    counters = {} if doubt else read_counters(sockets)
    usage = replace(record.usage, start_ns=time.time_ns(), note=doubt)
    record = replace(record, usage=usage, sockets=tuple(sockets), counters=counters)
    outbox.write(outbox.folder / f"{usage.job_id}{OPEN}", record)


def finish(owner: Owner, environment: Mapping[str, str], lease: Entry | None) -> None:
    """Read the counters again, and hand the job's row to a process that the hook does not wait for."""
    outbox = Outbox()
    outbox.prepare()
    record = next((each for _, each in outbox.records(OPEN) if each.owner.job_id == owner.job_id), None)
    if record is None:
        if not environment.get("SLURM_JOB_GPUS"):
            return
        record = _record(owner, environment)
        record = replace(record, usage=replace(record.usage, note=_NO_PROLOG))
    usage = replace(
        _measured(record),
        end_ns=time.time_ns(),
        clock_mhz=_lowest(lease, record.sockets, "clock_mhz"),
        power_cap_w=_lowest(lease, record.sockets, "power_cap_w"),
        standing_cap_w=_lowest(Journal().own(STANDING_ID), record.sockets, "power_cap_w"),
    )
    outbox.close(record, usage)
    _start_delivery()


def _measured(record: Record) -> JobUsage:
    if record.usage.note:
        return record.usage
    if record.boot_id != boot_id():
        return replace(record.usage, note="The node rebooted, which reset the counters.")
    now = read_counters(record.sockets)
    if not record.sockets or any(each not in now or each not in record.counters for each in record.sockets):
        return replace(record.usage, note="One of its GPUs could not be found.")
    try:
        return with_use(
            record.usage, [use_between(record.counters[each], now[each]) for each in record.sockets]
        )
    except DeviceError as error:
        return replace(record.usage, note=str(error))


def _record(owner: Owner, environment: Mapping[str, str]) -> Record:
    """What the hook's variables tell. Slurm 22.05 leaves out the job's name, account and array."""

    def text(name: str) -> str | None:
        return encodable(environment.get(name, "")) or None

    node = text("SLURMD_NODENAME") or os.uname().nodename
    nodes = expand_names(text("SLURM_JOB_NODELIST") or text("SLURM_NODELIST") or node)
    usage = JobUsage(
        cluster=text("SLURM_CLUSTER_NAME") or "",
        job_id=int(owner.job_id or 0),
        restarts=int(text("SLURM_JOB_RESTART_COUNT") or 0),
        node=node,
        nodes=len(nodes),
        user=text("SLURM_JOB_USER") or owner.user,
        account=text("SLURM_JOB_ACCOUNT"),
        partition=text("SLURM_JOB_PARTITION"),
        name=text("SLURM_JOB_NAME"),
        gpus=len(environment["SLURM_JOB_GPUS"].split(",")),
    )
    return Record(owner=owner, usage=usage, first_node=nodes[0] == node)


def _lowest(entry: Entry | None, sockets: Collection[str], cap: Cap) -> float | None:
    claims = [claim for claim in entry.claims if socket_of(claim.pci or "") in sockets] if entry else []
    return min((claim.values[cap] for claim in claims if cap in claim.values), default=None)


def _start_delivery() -> None:
    """A shared file system can hang, and Slurm waits for any child that keeps the hook's output open."""
    command = [sys.executable, "-P", "-m", "comppow", "site", "deliver", "--site", site_path()]
    nowhere = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_RDWR, 0) for descriptor in (0, 1, 2)]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=nowhere, setsid=True)
