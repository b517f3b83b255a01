"""What a node can read and set, and the verdict on a validated GPU."""

from collections.abc import Iterator, Sequence

from comppow.core import signals
from comppow.core.results.doctor import Diagnosis, GpuStatus, LeaseStatus, Load, Validation, VendorStatus
from comppow.core.setting import CAPS
from comppow.core.text import counted
from comppow.core.units import format_seconds
from comppow.devices import caps
from comppow.present.blocks import Block, Cell, Command, Figures, Lead, Numeric, Section, Table, Text

_LOADS: dict[Load, str] = {
    "idle": "Idle",
    "gemm": "GEMM",
    "copy": "Memory copy",
    "cached_copy": "Copy within the cache",
    "capped": "GEMM under the cap",
}


def present(result: Diagnosis) -> Iterator[Block]:
    """The software, each GPU's sensor and caps, and what to do next; or a validation's checks and verdict."""
    versions, gpus = result.versions, result.gpus
    lines = [f"comppow {versions.comppow}, Python {versions.python}, Linux {versions.kernel}"]
    yield Text("\n".join(lines + [_vendor(vendor, explain=not gpus) for vendor in result.vendors]))
    if result.validation:
        yield from _validation(result.validation, gpus[0], result.report)
        return
    if gpus:
        sensing: list[str | Numeric] = ["Device", "Model", "Source", "Power now"]
        yield Table([*sensing, Numeric("Updates"), Numeric("Read cost")], [_sensor_row(gpu) for gpu in gpus])
        setting = ["Device", "Clock cap", "Range", "Can set", "Power cap", "Range", "Can set"]
        yield Table(setting, [_control_row(gpu) for gpu in gpus])
    for paragraph in ([*_shared_remarks(gpus), *map(_lease, result.leases)], result.advice):
        if paragraph:
            yield Text("\n".join(paragraph))
    if result.report:
        yield Text(f"Saved {result.report}. It holds no serial numbers or host names.")


def _validation(validation: Validation, gpu: GpuStatus, bundle: str | None) -> Iterator[Block]:
    parts = list(dict.fromkeys(part for powers in validation.power_w.values() for part in powers))
    rows: list[list[Cell]] = [
        [_LOADS[load], *[f"{powers[part]:.0f} W" if part in powers else None for part in parts]]
        for load, powers in validation.power_w.items()
    ]
    yield Table(["Load", *[Numeric(_title(part)) for part in parts]], rows)
    yield Figures(
        {
            "Source": gpu.source,
            "Updates every": _brief(validation.update_period_s),
            "Power lags by": _brief(validation.lag_s),
            "A read costs": _brief(gpu.read_cost_s),
        }
    )
    yield Section("Checks", [Text("\n".join(f"{each.outcome}: {each.reason}" for each in validation.checks))])
    name = f"{gpu.device} ({gpu.model})" if gpu.model else gpu.device
    if gpu.origin == "simulated":
        name = "the simulated GPU"
    verdicts = {
        "pass": f"{name} can be trusted for {', '.join(map(_title, parts))} power.",
        "fail": f"{name} cannot be trusted, for the reasons marked `fail`.",
        "inconclusive": f"{name} failed no check, but some could not tell.",
    }
    yield Lead(f"Verdict: {verdicts[validation.verdict]}")
    yield Command("To see the recording", f"comppow show {validation.recording}")
    yield Text(
        f"Saved {bundle}, without serial numbers, host names or dates. Please share it with "
        "comppow's maintainers, whatever the verdict: it becomes a test for this model."
    )


def _brief(seconds: float | None) -> str | None:
    """To two figures."""
    return None if seconds is None else format_seconds(float(f"{seconds:.2g}"))


def _vendor(vendor: VendorStatus, *, explain: bool) -> str:
    facts = [counted(vendor.gpus, "GPU") if vendor.gpus else "no GPU"]
    if vendor.driver:
        facts.append(f"driver {vendor.driver}")
    if vendor.library:
        facts.append(vendor.library)
    problem = vendor.problem if explain or vendor.driver else None
    return f"{vendor.vendor.upper()}: {', '.join(facts)}. {problem or ''}".rstrip()


def _sensor_row(gpu: GpuStatus) -> list[Cell]:
    power = ", ".join(f"{part} {watts:.0f} W" for part, watts in gpu.power_w.items() if watts is not None)
    return [
        gpu.device,
        gpu.model,
        gpu.source,
        power or None,
        _brief(gpu.update_period_s),
        _brief(gpu.read_cost_s),
    ]


def _control_row(gpu: GpuStatus) -> list[Cell]:
    row: list[Cell] = [gpu.device]
    for cap in CAPS:
        control = gpu.controls[cap]
        row.append(f"{control.value:g} {caps.unit(cap)}" if control.value else None)
        row.append("{:g} to {:g}".format(*control.range) if control.range else None)
        row.append("yes" if control.settable else "no")
    return row


def _shared_remarks(gpus: Sequence[GpuStatus]) -> list[str]:
    """A node's GPUs mostly share their troubles, so each is told once."""
    devices: dict[str, list[str]] = {}
    for gpu in gpus:
        for remark in _remarks(gpu):
            devices.setdefault(remark, []).append(gpu.device)
    return [f"{_names(specs)}: {remark}" for remark, specs in devices.items()]


def _remarks(gpu: GpuStatus) -> Iterator[str]:
    if gpu.component_counters and gpu.component_counters.trusted:
        witnesses = " and ".join(gpu.component_counters.agree_with)
        yield f"The component counters rise, fit the socket's, and agree with {witnesses}."
    yield from gpu.notes
    if gpu.partition and gpu.partition != "SPX":
        yield f"Partitioned as {gpu.partition}. Power and caps cover all its partitions together."
    if not gpu.visible:
        yield "Not visible to a job started here."
    blocked: dict[str, list[str]] = {}
    for cap in CAPS:
        for obstacle in gpu.controls[cap].obstacles or ():
            blocked.setdefault(obstacle.rstrip("."), []).append(caps.label(cap))
    for obstacle, labels in blocked.items():
        yield f"Cannot set the {' or '.join(labels)}: {obstacle}."


def _names(devices: list[str]) -> str:
    """As --device takes them: `amd:0,1,2`."""
    indices: dict[str, list[str]] = {}
    for device in devices:
        vendor, _, index = device.partition(":")
        indices.setdefault(vendor, []).append(index)
    return " ".join(f"{vendor}:{','.join(each)}".rstrip(":") for vendor, each in indices.items())


def _lease(lease: LeaseStatus) -> str:
    settings = "; ".join(f"GPU {gpu} {setting}" for gpu, setting in lease.settings.items())
    return f"Lease {lease.id}, {'abandoned' if lease.abandoned else 'held'} by {lease.owner}: {settings}."


def _title(component: str) -> str:
    return component if component == signals.TOTAL else component.upper()
