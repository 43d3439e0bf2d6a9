import pickle
from functools import partial

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bayes_ppl.errors import InputError
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.model.data.binding import Binder
from bayes_ppl.model.data.copies import count_left_out
from bayes_ppl.model.data.model_data import with_data


def bind(model, table):
    return Binder(model)(table).values


def grouped(labels=("a", "b", "c")):
    """Three rows and three groups, so that lengths cannot tell the axes apart."""
    with pm.Model(coords={"group": labels, "row": ["r1", "r2", "r3"]}) as model:
        g = pm.Data("g", np.array([0, 1, 2]), dims="row")
        y = pm.Data("y", [0.1, 0.2, 0.3], dims="row")
        centre = pm.Data("centre", [0.0, 1.0, 2.0])
        noise = pm.Data("noise", [1.0, 2.0, 3.0])
        mu = pm.Normal("mu", centre, 1, dims="group", initval=np.ones(3))
        pm.Normal("obs", mu[g], noise[g], observed=y, dims="row")
    return model


def regression():
    with pm.Model(coords={"feature": ["age", "dose"]}) as model:
        X = pm.Data("X", np.eye(2), dims=("row", "feature"))
        y = pm.Data("y", [0.0, 1.0])
        pm.Normal("obs", X @ pm.Normal("beta", dims="feature"), pm.Data("sigma", 1.0), observed=y)
    return model


def products(alpha=1):
    with pm.Model(coords={"product": ["A", "B"]}) as model:
        n = pm.Data("n", [3, 100], dims="product")
        good = pm.Data("good", [2, 60], dims="product")
        pm.Binomial("k", n=n, p=pm.Beta("p", alpha, 1, dims="product"), observed=good)
    return model


def two_outcomes():
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 2.0])
        rate = pm.Gamma("rate", 1, 1)
        pm.Poisson("first", rate * x, observed=pm.Data("a", np.array([1, 2])))
        pm.Poisson("second", rate * x, observed=pm.Data("b", [1, 2]))
    return model


def test_new_rows_give_the_density_of_those_rows_and_leave_the_model_alone():
    model = grouped()
    new = with_data(model, pd.DataFrame({" G": ["c", "a"], "Y": [5.0, 6.0], "spare": ["u", "v"]}))
    logp = new.compile_logp(new.observed_RVs, mode="FAST_COMPILE")({"mu": np.array([1.0, 2.0, 3.0])})
    assert_allclose(logp, stats.norm([3, 1], [3, 1]).logpdf([5, 6]).sum())
    assert new.coords["row"] == (0, 1)
    assert_array_equal(new.rvs_to_initial_values[new["mu"]], np.ones(3))
    assert model.coords["row"] == ("r1", "r2", "r3")
    assert_array_equal(model["y"].get_value(), [0.1, 0.2, 0.3])
    assert model.dim_lengths["row"].get_value() == 3


def test_every_data_along_the_rows_is_needed():
    with pytest.raises(InputError, match="lacks 'g'"):
        bind(grouped(), {"y": [1, 2, 3]})
    with pytest.raises(InputError, match="lacks 'y'"):
        bind(regression(), {"X": np.eye(2)})


@pytest.mark.parametrize(
    "mean",
    [
        lambda x, b: b * x,
        lambda x, b: pt.stack([x, x**2], axis=1).sum(axis=1) * b,
        lambda x, b: x.reshape((-1, 1))[:, 0] * b,
        lambda x, b: pt.cumsum(x) * b,
        lambda x, b: x[::-1] * b,
        lambda x, b: pt.dot(pt.stack([x, x]).T, pt.stack([b, b])),
    ],
)
def test_predictors_are_found_behind_any_operation(mean):
    with pm.Model() as model:
        pm.Normal("obs", mean(pm.Data("x", [1.0, 2.0]), pm.Normal("b")), observed=pm.Data("y", [1.0, 2.0]))
    with pytest.raises(InputError, match="lacks 'x'"):
        bind(model, {"y": [3, 4]})
    assert StaticEvaluator().shape(with_data(model, {"x": [1, 2, 3], "y": [4, 5, 6]})["obs"]) == (3,)


