"""The amdgpu driver's files."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

PAGE = 4096
"""No sysfs attribute is longer."""

_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


def root() -> Path:
    """`/sys`, or the tree that COMPPOW_SYSFS names."""
    return Path(os.environ.get("COMPPOW_SYSFS") or "/sys")


def beside_root(path: str) -> Path:
    """A path such as `dev/dri` on the host that the sysfs tree belongs to."""
    return root().parent / path


def read_bytes(path: Path) -> bytes:
    """A file's content, in one read."""
    with path.open("rb", buffering=0) as file:
        return file.read(PAGE) or b""


def read_text(path: Path) -> str | None:
    """None where the file is absent or empty, or the driver refuses the read."""
    try:
        return read_bytes(path).decode(errors="replace").strip("\0 \t\n") or None
    except OSError:
        return None


def read_int(path: Path, base: int = 10) -> int | None:
    """A file's number, or None where it has none."""
    try:
        return int(read_text(path) or "", base)
    except ValueError:
        return None


def numbered(folder: Path, prefix: str = "") -> list[Path]:
    """The entries named `prefix` and a number, in numeric order."""
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    matches = filter(None, (re.fullmatch(rf"{prefix}([0-9]+)", name) for name in names))
    return [folder / match[0] for match in sorted(matches, key=lambda match: int(match[1]))]


@dataclass(frozen=True)
class Card:
    """One physical GPU's folder."""

    path: Path

    @cached_property
    def pci(self) -> str | None:
        match = _PCI_ADDRESS.fullmatch(self.path.name) or _PCI_ADDRESS.search(
            read_text(self.path / "uevent") or ""
        )
        return match[0] if match else None

    @cached_property
    def hwmon(self) -> Path:
        return next(iter(numbered(self.path / "hwmon", "hwmon")), self.path / "hwmon")

    def watts(self, name: str) -> float | None:
        """An hwmon power file's value."""
        microwatts = read_int(self.hwmon / name)
        return None if microwatts is None else microwatts / 1e6

    def power_file(self) -> str | None:
        """MI300 has only the current power, MI200 only the average."""
        return next((name for name in ("power1_input", "power1_average") if self.watts(name)), None)

    def power_w(self) -> float | None:
        """The socket's spot power, from whichever file has it."""
        return self.watts("power1_input") or self.watts("power1_average")

    def node_power_w(self) -> int | None:
        """The node's power in watts, which from MI350 on one GPU of a baseboard reports. Switched off, it reads 0."""
        return read_int(self.path / "board/node_power") or None


def socket_of(pci: str) -> str:
    """Partitions of one GPU differ only in the function digit of their PCI address."""
    return pci.lower().rpartition(".")[0]


def find_cards() -> list[Card]:
    """One card per physical GPU, in PCI order like amd-smi's."""
    folders = (entry / "device" for entry in numbered(root() / "class/drm", "card"))
    cards = [Card(folder.resolve()) for folder in folders if read_int(folder / "vendor", 16) == 0x1002]
    sockets: dict[object, Card] = {}
    for card in sorted(cards, key=lambda card: card.pci or ""):
        key = socket_of(card.pci) if card.pci else read_int(card.path / "unique_id", 16) or card.path
        sockets.setdefault(key, card)
    return list(sockets.values())
