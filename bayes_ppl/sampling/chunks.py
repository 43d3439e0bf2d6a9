"""The reduced likelihood of more rows than fit in memory, built in one pass."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.model.data.binding import Batch, Binder
from bayes_ppl.model.data.copies import copy_with
from bayes_ppl.model.data.slots import Axis
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.reduction.likelihoods import (
    constant_difference,
    leaf_observations,
    original_witness,
    with_known_shapes,
    witness,
)
from bayes_ppl.model.reduction.rules import read_likelihood
from bayes_ppl.model.reduction.tables import Table
from bayes_ppl.tables import Table as Chunk

# With this many distinct rows, a likelihood that has not shrunk is taken to have no statistics.
_PATIENCE = 100_000


@dataclass(frozen=True)
class Outcome:
    """What is kept of one observed variable's rows."""

    name: str
    table: Table
    log_likelihood: Array  # PyMC's own, over every row, at the probes; the table must reproduce it.
    example: dict[str, Array]  # Two rows, from which the reduced graph can be read again.

    def __add__(self, other: "Outcome") -> "Outcome":
        total = Outcome(
            self.name, self.table + other.table, self.log_likelihood + other.log_likelihood, self.example
        )
        if len(total.table) > _PATIENCE:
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
class ChunkSummary:
    """Some chunks, reduced. Summaries add, and ``sample`` takes their sum as ``data``."""

    outcomes: dict[str, Outcome]

    def __add__(self, other: "ChunkSummary") -> "ChunkSummary":
        both = self.outcomes.keys() & other.outcomes.keys()
        return ChunkSummary(
            self.outcomes | other.outcomes | {n: self.outcomes[n] + other.outcomes[n] for n in both}
        )


class Summariser:
    """Turns a chunk into a ``ChunkSummary``; pass it to ``fold``. Can be sent to Dask's workers."""

    def __init__(self, model: pm.Model) -> None:
        self._model, self._binder = model, Binder(model)
        if reason := self._binder.why_not_in_chunks():
            raise _refusal(reason)
        self._axes = {name: axis for axis in self._binder.row_axes for name in axis.outcomes}
        by_row = {model[slot.name] for axis in self._axes.values() for slot in self._binder.along(axis)}
        by_row |= {model[name] for name in self._axes}
        for potential in model.potentials:
            if not by_row.isdisjoint(ancestors([potential])):
                raise _refusal(f"the Potential {potential.name!r} needs the rows")
        for name in self._axes.keys() - {rv.name for rv in leaf_observations(model, model.basic_RVs)}:
            raise _refusal(f"other variables depend on {name!r}")
        self.needs_rows = [x.name for x in model.deterministics if not by_row.isdisjoint(ancestors([x]))]
        self._probes = Parameters(model).probes()

    def __call__(self, chunk: Chunk) -> ChunkSummary:
        batch = self._binder.chunk(chunk)
        rows = {name: self._observed_rows(name, batch) for name in self._axes}
        return ChunkSummary(
            {name: self._reduce(name, batch, kept) for name, kept in rows.items() if len(kept)}
        )

    def restore(self, summary: ChunkSummary) -> tuple[pm.Model, dict[Variable, Variable], float]:
        """A copy of the model, the verified terms that stand for its rows, and the constant they lack."""
        if not summary.outcomes:
            raise InputError("The chunks hold no rows with an outcome.")
        along_rows = {slot.name for axis in self._axes.values() for slot in self._binder.along(axis)}
        examples = [outcome.example for outcome in summary.outcomes.values()]
        others = {
            n: x
            for example in examples
            for n, x in example.items()
            if n in self._binder.slots.keys() - along_rows
        }
        model = copy_with(self._model, others, {}, {}, 0)
        terms = {model[name]: 0.0 * model.free_RVs[0].sum() for name in self._axes}
        offsets = []
        for name, outcome in summary.outcomes.items():
            outcome.require_statistics()
            rv = model[name]
            graph = StaticEvaluator(outcome.example)
            terms[rv] = with_known_shapes(
                read_likelihood(model, rv, graph).loaded(outcome.table).terms, graph
            )
            offsets.append(self._verify(model, terms[rv], outcome))
        return model, terms, sum(offsets)

    def _verify(self, model: pm.Model, terms: Variable, outcome: Outcome) -> float:
        try:
            reduced = witness(model, terms, StaticEvaluator(outcome.example))(self._probes)
            offset = constant_difference(outcome.log_likelihood, reduced)
        except IndexError:  # An operation that could not be followed row by row.
            offset = None
        if offset is None:
            raise _refusal(
                f"no statistics that add across chunks reproduce the likelihood of {outcome.name!r}"
            )
        return offset

    def _observed_rows(self, name: str, batch: Batch) -> Array:
        rows = np.arange(batch.lengths[self._axes[name]])
        if name not in batch.gaps:
            return rows
        gaps = batch.gaps[name].reshape(len(rows), -1)
        if (gaps.any(axis=1) != gaps.all(axis=1)).any():
            raise _refusal(f"some rows of {name!r} are only partly missing")
        return rows[~gaps[:, 0]]

    def _reduce(self, name: str, batch: Batch, rows: Array) -> Outcome:
        rv, axis = self._model[name], self._axes[name]
        example = self._take(batch, axis, np.resize(rows, 2))
        # An array of one row would be read as a value that all rows share; so read it twice, and halve.
        is_single = len(rows) == 1
        graph = StaticEvaluator(example if is_single else self._take(batch, axis, rows))
        table = read_likelihood(self._model, rv, graph).table.compressed()
        original = original_witness(self._model, rv, graph)(self._probes)
        return (
            Outcome(name, table.halved(), original / 2, example)
            if is_single
            else Outcome(name, table, original, example)
        )

    def _take(self, batch: Batch, axis: Axis, rows: Array) -> dict[str, Array]:
        """Values by name for some rows, with the lengths of the dims that count them."""
        values = batch.values | {dim: np.array(len(rows)) for dim in axis.dims}
        for slot in self._binder.along(axis):
            if slot.name in values:
                values[slot.name] = values[slot.name].take(rows, axis=slot.axes.index(axis))
        return values


def _refusal(reason: str) -> InputError:
    return InputError(f"This model cannot be sampled in chunks: {reason}. Pass one whole table.")
