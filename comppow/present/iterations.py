"""A recording's iterations, by GPU."""

from collections.abc import Iterator

from comppow.core.results.iterations import GpuIterations, LearnedAffinity, RecordingIterations
from comppow.core.signals import TOTAL
from comppow.core.units import format_joules, format_seconds
from comppow.present.blocks import Block, Cell, Lead, Numeric, Table, Text


def present(result: RecordingIterations) -> Iterator[Block]:
    """A row for each GPU, or how to make iterations show."""
    yield Lead(f"Iterations of recording {result.recording_id}: {result.origin}")
    if any(gpu.iterations for gpu in result.gpus):
        several_hosts = len({gpu.host for gpu in result.gpus}) > 1
        numbers = map(Numeric, ("Iterations", "Period", "Shortest", "Longest", "Energy each"))
        rows = [_row(gpu, several_hosts) for gpu in result.gpus]
        yield Table(["GPU", "Found in", *numbers, "Affinity"], rows)
        return
    yield Text("Nothing repeats in its marks, kernels or power.")
    updates_s = [gpu.update_period_s for gpu in result.gpus if gpu.update_period_s]
    if updates_s:
        yield Text(
            f"Its sensor updates every {format_seconds(min(updates_s))}; an iteration must span three."
        )
    yield Text("`comppow record --trace -- COMMAND`, or a mark in each step, shows shorter ones.")


def _row(gpu: GpuIterations, several_hosts: bool) -> list[Cell]:
    times_s = (gpu.period_s, min(gpu.time_s, default=None), max(gpu.time_s, default=None))
    return [
        f"{gpu.host}:{gpu.gpu}" if several_hosts else gpu.gpu,
        gpu.source,
        gpu.iterations,
        *map(format_seconds, times_s),
        format_joules((gpu.mean_energy_j or {}).get(TOTAL)),
        _affinity(gpu.affinity) if gpu.affinity else None,
    ]


def _affinity(affinity: LearnedAffinity) -> str:
    share = affinity.shares[affinity.component]
    return f"{affinity.component.upper()} ({share:.0%}), known by iteration {affinity.learned_after}"
