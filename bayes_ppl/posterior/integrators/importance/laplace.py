"""Normal effects under another likelihood, drawn from a Laplace approximation given the hyperparameters.

Each row's log likelihood is replaced by a parabola in its linear predictor. That stand-in is a linear
Gaussian model, which the conjugate blocks solve at any hyperparameters; the weights then restore the true
likelihood (Durbin and Koopman 1997).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.forms import Forms
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.predictors import find_predictor
from bayes_ppl.graph.vectorized import VectorizedFunction, join_nodes
from bayes_ppl.model.data.copies import with_likelihoods
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.blocks.linear import LinearBlock
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.integrators.base import in_batches
from bayes_ppl.posterior.integrators.importance.targets import Collapsed, Target
from bayes_ppl.posterior.joint import JointPosterior
from bayes_ppl.posterior.structure import search

# How often the parabolas are fitted at one point, and the shares of a Newton step that are tried each time.
_MOST_FITS, _STRIDES = 30, 0.5 ** np.arange(16)
# The most scalars that the proposal may have to cover beside the effects.
_MOST_OUTER = 15
# The spread of a predictor, over which its parabola is fitted, is estimated from this many draws.
_DRAWS_FOR_SPREAD = 64
# In log units: how far down concavity is tested, and the upward bend that rounding may explain.
_DEEPEST, _MOST_CONVEX = 20, 1e-4
# A row that curves the wrong way keeps this little precision, in units of its predictor's.
_LEAST_PRECISION = 1e-6
# Until the predictor's spread is known, differences are taken over this share of its size.
_FIRST_SPREAD = 0.01


class _Noiseless(np.random.Generator):
    """Makes a Normal block draw its mean, which costs less than its marginals do."""

    def standard_normal(self, size: Any = None, *_: Any, **__: Any) -> Any:
        return np.zeros(size)


@dataclass
class _Likelihood:
    """One observed variable, and the Normal pseudo-observation that stands in for each of its rows."""

    rv: Variable
    expression: Variable
    predictor: VectorizedFunction
    #: From all variables and then the predictor, which may be one of them, to the log likelihood of each row.
    by_row: VectorizedFunction
    outcome: Array | float = 0.0
    precision: Array | float = 1.0

    def fit(self, values: Sequence[Array], spread: Array) -> None:
        """The parabola through three points about one value of the predictor, a Gauss-Hermite rule's."""
        [centre] = self.predictor(*values)
        step = np.sqrt(3) * np.where(spread > 0, spread, _FIRST_SPREAD * (1 + abs(centre[0])))
        down, middle, up = self._along(values, np.concatenate([centre - step, centre, centre + step]))
        bend = np.nan_to_num(2 * middle - up - down, posinf=0)
        self.precision = np.maximum(bend, _LEAST_PRECISION) / step**2
        self.outcome = centre[0] + np.nan_to_num(up - down, posinf=0, neginf=0) / (2 * step * self.precision)

    def _along(self, values: Sequence[Array], predictors: Array) -> Array:
        return self.by_row(*(np.repeat(x, len(predictors), axis=0) for x in values), predictors)[0]

    def is_concave(self, values: Sequence[Array], spread: Array) -> bool:
        """Whether each row's log likelihood bends down, far to both sides of the predictor's value."""
        [centre] = self.predictor(*values)
        for scale in (spread, 10 * spread, _FIRST_SPREAD * 10):
            heights = self._along(values, np.concatenate([centre + step * scale for step in range(-4, 5)]))
            # Far down, PyMC's arithmetic is noise.
            heights = np.where(heights > heights[4] - _DEEPEST, heights, np.nan)
            if np.any(np.diff(heights, 2, axis=0) > _MOST_CONVEX):
                return False
        return True

    def log_ratio(self, values: Sequence[Array]) -> Array:
        """The true log likelihood less the stand-in's, at each point."""
        [predictor] = self.predictor(*values)
        [true] = self.by_row(*values, predictor, summed=True)
        residuals = (predictor - self.outcome).reshape(len(predictor), -1)
        log_constant = np.log(self.precision / (2 * np.pi)).sum() / 2
        return true + residuals**2 @ np.ravel(self.precision) / 2 - log_constant


