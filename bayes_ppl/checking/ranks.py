"""One step of simulation-based calibration: where the true values fall in the posterior of their own data."""

from collections.abc import Callable, Mapping, Sequence
from itertools import batched, islice
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array, batches
from bayes_ppl.checking.selection import model_draws
from bayes_ppl.checking.statistics.resolution import resolved_range
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.exact import exact
from bayes_ppl.posterior.result import Posterior
from bayes_ppl.sampling.convergence import effective_size
from bayes_ppl.sampling.draws import by_element
from bayes_ppl.threads import on_threads

type Inference = Callable[[dict[str, Array], int], Mapping[str, Any]]
#: "exact", "sample", the user's function, or an exact posterior to refit.
type Method = str | Inference | Posterior

# An inference that ignores the data ranks every parameter evenly, but not the likelihood.
LIKELIHOOD = "log likelihood"
LIKELIHOOD_DRAWS = 3
# Thinning stops here, so that a chain that hardly moves shows as too narrow.
FEWEST_DRAWS = 10
MOST_DRAWS = 200
# Simulations whose log likelihoods are found in one call.
BATCH = 20
SAMPLER_DEFAULTS = {"draws": 500, "tune": 500, "chains": 1}


class Simulation(NamedTuple):
    """Values of the free and observed variables, and the seed of their fit."""

    values: dict[str, Array]
    seed: int


class _Fit(NamedTuple):
    ranks: dict[str, Array]
    points: list[dict[str, Array]]  # The true values, then a few posterior draws, each with the data.
    rng: np.random.Generator


class Ranker:
    """Fits simulated data by one method, which it prepares once."""

    def __init__(self, model: pm.Model, method: Method, options: Mapping[str, Any]) -> None:
        self._model = model
        self._infer = _inference(model, method, options)
        self._log_likelihood = LogDensity(ModelView(model), model.observed_RVs, model.basic_RVs)

    def __call__(self, simulations: Sequence[Simulation]) -> list[dict[str, Array] | str]:
        """For each simulation, ranks between 0 and 1 by variable, or else why it has no posterior."""
        results = [self._fit(simulation) for simulation in simulations]
        fits = [result for result in results if isinstance(result, _Fit)]
        if fits and self._model.observed_RVs:
            values = iter(self._log_likelihoods([point for fit in fits for point in fit.points]))
            for fit in fits:
                true, *drawn = islice(values, len(fit.points))
                fit.ranks[LIKELIHOOD] = _rank_among(np.array(drawn), true, fit.rng)
        return [result.ranks if isinstance(result, _Fit) else result for result in results]

    def _log_likelihoods(self, points: Sequence[Mapping[str, Array]]) -> Array:
        def evaluate(run: slice) -> Array:
            return self._log_likelihood(
                {name: np.array([x[name] for x in points[run]]) for name in points[0]}
            )

        # The first call plans the graph, which threads could not do side by side.
        first, *rest = batches(len(points), sum(x.size for x in points[0].values()))
        return np.concatenate([evaluate(first), *on_threads(evaluate, rest)])

    def _fit(self, simulation: Simulation) -> _Fit | str:
        truth, rng = simulation.values, np.random.default_rng(simulation.seed)
        outcomes = {rv.name: truth[rv.name] for rv in self._model.observed_RVs}
        try:
            posterior = self._infer(outcomes, int(rng.integers(2**31)))
        except (NotConjugateError, InputError) as error:
            return str(error)
        if isinstance(posterior, Posterior):
            ranks = {name: _rank_in(posterior[name], truth[name], rng) for name in posterior.parameters}
            draws = posterior.draw_values(LIKELIHOOD_DRAWS, rng)
        else:
            draws = self._thinned(posterior)
            ranks = {name: _rank_among(values, truth[name], rng) for name, values in draws.items()}
        count = len(next(iter(draws.values())))
        picked = range(0, count, ceil(count / LIKELIHOOD_DRAWS))
        drawn = [truth | {name: values[i] for name, values in draws.items()} for i in picked]
        return _Fit(ranks, [truth, *drawn], rng)

    def _thinned(self, trace: Mapping[str, Any]) -> dict[str, Array]:
        """About one draw for each effective one, since correlated draws would crowd the outer ranks."""
        draws = model_draws(self._model, trace, self._model.free_RVs)
        columns = np.concatenate([by_element(values) for values in draws.values()], axis=2)
        if np.isnan(columns).any():
            raise InputError("The inference returned draws that are NaN.")
        total = columns.shape[0] * columns.shape[1]
        ess = np.nan_to_num(effective_size(columns > np.median(columns, axis=(0, 1))).min(), nan=total)
        count = min(total, int(np.clip(ess / 2, FEWEST_DRAWS, MOST_DRAWS)))
        kept = np.linspace(0, total - 1, count).astype(int)
        return {name: values.reshape(total, *values.shape[2:])[kept] for name, values in draws.items()}


def rank_all(
    simulations: Sequence[Simulation], model: pm.Model, method: Method, options: Mapping[str, Any]
) -> list[dict[str, Array] | str]:
    """The task of one Dask worker."""
    ranker = Ranker(model, method, options)
    return [result for batch in batched(simulations, BATCH) for result in ranker(batch)]


def _inference(model: pm.Model, method: Method, options: Mapping[str, Any]) -> Inference:
    if callable(method):
        return method
    if method != "sample":
        posterior = method if isinstance(method, Posterior) else exact(model)
        return lambda outcomes, seed: posterior.refit(outcomes)
    from bayes_ppl.sampling.sample import Refitter  # The sampler takes seconds to import.

    return Refitter(model, **{**SAMPLER_DEFAULTS, **options}).draw


def _rank_in(marginal: Distribution, truth: Array, rng: np.random.Generator) -> Array:
    """The CDF at the true value. A value rounded onto a bound may be anywhere in the mass that is."""
    if np.asarray(truth).dtype.kind != "f":  # A whole number may be anywhere in its step of the CDF.
        below = marginal.cdf(truth - 1)
        return below + rng.random(np.shape(below)) * (marginal.cdf(truth) - below)
    first, last = resolved_range(*marginal.support(), np.dtype(float))
    rank = marginal.cdf(np.clip(truth, first, last))
    chance = rng.random(np.shape(rank))
    return np.where(truth < first, chance * rank, np.where(truth > last, 1 - chance * (1 - rank), rank))


def _rank_among(draws: Array, truth: Array, rng: np.random.Generator) -> Array:
    """The share of draws below the true value, spread over ties and over its step so that it is uniform."""
    below, above = (draws < truth).sum(axis=0), (draws > truth).sum(axis=0)
    return (below + rng.random(truth.shape) * (len(draws) + 1 - below - above)) / (len(draws) + 1)
