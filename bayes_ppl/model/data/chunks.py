"""Matching each of many chunks to a model, once, for whichever routes reduce them."""

from collections.abc import Callable
from functools import partial

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.data_variables import ModelAxis
from bayes_ppl.model.data.binding import Binder, BoundData
from bayes_ppl.model.data.model_data import ModelData
from bayes_ppl.tables import Source, Table, fold

# Fewer rows could pass the test of splitting by luck, as x - x.mean() does where all x are equal.
_FEWEST_ROWS_TO_VERIFY = 8


class ChunkBinder(Binder):
    """A binder for chunks, whose likelihoods are multiplied. It holds few rows, as Dask copies it.

    If it ``continues``, the chunks come after the given data, and do not replace them.
    """

    def __init__(self, data: ModelData, continues: bool = False) -> None:
        super().__init__(data.examples().declared)
        self._require_separable(None, self.row_axes)
        self._widths = {axis: axis.length for axis in self.column_axes if continues}
        self._settings: dict[str, Array] = {}
        self._is_verified = False

    def fold[S](self, source: Source, reduce: Callable[[BoundData], S]) -> S:
        """The sum of ``reduce`` over the chunks of the source, in one pass."""
        return fold(source, partial(self._reduce_chunk, reduce))

    def _reduce_chunk[S](self, reduce: Callable[[BoundData], S], chunk: Table) -> S:
        bound = self(chunk)
        for name in bound.values:
            if self.variables[name].in_prior:
                raise InputError(f"{name!r} is part of a prior, so a chunk cannot set it. Use pm.set_data.")
        # As in stepwise updates, a setting such as a known sd holds until a later chunk changes it.
        bound.values = self._settings | bound.values
        self._settings = {
            name: x for name, x in bound.values.items() if not self.variables[name].is_observation
        }
        if not self._is_verified:
            self._require_separable(bound, self.row_axes)
            self._is_verified = all(bound.lengths.get(x, 0) >= _FEWEST_ROWS_TO_VERIFY for x in self.row_axes)
        for axis in self.column_axes:  # Matrices of different widths can only be parts of the columns.
            if self._widths.setdefault(axis, bound.lengths[axis]) != bound.lengths[axis]:
                self._require_separable(bound, [axis])
        return reduce(bound)

    def _require_separable(self, bound: BoundData | None, axes: list[ModelAxis]) -> None:
        if reason := self.why_not_separable(bound, axes):
            raise InputError(f"This model cannot be fitted in chunks: {reason}. Pass one whole table.")
