"""``sample``: draws from any PyMC model."""

import warnings
from typing import Any

import pymc as pm
from xarray import DataTree

from bayes_ppl.arrays import Seed
from bayes_ppl.progress import is_watched
from bayes_ppl.sampling.convergence import ConvergenceWarning, assess


def sample(
    model: pm.Model | None = None,
    draws: int = 1000,
    *,
    chains: int = 4,
    data: Any = None,
    reduce: bool = True,
    random_seed: Seed = None,
    **options: Any,
) -> DataTree:
    """Sample a model's posterior, and check convergence."""
    model = pm.modelcontext(model)
    if data is not None:
        from bayes_ppl.reading.data import with_data

        model = with_data(model, data)
    options.setdefault("quiet", not options.get("progressbar", is_watched()))
    trace = pm.sample(draws, chains=chains, model=model, random_seed=random_seed, **options)
    free = {rv.name: trace.posterior[rv.name].values for rv in model.free_RVs if rv.name in trace.posterior}
    diverging = trace.sample_stats.get("diverging")
    convergence = assess(free, 0 if diverging is None else int(diverging.sum()))
    trace.posterior.attrs.update(convergence.as_attrs())
    if convergence.problems:
        warnings.warn(" ".join(convergence.problems), ConvergenceWarning, stacklevel=2)
    return trace
