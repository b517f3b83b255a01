"""Walks a JSON file of any size, holding a few megabytes of it at a time.

msgspec does the decoding. This module only finds the places at which the text can be cut.
"""

import json
import re
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from comppow.core.errors import InputError
from comppow.core.text import counted
from comppow.formats.files import CutShortError
from comppow.formats.notes import Notes
from comppow.formats.text import utf8_chunks

T = TypeVar("T")

BATCH_BYTES = 1024**2
MAX_VALUE_BYTES = 32 * 1024**2
MAX_UNREADABLE = 100_000
MAX_MEMBERS = 100_000

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_SCALAR = re.compile(rb"[^,\]}]*+(?=[,\]}])")
_CONTENT = re.compile(rb"\S")
_BETWEEN_OBJECTS = re.compile(rb"\}\s*+,\s*+\{")
_UNDECODABLE = (msgspec.DecodeError, ValueError, RecursionError)


class _EndOfFileError(Exception):
    """The file stops in the middle of a value."""


@contextmanager
def open_json(notes: Notes) -> Iterator["JsonStream"]:
    """A file that is cut short ends the block with a warning, so what the block has gathered is kept."""
    with closing(_sound_chunks(notes.path)) as chunks:
        stream = JsonStream(chunks, notes)
        try:
            yield stream
        except _EndOfFileError:
            notes.warn("the file is cut short. Its whole events were read, and later ones are missing.")
        if stream.unreadable:
            notes.warn(f"dropped {counted(stream.unreadable, 'event')} that cannot be read.")


