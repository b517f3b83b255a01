"""Naming GPUs in findings and warnings."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from comppow.core.gpu import Gpu
from comppow.core.text import shortened

_MOST_RUNS = 6
_LONGEST_NAME = 48


class GpuNames:
    """Names a recording's GPUs by their IDs, and by their hosts too where it has several."""

    def __init__(self, gpus: Iterable[Gpu]) -> None:
        self._hosts = len({gpu.host for gpu in gpus}) > 1

    def label(self, gpu: Gpu) -> str:
        """`3`, or `node1:3`."""
        return f"{gpu.host}:{gpu.id}" if self._hosts and gpu.host else gpu.id

    def phrase(self, gpus: Iterable[Gpu]) -> str:
        """`GPU 3`, `GPUs 0, 4-7`, or `GPUs n1:0-7, n2:0-7 and 48 more`."""
        runs = list(_runs(gpus))
        shown = [
            shortened(self.label(run[0]), _LONGEST_NAME) + (f"-{run[-1].id}" if len(run) > 1 else "")
            for run in runs[:_MOST_RUNS]
        ]
        more = sum(map(len, runs[_MOST_RUNS:]))
        noun = "GPU" if sum(map(len, runs)) == 1 else "GPUs"
        return f"{noun} {', '.join(shown)}" + (f" and {more:,} more" if more else "")


def _runs(gpus: Iterable[Gpu]) -> Iterator[list[Gpu]]:
    """GPUs of one host with consecutive indices, whose index less their place in the list is the same."""

    def key(placed: tuple[int, Gpu]) -> object:
        place, gpu = placed
        numbered = gpu.id.isdecimal() and len(gpu.id) < 10
        return (gpu.host, int(gpu.id) - place) if numbered else place

    for _, run in groupby(enumerate(gpus), key):
        yield [gpu for _, gpu in run]
