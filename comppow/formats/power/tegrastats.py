"""Jetson's `tegrastats`: a line of labelled values for each reading, with each supply rail under its own name."""

import re

from comppow.formats.notes import Notes
from comppow.formats.power.tool import Tool
from comppow.formats.tables.layout import Dialect
from comppow.formats.tables.records import Found, Record
from comppow.formats.tables.reports import numbered_lines

_START = r"\bRAM \d+/\d+MB \(lfb "
_LONGEST_LINE = 2000
# The reading, then its mean since the start, which later releases follow with the peak. Early ones give no unit.
_RAIL = re.compile(r"\b([A-Z][A-Z0-9_]*) (\d+)(?:mW)?/\d+(?:mW)?(?=[/\s]|$)")
_NOT_CONNECTED = "NC"
_MODULE_INPUTS = ("VDD_IN", "POM_5V_IN", "VIN")
"""All else is behind this rail, so it is the total. The AGX Xavier and AGX Orin have none."""
_GAUGES = {
    "gpu_utilization": re.compile(r"\bGR3D(?:_FREQ)? (\d+)%"),
    "gpu_clock_mhz": re.compile(r"\bGR3D(?:_FREQ)? (?:\d+%)?@\[?(\d+)"),
    "memory_activity": re.compile(r"\bEMC(?:_FREQ)? (\d+)%"),
    "memory_clock_mhz": re.compile(r"\bEMC(?:_FREQ)? (?:\d+%)?@(\d+)"),
    "temperature_c": re.compile(r"\b(?:gpu|GPU)@(-?[\d.]+)C"),
}


def _records(notes: Notes) -> Found:
    for number, line in numbered_lines(notes, _LONGEST_LINE):
        start = re.search(_START, line)
        if not start:
            yield number, line
            continue
        rails = {name: milliwatts for name, milliwatts in _RAIL.findall(line) if name != _NOT_CONNECTED}
        record: Record = {f"{name} [mW]": milliwatts for name, milliwatts in rails.items()}
        record |= {title: match[1] for title, gauge in _GAUGES.items() if (match := gauge.search(line))}
        if total := next(filter(rails.__contains__, _MODULE_INPUTS), None):
            record["module input [mW]"] = rails[total]
        if stamp := line[: start.start()].strip(" []:,|-\t\"'"):
            # Its own dates have the month first, whatever the locale.
            record["timestamp"] = re.sub(r"^(\d\d)-(\d\d)-(\d{4})", r"\3-\1-\2", stamp)
        yield number, record


TOOL = Tool(
    name="tegrastats",
    signature=_START,
    vendor="nvidia",
    columns={"power": ("module_input",)},
    dialect=Dialect(report=_records),
    rails=r"([A-Z][A-Z0-9_]*) \[mW\]",
    fixed_rate=True,
)
