"""Marginal CDFs whose first estimate of error lies just inside the tolerance, against brute-force grids."""

import pytest

from benchmarks import peaks


@pytest.mark.parametrize("seed", [30105, 30185])
def test_a_cdf_meets_the_tolerance_with_room_to_spare(seed):
    assert peaks.judge(seed)["error"] < 5e-7
