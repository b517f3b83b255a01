"""What may be set on a GPU, by the device's range and the site's rules."""

import math
from collections.abc import Sequence
from dataclasses import replace

from comppow.control.approved import open_control
from comppow.control.entry import UNITS, Claim, Entry, claim_for, name_gpus
from comppow.control.journal import Journal
from comppow.control.liveness import lives
from comppow.control.site import Site
from comppow.core.errors import ComppowError, ControlError
from comppow.core.setting import CAPS, Cap, PowerRange, Setting
from comppow.core.site import Limit, Owner
from comppow.devices.caps import failure, label
from comppow.devices.interfaces import Control, Device, Range


def surroundings(devices: Sequence[Device]) -> tuple[Site, Journal | None]:
    """A simulated GPU dies with its process, so it has no site and needs no journal."""
    if all(device.spec.startswith("sim") for device in devices):
        return Site(), None
    return Site.load(), Journal()


def controls_of(devices: Sequence[Device], site: Site, journal: Journal | None) -> list[Control]:
    return [open_control(each, site, journal) if journal else each.open_control() for each in devices]


def obstacles(devices: Sequence[Device], cap: Cap) -> list[str]:
    """Why this process cannot set a cap on these GPUs, in sentences. GPUs with one cause share one."""
    gpus_by_cause: dict[str, list[str]] = {}
    try:
        for device in devices:
            if cause := _cause(device, cap):
                gpus_by_cause.setdefault(cause, []).append(device.gpu.id)
    except ComppowError as error:
        return [str(error)]
    return [
        f"Cannot set the {label(cap)} of {name_gpus(gpus)}: {why}." for why, gpus in gpus_by_cause.items()
    ]


def obstacle_of(device: Device, cap: Cap) -> str | None:
    """Why this process cannot set a cap on one GPU, as far as can be told without writing."""
    try:
        return _cause(device, cap)
    except ComppowError as error:
        return str(error)


def _cause(device: Device, cap: Cap) -> str | None:
    site, journal = surroundings([device])
    (control,) = controls_of([device], site, journal)
    cause = control.obstacle(cap)
    if cause or journal is None:
        return cause
    return journal.obstacle() or _holder(device, journal)


def allowed_range(devices: Sequence[Device], cap: Cap) -> Range:
    """The values that all these GPUs take, that the site allows, and that raise no cap now in force."""
    site, journal = surroundings(devices)
    ranges = [
        _narrowed(control, claim_for(device), cap, site, journal)
        for device, control in zip(devices, controls_of(devices, site, journal), strict=True)
    ]
    high = min(each.high for each in ranges)
    low = min(high, max(each.low for each in ranges))
    return Range(low, high, tuple(step for step in ranges[0].steps if low <= step <= high))


def power_ranges(devices: Sequence[Device]) -> list[PowerRange]:
    """Each GPU's power cap, and how far it may be moved. It may rise, as far as the device and the site allow."""
    site, journal = surroundings(devices)
    ranges = []
    for device, control in zip(devices, controls_of(devices, site, journal), strict=True):
        allowed = _permitted(control, claim_for(device), "power_cap_w", site, journal)
        found_w = control.get("power_cap_w")
        if not found_w:
            raise ControlError(f"GPU {device.gpu.id} does not report its power cap, so no sum can be kept.")
        ranges.append(PowerRange(found_w=found_w, low_w=lowest_to_try(allowed), high_w=allowed.high))
    return ranges


def lowest_to_try(allowed: Range) -> float:
    """Some drivers offer caps down to zero, which no GPU can keep."""
    return max(allowed.low, allowed.high / 5)


def clamped(device: Device, setting: Setting) -> Setting:
    """The nearest setting that is allowed, for a request that must not fail."""
    for cap in CAPS:
        if value := getattr(setting, cap):
            allowed = allowed_range([device], cap)
            whole = min(allowed.high, max(math.floor(value), math.ceil(allowed.low), 1))
            lower_steps = [step for step in allowed.steps if step <= whole]
            setting = _with(setting, cap, max(lower_steps, default=min(allowed.steps, default=whole)))
    return setting


