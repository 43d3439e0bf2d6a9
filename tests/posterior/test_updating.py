import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from bayes_ppl.posterior import updating
from models import product_reviews
from tests.posterior import declarations as declare
from tests.posterior.declarations import assert_same, table


def beta_parameters(posterior):
    return dict(
        zip(posterior.labels("p"), zip(posterior["p"].alpha, posterior["p"].beta, strict=True), strict=True)
    )


@pytest.mark.parametrize("most_kept", [0, 100])
@pytest.mark.parametrize("declaration", declare.WITH_STATISTICS + declare.WITHOUT_STATISTICS)
def test_updating_in_steps_equals_one_fit(declaration, most_kept, monkeypatch):
    monkeypatch.setattr(updating, "MOST_KEPT_ROWS", most_kept)
    model, rows = declaration(), table().sample(frac=1, random_state=0)
    posterior = bp.exact(model, data=rows[:20]).update(rows[20:21]).update(rows[21:])
    assert_same(posterior, bp.exact(model, data=rows))
    assert posterior.has_rows == (most_kept > 0 or declaration in declare.WITHOUT_STATISTICS)


def test_rows_and_chunks_can_alternate_and_gaps_add_up():
    model, rows = declare.rates(), table()
    rows.loc[[1, 15, 25, 45], "k"] = np.nan
    first = bp.exact(model, data=rows[:10]).update(rows[10:20])
    posterior = first.update([rows[20:30], rows[30:40]]).update(rows[40:])
    assert_same(posterior, bp.exact(model, data=rows))
    assert (first.n_missing, posterior.n_missing) == (2, 4)


def test_leave_one_out_sees_the_added_rows():
    model, rows = declare.rates(), table()
    updated = bp.exact(model, data=rows[:20]).update(rows[20:])
    assert_allclose(updated.loo().elpd, bp.exact(model, data=rows).loo().elpd)


def test_a_later_set_data_does_not_change_what_was_fitted():
    with pm.Model() as model:
        pm.Bernoulli("obs", pm.Beta("p", 1, 1), observed=pm.Data("y", [1, 1]))
        posterior = bp.exact()
        pm.set_data({"y": [0, 0, 0]})
    assert posterior.update({"y": [0]})["p"].params == {"alpha": 3, "beta": 2}
    assert model["y"].get_value().tolist() == [0, 0, 0]


def test_the_users_array_may_be_reused():
    rows = {"y": np.ones(2)}
    posterior = bp.exact(declare.with_plain_data(), data=rows)
    rows["y"][:] = 4
    assert_allclose(posterior.update(rows)["mu"].mean(), (2 + 8 + 9) / 7)


def test_a_known_label_adds_to_its_parameter_and_a_new_one_brings_another():
    posterior = bp.exact(product_reviews.model)
    in_order = posterior.update({"good": [1, 2], "bad": [0, 4]})
    assert beta_parameters(in_order) == {"p[A]": (4, 2), "p[B]": (63, 45)}
    only_one = in_order.update({"product": ["B"], "good": [7], "bad": [5]})
    assert beta_parameters(only_one) == {"p[A]": (4, 2), "p[B]": (70, 50)}
    assert only_one.n_missing == 0
    mixed = posterior.update(pd.DataFrame({"product": ["C", "A"], "good": [9, 1], "bad": [8, 1]}))
    assert beta_parameters(mixed) == {"p[A]": (4, 3), "p[B]": (61, 41), "p[C]": (10, 9)}
    with pytest.raises(InputError, match="'C' is not a label"):
        in_order.update({"product": ["C"], "good": [1], "bad": [1]})
    with pytest.raises(InputError, match="column of labels"):
        posterior.update({"good": [1], "bad": [1]})


