"""Making profiles: from a workload that is run now, or from a stored recording."""

from dataclasses import replace
from typing import Any

import msgspec

from comppow.analysis.jostling import jostling
from comppow.analysis.stitching import stitch
from comppow.collect.profiling import profile_runs
from comppow.control.lease import hold
from comppow.control.verification import passes_cap
from comppow.core.errors import InputError
from comppow.core.origin import weakest
from comppow.core.profile import Profile
from comppow.core.progress import Progress, quiet
from comppow.core.results.profile import ProfileSummary
from comppow.core.setting import Setting
from comppow.core.text import counted
from comppow.core.units import format_joules, format_seconds, format_watts
from comppow.core.workload import parse_workload
from comppow.devices.factory import open_node
from comppow.devices.pytorch.runner import compute_cus
from comppow.operations.record.storing import save_recording
from comppow.store.item import Item, Meta
from comppow.store.profiles import write_profile
from comppow.store.recordings import read_recording
from comppow.store.store import Store


def run_profile(
    store: Store,
    workload: str,
    *,
    device: str | None = None,
    name: str | None = None,
    setting: Setting | None = None,
    duration_s: float | None = None,
    python: str | None = None,
    progress: Progress = quiet,
) -> ProfileSummary:
    """Run a workload under a setting, and store its profile. The profile's source is the raw recording."""
    parsed, setting = parse_workload(workload), setting or Setting()
    if setting.comm_cus and not parsed.communicates and "py:" not in str(parsed):
        raise InputError(f"{parsed} has no collective, so --comm-cus would change nothing. Leave it out.")
    if duration_s is not None and duration_s <= 0:
        raise InputError("--duration must be longer than 0 s. Give a value such as 30s.")
    node = open_node(device, single=not parsed.communicates, python=python)
    with hold(node.devices, setting) as lease:
        done = profile_runs(node, parsed, comm_cus=setting.comm_cus, budget_s=duration_s, progress=progress)
    kernel = done.profile.kernels[0]
    meta = Meta(kind="recording", origin=node.origin, setting=setting, command=(str(parsed),))
    raw = save_recording(store, done.recording, meta, progress=progress)

    track = done.recording.tracks[0]
    warnings = [*lease.notes, *(track.sensor.notes if track.sensor else ()), *done.profile.warnings]
    if setting.clock_mhz and kernel.clock_mhz and passes_cap(kernel.clock_mhz, setting.clock_mhz):
        warnings.append(
            f"The GPU ran at {kernel.clock_mhz:,.0f} MHz under a cap of {setting.clock_mhz:,.0f} MHz, "
            "so the cap had no effect. `comppow doctor` says what can be set."
        )
    profile = replace(done.profile, warnings=tuple(warnings))
    summary = msgspec.structs.replace(
        _summary(profile, raw, name),
        workload=str(parsed),
        compute_cus=compute_cus() if node.origin == "measured" else None,
        runs=done.runs,
        executions_per_run=done.executions_per_run,
        jostling=None if track.samples is None else jostling(track.samples, kernel.power_limit_w),
    )
    return write_profile(store, summary, profile)


def profile_workload(store: Store, workload: str, **options: Any) -> Item:
    """`run_profile`, as a stored item."""
    return store.get(run_profile(store, workload, **options).id)


def stitch_item(
    store: Store, reference: str, *, name: str | None = None, progress: Progress = quiet
) -> ProfileSummary:
    """Stitch a stored recording, and store its profile."""
    raw = store.get(reference, "recording")
    profile = stitch(read_recording(raw), progress=progress)
    return write_profile(store, _summary(profile, raw, name), profile)


def _summary(profile: Profile, raw: Item, name: str | None) -> ProfileSummary:
    origins = [origin for kernel in profile.kernels for origin in kernel.origin.values()]
    return ProfileSummary(
        name=name,
        headline=_headline(profile),
        origin=weakest([raw.meta.origin, *origins]),
        setting=raw.meta.setting,
        command=raw.meta.command,
        sources=(raw.id,),
        partial=raw.meta.partial,
        warnings=tuple(dict.fromkeys([*profile.warnings, *raw.meta.warnings])),
        kernels=profile.kernels,
        classes=profile.classes,
        families=profile.families,
        sensors=profile.sensors,
    )


def _headline(profile: Profile) -> str:
    if len(profile.kernels) > 1:
        resolved = sum(kernel.resolved for kernel in profile.kernels)
        return f"{counted(len(profile.kernels), 'kernel')}, {resolved:,} resolved"
    (kernel,) = profile.kernels
    if not kernel.power_w:
        return f"{kernel.name[:80]}: unresolved"
    power_w = next(iter(kernel.power_w.values()))
    figures = (
        format_watts(power_w),
        format_seconds(kernel.duration_s),
        format_joules(power_w * kernel.duration_s),
    )
    return "{}: {} for {}, {}".format(kernel.name[:80], *figures)
