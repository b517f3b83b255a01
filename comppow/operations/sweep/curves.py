"""The workloads of several stored sweeps, for commands that combine them."""

from collections.abc import Sequence
from itertools import combinations

from comppow.allocate.job_prediction import Curve
from comppow.allocate.subjects import subjects
from comppow.core.errors import InputError
from comppow.core.gpu_model import same_model
from comppow.store.item import Item
from comppow.store.sweeps import read_sweep


def curves_in(sweeps: Sequence[Item]) -> dict[str, Curve]:
    """Each workload's curve, in the order swept. Of a workload that was swept twice, the later sweep stands."""
    swept = [subject for sweep in sweeps for subject in subjects(read_sweep(sweep))]
    models = {subject.device for subject in swept if subject.device}
    if not all(same_model(*pair) for pair in combinations(models, 2)):
        raise InputError(
            f"The sweeps are of {' and '.join(sorted(models))}. Give sweeps of one model of GPU."
        )
    unusable = [subject.workload for subject in swept if not subject.readings]
    if unusable:
        raise InputError(f"{unusable[0]} has no row with a positive time and energy. Sweep it again.")
    return {subject.workload: Curve(subject) for subject in swept}
