"""Taking ended jobs from a node's outbox to the shared store. Nothing leaves the node before it has arrived."""

import fcntl
import os
import pwd
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from comppow.cluster.slurm.accounting import ENDED, NO_EPILOG, OPEN, READY, Outbox, Record
from comppow.cluster.slurm.node import node_devices
from comppow.control.entry import boot_id, socket_of
from comppow.control.liveness import ask_squeue, job_lives
from comppow.control.location import exposure
from comppow.control.site import Accounting
from comppow.core.errors import ComppowError, InputError, StoreError
from comppow.core.job_usage import JobUsage
from comppow.store import accounts


def deliver(accounting: Accounting) -> int:
    """Add the ended jobs to the store's accounts, and return how many there were."""
    outbox = Outbox()
    outbox.prepare()
    for path, record in outbox.records(OPEN):
        # If the record is still there once the job is over, no Epilog is coming for it.
        if (record.boot_id != boot_id() or not job_lives(record.owner)) and (path, record) in outbox.records(
            OPEN
        ):
            outbox.close(record, replace(record.usage, note=NO_EPILOG))
    # This comes before any wait for the store, since the controller forgets a job after five minutes.
    for path, record in outbox.records(ENDED):
        outbox.write(path.with_suffix(READY), replace(record, usage=_described(record)), durable=True)
        path.unlink(missing_ok=True)
    delivered = 0
    while any(outbox.records(READY)):
        with _sole_sender(outbox) as alone:
            if not alone:  # The other looks again when it has finished.
                break
            ready = dict(outbox.records(READY))
            _send([record.usage for record in ready.values()], accounting)
            for path in ready:
                path.unlink(missing_ok=True)
            delivered += len(ready)
    return delivered


def _described(record: Record) -> JobUsage:
    """Add what would have been too slow to ask for in a hook."""
    usage = record.usage
    with suppress(ComppowError):
        gpus = [device.gpu for device in node_devices() if socket_of(device.gpu.pci or "") in record.sockets]
        usage = replace(usage, model=gpus[0].model if gpus else None)
    # The name comes last, since it may hold anything.
    rows = ask_squeue(record.owner, "%i|%a|%j") if record.first_node else None
    if not rows or rows[0].count("|") < 2:
        return usage
    job, account, name = rows[0].split("|", 2)
    # The last task of an array keeps the array's own ID, and may be back in the queue as `12_[3]`.
    job = job.replace("[", "").replace("]", "")
    return replace(
        usage,
        job=None if job == record.owner.job_id else job,
        account=usage.account if account == "(null)" else account,
        name=name,
    )


def _send(rows: list[JobUsage], accounting: Accounting) -> None:
    store = Path(accounting.store)
    table = accounts.to_table(rows)
    with _acting_as(accounting.user):
        # The store is never made here: if its file system is not mounted, it would be made on the node.
        if not os.path.isdir(store):
            raise StoreError(
                f"The store {store} is out of reach. The jobs wait on this node until it is back."
            )
        if os.geteuid() == 0 and (problem := exposure(store / accounts.FOLDER, exclusive=True)):
            raise StoreError(
                f"Root does not write to {store}, since {problem}. Name a `user` under [accounting] in the site file."
            )
        accounts.add(store, table, time.time())


@contextmanager
def _sole_sender(outbox: Outbox) -> Iterator[bool]:
    """Only one process of a node waits for a store that hangs."""
    descriptor = os.open(outbox.folder / "lock", os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        alone = False
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            alone = True
        yield alone
    finally:
        os.close(descriptor)


@contextmanager
def _acting_as(user: str | None) -> Iterator[None]:
    """A file system that squashes root sees this user, and a link in the store leads nowhere that only root may go."""
    if user is None or os.geteuid() != 0:
        yield
        return
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise InputError(
            f"The site file's accounting.user is {user!r}, whom this node does not know."
        ) from None
    groups, group = os.getgroups(), os.getegid()
    try:
        os.initgroups(user, account.pw_gid)
        os.setegid(account.pw_gid)
        os.seteuid(account.pw_uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)
