"""Draws known to be right or wrong. Each case builds a function from a random generator to a check."""

from functools import cache, lru_cache, partial
from importlib import import_module
from itertools import count

import numpy as np
import pymc as pm
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.checking.routes import Routes
from bayes_ppl.checking.verdict import judge
from bayes_ppl.sampling.draws import read_draws
from benchmarks.chains import autoregressive, metropolis, rho_for

ESS_1700 = partial(autoregressive, rho=rho_for(1700))


def against(posterior):
    """``bp.check`` with this reference, whose draws are the same at each call and so are made once."""
    posterior.draw_values = cache(posterior.draw_values)
    return partial(bp.check, posterior)


def against_weighted(model):
    """``bp.check`` with weighted draws, made anew every 10 calls so that their error is in the rate."""
    check = lru_cache(1)(lambda seed: against(bp.reference(model, None, seed, method="importance sampling")))
    calls = count()
    return lambda trace: check(next(calls) // 10)(trace)


def against_gradient(model):
    """``bp.check`` as it goes on when the model has no reference."""
    return lambda trace: judge(Routes(model, None, "", trace), read_draws(trace), None, {})


def unchanged(draws):
    return draws


def first_changed(shift=0.0, scale=1.0):
    def distort(draws):
        draws[..., 0] = draws[..., 0] * scale + shift
        return draws

    return distort


def marginal(family, parameters, peer, size=1, chains=ESS_1700, distort=unchanged, gradient=False):
    """A model without data, whose posterior is its prior; ``peer`` is that in SciPy."""
    with pm.Model() as model:
        family("x", *parameters, shape=size)
    check = against_gradient(model) if gradient else against(bp.exact(model))

    def run(rng):
        normal = chains(rng, shape=(size,))
        return check({"x": distort(normal if peer is None else peer.ppf(special.ndtr(normal)))})

    return run


normals = partial(marginal, pm.Normal, (0, 1), None)
metropolis_normals = partial(normals, chains=metropolis)


def correlated(exact, sampled, size=10):
    """Right marginals; the first two parameters have the correlation ``sampled`` in place of ``exact``."""

    def covariance(correlation):
        matrix = np.eye(size)
        matrix[0, 1] = matrix[1, 0] = correlation
        return matrix

    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(size), covariance(exact))
    check, root = against(bp.exact(model)), np.linalg.cholesky(covariance(sampled))
    return lambda rng: check({"x": ESS_1700(rng, shape=(size,)) @ root.T})


def ridges(size=10, shift=0.0, axis=None, width=1.0, slow=False, mean_field=False, gradient=False):
    """A normal whose principal axes, turned at random, have sds from 1 down to 0.001.

    The draws are shifted by ``shift`` sds along one ``axis``, or by default in a new random direction each
    run. ``width`` multiplies the narrowest axis. With ``slow``, the wider an axis the more slowly it mixes.
    """
    root = stats.ortho_group.rvs(size, random_state=size) * np.geomspace(1, 1e-3, size)
    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(size), chol=np.linalg.cholesky(root @ root.T))
    check = against_gradient(model) if gradient else against(bp.exact(model))

    def run(rng):
        normal = ESS_1700(rng, shape=(size,))
        if slow:
            normal = np.stack(
                [autoregressive(rng, rho_for(ess)) for ess in np.geomspace(600, 6000, size)], -1
            )
        if mean_field:
            return check({"x": normal / np.linalg.norm(np.linalg.inv(root), axis=0)})
        direction = rng.standard_normal(size) if axis is None else np.eye(size)[axis]
        normal[..., -1] *= width
        return check({"x": (normal + shift * direction / np.linalg.norm(direction)) @ root.T})

    return run


def discrete(shift=0.0):
    """A count, a rare indicator and a fair die."""
    with pm.Model() as model:
        pm.Poisson("count", 4)
        pm.Bernoulli("rare", 0.004)
        pm.DiscreteUniform("die", 1, 6)
    peers = {
        "count": stats.poisson(4 + 2 * shift),
        "rare": stats.bernoulli(0.004),
        "die": stats.randint(1, 7),
    }
    steps = {name: special.ndtri(peer.cdf(np.arange(40))) for name, peer in peers.items()}
    check = against(bp.exact(model))
    return lambda rng: check({name: cuts.searchsorted(ESS_1700(rng)) for name, cuts in steps.items()})


def weighted(size=5, distort=unchanged):
    """Skewed variables, too many for quadrature."""
    with pm.Model() as model:
        pm.Gumbel("x", 0, 1, shape=size)
    check = against_weighted(model)

    def run(rng):
        draws = -np.log(-special.log_ndtr(ESS_1700(rng, shape=(size,))))
        standard = (draws - np.euler_gamma) / stats.gumbel_r.std()
        return check({"x": np.euler_gamma + stats.gumbel_r.std() * distort(standard)})

    return run


def funnel(missing=0.0, size=10):
    """A hierarchy in centred form, whose draws lack the lowest share ``missing`` of the scale."""
    with pm.Model() as model:
        pm.Normal("x", 0, pm.HalfNormal("scale"), shape=size - 1)
    check = against_gradient(model)

    def run(rng):
        scale = special.ndtri(0.5 + (missing + (1 - missing) * special.ndtr(ESS_1700(rng))) / 2)
        return check({"scale": scale, "x": scale[..., None] * ESS_1700(rng, shape=(size - 1,))})

    return run


def cut_off():
    """A normal cut at zero by a potential, beside a whole one."""
    with pm.Model() as model:
        pm.Potential("cut", pm.math.switch(pm.Normal("x") > 0, 0, -np.inf))
        pm.Normal("y")
    check = against_gradient(model)
    return lambda rng: check({"x": np.abs(ESS_1700(rng)), "y": ESS_1700(rng)})


@cache
def _sampled(name):
    """A model of ``models/``, and four chains of 1,000 draws by seed. The tiers share these runs."""
    from bayes_ppl.sampling.sample import Refitter

    model = import_module(f"models.{name}").model
    sampler = Refitter(model, draws=1000, chains=4)
    return model, cache(lambda seed: sampler.draw({}, seed))


def nuts(name, tier="exact"):
    model, sample = _sampled(name)
    if tier == "weighted":
        check = against_weighted(model)
    else:
        check = against_gradient(model) if tier == "gradient" else against(bp.exact(model))
    return lambda rng: check(sample(int(rng.integers(2**31))))
