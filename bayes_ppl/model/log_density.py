"""The model's own log density, as PyMC writes it, against which every closed form is verified."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
from pymc.distributions.transforms import _default_transform
from pytensor.graph.traversal import ancestors
from pytensor.scalar import GammaLn

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import compile_graph
from bayes_ppl.graph.nodes import Variable, scalar_op
from bayes_ppl.model.view import ModelView

type Point = Mapping[str, Array]

_STOCK_MODULES = (
    "pytensor.tensor.random.basic",
    "pymc.distributions.continuous",
    "pymc.distributions.discrete",
)
# The others whose support moves have bounds in their default transform.
_MOVING_SUPPORT = ("wald", "discrete_uniform", "hypergeometric")


def has_fixed_support(variable: Variable) -> bool:
    """Whether this is a stock distribution whose possible values do not move with its parameters."""
    op = variable.owner.op
    is_stock = type(op).__module__ in _STOCK_MODULES and op.name not in _MOVING_SUPPORT
    return is_stock and not hasattr(_default_transform(op, variable), "args_fn")


class ModelLogp:
    """The log density of some variables and potentials, with no transform and without missing outcomes."""

    def __init__(self, view: ModelView, terms: Sequence[Variable]) -> None:
        self._view, self._terms = view, terms
        model = view.model
        used = {x for term in terms for x in (term, *view.parents[term])}
        self._free = [variable for variable in model.free_RVs if variable in used]
        inputs = [*self._free, *view.observed]
        logps = [term if term in model.potentials else pm.logp(term, term, warn_rvs=False) for term in terms]
        # Log-gammas cancel within one element's logp, so they and not the result set its rounding error.
        large = [x for x in ancestors(logps, blockers=inputs) if isinstance(scalar_op(x), GammaLn)]
        self._evaluate = compile_graph(inputs, [*logps, *large], view.graph.value)

    def elements(self, point: Point) -> list[Array]:
        """The log density of each element of each term."""
        return self._run(point, self._view.observed)[: len(self._terms)]

    def differs(self, point: Point, claimed: float) -> float:
        """How far a claimed total lies from the model's; zero if rounding accounts for it."""
        outputs = self._run(point, self._view.observed)
        logps, large = outputs[: len(self._terms)], outputs[len(self._terms) :]
        total = sum(float(logp.sum()) for logp in logps)
        if not (np.isfinite(total) and np.isfinite(claimed)):
            return np.inf if np.isfinite(total) or np.isfinite(claimed) else 0.0
        rows = max((logp.size for logp in logps), default=1)
        cancelled = sum(rows * np.mean(abs(np.nan_to_num(x, posinf=0))) for x in large if x.size)
        gap = abs(total - claimed)
        tolerance = 1e-9 + 1e-10 * sum(abs(logp).sum() for logp in logps) + 1e-14 * cancelled
        return 0.0 if gap <= tolerance or gap <= tolerance + self._rounding(point, logps) else gap

    def _rounding(self, point: Point, logps: Sequence[Array]) -> float:
        """How much the last digits of the inputs matter; for data at 1e9 ± 1 that is a lot."""
        rng = np.random.default_rng(0)

        def nudged(value: Array) -> Array:
            return value * (1 + rng.choice([-2e-14, 2e-14], np.shape(value)))

        observed = {
            v: nudged(x) if v.dtype.startswith("float") else x for v, x in self._view.observed.items()
        }
        moved = self._run({name: nudged(value) for name, value in point.items()}, observed)
        changes = (abs(after - before) for before, after in zip(logps, moved, strict=False))
        return sum(float(change[np.isfinite(change)].sum()) for change in map(np.atleast_1d, changes))

    def _run(self, point: Point, observed: Mapping[Variable, Array]) -> list[Array]:
        gaps = {v: np.isnan(x) for v, x in observed.items() if x.dtype.kind == "f" and v in self._terms}
        # Any finite stand-in will do for a missing outcome, since its logp is dropped.
        filled = (np.where(gaps[v], 1, x) if v in gaps and gaps[v].any() else x for v, x in observed.items())
        typed = (
            x if v.dtype.startswith("float") else x.astype(np.int64, copy=False)
            for v, x in zip(observed, filled, strict=True)
        )
        with np.errstate(all="ignore"):
            outputs = self._evaluate(*(np.asarray(point[variable.name]) for variable in self._free), *typed)
        for position, term in enumerate(self._terms):
            if term in gaps and gaps[term].any():
                missing = gaps[term].any(axis=tuple(range(-term.owner.op.ndim_supp, 0)))
                outputs[position] = np.where(missing, 0, outputs[position])
        return outputs
