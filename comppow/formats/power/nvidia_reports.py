"""What nvidia-smi prints for people: its boxed status screen, and the long report of `-q`."""

from comppow.formats.power.tool import Tool
from comppow.formats.tables.layout import Dialect
from comppow.formats.tables.reports import outline, screen

_PCI = r"(?P<pci>[\dA-Fa-f]{4,8}:\w\w:\w\w\.\d)"
_READINGS = "(gpu)?_power_readings"

SCREEN = Tool(
    name="nvidia-smi screen",
    signature=r"Pwr: ?Usage/Cap",
    vendor="nvidia",
    dialect=Dialect(
        report=screen(
            rf"\| +(?P<gpu>\d+) +(?P<name>\S[^|]*?) +\S+ *\| +{_PCI}",
            r"\| *\S+ +(?:(?P<temperature>\d+)C|\S+) +\S+ +(?P<power>\d+W|N/A|ERR!) +/ +(?P<power_cap>\S+) *\|"
            r"[^|]*\| +(?:(?P<utilization>\d+)%)?",
        )
    ),
)

QUERY = Tool(
    name="nvidia-smi report",
    signature=r"=NVSMI LOG=",
    vendor="nvidia",
    columns={
        "power": tuple(f"{_READINGS}_{kind}_power_draw" for kind in ("instantaneous", "", "average")),
        "hbm_power": ("gpu_memory_power_readings_(instantaneous|average)?_power_draw",),
        "power_cap": (f"{_READINGS}_(current|enforced)_power_limit",),
        "clock": ("clocks_sm",),
        "memory_clock": ("clocks_memory",),
        "temperature": ("temperature_gpu_current_temp",),
        "memory_temperature": ("temperature_memory_current_temp",),
        "model": ("product_name",),
    },
    dialect=Dialect(report=outline(rf"GPU {_PCI}")),
)