@pytest.mark.parametrize(
    ("predictor", "separable"),
    [
        (lambda x: pt.log(x) + pt.ones(x.shape[0]), True),
        (lambda x: x - x.mean(), False),
        (lambda x: x / x.shape[0], False),
        (lambda x: x * pt.arange(x.shape[0]), False),
        (lambda x: x - x[0], False),
        (pt.cumsum, False),
        (pt.special.softmax, False),
    ],
)
def test_rows_that_depend_on_each_other_are_not_separable(predictor, separable):
    with pm.Model() as model:
        mean = predictor(pm.Data("x", [1.0, 2.0])) * pm.Normal("b")
        pm.Normal("obs", mean, observed=pm.Data("y", [1.0, 2.0]))
    assert [axis.is_separable for axis in Binder(model).row_axes] == [separable]


def test_a_plain_array_along_the_rows_is_never_paired_with_new_rows():
    with pm.Model() as model:
        pm.Normal("obs", pm.Normal("b") * np.array([1.0, 2.0]), observed=pm.Data("y", [1.0, 2.0]))
    with pytest.raises(InputError, match=r"plain array .*\[1\. 2\.\]"):
        bind(model, {"y": [3, 4]})


def test_a_bare_array_is_told_what_to_name():
    with pytest.raises(InputError, match=r"mapping such as \{'g': \.\.\., 'y': \.\.\.\}"):
        bind(grouped(), np.ones(3))


@pytest.mark.parametrize("walk", [pm.GaussianRandomWalk, partial(pm.AR, rho=[0.5])])
def test_rows_that_pick_from_a_series_are_separable(walk):
    with pm.Model() as model:
        level = walk("level", sigma=1, init_dist=pm.Normal.dist(), shape=6)
        pm.Normal("obs", level[pm.Data("day", [0, 1])], observed=pm.Data("y", [0.0, 1.0]))
    assert Binder(model).row_axes[0].is_separable


def test_a_model_without_data_containers_says_so():
    with pm.Model() as model:
        pm.Normal("obs", pm.Normal("b"), observed=[1.0])
    with pytest.raises(InputError, match=r"no pm\.Data"):
        bind(model, {"obs": [1]})


@pytest.mark.parametrize(
    ("labels", "cells", "positions"),
    [
        ("abc", pd.Categorical(["c", "b"], ["z", "c", "b"]), [2, 1]),
        ("abc", [2, 1], [2, 1]),
        ("abc", pd.Series(["2", "1"]), [2, 1]),
        ([1, 2, 3], np.array([2, 1]), [1, 0]),
        ([2, 0, 1], [2.0, 1.0], [0, 2]),
        ([30, 10, 20], pd.Series(["10", "20.0"]), [1, 2]),
        (["007", "7", "NA"], ["7", "NA"], [1, 2]),
        (["1", "2", "3"], np.array([2, 1]), [1, 0]),
    ],
)
def test_an_index_column_holds_labels(labels, cells, positions):
    assert_array_equal(bind(grouped(list(labels)), {"g": cells, "y": [1, 2]})["g"], positions)


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        ("abc", ["a", "d"]),
        ("abc", [0, 3]),
        ("abc", [0, -1]),
        ("abc", [0, 0.5]),
        ("abc", ["a", None]),
        ([1, 2, 3], [1, 0]),
    ],
)
def test_an_unknown_label_is_named_by_row_and_column(labels, cells):
    with pytest.raises(InputError, match="Row 1, column 'g'"):
        bind(grouped(list(labels)), pd.DataFrame({"g": cells, "y": [1, 2]}))


def test_categories_are_labels_too():
    with pm.Model(coords={"face": range(1, 7)}) as model:
        pm.Categorical("obs", pm.Dirichlet("p", np.ones(6), dims="face"), observed=pm.Data("roll", [0, 1]))
    assert_array_equal(bind(model, {"roll": [6, 1, 2]})["roll"], [5, 0, 1])


