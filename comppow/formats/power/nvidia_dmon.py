"""`nvidia-smi dmon`, aligned or as CSV, with or without `-o DT` and its two header lines."""

import re
from statistics import median

from comppow.formats.power.tool import Tool
from comppow.formats.tables.layout import Dialect, Grid

_CLOCKS_AT = 10
"""Where mclk and pclk follow the GPU's index by default, on drivers that show jpg and ofa."""


def _guess_titles(rows: Grid) -> list[str] | None:
    """dmon's default columns, where the values bear them out: `-s` can put any group first."""
    lead = ["date", "time"] if re.fullmatch(r"\d{8}", rows[0][0]) else ["time"]
    levels = [
        median([int(cell) for cell in cells if re.fullmatch("[0-9]{1,9}", cell)] or [0])
        for cells in list(zip(*rows, strict=True))[len(lead) :]
    ]
    if len(levels) < 4 or not (3 <= levels[1] <= 3000 and 10 <= levels[2] <= 110):
        return None
    if levels[1] <= 100 and all(row[len(lead) + 3] == "0" for row in rows):  # sm, mem and an idle encoder.
        return None
    titles = ["gpu", "pwr", "gtemp", "mtemp"]
    if len(levels) > 6 and max(levels[4:6]) <= 100:
        titles += ["sm", "mem"]
        if len(levels) >= _CLOCKS_AT + 2 and max(levels[6:_CLOCKS_AT]) <= 100 < min(levels[_CLOCKS_AT:][:2]):
            titles += ["", "", "", "", "mclk", "pclk"]
    return [*lead, *titles, *[""] * (len(levels) - len(titles))]


_GAP = r"[\s,;\"]{1,12}"

TOOL = Tool(
    name="nvidia-smi dmon",
    signature=rf"\bgpu{_GAP}pwr{_GAP}g?temp\b|\bgtemp\b|\bpclk\b"
    rf"|^[ \t\"]*(?:\d{{8}}{_GAP})?\d\d:\d\d:\d\d(?:{_GAP}(?:\d+|-)(?![\d.])){{7}}",
    vendor="nvidia",
    columns={
        "power": ("pwr@w",),
        "temperature": ("gtemp",),
        "memory_temperature": ("mtemp",),
        "compute_activity": ("sm",),
        "memory_activity": ("mem",),
        "clock": ("pclk",),
        "limited_share": ("pviol",),
        "thermal_flag": ("tviol",),
    },
    dialect=Dialect(
        rewrites=((r"(\S) +# *(gpu|Date|Time)", r"\1 #\2"),), ignore=r"# ?Idx\b", guess_titles=_guess_titles
    ),
)
