"""The reference and the sampled posterior of one model and one set of data."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pymc as pm

from bayes_ppl.arrays import Seed
from bayes_ppl.checking.statistics.comparison import REFERENCE_SEED
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.model.data.binding import BoundData
from bayes_ppl.model.data.chunks import ChunkBinder
from bayes_ppl.model.data.copies import copy_model
from bayes_ppl.model.data.model_data import ModelData, with_data, without_missing
from bayes_ppl.model.view import ModelView, given_model
from bayes_ppl.posterior.chunks import ChunkStatistics, ChunkSummariser
from bayes_ppl.posterior.exact import reference
from bayes_ppl.posterior.result import Posterior
from bayes_ppl.sampling.chunks import ChunkReducer, ReducedChunks
from bayes_ppl.sampling.convergence import ConvergenceWarning
from bayes_ppl.sampling.draws import Trace
from bayes_ppl.tables import is_chunked


class Routes(NamedTuple):
    """``refusal`` says why ``posterior`` is None."""

    model: pm.Model
    posterior: Posterior | None
    refusal: str
    trace: Trace


@dataclass(frozen=True)
class _ChunkResults:
    """What each route makes of the same chunks. The sampler goes on if the exact route refuses."""

    for_exact: ChunkStatistics | NotConjugateError
    for_sampler: ReducedChunks

    @classmethod
    def of(cls, summarise: ChunkSummariser, reduce: ChunkReducer, bound: BoundData) -> "_ChunkResults":
        try:
            return cls(summarise(bound), reduce(bound))
        except NotConjugateError as error:
            return cls(error.with_traceback(None), reduce(bound))

    def __add__(self, other: "_ChunkResults") -> "_ChunkResults":
        first, second, reduced = self.for_exact, other.for_exact, self.for_sampler + other.for_sampler
        if isinstance(first, NotConjugateError):
            return _ChunkResults(first, reduced)
        return _ChunkResults(second if isinstance(second, NotConjugateError) else first + second, reduced)


def both_routes(
    model: pm.Model | Posterior | None,
    data: Any,
    trace: Trace | None,
    random_seed: Seed,
    options: dict[str, Any],
) -> Routes:
    """Find the reference if there is one, and sample unless a trace is given."""
    if isinstance(model, Posterior):
        if data is not None:
            raise InputError(
                "A posterior already has its data, and takes no data=. Pass its model, or update it."
            )
        if trace is None:
            trace = _sample(given_model(model), None, random_seed, options)
        return Routes(model.model, model, "", trace)
    return _of_model(given_model(model), data, trace, random_seed, options)


def _of_model(
    model: pm.Model, data: Any, trace: Trace | None, random_seed: Seed, options: dict[str, Any]
) -> Routes:
    if not model.free_RVs:
        raise InputError("The model has no unknowns, so it has no posterior to check.")
    view = for_exact = for_sampler = None
    if is_chunked(data) and trace is None:
        binder = ChunkBinder(ModelData.of(model))
        both = binder.fold(data, partial(_ChunkResults.of, ChunkSummariser(binder), ChunkReducer(binder)))
        for_exact, for_sampler = both.for_exact, both.for_sampler
    elif is_chunked(data):
        for_exact = data
    else:
        if data is not None:
            model = with_data(model, data)
        elif trace is None:
            model = without_missing(model)
        # A step method that the user built holds the variables of their own model, not those of a copy.
        if options.get("step") is None:
            with suppress(NotConjugateError):  # The exact route says why, and the sampler needs no view.
                view = ModelView(copy_model(model))
    posterior, refusal = _solve(view or model, for_exact)
    if trace is None:
        trace = _sample(view or model, for_sampler, random_seed, options)
    return Routes(model, posterior, refusal, trace)


def _sample(
    model: pm.Model | ModelView, data: ReducedChunks | None, random_seed: Seed, options: dict[str, Any]
) -> Trace:
    from bayes_ppl.sampling.cliffs import CutOffError
    from bayes_ppl.sampling.sample import sample  # The sampler takes seconds to import.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The verdict reports on mixing.
        try:
            return sample(model, data=data, random_seed=random_seed, **options)
        except CutOffError as error:  # Judging such draws is what a check is for.
            return error.trace


def _solve(model: pm.Model | ModelView, data: Any) -> tuple[Posterior | None, str]:
    if isinstance(data, NotConjugateError):
        return None, str(data)
    try:
        return reference(model, data, REFERENCE_SEED), ""
    except NotConjugateError as error:
        return None, str(error)
