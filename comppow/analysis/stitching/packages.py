"""Joins the two dies of an MI250 or MI250X, which are two GPUs with one power sensor.

The even die reports the whole package, and the odd die reports nothing or 0 W.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pandas as pd

from comppow.core import signals
from comppow.core.recording import Track


def by_sensor(tracks: Iterable[Track], warnings: list[str]) -> Iterator[Track]:
    """Each track, but with an odd die's kernels given to the even die that measures them."""
    even = None
    for track in tracks:
        if even is not None:
            joined = _joined(even, track, warnings)
            yield joined or _alone(even, warnings)
            even = None
            if joined:
                continue
        if track.gpu.id.isdecimal() and int(track.gpu.id) % 2 == 0 and has_power(track):
            even = track
        else:
            yield track
    if even is not None:
        yield _alone(even, warnings)


def has_power(track: Track) -> bool:
    """Whether any component was ever read above zero."""
    samples = track.samples
    return samples is not None and any(
        samples[name].max() > 0 for name in samples if signals.component_of(str(name))
    )


def _is_mi250(track: Track) -> bool:
    return "MI250" in (track.gpu.model or "").upper()


def _joined(even: Track, odd: Track, warnings: list[str]) -> Track | None:
    follows = (odd.gpu.host, odd.gpu.id) == (even.gpu.host, str(int(even.gpu.id) + 1))
    if not follows or odd.kernels is None or has_power(odd):
        return None
    both = f"GPUs {even.gpu.id} and {odd.gpu.id}"
    if not (_is_mi250(even) or _is_mi250(odd)):
        if even.gpu.model or odd.gpu.model or "nvidia" in (even.gpu.vendor, odd.gpu.vendor):
            return None
        if odd.samples is None:
            warnings.append(
                f"If {both} are the dies of one MI250, its power covers both, and these figures are wrong. "
                f"Then give the kernels of both the number {even.gpu.id}, and import them again."
            )
            return None
    warnings.append(
        f"{both} are taken as the dies of one MI250, since only the first reports power. "
        f"The kernels of both are listed under GPU {even.gpu.id}, with the whole package's power."
    )
    kernels = pd.concat([each for each in (even.kernels, odd.kernels) if each is not None])
    kernels = kernels.astype({"name": "category"}).sort_values("start_ns", kind="stable", ignore_index=True)
    return replace(even, kernels=kernels)


def _alone(even: Track, warnings: list[str]) -> Track:
    if _is_mi250(even) and even.kernels is not None:
        warnings.append(
            f"GPU {even.gpu.id}'s power covers both dies of its MI250. "
            "Whatever the other die ran is in these figures, unless its kernels are in the trace too."
        )
    return even
