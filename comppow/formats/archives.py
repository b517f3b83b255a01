"""Compressed files, and archives around a single file, as data sets are often published."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from comppow.formats.notes import UnknownKindError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TAR_MAGIC_AT, TAR_MAGIC = 257, b"ustar"
DAMAGE = (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)
"""What the libraries raise for a damaged file. One that ends early is an `EOFError`."""
_MAX_ENTRIES = 100
"""Folders and hidden files around the one that counts."""


@dataclass(frozen=True)
class Packing:
    """One way to compress a file."""

    name: str
    magic: bytes
    """An expression for its first bytes."""
    open: Callable[[Any], Any]


def zipped_files(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """A zip's entries, without folders and hidden files."""
    return [each for each in archive.infolist() if not each.is_dir() and _is_visible(each.filename)]


def _only_zipped_file(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    entries = zipped_files(archive)
    if len(entries) != 1:
        raise _several_files(Path(file.name))
    try:
        return archive.open(entries[0].filename)
    except RuntimeError as error:  # A password, or a method that Python lacks.
        raise UnknownKindError(f"{file.name} cannot be unzipped ({error}). Unpack it first.") from error


ZIP = Packing("zip", rb"PK\x03\x04", _only_zipped_file)
_PACKINGS = (
    Packing("gzip", rb"\x1f\x8b", gzip.open),
    Packing("bzip2 file", rb"BZh[1-9]", bz2.open),
    Packing("xz file", rb"\xfd7zXZ", lzma.open),
    Packing("zstd file", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", zstd.open),
    ZIP,
)


def packing_of(start: bytes) -> Packing | None:
    """How a file with these first bytes is compressed, if it is."""
    return next((each for each in _PACKINGS if re.match(each.magic, start)), None)


class OnlyFile(io.RawIOBase):
    """The content of a tar stream's one file. A second file is an error once the first has been read."""

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self._path = path
        self._archive = tarfile.TarFile.open(fileobj=stream, mode="r|")
        self._entries = iter(self._archive)
        first = self._next_file()
        if first is None or first.issparse():
            raise _several_files(path)
        self._content: Any = self._archive.extractfile(first)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = int(self._content.readinto1(buffer))
        if not count and self._next_file():
            raise _several_files(self._path)
        return count

    def _next_file(self) -> tarfile.TarInfo | None:
        for entry in islice(self._entries, _MAX_ENTRIES):
            if entry.isfile() and _is_visible(entry.name):
                return entry
        if next(self._entries, None):
            raise _several_files(self._path)
        return None


def _is_visible(name: str) -> bool:
    return not PurePosixPath(name).name.startswith(".")


def _several_files(path: Path) -> UnknownKindError:
    return UnknownKindError(
        f"{path} is an archive, and not of a single file. Unpack it, and import the folder."
    )
