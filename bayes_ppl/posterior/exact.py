"""The calls that give a posterior: ``exact``, ``reference`` and ``load``."""

from dataclasses import replace
from typing import Literal

import numpy as np

from bayes_ppl.arrays import Seed
from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike
from bayes_ppl.model.view import AnyModel, ModelView, given_model
from bayes_ppl.posterior import fitting, storage
from bayes_ppl.posterior.chunks import ChunkStatistics
from bayes_ppl.posterior.result import ExactPosterior as ExactPosterior
from bayes_ppl.posterior.result import Posterior as Posterior
from bayes_ppl.posterior.result import posterior_of
from bayes_ppl.posterior.weighting import Weighting
from bayes_ppl.tables import Source


def exact(
    model: AnyModel | ModelView | None = None, *, data: Source | ChunkStatistics | None = None
) -> ExactPosterior:
    """The exact posterior: in closed form, with a few unknowns integrated or summed numerically.

    Parameters
    ----------
    model
        A PyMC or Bambi model; by default that of the enclosing ``with`` block.
    data
        Replaces the model's ``pm.Data``, by name: a DataFrame, a mapping, an iterable of either, or a Dask
        DataFrame.

    Returns
    -------
    ExactPosterior
        Its marginals and evidence are accurate to 1e-6.

    Raises
    ------
    NotConjugateError
        With the variable and the reason, for a model that has no such posterior.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Binomial("good", n=3, p=pm.Beta("p", 1, 1), observed=2)
    ...     print(bp.exact()["p"])
    Beta(alpha=3, beta=2)
    """
    state = fitting.fit(model if isinstance(model, ModelView) else given_model(model), data)
    return ExactPosterior(state.joint, state)


def reference(
    model: AnyModel | ModelView | None = None,
    data: Source | ChunkStatistics | None = None,
    random_seed: Seed = None,
    *,
    ess: float = 10_000,
    max_seconds: float = 120,
    method: Literal["importance sampling"] | None = None,
) -> Posterior:
    """The exact posterior if there is one, and otherwise independent weighted draws with a stated error.

    The draws come from adaptive importance sampling. No Markov chain takes part.

    Parameters
    ----------
    model, data
        As for ``exact``. Chunks need an exact posterior.
    random_seed
        Seeds the weighted draws.
    ess
        The effective sample size that they must reach; at least 1,000.
    max_seconds
        They are refused as soon as it is clear that they would take longer.
    method
        ``"importance sampling"`` gives weighted draws even where an exact posterior exists.

    Returns
    -------
    Posterior
        ``method`` says which kind it is, and ``error`` how precise.

    Raises
    ------
    NotConjugateError
        With the reason, if the weights are too uneven or two independent runs disagree.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(50, 4))
    >>> with pm.Model():
    ...     _ = pm.Bernoulli("y", logit_p=x @ pm.Normal("b", shape=4), observed=x[:, 0] > 0)
    ...     posterior = bp.reference(random_seed=1)
    >>> posterior.method, posterior.ess >= 10_000
    ('importance sampling', True)
    """
    if method not in (None, "importance sampling"):
        raise InputError(f"method must be None or 'importance sampling', got {method!r}.")
    if not 1000 <= ess < np.inf:
        raise InputError(
            f"ess must be at least 1,000, for the checks of the weights to mean much; got {ess!r}."
        )
    if not max_seconds > 0:
        raise InputError(f"max_seconds must be positive, got {max_seconds!r}.")
    seed = int(np.random.default_rng(random_seed).integers(2**53))
    weighting = Weighting(float(ess), float(max_seconds), seed, prefers_exact=method is None)
    state = fitting.fit(model if isinstance(model, ModelView) else given_model(model), data, weighting)
    return posterior_of(state if state.joint.ess < np.inf else replace(state, weighting=None))


def load(path: PathLike, model: AnyModel | None = None) -> Posterior:
    """Read what ``posterior.save`` wrote.

    Parameters
    ----------
    path
        The file.
    model
        The same declaration, apart from the rows that it holds; by default that of the enclosing block.

    Returns
    -------
    Posterior
        An ``ExactPosterior`` if that was saved. Weighted draws are made again, from their seed.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=pm.Data("y", [1, 1, 0]))
    ...     bp.exact().save("hits.nc")
    ...     print(bp.load("hits.nc")["p"])
    Beta(alpha=3, beta=2)
    """
    return posterior_of(storage.load(path, given_model(model)))
