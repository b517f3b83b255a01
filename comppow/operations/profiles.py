"""Making profiles: from a workload that is run now, or from a stored recording."""

from dataclasses import replace

from comppow.analysis.jostling import jostling
from comppow.analysis.stitching import stitch
from comppow.collect.profiling import profile_runs
from comppow.control.lease import hold
from comppow.control.verification import passes_cap
from comppow.core.errors import InputError
from comppow.core.profile import Profile
from comppow.core.progress import Progress, quiet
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


def profile_workload(
    store: Store,
    workload: str,
    *,
    device: str | None = None,
    name: str | None = None,
    setting: Setting | None = None,
    duration_s: float | None = None,
    python: str | None = None,
    progress: Progress = quiet,
) -> Item:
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
    details = {
        "workload": str(parsed),
        "compute_cus": compute_cus() if node.origin == "measured" else None,
        "runs": done.runs,
        "executions_per_run": done.executions_per_run,
        "jostling": None if track.samples is None else jostling(track.samples, kernel.power_limit_w),
    }
    profile = replace(done.profile, warnings=tuple(warnings))
    return write_profile(store, profile, _meta(profile, raw, name), details)


def stitch_item(store: Store, reference: str, *, name: str | None = None, progress: Progress = quiet) -> Item:
    """Stitch a stored recording, and store its profile."""
    raw = store.get(reference, "recording")
    profile = stitch(read_recording(raw), progress=progress)
    return write_profile(store, profile, _meta(profile, raw, name))


def _meta(profile: Profile, raw: Item, name: str | None) -> Meta:
    return Meta(
        kind="profile",
        name=name,
        headline=_headline(profile),
        origin=raw.meta.origin,
        setting=raw.meta.setting,
        command=raw.meta.command,
        sources=(raw.id,),
        partial=raw.meta.partial,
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
