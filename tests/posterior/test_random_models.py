"""One table, chunks, updates and files give one posterior, and it is PyMC's. MODELS=500 tries more models."""

import os

import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from bayes_ppl.posterior import updating
from tests.posterior.declarations import assert_same
from tests.posterior.random_models import random_model


def log_density(case):
    """From PyMC alone: the rows go in by ``set_data``, and missing ones are taken out of the sum."""
    model, seen = case.model, case.rows["y"].notna().to_numpy()
    values = {"x": case.rows["x"], "g": case.rows["g"], "y": case.rows["y"].fillna(1)}
    pm.set_data(values, model=model, coords={"row": range(len(seen))} if "row" in model.coords else None)
    inputs = [rv.type() for rv in model.free_RVs]
    terms = [pm.logp(rv, x).sum() for rv, x in zip(model.free_RVs, inputs, strict=True)]
    terms.append(pm.logp(model["obs"], model.rvs_to_values[model["obs"]], warn_rvs=False)[seen].sum())
    total = pytensor.graph.graph_replace(
        sum(terms), dict(zip(model.free_RVs, inputs, strict=True)), strict=False
    )
    return pytensor.function(inputs, total, mode="FAST_COMPILE")


def assert_matches_pymc(posterior, logp):
    """Where the marginals are independent, prior times likelihood is the evidence times their product.

    Otherwise the posterior is Normal given the scales, so the mean of the coefficients maximises the density.
    """
    marginals = [posterior[name] for name in posterior.parameters]
    if not posterior.coupled:
        point = [x.rvs(random_seed=0) for x in marginals]
        product = sum(x.logpdf(value).sum() for x, value in zip(marginals, point, strict=True))
        assert_allclose(logp(*point), posterior.log_evidence + product, rtol=1e-6)
    elif posterior.method == "closed form":
        means = [np.asarray(x.mean()) for x in marginals]
        for position, name in enumerate(posterior.parameters):
            step = np.random.default_rng(0).normal(size=means[position].shape) * (name != "v")
            moved = ([*means[:position], means[position] + s, *means[position + 1 :]] for s in (step, -step))
            assert_allclose(*(logp(*point) for point in moved), rtol=1e-6)
    else:
        assert_allclose(posterior["sigma"].mean(), mean_of_sigma(logp), rtol=1e-5)


def mean_of_sigma(logp):
    """By brute force. The density is quadratic in the four coefficients, so it integrates exactly."""
    sigmas, basis, logs = np.geomspace(0.3, 15, 60), np.eye(4), []

    def at(theta, sigma):
        return logp(theta[:3], theta[3], sigma)

    def quadratic(sigma):
        zero, plus, minus = (
            at(np.zeros(4), sigma),
            *(np.array([at(s * e, sigma) for e in basis]) for s in (1, -1)),
        )
        curvature = [
            [at(e + f, sigma) - plus[i] - plus[j] + zero for j, f in enumerate(basis)]
            for i, e in enumerate(basis)
        ]
        return (plus - minus) / 2, -np.array(curvature)

    # Both are linear in 1 / sigma², so two values of sigma give all.
    (slope_1, precision_1), (slope_2, precision_2) = quadratic(1.0), quadratic(2**-0.5)
    for sigma in sigmas:
        slope = slope_1 + (slope_2 - slope_1) * (sigma**-2 - 1)
        precision = precision_1 + (precision_2 - precision_1) * (sigma**-2 - 1)
        logs.append(at(np.linalg.solve(precision, slope), sigma) - np.linalg.slogdet(precision)[1] / 2)
    return np.average(sigmas, weights=sigmas * np.exp(logs - np.max(logs)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODELS", 8))))
def test_every_route_gives_one_posterior(seed, tmp_path, monkeypatch):
    case, path = random_model(seed), tmp_path / "posterior.nc"
    model, rows = case.model, case.rows
    cut = 3 + seed % 8
    whole, first = bp.exact(model, data=rows), bp.exact(model, data=rows[:cut])
    assert whole.n_missing == rows["y"].isna().sum()
    first.save(path)
    assert_same(bp.load(path, random_model(seed).model).update(rows[cut:]), whole, rtol=1e-6)
    monkeypatch.setattr(updating, "MOST_KEPT_ROWS", 0)
    assert_same(first.update(rows[cut:]), whole, rtol=1e-6)
    first.save(path, rows=False)
    loaded = bp.load(path, random_model(seed).model)
    assert_same(loaded, first, rtol=1e-6)
    for parts in (
        lambda: loaded.update(rows[cut:]),
        lambda: bp.exact(model, data=[rows[:1], rows[1:cut], rows[cut:]]),
    ):
        if case.is_tied:
            with pytest.raises(InputError, match="combines values"):
                parts()
        else:
            assert_same(parts(), whole, rtol=1e-6)
    assert_matches_pymc(whole, log_density(case))
