"""The exact posterior of more rows than fit in memory: each chunk becomes statistics, which add."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.model.data.aggregation import Aggregator
from bayes_ppl.model.data.binding import Binder, BoundData
from bayes_ppl.model.data.model_data import with_bound
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.layouts import Layouts, merge_layouts, read_layouts, why_not_additive
from bayes_ppl.posterior.statistics import Statistics
from bayes_ppl.posterior.structure import find_structure


@dataclass(frozen=True, eq=False)
class ChunkStatistics:
    """All that the exact posterior needs of some chunks."""

    statistics: Statistics
    layouts: Layouts
    example: BoundData
    #: The example's values that are not rows, such as a known sd. They apply to later updates.
    settings: dict[str, Array]

    def __add__(self, later: "ChunkStatistics") -> "ChunkStatistics":
        # More rows verify more, but the last settings must be kept, and rows are valid only under their own.
        is_same = all(
            np.array_equal(x, self.settings.get(name, np.nan)) for name, x in later.settings.items()
        )
        is_smaller = sum(later.example.lengths.values()) < sum(self.example.lengths.values())
        kept = self if is_smaller and (is_same or not later.layouts) else later
        layouts = merge_layouts(self.layouts, later.layouts)
        return replace(kept, statistics=self.statistics + later.statistics, layouts=layouts)


class ChunkSummariser:
    """Turns what a binder has matched into its ``ChunkStatistics``. Can be sent to Dask's workers."""

    def __init__(self, binder: Binder) -> None:
        self._binder, self._aggregate = binder, Aggregator(binder)

    def __call__(self, bound: BoundData) -> ChunkStatistics:
        try:
            factorized = self._read(*self._aggregate(bound))
            statistics = self._summarise(factorized, bound)
        except InputError:  # Once more on the rows as they came, for an error that names the right one.
            factorized = self._read(bound, {})
            statistics = self._summarise(factorized, bound)
        outcomes, variables = self._binder.outcomes(bound), self._binder.variables
        summaries = {key: x for key, x in statistics.summaries.items() if key[0] in outcomes and x.rows}
        layouts = {name: x for name, x in read_layouts(factorized).items() if name in outcomes and summaries}
        example = bound.examples(variables)
        settings = {name: x for name, x in example.values.items() if not variables[name].is_observation}
        return ChunkStatistics(Statistics(summaries, bound.n_missing), layouts, example, settings)

    def _read(self, bound: BoundData, repeats: dict[str, Array]) -> FactorizedModel:
        """Copying the model is slow, and needed only to leave out single outcomes."""
        if bound.gaps:
            return FactorizedModel.read(with_bound(self._binder.model, bound))
        view = ModelView(self._binder.model, bound.overrides, repeats=repeats)
        return FactorizedModel(view, find_structure(view))

    def _summarise(self, factorized: FactorizedModel, bound: BoundData) -> Statistics:
        if reason := why_not_additive(factorized, bound.values):
            raise NotConjugateError(
                f"This model cannot be fitted a part at a time: {reason}. Pass one whole table."
            )
        return factorized.summarise()