def without_raising(devices: Sequence[Device], setting: Setting) -> tuple[list[Setting], list[str]]:
    """A setting for each GPU that leaves any lower cap in force, which already meets it; and notes on that."""
    site, journal = surroundings(devices)
    settings, kept = [], dict[str, list[str]]()
    for device, control in zip(devices, controls_of(devices, site, journal), strict=True):
        own = setting
        for cap in (cap for cap in CAPS if getattr(setting, cap)):
            now = control.get(cap) or (site.locked_clock_mhz if cap == "clock_mhz" else None)
            if now and now < getattr(setting, cap) <= control.range(cap).high:
                own = _with(own, cap, None)
                kept.setdefault(f"{label(cap)} of {now:g} {UNITS[cap]}", []).append(device.gpu.id)
        settings.append(own)
    return settings, [
        f"A lower {what} is in force on {name_gpus(gpus)}, and stays." for what, gpus in kept.items()
    ]


def _with(setting: Setting, cap: Cap, value: float | None) -> Setting:
    return replace(setting, clock_mhz=value) if cap == "clock_mhz" else replace(setting, power_cap_w=value)


def refusal(gpu: str, cap: Cap, value: float | None, cause: str) -> ControlError:
    return failure(int(gpu), cap, value, cause)


def check_value(
    claim: Claim, cap: Cap, value: float, device_range: Range, site: Site, standing_w: float | None
) -> None:
    unit, limit = UNITS[cap], site.limits.get(cap, Limit())
    if not device_range.low <= value <= device_range.high:
        cause = f"its range is {device_range.low:g} to {device_range.high:g} {unit}"
    elif limit.min and value < limit.min:
        cause = f"the site allows no less than {limit.min:g} {unit}"
    elif limit.max and value > limit.max:
        cause = f"the site allows no more than {limit.max:g} {unit}"
    elif cap == "power_cap_w" and standing_w is not None and value > standing_w:
        cause = f"the site's standing limit for it is {standing_w:g} W"
    else:
        return
    raise refusal(claim.gpu, cap, value, cause)


def rivals(journal: Journal, claims: Sequence[Claim]) -> list[tuple[Claim, Entry]]:
    """The leases on these GPUs. The site's is no rival: others sit on top of it, within its limits."""
    entries = [entry for entry in journal.current() if entry.writes and entry.owner.kind != "site"]
    return [(claim, entry) for claim in claims for entry in entries if entry.claim_on(claim.key)]


def holders(devices: Sequence[Device]) -> list[Owner]:
    """Whose leases are on these GPUs, be they alive or not yet restored."""
    _, journal = surroundings(devices)
    return [entry.owner for _, entry in rivals(journal, list(map(claim_for, devices)))] if journal else []


def _holder(device: Device, journal: Journal) -> str | None:
    held = (entry for _, entry in rivals(journal, [claim_for(device)]) if lives(journal, entry))
    return next((f"it is held by {entry.owner}" for entry in held), None)


def _narrowed(control: Control, claim: Claim, cap: Cap, site: Site, journal: Journal | None) -> Range:
    permitted = _permitted(control, claim, cap, site, journal)
    return replace(permitted, high=min(permitted.high, control.get(cap) or math.inf))


def _permitted(control: Control, claim: Claim, cap: Cap, site: Site, journal: Journal | None) -> Range:
    own, limit = control.range(cap), site.limits.get(cap, Limit())
    ceilings = [own.high, limit.max]
    if cap == "clock_mhz":
        ceilings.append(site.locked_clock_mhz)
    elif journal:
        ceilings.append(journal.standing_w(claim.key))
    return Range(max(own.low, limit.min or 0), min(filter(None, ceilings)), own.steps)
