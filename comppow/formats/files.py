"""Opening users' files, plain or compressed, within stated limits."""

import io
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from comppow.core.errors import InputError
from comppow.formats import workbooks
from comppow.formats.archives import (
    DAMAGE,
    TAR_MAGIC,
    TAR_MAGIC_AT,
    ZIP,
    OnlyFile,
    Packing,
    packing_of,
    zipped_files,
)

GIB = 1024**3
MAX_BYTES = 16 * GIB
"""The most that one file may hold, after unpacking."""
MAX_EXPANSION = 300
"""Logs and traces shrink up to about 100-fold; a run of one byte shrinks 1,000-fold."""
FREE_EXPANSION_BYTES = 64 * 1024**2
"""Up to this size a compressed file may expand by any factor."""
MAX_FILES = 10_000
"""In a folder or a zip."""
HEAD_BYTES = 64 * 1024

_CHUNK_BYTES = 1024**2
_FIRST_PIECE_BYTES = 512 * 1024
_SUSPECT_EXPANSION = 100


class CutShortError(InputError):
    """A compressed file ends early. What was read before this error is sound."""

    def __init__(self, path: Path, packing: str) -> None:
        super().__init__(f"{path}: the {packing} ends early. Copy it again.")
        self.packing = packing


class _Limited(io.RawIOBase):
    """Unpacks and counts what is read, and turns a damaged or endless file into an `InputError`."""

    def __init__(self, path: Path, packed: IO[bytes], packing: Packing, *, measured: bool = False) -> None:
        self._measured = measured
        self._path = path
        self._packed = packed
        self._packing = packing
        self._unpacked = packing.open(packed)
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._unpacked.read1(min(len(buffer), _CHUNK_BYTES))
        except EOFError as error:
            raise CutShortError(self._path, self._packing.name) from error
        except DAMAGE as error:
            raise InputError(
                f"{self._path} is a damaged {self._packing.name} ({error}). Copy it again."
            ) from error
        self._count += len(data)
        _check_expansion(self._path, self._count, self._packed.tell())
        if not self._measured and self._count > max(_CHUNK_BYTES, _SUSPECT_EXPANSION * self._packed.tell()):
            self._measure()
        buffer[: len(data)] = data
        return len(data)

    def _measure(self) -> None:
        """Unpack to the end and keep nothing, which finds a file over the limits long before a parser would."""
        self._measured = True
        scratch = bytearray(_CHUNK_BYTES)
        with self._path.open("rb") as file, suppress(CutShortError):
            ahead = _Limited(self._path, file, self._packing, measured=True)
            while ahead.readinto(scratch):
                pass


@contextmanager
def open_bytes(path: Path) -> Iterator["io.BufferedReader[Any]"]:
    """A stream of a file's content: unpacked where its first bytes say so, and CSV for a workbook.

    Only plain files can seek.
    """
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a regular file. Save the log to a file, and import that.")
        _check_size(path, status.st_size)
        with path.open("rb") as file:
            packing = packing_of(file.peek())
            if not packing:
                yield file
            elif is_workbook(path):
                yield io.BufferedReader(workbooks.SheetAsCsv(path))
            else:
                stream = io.BufferedReader(_Limited(path, file, packing), _CHUNK_BYTES)
                archived = stream.peek().startswith(TAR_MAGIC, TAR_MAGIC_AT)
                yield io.BufferedReader(OnlyFile(path, stream), _CHUNK_BYTES) if archived else stream
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (tarfile.TarError, zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is a damaged archive or workbook ({error}). Copy it again.") from error


def is_packed(path: Path) -> bool:
    """Whether `open_bytes` gives something other than the file's own bytes."""
    return _packing(path) is not None


def is_workbook(path: Path) -> bool:
    """Whether this is an `.xlsx` file. One that expands past the limits is refused."""
    if _packing(path) is not ZIP:
        return False
    with zipfile.ZipFile(path) as archive:
        if not workbooks.is_workbook(archive):
            return False
        _check_expansion(path, sum(each.file_size for each in archive.infolist()), path.stat().st_size)
    return True


def unzip_several(path: Path, folder: Path) -> bool:
    """Unpack a zip of several files, within the limits of one. False for any other file."""
    if not path.is_file():
        return False
    try:
        if _packing(path) is not ZIP or is_workbook(path):
            return False
        with zipfile.ZipFile(path) as archive:
            entries = zipped_files(archive)
            if len(entries) < 2:
                return False
            if len(entries) > MAX_FILES:
                raise InputError(
                    f"{path} holds more than {MAX_FILES:,} files, the limit. Unpack the ones to import."
                )
            _check_expansion(path, sum(each.file_size for each in entries), path.stat().st_size)
            archive.extractall(folder, entries)
    except (*DAMAGE, EOFError, RuntimeError, UnicodeError) as error:
        raise InputError(
            f"Cannot read {path} as an archive or workbook ({error}). Copy it again, or unpack it."
        ) from error
    return True


def chunks(path: Path, piece_bytes: int) -> Iterator[bytes]:
    """A file's content in pieces, of which the first is small. An error comes after all that was sound."""
    size = min(piece_bytes, _FIRST_PIECE_BYTES)
    with open_bytes(path) as stream:
        while True:
            # `read` would discard what it had gathered when a compressed file ends early.
            parts, failure = [], None
            try:
                while size > 0 and (part := stream.read1(size)):
                    parts.append(part)
                    size -= len(part)
            except InputError as error:
                failure = error
            if parts:
                yield b"".join(parts)
            if failure:
                raise failure
            if not parts:
                return
            size = piece_bytes


def read_head(path: Path) -> bytes:
    """The first 64 KiB, from which a format is told."""
    head = b""
    with open_bytes(path) as stream:
        try:
            while len(head) < HEAD_BYTES and (more := stream.read1(HEAD_BYTES - len(head))):
                head += more
        except CutShortError:
            if not head:
                raise
    return head


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """A whole file, for formats that cannot be read in pieces."""
    with open_bytes(path) as stream:
        if not is_packed(path):
            _check_size(path, path.stat().st_size, max_bytes)
            return stream.read()
        content = io.BytesIO()
        while chunk := stream.read(_CHUNK_BYTES):
            content.write(chunk)
            _check_size(path, content.tell(), max_bytes)
        return content.getvalue()


def _packing(path: Path) -> Packing | None:
    with path.open("rb") as file:
        return packing_of(file.peek())


def _check_expansion(path: Path, unpacked_bytes: int, packed_bytes: int) -> None:
    _check_size(path, unpacked_bytes)
    if unpacked_bytes > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_bytes):
        raise InputError(
            f"{path} expands more than {MAX_EXPANSION}-fold, which is over the limit for a compressed file. "
            "If it really is a log, unpack it first."
        )


def _check_size(path: Path, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError(
            f"{path} holds more than {limit / GIB:g} GiB, the limit for a file of its kind. "
            "Split it, or record a shorter run."
        )
