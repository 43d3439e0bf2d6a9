"""The exact and the sampled posterior of one model and one set of data."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import pymc as pm

from bayes_ppl.arrays import Seed
from bayes_ppl.checking.draws import Trace
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.posterior.exact import ExactPosterior, exact
from bayes_ppl.reading.data import with_data
from bayes_ppl.sampling.chunks import ChunkSummary, Summariser
from bayes_ppl.sampling.convergence import ConvergenceWarning
from bayes_ppl.sampling.sample import sample
from bayes_ppl.tables import as_table, is_chunked, is_one_shot


class Routes(NamedTuple):
    """``refusal`` says why ``posterior`` is None."""

    model: pm.Model
    posterior: ExactPosterior | None
    refusal: str
    trace: Trace


def given_model(model: pm.Model | None) -> pm.Model:
    """The model, by default that of the enclosing ``with`` block."""
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not isinstance(model, pm.Model):
        raise InputError(f"Expected a pm.Model, got {type(model).__name__}.")
    return model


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
    model = given_model(model)
    if not model.free_RVs:
        raise InputError("The model has no unknowns, so it has no posterior to check.")
    if data is not None and not is_chunked(data):
        model, data = with_data(model, data), None
    if trace is None and is_one_shot(data):
        data = _Relay(data, Summariser(model))
    posterior, refusal = None, ""
    try:
        posterior = exact(model, data=data)
    except NotConjugateError as error:
        refusal = str(error)
    if trace is None:
        data = data.total() if isinstance(data, _Relay) else data
        with warnings.catch_warnings():
            # The verdict reports on mixing.
            warnings.simplefilter("ignore", ConvergenceWarning)
            trace = sample(model, data=data, random_seed=random_seed, **options)
    return Routes(model, posterior, refusal, trace)


class _Relay(Iterator[Any]):
    """Hands chunks on to the exact route and reduces them for the sampler, so that they are read once."""

    def __init__(self, chunks: Iterator[Any], summarise: Summariser) -> None:
        self._total = ChunkSummary({})
        self._chunks = self._relay(chunks, summarise)

    def __next__(self) -> Any:
        return next(self._chunks)

    def total(self) -> ChunkSummary:
        """Of all chunks, including any that the exact route left unread."""
        for _ in self._chunks:
            pass
        return self._total

    def _relay(self, chunks: Iterator[Any], summarise: Summariser) -> Iterator[Any]:
        for chunk in map(as_table, chunks):
            yield chunk
            if len(chunk):
                self._total += summarise(chunk)
