"""Recording a node's GPUs around a block of work."""

from __future__ import annotations

import errno
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from comppow.collect.job.environment import marks_environment
from comppow.collect.nodes.launchers import launcher_of
from comppow.collect.sampler.link import DEFAULT_RATE_HZ, SamplerError, SamplerLink, check_rate
from comppow.collect.sampler.ranks import default_group
from comppow.core.errors import StoreError
from comppow.core.host import host_name
from comppow.core.progress import Progress, quiet
from comppow.devices.factory import Node
from comppow.operations.record.spools import cause_of, save_spool
from comppow.store.item import Item, Meta
from comppow.store.spool.folders import Spool, create_spool
from comppow.store.spool.layout import MARKS
from comppow.store.spool.marks import MarkReader
from comppow.store.store import Store

if TYPE_CHECKING:
    import pandas as pd

    from comppow.core.recording import Track
    from comppow.core.results.recording import CommandFields

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SIMULATED = (
    "The simulated GPU cannot see real work, so it stayed idle. "
    "`comppow profile WORKLOAD --device sim` gives it some."
)


class Run:
    """A recording in progress. `meta`, `details`, `own_marks` and `warnings` go into its item."""

    def __init__(self, store: Store, node: Node, link: SamplerLink) -> None:
        self.id = link.spool.id
        self.path = link.spool.path
        self.meta = link.spool.meta
        self.details: CommandFields = {}
        self.own_marks: pd.DataFrame | None = None
        self.warnings: list[str] = []
        self.marks = MarkReader(self.path / MARKS)
        self.env = marks_environment(self.path)
        """What a job needs in its environment to make marks, and for its optimizer to."""
        self.item: Item | None = None
        """Once finished. None if other ranks go on recording, or if it could not be saved: see `warnings`."""
        self._store = store
        self._node = node
        self._link = link
        self._last: bool | None = None

    def tracks(self, since_ns: int | None = None) -> Sequence[Track]:
        """As `Capture.tracks`."""
        from comppow.collect.sampler.live_capture import LiveCapture

        return LiveCapture(self._link, self._node).tracks(since_ns)

    def stop(self) -> None:
        """Stop sampling ahead of the end of the block."""
        if self._last is None:
            self._last = self._link.leave()

    def finish(self, progress: Progress) -> None:
        self.stop()
        if not self._last:
            return
        link = self._link
        spool = link.rescued or link.spool
        try:
            try:
                self.item = self._save(self._store, spool, progress)
                link.spool.remove()
            except StoreError as error:
                refuge = spool.path.parent.parent
                refuge = _temporary_folder() if refuge == self._store.path else refuge
                self.warnings.append(
                    f"{error} This recording is kept as {refuge / spool.id}: move that folder."
                )
                self.item = self._save(Store(refuge), spool, progress)
        except Exception as error:  # Whatever went wrong, it must not become the job's failure.
            self.warnings = [
                f"The recording could not be saved. {cause_of(error)} Its samples are kept, and "
                f"`comppow list --store {spool.path.parent.parent}` will recover them."
            ]
            return
        if spool.path.parent.parent != self._store.path:
            spool.remove()
            with suppress(OSError):
                spool.path.parent.rmdir()
                spool.path.parent.parent.rmdir()

    def _save(self, store: Store, spool: Spool, progress: Progress) -> Item:
        failure = self._link.failure
        warnings = [*self.meta.warnings, *self.warnings, *([f"{failure} It ends early."] if failure else [])]
        partial = self.meta.partial or bool(failure)
        meta = msgspec.structs.replace(self.meta, partial=partial, warnings=tuple(warnings))
        return save_spool(store, spool, meta, self.details, marks=self.own_marks, progress=progress)


@contextmanager
def recording(
    store: Store,
    node: Node,
    meta: Meta,
    *,
    rate_hz: float = DEFAULT_RATE_HZ,
    key: str | None = None,
    progress: Progress = quiet,
) -> Iterator[Run]:
    """Sample `node` during the block, and store the result however the block ends. Ending never raises.

    Processes that give the same `key` share one sampler and one recording, which the last to end stores.
    """
    check_rate(rate_hz)
    if node.origin == "simulated":
        meta = msgspec.structs.replace(meta, origin=node.origin, warnings=(*meta.warnings, _SIMULATED))
    shared = key and repr((key, meta.name, os.path.realpath(store.path), host_name()))
    meta = msgspec.structs.replace(
        meta,
        name=meta.name or _named_after(meta.command),
        group=meta.group or default_group(),
    )
    with closing(SamplerLink(node, lambda: _create_spool(store, meta, rate_hz), shared)) as link:
        run = Run(store, node, link)
        try:
            if node.origin != "simulated":
                from comppow.operations.record.caps import (
                    caps_in_force,  # The sampler does not wait for this.
                )

                run.meta = msgspec.structs.replace(run.meta, setting=caps_in_force(node.gpus, meta.setting))
                if launcher := launcher_of(meta.command):
                    run.details["launcher"] = launcher
            yield run
        finally:
            run.finish(progress)


def _named_after(command: Sequence[str]) -> str | None:
    """The command's script, else its last `-m` module, else its program."""
    scripts = [word for word in command if word.endswith((".py", ".sh")) and not re.search(r"[\s=]", word)]
    modules = [word for flag, word in pairwise(command) if flag == "-m"]
    return next(map(os.path.basename, (*scripts, *reversed(modules), *command)), None)


def _create_spool(store: Store, meta: Meta, rate_hz: float) -> tuple[Spool, int]:
    try:
        return create_spool(store.path, meta, rate_hz)
    except OSError as error:
        cause = f"Cannot write to the store {store.path}: {error.strerror}."
        if error.errno not in _DISK_FULL:
            raise StoreError(f"{cause} Mend that, or name another folder with --store.") from error
    try:
        return create_spool(_temporary_folder(), meta, rate_hz)
    except OSError as error:
        raise SamplerError(f"{cause} The temporary folder is full too.") from error


def _temporary_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="comppow-"))
