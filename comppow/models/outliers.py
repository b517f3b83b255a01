"""Runs that lie far from their repeats, such as a first run that loads its data from a cold disk."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import median

from comppow.core.measurement import Measurement
from comppow.core.sweep import Choice

_QN_TO_DEVIATION = 2.2219
"""Turns the first quartile of the gaps between pairs into a standard deviation (Rousseeuw and Croux's Qn)."""
_DEVIATIONS = 4
"""Noise alone puts fewer than one run in a hundred so far from the median of three."""
_SURE_ALONE = 0.1
"""A run this far off is an outlier by one pair of its repeats. The bar falls with the root of more pairs."""
_BASELINE_BAR = 0.6
"""Of the bar, for a slow baseline. To keep one flatters every cap, and to drop one wrongly only costs a little gain."""
_MOST_PAIRED = 30
"""Of one setting's repeats, which bounds the number of pairs."""


def outliers(readings: Sequence[tuple[Choice, Measurement]], baseline: Choice) -> set[int]:
    """The places of the readings whose time or energy is far from that of the same choice's others."""
    places: dict[Choice, list[int]] = {}
    for place, (choice, _) in enumerate(readings):
        places.setdefault(choice, []).append(place)
    repeated = {choice: own for choice, own in places.items() if len(own) > 1}
    if not repeated:
        return set()
    far = _far([math.log(each.time_s) for _, each in readings], repeated, baseline)
    far |= _far([math.log(each.energy_j) for _, each in readings], repeated, baseline)
    for own in repeated.values():
        # Where half of a setting's runs disagree with the rest, none can be called the odd one.
        if 2 * len(far.intersection(own)) >= max(len(own), 3):
            far.difference_update(own)
    return far


def _far(logs: Sequence[float], repeated: Mapping[Choice, Sequence[int]], baseline: Choice) -> set[int]:
    gaps = sorted(
        abs(logs[one] - logs[other])
        for own in repeated.values()
        for one, other in combinations(own[-_MOST_PAIRED:], 2)
    )
    deviation = _QN_TO_DEVIATION * gaps[len(gaps) // 4]
    bar = max(_DEVIATIONS * deviation, _SURE_ALONE / math.sqrt(len(gaps)))
    far = set()
    for choice, own in repeated.items():
        if len(own) > 2:
            usual = median(logs[place] for place in own)
        elif choice == baseline:
            usual = min(logs[place] for place in own)  # Of two baselines, the lower flatters no cap.
        else:
            continue
        above = bar * _BASELINE_BAR if choice == baseline else bar
        far |= {place for place in own if not -bar <= logs[place] - usual <= above}
    return far
