"""Markov chains whose stationary law is known, so that the right verdict on them is known too."""

import numpy as np
from scipy import signal, special


def autoregressive(rng, rho, shape=(), chains=4, draws=1000):
    """Standard normal chains with lag-one correlation ``rho``, by (chain, draw, *shape)."""
    noise = rng.standard_normal((chains, draws, *shape))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def rho_for(ess, total=4000):
    """The lag-one correlation at which ``total`` draws have this effective sample size."""
    return (total - ess) / (total + ess)


def metropolis(rng, shape=(), chains=4, draws=1000, step=2.4):
    """Standard normal chains by random-walk Metropolis, whose rejections repeat draws."""
    state = rng.standard_normal((chains, *shape))
    moves = step * rng.standard_normal((draws, *state.shape))
    thresholds = -rng.standard_exponential(moves.shape)
    path = np.empty_like(moves)
    for t, (move, threshold) in enumerate(zip(moves, thresholds, strict=True)):
        path[t] = state = np.where(threshold < -move * (state + move / 2), state + move, state)
    return np.moveaxis(path, 0, 1)


def through(marginal, normal):
    """Carry standard normal chains to a marginal, keeping their ranks."""
    return marginal.ppf(special.ndtr(normal))
