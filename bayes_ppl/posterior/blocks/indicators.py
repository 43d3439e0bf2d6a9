"""A discrete variable whose elements are independent given the other unknowns, as a mixture's assignments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Discrete
from bayes_ppl.graph.nodes import Variable, op_of
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.graph.selection import Entangled, row_sources
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.view import ModelView, Obstacle, Outcome, listed
from bayes_ppl.posterior.blocks.base import Block, Conditional, FactorValues, Pointwise, Summaries, Values

_MOST_VALUES = 1000


class IndicatorBlock(Block):
    """Each row of data depends on one element at most, so the elements are summed out one by one."""

    has_statistics = False

    def __init__(self, view: ModelView, variable: Variable, elements: Mapping[Variable, Array]) -> None:
        graph, (lower, upper) = view.graph, view.support(variable).box
        self.view, self.variable, self.shape = view, variable, graph.shape(variable)
        #: By observed variable, the element on which each row depends; -1 for none.
        self.elements = elements
        self.values = np.arange(int(lower.min()), int(upper.max()) + 1)
        self.names = (variable.name,)
        self._parents = list(
            dict.fromkeys(x for y in (variable, *elements) for x in view.parents[y] if x is not variable)
        )
        self.factors = self.data_factors = tuple(
            Power(x, graph.size(x), np.arange(graph.size(x))) for x in self._parents
        )
        self.width = len(self.values) * (graph.size(variable) + sum(x.size for x in elements.values()))

    @staticmethod
    def takes_prior(view: ModelView, variable: Variable) -> bool:
        support = view.support(variable)
        if not support.is_discrete or view.graph.size(variable) < 2 or op_of(variable).ndim_supp:
            return False
        return bool(support.box[1].max() - support.box[0].min() < _MOST_VALUES)

    @classmethod
    def read(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Sequence[Block]:
        variable = next(x for x in group if cls.takes_prior(view, x))
        if others := [x for x in group if x is not variable]:
            raise Obstacle(
                f"the elements of '{variable.name}' depend on each other through {listed(others)}", group
            )
        elements = {}
        for child in children:
            try:
                if child not in view.observed:
                    raise Entangled
                values = view.observed[child]
                shape = values.shape[: values.ndim - op_of(child).ndim_supp]
                elements[child] = row_sources(view.graph, variable, child, shape)
            except Entangled:
                reason = (
                    f"'{child.name}' is not data whose rows each depend on one element of '{variable.name}'"
                )
                raise Obstacle(reason, [variable]) from None
        return [cls(view, variable, elements)]

    def layouts(self) -> dict[str, str]:
        return {child.name: f"{list(self.names)}[]" for child in self.elements}

    @cached_property
    def _log_density(self) -> LogDensity:
        return LogDensity(self.view, [self.variable, *self.elements], [*self._parents, self.variable])

    @cached_property
    def _sums(self) -> list[sparse.csr_array]:
        """For each child, a matrix that adds up its rows by element. The last row takes those with none."""
        size = int(np.prod(self.shape)) + 1
        return [
            sparse.csr_array((np.ones(x.size), (x.ravel() % size, np.arange(x.size))), shape=(size, x.size))
            for x in self.elements.values()
        ]

    def condition(self, summaries: Summaries | None, at: FactorValues) -> "IndicatorPosterior":
        # With all elements at the same value, one evaluation gives every row's logp for that value.
        count = len(at[self._parents[0]]) if self._parents else 1
        points = {
            x.name: at[x].reshape(count, *self.view.graph.shape(x)).repeat(len(self.values), axis=0)
            for x in self._parents
        }
        values = np.tile(self.values, count).reshape(-1, *[1] * len(self.shape))
        points[self.variable.name] = np.broadcast_to(values, (len(values), *self.shape))
        prior, *rows = (x.reshape(len(values), -1) for x in self._log_density.elements(points))
        likelihood = np.zeros((len(values), prior.shape[1] + 1))
        for matrix, logps in zip(self._sums, rows, strict=True) if summaries is not None else ():
            likelihood += (matrix @ logps.T).T
        # Where the prior excludes a value, the likelihood may be anything.
        table = np.where(prior == -np.inf, -np.inf, prior + likelihood[:, :-1])

        def by_node(x: Array) -> Array:
            return x.reshape(*(count,) * bool(self._parents), len(self.values), -1)

        constant = by_node(likelihood[:, -1:])[..., 0, 0]
        return IndicatorPosterior(self, by_node(prior), by_node(table), constant, list(map(by_node, rows)))


@dataclass(frozen=True, eq=False)
class IndicatorPosterior(Conditional):
    """Log densities with the axes (node, value, element or row)."""

    block: IndicatorBlock
    prior: Array
    joint: Array
    #: The log density of the rows that depend on no element.
    constant: Array
    rows: Sequence[Array]

    @cached_property
    def _evidences(self) -> Array:
        top = np.maximum(self.joint.max(axis=-2, keepdims=True), -1e300)
        return top + np.log(np.exp(self.joint - top).sum(axis=-2, keepdims=True))

    def log_evidence(self) -> Array:
        return self._evidences.sum(axis=(-2, -1)) + self.constant

    def marginal(self, name: str) -> Discrete:
        p = np.exp(self.joint - self._evidences).swapaxes(-1, -2)
        return Discrete(self.block.values, p.reshape(*p.shape[:-2], *self.block.shape, -1))

    def log_density(self, values: Values) -> Array:
        [name] = self.block.names
        logs = np.log(self.marginal(name).pmf(values[name]))
        return logs.sum(axis=tuple(range(-len(self.block.shape), 0)))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return {name: self.marginal(name).rvs(size, rng) for name in self.block.names}

    def test_point(self, rng: np.random.Generator) -> Values:
        return self.draw(rng, ())

    def pointwise(self, name: str) -> Iterator[Pointwise]:
        for (child, elements), logps in zip(self.block.elements.items(), self.rows, strict=True):
            if child.name == name:
                posterior = (self.joint - self._evidences)[..., elements.ravel()]
                without = np.where(posterior == -np.inf, -np.inf, posterior - logps)
                left_out = -special.logsumexp(without, axis=-2)
                # A value that only this row excludes comes back without it, which takes a fit of its own.
                is_excluded = (logps == -np.inf) & (self.prior[..., elements.ravel()] > -np.inf)
                left_out[is_excluded.any(axis=-2)] = np.nan
                outcome = Outcome(name, "", self.block.view.observed[child], elements.shape, None)
                left_in = special.logsumexp(
                    np.where(posterior == -np.inf, -np.inf, posterior + logps), axis=-2
                )
                yield Pointwise(outcome, left_out, left_in)