def test_a_computed_index_does_not_wrap_around():
    with pm.Model() as model:
        mean = pm.Normal("mu", shape=2)[pm.Data("g", np.array([1, 2])) - 1]
        pm.Normal("obs", mean, observed=pm.Data("y", [1.0, 2.0]))
    with pytest.raises(InputError, match="Row 1, column 'g'"):
        bind(model, {"g": [1, 0], "y": [1, 2]})


def test_a_matrix_comes_from_a_mapping_or_from_labelled_columns():
    frame = pd.DataFrame({"dose": [1, 2, 3], "Age": [4, 5, 6], "y": [0, 0, 1]})
    expected = [[4, 1], [5, 2], [6, 3]]
    for table in frame, {"X": expected, "y": frame.y}, {"X": frame[["dose", "Age"]], "y": frame.y}:
        assert_array_equal(with_data(regression(), table)["X"].get_value(), expected)
    with pytest.raises(InputError, match="none for 'dose'"):
        bind(regression(), frame[["Age", "y"]])
    with pytest.raises(InputError, match="fixes at 2"):
        bind(regression(), {"X": np.ones((3, 3)), "y": frame.y})
    with pytest.raises(InputError, match="has 2 values but 'y' has 3"):
        bind(regression(), {"X": np.eye(2), "y": frame.y})


def test_a_setting_may_be_replaced_but_not_misspelled():
    rows = {"X": np.eye(2), "y": [1, 2]}
    assert bind(regression(), rows | {"sigma": 3})["sigma"] == 3
    with pytest.raises(InputError, match="Did you mean 'sigma'"):
        bind(regression(), rows | {"sigm": 3})
    with pytest.raises(InputError, match="single number"):
        bind(regression(), rows | {"sigma": [3, 4]})


def test_row_axes_are_independent():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("first", mu, observed=pm.Data("a", [1.0]))
        pm.Normal("second", mu, observed=pm.Data("b", [1.0]))
    new = with_data(model, {"a": [1, 2], "b": [1, 2, 3]})
    assert [StaticEvaluator().shape(rv) for rv in new.observed_RVs] == [(2,), (3,)]
    with pytest.raises(InputError, match="lacks 'b'"):
        bind(model, {"a": [1, 2]})
    assert list(Binder(model)({"a": [1, 2]}, partial=True).values) == ["a"]


def test_rows_that_are_parameters_bring_their_labels():
    new = with_data(products(), {"product": ["X", "Y", "Z"], "n": [1, 2, 3], "good": [0, 1, 2]})
    assert new.coords["product"] == ("X", "Y", "Z")
    assert StaticEvaluator().shape(new["p"]) == (3,)
    unnamed = with_data(products(), {"item": ["X", "Y"], "n": [1, 2], "good": [0, 1]})
    assert unnamed.coords["product"] == (0, 1)
    with pytest.raises(InputError, match="one row for each"):
        bind(products(), {"product": ["X", "X"], "n": [1, 2], "good": [0, 1]})


def test_known_labels_stay_with_their_priors():
    model = products(alpha=[1, 9])
    assert_array_equal(bind(model, {"product": ["B", "A"], "n": [5, 7], "good": [0, 1]})["n"], [7, 5])
    with pytest.raises(InputError, match="'C' is not a label"):
        bind(model, {"product": ["B", "C"], "n": [5, 7], "good": [0, 1]})


