"""A profile: its kernels, its classes of time, and how the sensor behaved."""

from collections.abc import Iterator, Sequence

from comppow.core.profile import ClassProfile, KernelProfile, SensorFit
from comppow.core.results.profile import ProfileSummary
from comppow.core.signals import TOTAL
from comppow.core.text import counted, shortened
from comppow.core.units import format_joules, format_seconds, format_watts
from comppow.present.blocks import Block, Cell, Figures, Lead, Note, Numeric, Section, Table, Text
from comppow.present.jostling import trade

_SHOWN_KERNELS = 15
_SHOWN_REASONS = 3
_NAME_LENGTH = 60

_Stitched = KernelProfile | ClassProfile


def present(result: ProfileSummary) -> Iterator[Block]:
    """One kernel in full, or the kernels that take most time and then the classes."""
    if len(result.kernels) == 1:
        yield from kernel_figures(result, result.kernels[0])
        yield from components(result.kernels[0])
    else:
        yield resolved_count(result)
        shown = sorted(result.kernels, key=lambda each: -each.executions * each.duration_s)[:_SHOWN_KERNELS]
        yield kernel_table(shown)
        if len(result.kernels) > len(shown):
            yield Note(f"These {len(shown)} take most time, and --json has all.")
        yield from _reasons(shown)
        yield from classes(result.classes)
    yield from remarks(result)


def resolved_count(result: ProfileSummary) -> Lead:
    """How many kernels have a power, and how much of the kernels' time they take."""
    resolved = [each for each in result.kernels if each.resolved]
    count = f"{len(resolved):,} of {counted(len(result.kernels), 'kernel')} resolved"
    if len(resolved) in (0, len(result.kernels)):
        return Lead(f"{count}.")
    resolved_s, all_s = (
        sum(each.executions * each.duration_s for each in some) for some in (resolved, result.kernels)
    )
    return Lead(f"{count}, with {resolved_s / all_s:.0%} of their time.")


def kernel_figures(result: ProfileSummary, kernel: KernelProfile) -> Iterator[Block]:
    """One kernel's power, time and energy, with what they rest on."""
    basis = counted(kernel.executions, "execution")
    if result.runs:
        basis = f"{counted(kernel.executions, 'steady execution')} in {counted(result.runs, 'run')}"
    yield Text(f"{shortened(kernel.name, _NAME_LENGTH)} on GPU {_gpu(kernel)}, from {basis}.")
    if not kernel.resolved:
        yield Lead(f"Unresolved. {kernel.reason}")
    figures: dict[str, str | None] = {}
    if kernel.power_w and kernel.interval_w and kernel.energy_j:
        lead = next(iter(kernel.power_w))
        figures["Power" if lead == TOTAL else f"{_label(lead)} power"] = format_watts(kernel.power_w[lead])
        figures["95% interval"] = _interval(kernel.interval_w[lead])
        figures["Energy per execution"] = format_joules(kernel.energy_j[lead])
        if kernel.sse_power_w and kernel.sse_power_w != kernel.power_w:
            figures["Before power settles"] = format_watts(kernel.sse_power_w.get(lead))
    figures["Duration"] = format_seconds(kernel.duration_s)
    figures["Time resolution"] = format_seconds(kernel.resolution_s)
    figures["Power limit"] = format_watts(kernel.power_limit_w)
    if kernel.clock_mhz:
        figures["Clock"] = f"{kernel.clock_mhz:,.0f} MHz"
    if kernel.flops:
        figures["Arithmetic"] = f"{kernel.flops / kernel.duration_s / 1e12:,.4g} TFLOP/s"
    if kernel.flops and kernel.memory_bytes:
        basis = "theoretical" if kernel.bytes_origin == "theoretical" else "counted"
        figures[f"FLOP per byte ({basis})"] = f"{kernel.flops / kernel.memory_bytes:,.0f}"
    yield Figures(figures)
    for part in kernel.parts:
        yield Text(f"{part.name} ends after {format_seconds(part.end_s)}.")
    if kernel.resolved and kernel.sse_power_w == kernel.power_w:
        yield Note("Power settles within the warm-ups.")


def components(kernel: KernelProfile) -> Iterator[Block]:
    """A resolved kernel's power by component, apart from the one that `kernel_figures` gives."""
    if not (kernel.power_w and kernel.interval_w and kernel.energy_j):
        return
    names = list(kernel.power_w)
    if names == [TOTAL]:
        yield Note("This sensor gives no split into components.")
    if len(names) == 1:
        return
    columns: list[str | Numeric] = ["Component", Numeric("Power"), Numeric("95% interval")]
    columns += [Numeric("Energy per execution"), "Origin"]
    early_w = kernel.sse_power_w if kernel.sse_power_w != kernel.power_w else None
    if early_w:
        columns.append(Numeric("Before power settles"))
    rows = []
    for name in names[1:]:
        row = [_label(name), format_watts(kernel.power_w[name]), _interval(kernel.interval_w[name])]
        row += [format_joules(kernel.energy_j[name]), kernel.origin[name]]
        if early_w:
            row.append(format_watts(early_w.get(name)))
        rows.append(row)
    yield Section("Components", [Table(columns, rows)])


