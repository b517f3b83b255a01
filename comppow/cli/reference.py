"""Writes docs/commands.md from the commands' own help: `make docs`, or `python -m comppow.cli.reference`."""

from collections.abc import Iterator
from typing import Any

import typer.main

from comppow.cli.commands import COMMANDS, TASKS
from comppow.cli.main import build

_WIDTH = 110
"""Fixed, so that the page does not depend on the terminal."""


def reference() -> str:
    """A Markdown page with the help of every command and subcommand."""
    parts = [
        "# Commands",
        "`make docs` writes this page from each command's `--help`. To change it, edit `comppow/cli/`.",
        "\n".join(["| Task | Commands |", "|---|---|", *_contents()]),
    ]
    for name in COMMANDS:
        parts.append(f"## {name}")
        parts += _help_pages(typer.main.get_command(build(name)), f"comppow {name}")
    return "\n\n".join(parts)


def _contents() -> Iterator[str]:
    for task, commands in TASKS.items():
        links = ", ".join(f"[{name}](#{name})" for name in commands)
        yield f"| {task} | {links} |"


def _help_pages(command: Any, typed: str) -> Iterator[str]:
    context = command.context_class(
        command, info_name=typed, terminal_width=_WIDTH, help_option_names=["-h", "--help"]
    )
    yield f"```text\n{command.get_help(context)}\n```"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _help_pages(subcommand, f"{typed} {name}")


if __name__ == "__main__":
    print(reference())
