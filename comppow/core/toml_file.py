"""TOML files that people write by hand."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from comppow.core.encoding import text_of
from comppow.core.errors import InputError
from comppow.core.units import parse_mhz, parse_watts

MAX_BYTES = 8 * 2**20

T = TypeVar("T")

_PARSERS = {"_w": parse_watts, "_mhz": parse_mhz}
_TYPE_WORDS = {"float": "a number", "int": "a whole number", "str": "text", "bool": "true or false"}
_TYPE_WORDS |= {"array": "a list", "object": "a table"}


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A misspelt key is an error, since it would otherwise drop a limit in silence."""


def read_toml(path: Path, shape: type[T]) -> T:
    """Read a file as `shape`. Errors name their key, and so does a `Table` for one that is misspelt.

    Under a key that ends in `_w` or `_mhz`, text such as "1.5kW" stands for its number.
    """
    text = read_text(path)
    try:
        data = _with_units(tomllib.loads(text), "")
    except InputError as error:
        raise InputError(f"{path}, {error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.{_about_the_line(text, str(error))}") from error
    try:
        return msgspec.convert(data, shape)
    except ValueError as error:
        problem = _with_key(str(error), data, shape)
        raise InputError(f"{path}{_in_plain_words(problem)}{_misplaced(problem, shape)}") from error


def read_text(path: Path) -> str:
    """A small file's text, in whichever encoding and with whichever line ends it was saved."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a TOML file.")
    text = text_of(data)
    if "\0" in text:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _with_units(value: Any, place: str, parse: Callable[[str], float] | None = None) -> Any:
    if isinstance(value, dict):
        return {
            key: _with_units(each, f"{place}.{key}", parse if key in ("min", "max") else _parser_for(key))
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [_with_units(each, f"{place}[{index}]", parse) for index, each in enumerate(value)]
    try:
        return parse(value) if parse and isinstance(value, str) else value
    except InputError as error:
        raise InputError(f"at `{place[1:]}`: {error}") from error


def _parser_for(key: str) -> Callable[[str], float] | None:
    return _PARSERS.get(key[key.rfind("_") :])


def _about_the_line(text: str, error: str) -> str:
    number = re.search(r"at line (\d+)", error)
    lines = text.split("\n")
    line = (lines[int(number[1]) - 1] if number else lines[-1]).strip()[:100]
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return f" Use straight quotes in `{line}`."
    if "\xa0" in line:
        return f" Replace the no-break space in `{line}` with a plain one."
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return f" Write true or false in lower case in `{line}`."
    if error.startswith(("Invalid value", "Expected newline")) and re.search(r"=[^#\"']*[A-Za-z%*]", line):
        return f" Text, and a number with a unit, need quotes in `{line}`."
    return f" The line is `{line}`." if line else ""


def _with_key(error: str, data: dict[str, Any], shape: type[object]) -> str:
    """msgspec writes `[...]` for a key of the user's choosing, such as a node's name."""
    if match := re.search(r"`\$\.(\w+)\[\.\.\.\]", error):
        for key, value in data[match[1]].items():
            try:
                msgspec.convert(data | {match[1]: {key: value}}, shape)
            except ValueError as again:
                if str(again) == error:
                    return error.replace("[...]", f".{key}", 1)
    return error


def _in_plain_words(error: str) -> str:
    problem, _, place = error.partition(" - at ")
    place = place.removeprefix("`key` in ").replace("`$.", "`")
    problem = problem.replace("Object contains", "there is an").replace("Object missing", "it lacks the")
    problem = problem.replace("got `float`", "got one with a point") if "`int" in problem else problem
    if "field" not in problem:
        problem = re.sub(r"`([a-z |]+)`", lambda match: _types(match[1]), problem)
    problem = problem.replace("Invalid enum value", "it does not take").replace("Expected", "expected")
    return f"{f', at {place}' if place else ''}: {problem.rstrip('.')}."


def _misplaced(error: str, shape: type[object]) -> str:
    """TOML puts a key at the end of a file into the file's last table."""
    key = re.search(r"(?:unknown field|enum value) [`'](\w+)[`'] - at", error)
    if key and key[1] in getattr(shape, "__struct_fields__", ()):
        return f" Move `{key[1]}` above the first [table] line."
    return ""


def _types(names: str) -> str:
    words = [_TYPE_WORDS.get(name, f"`{name}`") for name in names.split(" | ") if name != "null"]
    return " or ".join(words)
