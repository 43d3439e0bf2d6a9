"""Every conjugate pair, against SciPy's densities integrated numerically."""

import re
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayes_ppl as bp

PRIORS = {
    "Beta": (lambda: pm.Beta("t", 2, 3), stats.beta(2, 3)),
    "Gamma": (lambda: pm.Gamma("t", 3, 7), stats.gamma(3, scale=1 / 7)),
    "InverseGamma": (lambda: pm.InverseGamma("t", 3, 2), stats.invgamma(3, scale=2)),
    "Pareto": (lambda: pm.Pareto("t", 3, 0.5), stats.pareto(3, scale=0.5)),
    "Normal": (lambda: pm.Normal("t", 1, 2), stats.norm(1, 2)),
}
COUNTS, SIZES, W = np.array([3, 1, 4, 2]), np.array([1.3, 2.2, 1.1, 4.0]), np.array([0.5, 1, 2, 3])

# Prior, likelihood, its PyMC arguments, the same in SciPy, and the data.
PAIRS = [
    ("Beta", "Bernoulli", lambda t: {"p": t}, stats.bernoulli, COUNTS % 2),
    (
        "Beta",
        "Binomial",
        lambda t: {"n": COUNTS + 2, "p": 1 - t},
        lambda t: stats.binom(COUNTS + 2, 1 - t),
        COUNTS,
    ),
    ("Beta", "Geometric", lambda t: {"p": t}, stats.geom, COUNTS),
    ("Beta", "NegativeBinomial", lambda t: {"n": 2.5, "p": t}, lambda t: stats.nbinom(2.5, t), COUNTS),
    ("Gamma", "Poisson", lambda t: {"mu": t * W}, lambda t: stats.poisson(t * W), COUNTS),
    ("Gamma", "Exponential", lambda t: {"lam": t / W}, lambda t: stats.expon(scale=W / t), SIZES),
    ("Gamma", "Gamma", lambda t: {"alpha": W, "beta": 2 * t}, lambda t: stats.gamma(W, scale=0.5 / t), SIZES),
    (
        "Gamma",
        "InverseGamma",
        lambda t: {"alpha": 2, "beta": t * W},
        lambda t: stats.invgamma(2, scale=t * W),
        SIZES,
    ),
    ("Gamma", "Normal", lambda t: {"mu": 1, "tau": t * W}, lambda t: stats.norm(1, (t * W) ** -0.5), SIZES),
    ("Gamma", "HalfNormal", lambda t: {"tau": t}, lambda t: stats.halfnorm(scale=t**-0.5), SIZES),
    (
        "Gamma",
        "LogNormal",
        lambda t: {"mu": 1, "tau": t},
        lambda t: stats.lognorm(t**-0.5, scale=np.e),
        SIZES,
    ),
    ("Gamma", "Laplace", lambda t: {"mu": 2, "b": 1 / t}, lambda t: stats.laplace(2, 1 / t), SIZES),
    (
        "Gamma",
        "Pareto",
        lambda t: {"alpha": t * W, "m": 0.9},
        lambda t: stats.pareto(t * W, scale=0.9),
        SIZES,
    ),
    (
        "Gamma",
        "Weibull",
        lambda t: {"alpha": 3, "beta": t ** (-1 / 3)},
        lambda t: stats.weibull_min(3, scale=t ** (-1 / 3)),
        SIZES,
    ),
    (
        "InverseGamma",
        "Normal",
        lambda t: {"mu": W, "sigma": pm.math.sqrt(t)},
        lambda t: stats.norm(W, t**0.5),
        SIZES,
    ),
    ("InverseGamma", "Exponential", lambda t: {"scale": t}, lambda t: stats.expon(scale=t), SIZES),
    (
        "InverseGamma",
        "Weibull",
        lambda t: {"alpha": 2, "beta": 3 * t**0.5},
        lambda t: stats.weibull_min(2, scale=3 * t**0.5),
        SIZES,
    ),
    ("Pareto", "Uniform", lambda t: {"lower": 0, "upper": 2 * t}, lambda t: stats.uniform(0, 2 * t), SIZES),
    ("Normal", "Normal", lambda t: {"mu": 2 * t - W, "sigma": W}, lambda t: stats.norm(2 * t - W, W), SIZES),
    (
        "Normal",
        "LogNormal",
        lambda t: {"mu": t, "sigma": W},
        lambda t: stats.lognorm(W, scale=np.exp(t)),
        SIZES,
    ),
]
# Tested in test_joint.py.
JOINT = {
    ("Dirichlet", "Categorical"),
    ("Dirichlet", "Multinomial"),
    ("MvNormal", "MvNormal"),
    ("Wishart", "MvNormal"),
}


@pytest.mark.parametrize(
    ("prior", "likelihood", "arguments", "reference", "y"), PAIRS, ids=[f"{p[0]}-{p[1]}" for p in PAIRS]
)
def test_pair_matches_numerical_integration(prior, likelihood, arguments, reference, y):
    declare, density = PRIORS[prior]
    with pm.Model() as model:
        getattr(pm, likelihood)("y", **arguments(declare()), observed=y)
    posterior = bp.exact(model)

    def moment(k):
        def joint(t):
            rows = reference(t)
            return t**k * density.pdf(t) * (rows.pmf(y) if hasattr(rows, "pmf") else rows.pdf(y)).prod()

        lower, upper = (-9, 9) if prior == "Normal" else density.support()
        return integrate.quad(joint, 2 if prior == "Pareto" else lower, upper, epsabs=0, epsrel=1e-8)[0]

    mass, first, second = map(moment, range(3))
    assert posterior.method == "closed form"
    assert type(posterior["t"]).__name__ == prior
    assert posterior.log_evidence == pytest.approx(np.log(mass), abs=1e-7)
    assert posterior["t"].mean() == pytest.approx(first / mass, rel=1e-7)
    assert posterior["t"].var() == pytest.approx(second / mass - (first / mass) ** 2, rel=1e-6)


def test_the_table_in_the_docs_lists_the_tested_pairs():
    page = (Path(__file__).parents[2] / "docs" / "exact.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^\| `(\w+)` \| `(\w+)` \|", page, re.MULTILINE))
    assert listed == {pair[:2] for pair in PAIRS} | JOINT
