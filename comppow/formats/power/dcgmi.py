"""`dcgmi dmon`, and tables that keep DCGM's field names."""

from comppow.formats.power.tool import Tool
from comppow.formats.tables.layout import Dialect

_FIELD = "dcgm_fi_dev"

TOOL = Tool(
    name="dcgmi dmon",
    signature=r"# ?Entity\b|\b(?:TOTEC|TMPTR|SMACT|GPUTL)\b|\bDCGM_FI_DEV_",
    vendor="nvidia",
    columns={
        "power": (f"powinst|{_FIELD}_power_usage_instant@w", f"power|{_FIELD}_power_usage@w"),
        "energy": (f"totec|{_FIELD}_total_energy_consumption@mj",),
        "power_cap": (f"eplmt|{_FIELD}_enforced_power_limit@w", f"pmlmt|{_FIELD}_power_mgmt_limit@w"),
        "clock": (f"smclk|{_FIELD}_sm_clock",),
        "memory_clock": (f"mmclk|{_FIELD}_mem_clock",),
        "temperature": (f"tmptr|{_FIELD}_gpu_temp",),
        "memory_temperature": (f"mmtmp|{_FIELD}_memory_temp",),
        "compute_activity": (f"gputl|{_FIELD}_gpu_util",),
        "memory_activity": (f"mcutl|{_FIELD}_mem_copy_util",),
        "limited_time": (f"pviol|{_FIELD}_power_violation@ns",),
        "thermal_time": (f"tviol|{_FIELD}_thermal_violation@ns",),
        "reasons": (f"dvcctr|{_FIELD}_clocks?_(throttle|event)_reasons",),
    },
    dialect=Dialect(
        rewrites=((r"\bGPU +(\d+)", r"GPU\1"), (r"# +Entity", "#Entity")),
        # The line of units; and MIG instances, which repeat their GPU's power.
        ignore=r"(?:^|\s)(?:I[Dd](?:\s[^\d,;]*)?$|GPU-C?I +\d)",
    ),
)
