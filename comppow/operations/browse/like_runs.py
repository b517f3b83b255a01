"""Stored runs of the same command on the same hardware."""

from comppow.analysis.coverage import WHOLE, least_covered
from comppow.core import signals
from comppow.core.results.recording import RecordingSummary
from comppow.core.setting import Setting
from comppow.store.item import Item
from comppow.store.recordings import read_recording
from comppow.store.results import get_result
from comppow.store.store import Store


def runs_like(store: Store, run: Item, setting: Setting | None) -> list[Item]:
    """Whole runs of `run`'s command under one setting, newest first."""
    return [
        item
        for item in (store.items("recording") if run.meta.command else ())
        if (item.meta.command, item.meta.origin, item.meta.setting)
        == (run.meta.command, run.meta.origin, setting)
        and _hardware(item) == _hardware(run)
        and is_whole(item)
        and not _was_steered(item)
    ]


def is_whole(item: Item) -> bool:
    """Whether a recording is of a job that ran to its end and succeeded, with its energy known."""
    succeeded = get_result(item, RecordingSummary).exit_status == 0
    return succeeded and not item.meta.partial and all(cost_of(item)) and not holed_coverage(item)


def cost_of(item: Item) -> tuple[float, float]:
    """A recording's joules and seconds; zero where unknown."""
    summary = get_result(item, RecordingSummary)
    return summary.total_j or 0.0, summary.duration_s or 0.0


def holed_coverage(item: Item) -> float | None:
    """The share of the time that was read, where holes leave a recording's energy short of its run's. Else None.

    A tool that meters chosen windows, as Zeus does, leaves out the time between them on purpose.
    """
    covered = least_covered(get_result(item, RecordingSummary).gpus)
    if covered >= WHOLE:
        return None
    logs = (track.samples for track in read_recording(item).tracks if track.samples is not None)
    return None if all(signals.UNMEASURED in log for log in logs) else covered


def _hardware(item: Item) -> list[tuple[str | None, str | None]]:
    return [(gpu.model, gpu.driver) for gpu in item.meta.devices]


def _was_steered(item: Item) -> bool:
    """Sweeps, the tuner and stage clocks change caps as they record, and mark when."""
    return "marks" in item.tables and "clock_mhz" in item.table("marks")