class JsonStream:
    """After each key of `members` and each turn of `elements`, the caller reads or skips one value."""

    def __init__(self, chunks: Iterator[bytes], notes: Notes) -> None:
        self.unreadable = 0
        self._notes = notes
        self._chunks = chunks
        self._buffer = bytearray()
        self._passed = 0

    def peek(self) -> bytes:
        """The first byte of the next value; none at the end of the file."""
        blank = 0
        while not (found := _CONTENT.search(self._buffer)):
            blank += len(self._take(len(self._buffer)))
            self._check_size(blank)
            if not self._fill(1):
                return b""
        self._take(found.start())
        return bytes(self._buffer[:1])

    def members(self) -> Iterator[str]:
        for _ in self._items(b"{", b"}"):
            if self.peek() != b'"':
                raise self._malformed("a key")
            key = self._token(_STRING)[1:-1].decode(errors="replace")
            self._expect(b":")
            yield key

    def elements(self) -> Iterator[None]:
        return self._items(b"[", b"]")

    def value(self, shape: type[T]) -> T | None:
        """A small value, or None if it has another shape."""
        text = bytearray()
        for piece in self._pieces():
            text += piece
            self._check_size(len(text))
        return decode(text, shape)

    def skip(self) -> None:
        for _ in self._pieces():
            pass

    def batches(self, shape: type[T]) -> Iterator[list[T]]:
        """The objects of an array. Those that cannot be read are counted in `unreadable`."""
        decoder = msgspec.json.Decoder(list[shape], strict=False)  # type: ignore[valid-type]
        self._expect(b"[")
        while self._more_before(b"]"):
            self._fill(BATCH_BYTES)
            # Text that decodes as whole elements was cut between two of them, so a guess proves itself.
            guess = _BETWEEN_OBJECTS.search(self._buffer, max(0, len(self._buffer) - 16_384))
            end = guess.start() + 1 if guess else 0
            try:
                batch = decoder.decode(b"[" + self._buffer[:end] + b"]")
            except _UNDECODABLE:
                end = 0
            if end:
                self._take(end)
            yield batch if end else self._careful_batch(shape)

    def _careful_batch(self, shape: type[T]) -> list[T]:
        while True:
            places, depths = _nesting(self._buffer, 0)
            closed = np.flatnonzero(depths < 0)
            ends = places[depths == 0] + 1
            if len(closed):
                ends = ends[ends <= places[closed[0]]]
            if len(ends) or len(closed):
                break
            self._grow()
        text = self._take(int(ends[-1] if len(ends) else places[closed[0]]))
        try:
            return msgspec.json.decode(b"[" + text + b"]", type=list[shape], strict=False)  # type: ignore[valid-type]
        except _UNDECODABLE:
            pieces = [text[a:b].lstrip(b", \t\r\n") for a, b in zip([0, *ends], [*ends], strict=False)] or [
                text
            ]
        batch = []
        for piece in pieces:
            if (element := decode(piece, shape)) is not None:
                batch.append(element)
                continue
            self.unreadable += 1
            if self.unreadable > MAX_UNREADABLE:
                raise self._notes.error(f"over {MAX_UNREADABLE:,} events cannot be read. Export it again.")
        return batch

    def _items(self, opening: bytes, closing: bytes) -> Iterator[None]:
        self._expect(opening)
        for _ in range(MAX_MEMBERS):
            if not self._more_before(closing):
                return
            yield
        raise self._notes.error(
            f"its outline has over {MAX_MEMBERS:,} entries, the limit. It is not a trace."
        )

    def _more_before(self, closing: bytes) -> bool:
        if self.peek() == b",":
            self._take(1)
        if self.peek() == closing:
            self._take(1)
            return False
        if self.peek() in (b"", b"]", b"}"):
            raise self._malformed(repr(closing.decode()))
        return True

    def _pieces(self) -> Iterator[bytearray]:
        """The text of the next value."""
        if (first := self.peek()) not in (b"[", b"{"):
            yield self._token(_STRING if first == b'"' else _SCALAR)
            return
        depth, window = 0, 1024
        while True:
            self._fill(window)
            places, depths = _nesting(self._buffer[:window], depth)
            closed = np.flatnonzero(depths == 0)
            if len(closed):
                yield self._take(int(places[closed[0]]) + 1)
                return
            if len(places):
                depth = int(depths[-1])
                yield self._take(int(places[-1]) + 1)
                window = min(8 * window, BATCH_BYTES)
            else:
                if window >= len(self._buffer):
                    self._grow()
                window *= 2

    def _token(self, pattern: re.Pattern[bytes]) -> bytearray:
        while not (found := pattern.match(self._buffer)):
            self._grow()
        return self._take(found.end())

    def _expect(self, mark: bytes) -> None:
        if self.peek() != mark:
            raise self._malformed(repr(mark.decode()))
        self._take(1)

    def _take(self, size: int) -> bytearray:
        taken = self._buffer[:size]
        del self._buffer[:size]
        self._passed += size
        return taken

    def _fill(self, size: int) -> bool:
        """Whether anything was added."""
        before = len(self._buffer)
        while len(self._buffer) < size and (chunk := next(self._chunks, None)) is not None:
            self._buffer += chunk
        return len(self._buffer) > before

    def _grow(self) -> None:
        self._check_size(len(self._buffer))
        if not self._fill(min(2 * len(self._buffer), MAX_VALUE_BYTES) + 1):
            raise _EndOfFileError

    def _check_size(self, size: int) -> None:
        if size > MAX_VALUE_BYTES:
            raise self._notes.error(
                f"a value near byte {self._passed:,} is over {MAX_VALUE_BYTES // 1024**2} MiB, the limit. "
                "The file is probably damaged: export it again."
            )

    def _malformed(self, wanted: str) -> InputError | _EndOfFileError:
        if not self.peek():
            return _EndOfFileError()
        return self._notes.error(f"its JSON lacks {wanted} at byte {self._passed:,}. Export it again.")


def decode(text: Any, shape: type[T]) -> T | None:
    """Profilers also write NaN, raw control characters and bytes that are not UTF-8."""
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except msgspec.ValidationError:
        return None
    except _UNDECODABLE:
        try:
            lenient = json.loads(bytes(text).decode(errors="replace"), strict=False)
            return msgspec.json.decode(msgspec.json.encode(lenient), type=shape, strict=False)
        except _UNDECODABLE:
            return None


def _nesting(text: bytearray, depth: int) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The place of each bracket that is outside a string, and the depth after it."""
    codes = np.frombuffer(bytes(text).replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    folded = codes | 0x20  # Square brackets become braces.
    places = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    places = places[np.searchsorted(np.flatnonzero(codes == ord('"')), places) % 2 == 0]
    return places, depth + np.cumsum(np.where(folded[places] == ord("{"), 1, -1))


def _sound_chunks(path: Path) -> Generator[bytes, None, None]:
    """The file up to any cut. Unpacking runs without the GIL, so a second core does it one piece ahead."""
    chunks = utf8_chunks(path, BATCH_BYTES)
    with suppress(CutShortError), ThreadPoolExecutor(1) as ahead:
        coming = ahead.submit(lambda: next(chunks, None))
        while (chunk := coming.result()) is not None:
            coming = ahead.submit(lambda: next(chunks, None))
            yield chunk
