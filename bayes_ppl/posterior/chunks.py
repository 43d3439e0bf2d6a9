"""The exact posterior of more rows than fit in memory: each chunk becomes statistics, which add."""

from dataclasses import dataclass

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.model.data.binding import Batch, Binder, with_batch
from bayes_ppl.model.data.condensing import Condenser
from bayes_ppl.model.data.contents import Contents, thin
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.state import Layouts, PosteriorState, merge_layouts, read_layouts, why_not_additive
from bayes_ppl.posterior.statistics import Statistics
from bayes_ppl.posterior.structure import find_structure
from bayes_ppl.tables import Table


@dataclass(frozen=True, eq=False)
class ChunkStatistics:
    """All that the exact posterior needs of some chunks."""

    statistics: Statistics
    layouts: Layouts
    example: Batch

    def __add__(self, other: "ChunkStatistics") -> "ChunkStatistics":
        example = max(self.example, other.example, key=lambda batch: sum(batch.lengths.values()))
        layouts = merge_layouts(self.layouts, other.layouts)
        return ChunkStatistics(self.statistics + other.statistics, layouts, example)


class Summariser:
    """Turns a chunk into its ``ChunkStatistics``. It is sent to Dask workers, so it holds few rows."""

    def __init__(self, contents: Contents) -> None:
        self._model = contents.thinned().declared
        self._binder = Binder(self._model)
        self._condense = Condenser(self._model, self._binder)

    def __call__(self, chunk: Table) -> ChunkStatistics:
        batch = self._binder.chunk(chunk)
        try:
            return self._summarise(self._binder, batch, *self._condense(batch))
        except InputError:  # Once more on the rows as they came, for an error that names the right one.
            return self.summarise(self._binder, batch)

    def summarise(self, binder: Binder, batch: Batch) -> ChunkStatistics:
        """The statistics of the observed variables whose values are in the batch."""
        return self._summarise(binder, batch, batch, {})

    def _summarise(
        self, binder: Binder, batch: Batch, condensed: Batch, repeats: dict[str, Array]
    ) -> ChunkStatistics:
        factorized = self._read(condensed, repeats)
        if reason := why_not_additive(factorized, batch.values):
            raise NotConjugateError(
                f"This model cannot be fitted a part at a time: {reason}. Pass one whole table."
            )
        outcomes = binder.outcomes(batch)
        summaries = {
            key: summary
            for key, summary in factorized.summarise().summaries.items()
            if key[0] in outcomes and summary.rows
        }
        layouts = {name: layout for name, layout in read_layouts(factorized).items() if name in outcomes}
        missing = batch.n_dropped + sum(int(mask.sum()) for mask in batch.gaps.values())
        return ChunkStatistics(
            Statistics(summaries, missing), layouts if summaries else {}, thin(binder.slots, batch)
        )

    def _read(self, batch: Batch, repeats: dict[str, Array]) -> FactorizedModel:
        """Copying the model is slow, and needed only to leave out single outcomes."""
        if batch.gaps:
            return FactorizedModel.read(with_batch(self._model, batch))
        view = ModelView(self._model, _overrides(batch), repeats=repeats)
        return FactorizedModel(view, find_structure(view))


def fit_chunks(contents: Contents, total: ChunkStatistics) -> PosteriorState:
    """The fit in which the chunks replace the rows of the contents."""
    # Observed variables that hold plain arrays may have gaps too.
    elsewhere = Statistics({}, ModelView(contents.thinned().declared).count_missing())
    return PosteriorState.of_statistics(
        contents.replaced(total.example), total.statistics + elsewhere, total.layouts
    )


def _overrides(batch: Batch) -> dict[str, Array]:
    """The values of the ``pm.Data``, and the lengths of the dims."""
    return batch.values | {dim: np.array(n) for axis, n in batch.lengths.items() for dim in axis.dims}
