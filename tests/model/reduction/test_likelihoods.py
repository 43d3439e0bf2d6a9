import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.reduction import likelihoods as reduction_rules
from bayes_ppl.model.reduction.likelihoods import reduce_likelihoods
from bayes_ppl.model.reduction.tables import CellSquares
from bayes_ppl.model.view import ModelView
from tests.sampling.zoo import IRREDUCIBLE, REDUCIBLE, build


def reduced(model):
    view = ModelView(model)
    return reduce_likelihoods(view, Parameters(view).probes())[0].get(model["y"])


def fresh_points(model, count=4):
    parameters = Parameters(ModelView(model))
    return parameters.free_values(parameters.jittered(np.random.default_rng(7), count))


@pytest.mark.parametrize("shared", [False, True], ids=["arrays", "pm.Data"])
@pytest.mark.parametrize("name", REDUCIBLE)
def test_a_few_rows_reproduce_the_likelihood(name, shared):

    most_rows, declare = REDUCIBLE[name]
    model = build(declare, shared=shared)
    found, points = reduced(model), fresh_points(model)
    assert StaticEvaluator().size(found.terms) <= most_rows
    differences = found.original(points) - found.density(points)
    np.testing.assert_allclose(differences, differences[0], atol=1e-6)
    assert np.isfinite(differences).all()


@pytest.mark.parametrize("name", IRREDUCIBLE)
def test_rows_that_all_matter_are_left_alone(name):
    assert reduced(build(IRREDUCIBLE[name])) is None


def test_terms_and_offset_give_scipys_log_likelihood():
    model = build(REDUCIBLE["link outside"][1], shared=True)
    found, points = reduced(model), fresh_points(model)
    g, flag = model["g"].get_value(), model["flag"].get_value()
    p = special.expit(points["a"][:, None] + points["s"][:, None] * points["z"][:, g])
    expected = stats.bernoulli.logpmf(flag, p).sum(axis=1)
    np.testing.assert_allclose(found.density(points) + found.offset(points), expected)


def test_data_far_from_zero_keep_their_spread():
    y = 1e9 + np.random.default_rng(0).normal(size=5000)
    group = np.arange(5000) % 2
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu", shape=2)[group], pm.HalfFlat("sigma"), observed=y)
    points = {
        "mu": np.full((3, 2), 1e9) + np.array([[0], [0.01], [-0.02]]),
        "sigma": np.array([1, 0.97, 1.02]),
    }
    expected = stats.norm.logpdf(y, points["mu"][:, :1], points["sigma"][:, None]).sum(axis=1)
    np.testing.assert_allclose(np.diff(reduced(model).density(points)), np.diff(expected), atol=1e-4)


def test_a_wrong_rule_is_caught(monkeypatch):
    family = next(family for family in reduction_rules._RULES if family.name == "poisson")
    right = reduction_rules._RULES[family]
    monkeypatch.setitem(reduction_rules._RULES, family, lambda *arguments: 1.001 * right(*arguments))
    assert reduced(build(REDUCIBLE["exposure"][1])) is None


def test_impossible_values_are_not_hidden_in_a_sum():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, -1, 4, 5])
    assert reduced(model) is None


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(2, 60))
def test_tables_of_parts_add_up_to_the_same_squares(seed, local, cut):
    rng = np.random.default_rng(seed)
    cell, columns = rng.integers(5, size=62), rng.normal(size=(62, 4))
    columns[:, 1] = columns[:, 0]  # Dependent columns must do no harm.
    values = np.column_stack([np.ones(62), columns])
    parts = [CellSquares((cell[rows],), values[rows], local).compressed() for rows in np.s_[:cut, cut:]]
    total = parts[0] + parts[1]
    multipliers = np.where(np.arange(4) < local, rng.normal(size=(5, 4)), rng.normal(size=4))
    squares = ((total.values[:, 1:] * multipliers[total.keys[0]]).sum(axis=1) ** 2).sum()
    assert squares == pytest.approx(((columns * multipliers[cell]).sum(axis=1) ** 2).sum())
    assert total.values[:, 0].sum() == 62
