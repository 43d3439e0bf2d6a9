"""The pooled prior against the hierarchical model, summed on a plain grid and then simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats

import bayes_ppl as bp

pytestmark = pytest.mark.filterwarnings("error")

DRAWS = 200_000
TABLE = pd.DataFrame({"good": [3, 30, 12, 0], "bad": [1, 45, 30, 0]}).eval("n = good + bad")
LAYOUTS = {
    "successes": {"successes": "good", "failures": "bad"},
    "events": {"events": "good", "exposure": "n"},
    "stars": {"stars": ["bad", "good"], "levels": [0, 1], "draws": DRAWS, "random_seed": 1},
}


def hierarchical_draws(kind):
    """The hyperprior is restated from the manual: the spread is uniform."""
    rng, (good, bad, n) = np.random.default_rng(0), TABLE.to_numpy().T
    spread, mean = (axis.ravel() for axis in np.meshgrid(*[(np.arange(400) + 0.5) / 400] * 2))
    strength = spread**-2 - 1
    if kind == "events":
        mean = np.exp(9 * mean - 6)
        a, b = strength[:, None], (strength / mean)[:, None]
        log_p = stats.nbinom.logpmf(good, a, b / (b + n)).sum(axis=1) - mean / 0.75
    else:
        a, b = (strength * mean)[:, None], (strength * (1 - mean))[:, None]
        log_p = stats.betabinom.logpmf(good, n, a, b).sum(axis=1)
    rows = rng.choice(len(a), DRAWS, p=special.softmax(log_p))
    return (
        rng.gamma(a[rows] + good, 1 / (b[rows] + n))
        if kind == "events"
        else rng.beta(a[rows] + good, b[rows] + bad)
    )


@pytest.mark.parametrize("kind", LAYOUTS)
def test_every_result_carries_the_priors_uncertainty(kind):
    draws = hierarchical_draws(kind)
    ranking = bp.rank(TABLE, **LAYOUTS[kind], prior="pooled").sort_index()
    best = draws.max(axis=1, keepdims=True)
    assert_allclose(ranking["mean"], draws.mean(axis=0), rtol=0.01)
    assert_allclose(ranking["sd"][:3], draws.std(axis=0)[:3], rtol=0.015)
    assert_allclose(ranking["prob_best"], (draws == best).mean(axis=0), atol=0.006)
    assert_allclose(ranking["expected_loss"], (best - draws).mean(axis=0), rtol=0.02)
    for name, tail in (("eti89_lb", 0.055), ("eti89_ub", 0.945)):
        assert_allclose((draws < ranking[name].to_numpy()).mean(axis=0), tail, atol=0.005)

    pair = bp.contrast(TABLE, 0, 2, **LAYOUTS[kind], prior="pooled")
    gap, lift = draws[:, 0] - draws[:, 2], draws[:, 0] / draws[:, 2] - 1
    assert_allclose(
        pair[["prob_better", "difference", "sd"]], [np.mean(gap > 0), gap.mean(), gap.std()], rtol=0.015
    )
    below = [
        np.mean(gap < pair["eti89_lb"]),
        np.mean(lift < pair["lift"]),
        np.mean(lift < pair["lift_eti89_ub"]),
    ]
    assert_allclose(below, [0.055, 0.5, 0.945], atol=0.006)


def test_the_mode_and_the_hdi_are_those_of_the_hierarchical_model():
    draws = hierarchical_draws("successes")[:, :3]
    ranking = bp.rank(TABLE, **LAYOUTS["successes"], prior="pooled")
    found = bp.summary(ranking.sort_index()[:3], ci_kind="hdi")
    for item, values in enumerate(draws.T):
        heights, edges = np.histogram(values, 40)
        assert abs(found["mode"][item] - edges[heights.argmax() :][:2].mean()) < 0.3 * values.std()
        bounds = found.loc[item, ["hdi89_lb", "hdi89_ub"]]
        ordered = np.sort(values)
        assert_allclose(np.mean(pd.Series(values).between(*bounds)), 0.89, atol=0.006)
        assert_allclose(np.ptp(bounds), (ordered[178_000:] - ordered[:22_000]).min(), rtol=0.02)
    assert_frame_equal(ranking, bp.rank(TABLE, **LAYOUTS["successes"], prior="pooled"))


def test_the_best_prior_stands_for_all_among_thousands_of_items(monkeypatch):
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 30, 6000)
    table = pd.DataFrame({"good": rng.binomial(trials, rng.beta(2, 1, 6000)), "n": trials})
    alone = bp.rank(table, successes="good", trials="n", prior="pooled").sort_index()
    monkeypatch.setattr("bayes_ppl.decisions.pooling._KNOWN", 0)
    averaged = bp.rank(table, successes="good", trials="n", prior="pooled").sort_index()
    for name in ("mean", "sd", "eti89_lb"):
        assert 0 < (abs(alone[name] - averaged[name]) / averaged["sd"]).max() < 0.002


@pytest.mark.parametrize("kind", ["successes", "events"])
def test_a_narrow_posterior_of_the_prior_matches_a_sum_over_a_grid(kind):
    rng = np.random.default_rng(1)
    n = rng.integers(1, 12, 8000)
    good = (
        rng.poisson(n * rng.gamma(4, 0.1, 8000))
        if kind == "events"
        else rng.binomial(n, rng.beta(4, 6, 8000))
    )
    ranking = bp.rank({"good": good, "bad": n - good, "n": n}, **LAYOUTS[kind], prior="pooled")
    assert len(ranking.attrs["prior_weights"]) == 3
    (n, good), first, copies = np.unique([n, good], axis=1, return_index=True, return_counts=True)
    grid = np.meshgrid(np.linspace(-0.5, 0.5, 41), np.linspace(0.38, 0.42, 41))
    log_ratio, mean = (axis.reshape(-1, 1) for axis in grid)
    strength = np.exp(log_ratio) * (4 if kind == "events" else 10)
    if kind == "events":
        a, b = strength, strength / mean
        log_p, parts = stats.nbinom.logpmf(good, a, b / (b + n)), stats.gamma(a + good, scale=1 / (b + n))
    else:
        a, b = strength * mean, strength * (1 - mean)
        log_p, parts = stats.betabinom.logpmf(good, n, a, b), stats.beta(a + good, b + n - good)
    hyperprior = strength / (1 + strength) ** 1.5 / (mean if kind == "events" else 1)
    weights, found = special.softmax(log_p @ copies + np.log(hyperprior[:, 0])), ranking.loc[first]
    assert_allclose((weights @ parts.mean() - found["mean"]) / found["sd"], 0, atol=0.001)
    assert_allclose(
        found["sd"] ** 2,
        weights @ (parts.var() + parts.mean() ** 2) - (weights @ parts.mean()) ** 2,
        rtol=0.001,
    )
    assert_allclose(weights @ parts.cdf(found["eti89_lb"].to_numpy()), 0.055, atol=3.3e-4)  # 0.003 sd


@pytest.mark.parametrize(("kind", "rate"), [("events", 0.003), ("events", 0.9), ("successes", 0.01)])
def test_items_that_are_all_alike_keep_the_variance_that_weak_priors_give_them(kind, rate):
    rng = np.random.default_rng(2)
    n = rng.integers(1, 5, 3000)
    good = rng.poisson(n * rate) if kind == "events" else rng.binomial(n, rate)
    ranking = bp.rank({"good": good, "bad": n - good, "n": n}, **LAYOUTS[kind], prior="pooled")
    highest, log_mean = (good / n).max(), np.log(good.sum() / n.sum())
    grid = np.meshgrid(np.linspace(-6, 18, 120), log_mean + np.linspace(-6, 6, 41) / np.sqrt(good.sum()))
    strength, mean = (np.exp(axis).reshape(-1, 1) for axis in grid)
    (n, good), first, copies = np.unique([n, good], axis=1, return_index=True, return_counts=True)
    if kind == "events":
        a, b, hyperprior = strength, strength / mean, np.exp(-mean / highest)
        log_p, parts = stats.nbinom.logpmf(good, a, b / (b + n)), stats.gamma(a + good, scale=1 / (b + n))
    else:
        a, b, hyperprior = strength * mean, strength * (1 - mean), mean
        log_p, parts = stats.betabinom.logpmf(good, n, a, b), stats.beta(a + good, b + n - good)
    weights = special.softmax(log_p @ copies + np.log(hyperprior * strength / (1 + strength) ** 1.5)[:, 0])
    means = weights @ parts.mean()
    sds = np.sqrt(weights @ (parts.var() + (parts.mean() - means) ** 2))
    assert_allclose((ranking.loc[first, "mean"] - means) / sds, 0, atol=0.003)
    assert_allclose(ranking.loc[first, "sd"], sds, rtol=0.02)
