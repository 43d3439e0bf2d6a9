"""Where a variable can lie, by its distribution and by its transform."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.transforms import CholeskyCovPacked, LogExpM1, Ordered
from pymc.logprob import transforms
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import Clip, Maximum, Minimum, Switch

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import is_random, parameters, scalar_op
from bayes_ppl.graph.pymc_internals import default_transform, interval_ends

#: A number, or an expression of the data and perhaps of unknowns.
type Bound = float | Variable

_STOCK_MODULES = (
    "pytensor.tensor.random.basic",
    "pymc.distributions.continuous",
    "pymc.distributions.discrete",
)
_COUNTS = ("poisson", "negative_binomial", "discrete_weibull", "hypergeometric")
_COUNTS_OF_TRIALS = ("binomial", "beta_binomial", "multinomial", "dirichlet_multinomial")
# The supports of these depend on their parameters, though no interval transform shows it.
_MOVING = ("wald", "discrete_uniform", "hypergeometric")
_TRANSFORM_BOUNDS: dict[type, tuple[float, float]] = {
    transforms.LogTransform: (0, np.inf),
    LogExpM1: (0, np.inf),
    transforms.LogOddsTransform: (0, 1),
    transforms.SimplexTransform: (0, 1),
    transforms.CircularTransform: (-np.pi, np.pi),
}
# Under these, each element ranges over an interval; ``Support.cut`` excludes what an ordering does.
_BOX_TRANSFORMS = (type(None), Ordered, CholeskyCovPacked, transforms.IntervalTransform, *_TRANSFORM_BOUNDS)


def is_stock(rv: Variable) -> bool:
    """Whether this is one of the plain univariate distributions, or of PyTensor's own."""
    return type(rv.owner.op).__module__ in _STOCK_MODULES


