"""Bambi's models and traces, against least squares and Bambi's own clean-up and predictions."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_ppl as bp

bmb = pytest.importorskip("bambi")

RNG = np.random.default_rng(3)
DATA = pd.DataFrame(
    {"x": RNG.normal(10, 1, 120), "g": np.tile(list("abcdef"), 20), "c": RNG.choice(["lo", "mid", "up"], 120)}
)
DATA["y"] = 2 * DATA["x"] + np.tile(RNG.normal(size=6), 20) + (DATA["c"] == "up") + RNG.normal(size=120)
DATA["won"] = np.where(DATA["x"] + RNG.logistic(size=120) > 10, "yes", "no")
FORMULAS = ["y ~ x", "y ~ x + c", "y ~ x + (1|g)", "y ~ x + (center(x)|g)", "won['yes'] ~ x + c"]


@pytest.fixture(scope="module", params=FORMULAS)
def fitted(request):
    """A model, its posterior, and what ``model.fit`` makes of right draws of Bambi's own graph."""
    model = bmb.Model(request.param, DATA, family="bernoulli" if "won" in request.param else "gaussian")
    posterior = bp.reference(model, random_seed=1)
    bare = bp.reference(model.backend.model, random_seed=2).to_datatree(500, 3, groups=[])
    trace = xr.DataTree.from_dict({"posterior": bare.posterior.to_dataset().drop_dims("__obs__")})
    return model, posterior, model.backend._clean_results(trace, True, False), bare


def test_answers_are_in_bambis_terms(fitted):
    _, posterior, trace, _ = fitted
    ours, theirs = posterior.summary(), bp.summary(trace)
    assert set(ours.index) == set(theirs.index)
    assert ((ours["mean"] - theirs["mean"]) / ours["sd"]).abs().max() < 0.12
    assert set(posterior.draw(5).posterior.data_vars) == set(trace.posterior.data_vars)
    assert "_offset" not in repr(posterior) and "_centered" not in repr(posterior)


def test_bambis_trace_agrees_and_a_moved_intercept_does_not(fitted):
    _, posterior, trace, _ = fitted
    result = bp.check(posterior, trace)
    assert (result.verdict, result.left_out) == ("agree", {})
    assert set(result.table.index) == set(bp.summary(trace).index)
    moved = trace.posterior.to_dataset().assign(Intercept=trace.posterior["Intercept"] + 1)
    assert bp.check(posterior, moved).verdict == "disagree"


def test_predictions_are_bambis(fitted):
    model, posterior, trace, _ = fitted
    table = DATA[["x", "g", "c"]].iloc[[7, 3]].assign(x=[6.0, 11.0])
    name = model.family.likelihood.parent
    ours = posterior.predict(table, 2000, random_seed=1).predictions
    theirs = model.predict(trace, data=table, inplace=False).posterior[name].to_numpy()
    assert set(ours.data_vars) == {name, model.response_term.name}
    assert list(ours["__obs__"].values) == [7, 3]
    gaps = ours[name].mean(["chain", "draw"]) - theirs.mean(axis=(0, 1))
    assert (abs(gaps) < 0.15 * theirs.std(axis=(0, 1))).all()
    with pytest.raises(ValueError, match="lacks 'x'"):
        posterior.predict(table.drop(columns="x"))


@pytest.mark.parametrize("fitted", ["y ~ x + c"], indirect=True)
def test_a_regression_is_close_to_least_squares_and_is_not_mixed_up_with_its_graph(fitted):
    model, posterior, trace, bare = fitted
    design = np.column_stack([np.ones(120), DATA["x"], DATA["c"] == "mid", DATA["c"] == "up"])
    table = posterior.summary().loc[["Intercept", "x", "c[mid]", "c[up]"]]
    assert (abs(table["mean"] - np.linalg.lstsq(design, DATA["y"])[0]) < 0.02 * table["sd"]).all()
    assert "mcse_mean" not in table
    with pytest.raises(ValueError, match=r"Pass the bambi\.Model itself"):
        bp.check(model.backend.model, trace)
    with pytest.raises(ValueError, match="may be Bambi's"):
        bp.check(model.backend.model, {name: x.values for name, x in trace.posterior.data_vars.items()})
    assert bp.check(model.backend.model, bare).verdict == "agree"
    bare.posterior.attrs["inference_library"] = "pymc"
    with pytest.raises(ValueError, match="not made by Bambi"):
        bp.check(model, bare)
    with pytest.raises(ValueError, match="huge"):
        posterior.predict({"x": [1.0], "c": ["huge"]})
    assert bp.predictive_check(model, trace, random_seed=1, statistics=["mean"]).verdict == "agree"


@pytest.mark.parametrize("fitted", ["y ~ x + (1|g)"], indirect=True)
def test_an_unseen_group_is_drawn_from_the_prior(fitted):
    _, posterior, _, _ = fitted
    with pytest.warns(UserWarning, match="did not see 'p', 'q' along 'g'"):
        mu = posterior.predict({"x": [10.0] * 4, "g": list("paqp")}, 4000, 1, noise=False).predictions["mu"]
    np.testing.assert_array_equal(mu[..., 0], mu[..., 3])
    spread = posterior["1|g_sigma"]
    assert float((mu[..., 0] - mu[..., 2]).var()) == pytest.approx(
        2 * (spread.var() + spread.mean() ** 2), rel=0.2
    )
    assert mu[..., 1].std() < 0.4 * mu[..., 0].std()


def test_without_a_centred_intercept_the_bare_graph_takes_bambis_trace():
    model = bmb.Model("y ~ 1 + (1|g)", DATA)
    trace = bp.exact(model).to_datatree(500, 1, groups=[])
    assert bp.check(model.backend.model, trace).verdict == "agree"


def test_a_table_needs_the_trials_of_a_binomial_and_not_its_successes():
    counts = DATA.assign(n=20, k=np.random.default_rng(1).binomial(20, 0.3, 120))
    posterior = bp.exact(bmb.Model("p(k, n) ~ 1", counts, family="binomial"))
    found = posterior.predict({"n": [10, 1000]}, 500, 1).predictions["p(k, n)"]
    np.testing.assert_allclose(found.mean(["chain", "draw"]), [3, 300], rtol=0.1)


@pytest.mark.parametrize("fitted", ["y ~ x"], indirect=True)
def test_sample_gives_a_trace_like_bambis(fitted):
    model, _, trace, _ = fitted
    sampled = bp.sample(model, random_seed=1, progressbar=False)
    assert set(sampled.posterior.data_vars) == set(trace.posterior.data_vars)
    assert bp.check(model, sampled).verdict == "agree"
    result = bp.check(model, random_seed=1, progressbar=False)
    assert result.verdict == "agree" and "_offset" not in repr(result) and "_centered" not in repr(result)
    assert set(result.trace.posterior.data_vars) == set(trace.posterior.data_vars)
