"""`amd-smi metric` and `amd-smi monitor`: CSV, JSON and text, in watch mode too."""

from dataclasses import replace

from comppow.formats.power.tool import Tool
from comppow.formats.tables.layout import Dialect
from comppow.formats.tables.reports import outline

_HEAT = ("socket_(thermal|thm)", "hbm_(thermal|thm)", "vr_(thermal|thm)", "prochot")

TOOL = Tool(
    name="amd-smi",
    signature=r"socket[_ ]power|\bgfx[_ ]?(?:\d[_ ])?clk|hotspot[_ ]temperature|gfx[_ ]activity"
    r"|'CTRL' \+ 'C'|\bGPU_T\b|(?-i:\bGPU  +(?:XCP +)?POWER\b)",
    vendor="amd",
    # JSON and text nest each field in its section, whose name then leads the key.
    columns={
        "power": (
            "(power)?_(current)?_socket_power@w",
            "power_usage|power@w",
            "(power)?_average_socket_power@w",
        ),
        "energy": ("(energy)?_total_energy_consumption@j",),
        "partition": ("xcp",),
        "power_cap": ("max_power|pwr_cap@w",),
        "clock": ("(current)?_gfx_(clk|clock)",),
        "die_clocks": (r"(clock)?_gfx_\d_(cur)?_clk",),
        "memory_clock": ("(clock)?_mem_0?_(cur)?_(clk|clock)|current_uclk",),
        "temperature": ("(temperature)?_hotspot_(temperature)?|gpu_t", "(temperature)?_edge"),
        "memory_temperature": ("temperature_mem|mem_t",),
        "compute_activity": ("(usage|average)?_gfx_(activity)?",),
        "memory_activity": ("(usage|average)?_umc_activity",),
        # `mem` is a temperature in `metric`, after `hotspot`; and an activity in `monitor`, after `gfx`.
        "memory": ("mem",),
        "limited_ticks": ("(throttle)?_ppt_(accumulated|residency_acc)",),
        "ticks": ("(throttle)?_accumulation_counter",),
        "limited_share": ("pviol|(throttle)?_ppt_violation_activity",),
        "thermal_ticks": tuple(f"(throttle)?_{cause}_(accumulated|residency_acc)" for cause in _HEAT),
        "thermal_share": ("tviol", *(f"(throttle)?_{cause}_violation_activity" for cause in _HEAT)),
        "unused": ("node_id",),  # The GPU's number in the kernel's topology, and no host.
    },
    dialect=Dialect(
        rewrites=((r"(\d|N/A) (W|°C|C|MHz|%|[GM]B|Mb/s|mV)(\s|$)", r"\1\2\3"), (r"(\d)/ +(\d)", r"\1/\2")),
        # The banner of watch mode; and the table of processes, whose rows end in nanoseconds.
        ignore=r"(?i)'CTRL' \+ 'C'|PROCESS INFO|\bNAME +PID\b|\d ns\b|No running processes",
    ),
)

METRIC_TEXT = replace(
    TOOL,
    signature=r"^ *GPU: \d+ *\n +(?:USAGE|POWER|CLOCK|TEMPERATURE|ENERGY):",
    dialect=Dialect(report=outline(r" *GPU: (?P<gpu>\d+) *$")),
)
