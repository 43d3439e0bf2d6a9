"""The exact and the sampled posterior of one model and one set of data."""

import warnings
from typing import Any, NamedTuple

import pymc as pm

from bayes_ppl.arrays import Seed
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.model.data.binding import with_data
from bayes_ppl.model.data.contents import Contents
from bayes_ppl.model.view import given_model
from bayes_ppl.posterior.chunks import Summariser as ExactSummariser
from bayes_ppl.posterior.exact import ExactPosterior, exact
from bayes_ppl.sampling.chunks import Summariser
from bayes_ppl.sampling.convergence import ConvergenceWarning
from bayes_ppl.sampling.draws import Trace
from bayes_ppl.sampling.sample import sample
from bayes_ppl.tables import fold_each, is_chunked


class Routes(NamedTuple):
    """``refusal`` says why ``posterior`` is None."""

    model: pm.Model
    posterior: ExactPosterior | None
    refusal: str
    trace: Trace


def both_routes(
    model: pm.Model | ExactPosterior | None,
    data: Any,
    trace: Trace | None,
    random_seed: Seed,
    options: dict[str, Any],
) -> Routes:
    """Solve exactly if possible, and sample unless a trace is given."""
    if isinstance(model, ExactPosterior):
        if trace is None or data is not None:
            raise InputError("An exact posterior is checked against a trace, and takes no data=.")
        return Routes(model.model, model, "", trace)
    return _of_model(given_model(model), data, trace, random_seed, options)


def _of_model(
    model: pm.Model, data: Any, trace: Trace | None, random_seed: Seed, options: dict[str, Any]
) -> Routes:
    if not model.free_RVs:
        raise InputError("The model has no unknowns, so it has no posterior to check.")
    for_exact = for_sampler = None
    if is_chunked(data) and trace is None:
        summarisers = ExactSummariser(Contents.of(model)), Summariser(model)
        for_exact, for_sampler = fold_each(data, *summarisers, spare=NotConjugateError)
    elif is_chunked(data):
        for_exact = data
    elif data is not None:
        model = with_data(model, data)
    posterior, refusal = _solve(model, for_exact)
    if trace is None:
        with warnings.catch_warnings():
            # The verdict reports on mixing.
            warnings.simplefilter("ignore", ConvergenceWarning)
            trace = sample(model, data=for_sampler, random_seed=random_seed, **options)
    return Routes(model, posterior, refusal, trace)


def _solve(model: pm.Model, data: Any) -> tuple[ExactPosterior | None, str]:
    if isinstance(data, NotConjugateError):
        return None, str(data)
    try:
        return exact(model, data=data), ""
    except NotConjugateError as error:
        return None, str(error)
