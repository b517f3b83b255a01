"""How the dies compete for one power limit."""

from comppow.core.jostling import Jostling, OverlapShift
from comppow.present.blocks import Lead, Note

NO_COMPONENTS = (
    Lead("This item has no XCD and IOD power, so it cannot show jostling."),
    Note("That needs an AMD GPU with component counters: `comppow doctor` checks for them."),
)


def finding(shift: OverlapShift | None, measure: Jostling | None) -> Lead:
    """The strongest evidence that there is: a pair against its GEMM alone, or else the readings at the limit."""
    if shift:
        way = "more" if shift.hbm_w >= 0 else "less"
        return Lead(
            f"While the two overlap, IOD draws {shift.iod_w:.0f} W more than under the GEMM alone and HBM "
            f"{abs(shift.hbm_w):.0f} W {way}, and the compute dies (XCD) get {-shift.xcd_w:.0f} W less."
        )
    if measure is None:
        return Lead("Without a known power limit and enough readings, jostling cannot be measured.")
    if measure.present:
        return Lead(trade(measure))
    seen = f"No jostling shows: the GPU is at its power limit {measure.limited_pct:.0f}% of the time"
    if measure.limited_pct >= 1:
        seen += ", and XCD does not move against IOD there"
    return Lead(f"{seen}.")


def trade(*measures: Jostling) -> str:
    """What XCD pays for IOD, on average over GPUs where jostling is present."""
    given_up_w = -sum(each.xcd_w_per_iod_w or 0 for each in measures) / len(measures)
    return f"Jostling: at the power limit, XCD gives up {given_up_w:.1f} W for each watt that IOD takes."
