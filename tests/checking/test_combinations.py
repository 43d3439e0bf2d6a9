"""Errors that no marginal shows, rounded draws, and stopped runs."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayes_ppl as bp
from benchmarks import verdict_cases
from tests.checking.cases import normal_chains, prior_only

YEARS, DATES = np.linspace(1990, 2020, 50), 20240101 + np.linspace(0, 30, 50)
Y = np.random.default_rng(0).normal(size=50)


def line(x):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, 1, observed=Y)
    return bp.exact(model)


def line_draws(x, shift=0.0, width=1.0, seed=0):
    """By least squares about the mean of x, where the height and the slope are independent."""
    centred, normal = x - x.mean(), normal_chains(seed, (2,))
    height = Y.mean() + (width * normal[..., 0] + shift) / np.sqrt(len(x))
    slope = centred @ Y / (centred @ centred) + normal[..., 1] / np.linalg.norm(centred)
    return {"a": height - slope * x.mean(), "b": slope}


@pytest.mark.parametrize("x", [YEARS, DATES], ids=["years", "dates"])
def test_a_line_that_is_off_across_its_ridge_disagrees(x):
    posterior = line(x)
    right = bp.check(posterior, line_draws(x))
    right.assert_agrees()
    assert "any linear combination" in right.reason
    assert right.unseen_shift < 0.15
    for shift in (0.2, 1):
        result = bp.check(posterior, line_draws(x, shift))
        assert (result.verdict, result.statistic) == ("disagree", "combined mean")
    assert f"a + {x.mean():.4g} b is too high by" in result.reason
    assert bp.check(posterior, line_draws(x, 100)).verdict == "disagree"
    for width in (0, 0.8, 10):
        assert bp.check(posterior, line_draws(x, width=width)).verdict == "disagree"


def test_a_small_shift_in_any_direction_of_ten_is_caught():
    run, rng = verdict_cases.ridges(shift=0.15), np.random.default_rng(5)
    assert sum(run(rng).verdict == "disagree" for _ in range(20)) >= 17


def test_the_ridge_of_an_intercept_with_many_groups_is_tested():
    groups, rng = 300, np.random.default_rng(0)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Normal("z", shape=groups), 0.001, observed=np.zeros(groups))
    a = rng.normal(0, groups**-0.5, (2, 500))
    z = (rng.normal(0, 0.001, (2, 500, groups)) - a[..., None]) / (1 + 1e-6)
    posterior = bp.exact(model)
    assert "any single parameter" in bp.check(posterior, {"a": a, "z": z}).reason
    assert bp.check(posterior, {"a": a + 0.001 * groups**-0.5, "z": z}).verdict == "disagree"


ROUNDINGS = {
    "decimals": lambda x: x.round(2),
    "decimals in float32": lambda x: x.round(2).astype(np.float32),
    "digits": np.vectorize(lambda x: float(f"{x:.2g}")),
    "any step": lambda x: np.rint(x / 0.0123) * 0.0123,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounded_draws_are_compared_at_their_resolution(rounding):
    posterior, draws = prior_only(pm.Normal, [0.05, 0.8], 0.07), normal_chains(1, (2,), ess=4000, draws=4000)
    draws = 0.07 * draws + [0.05, 0.8]
    result = bp.check(posterior, {"x": ROUNDINGS[rounding](draws)})
    result.assert_agrees()
    assert "rounded" in repr(result)
    assert bp.check(posterior, {"x": ROUNDINGS[rounding](draws + 0.01)}).verdict == "disagree"


def test_draws_rounded_too_coarsely_are_inconclusive():
    rounded_line = {name: values.round(3) for name, values in line_draws(YEARS).items()}
    for result in (
        bp.check(prior_only(pm.Normal, 0.3, 0.7), {"x": (0.3 + 0.7 * normal_chains(0)).round()}),
        bp.check(line(YEARS), rounded_line),
    ):
        assert (result.verdict, result.statistic) == ("inconclusive", "resolution")
        assert "more digits" in result.reason


def test_draws_rounded_onto_a_bound_or_off_a_simplex_agree():
    draws = np.random.default_rng(0).dirichlet([0.5, 2, 3], (4, 1000))
    bp.check(prior_only(pm.Dirichlet, [0.5, 2, 3]), {"x": draws.round(2)}).assert_agrees()


def test_a_stopped_run_says_so_and_does_not_agree():
    posterior = prior_only(pm.Normal, 0, 1)
    for shift, verdict in ((0, "inconclusive"), (1, "disagree")):
        trace = az.from_dict({"posterior": {"x": normal_chains(0) + shift}})
        trace["posterior"].attrs["interrupted"] = "Stopped by Ctrl-C."
        result = bp.check(posterior, trace)
        assert result.verdict == verdict
        assert result.reason.startswith("The run was stopped")