def test_new_groups_join_a_hierarchy():
    with pm.Model() as model:
        y = pm.Data("y", [28.0, 8.0, -3.0], dims="school")
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), dims="school")
        pm.Normal("obs", theta, pm.Data("se", [15.0, 10.0, 16.0], dims="school"), observed=y)
    whole = bp.exact(model, data={"y": [28, 8, -3, 7, -1, 1], "se": [15, 10, 16, 11, 9, 11]})
    assert_same(bp.exact(model).update({"y": [7, -1, 1], "se": [11, 9, 11]}), whole)


def test_a_single_observation_is_repeated():
    with pm.Model():
        pm.Binomial("obs", pm.Data("n", 10), pm.Beta("p", 1, 1), observed=pm.Data("k", 7))
        counts = pm.Data("counts", [1, 2, 3])
        pm.Multinomial("faces", counts.sum(), pm.Dirichlet("q", np.ones(3)), observed=counts)
        posterior = bp.exact().update({"k": 1, "n": 5, "counts": [5, 0, 0]})
    assert posterior["p"].params == {"alpha": 9, "beta": 8}
    assert_allclose(posterior["q"].a, [7, 3, 4])


def test_a_new_setting_leaves_earlier_rows_alone():
    with pm.Model():
        mu = pm.Normal("mu", pm.Data("centre", 0.0))
        pm.Normal("obs", mu, pm.Data("sigma", 1.0), observed=pm.Data("y", [1.0]))
        posterior = bp.exact()
    assert_allclose(posterior.update({"y": [2.0], "sigma": 0.5})["mu"].mean(), (1 + 2 * 4) / (1 + 1 + 4))
    with pytest.raises(InputError, match="part of a prior"):
        posterior.update({"y": [2.0], "centre": 5})


@pytest.mark.parametrize("most_kept", [0, 100])
def test_one_of_two_row_axes_can_grow_alone(most_kept, monkeypatch):
    monkeypatch.setattr(updating, "MOST_KEPT_ROWS", most_kept)
    with pm.Model():
        rate = pm.Gamma("rate", 1, 1)
        pm.Poisson("first", rate, observed=pm.Data("a", [1, 2]))
        pm.Poisson("second", rate, observed=pm.Data("b", [3]))
        assert bp.exact().update({"b": [4, 5]})["rate"].params == {"alpha": 16, "beta": 6}


def test_rows_in_a_potential_are_kept(tmp_path):
    with pm.Model():
        y = pm.Data("y", [1.0], dims="row")
        pm.Potential("likelihood", pm.logp(pm.Normal.dist(pm.Normal("mu")), y).sum())
        bp.exact().update({"y": [2, 3]}).save(tmp_path / "posterior.nc")
        assert_allclose(bp.load(tmp_path / "posterior.nc")["mu"].mean(), 6 / 4)


@pytest.mark.parametrize("own_slopes", [False, True])
@pytest.mark.parametrize("is_tied", [False, True])
def test_more_columns_of_a_matrix_are_added_only_if_independent(own_slopes, is_tied):
    values = np.random.default_rng(0).normal(size=(2, 10))
    with pm.Model(coords={"series": ["a", "b"]} if own_slopes else None) as model:
        y = pm.Data("y", values[:, :5], dims=("series", "time") if own_slopes else None)
        slope = pm.Normal("slope", dims="series")[:, None] if own_slopes else pm.Normal("slope")
        trend = pm.math.ones_like(y).cumsum(axis=1) if is_tied else 1
        pm.Normal("obs", slope * trend, 1, observed=y)
    first, parts = bp.exact(model), [{"y": values[:, 5:7]}, {"y": values[:, 7:]}]
    routes = [lambda: first.update(parts[0]).update(parts[1])]
    if own_slopes:
        routes += [lambda: first.update({"y": values[:, 5:]})]
    else:
        routes += [lambda: first.update(parts), lambda: bp.exact(model, data=[{"y": values[:, :5]}, *parts])]
    for route in routes:
        if is_tied:
            with pytest.raises(InputError, match="combines values"):
                route()
        else:
            assert_allclose(route()["slope"].mean(), values.sum(1) / 11 if own_slopes else values.sum() / 21)
