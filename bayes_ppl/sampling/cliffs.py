"""Finding draws that stop where a probability rounds to 0 or 1, though the posterior goes on."""

from collections.abc import Callable

import numpy as np
import pymc as pm
from xarray import DataTree

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.logp import rounding_tests
from bayes_ppl.graph.vectorized import split_nodes
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.parameters import Parameters

# So many draws are moved this much further out, and this share may fall off a cliff. Under a Normal posterior
# a cliff that passes is over 2.7 sd away, and shifts the mean by about 0.01 sd.
_PROBES, _FURTHER, _MOST_LOST = 1000, 0.2, 0.01
# The edge is found in so many halvings. It holds no mass if the log density has fallen this far by then.
_HALVINGS, _FALL = 6, 5


class CutOffError(InputError):
    """The sampler could not reach a part of the posterior. What it drew is in ``trace``."""

    trace: DataTree


def cut_off_terms(
    trace: DataTree, parameters: Parameters, own: LogDensity, sampled: pm.Model | None
) -> list[str]:
    """The likelihoods and Potentials that cut the draws off.

    ``own`` is the model's log density. If ``pm.sample`` ran, it saw that of ``sampled`` instead.
    """
    model, draws = parameters.model, _unconstrained_draws(trace, parameters)
    beyond = draws + _FURTHER * (draws - np.median(draws, axis=0)) * parameters.is_continuous
    rounded = {}
    for term in [*model.observed_RVs, *model.potentials]:
        if tests := rounding_tests(parameters.view.graph, model, [term], model.free_RVs):
            rounded[term] = np.any(own.function(tests).at_nodes(beyond, summed=True), axis=0)
    is_lost = np.any([np.zeros(len(draws)), *rounded.values()], axis=0)
    if is_lost.mean() <= _MOST_LOST:
        return []
    density = own if sampled is None else _pymc_density(sampled, parameters)
    is_lost[is_lost] = ~np.isfinite(density(beyond[is_lost]))
    if is_lost.mean() <= _MOST_LOST:
        return []
    # A bound that the model itself sets is met in a term where nothing rounds.
    for term, logp in zip([*model.basic_RVs, *model.potentials], own.summands(beyond), strict=True):
        is_lost &= np.isfinite(logp) | rounded.get(term, False)
    if is_lost.any():
        is_lost[is_lost] = _is_high_at_edge(density, draws[is_lost], beyond[is_lost])
    return [term.name for term, found in rounded.items() if np.mean(found & is_lost) > _MOST_LOST]


def _is_high_at_edge(density: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    start = density(inside)
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        is_inside = np.isfinite(density(middle))[:, None]
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    return density(inside) > start - _FALL


def _pymc_density(model: pm.Model, parameters: Parameters) -> Callable[[Array], Array]:
    logp, inputs = model.compile_logp(), parameters.inputs

    def at(*values: Array) -> Array:
        return logp({x.name: np.asarray(value, x.dtype) for x, value in zip(inputs, values, strict=True)})

    return lambda points: np.array(list(map(at, *split_nodes(points, parameters.shapes))))


def _unconstrained_draws(trace: DataTree, parameters: Parameters) -> Array:
    values = {rv.name: trace["posterior"].variables[rv.name].values for rv in parameters.free}
    rows = {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in values.items()}
    points = parameters.unconstrain({name: x[:: max(1, len(x) // _PROBES)] for name, x in rows.items()})
    return points[np.isfinite(points).all(axis=1)]
