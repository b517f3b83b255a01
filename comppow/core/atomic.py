"""Replacing a file so that readers see the old content or the new, and never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Give the name of a draft to write, which takes the place of `path` if the block ends well.

    A `durable` file also survives a power cut. Failures are OSErrors, and leave no draft behind.
    """
    draft = path.with_name(f".{os.urandom(6).hex()}.draft")
    try:
        yield draft
        if durable:
            sync(draft)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def replace_file(path: Path, content: bytes) -> None:
    """Replace a file with `content`, durably."""
    with replacing(path) as draft:
        draft.write_bytes(content)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