def kernel_table(kernels: Sequence[KernelProfile]) -> Table:
    """A row for each kernel, in the order given."""
    names = _component_names(kernels)
    rows = [
        [
            shortened(each.name, _NAME_LENGTH),
            _gpu(each),
            f"{each.executions:,}",
            format_seconds(each.duration_s),
            *_cells(each, names),
        ]
        for each in kernels
    ]
    return Table(
        ["Kernel", "GPU", Numeric("Executions"), Numeric("Each takes"), *_titles(names, "Energy each")], rows
    )


def classes(found: Sequence[ClassProfile]) -> Iterator[Block]:
    """Power and energy by what was running, and why any are unresolved."""
    yield _totals("Class", found)
    yield from _reasons(found)


def _totals(title: str, found: Sequence[ClassProfile]) -> Table:
    names = _component_names(found)
    rows = [
        [shortened(each.name, _NAME_LENGTH), _gpu(each), format_seconds(each.time_s), *_cells(each, names)]
        for each in found
    ]
    return Table([title, "GPU", Numeric("Time"), *_titles(names, "Energy")], rows)


def remarks(result: ProfileSummary) -> Iterator[Block]:
    """Families of kernels, power between a lone kernel's executions, jostling, assumptions and the sensor."""
    if result.families:
        longest = sorted(result.families, key=lambda each: -each.time_s)[:_SHOWN_KERNELS]
        yield Section("Like kernels together", [_totals("Names", longest)])
    if len(result.kernels) == 1:
        for gaps in (each for each in result.classes if each.name == "idle" and each.resolved):
            power, interval, _, origin = _cells(gaps, list(gaps.power_w or ())[:1])
            yield Text(f"Between executions: {power} ({interval}, {origin}).")
    if result.jostling and result.jostling.present:
        yield Text(trade(result.jostling))
    stitched: list[_Stitched] = [*result.kernels, *result.classes, *result.families]
    for assumption in dict.fromkeys(text for each in stitched for text in each.assumptions):
        yield Text(assumption)
    if result.sensors and any(each.resolved for each in stitched):
        yield Note(_sensor(result.sensors[0]))


def _reasons(stitched: Sequence[_Stitched]) -> Iterator[Block]:
    first_with: dict[str, str] = {}
    for each in stitched:
        if each.reason:
            first_with.setdefault(each.reason, each.name)
    for reason, name in list(first_with.items())[:_SHOWN_REASONS]:
        yield Note(f"{shortened(name, _NAME_LENGTH)}: {reason}")


def _component_names(stitched: Sequence[_Stitched]) -> list[str]:
    """Those that any row has, the leading one first."""
    return list(dict.fromkeys(name for each in stitched for name in each.power_w or ())) or [TOTAL]


def _titles(names: Sequence[str], energy: str) -> list[str | Numeric]:
    lead, *others = names
    titles = ["Power" if lead == TOTAL else _label(lead), "95% interval", *map(_label, others), energy]
    return [*map(Numeric, titles), "Origin"]


def _cells(stitched: _Stitched, names: Sequence[str]) -> list[Cell]:
    if not (stitched.power_w and stitched.interval_w and stitched.energy_j):
        return [*[None] * (2 + len(names)), "unresolved"]
    lead, *others = names
    return [
        format_watts(stitched.power_w.get(lead)),
        _interval(stitched.interval_w[lead]) if lead in stitched.interval_w else None,
        *(format_watts(stitched.power_w.get(name)) for name in others),
        format_joules(stitched.energy_j.get(lead)),
        stitched.origin[next(iter(stitched.power_w))],
    ]


def _sensor(sensor: SensorFit) -> str:
    every = f"updated every {format_seconds(round(sensor.update_period_s, 5))}"
    if sensor.kind == "counter":
        return f"Sensor: an energy counter, {every}; fitted clock offset {format_seconds(round(sensor.delay_s, 6))}."
    window, lag, delay = (
        format_seconds(round(each, 4)) for each in (sensor.window_s, sensor.lag_s, sensor.delay_s)
    )
    return (
        f"Sensor: an average, {every}; best fit: window {window}, lag {lag}, delay {delay}. "
        "Its own gain error is not in the intervals."
    )


def _label(component: str) -> str:
    return component.upper()


def _interval(bounds_w: tuple[float, float]) -> str:
    return f"{bounds_w[0]:,.1f} to {bounds_w[1]:,.1f} W"


def _gpu(stitched: _Stitched) -> str:
    return f"{stitched.host}:{stitched.gpu}" if stitched.host else stitched.gpu
