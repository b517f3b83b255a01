"""Printing: results on stdout; warnings and progress on stderr."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from comppow.cli.terminal import lines
from comppow.core.progress import Progress, quiet
from comppow.core.results.base import Result, StoredResult
from comppow.core.text import printable
from comppow.present import present
from comppow.present.blocks import Block
from comppow.present.job_failure import job_failure
from comppow.store.draft import to_json


def emit(result: Result, as_json: bool) -> None:
    """Print a result as one line of JSON, or in words. Its warnings go to stderr."""
    warn(result.warnings)
    if as_json:
        print(to_json(result).decode(), flush=True)
        return
    print("\n".join(summary_lines(result)), flush=True)


def after_job(status: int | None, ran_s: float | None, as_json: bool) -> None:
    """End the line that a job may have left open, and say if it failed."""
    print(flush=True)
    say_failure(job_failure(status, ran_s), as_json)


def say_failure(failure: Iterable[Block], as_json: bool) -> None:
    """Print that a job failed, ahead of its result. Beside JSON, that goes to stderr."""
    for line in lines(failure):
        print(line, end="\n\n", file=sys.stderr if as_json else sys.stdout, flush=True)


def summary_lines(result: Result) -> list[str]:
    """A result in words, under its heading if it is stored."""
    said = lines(present(result))
    return [printable(heading(result)), *said] if isinstance(result, StoredResult) and result.id else said


def warn(warnings: Iterable[str]) -> None:
    """Print warnings on stderr."""
    for warning in warnings:
        note(f"Warning: {warning}")


def heading(result: StoredResult) -> str:
    """What a stored result is, and where its figures came from."""
    name = f" ({result.name})" if result.name else ""
    partial = ", partial" if result.partial else ""
    return f"{result.kind.capitalize()} {result.id}{name}: {result.origin}{partial}"


def say(text: str = "") -> None:
    """Print a line on stdout."""
    print(printable(text))


def note(text: str) -> None:
    """Print a line on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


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
