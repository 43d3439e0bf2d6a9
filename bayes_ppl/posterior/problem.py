"""A model, read and laid out for solving: its conjugate blocks, remaining scalars and statistics."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.posterior.blocks.base import Solver
from bayes_ppl.posterior.blocks.grouped_normal import GroupedNormalSolver
from bayes_ppl.posterior.blocks.linear import LinearSolver
from bayes_ppl.posterior.blocks.pair import PairSolver
from bayes_ppl.posterior.blocks.wishart import WishartSolver
from bayes_ppl.posterior.statistics import Statistics, Summary
from bayes_ppl.reading.conjugacy.logp import ModelLogp
from bayes_ppl.reading.conjugacy.records import At, GroupedNormalBlock, LinearBlock, PairBlock, WishartBlock
from bayes_ppl.reading.conjugacy.scalars import Scalars, read_scalars
from bayes_ppl.reading.conjugacy.structure import Structure, find_structure, read_structure
from bayes_ppl.reading.conjugacy.variables import Variables
from bayes_ppl.reading.graphs.polynomial import Power

_SOLVERS: dict[type, Any] = {
    PairBlock: PairSolver,
    LinearBlock: LinearSolver,
    GroupedNormalBlock: GroupedNormalSolver,
    WishartBlock: WishartSolver,
}


class Problem:
    """Everything about a model that does not need its posterior."""

    def __init__(self, variables: Variables, structure: Structure) -> None:
        self.variables, self.structure, self.model = variables, structure, variables.model
        self.solvers: list[Solver] = [_SOLVERS[type(block)](block) for block in structure.blocks]
        #: Terms that depend on no unknown, as in a point-null model, and those that hold remaining scalars.
        self.fixed = [
            x for x in structure.direct if x not in structure.remaining and not variables.parents[x]
        ]
        self.direct = [x for x in structure.direct if x not in self.fixed]

    @classmethod
    def read(cls, model: pm.Model) -> "Problem":
        """Find the structure of a model."""
        variables = Variables(model)
        return cls(variables, find_structure(variables))

    def with_outcomes(self, outcomes: Mapping[str, Array]) -> "Problem":
        """The same structure with other values of some observed variables, by name."""
        variables = self.variables.with_outcomes(outcomes)
        return Problem(
            variables, read_structure(variables, self.structure.remaining, self.structure.predicted)
        )

    @property
    def has_statistics(self) -> bool:
        """Whether ``summarise`` captures all the data, so that no row is needed again."""
        scores_rows = any(term in self.variables.observed for term in self.direct)
        return not (scores_rows or self.model.potentials) and all(s.has_statistics for s in self.solvers)

    def summarise(self) -> Statistics:
        """Compress the data as far as the structure allows."""
        summaries = {key: value for solver in self.solvers for key, value in solver.summarise().items()}
        logps = ModelLogp(self.variables, self.fixed).elements({}) if self.fixed else []
        for term, logp in zip(self.fixed, logps, strict=True):
            # With no unknowns, impossible data are an answer: the evidence is zero.
            if np.isnan(logp.sum()) or (self.model.free_RVs and np.isinf(logp.sum())):
                raise InputError(f"The data of '{term.name}' are impossible for the parameters given.")
            repeats = self.variables.repeats.get(term.name, 1)
            summaries[term.name, ()] = Summary(logp.size, float(np.sum(logp * repeats)), None)
        return Statistics(summaries, self.variables.count_missing())

    @cached_property
    def scalars(self) -> Scalars:
        """The remaining scalars, of which there must be some."""
        return read_scalars(self.variables, self.structure.remaining, self.direct)

    def evaluator(self, factors: Iterable[Power]) -> Callable[[Array], At]:
        """A function from quadrature nodes to the values that some factors need."""
        expressions = list(dict.fromkeys(factor.unknown for factor in factors))
        if not expressions:
            return lambda nodes: {}
        function = self.scalars.function(expressions)
        return lambda nodes: {
            x: v.reshape(len(nodes), -1) for x, v in zip(expressions, function(nodes), strict=True)
        }

    @cached_property
    def at(self) -> Callable[[Array], At]:
        """From quadrature nodes to the values that the blocks need."""
        return self.evaluator(factor for block in self.structure.blocks for factor in block.factors)
