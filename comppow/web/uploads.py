"""Importing the files that a user drops on the page."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
from werkzeug.datastructures import FileStorage

from comppow.core.errors import ComppowError, InputError
from comppow.core.results.recording import RecordingSummary
from comppow.operations.importing.files import import_files
from comppow.operations.profiles import stitch_item
from comppow.store.results import get_result
from comppow.store.store import Store

_NAME_BYTES = 255


class Received(msgspec.Struct, omit_defaults=True):
    """What became of an upload."""

    id: str
    profile: str | None = None
    """The ID of its kernels' power."""
    warning: str | None = None


def receive(store: Store, files: Sequence[FileStorage]) -> Received:
    """Store files and folders as one item. One that has both power and kernels is stitched too."""
    if not files:
        raise InputError("No file was sent.")
    with tempfile.TemporaryDirectory(prefix="comppow-") as folder:
        try:
            item = import_files(store, _saved(files, Path(folder)))
        except ComppowError as error:
            raise InputError(re.sub(rf"{re.escape(folder)}/\w+/", "", str(error))) from error
        except OSError as error:
            raise InputError(f"Cannot keep the files on the server: {error.strerror}.") from error
    gpus = get_result(item, RecordingSummary).gpus if item.kind == "recording" else []
    if not any(gpu.kernels and gpu.energy_j for gpu in gpus):
        return Received(item.id)
    try:
        return Received(item.id, profile=stitch_item(store, item.id, name=item.name).id)
    except InputError as error:
        return Received(item.id, warning=f"The kernels' power could not be recovered. {error}")


def _saved(files: Sequence[FileStorage], root: Path) -> list[Path]:
    """Write the files under their own names, and return each loose file and each folder."""
    tops = []
    for number, file in enumerate(files):
        names = [*filter(None, map(_harmless, re.split(r"[/\\]", file.filename or "")))] or ["upload"]
        # Two loose files may have one name.
        home = root / ("folders" if len(names) > 1 else str(number))
        path = home.joinpath(*names)
        path.parent.mkdir(parents=True, exist_ok=True)
        file.save(path)
        tops.append(home / names[0])
    return list(dict.fromkeys(tops))


def _harmless(name: str) -> str:
    """A name that stays inside its folder. The end of an overlong one is kept, since that gives its format."""
    return name.replace("\0", "").encode(errors="replace")[-_NAME_BYTES:].decode(errors="ignore").lstrip(".")
