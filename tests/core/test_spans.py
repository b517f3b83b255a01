import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from comppow.core.spans import union


def spans_of(ticks):
    start = np.array(sorted(ticks), np.int64)
    return union(start, start + 1)


@given(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30)))
def test_spans_without_others_are_the_difference_of_their_moments(ticks, others):
    left = spans_of(ticks).without(spans_of(others))
    assert {tick for start, end in zip(*left, strict=True) for tick in range(start, end)} == ticks - others
