"""Importing the files that a user drops on the page."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from werkzeug.datastructures import FileStorage

from comppow.core.errors import ComppowError, InputError
from comppow.core.results.recording import RecordingSummary
from comppow.operations.importing.files import import_files
from comppow.operations.profiles import stitch_item
from comppow.store.item import Item
from comppow.store.results import get_result
from comppow.store.store import Store


def receive(store: Store, files: Sequence[FileStorage]) -> Item:
    """Store the files as one item. One that has both power and kernels is stitched too."""
    if not files:
        raise InputError("No file was sent.")
    with tempfile.TemporaryDirectory(prefix="comppow-") as folder:
        paths = []
        for number, file in enumerate(files):
            name = re.sub(r"[^\w.+ -]", "_", re.split(r"[/\\]", file.filename or "")[-1]).lstrip(".")[-60:]
            paths.append(Path(folder, str(number), name or "upload"))
            paths[-1].parent.mkdir()
            file.save(paths[-1])
        try:
            item = import_files(store, paths, name=paths[0].name)
        except ComppowError as error:
            raise InputError(re.sub(rf"{re.escape(folder)}/\d+/", "", str(error))) from error
    gpus = get_result(item, RecordingSummary).gpus if item.kind == "recording" else []
    if any(gpu.kernels and gpu.energy_j for gpu in gpus):
        with suppress(InputError):
            stitch_item(store, item.id, name=item.name)
    return item
