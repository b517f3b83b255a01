"""What a reader has to say about one file."""

from dataclasses import dataclass, field
from pathlib import Path

from comppow.core.errors import InputError
from comppow.core.text import counted, shortened


class UnknownKindError(InputError):
    """A file is no log, trace or sweep at all, as opposed to one with a fault."""


def quoted(text: str) -> str:
    """A piece of a file, short enough for a message."""
    return repr(shortened(text, 60))


@dataclass
class Notes:
    """Collects warnings and counts dropped rows. Every message starts with the file's name."""

    path: Path
    _remarks: list[str] = field(default_factory=list)
    _drops: dict[str, tuple[int, int | None, str]] = field(default_factory=dict)

    def warn(self, text: str) -> None:
        self._remarks.append(text)

    def drop(self, count: int, reason: str, line: int | None, example: str = "") -> None:
        """Count rows left out. `reason` follows "rows", and `line` is that of the first, in a file."""
        if count:
            before, line, example = self._drops.get(reason, (0, line, example))
            self._drops[reason] = (before + count, line, example)

    def error(self, text: str) -> InputError:
        return InputError(f"{self.path}: {text}")

    def unknown_kind(self, text: str) -> UnknownKindError:
        return UnknownKindError(f"{self.path}: {text}")

    @property
    def dropped(self) -> int:
        return sum(count for count, _, _ in self._drops.values())

    @property
    def losses(self) -> list[str]:
        told = []
        for reason, (count, line, example) in self._drops.items():
            place = "" if line is None else f"{'first at ' if count > 1 else ''}line {line}"
            first = ": ".join(filter(None, [place, example and quoted(example)]))
            told.append(f"dropped {counted(count, 'row')} {reason}{first and f' ({first})'}.")
        return told

    @property
    def losses_told(self) -> str:
        """The losses as sentences that follow an error's first."""
        return "".join(f" The reader {loss}" for loss in self.losses)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(f"{self.path.name}: {text}" for text in dict.fromkeys([*self.losses, *self._remarks]))
