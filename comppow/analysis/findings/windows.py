"""How waste in a trace stands to the power log, of which the trace may be a short window."""

from collections.abc import Iterator, Sequence

from comppow.analysis.findings.usage import Portion, Usage
from comppow.core.finding import Traced
from comppow.core.units import format_joules, format_share, significant

_NEARLY_ALL = 0.9
"""Of the log. A trace of less is a window, whose shares are not the log's."""
_WORTH_PROJECTING = 1.2
"""The energy over the log against that in the trace. Nearer than this, they are the same rough figure."""


def traced(portions: Sequence[tuple[Usage, Portion]], usages: Sequence[Usage]) -> Traced | None:
    """None unless kernels show all the portions. `usages` are all the recording's GPUs."""
    if not all(portion.traced for _, portion in portions):
        return None
    rough = any(portion.rough for _, portion in portions)
    windows = [each.window for each, _ in portions if each.window and each.window.of_s]
    traced_s, logged_s = sum(each.time_s for each in windows), sum(each.of_s for each in windows)
    if traced_s >= _NEARLY_ALL * logged_s:
        return Traced(rough=rough)
    energy_j = sum(portion.energy_j or 0 for _, portion in portions)
    traced_j = sum(each.window.energy_j or 0 for each in usages if each.window)
    return Traced(
        rough=rough,
        log_pct=100 * traced_s / logged_s,
        share_pct=100 * energy_j / traced_j if energy_j and traced_j else None,
        projected_j=energy_j + sum(portion.beyond_j for _, portion in portions) or None,
    )


def caveats(trace: Traced | None, energy_j: float) -> Iterator[str]:
    """What a reader needs to know of a finding's energy."""
    if trace is None:
        return
    if trace.log_pct is not None:
        yield f"The trace covers {format_share(trace.log_pct)} of the log."
    if trace.projected_j and trace.projected_j > _WORTH_PROJECTING * energy_j:
        yield f"If the rest is alike, this comes to about {format_joules(significant(trace.projected_j, 2))} in all."
    if trace.rough:
        yield (
            "The sensor blurs spans this short with the kernels around them, so the energy is rough, and may be "
            "much too high. `comppow advise` uses a profile from `comppow stitch`, where that resolves them."
        )
