"""A canary: compiled anew on each run, so that no cached kernel hides a change in Numba or llvmlite."""

import numpy as np
from numba import njit
from numpy.testing import assert_array_equal

from bayes_ppl.networks.elimination import kernels
from bayes_ppl.networks.elimination.numba_internals import LANES, inlined, load, multiply_add, save, spread


def test_the_vector_type_and_the_private_compiler_options_still_work():
    @inlined
    def triple_and_add(rows):
        save(rows, 2, multiply_add(spread(3.0), load(rows, 0), load(rows, 1)))

    options = {name: value for name, value in kernels.run_singly.targetoptions.items() if name != "nopython"}
    rows = np.arange(3.0 * LANES)
    njit(**options)(lambda rows: triple_and_add(rows))(rows)
    assert_array_equal(rows[2 * LANES :], 3 * rows[:LANES] + rows[LANES : 2 * LANES])
