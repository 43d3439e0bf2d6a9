"""A verified posterior together with its data: all the rows, or their statistics and a few examples."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

import pymc as pm

from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import operands, upstream, upstream_values
from bayes_ppl.model.data.model_data import ModelData
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.guard import verify
from bayes_ppl.posterior.joint import JointPosterior
from bayes_ppl.posterior.statistics import Statistics

#: By observed variable, what the arrays of its statistics stand for.
type Layouts = Mapping[str, str]


class Solver(Protocol):
    """Another way than the exact one from a model to its posterior. It needs all the rows."""

    #: What a saved file must hold to make this solver again, as JSON.
    options: Mapping[str, float]

    def __call__(self, factorized: FactorizedModel) -> JointPosterior: ...


@dataclass(frozen=True, eq=False)
class PosteriorState:
    """If not ``has_rows``, the data are mere examples of the rows behind the posterior."""

    joint: JointPosterior
    data: ModelData
    has_rows: bool = True
    solver: Solver | None = None

    @classmethod
    def of_rows(
        cls, data: ModelData, solver: Solver | None = None, factorized: FactorizedModel | None = None
    ) -> "PosteriorState":
        """Solve for all the rows of the data."""
        factorized = factorized or FactorizedModel.read(data.model())
        if solver:
            return cls(solver(factorized), data, solver=solver)
        joint = JointPosterior(factorized, factorized.summarise())
        verify(joint)
        return cls(joint, data)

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


def why_not_additive(factorized: FactorizedModel, data: Collection[str]) -> str | None:
    """Why the statistics of different values of these ``pm.Data`` cannot be added, if so."""
    model = factorized.model
    factors = [factor.unknown for block in factorized.blocks for factor in block.data_factors]
    priors = [x for rv in model.free_RVs for x in operands(rv)]
    varying = {*model.observed_RVs, *(model[name] for name in data)}
    if not factorized.has_statistics or not varying.isdisjoint(upstream_values(factors)):
        return "its likelihood has no sufficient statistics"
    if not set(model.observed_RVs).isdisjoint(upstream_values(priors)):
        return "a prior depends on observed values"
    return None


def read_layouts(factorized: FactorizedModel) -> dict[str, str]:
    """Describe each observed variable's statistics. How a model is read can depend on the values in it."""
    layouts = {term.name: "" for term in factorized.fixed}
    for block in factorized.blocks:
        layouts |= {name: layouts.get(name, "") + layout for name, layout in block.layouts().items()}
    return layouts


def merge_layouts(first: Layouts, second: Layouts) -> dict[str, str]:
    """Both, if they agree."""
    for name in first.keys() & second.keys():
        if first[name] != second[name]:
            raise InputError(
                f"The likelihood of {name!r} takes different forms in different rows, so their statistics "
                "cannot be added. Fit one whole table."
            )
    return {**first, **second}


def _drop_deterministics_of_rows(examples: ModelData, model: pm.Model) -> None:
    """They would describe the examples, and pass for the data."""
    rows = {model[x.name] for x in examples.variables.values() if x.is_observation and not x.in_prior}
    rows.update(model[name] for name in examples.made_up)
    for deterministic in list(model.deterministics):
        if not rows.isdisjoint(upstream([deterministic], stop_at=model.free_RVs)):
            model.deterministics.remove(deterministic)
            del model.named_vars[deterministic.name]
            model.named_vars_to_dims.pop(deterministic.name, None)
