"""Summarising a recording and storing it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec

from comppow.analysis.envelope import envelope
from comppow.analysis.kernel_classes import classes_of
from comppow.analysis.summary import Summary
from comppow.core.origin import weakest
from comppow.core.progress import Progress, quiet
from comppow.core.recording import Recording, Track
from comppow.core.results.recording import CommandFields
from comppow.store.draft import drafting
from comppow.store.item import Item, Meta
from comppow.store.recordings import write_part, write_track
from comppow.store.results import publish
from comppow.store.store import Store

ENVELOPE_FROM_SAMPLES = 50_000
"""Fewer samples are drawn as quickly without an envelope."""


def save_recording(
    store: Store,
    recording: Recording,
    meta: Meta,
    details: CommandFields | None = None,
    *,
    item_id: str | None = None,
    progress: Progress = quiet,
) -> Item:
    """Write a recording, holding one track at a time."""
    entries, summary = [], Summary(recording.marks)
    with drafting(store.path, item_id) as draft, ThreadPoolExecutor(1) as writer:
        for index, track in enumerate(recording.tracks):
            progress("Saving the recording", index / len(recording.tracks))
            track = _classified(track)
            # Parquet is encoded without the GIL, so a second core does that meanwhile.
            written = writer.submit(write_track, draft, index, track)
            summary.add(track)
            if track.samples is not None and len(track.samples) >= ENVELOPE_FROM_SAMPLES:
                write_part(draft, "envelope", index, track.gpu, envelope(track.samples))
            entries.append(written.result())
        if recording.marks is not None and len(recording.marks):
            draft.add("marks", recording.marks)
        figures = summary.result()
        result = msgspec.structs.replace(
            figures,
            name=meta.name,
            headline=meta.headline or figures.headline,
            origin=weakest([meta.origin, *(entry.sensor.origin for entry in entries if entry.sensor)]),
            setting=meta.setting,
            command=meta.command,
            sources=meta.sources,
            group=meta.group,
            partial=meta.partial,
            warnings=tuple(dict.fromkeys([*meta.warnings, *recording.warnings, *figures.warnings])),
            alignment=recording.alignment,
            tracks=entries,
            **(details or {}),
        )
        devices = [entry.gpu for entry in entries]
        return publish(
            draft, result, devices=devices, labels=meta.labels, host=meta.host, created_ns=meta.created_ns
        )


def _classified(track: Track) -> Track:
    """Classes are stored, so that an item reads the same whatever rules its reader has."""
    if track.kernels is None or track.kernels.empty:
        return track
    return replace(track, kernels=track.kernels.assign(**{"class": classes_of(track.kernels)}))
