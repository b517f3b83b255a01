"""Findings priced by a stitched profile, where the sensor alone is too slow for their spans."""

from collections.abc import Sequence
from dataclasses import replace

from comppow.analysis.findings.usage import Portion, Usage
from comppow.analysis.kernel_classes import COMM
from comppow.core.profile import ClassProfile

_SAME_TIME = 0.8
"""Of a class's time. With less, its power is largely that of something else, such as overlapped communication."""


def with_stitched_power(usage: Usage, classes: Sequence[ClassProfile]) -> Usage:
    """`usage`, with each rough portion at the power of its class of time, where that was resolved."""
    own = {each.name: each for each in classes if (each.host, each.gpu) == (usage.gpu.host, usage.gpu.id)}

    def priced(portion: Portion | None, name: str) -> Portion | None:
        stitched = own.get(name)
        if not (portion and portion.rough and stitched and stitched.power_w):
            return portion
        # Start-up is in the profile's classes, and in no finding.
        class_s = stitched.time_s - ((usage.start_up_s or 0) if name == "idle" else 0)
        if usage.rail not in stitched.power_w or portion.time_s < _SAME_TIME * class_s:
            return portion
        energy_j = stitched.power_w[usage.rail] * portion.time_s
        beyond_j = portion.beyond_j * energy_j / (portion.energy_j or 1)
        return replace(portion, energy_j=energy_j, beyond_j=beyond_j, rough=False)

    return replace(
        usage,
        exposed=priced(usage.exposed, COMM),
        gaps=priced(usage.gaps, "idle"),
        copying=priced(usage.copying, "idle"),
    )
