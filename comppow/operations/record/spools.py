"""Turning spools into items: when a recording ends, or after its processes have died."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from comppow.core.errors import ComppowError
from comppow.core.progress import Progress, quiet
from comppow.store.item import Item, Meta
from comppow.store.spool.folders import Spool, spool_folders
from comppow.store.spool.layout import TRACES
from comppow.store.store import Store

if TYPE_CHECKING:
    import pandas as pd

    from comppow.core.results.recording import CommandFields

# Another host's job may only be suspended, so its spool outlives the item that was recovered from it.
FOREIGN_SPOOLS_KEPT_S = 7 * 24 * 3600
_RECOVERED = "The recording was cut short, and has been recovered up to its last whole sample."


def save_spool(
    store: Store,
    spool: Spool,
    meta: Meta,
    details: "CommandFields | None" = None,
    *,
    marks: "pd.DataFrame | None" = None,
    progress: Progress = quiet,
) -> Item:
    """Store what a spool holds, with `marks` beside the job's own."""
    import pandas as pd

    from comppow.operations.record.storing import save_recording
    from comppow.store.spool.reader import read_spool

    def advance(activity: str, fraction: float | None) -> None:
        if not meta.partial:
            spool.beat()
        progress(activity, fraction)

    recording, state = read_spool(spool.path), spool.state()
    details = {"rate_hz": spool.rate_hz, **(details or {})}
    if marks is not None and len(marks):
        both = pd.concat([each for each in (recording.marks, marks) if each is not None], ignore_index=True)
        both["lane"] = both["lane"].fillna("region") if "lane" in both else "region"
        recording = replace(recording, marks=both.sort_values("start_ns", kind="stable", ignore_index=True))
    if (spool.path / TRACES).is_dir():
        from comppow.collect.job.tracing import add_kernels

        advance("Reading the trace", None)
        gpus = [state.tracks[number].gpu for number in state.order()]
        recording, details["trace"] = add_kernels(recording, spool.path / TRACES, gpus)
    meta = msgspec.structs.replace(
        meta,
        host=spool.host,
        created_ns=spool.created_ns if meta.partial else 0,
        partial=meta.partial or bool(state.restarts) or state.thinned,
    )
    taken = (store.path / spool.id).exists()
    return save_recording(
        store, recording, meta, details, item_id=None if taken else spool.id, progress=advance
    )


def recover(store: Store, progress: Progress = quiet) -> list[str]:
    """Make a partial item of each spool whose processes are gone. Returns what the user should be told."""
    notes = []
    for folder in spool_folders(store.path):
        try:
            spool = Spool(folder)
            with spool.claim() as stale:
                if stale and _recover(store, spool, progress):
                    notes.append(f"Recording {spool.id} was cut short, and is now stored as a partial item.")
        except Exception as error:  # One spool must never stand between a user and the rest of the store.
            if folder in spool_folders(store.path):
                notes.append(f"Recording {folder.name} cannot be recovered yet. {cause_of(error)}")
    return notes


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, ComppowError) else f"{error!r}."


def _recover(store: Store, spool: Spool, progress: Progress) -> bool:
    wanted = bool(spool.state().tracks) and not (store.path / spool.id).exists()
    if wanted:
        meta = msgspec.structs.replace(spool.meta, partial=True, warnings=(*spool.meta.warnings, _RECOVERED))
        save_spool(store, spool, meta, progress=progress)
    with suppress(ComppowError):
        if spool.local or spool.silence_s() > FOREIGN_SPOOLS_KEPT_S:
            spool.remove()
    return wanted
