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
_CONTROLS = re.compile(rb"[\x01-\x08\x0e-\x19]")


def head_text(head: bytes) -> str:
    """The start of a file, or all of it, as text. It is empty if the file is not text."""
    text = _tidy(_utf8(head.decode(encoding_of(_whole_characters(head)), "replace")))
    return "" if _is_binary(text) else text.decode()


def utf8_chunks(path: Path, piece_bytes: int) -> Iterator[bytes]:
    """A text file in pieces. Raises `CutShortError` after the last sound piece of a compressed file."""
    head = read_head(path)
    encoding = encoding_of(_whole_characters(head))
    if _is_binary(_utf8(head.decode(encoding, "replace"))):
        raise UnknownKindError(
            f"{path}: this binary file is not a power log, a kernel trace or a sweep table."
        )
    for text in codecs.iterdecode(chunks(path, piece_bytes), encoding, "replace"):
        yield _utf8(text)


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


def _utf8(text: str) -> bytes:
    """Files that were joined each bring a byte-order mark. A crash leaves NULs, as does UTF-16 with no mark."""
    data = text.replace("\ufeff", "").encode()
    return data.replace(b"\0", b"") if b"\0" in data else data


def _is_binary(text: bytes) -> bool:
    return len(_CONTROLS.findall(text)) > len(text) / 100


def _tidy(block: bytes) -> bytes:
    if b"\x1b" in block:
        block = _TERMINAL_CODES.sub(b"", block)
    if b"\r" in block:
        block = block.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block
