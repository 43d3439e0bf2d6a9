"""The values that a model's observed variables and indices can take."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions.continuous import PositiveContinuous, UnitContinuous
from pytensor.graph.traversal import toposort

from bayes_ppl.arrays import Array
from bayes_ppl.graph.axes import index_targets
from bayes_ppl.graph.nodes import Variable, before_cast
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.model.data.slots import data_behind

type Bound = float | Variable

_COUNTS = ("poisson", "negative_binomial", "discrete_weibull", "hypergeometric")
_COUNTS_OF_TRIALS = ("binomial", "beta_binomial", "multinomial", "dirichlet_multinomial")


@dataclass(frozen=True)
class Limit:
    """A range that an expression of the data must stay in."""

    expression: Variable
    data: tuple[Variable, ...]  # The pm.Data behind the expression, and then those behind its bounds.
    low: Bound
    high: Bound
    is_whole: bool
    purpose: str  # Completes "is not possible for ...".
    is_total: bool = False  # The last axis must add up to ``high``.

    def faults(self, graph: StaticEvaluator) -> tuple[Array, str] | None:
        """Where the values are impossible and why, if anywhere. Missing values pass."""
        values = graph.value(self.expression)
        source = graph.value(self.data[0])
        is_computed = self.expression.owner is not None and source.shape == values.shape
        if is_computed and (bad := ~np.isfinite(values) & ~np.isnan(source)).any():
            return bad, "what the model computes from it is not finite"
        if self.is_whole and values.dtype.kind == "f" and (bad := np.floor(values) < values).any():
            return bad, "it is not a whole number"
        low, high = (graph.value(x) if isinstance(x, Variable) else x for x in (self.low, self.high))
        if np.any(low > -np.inf) and (bad := values < low).any():
            return bad, f"{_taken_as(values, bad, is_computed)}the least is {_at_first(low, bad):g}"
        if self.is_total:
            totals = values.sum(axis=-1)
            if (bad := abs(totals - high) > 0).any():
                reason = f"the counts add up to {_at_first(totals, bad):g}, not {_at_first(high, bad):g}"
                return np.broadcast_to(bad[..., None], values.shape) & (
                    np.arange(values.shape[-1]) == 0
                ), reason
        elif np.any(high < np.inf) and (bad := values > high).any():
            return bad, f"{_taken_as(values, bad, is_computed)}the most is {_at_first(high, bad):g}"
        return None


def read_limits(model: pm.Model) -> list[Limit]:
    """The support of each observed variable, and the range of each computed index."""
    graph = StaticEvaluator()
    limits = []
    for rv in model.observed_RVs:
        low, high = _support(rv, graph)
        value = before_cast(model.rvs_to_values[rv])
        bounds = [bound for bound in (low, high) if isinstance(bound, Variable)]
        if data_behind(value):
            data = tuple(source for x in (value, *bounds) for source in data_behind(x))
            is_total = "multinomial" in (rv.owner.op.name or "") and isinstance(high, Variable)
            limits.append(Limit(value, data, low, high, "int" in rv.dtype, repr(rv.name), is_total))
    for node in toposort([*model.basic_RVs, *model.potentials]):
        for index, position in index_targets(node):
            value = before_cast(index)
            if value.owner and value.type.ndim and data_behind(value) and not graph.sources(value):
                last = graph.shape(node.inputs[0])[position] - 1
                limits.append(
                    Limit(value, tuple(data_behind(value)), 0, last, False, "the index made from it")
                )
    return limits


def _support(rv: Variable, graph: StaticEvaluator) -> tuple[Bound, Bound]:
    op = rv.owner.op
    low: Bound = -np.inf
    high: Bound = np.inf
    if op.name == "bernoulli":
        low, high = 0, 1
    elif op.name == "categorical":
        low, high = 0, graph.shape(op.dist_params(rv.owner)[0])[-1] - 1
    elif op.name == "geometric":
        low = 1
    elif op.name in _COUNTS or _is_mixture_of_counts(rv):
        low = 0
    elif op.name in _COUNTS_OF_TRIALS:
        low, high = 0, op.dist_params(rv.owner)[0]
    elif op.name in ("uniform", "discrete_uniform"):
        low, high = op.dist_params(rv.owner)
    elif op.name == "pareto":
        low = op.dist_params(rv.owner)[1]
    elif isinstance(op, PositiveContinuous):
        low = 0
    elif isinstance(op, UnitContinuous) or op.name == "dirichlet":
        low, high = 0, 1
    # A bound that is itself unknown rules nothing out yet.
    return (
        -np.inf if isinstance(low, Variable) and graph.sources(low) else low,
        np.inf if isinstance(high, Variable) and graph.sources(high) else high,
    )


def _is_mixture_of_counts(rv: Variable) -> bool:
    """Zero-inflated and hurdle counts are mixtures."""
    parts = [x.owner.op.name for x in rv.owner.inputs if x.owner and getattr(x.owner.op, "name", None)]
    return "int" in rv.dtype and any(name in _COUNTS or name in _COUNTS_OF_TRIALS for name in parts)


def _taken_as(values: Array, bad: Array, is_computed: bool) -> str:
    return f"the model makes it {_at_first(values, bad):g}, and " if is_computed else ""


def _at_first(bound: Array | float, bad: Array) -> float:
    return float(np.broadcast_to(bound, bad.shape)[bad][0])
