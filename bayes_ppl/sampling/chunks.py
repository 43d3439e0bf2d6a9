"""The reduced likelihood of more rows than fit in memory, built in one pass."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.logp import with_known_shapes
from bayes_ppl.graph.nodes import Variable, upstream
from bayes_ppl.model.data.binding import BoundData
from bayes_ppl.model.data.chunks import ChunkBinder
from bayes_ppl.model.data.copies import copy_with
from bayes_ppl.model.data.model_data import ModelData
from bayes_ppl.model.log_density import REDUCED, LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.reduction.likelihoods import leaf_observations, read_likelihood
from bayes_ppl.model.reduction.tables import CellSums
from bayes_ppl.model.view import ModelView
from bayes_ppl.tables import Source

# With this many distinct rows, a likelihood that has not shrunk is taken to have no statistics.
_MOST_DISTINCT_ROWS = 100_000


@dataclass(frozen=True)
class ReducedOutcome:
    """What is kept of one observed variable's rows."""

    name: str
    table: CellSums
    log_likelihood: Array  # PyMC's own, over every row, at the probes; the table must reproduce it.
    example: dict[str, Array]  # Two rows, from which the reduced graph can be read again.

    def __add__(self, other: "ReducedOutcome") -> "ReducedOutcome":
        total = ReducedOutcome(
            self.name, self.table + other.table, self.log_likelihood + other.log_likelihood, self.example
        )
        if len(total.table) > _MOST_DISTINCT_ROWS:
            total.require_statistics()
        return total

    def require_statistics(self) -> None:
        """Rows that differ only by group will repeat; rows that differ by a measurement will not."""
        is_measured = any(key.dtype.kind == "f" for key in self.table.keys)
        if is_measured and len(self.table) > self.table.values[:, 0].sum() / 2:
            raise _refusal(
                f"the likelihood of {self.name!r} has no sufficient statistics, and its rows differ"
            )


@dataclass(frozen=True)
class ReducedChunks:
    """Some chunks, reduced. They add, and ``sample`` takes their sum as ``data``."""

    outcomes: dict[str, ReducedOutcome]

    def __add__(self, other: "ReducedChunks") -> "ReducedChunks":
        both = self.outcomes.keys() & other.outcomes.keys()
        return ReducedChunks(
            self.outcomes | other.outcomes | {n: self.outcomes[n] + other.outcomes[n] for n in both}
        )


class ChunkLikelihood(NamedTuple):
    """The likelihood of all the chunks, verified against PyMC's."""

    model: pm.Model  # A copy of the user's.
    terms: dict[Variable, Variable]  # By observed variable, what stands for its rows.
    offset: float  # The constant that the terms lack.
    needs_rows: list[str]  # The Deterministics that cannot be computed.


class ChunkReducer:
    """Turns what a binder has matched into ``ReducedChunks``. Can be sent to Dask's workers."""

    def __init__(self, binder: ChunkBinder) -> None:
        model = binder.model
        self._binder, self._model = binder, model
        self._axes = {name: axis for axis in binder.row_axes for name in axis.outcomes}
        along_rows = {data.name for axis in self._axes.values() for data in binder.along(axis)}
        self._settings = binder.variables.keys() - along_rows
        by_row = {model[name] for name in (*along_rows, *self._axes)}
        for potential in model.potentials:
            if not by_row.isdisjoint(upstream([potential])):
                raise _refusal(f"the Potential {potential.name!r} needs the rows")
        for name in self._axes.keys() - {rv.name for rv in leaf_observations(model, model.basic_RVs)}:
            raise _refusal(f"other variables depend on {name!r}")
        self._needs_rows = [x.name for x in model.deterministics if not by_row.isdisjoint(upstream([x]))]
        self._probes = Parameters(ModelView(model)).probes()

    def __call__(self, bound: BoundData) -> ReducedChunks:
        rows = {name: self._observed_rows(name, bound) for name in self._axes}
        return ReducedChunks(
            {name: self._reduce(name, bound, kept) for name, kept in rows.items() if len(kept)}
        )

    def restore(self, reduced: ReducedChunks) -> ChunkLikelihood:
        """Turn the sum of the chunks into terms of the model."""
        if not reduced.outcomes:
            raise InputError("The chunks hold no rows with an outcome.")
        examples = [outcome.example for outcome in reduced.outcomes.values()]
        settings = {name: x for example in examples for name, x in example.items() if name in self._settings}
        model = copy_with(self._model, settings, {}, {}, 0)
        terms = {model[name]: 0.0 * model.free_RVs[0].sum() for name in self._axes}
        offsets = []
        for name, outcome in reduced.outcomes.items():
            outcome.require_statistics()
            rv = model[name]
            graph = StaticEvaluator(outcome.example)
            terms[rv] = with_known_shapes(
                read_likelihood(model, rv, graph).loaded(outcome.table).terms, graph
            )
            offsets.append(self._verify(model, terms[rv], outcome))
        return ChunkLikelihood(model, terms, sum(offsets), self._needs_rows)

    def _verify(self, model: pm.Model, terms: Variable, outcome: ReducedOutcome) -> float:
        try:
            reduced = LogDensity(ModelView(model, outcome.example), [terms])
            excess = reduced.offset(self._probes, outcome.log_likelihood, REDUCED, up_to_constant=True)
        except IndexError:  # An operation that could not be followed row by row.
            excess = None
        if excess is None:
            raise _refusal(
                f"no statistics that add across chunks reproduce the likelihood of {outcome.name!r}"
            )
        return -excess

    def _observed_rows(self, name: str, bound: BoundData) -> Array:
        rows = np.arange(bound.lengths[self._axes[name]])
        if name not in bound.gaps:
            return rows
        gaps = bound.gaps[name].reshape(len(rows), -1)
        if (gaps.any(axis=1) != gaps.all(axis=1)).any():
            raise _refusal(f"some rows of {name!r} are only partly missing")
        return rows[~gaps[:, 0]]

    def _reduce(self, name: str, bound: BoundData, rows: Array) -> ReducedOutcome:
        rv, axis = self._model[name], self._axes[name]
        example, whole = (
            bound.take(self._binder.variables, axis, kept).overrides for kept in (np.resize(rows, 2), rows)
        )
        # An array of one row would be read as a value that all rows share; so read it twice, and halve.
        is_single = len(rows) == 1
        view = ModelView(self._model, example if is_single else whole)
        table = read_likelihood(self._model, rv, view.graph).table.compressed()
        original = LogDensity(view, [rv])(self._probes)
        if is_single:
            table, original = table.halved(), original / 2
        return ReducedOutcome(name, table, original, example)


def reduce_chunks(model: pm.Model, source: Source | ReducedChunks) -> ChunkLikelihood:
    """Read the chunks, unless that is done, and give what the sampler needs in place of their rows."""
    binder = ChunkBinder(ModelData.of(model))
    reducer = ChunkReducer(binder)
    return reducer.restore(source if isinstance(source, ReducedChunks) else binder.fold(source, reducer))


def _refusal(reason: str) -> InputError:
    return InputError(f"This model cannot be sampled in chunks: {reason}. Pass one whole table.")
