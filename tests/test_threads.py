import threading
import time

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py

import bayes_ppl as bp
from bayes_ppl.threads import on_threads


def test_results_keep_their_order_and_the_callers_handling_of_errors():
    with np.errstate(divide="raise"):
        results = on_threads(lambda x: 12 / np.array(x), [4, 3, 2, 1, 0, 6], workers=3)
        assert [next(results) for _ in range(4)] == [3, 4, 6, 12]
        with pytest.raises(FloatingPointError):
            next(results)


def test_items_are_taken_only_as_needed():
    items = iter(range(1000))
    assert next(on_threads(abs, items, workers=2)) == 0
    assert next(items) < 10


def test_work_on_a_thread_stays_there():
    def stays(_):
        return set(on_threads(lambda _: threading.get_ident(), range(4), workers=2)) == {
            threading.get_ident()
        }

    assert all(on_threads(stays, range(4), workers=2))


def test_an_operation_of_the_users_own_never_runs_twice_at_once():
    scratch = np.zeros(3000)

    @wrap_py([pt.dscalar], [pt.dvector])
    def filled(mean):
        scratch[:] = mean
        time.sleep(1e-5)
        return scratch.copy()

    y = np.random.default_rng(0).normal(size=3000)
    with pm.Model():
        pm.Potential("y", -((y - filled(pm.Normal("mean"))) ** 2) / 2)
        posterior = bp.reference(random_seed=1, ess=1000, method="importance sampling")
    assert posterior["mean"].mean() == pytest.approx(y.sum() / 3001, abs=0.002)
    assert posterior["mean"].std() == pytest.approx(3001**-0.5, rel=0.1)
