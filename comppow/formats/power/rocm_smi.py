"""`rocm-smi` as CSV, JSON, text or its default table. It prints no time, so loops often print `date` first."""

from dataclasses import replace

from comppow.formats.power.timeline import STAMP_LINE
from comppow.formats.power.tool import Tool
from comppow.formats.tables.layout import Dialect
from comppow.formats.tables.reports import screen

_POWER_LINE = r"^GPU\[(\d+)\]\s*: (?:Average|Current Socket) Graphics Package Power \(W\): ([\d.]+)\s*$"

TOOL = Tool(
    name="rocm-smi",
    signature=r"Graphics Package Power|GPU use \(%\)|sclk clock speed|Accumulated Energy \(uJ",
    vendor="amd",
    columns={
        "power": ("current_socket_graphics_package_power@w", "average_graphics_package_power@w"),
        "energy": ("accumulated_energy@uj",),
        "power_cap": ("max_graphics_package_power@w",),
        "clock": ("sclk_clock_speed",),
        "memory_clock": ("mclk_clock_speed",),
        "temperature": ("temperature_sensor_junction", "temperature_sensor_edge"),
        "memory_temperature": ("temperature_sensor_memory",),
        "compute_activity": ("gpu_use",),
        "memory_activity": ("gpu_memory_read_write_activity",),
        "model": ("card_series",),
        "unused": ("node_id",),  # The GPU's number in the kernel's topology, and no host.
    },
    dialect=Dialect(
        rewrites=((_POWER_LINE, r"\1 \2W"), (r"^(?:GPU\[|=).*", "")),
        ignore=STAMP_LINE,
        guess_titles=lambda rows: (
            ["device", "power"] if len(rows[0]) == 2 and rows[0][1].endswith("W") else None
        ),
    ),
)

# Releases differ in the columns between these, so each is found by its unit.
_ROW = (
    r" *(?P<gpu>\d+) .*?(?:(?P<temperature>[\d.]{1,6})\W?[cC]|N/A) +(?P<power>[\d.]+W|N/A) "
    r"(?:.*?(?:(?P<sclk>\d{1,5})Mhz|None|N/A) +(?:(?P<mclk>\d{1,5})Mhz|None|N/A) )?"
    r"(?:.* (?P<power_cap>[\d.]+)W )?(?:.*% +(?P<gpu_use>\d+)% *$)?"
)
SCREEN = replace(
    TOOL,
    signature=r"^ *(?:GPU|Device) .*\bTemp\b.*\bSCLK\b.*\bPwrCap\b",
    dialect=Dialect(report=screen(_ROW)),
)
