"""One step of simulation-based calibration: where the true values fall in the posterior of their own data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.checking.cells import resolved_range
from bayes_ppl.checking.draws import align, read_draws
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.posterior.exact import ExactPosterior, exact
from bayes_ppl.reading.evaluation import compile_graph
from bayes_ppl.sampling.diagnostics import effective_size

type Inference = Callable[[dict[str, Array], int], Mapping[str, Any]]

# An inference that ignores the data ranks every parameter evenly, but not the likelihood.
LIKELIHOOD = "log likelihood"
LIKELIHOOD_DRAWS = 3
MOST_DRAWS = 200
SAMPLER_DEFAULTS = {"draws": 500, "tune": 500, "chains": 1}


@dataclass(frozen=True)
class Simulation:
    """Values of the free and observed variables, and the seed of their fit."""

    values: dict[str, Array]
    seed: int


class Ranker:
    """Fits simulated data by one method, which it prepares once."""

    def __init__(self, model: pm.Model, method: str | Inference, options: Mapping[str, Any]) -> None:
        self._model = model
        self._infer = _inference(model, method, options)
        self._likelihoods: dict[tuple[str, ...], Callable[..., list[Array]]] = {}

    def __call__(self, simulation: Simulation) -> dict[str, Array] | str:
        """Ranks between 0 and 1 by variable, or else why there is no posterior for these data."""
        truth, rng = simulation.values, np.random.default_rng(simulation.seed)
        outcomes = {rv.name: truth[rv.name] for rv in self._model.observed_RVs}
        try:
            posterior = self._infer(outcomes, int(rng.integers(2**31)))
        except (NotConjugateError, InputError) as error:
            return str(error)
        if isinstance(posterior, ExactPosterior):
            ranks = {name: _rank_in(posterior[name], truth[name], rng) for name in posterior.parameters}
            draws = posterior.draw_values(LIKELIHOOD_DRAWS, rng)
        else:
            draws = self._thinned(posterior, truth)
            ranks = {name: _rank_among(values, truth[name], rng) for name, values in draws.items()}
        if outcomes:
            ranks[LIKELIHOOD] = self._likelihood_rank(draws, truth, rng)
        return ranks

    def _thinned(self, trace: Mapping[str, Any], truth: Mapping[str, Array]) -> dict[str, Array]:
        """About one draw for each effective one, since correlated draws would crowd the outer ranks."""
        model, found = self._model, read_draws(trace)
        names = [rv.name for rv in model.free_RVs]
        if missing := [name for name in names if name not in found]:
            raise InputError(f"The inference returned no draws of {missing}; it gave {list(found)}.")
        draws = {
            name: align(
                found[name], truth[name].shape, model.named_vars_to_dims.get(name, ()), model.coords
            ).to_numpy()
            for name in names
        }
        columns = np.concatenate([values.reshape(*values.shape[:2], -1) for values in draws.values()], axis=2)
        if np.isnan(columns).any():
            raise InputError("The inference returned draws that are NaN.")
        total = columns.shape[0] * columns.shape[1]
        ess = np.nan_to_num(effective_size(columns > np.median(columns, axis=(0, 1))).min(), nan=total)
        kept = np.linspace(0, total - 1, int(np.clip(ess / 2, 1, min(total, MOST_DRAWS)))).astype(int)
        return {name: values.reshape(total, *values.shape[2:])[kept] for name, values in draws.items()}

    def _likelihood_rank(
        self, draws: Mapping[str, Array], truth: Mapping[str, Array], rng: np.random.Generator
    ) -> Array:
        names = (*draws, *(rv.name for rv in self._model.observed_RVs))
        if names not in self._likelihoods:
            self._likelihoods[names] = _log_likelihood(self._model, names)

        def log_likelihood(values: Mapping[str, Array]) -> float:
            return sum(part.sum() for part in self._likelihoods[names](*(values[name] for name in names)))

        count = len(next(iter(draws.values())))
        picked = range(0, count, -(-count // LIKELIHOOD_DRAWS))
        drawn = [
            log_likelihood({**truth, **{name: values[i] for name, values in draws.items()}}) for i in picked
        ]
        return _rank_among(np.array(drawn), np.array(log_likelihood(truth)), rng)


def rank_all(
    simulations: Sequence[Simulation], model: pm.Model, method: str | Inference, options: Mapping[str, Any]
) -> list[dict[str, Array] | str]:
    """The task of one Dask worker."""
    return list(map(Ranker(model, method, options), simulations))


def _inference(model: pm.Model, method: str | Inference, options: Mapping[str, Any]) -> Inference:
    if callable(method):
        return method
    if method == "exact":
        posterior = exact(model)
        return lambda outcomes, seed: posterior.refit(outcomes)
    from bayes_ppl.sampling.refit import Refitter

    return Refitter(model, **{**SAMPLER_DEFAULTS, **options}).draw


def _log_likelihood(model: pm.Model, names: Sequence[str]) -> Callable[..., list[Array]]:
    values = [rv.type() for rv in model.observed_RVs]
    terms = [pm.logp(rv, value, warn_rvs=False) for rv, value in zip(model.observed_RVs, values, strict=True)]
    evaluate = compile_graph([*(model[name] for name in names), *values], terms)
    return lambda *given: evaluate(*given, *given[-len(values) :])


def _rank_in(marginal: Distribution, truth: Array, rng: np.random.Generator) -> Array:
    """The CDF at the true value. A value rounded onto a bound may be anywhere in the mass that is."""
    first, last = resolved_range(marginal, np.dtype(float))
    rank = marginal.cdf(np.clip(truth, first, last))
    chance = rng.random(np.shape(rank))
    return np.where(truth < first, chance * rank, np.where(truth > last, 1 - chance * (1 - rank), rank))


def _rank_among(draws: Array, truth: Array, rng: np.random.Generator) -> Array:
    """The share of draws below the true value, spread over ties and over its step so that it is uniform."""
    below, above = (draws < truth).sum(axis=0), (draws > truth).sum(axis=0)
    return (below + rng.random(truth.shape) * (len(draws) + 1 - below - above)) / (len(draws) + 1)