@pytest.mark.parametrize(
    ("likelihood", "bad"),
    [
        (lambda **k: pm.Bernoulli("obs", 0.5, **k), 0.9),
        (lambda **k: pm.Bernoulli("obs", 0.5, **k), 2),
        (lambda **k: pm.Poisson("obs", 1, **k), -1),
        (lambda **k: pm.Poisson("obs", 1, **k), 1.9),
        (lambda **k: pm.ZeroInflatedPoisson("obs", 0.5, 1, **k), -1),
        (lambda **k: pm.Geometric("obs", 0.5, **k), 0),
        (lambda **k: pm.Binomial("obs", 3, 0.5, **k), 5),
        (lambda **k: pm.Categorical("obs", [0.5, 0.5], **k), 2),
        (lambda **k: pm.Exponential("obs", 1, **k), -0.1),
        (lambda **k: pm.Beta("obs", 1, 1, **k), 1.1),
        (lambda **k: pm.Normal("obs", **k), np.inf),
        (lambda **k: pm.Normal("obs", **k), "n/k"),
        (lambda observed: pm.Normal("obs", observed=pt.log(observed)), -1),
    ],
)
def test_impossible_outcomes_are_errors(likelihood, bad):
    with pm.Model() as model:
        likelihood(observed=pm.Data("y", [1.0]))
    with pytest.raises(InputError, match="Row 11, column 'y'"):
        bind(model, pd.DataFrame({"y": [1, bad]}, index=[10, 11]))


@pytest.mark.parametrize("bad", [1.5, 2**31])
def test_integer_data_is_never_truncated(bad):
    with pm.Model() as model:
        pm.Normal("obs", pm.Normal("mu"), observed=pm.Data("y", np.array([1])))
    with pytest.raises(InputError, match="Row 0, column 'y'"):
        bind(model, {"y": [bad]})


def test_multinomial_counts_must_add_up():
    with pm.Model() as model:
        pm.Multinomial("obs", 3, pm.Dirichlet("p", [1, 1]), observed=pm.Data("y", [[1, 2]]))
    assert Binder(model).row_axes[0].is_separable
    with pytest.raises(InputError, match=r"Row 1.*add up to 4, not 3"):
        bind(model, {"y": [[3, 0], [2, 2]]})


def test_rows_without_an_outcome_are_dropped_and_counted():
    new = with_data(grouped(), pd.DataFrame({"g": ["a", None, "c", "b"], "y": [1, None, 3, None]}))
    assert_array_equal(new["g"].get_value(), [0, 2])
    assert new.coords["row"] == (0, 2)
    assert count_left_out(new) == 2


def test_a_gap_in_one_outcome_keeps_the_other():
    new = with_data(two_outcomes(), {"x": [1, 2, 3], "a": [4, None, None], "b": [None, 5, None]})
    logp = new.compile_logp(new.observed_RVs, mode="FAST_COMPILE")({"rate_log__": 0.0})
    assert_allclose(logp, stats.poisson([1, 2]).logpmf([4, 5]).sum())
    assert len(new.free_RVs) == 1
    assert count_left_out(new) == 4


def test_a_parameter_stays_when_its_outcome_is_missing():
    new = with_data(products(), {"n": [3, 4], "good": [None, 1]})
    assert StaticEvaluator().shape(new["p"]) == (2,)
    assert StaticEvaluator().shape(new["k"]) == (1,)


def test_a_gap_that_other_rows_depend_on_is_refused():
    with pm.Model() as model:
        y = pm.Data("y", [1.0, 2.0])
        pm.Normal("obs", pm.Normal("mu", y.mean()), observed=y)
    with pytest.raises(InputError, match="cannot be left out"):
        with_data(model, {"y": [1, None]})


def test_a_binder_can_be_sent_to_a_worker():
    binder = pickle.loads(cloudpickle.dumps(Binder(products())))
    with pytest.raises(InputError, match="the most is 3"):
        binder({"n": [3, 4], "good": [5, 1]})


def test_labels_may_be_in_the_index():
    rows = pd.DataFrame({"n": [5, 7], "good": [0, 1]}, index=["B", "A"])
    for table in rows, rows.rename_axis("Product"), dict(rows):
        assert_array_equal(bind(products(), table)["n"], [7, 5])
    assert_array_equal(bind(grouped(), pd.DataFrame({"g": ["c"], "y": [1]}).set_index("g"))["g"], [2])
    with pytest.raises(InputError, match="another order"):
        bind(products(), {"n": rows["n"], "good": rows["good"][::-1]})


def test_a_single_record_is_one_row():
    assert_array_equal(bind(grouped(), {"g": "b", "y": 2.5})["y"], [2.5])