@dataclass(frozen=True, eq=False)
class Support:
    """The possible values of ``rv``, under the ``transform`` that its model gives it."""

    graph: StaticEvaluator
    rv: Variable
    transform: Any = None

    @property
    def is_discrete(self) -> bool:
        """Whether the values are whole numbers."""
        return not self.rv.dtype.startswith("float")

    @cached_property
    def ends(self) -> tuple[Bound, Bound]:
        """The least and greatest value that the distribution allows."""
        rv, name = self.rv, getattr(self.rv.owner.op, "name", None)
        if name == "bernoulli":
            return 0, 1
        if name == "categorical":
            return 0, self.graph.shape(parameters(rv)[0])[-1] - 1
        if name == "geometric":
            return 1, np.inf
        if name in _COUNTS_OF_TRIALS:
            return 0, parameters(rv)[0]
        if name == "discrete_uniform":
            return parameters(rv)[0], parameters(rv)[1]
        if self.is_discrete and hasattr(rv.owner.op, "base_rv_op"):  # pm.Truncated
            lower, upper = rv.owner.inputs[-2:]
            return pt.maximum(lower, 0) if rv.owner.op.base_rv_op.name in _COUNTS else lower, upper
        if self.is_discrete:  # Zero-inflated and hurdle counts are mixtures.
            names = {name, *(x.owner.op.name for x in self._components)}
            return (-np.inf if names.isdisjoint([*_COUNTS, *_COUNTS_OF_TRIALS]) else 0), np.inf
        return _ends_of(self._default, rv)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """Bounds on each element, by distribution and transform. One that holds an unknown is left open."""
        lower, upper = np.full(self.graph.shape(self.rv), -np.inf), np.full(self.graph.shape(self.rv), np.inf)
        for low, high in (self.ends, _ends_of(self._outermost, self.rv)):
            lower, upper = (
                np.maximum(lower, self.known(low, -np.inf)),
                np.minimum(upper, self.known(high, np.inf)),
            )
        return lower, upper

    def known(self, bound: Bound, otherwise: float) -> Array | float:
        """The value of a bound, unless it depends on an unknown."""
        if not isinstance(bound, Variable):
            return bound
        return otherwise if self.graph.sources(bound) else self.graph.value(bound)

    @property
    def constraint(self) -> str | None:
        """The name of a transform that ties the elements together, as a simplex does."""
        for transform in (self._default, self._outermost):
            if not isinstance(transform, _BOX_TRANSFORMS) or isinstance(
                transform, transforms.SimplexTransform
            ):
                return type(transform).__name__
        return None

    @property
    def cut(self) -> Variable | None:
        """A term that is -inf wherever the transform excludes more than the box, as ``ordered`` does."""
        ends = interval_ends(self.transform, self.rv) or []
        moves = any(end is not None and self.graph.sources(end) for end in ends)
        if not (moves or isinstance(self.transform, Ordered | transforms.ChainedTransform)):
            return None
        return pt.switch(pt.isnan(self.transform.forward(self.rv, *self.rv.owner.inputs)), -np.inf, 0.0)

    @property
    def is_whole(self) -> bool:
        """Whether the transform is none or PyMC's own. Any other may cut the support, which no logp shows."""
        if self.transform is None:
            return True
        used, default = (interval_ends(x, self.rv) or [] for x in (self.transform, self._default))
        return type(self.transform) is type(self._default) and all(map(self._is_same, used, default))

    @property
    def is_normalized(self) -> bool:
        """Whether the density integrates to one over this support."""
        kinds = {type(x.owner.op) for x in (self.rv, *self._components)}
        return self.is_whole and kinds.isdisjoint([FlatRV, HalfFlatRV])

    @property
    def is_fixed(self) -> bool:
        """Whether the possible values are known not to move with the parameters."""
        op = self.rv.owner.op
        if "Censored" in type(op).__name__:
            limits = any(map(self.graph.sources, self.rv.owner.inputs[1:]))
            return not limits and Support(self.graph, self.rv.owner.inputs[0]).is_fixed
        return is_stock(self.rv) and not (op.name in _MOVING or interval_ends(self._default, self.rv))

    @property
    def has_point_mass(self) -> bool:
        """Whether the distribution, or a component of it, is censored or otherwise partly discrete."""
        op = self.rv.owner.op
        if self.is_discrete or any(
            word in type(op).__name__ for word in ("Censored", "DiracDelta", "Hurdle")
        ):
            return True
        if hasattr(op, "inner_outputs") and type(op).__mro__[1].__name__ == "CustomSymbolicDistRV":
            inner = (scalar_op(node.outputs[0]) for node in toposort(op.inner_outputs))
            return any(isinstance(step, Clip | Maximum | Minimum | Switch) for step in inner)
        return any(Support(self.graph, part).has_point_mass for part in self._components)

    @property
    def _components(self) -> list[Variable]:
        return [x for x in self.rv.owner.inputs if is_random(x) and x.name is None and hasattr(x, "dtype")]

    @cached_property
    def _default(self) -> transforms.Transform | None:
        return None if self.is_discrete else default_transform(self.rv)

    @property
    def _outermost(self) -> transforms.Transform | None:
        return getattr(self.transform, "transform_list", [self.transform])[0]

    def _is_same(self, ours: Variable | None, theirs: Variable | None) -> bool:
        if ours is None or theirs is None or ours is theirs:
            return ours is theirs
        return bool(np.array_equal(self.known(ours, np.nan), self.known(theirs, np.nan)))


def _ends_of(transform: transforms.Transform | None, rv: Variable) -> tuple[Bound, Bound]:
    if ends := interval_ends(transform, rv):
        return -np.inf if ends[0] is None else ends[0], np.inf if ends[1] is None else ends[1]
    if isinstance(transform, CholeskyCovPacked):
        return pt.full([transform.diag_idxs[-1] + 1], -np.inf)[transform.diag_idxs].set(0), np.inf
    if isinstance(transform, Ordered) and transform.positive:
        return 0, np.inf
    return _TRANSFORM_BOUNDS.get(type(transform), (-np.inf, np.inf))
