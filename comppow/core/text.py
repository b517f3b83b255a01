"""Users' text, and our own, on the way to a reader."""

import re
from collections.abc import Iterable

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot drive the terminal."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


def encodable(text: str) -> str:
    """File names and arguments may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def counted(count: int, noun: str) -> str:
    """`1 GPU`, `8 GPUs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def natural_order(name: str) -> tuple[str, str]:
    """A key that sorts node2 before node10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def named_hosts(hosts: Iterable[str], most: int = 4) -> str:
    """`n1, n2`, or `12 hosts` for more than `most`."""
    names = sorted(set(hosts), key=natural_order)
    return counted(len(names), "host") if len(names) > most else ", ".join(names)
