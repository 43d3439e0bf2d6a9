"""From a model and its data to a verified posterior."""

import time
from dataclasses import dataclass

import numpy as np
import pymc as pm

from bayes_ppl.errors import ImproperPosteriorError, NotConjugateError
from bayes_ppl.graph.nodes import upstream
from bayes_ppl.model.data.binding import Binder
from bayes_ppl.model.data.chunks import ChunkBinder
from bayes_ppl.model.data.copies import copy_model
from bayes_ppl.model.data.model_data import ModelData
from bayes_ppl.model.validation import check_observed
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.chunks import ChunkStatistics, ChunkSummariser
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.guard import verify
from bayes_ppl.posterior.joint import JointPosterior
from bayes_ppl.posterior.layouts import Layouts, merge_layouts, read_layouts
from bayes_ppl.posterior.statistics import Statistics
from bayes_ppl.posterior.structure import find_structure
from bayes_ppl.posterior.weighting import Weighting, weighted_posterior
from bayes_ppl.tables import Source, is_chunked


@dataclass(frozen=True, eq=False)
class PosteriorState:
    """A posterior with its data, which are mere examples of its rows unless it ``has_rows``."""

    joint: JointPosterior
    data: ModelData
    has_rows: bool = True
    weighting: Weighting | None = None

    @classmethod
    def of_rows(
        cls, data: ModelData, weighting: Weighting | None = None, factorized: FactorizedModel | None = None
    ) -> "PosteriorState":
        """Solve for all the rows of the data."""
        return cls(solve(factorized or FactorizedModel.read(data.model()), weighting), data, True, weighting)

    @classmethod
    def of_statistics(cls, examples: ModelData, statistics: Statistics, layouts: Layouts) -> "PosteriorState":
        """Solve for statistics. Observed variables that they lack are taken from the examples."""
        model = examples.model()
        if model.deterministics:
            _drop_deterministics_of_rows(examples, model)
        factorized = FactorizedModel.read(model)
        merge_layouts(layouts, read_layouts(factorized))
        own = factorized.summarise()
        lacking = {key: x for key, x in own.summaries.items() if key[0] not in layouts or not x.rows}
        joint = JointPosterior(
            factorized, Statistics({**lacking, **statistics.summaries}, statistics.missing)
        )
        verify(joint, own)
        return cls(joint, examples, has_rows=False)


def solve(factorized: FactorizedModel, weighting: Weighting | None) -> JointPosterior:
    """The exact posterior of the model's rows, or else weighted draws if ``weighting`` allows them."""
    began = time.monotonic()
    if weighting and not weighting.prefers_exact and factorized.model.free_RVs:
        return weighted_posterior(factorized, weighting, began)
    try:
        joint = JointPosterior(factorized, factorized.summarise())
        verify(joint)
        return joint
    except NotConjugateError as error:
        # Draws can repair neither a closed form nor an improper posterior.
        if not (weighting and factorized.structure.nonconjugate) or isinstance(error, ImproperPosteriorError):
            raise
    return weighted_posterior(factorized, weighting, began)


def fit(
    model: pm.Model | ModelView,
    source: Source | ChunkStatistics | None = None,
    weighting: Weighting | None = None,
) -> PosteriorState:
    """The posterior given the model's own rows, or the source's.

    Nothing may change the model of a view afterwards. Chunks are always solved exactly.
    """
    data = ModelData.of(model.model if isinstance(model, ModelView) else model)
    if source is None:
        with_nan = [name for name, x in data.values.items() if x.dtype.kind == "f" and np.isnan(x).any()]
        # A predictor may be missing where the outcome is, but PyMC's logp needs those rows taken out.
        if any(data.variables[name].is_predictor for name in with_nan):
            data = data.replaced(Binder(data.template).own_rows())
            model = ModelView(data.model())
        # Marginals and draws come later, and must not see a pm.set_data in between.
        view = model if isinstance(model, ModelView) else ModelView(copy_model(model))
        check_observed(view.model, view.graph)
        return PosteriorState.of_rows(data, weighting, FactorizedModel(view, find_structure(view)))
    if isinstance(source, ChunkStatistics) or is_chunked(source):
        total = source if isinstance(source, ChunkStatistics) else summarise_chunks(data, source)
        examples = data.replaced(total.example)
        # Observed variables that hold plain arrays may have gaps too.
        view = ModelView(examples.declared)
        plain = sum(view.graph.size(rv) for rv in view.model.free_RVs if view.is_imputed(rv))
        return PosteriorState.of_statistics(examples, total.statistics + Statistics({}, plain), total.layouts)
    return PosteriorState.of_rows(data.replaced(Binder(data.template)(source)), weighting)


def summarise_chunks(data: ModelData, source: Source, continues: bool = False) -> ChunkStatistics:
    """The statistics of all the chunks. If it ``continues``, they add to rows that the model has seen."""
    binder = ChunkBinder(data, continues)
    return binder.fold(source, ChunkSummariser(binder))


def _drop_deterministics_of_rows(examples: ModelData, model: pm.Model) -> None:
    """They would describe the examples, and pass for the data."""
    rows = {model[x.name] for x in examples.variables.values() if x.is_observation and not x.in_prior}
    rows.update(model[name] for name in examples.made_up)
    for deterministic in list(model.deterministics):
        if not rows.isdisjoint(upstream([deterministic], stop_at=model.free_RVs)):
            model.deterministics.remove(deterministic)
            del model.named_vars[deterministic.name]
            model.named_vars_to_dims.pop(deterministic.name, None)
