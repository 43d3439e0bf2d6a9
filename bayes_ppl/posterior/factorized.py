"""A model, read and laid out for solving: its conjugate blocks, other unknowns and statistics."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.blocks import Block, FactorValues
from bayes_ppl.posterior.nonconjugate import NonconjugateDensity
from bayes_ppl.posterior.statistics import Statistics, SufficientStats
from bayes_ppl.posterior.structure import Structure, find_structure, read_structure


class FactorizedModel:
    """Everything about a model that does not need its posterior."""

    def __init__(self, view: ModelView, structure: Structure) -> None:
        self.view, self.structure, self.model = view, structure, view.model
        self.blocks = structure.blocks
        unknowns, terms = set(structure.nonconjugate), structure.nonconjugate_terms
        #: Terms that depend on no unknown, as in a point-null model, and those on nonconjugate ones alone.
        self.fixed = [x for x in terms if x not in unknowns and not view.parents[x]]
        self.nonconjugate_terms = [x for x in terms if x in unknowns or view.parents[x]]

    @classmethod
    def read(cls, model: pm.Model) -> "FactorizedModel":
        """Find the structure of a model."""
        view = ModelView(model)
        return cls(view, find_structure(view))

    def with_outcomes(self, outcomes: Mapping[str, Array]) -> "FactorizedModel":
        """The same structure with other values of some observed variables, by name."""
        view = self.view.with_outcomes(outcomes)
        return FactorizedModel(
            view, read_structure(view, self.structure.nonconjugate, self.structure.predicted)
        )

    @property
    def has_statistics(self) -> bool:
        """Whether ``summarise`` captures all the data, so that no row is needed again."""
        scores_rows = any(term in self.view.observed for term in self.nonconjugate_terms)
        return not (scores_rows or self.model.potentials) and all(
            block.has_statistics for block in self.blocks
        )

    def summarise(self) -> Statistics:
        """Compress the data as far as the structure allows."""
        summaries = {key: value for block in self.blocks for key, value in block.summarise().items()}
        logps = LogDensity(self.view, self.fixed).elements({}) if self.fixed else []
        for term, logp in zip(self.fixed, logps, strict=True):
            # With no unknowns, impossible data are an answer: the evidence is zero.
            if np.isnan(logp.sum()) or (self.model.free_RVs and np.isinf(logp.sum())):
                raise InputError(f"The data of '{term.name}' are impossible for the parameters given.")
            repeats = self.view.repeats.get(term.name, 1)
            summaries[term.name, ()] = SufficientStats(logp.size, float(np.sum(logp * repeats)), None)
        return Statistics(summaries, self.view.count_missing())

    @cached_property
    def scalars(self) -> NonconjugateDensity:
        """The nonconjugate variables, of which there must be some, with the terms that hold no others."""
        return NonconjugateDensity(self.view, self.structure.nonconjugate, self.nonconjugate_terms)

    def evaluator(self, factors: Iterable[Power]) -> Callable[[Array], FactorValues]:
        """A function from nodes to the values that some factors need."""
        expressions = list(dict.fromkeys(factor.unknown for factor in factors))
        if not expressions:
            return lambda nodes: {}
        function = self.scalars.function(expressions)
        return lambda nodes: {
            x: v.reshape(len(nodes), -1) for x, v in zip(expressions, function.at_nodes(nodes), strict=True)
        }

    @cached_property
    def at(self) -> Callable[[Array], FactorValues]:
        """From nodes to the values that the blocks need."""
        blocks = [*self.blocks, *self.scored]
        return self.evaluator(factor for block in blocks for factor in block.factors)

    @cached_property
    def scored(self) -> list[Block]:
        """The blocks whose evidence varies by node, each in its cheapest form."""
        return [block.collapsed or block for block in self.blocks if block.factors]

    @cached_property
    def scored_at(self) -> Callable[[Array], FactorValues]:
        """From nodes to the values that those need."""
        is_same = not any(block.collapsed for block in self.blocks)
        return self.at if is_same else self.evaluator(f for block in self.scored for f in block.factors)
