"""A model's free variables as one unconstrained vector, and the way back to what users see."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.graph.links import with_stable_link
from bayes_ppl.graph.logp import plain_logp
from bayes_ppl.graph.nodes import Variable, operands, rewritten
from bayes_ppl.graph.pymc_internals import initial_point_expressions
from bayes_ppl.graph.vectorized import VectorizedFunction, join_nodes
from bayes_ppl.model.view import ModelView


class Parameters:
    """Some free variables, by default all, as points of shape (point, coordinate) in PyMC's own space.

    ``centre`` is PyMC's initial point, and ``shapes`` are those of its pieces, one for each variable.
    """

    def __init__(
        self,
        view: ModelView,
        initvals: Mapping[Any, Any] | None = None,
        free: Sequence[Variable] | None = None,
    ) -> None:
        self.view, model = view, view.model
        self.model, self.free = model, list(model.free_RVs if free is None else free)
        expressions = initial_point_expressions(model, initvals) if initvals else view.initial_point
        starts = dict(zip(model.free_RVs, expressions, strict=True))
        graph = view.graph.with_inputs({})
        if any(graph.sources(starts[rv]) for rv in self.free):
            raise NotImplementedError("The initial point is random.")
        pieces = [np.asarray(graph.value(starts[rv])) for rv in self.free]
        self.shapes = [piece.shape for piece in pieces]
        self.centre = np.concatenate([np.zeros(0), *map(np.ravel, pieces)])
        #: The unconstrained value of each variable, and the variable as an expression of that.
        self.inputs = [model.rvs_to_values[rv] for rv in self.free]
        self.constrained = {
            rv: self._transformed(rv, "backward", x) for rv, x in zip(self.free, self.inputs, strict=True)
        }
        sizes = [piece.size for piece in pieces]
        #: For each coordinate, the position of its variable in ``free``.
        self.owners = np.repeat(np.arange(len(sizes)), np.array(sizes, int))
        untransformed = [model.rvs_to_transforms[rv] is None for rv in self.free]
        self.is_untransformed = np.array(untransformed, bool)[self.owners]
        self.is_continuous = np.array([piece.dtype.kind == "f" for piece in pieces], bool)[self.owners]

    def _transformed(self, rv: Variable, method: str, value: Variable) -> Variable:
        transform = self.model.rvs_to_transforms[rv]
        return value if transform is None else getattr(transform, method)(value, *operands(rv))

    @cached_property
    def log_jacobians(self) -> dict[Variable, Variable]:
        """What the transform of each variable that has one adds to the log density."""
        pairs = zip(self.free, self.inputs, strict=True)
        return {
            rv: self._transformed(rv, "log_jac_det", x) for rv, x in pairs if self.model.rvs_to_transforms[rv]
        }

    def logp_terms(self, likelihoods: Mapping[Variable, Variable]) -> list[Variable]:
        """The scalar terms of ``model.logp()``, with ``likelihoods`` for some of the observed variables.

        PyMC's own takes time with the square of the number of variables. Unlike ``LogDensity``, this reads
        nothing through the view, so that a fault in either shows as a difference.
        """
        model = self.model
        terms = [potential.sum() for potential in model.potentials]
        for rv in model.basic_RVs:
            logp = (likelihoods[rv] if rv in likelihoods else plain_logp(model, rv, rv)).sum()
            terms.append(logp + self.log_jacobians[rv].sum() if rv in self.log_jacobians else logp)
        values = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs} | self.constrained
        typed = {rv: rv.type.filter_variable(value) for rv, value in values.items()}
        return rewritten(terms, {}, typed, with_stable_link)

    def jittered(self, rng: np.random.Generator, count: int) -> Array:
        """Points around the centre, spread as PyMC spreads its chains."""
        return self.centre + rng.uniform(-1, 1, (count, len(self.centre))) * self.is_continuous

    def probes(self) -> dict[str, Array]:
        """Fixed values of the free variables at which to compare log densities; far ones may overflow."""
        offsets = self.jittered(np.random.default_rng(0), 3) - self.centre
        return self.free_values(self.centre + offsets * [[1], [0.3], [0.01]])

    def free_values(self, points: Array) -> dict[str, Array]:
        """The variables at the points, by name."""
        return {rv.name: x for rv, x in zip(self.free, self._constrain.at_nodes(points), strict=True)}

    def unconstrain(self, values: Mapping[str, Array]) -> Array:
        """The inverse of ``free_values``. A value outside its support gives NaN."""
        return join_nodes(self._unconstrain(*(np.asarray(values[rv.name]) for rv in self.free)))

    def deterministics(self, variables: Sequence[Variable], points: Array) -> dict[str, Array]:
        """The given Deterministics at the points, by name."""
        values = self._function(variables).at_nodes(points) if variables else []
        return {variable.name: value for variable, value in zip(variables, values, strict=True)}

    @cached_property
    def _constrain(self) -> VectorizedFunction:
        return self._function(self.free)

    @cached_property
    def _unconstrain(self) -> VectorizedFunction:
        return VectorizedFunction(
            self.view.graph, self.free, [self._transformed(rv, "forward", rv) for rv in self.free]
        )

    def _function(self, variables: Sequence[Variable]) -> VectorizedFunction:
        graph = self.view.graph.with_inputs(dict(zip(self.inputs, self.shapes, strict=True)))
        return VectorizedFunction(graph, self.inputs, variables, self.constrained)
