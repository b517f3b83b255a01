"""Exports of what an item measured, as opposed to what it advises.

Each refuses what it must before a byte is written, and returns the function that writes.
"""

from collections.abc import Callable
from typing import TextIO

import msgspec

from comppow.core.errors import InputError
from comppow.store.draft import to_json
from comppow.store.item import Item
from comppow.store.recommendations import sweep_id_of

Write = Callable[[TextIO], object]

_MAIN_TABLES = {"recording": ("samples", "kernels"), "profile": ("bins",), "sweep": ("points",)}


def perfetto(item: Item) -> Write:
    from comppow.export.perfetto import write
    from comppow.store.recordings import read_recording

    recording = read_recording(item)
    return lambda file: write(recording, file)


def csv(item: Item, table: str | None) -> Write:
    from comppow.export.csv import write

    table = table or next(
        (name for name in _MAIN_TABLES.get(item.kind, item.tables) if name in item.tables), None
    )
    if table is None:
        sweep = sweep_id_of(item)
        advice = (
            f"Its sweep has one: `comppow export {sweep} --to csv`."
            if sweep
            else "`comppow show --json` prints it."
        )
        raise InputError(f"{item.kind.capitalize()} {item.id} has no table. {advice}")
    frame = item.table(table)
    if "origin" not in frame:
        frame = frame.assign(origin=item.meta.origin).astype({"origin": "category"})
    return lambda file: write(frame, file)


def hints(item: Item) -> Write:
    from comppow.export.hints import hints_of

    text = msgspec.json.format(to_json(hints_of(item))).decode()
    return lambda file: file.write(text + "\n")
