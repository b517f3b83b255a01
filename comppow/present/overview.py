"""A whole store in a sentence."""

from collections.abc import Mapping

from comppow.core.signals import TOTAL
from comppow.core.text import counted
from comppow.core.units import format_joules

_PLACES = {
    "xcd": "compute dies (XCD)",
    "iod": "I/O dies (IOD)",
    "hbm": "memory (HBM)",
    "ccd": "CPU dies (CCD)",
}


def where_energy_went(energy_j: Mapping[str, float], recordings: int) -> str:
    """Each component's share. `total` stands for energy that was not measured by component."""
    whole_j = sum(energy_j.values())
    opening = f"{format_joules(whole_j)} in {counted(recordings, 'recording')}"
    shares = [
        f"{energy_j[part] / whole_j:.0%} to {name}" for part, name in _PLACES.items() if part in energy_j
    ]
    if not shares:
        return f"{opening}, from GPUs that give only their total."
    if TOTAL in energy_j:
        shares.append(f"{energy_j[TOTAL] / whole_j:.0%} to GPUs that give only their total")
    return f"{opening}: {', '.join(shares)}."
