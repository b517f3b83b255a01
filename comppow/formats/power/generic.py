"""Any table with a time and a power or energy column: the names that people give their columns."""

from comppow.formats.gpu_names import GPU_COLUMNS, HOST_COLUMNS
from comppow.formats.power.tool import Tool

_WHOLE = "(gpu|socket|board|total|package|pkg|device|chip|card|nvml|total_board|gpu_total)?"
_POWER = "(power|pwr)_(draw|usage|consumption|reading|use|used)?"
_NOW = "(instant|instantaneous|inst|current|cur)"
_MEAN = "(average|avg|mean)"
_ENERGY = "energy_(consumption|consumed|counter|total|used|acc|accumulated|cumulative)?"
_CLOCK = "(clock|clocks|clk|freq|frequency)"
_BUSY = "(util|utilization|utilisation|activity|busy|load|use|usage)"
_MEMORY = "(mem|memory|hbm|dram)"
_TEMPERATURE = "(temp|temperature)"
_REASONS = "(clocks?)?_(throttle|event)_reasons?"
_PARTS = {"xcd": "xcd", "iod": "(iod|aid)", "hbm": "(hbm|mem|memory|gpu_memory)", "ccd": "ccd"}

COLUMNS: dict[str, tuple[str, ...]] = {
    "time": (
        "time_stamp_(utc|iso|unix|epoch|local)?",
        "date_time_(utc)?|(unix|epoch|utc|iso|wall|local|sample)_(time|ts|time_stamp)|ts|unix|t_(unix|epoch)",
        "time_(utc|iso|unix|epoch|local)?|wall_clock",
        "t|(time_)?elapsed_(time)?|(rel|relative)_time|(time|t)_(rel|relative|offset)|time_since_start|uptime|monotonic",
    ),
    "date": ("date|day",),
    "gpu": GPU_COLUMNS,
    "index": ("index|idx|id|rank",),
    "pci": ("(gpu)?_(pci)?_bus_(id)?|pci_(address)?|bdf",),
    "uuid": ("(gpu)?_(uuid|serial)|unique_id",),
    "host": HOST_COLUMNS,
    "model": ("gpu_(name|model)|name|model_name",),
    "power": (
        f"{_WHOLE}_{_POWER}_{_NOW}|{_WHOLE}_{_NOW}_{_WHOLE}_{_POWER}",
        f"gpu_{_POWER}",
        f"{_WHOLE}_{_POWER}|(gpu)?_wattage|(power|pwr)_(gpu|total|board|socket|nvml|now|value)",
        f"{_WHOLE}_{_POWER}_{_MEAN}|{_WHOLE}_{_MEAN}_{_WHOLE}_{_POWER}",
    ),
    "energy": (f"(cumulative|cum|accumulated)?_{_WHOLE}_{_ENERGY}",),
    "interval_energy": ("(delta|interval)_energy|energy_delta",),
    **{f"{part}_power": (f"{name}_{_POWER}|power_{name}",) for part, name in _PARTS.items()},
    **{f"{part}_energy": (f"{name}_{_ENERGY}|energy_{name}",) for part, name in _PARTS.items()},
    "power_cap": ("enforced_power_limit", "(gpu)?_(power|pwr)_(limit|cap)"),
    "clock": (
        f"(sm|gfx|gpu|core|graphics)_{_CLOCK}|{_CLOCK}_(current)?_(sm|gfx|gr|graphics)|sclk",
        _CLOCK,
    ),
    "memory_clock": (f"{_MEMORY}_{_CLOCK}|{_CLOCK}_(current)?_{_MEMORY}|mclk",),
    "temperature": (f"(gpu|hotspot|junction)?_{_TEMPERATURE}_(gpu|hotspot|junction)?",),
    "memory_temperature": (f"{_MEMORY}_{_TEMPERATURE}|{_TEMPERATURE}_{_MEMORY}",),
    "compute_activity": (f"(gpu|gfx|sm|compute)?_{_BUSY}_(gpu)?",),
    "memory_activity": (f"({_MEMORY}|umc)_(activity|busy)|utilization_memory",),
    "reasons": (f"{_REASONS}_(active|mask)?",),
    "limited_flag": (f"({_REASONS})?_sw_power_cap",),
    "thermal_flag": (f"({_REASONS})?_(hw_slowdown)?_[sh]w_thermal_(slowdown)?",),
}

TOOL = Tool(name="power table", signature="")
