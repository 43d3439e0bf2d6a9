"""The verdict where there is no reference."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from benchmarks import verdict_cases
from benchmarks.verdict_cases import against_gradient, first_changed, funnel, normals, ridges
from tests.checking.cases import normal_chains


def outcomes(run, count=3):
    rng = np.random.default_rng(7)
    return {(result.verdict, result.method) for result in (run(rng) for _ in range(count))}


@pytest.mark.parametrize("case", [funnel, verdict_cases.cut_off, lambda: ridges(slow=True, gradient=True)])
def test_right_draws_are_inconclusive(case):
    assert outcomes(case()) == {("inconclusive", "gradient tests")}


@pytest.mark.parametrize(
    ("case", "statistic"),
    [
        (lambda: normals(10, distort=first_changed(shift=0.2), gradient=True), "mean"),
        (lambda: normals(10, distort=first_changed(scale=0.88), gradient=True), "spread"),
        (lambda: ridges(shift=0.25, axis=0, gradient=True), "combined mean"),
        (lambda: ridges(mean_field=True, gradient=True), "dependence"),
        (lambda: funnel(0.15), "tail"),
    ],
)
def test_wrong_draws_disagree(case, statistic):
    result = case()(np.random.default_rng(7))
    assert result.verdict == "disagree"
    assert statistic in {*result.table["statistic"], result.statistic}


def test_what_held_is_said_and_the_draws_are_still_summarised():
    with pm.Model() as model:
        pm.Dirichlet("p", [2.0, 3, 4])
        pm.Normal("x", pm.Bernoulli("k", 0.3))
        pm.VonMises("angle", 3, 1)
    rng = np.random.default_rng(0)
    k = rng.binomial(1, 0.3, (4, 500))
    draws = {
        "p": rng.dirichlet([2, 3, 4], (4, 500)),
        "k": k,
        "x": rng.normal(k),
        "angle": rng.vonmises(3, 1, (4, 500)),
    }
    check = against_gradient(model)
    result = check(draws)
    assert (result.verdict, result.posterior, result.remedies) == ("inconclusive", None, [])
    assert "fit the model's gradient" in result.reason
    assert bp.summary(result).loc["x", "mean"] == pytest.approx(draws["x"].mean())
    assert len(result.plot().axes) == 6
    assert check(draws | {"x": draws["x"][::-1]}).verdict == "disagree"
    assert check(draws | {"p": -draws["p"]}).statistic == "support"
    assert "need draws of k" in check({"x": draws["x"]}).reason.replace("p, ", "")


@pytest.mark.parametrize("jump", [-np.inf, -1.5])
def test_a_cut_or_a_jump_is_not_blamed_on_the_draws(jump):
    with pm.Model() as model:
        pm.Potential("step", pm.math.switch(pm.Normal("x") > 0, 0, jump))
        pm.Laplace("y", 0, 1)
    is_positive = np.random.default_rng(0).random((4, 1000)) < special.expit(-jump)
    x = np.abs(normal_chains(0)) * np.where(is_positive, 1, -1)
    y = stats.laplace.ppf(special.ndtr(normal_chains(1)))
    result = against_gradient(model)({"x": x, "y": y})
    assert result.verdict == "inconclusive"
    assert "jumps along 'x'," in repr(result)
    assert against_gradient(model)({"x": x, "y": y + 0.5}).parameter == "y"
    assert (against_gradient(model)({"x": -x, "y": y}).statistic == "support") == (jump == -np.inf)


def test_rounding_across_a_ridge_is_not_blamed_on_the_sampler():
    with pm.Model() as model:
        pm.Normal("b", 3.3 * pm.Normal("a"), 0.002)
    a = normal_chains(0)
    result = against_gradient(model)({"a": a.round(2), "b": (3.3 * a + 0.002 * normal_chains(1)).round(2)})
    assert (result.verdict, result.method) == ("inconclusive", None)
    assert "more digits" in result.reason
