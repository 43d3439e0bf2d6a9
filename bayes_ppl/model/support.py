"""Where a free variable can lie, by its distribution and by its transform."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import LogExpM1, Ordered, _default_transform
from pymc.logprob import transforms
from pytensor.graph.traversal import toposort
from pytensor.scalar import Clip, Maximum, Minimum, Switch

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.nodes import Variable, distribution_name, is_random, scalar_op
from bayes_ppl.model.view import ModelView

_FIXED_BOUNDS = {
    type(None): (-np.inf, np.inf),
    Ordered: (-np.inf, np.inf),
    transforms.LogTransform: (0, np.inf),
    LogExpM1: (0, np.inf),
    transforms.LogOddsTransform: (0, 1),
    transforms.CircularTransform: (-np.pi, np.pi),
}


def read_bounds(view: ModelView, variable: Variable) -> tuple[Array, Array]:
    """A box that holds the support, flattened. A bound that depends on another unknown is left open."""
    if _has_point_mass(variable):
        raise NotConjugateError(
            f"The {distribution_name(variable)} prior of '{variable.name}' puts mass on single values, and "
            "quadrature needs a density. bp.sample takes any model."
        )
    used = view.model.rvs_to_transforms[variable]
    outermost = getattr(used, "transform_list", [used])[0]
    lower, upper = np.full((2, *view.graph.shape(variable)), np.inf)
    lower = -lower
    for transform in (_default_transform(variable.owner.op, variable), outermost):
        low, high = _bounds_of(transform, view, variable)
        lower, upper = np.maximum(lower, low), np.minimum(upper, high)
    if not np.all(lower < upper):
        raise NotConjugateError(f"The bounds of '{variable.name}' leave it no interval to lie in.")
    return np.ravel(lower), np.ravel(upper)


def transform_cut(view: ModelView, variable: Variable) -> Variable | None:
    """A term that is -inf wherever a transform excludes more than a box, as ``ordered`` does."""
    used = view.model.rvs_to_transforms[variable]
    if isinstance(used, transforms.IntervalTransform):
        ends = used.args_fn(*variable.owner.inputs)
        if not any(isinstance(end, Variable) and view.graph.sources(end) for end in ends):
            return None
    elif not isinstance(used, Ordered | transforms.ChainedTransform):
        return None
    return pt.switch(pt.isnan(used.forward(variable, *variable.owner.inputs)), -np.inf, 0.0)


def _bounds_of(transform: object, view: ModelView, variable: Variable) -> tuple[Array | float, ...]:
    if isinstance(transform, transforms.IntervalTransform):
        graph = view.graph
        ends = [
            None if end is None else pt.as_tensor(end) for end in transform.args_fn(*variable.owner.inputs)
        ]
        return tuple(
            open_end if end is None or graph.sources(end) else graph.value(end)
            for end, open_end in zip(ends, (-np.inf, np.inf), strict=True)
        )
    if isinstance(transform, Ordered) and transform.positive:
        return 0, np.inf
    if type(transform) not in _FIXED_BOUNDS:
        raise NotConjugateError(
            f"'{variable.name}' ({distribution_name(variable)}) is constrained by "
            f"{type(transform).__name__}, and quadrature takes only scalars that range over intervals. Write "
            "it in terms of such scalars (a Dirichlet of two is a Beta), or use bp.sample."
        )
    return _FIXED_BOUNDS[type(transform)]


def _has_point_mass(variable: Variable) -> bool:
    """Whether the prior, or a component of it, is censored or otherwise partly discrete."""
    op = variable.owner.op
    kind = type(op).__name__
    if any(word in kind for word in ("Censored", "DiracDelta", "Hurdle")) or "int" in variable.dtype:
        return True
    if hasattr(op, "inner_outputs") and type(op).__mro__[1].__name__ == "CustomSymbolicDistRV":
        inner = (scalar_op(node.outputs[0]) for node in toposort(op.inner_outputs))
        return any(isinstance(step, Clip | Maximum | Minimum | Switch) for step in inner)
    parts = [x for x in variable.owner.inputs if is_random(x) and x.name is None and hasattr(x, "dtype")]
    return any(map(_has_point_mass, parts))
