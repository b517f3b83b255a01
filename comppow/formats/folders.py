"""The files behind the paths that a user gives."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from comppow.core.errors import InputError
from comppow.core.text import natural_order
from comppow.formats.files import MAX_FILES, unzip_several


@dataclass(frozen=True)
class Found:
    """A file to import."""

    path: Path
    in_folder: bool
    """A folder may hold anything, so such a file is skipped if it is of no known kind."""
    source: str
    """Where the user has it, which may be within a zip."""


@contextmanager
def unpacked_files(paths: Iterable[str | os.PathLike[str]]) -> Iterator[list[Found]]:
    """`files_in` the paths, where a zip of several files stands for a folder until the block ends."""
    with TemporaryDirectory(prefix="comppow-") as scratch:
        places = {
            path: Path(scratch, str(at), path.name) for at, path in enumerate(dict.fromkeys(map(Path, paths)))
        }
        zips = {path: place for path, place in places.items() if unzip_several(path, place)}

        def as_given(text: str) -> str:
            for path, place in zips.items():
                text = text.replace(str(place), str(path))
            return text

        try:
            found = files_in(zips.get(path, path) for path in places)
            yield [replace(each, source=as_given(each.source)) for each in found]
        except InputError as error:
            error.args = (as_given(str(error)),)
            raise


def files_in(paths: Iterable[str | os.PathLike[str]]) -> list[Found]:
    """Each file once, in the order given. Hidden files and links to folders are left out of folders."""
    found: dict[str, Found] = {}
    for path in map(Path, paths):
        if not os.path.exists(path):
            raise InputError(f"{path} does not exist. Check the path.")
        if not path.is_dir():
            found[os.path.realpath(path)] = Found(path, in_folder=False, source=str(path))
            continue
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
            # A store inside the folder holds tables of our own.
            if "meta.json" in names and any(name.endswith(".parquet") for name in [*names, *subfolders]):
                subfolders.clear()
                continue
            for file in (Path(folder, name) for name in sorted(names, key=natural_order) if name[0] != "."):
                found.setdefault(os.path.realpath(file), Found(file, in_folder=True, source=str(file)))
            if len(found) > MAX_FILES:
                raise InputError(
                    f"{path} holds more than {MAX_FILES:,} files, the limit. Name the ones to import."
                )
    if not found:
        raise InputError(
            "There is no file to import. Give logs, traces or sweep tables, or a folder of them."
        )
    return list(found.values())
