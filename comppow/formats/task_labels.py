"""The output of `srun --label`, where each line starts with the number of the task that printed it."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from comppow.core.errors import InputError
from comppow.core.recording import Recording
from comppow.formats.hints import MAX_GPUS
from comppow.formats.notes import Notes, UnknownKindError
from comppow.formats.reading import Reading
from comppow.formats.text import blocks

_LABELLED = re.compile(r"^ {0,4}([0-9]{1,5}):(?: (.*))?$", re.MULTILINE)
_LEAST_SHARE = 0.8
"""Of the lines. The batch script's own have no label."""


def has_task_labels(head: str) -> bool:
    """Whether nearly every line has a label, and labels come again as line numbers would not."""
    labels = [label for label, _ in _LABELLED.findall(head)]
    lines = sum(bool(line.strip()) for line in head.split("\n"))
    return len(labels) >= max(_LEAST_SHARE * lines, 2 * len(set(labels)), 3)


def read_tasks(path: Path, read: Callable[[Path], Reading[Recording]]) -> Reading[Recording]:
    """Read each task's lines as a file of their own. Where several tasks log power, each stands for a host."""
    notes = Notes(path)
    readings: dict[int, Reading[Recording]] = {}
    unread: InputError = notes.unknown_kind("it has no labelled lines.")
    with TemporaryDirectory(prefix="comppow-") as folder:
        for task, own in sorted(_split(notes, Path(folder)).items()):
            try:
                readings[task] = read(own)
            except InputError as error:
                unread = type(error)(str(error).replace(str(own), f"{path}, among task {task}'s lines"))
                if not isinstance(error, UnknownKindError):
                    raise unread from None
    if not readings:
        raise unread
    if len(readings) > 1:
        notes.warn(f"{len(readings)} tasks logged power, and each was taken for a node of its own.")
    tracks = [
        replace(track, gpu=replace(track.gpu, host=track.gpu.host or f"task {task}"))
        if len(readings) > 1
        else track
        for task, reading in readings.items()
        for track in reading.content.tracks
    ]
    warnings = (*notes.warnings, *(text for each in readings.values() for text in each.content.warnings))
    first = next(iter(readings.values()))
    return replace(
        first,
        path=path,
        content=replace(first.content, tracks=tracks, warnings=tuple(dict.fromkeys(warnings))),
        dropped_rows=sum(each.dropped_rows for each in readings.values()),
    )


def _split(notes: Notes, folder: Path) -> dict[int, Path]:
    paths: dict[int, Path] = {}
    for block in blocks(notes.path, notes):
        ending = "\n" if block.endswith(b"\n") else ""
        by_task: dict[int, list[str]] = {}
        for label, line in _LABELLED.findall(block.decode()):
            by_task.setdefault(int(label), []).append(line + ending)
        if len(paths.keys() | by_task.keys()) > MAX_GPUS:
            raise notes.error(f"it holds the lines of more than {MAX_GPUS:,} tasks, the limit. Split it.")
        for task, lines in by_task.items():
            own = paths.setdefault(task, folder / str(task) / notes.path.name)
            own.parent.mkdir(exist_ok=True)
            with own.open("a", encoding="utf-8") as file:
                file.writelines(lines)
    return paths
