"""When the statistics of two sets of rows can be added."""

from collections.abc import Collection, Mapping

from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import operands, upstream_values
from bayes_ppl.posterior.factorized import FactorizedModel

#: By observed variable, what the arrays of its statistics stand for.
type Layouts = Mapping[str, str]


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
