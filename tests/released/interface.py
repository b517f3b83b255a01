"""What comppow offers to programs. `python -m tests.released.interface` adds today's to `interface.json`."""

import contextlib
import dataclasses
import inspect
import io
import json
import tempfile
from pathlib import Path

import typer.main

import comppow
from comppow.cli.commands import COMMANDS
from comppow.cli.main import build, main
from comppow.operations.export.targets import TARGETS
from tests.released import tour

PINNED = Path(__file__).with_name("interface.json")


def python_names():
    """Each public name's arguments, and a class's attributes."""
    return {name: _members(getattr(comppow, name)) for name in comppow.__all__}


def _members(value):
    if inspect.isclass(value) and issubclass(value, Exception):
        return []
    found = [
        f"{'*' if each.kind is each.KEYWORD_ONLY else place}:{each.name}"
        + "?" * (each.default is not each.empty)
        for place, each in enumerate(inspect.signature(value).parameters.values())
    ]
    if inspect.isclass(value):
        fields = (
            [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        )
        found += sorted(f".{name}" for name in {*dir(value), *fields} if not name.startswith("_"))
    return found


def click_commands():
    for name in COMMANDS:
        command = typer.main.get_command(build(name))
        below = getattr(command, "commands", {"": command})
        yield from ((f"{name} {word}".strip(), each) for word, each in below.items())


def flags():
    found = {
        name: sorted(flag for each in command.params for flag in each.opts if flag.startswith("-"))
        for name, command in click_commands()
    }
    return found | {"export --to": sorted(TARGETS)}


def json_keys(folder):
    """The paths of the keys that each command of the tour prints."""
    tour.write_inputs(folder)
    found = {}
    with contextlib.chdir(folder):
        for label, line in tour.COMMANDS.items():
            options, dashes, job = line.partition(" -- ")
            with contextlib.redirect_stdout(io.StringIO()) as out:
                status = main(f"{options} --json{dashes}{job}".split())
            assert status == 0, line
            found[label] = sorted(set(_paths(json.loads(out.getvalue().splitlines()[-1]))))
    return found


def _paths(value, prefix=""):
    if isinstance(value, dict):
        for key, each in value.items():
            yield prefix + key
            yield from _paths(each, f"{prefix}{key}.")
    elif isinstance(value, list):
        for each in value:
            yield from _paths(each, prefix)


def pinned():
    return {
        part: {name: words.split() for name, words in entries.items()}
        for part, entries in json.loads(PINNED.read_text()).items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        tour.isolate(folder)
        today = {"python": python_names(), "flags": flags(), "json": json_keys(Path(folder))}
    merged = pinned() if PINNED.exists() else {part: {} for part in today}
    for part, entries in today.items():
        for name, words in entries.items():
            merged[part][name] = list(dict.fromkeys([*merged[part].get(name, ()), *words]))
    lines = {
        part: {name: " ".join(words) for name, words in entries.items()} for part, entries in merged.items()
    }
    PINNED.write_text(json.dumps(lines, indent=1) + "\n")
