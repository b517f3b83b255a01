"""Printing: documents on stdout; warnings and progress on stderr."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

import msgspec

from comppow.cli.terminal import lines
from comppow.core.progress import Progress, quiet
from comppow.core.results.base import Result, StoredResult
from comppow.core.text import printable
from comppow.present import present
from comppow.present.blocks import Block
from comppow.store.draft import to_json
from comppow.store.results import _TYPES

Document = Mapping[str, Any]


def emit(result: Result | Document, as_json: bool) -> None:
    """Print a result as one line of JSON, or in words. Its warnings go to stderr."""
    if not isinstance(result, Result):
        _emit_document(result, as_json)
        return
    warn(result.warnings)
    if as_json:
        print(to_json(result).decode(), flush=True)
        return
    print("\n".join(summary_lines(result)), flush=True)


def summary_lines(result: Result) -> list[str]:
    """A result in words, under its heading if it is stored."""
    said = lines(present(result))
    return [printable(heading(result)), *said] if isinstance(result, StoredResult) and result.id else said


def warn(warnings: Iterable[str]) -> None:
    """Print warnings on stderr."""
    for warning in warnings:
        note(f"Warning: {warning}")


def show(blocks: Iterable[Block]) -> None:
    """Print blocks on stdout."""
    for line in lines(blocks):
        print(line)
    sys.stdout.flush()


def heading(result: StoredResult) -> str:
    """What a stored result is, and where its figures came from."""
    name = f" ({result.name})" if result.name else ""
    partial = ", partial" if result.partial else ""
    return f"{result.kind.capitalize()} {result.id}{name}: {result.origin}{partial}"


def _emit_document(document: Document, as_json: bool) -> None:
    encoded = to_json(document)
    plain = msgspec.json.decode(encoded)
    for warning in plain.get("warnings", ()):
        note(f"Warning: {warning}")
    kind = plain["kind"].replace("-", "_")
    if as_json:
        print(encoded.decode(), flush=True)
    elif kind.isidentifier() and find_spec(f"comppow.cli.views.{kind}"):
        import_module(f"comppow.cli.views.{kind}").render(plain)
    elif "id" in plain and kind.isidentifier() and find_spec(f"comppow.present.{kind}"):
        shape = resolve_name(f"comppow.core.results.{kind}:{_TYPES[kind]}")
        emit(msgspec.structs.replace(msgspec.convert(plain, shape), warnings=()), as_json)
    else:
        say(msgspec.json.format(encoded).decode())


def say(text: str = "") -> None:
    print(printable(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows as literal text. A column whose title starts with `>` is aligned right; None is a dash."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in columns:
        numeric = title.startswith(">")
        label = Text(title.removeprefix(">"))
        grid.add_column(label, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    for row in rows:
        grid.add_row(*(Text("-" if cell is None else printable(str(cell))) for cell in row))
    # A pipe has no width to fit, and wrapped cells would defeat grep.
    console = Console(width=None if sys.stdout.isatty() else 400)
    with console.capture() as drawn:
        console.print(grid)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on stderr that vanishes when the work is done; nothing where stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield quiet
        return
    from rich import progress
    from rich.console import Console

    text = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.SpinnerColumn(), text, progress.BarColumn(), progress.TimeElapsedColumn())
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None)

        def update(activity: str, fraction: float | None) -> None:
            total = None if fraction is None else 1
            bar.update(task, description=printable(activity), completed=fraction, total=total)

        yield update
