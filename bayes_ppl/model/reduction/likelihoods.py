"""An equivalent model whose cost does not depend on the number of rows, held against the original's logp."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import Shape, Shape_i

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import compile_graph
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.model.reduction.rules import logp_by_row, read_likelihood

_log = logging.getLogger(__name__)

# Values of the free variables by name, each of shape (point, ...).
type Points = Mapping[str, Array]
# For each point, a log likelihood and the sum of its terms' magnitudes, which sets the rounding error.
type Witness = Callable[[Points], Array]

_RELATIVE_TOLERANCE = 1e-9
_ABSOLUTE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Reduced:
    """The log likelihood of one observed variable, up to a constant, as a graph of the free variables."""

    terms: Variable
    evaluate: Witness
    original: Witness

    def offset(self, points: Points) -> float | None:
        """The original log likelihood minus this one, or None if that differs between the points."""
        return constant_difference(self.original(points), self.evaluate(points))


def reduce_likelihoods(model: pm.Model, points: Points) -> dict[Variable, Reduced]:
    """Each observed variable that can be compressed to half its rows or fewer, verified at ``points``."""
    graph, reductions = StaticEvaluator(), {}
    for rv in leaf_observations(model, [*model.basic_RVs, *model.potentials, *model.deterministics]):
        try:
            reduced = _reduce(model, rv, graph)
            if reduced and reduced.offset(points) is not None:
                reductions[rv] = reduced
        except Exception:  # A model may hold any operation, and can always be sampled as written.
            _log.debug("Cannot reduce %s", rv.name, exc_info=True)
    return reductions


def leaf_observations(model: pm.Model, others: Sequence[Variable]) -> list[Variable]:
    """The observed variables on which none of the ``others`` depends."""
    used = set(ancestors([x for variable in others for x in variable.owner.inputs]))
    return [rv for rv in model.observed_RVs if rv not in used]


def _reduce(model: pm.Model, rv: Variable, graph: StaticEvaluator) -> Reduced | None:
    likelihood = read_likelihood(model, rv, graph)
    most = len(likelihood.table) / 2
    table = likelihood.table.compressed(most)
    if len(table) > most:
        return None
    terms = with_known_shapes(likelihood.loaded(table).terms, StaticEvaluator())
    return Reduced(terms, witness(model, terms, StaticEvaluator()), original_witness(model, rv, graph))


def original_witness(model: pm.Model, rv: Variable, graph: StaticEvaluator) -> Witness:
    """PyMC's own log likelihood of an observed variable, over all its rows."""
    return witness(model, logp_by_row(model, rv), graph)


def witness(model: pm.Model, terms: Variable, graph: StaticEvaluator) -> Witness:
    """Evaluate log density terms without compiling them."""
    function = compile_graph(model.free_RVs, [with_known_shapes(terms, graph)], graph.value)

    def at(*values: Array) -> tuple[float, float]:
        try:
            [result] = function(*values)
        except ParameterValueError:
            return -np.inf, np.inf
        return result.sum(), np.abs(result).sum()

    def evaluate(points: Points) -> Array:
        with np.errstate(all="ignore"):
            by_variable = [points[rv.name] for rv in model.free_RVs]
            return np.array([at(*map(np.asarray, point)) for point in zip(*by_variable, strict=True)])

    return evaluate


def with_known_shapes(terms: Variable, graph: StaticEvaluator) -> Variable:
    """A mixture's logp asks for the shapes of its components, which must not be drawn to find them."""
    lengths = [x for x in ancestors([terms]) if x.owner and isinstance(x.owner.op, Shape | Shape_i)]
    known = {x: pt.constant(graph.value(x)) for x in lengths if graph.sources(x.owner.inputs[0])}
    return graph_replace(terms, known, strict=False) if known else terms


def constant_difference(original: Array, reduced: Array) -> float | None:
    """By how much two witnesses differ, or None unless that is the same at every point within rounding."""
    possible = np.isfinite(original[:, 0])
    if (possible != np.isfinite(reduced[:, 0])).any():
        return None
    if not possible.any():
        return np.nan
    differences = original[possible, 0] - reduced[possible, 0]
    errors = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * original[possible, 1]
    best = errors.argmin()
    return float(differences[best]) if (np.abs(differences - differences[best]) <= errors).all() else None


def with_likelihoods(
    model: pm.Model,
    terms: Mapping[Variable, Variable] | None = None,
    outcomes: Mapping[str, Array] | None = None,
) -> pm.Model:
    """A model over the same variables, in which ``terms`` stand for some of the observed ones.

    Others may take new ``outcomes``.
    """
    terms, outcomes = terms or {}, outcomes or {}
    view = pm.Model(model=None, check_bounds=model.check_bounds)
    view.coords.update(model.coords)
    view.dim_lengths.update(model.dim_lengths)
    view.free_RVs += model.free_RVs
    view.observed_RVs += [rv for rv in model.observed_RVs if rv not in terms]
    view.potentials += model.potentials
    view.deterministics += model.deterministics
    view.rvs_to_initial_values.update(model.rvs_to_initial_values)
    for rv in view.basic_RVs:
        value = _constant_like(rv, outcomes[rv.name]) if rv.name in outcomes else model.rvs_to_values[rv]
        view.rvs_to_values[rv], view.values_to_rvs[value] = value, rv
        view.rvs_to_transforms[rv] = model.rvs_to_transforms[rv]
    _name_all(view, [*view.basic_RVs, *view.potentials, *view.deterministics], model.named_vars_to_dims)
    for rv, reduced in terms.items():
        pm.Potential(rv.name, reduced, model=view)
    return view


def _constant_like(rv: Variable, values: Array) -> Variable:
    return rv.type.filter_variable(np.asarray(values, rv.dtype))


def _name_all(view: pm.Model, variables: Sequence[Variable], dims: Mapping[str, Sequence[str]]) -> None:
    for variable in variables:
        view.add_named_variable(variable, dims.get(variable.name))
