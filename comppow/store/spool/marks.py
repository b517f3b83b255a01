"""Reading the marks that a job appends to a spool.

A line is `start_ns`, `end_ns`, `rank`, `work` and the name, joined by tabs; the middle three may be empty.
A mark without an end lasts until a line gives it one, or else until its rank's next mark of that name.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

_LINE = re.compile(
    rb"^([1-8]?\d{1,18})\t([1-8]?\d{1,18})?\t(\d{1,9})?\t(\d{1,20}(?:\.\d*)?(?:e[-+]?\d\d?)?)?\t(.*?)\r?\n",
    re.M,
)
_CHUNK_BYTES = 2**16


class Mark(NamedTuple):
    """A named span or instant that a job reported."""

    name: str
    start_ns: int
    end_ns: int | None
    """None while the region is open."""
    rank: int | None
    work: float | None


class MarkReader:
    """Follows a marks file while the job writes it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._open: dict[tuple[str, int | None], Mark] = {}

    def poll(self) -> list[Mark]:
        """What is new, in order: each region when it opens, and again, with its end, when it closes."""
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                text = file.read()
        except OSError:
            return []
        self._offset += text.rfind(b"\n") + 1
        news = []
        for mark in _parse(text):
            key = mark.name, mark.rank
            before = self._open.get(key)
            if mark.end_ns is None:
                self._open[key] = mark
                if before and before.start_ns <= mark.start_ns:
                    news.append(before._replace(end_ns=mark.start_ns))
            elif before and before.start_ns == mark.start_ns:
                del self._open[key]
            news.append(mark)
        return news


def marks_table(path: Path, end_ns: int, since_ns: int | None = None) -> pd.DataFrame | None:
    """The regions as a recording's `marks`. Those that are still open end at `end_ns`."""
    import pandas as pd

    with open(path, "rb") as file:
        if since_ns is not None:
            _seek_before(file, since_ns)
        parts = []
        while lines := file.readlines(64 * _CHUNK_BYTES):
            part = pd.DataFrame(list(_parse(b"".join(lines))), columns=list(Mark._fields), dtype=object)
            parts.append(
                part.astype(
                    {
                        "name": "str",
                        "start_ns": "int64",
                        "end_ns": "Int64",
                        "rank": "Int64",
                        "work": "float64",
                    }
                )
            )
    if not any(map(len, parts)):
        return None
    marks = pd.concat(parts).sort_values(["start_ns", "end_ns"], na_position="first", kind="stable")
    marks = marks.drop_duplicates(["name", "rank", "start_ns"], keep="last").reset_index(drop=True)
    starts = marks["start_ns"].astype("Int64")
    following = starts.groupby([marks["name"], marks["rank"].fillna(-1)]).shift(-1)
    ends = marks["end_ns"].fillna(following).fillna(end_ns).astype("int64")
    marks["end_ns"] = ends.clip(lower=marks["start_ns"])
    marks = marks[marks["end_ns"] >= (since_ns or 0)].reset_index(drop=True)
    return marks.dropna(axis="columns", how="all") if len(marks) else None


def _parse(text: bytes) -> Iterator[Mark]:
    for start, end, rank, work, name in _LINE.findall(text):
        yield Mark(
            name.decode(errors="replace"),
            int(start),
            int(end) if end else None,
            int(rank) if rank else None,
            float(work) if work else None,
        )


def _seek_before(file: BinaryIO, since_ns: int) -> None:
    """Step back from the end, by doubling strides, to a line that was written before `since_ns`."""
    size = os.fstat(file.fileno()).st_size
    stride = _CHUNK_BYTES
    while stride < size:
        file.seek(size - stride)
        file.readline()
        if any((mark.end_ns or mark.start_ns) < since_ns for mark in _parse(file.readline())):
            return
        stride *= 2
    file.seek(0)
