import pytest

from comppow.core.intervals import half_width_of_mean, student_t


@pytest.mark.parametrize(
    ("freedom", "confidence", "tabled"), [(1, 0.95, 12.706), (10, 0.95, 2.228), (5, 0.99, 4.032)]
)
def test_students_t_is_that_of_the_tables(freedom, confidence, tabled):
    assert student_t(freedom, confidence) == pytest.approx(tabled, abs=1e-3)


def test_three_values_with_a_deviation_of_one():
    assert half_width_of_mean([9, 10, 11]) == pytest.approx(4.303 / 3**0.5, abs=1e-3)
