"""Marginals whose first estimate of error lies just inside the tolerance, against brute-force grids."""

import pytest

from benchmarks import peaks


@pytest.mark.parametrize("seed", [30105, 30185, 40011])
def test_a_marginal_meets_the_tolerance_with_room_to_spare(seed):
    assert peaks.judge(seed)["error"] < 5e-7
