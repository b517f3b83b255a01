"""What the vendors' controls share: how a cap is named, checked and confirmed."""

import time
from collections.abc import Callable

from comppow.core.errors import ControlError
from comppow.core.setting import Cap
from comppow.devices.interfaces import Control

_WORDS: dict[Cap, tuple[str, str]] = {"clock_mhz": ("clock cap", "MHz"), "power_cap_w": ("power cap", "W")}
_SETTLE_S = 0.5


def label(cap: Cap) -> str:
    """What a cap is called in a sentence."""
    return _WORDS[cap][0]


def unit(cap: Cap) -> str:
    """What its values are in."""
    return _WORDS[cap][1]


def failure(gpu: int, cap: Cap, value: float | None, reason: object, *, verb: str = "set") -> ControlError:
    """The error for a write that did not take."""
    target = "its default" if value is None else f"{value:g} {unit(cap)}"
    return ControlError(f"Cannot {verb} GPU {gpu}'s {label(cap)} to {target}: {reason}.")


def not_offered(gpu: int, cap: Cap) -> ControlError:
    """The error for a cap that the driver does not have."""
    return ControlError(
        f"The driver shows no {label(cap)} for GPU {gpu}. `comppow doctor` says what it offers."
    )


def ignored_power_cap(kept_w: float | None) -> ControlError:
    """The error for a power cap that did not read back."""
    return ControlError(f"the driver reported success but kept {f'{kept_w:g} W' if kept_w else 'no cap'}")


def check_request(control: Control, gpu: int, cap: Cap, value: float) -> None:
    """Refuse what is known to fail, before anything is written."""
    if obstacle := control.obstacle(cap):
        raise failure(gpu, cap, value, obstacle)
    allowed = control.range(cap)
    if not allowed.low <= value <= allowed.high:
        raise failure(gpu, cap, value, f"its range is {allowed.low:g} to {allowed.high:g} {unit(cap)}")


def settles(condition: Callable[[], bool], patience: float = 1) -> bool:
    """Whether a write shows within `patience` times what firmware usually takes at most to act on it."""
    deadline = time.monotonic() + patience * _SETTLE_S
    while time.monotonic() < deadline:
        if condition():
            return True
        time.sleep(0.01)
    return condition()
