"""The workloads of several stored sweeps, for commands that combine them."""

from collections.abc import Sequence

from comppow.allocate.job_prediction import Curve
from comppow.allocate.subjects import subjects
from comppow.core.errors import InputError
from comppow.store.item import Item
from comppow.store.sweeps import read_sweep


def curves_in(sweeps: Sequence[Item]) -> dict[str, Curve]:
    """By workload, in the order swept. Of a workload that was swept twice, the later sweep stands."""
    swept = [subject for sweep in sweeps for subject in subjects(read_sweep(sweep))]
    if len(models := {subject.device for subject in swept if subject.device}) > 1:
        raise InputError(
            f"The sweeps are of {' and '.join(sorted(models))}. Give sweeps of one model of GPU."
        )
    if unusable := [subject.workload for subject in swept if not subject.readings]:
        raise InputError(f"{unusable[0]} has no row with a positive time and energy. Sweep it again.")
    return {subject.workload: Curve(subject) for subject in swept}