class Laplace(Target):
    """Raises ``NotConjugateError`` if no likelihood has a predictor that is linear in Normal variables.

    ``factorized`` must have no blocks that hold variables.
    """

    def __init__(self, factorized: FactorizedModel) -> None:
        self.factorized, view = factorized, factorized.view
        self._free = free = factorized.structure.nonconjugate
        normals = [x for x in free if LinearBlock.takes_prior(view, x)]
        self._likelihoods: list[_Likelihood] = []
        self._forced = set(free) - set(normals)
        self._offset = 0.0
        for rv in (x for x in view.observed if view.parents[x]):
            term, offset = factorized.scalars.compressed(rv)
            density = LogDensity(view, [term], free)
            [logp] = density.expressions
            if found := find_predictor(Forms(density.graph), logp, normals):
                by_row = VectorizedFunction(density.graph, [*free, found[0]], [logp])
                self._likelihoods.append(_Likelihood(rv, found[0], density.function([found[0]]), by_row))
                self._forced |= set(view.parents[rv]) - set(found[1])
                self._offset += offset
        if not self._likelihoods:
            raise NotConjugateError("no likelihood has a linear predictor")
        self._true_density = LogDensity(view, self.terms, free)
        start = np.array([[coordinate.start for coordinate in factorized.scalars.coordinates]])
        self._centre = factorized.scalars.values(start)
        self._spreads = [np.zeros(()) for _ in self._likelihoods]
        self._fit_stand_in()
        self.outer = self._collapsed.outer
        if len(self.outer.centre) > _MOST_OUTER:
            raise NotConjugateError(
                f"{len(self.outer.centre):,} scalars, over {_MOST_OUTER}, are left beside the Normal effects"
            )

    def _fit_stand_in(self) -> None:
        view = self.factorized.view
        model = with_likelihoods(view.model, {x.rv: pm.math.constant(0.0) for x in self._likelihoods})
        for likelihood, spread in zip(self._likelihoods, self._spreads, strict=True):
            likelihood.fit(self._in_order(self._centre), spread)
            sd = likelihood.precision**-0.5
            with model:
                pm.Normal(
                    f"{likelihood.rv.name} stand-in", likelihood.expression, sd, observed=likelihood.outcome
                )
        stand_in = ModelView(model)
        structure = search(stand_in, self.factorized.structure.predicted, self._forced)
        factorized = FactorizedModel(stand_in, structure)
        self._forced = set(structure.nonconjugate)
        self._joint = JointPosterior(factorized, factorized.summarise())
        self._collapsed = Collapsed(self._joint)

    def _in_order(self, values: dict[str, Array]) -> list[Array]:
        return [values[x.name] for x in self._free]

    def _effects(self, nodes: Array, rng: np.random.Generator | None) -> tuple[Array, dict[str, Array]]:
        """The stand-in's log density of the nodes, and its draws or means of all variables given them."""
        joint, count = self._joint, len(nodes)
        values = joint.factorized.scalars.values(nodes)
        log_density = joint.factorized.scalars.log_density(nodes)
        for block in joint.factorized.blocks:
            conditional, is_fixed = joint.conditional(block, nodes), block in joint.fixed_blocks
            log_density = log_density + conditional.log_evidence()
            values |= conditional.draw(rng or _Noiseless(np.random.PCG64(0)), (count,) if is_fixed else ())
        return log_density, values

    def settle(self, point: Array) -> bool:
        """Newton's method for the effects at this point, with a line search on the true density."""
        node = self._collapsed.nodes(point[None])
        for fits in range(_MOST_FITS):
            _, goal = self._effects(node, None)
            old = self._centre | self._joint.factorized.scalars.values(node)
            trials = {k: old[k] + np.multiply.outer(_STRIDES, (goal[k] - old[k])[0]) for k in goal}
            heights = np.nan_to_num(self._true_density(trials), nan=-np.inf)
            # The best parabolas are centred on the mean, which lies a little below the peak.
            best = int(np.argmax(heights >= heights.max() - 1 - sum(x.size for x in goal.values()) / 20))
            self._centre = {k: x[[best]] for k, x in trials.items()}
            _, drawn = self._effects(np.repeat(node, _DRAWS_FOR_SPREAD, axis=0), np.random.default_rng(0))
            is_settled = True
            for k, likelihood in enumerate(self._likelihoods):
                before, after, spread = (
                    likelihood.predictor(*self._in_order(x))[0] for x in (old, goal, drawn)
                )
                is_settled &= np.mean((after - before) ** 2) <= 0.01 * spread.var(axis=0).mean()
                self._spreads[k] = spread.std(axis=0) * (best == 0)
            self._fit_stand_in()
            if is_settled or fits == _MOST_FITS - 1:
                pairs = zip(self._likelihoods, self._spreads, strict=True)
                if not all(x.is_concave(self._in_order(self._centre), spread) for x, spread in pairs):
                    raise NotConjugateError(
                        "the likelihood is not log-concave, so the effects may have several peaks"
                    )
                break
        return fits > 1

    def weigh(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        rows = sum(np.size(x.outcome) for x in self._likelihoods)
        width = sum(block.width for block in self._joint.varying) // 4 + rows
        parts = in_batches(lambda some: self._weigh(some, rng), points, width // 4)
        log_density, nodes = map(np.concatenate, zip(*parts, strict=True))
        return log_density, nodes

    def _weigh(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        log_density, values = self._effects(self._collapsed.nodes(points), rng)
        ordered = self._in_order(values)
        ratio = sum(likelihood.log_ratio(ordered) for likelihood in self._likelihoods) + self._offset
        return log_density + self._collapsed.log_jacobian(points) + ratio, join_nodes(ordered)
