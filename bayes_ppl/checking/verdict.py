"""``check``: do these draws come from this model's posterior?"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from xarray import DataArray

from bayes_ppl.arrays import Seed
from bayes_ppl.checking.reasons import Decision, decide
from bayes_ppl.checking.result import CheckResult
from bayes_ppl.checking.routes import both_routes
from bayes_ppl.checking.statistics.comparison import compare, moments_and_mixing
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.posterior.exact import ExactPosterior
from bayes_ppl.sampling.bins import SUPPORT_ATTRS
from bayes_ppl.sampling.convergence import assess
from bayes_ppl.sampling.draws import Trace, align, by_element, labels_of, read_draws, require_chains_first


def check(
    model: pm.Model | ExactPosterior | None = None,
    trace: Trace | None = None,
    *,
    data: Any = None,
    var_names: str | Sequence[str] | None = None,
    random_seed: Seed = None,
    **sample_options: Any,
) -> CheckResult:
    """Compare a model's sampled posterior with its exact one.

    Parameters
    ----------
    model
        A PyMC model or, with a ``trace``, an ``ExactPosterior``.
    trace
        Anyone's draws: a ``DataTree``, or a dict of (chain, draw, ...) arrays. By default, our own.
    data
        Replaces the model's data on both routes, as in ``exact``. Chunks are read once.
    var_names
        Compare only these variables. By default the trace must hold every free variable.
    random_seed
        Seeds the sampler. The verdict on a given trace is always the same.
    sample_options
        Passed to ``sample``: ``draws``, ``chains``, ``target_accept`` and so on.
    """
    if trace is not None and sample_options:
        raise InputError(
            f"A trace is given, so nothing is sampled and {list(sample_options)} would do nothing."
        )
    given = None if trace is None else read_draws(trace)
    routes = both_routes(model, data, trace, random_seed, sample_options)
    draws = given or read_draws(routes.trace)
    posterior = routes.posterior
    if posterior is None:
        draws = {
            name: draws[name]
            for name in _chosen(var_names, draws, [], [rv.name for rv in routes.model.free_RVs])
        }
        decision, table = _without_exact(draws, routes.refusal)
    else:
        usable = list(posterior) if var_names is not None else _usual(posterior, draws)
        names = _chosen(var_names, draws, list(posterior.parameters), usable)
        draws = {name: _aligned(draws[name], posterior) for name in names}
        _validate(draws)
        comparison = compare(posterior, {name: variable.to_numpy() for name, variable in draws.items()})
        decision, table = decide(comparison), comparison.table
    return CheckResult(*decision, table, routes.model, posterior, routes.trace, draws)


def _usual(posterior: ExactPosterior, draws: dict[str, DataArray]) -> list[str]:
    """The parameters and their affine Deterministics, except large ones such as a mean for each data row."""
    size = sum(len(posterior.labels(name)) for name in posterior.parameters)
    others = [
        name for name in draws if name not in posterior.parameters and prod(draws[name].shape[2:]) <= size
    ]
    return [*posterior.parameters, *(name for name in others if name in posterior)]


def _chosen(
    var_names: str | Sequence[str] | None, draws: dict[str, DataArray], needed: list[str], usable: list[str]
) -> list[str]:
    """The variables to compare, in the model's order."""
    if var_names is not None:
        needed = [var_names] if isinstance(var_names, str) else list(var_names)
        if unknown := [name for name in needed if name not in usable]:
            raise unknown_name("parameter", unknown[0], usable)
        usable = needed
    names = [name for name in usable if name in draws and draws[name].size]
    missing = [name for name in needed if name not in draws]
    if missing or not names:
        hint = " Pass var_names= to compare only some." if names and var_names is None else ""
        raise InputError(f"The trace has no draws of {missing or usable}; it holds {list(draws)}.{hint}")
    return names


def _aligned(variable: DataArray, posterior: ExactPosterior) -> DataArray:
    model, marginal = posterior.model, posterior[str(variable.name)]
    aligned = align(variable, marginal.shape, model.named_vars_to_dims.get(variable.name, ()), model.coords)
    support = (np.broadcast_to(bound, marginal.shape).ravel() for bound in marginal.support())
    return aligned.assign_attrs(dict(zip(SUPPORT_ATTRS, support, strict=True)))


def _validate(draws: dict[str, DataArray]) -> None:
    sizes = {name: variable.shape[:2] for name, variable in draws.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"Every variable needs the same number of chains and draws, got {sizes}.")
    for name, variable in draws.items():
        require_chains_first(name, variable.shape)
        if (gaps := np.isnan(variable.to_numpy())).any():
            chain, draw, element = np.argwhere(by_element(gaps))[0]
            raise InputError(
                f"{gaps.sum():,} of the draws of {name!r} are NaN, "
                f"the first in {labels_of(variable)[element]} at chain {chain}, draw {draw}."
            )


def _without_exact(draws: dict[str, DataArray], refusal: str) -> tuple[Decision, pd.DataFrame]:
    _validate(draws)
    arrays = {name: variable.to_numpy().astype(float) for name, variable in draws.items()}
    table = pd.concat(
        [moments_and_mixing(None, part.reshape(*part.shape[:2], -1)) for part in arrays.values()]
    )
    table = table.set_axis([label for variable in draws.values() for label in labels_of(variable)])
    untested = dict.fromkeys(["z", "p_value", "unseen_shift", "unseen_spread"], np.nan)
    cause = refusal.removeprefix("No exact posterior: ")
    reason = " ".join([f"There is no exact posterior to compare with: {cause}", *assess(arrays).problems])
    return Decision("inconclusive", reason), table.assign(statistic=None, **untested, verdict="inconclusive")
