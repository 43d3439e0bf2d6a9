"""A verified solution together with its data: all the rows, or their statistics and a few examples."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pymc as pm
from pytensor.graph.traversal import ancestors, walk

from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import value_inputs
from bayes_ppl.model.data.contents import Contents
from bayes_ppl.posterior.blocks.records import Equation, Given, LinearTerm, Sample
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.guard import verify
from bayes_ppl.posterior.joint import JointPosterior
from bayes_ppl.posterior.statistics import Statistics

#: By observed variable, what the arrays of its statistics stand for.
type Layouts = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class PosteriorState:
    """If not ``has_rows``, the contents are mere examples of the rows behind the solution."""

    joint: JointPosterior
    contents: Contents
    has_rows: bool = True

    @classmethod
    def of_rows(cls, contents: Contents, factorized: FactorizedModel | None = None) -> "PosteriorState":
        """Solve for all the rows of the contents."""
        factorized = factorized or FactorizedModel.read(contents.model())
        joint = JointPosterior(factorized, factorized.summarise())
        verify(joint)
        return cls(joint, contents)

    @classmethod
    def of_statistics(cls, examples: Contents, statistics: Statistics, layouts: Layouts) -> "PosteriorState":
        """Solve for statistics. Observed variables that they lack are taken from the examples."""
        model = examples.model()
        _drop_deterministics_of_rows(examples, model)
        factorized = FactorizedModel.read(model)
        merge_layouts(layouts, read_layouts(factorized))
        own = factorized.summarise()
        joint = JointPosterior(
            factorized, Statistics({**own.summaries, **statistics.summaries}, statistics.missing)
        )
        verify(joint, own)
        return cls(joint, examples, has_rows=False)


def why_not_additive(factorized: FactorizedModel, data: Collection[str]) -> str | None:
    """Why the statistics of different values of these ``pm.Data`` cannot be added, if so."""
    model = factorized.model
    factors = [factor.unknown for _, part in _observed_parts(factorized) for factor in part.factors]
    priors = [x for rv in model.free_RVs for x in rv.owner.inputs]
    varying = {*model.observed_RVs, *(model[name] for name in data)}
    if not factorized.has_statistics or not varying.isdisjoint(walk(factors, value_inputs)):
        return "its likelihood has no sufficient statistics"
    if not set(model.observed_RVs).isdisjoint(walk(priors, value_inputs)):
        return "a prior depends on observed values"
    return None


def read_layouts(factorized: FactorizedModel) -> dict[str, str]:
    """Describe each observed variable's statistics. How a model is read can depend on the values in it."""
    layouts = {term.name: "" for term in factorized.fixed}
    for owners, part in _observed_parts(factorized):
        assert part.outcome is not None
        terms: list[LinearTerm | Given] = [*part.terms, part.noise] if isinstance(part, Equation) else []
        columns = [
            (
                getattr(term, "variable", None),
                [(f.unknown.name, f.size, float(f.exponent)) for f in term.factors],
            )
            for term in terms
        ]
        layouts[part.outcome.name] = layouts.get(part.outcome.name, "") + f"{sorted(owners)}{columns}"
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


def _observed_parts(factorized: FactorizedModel) -> list[tuple[tuple[str, ...], Equation | Sample]]:
    """The equations and samples that hold data, each with the variables of its block."""
    return [
        (solver.names, part)
        for solver, block in zip(factorized.solvers, factorized.structure.blocks, strict=True)
        for part in (*getattr(block, "equations", ()), *getattr(block, "samples", ()))
        if isinstance(part, Equation | Sample) and part.outcome
    ]


def _drop_deterministics_of_rows(examples: Contents, model: pm.Model) -> None:
    """They would describe the examples, and pass for the data."""
    slots = examples.slots.values()
    rows = {model[slot.name] for slot in slots if slot.is_observation and not slot.in_prior}
    for deterministic in list(model.deterministics):
        if not rows.isdisjoint(ancestors([deterministic], blockers=model.free_RVs)):
            model.deterministics.remove(deterministic)
            del model.named_vars[deterministic.name]
            model.named_vars_to_dims.pop(deterministic.name, None)
