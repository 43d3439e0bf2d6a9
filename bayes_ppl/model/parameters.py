"""A model's free variables as one unconstrained vector, and the way back to what users see."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import convert_str_to_rv_dict, make_initial_point_expression
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform, SimplexTransform

from bayes_ppl.arrays import Array
from bayes_ppl.graph.at_draws import BatchFunction
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.static import StaticEvaluator

_log = logging.getLogger(__name__)


class Parameters:
    """``centre`` is PyMC's initial point; ``shapes`` are those of its pieces, one for each free variable."""

    def __init__(self, model: pm.Model, initvals: Mapping[Any, Any] | None = None) -> None:
        self.model = model
        starts = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values | convert_str_to_rv_dict(model, initvals or {}),
            return_transformed=True,
        )
        graph = StaticEvaluator()
        if any(map(graph.sources, starts)):
            raise NotImplementedError("The initial point is random.")
        pieces = [np.asarray(graph.value(start)) for start in starts]
        self.shapes = [piece.shape for piece in pieces]
        self.centre = np.concatenate([piece.ravel() for piece in pieces], dtype=float)
        sizes = [piece.size for piece in pieces]
        self.is_untransformed = np.repeat(
            [model.rvs_to_transforms[rv] is None for rv in model.free_RVs], sizes
        )
        self._is_continuous = np.repeat([piece.dtype.kind == "f" for piece in pieces], sizes)

    def jittered(self, rng: np.random.Generator, count: int) -> Array:
        """Points around the centre, spread as PyMC spreads its chains."""
        return self.centre + rng.uniform(-1, 1, (count, len(self.centre))) * self._is_continuous

    def probes(self) -> dict[str, Array]:
        """Fixed values of the free variables at which to compare log densities; far ones may overflow."""
        offsets = self.jittered(np.random.default_rng(0), 3) - self.centre
        return self.free_values(self.centre + offsets * [[1], [0.3], [0.01]])

    def free_values(self, points: Array) -> dict[str, Array]:
        """The free variables at points of shape (point, coordinate)."""
        values = self._constrain(self.split(points))
        return {rv.name: value for rv, value in zip(self.model.free_RVs, values, strict=True)}

    def deterministics(self, variables: Sequence[Variable], points: Array) -> dict[str, Array]:
        """The given Deterministics at points of shape (point, coordinate)."""
        values = self._function(variables)(self.split(points)) if variables else []
        return {variable.name: value for variable, value in zip(variables, values, strict=True)}

    def split(self, points: Array) -> list[Array]:
        """The unconstrained value of each free variable."""
        pieces = np.split(points, np.cumsum([prod(shape) for shape in self.shapes[:-1]], dtype=int), axis=1)
        return [
            piece.reshape(len(points), *shape).astype(value.dtype, copy=False)
            for piece, shape, value in zip(pieces, self.shapes, self.model.value_vars, strict=True)
        ]

    @cached_property
    def _constrain(self) -> BatchFunction:
        return self._function(self.model.free_RVs)

    def _function(self, variables: Sequence[Variable]) -> BatchFunction:
        return BatchFunction(self.model.value_vars, self.model.replace_rvs_by_values(variables))


def read_parameters(model: pm.Model, initvals: Any = None) -> Parameters | None:
    """None if the initial point cannot be found without compiling or drawing."""
    try:
        parameters = Parameters(model, initvals if isinstance(initvals, Mapping) else None)
        parameters.free_values(parameters.centre[None])
    except Exception:  # A model may hold any operation; pm.sample copes with it, or explains why not.
        _log.debug("Cannot read the initial point", exc_info=True)
        return None
    return parameters


def known_support(model: pm.Model, rv: Variable) -> tuple[Array | float, Array | float] | None:
    """The bounds that a free variable's transform enforces, where they are plain to see."""
    transform = model.rvs_to_transforms[rv]
    if isinstance(transform, LogTransform):
        return 0.0, np.inf
    if isinstance(transform, LogOddsTransform | SimplexTransform):
        return 0.0, 1.0
    if not isinstance(transform, IntervalTransform):
        return None
    graph = StaticEvaluator()

    def value(bound: Any, default: float) -> Array | float:
        is_known = bound is not None and not graph.sources(bound := pt.as_tensor(bound))
        return np.asarray(graph.value(bound), float) if is_known else default

    lower, upper = transform.args_fn(*rv.owner.inputs)
    return value(lower, -np.inf), value(upper, np.inf)
