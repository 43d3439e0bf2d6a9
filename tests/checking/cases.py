"""Small models, and right draws of them that owe nothing to bayes_ppl."""

import numpy as np
import pymc as pm
from scipy import special, stats

import bayes_ppl as bp
from benchmarks.chains import autoregressive, rho_for


def prior_only(family, *parameters, **options):
    with pm.Model() as model:
        family("x", *parameters, **options)
    return bp.exact(model)


def normal_chains(seed, shape=(), ess=1700, **options):
    return autoregressive(np.random.default_rng(seed), rho_for(ess), shape, **options)


def review_draws(seed=0):
    """Of ``p`` in models.product_reviews."""
    return stats.beta([3, 61], [2, 41]).ppf(special.ndtr(normal_chains(seed, (2,))))
