"""Users' files as UTF-8, and as blocks of whole lines."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from comppow.core.encoding import encoding_of
from comppow.formats.files import HEAD_BYTES, CutShortError, chunks, read_head
from comppow.formats.notes import Notes, UnknownKindError

MAX_LINE_BYTES = 4 * 1024**2

_BLOCK_BYTES = 4 * 1024**2
_TERMINAL_CODES = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


def head_text(head: bytes) -> str:
    """The start of a file, or all of it, as text. It is empty if the file is not text."""
    encoding = encoding_of(_whole_characters(head))
    return _tidy(head.decode(encoding, "replace").encode()).decode() if encoding else ""


def utf8_chunks(path: Path, piece_bytes: int) -> Iterator[bytes]:
    """A text file in pieces. Raises `CutShortError` after the last sound piece of a compressed file."""
    encoding = encoding_of(_whole_characters(read_head(path)))
    if not encoding:
        raise UnknownKindError(
            f"{path}: this binary file is not a power log, a kernel trace or a sweep table."
        )
    for text in codecs.iterdecode(chunks(path, piece_bytes), encoding, "replace"):
        # Files that were joined each bring their byte-order mark.
        yield text.replace("\ufeff", "").encode()


def blocks(path: Path, notes: Notes) -> Iterator[bytes]:
    """Whole lines, each ended by a newline. A last line that has none comes as a block of its own."""
    rest = b""
    try:
        for chunk in utf8_chunks(path, _BLOCK_BYTES):
            # A carriage return at the very end may be half of a CRLF.
            end = chunk.rfind(b"\n") + 1
            end = max(end, chunk.rfind(b"\r", end, -1) + 1)
            lines, rest = (rest + memoryview(chunk)[:end], chunk[end:]) if end else (b"", rest + chunk)
            if len(rest) > MAX_LINE_BYTES:
                raise notes.error(
                    f"a line is longer than {MAX_LINE_BYTES // 1024**2} MiB, the limit. This is not a table."
                )
            if lines:
                yield _tidy(lines)
    except CutShortError as error:
        notes.warn(f"the {error.packing} ends early, so the log is cut short. Its whole lines were read.")
        return
    if last := _tidy(rest):
        yield last


def _whole_characters(data: bytes) -> bytes:
    """The head of a file, cut where no encoding is in the middle of a character."""
    end = min(len(data), HEAD_BYTES) // 4 * 4
    while end and not data[end - 2 : end].isascii():
        end -= 4
    return data[:end] or data


def _tidy(block: bytes) -> bytes:
    if b"\0" in block:  # A crash leaves runs of them in a log.
        block = block.replace(b"\0", b"")
    if b"\x1b" in block:
        block = _TERMINAL_CODES.sub(b"", block)
    if b"\r" in block:
        block = block.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block.removeprefix(codecs.BOM_UTF8)
