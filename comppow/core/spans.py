"""Sets of time spans, as two arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comppow.core.units import NS_PER_S


class Spans(NamedTuple):
    """Spans that are in order and do not overlap."""

    start_ns: NDArray[np.int64]
    end_ns: NDArray[np.int64]

    @property
    def total_ns(self) -> int:
        return int((self.end_ns - self.start_ns).sum())

    @property
    def total_s(self) -> float:
        return self.total_ns / NS_PER_S

    def within_ns(self, start_ns: NDArray[np.int64], end_ns: NDArray[np.int64]) -> NDArray[np.int64]:
        """How much of each window the spans cover."""
        if not len(self.start_ns):
            return np.zeros_like(end_ns - start_ns)
        return self._before_ns(end_ns) - self._before_ns(start_ns)

    def _before_ns(self, moments_ns: NDArray[np.int64]) -> NDArray[np.int64]:
        begun = np.searchsorted(self.start_ns, moments_ns, "right")
        whole_ns = np.append(0, np.cumsum(self.end_ns - self.start_ns))[begun]
        to_come_ns = np.where(begun > 0, np.append(0, self.end_ns)[begun] - moments_ns, 0)
        return np.asarray(whole_ns - np.maximum(to_come_ns, 0), np.int64)

    def gaps(self) -> "Spans":
        """The time between the spans."""
        return Spans(self.end_ns[:-1], self.start_ns[1:])

    def without(self, others: "Spans") -> "Spans":
        """The time that these spans cover and the others do not."""
        edges_ns = in_order(*self, *others) if len(self.start_ns) else self.start_ns
        start_ns, end_ns = edges_ns[:-1], edges_ns[1:]
        kept = self.within_ns(start_ns, end_ns) > others.within_ns(start_ns, end_ns)
        return union(start_ns[kept], end_ns[kept])


def union(start_ns: NDArray[np.int64], end_ns: NDArray[np.int64]) -> Spans:
    """The time that at least one of the spans covers."""
    if not len(start_ns):
        return Spans(start_ns, end_ns)
    if (start_ns[1:] < start_ns[:-1]).any():
        order = np.argsort(start_ns, kind="stable")
        start_ns, end_ns = start_ns[order], end_ns[order]
    reach = np.maximum.accumulate(end_ns)
    breaks = start_ns[1:] > reach[:-1]
    return Spans(start_ns[np.append(True, breaks)], reach[np.append(breaks, True)])


def in_order(*arrays: NDArray[np.int64]) -> NDArray[np.int64]:
    """The distinct values of all the arrays. `np.unique` hashes integers, which is many times slower."""
    values = np.sort(np.concatenate(arrays), kind="stable")
    distinct: NDArray[np.int64] = values[np.append(True, values[1:] != values[:-1])]
    return distinct
