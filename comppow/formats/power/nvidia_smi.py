"""`nvidia-smi --query-gpu=... --format=csv`, with or without its header and units."""

import re
from collections.abc import Sequence
from itertools import pairwise

from comppow.formats.power.tool import Tool
from comppow.formats.tables.dates import PCI_ADDRESS, is_stamp
from comppow.formats.tables.layout import Dialect, Grid

_REASONS = "clocks_(throttle|event)_reasons"
_LOOKS = {
    "pci.bus_id": PCI_ADDRESS,
    "uuid": r"GPU-[\da-f-]{36}",
    "name": r"(NVIDIA|Tesla|GeForce|Quadro) .*",
    "watts": r"[\d.,]+ W",
}


def _guess_titles(rows: Grid) -> list[str]:
    columns = list(zip(*rows, strict=True))
    titles = [_title_of(cells) for cells in columns]
    # With `nounits`, only the fields in watts have decimals.
    watts = [at for at, title in enumerate(titles) if title == "watts"] or [
        at for at, cells in enumerate(columns) if _mostly(cells, r"\d{1,4}\.\d\d")
    ]
    # A limit is a whole number of watts on every row.
    limits = [at for at in watts if all(re.search(r"[.,]00\b|N/A", cell) for cell in columns[at])]
    draws = [at for at in watts if at not in limits] if len(watts) > 1 else watts
    for at in watts:
        titles[at] = "power.draw" if draws == [at] else "power.limit" if limits == [at] else ""
    return [title if titles.index(title) == at else "" for at, title in enumerate(titles)]


def _title_of(cells: Sequence[str]) -> str:
    for title, look in _LOOKS.items():
        if _mostly(cells, look):
            return title
    if sum(map(is_stamp, cells)) > len(cells) / 2:
        return "timestamp"
    return "index" if _takes_turns(cells) else ""


def _mostly(cells: Sequence[str], look: str) -> bool:
    known = [cell for cell in cells if cell and not cell.startswith(("[", "N/A"))]
    return sum(bool(re.fullmatch(look, cell)) for cell in known) > len(known) / 2


def _takes_turns(cells: Sequence[str]) -> bool:
    turn = list(dict.fromkeys(cells))
    if len(turn) < 2 or not all(re.fullmatch(r"1?[0-9]", cell) for cell in turn):
        return False
    follows = sum(cell == turn[turn.index(before) + 1 - len(turn)] for before, cell in pairwise(cells))
    return follows >= 0.9 * (len(cells) - 1)


TOOL = Tool(
    name="nvidia-smi CSV",
    signature=r"power[. ]draw\b|utilization\.gpu|(?:^|[,;\t])[ \"]*\d+[.,]\d\d W\"?(?:[,;\t]|$)"
    r"|\A(?:[\w ]+, )*\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}, "
    r"|\A(?:(?:\d+, )*\d{1,4}\.\d\d\n){3}",
    vendor="nvidia",
    columns={
        "gpu": ("index",),
        # From Ampere on, `power.draw` is a mean over one second; the A100 is the exception.
        "power": ("power_draw_instant@w", "power_draw@w", "power_draw_average@w"),
        "energy": ("total_energy_consumption@mj",),
        "limited_time": (f"{_REASONS}_counters_sw_power_cap@us",),
        "thermal_time": (f"{_REASONS}_counters_[sh]w_thermal_slowdown@us",),
    },
    dialect=Dialect(guess_titles=_guess_titles),
)
