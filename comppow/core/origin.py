"""Where a number came from."""

from collections.abc import Iterable
from typing import Literal

Origin = Literal["measured", "estimated", "simulated"]


def weakest(origins: Iterable[Origin]) -> Origin:
    """The origin of a result made from inputs of these origins."""
    found = set(origins)
    if "simulated" in found:
        return "simulated"
    return "estimated" if "estimated" in found else "measured"


def modelled(origins: Iterable[Origin]) -> Origin:
    """The origin of what a model gives from inputs of these origins. It is never `measured`."""
    return weakest(["estimated", *origins])
