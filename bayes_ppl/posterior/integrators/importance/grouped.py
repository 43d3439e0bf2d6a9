"""Effects that separate by group, each integrated by a one-dimensional rule of its own.

The rule is the trapezoid rule about each group's peak, shifted at random. On a near-Normal integrand it is
as accurate as a Gauss-Hermite rule, but it has no bias, and choosing a node by its weight draws the effect.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from scipy import sparse

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.vectorized import join_nodes
from bayes_ppl.model.log_density import REDUCED, LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.integrators.base import in_batches
from bayes_ppl.posterior.integrators.importance.targets import Target

# Node k lies at _STRETCH * logit((k + shift) / _NODES) sds, which gives a Normal integral to about 0.4%.
_NODES, _STRETCH = 5, 1.7
# A group's peak is sought from near it, so few steps are needed.
_MOST_NEWTON_STEPS = 6


class Grouped(Target):
    """Raises ``NotConjugateError`` unless each element of each term holds one element of ``effects`` at most.

    ``factorized`` must have no blocks that hold variables.
    """

    def __init__(self, factorized: FactorizedModel, effects: Variable) -> None:
        view, structure = factorized.view, factorized.structure
        self.factorized, self._all = factorized, Parameters(view, free=structure.nonconjugate)
        self.outer = Parameters(view, free=[x for x in structure.nonconjugate if x is not effects])
        self._is_effect = self._all.owners == structure.nonconjugate.index(effects)
        self._density = LogDensity(view, [x for x in self.terms if x not in factorized.fixed], self._all)
        self._centre = self._all.centre[self._is_effect]
        self._scale = np.ones(len(self._centre))
        # An axis along which all elements belong to one group is summed at once, which saves moving them.
        sums, owners = [], []
        for expression, found in zip(self._density.expressions, self._find_owners(effects), strict=True):
            axes = tuple(axis for axis in range(found.ndim) if found.size and not np.ptp(found, axis).any())
            sums.append(expression.sum(axes) if axes else expression)
            owners += list(found.max(axes, initial=0).ravel())
        self._elements = self._density.function(sums)
        cells = owners, np.arange(len(owners))
        self._owners = sparse.csr_array((np.ones(len(owners)), cells), (len(self._centre) + 1, len(owners)))

    def _find_owners(self, effects: Variable) -> Iterator[Array]:
        """For each term, the group of each element, read off bit by bit; the number of groups for none."""
        size, rng = len(self._centre), np.random.default_rng(0)
        bits = (np.arange(size) >> np.arange(size.bit_length())[:, None]) & 1
        moved = np.vstack([np.zeros(size), bits, 1 - bits]) * rng.uniform(0.1, 0.5, size)
        start = self._all.centre + 0.1 * (self._all.jittered(rng, 1)[0] - self._all.centre)
        points = np.tile(start, (len(moved), 1))
        points[:, self._is_effect] += moved
        for values in self._density.function(self._density.expressions).at_nodes(points):
            if_set, if_clear = np.split(~np.isclose(values[1:], values[0], rtol=1e-13, atol=0), 2)
            has_one = (if_set != if_clear).all(axis=0)
            owners = np.where(has_one, np.tensordot(2 ** np.arange(len(bits)), if_set, 1), size)
            has_several = ((if_set | if_clear).any(axis=0) & ~has_one) | (owners > size)
            if has_several.any() or not np.isfinite(values).all():
                raise NotConjugateError(f"the elements of {effects.name!r} do not separate by group")
            yield owners

    def _joined(self, points: Array, effects: Array) -> Array:
        """Unconstrained values of all variables. ``effects`` may have further axes in front."""
        joined = np.empty((*effects.shape[:-1], len(self._is_effect)))
        joined[..., ~self._is_effect], joined[..., self._is_effect] = points, effects
        return joined.reshape(-1, joined.shape[-1])

    def _by_group(self, points: Array, effects: Array) -> tuple[Array, Array]:
        """For effects by (node, point, group): each group's log density, and the rest's by point."""
        elements = join_nodes(self._elements.at_nodes(self._joined(points, effects)))
        sums = (self._owners @ elements.T).T.reshape(len(effects), len(points), -1)
        return np.fmax(sums[..., :-1], -np.inf, order="C"), sums[..., -1].max(axis=0)

    def _locate(self, points: Array, tolerance: float) -> tuple[Array, Array]:
        """The peak and the width of each group, by Newton's method on differences over one width."""
        centres, scales = np.tile(self._centre, (len(points), 1)), np.tile(self._scale, (len(points), 1))
        active = np.arange(len(points))
        for _ in range(_MOST_NEWTON_STEPS):
            centre, scale = centres[active], scales[active]
            (down, middle, up), _ = self._by_group(
                points[active], np.stack([centre - scale, centre, centre + scale])
            )
            bend = np.clip(np.nan_to_num(2 * middle - up - down, nan=16), 1 / 16, 1e4)
            step = np.clip(np.nan_to_num((up - down) / 2) / bend, -4, 4)
            centres[active], scales[active] = centre + step * scale, scale / np.sqrt(bend)
            is_off = (abs(step) * np.sqrt(bend) > tolerance) | (abs(np.log(bend)) > tolerance)
            if not (active := active[(is_off & np.isfinite(middle)).any(axis=1)]).size:
                break
        return centres, scales

    def settle(self, point: Array) -> bool:
        before = self.log_density(point[None])
        for _ in range(_MOST_NEWTON_STEPS):
            [self._centre], [self._scale] = self._locate(point[None], 0.05)
        return not abs(self.log_density(point[None]) - before) < 0.5

    def weigh(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        width = _NODES * self._owners.shape[1]
        parts = in_batches(lambda some: self._weigh(some, rng), points, width // 4)
        log_density, chosen, joint = map(np.concatenate, zip(*parts, strict=True))
        best = np.argsort(-log_density)[:2]
        if rng and self._density.offset(chosen[best], joint[best], REDUCED) is None:
            raise NotConjugateError("the effects do not separate by group everywhere")
        return log_density, join_nodes(list(self._all.free_values(chosen).values()))

    def _weigh(self, points: Array, rng: np.random.Generator | None) -> Sequence[Array]:
        centres, scales = self._locate(points, 2 if rng else 1)
        shares = (np.arange(_NODES)[:, None, None] + (rng.random(centres.shape) if rng else 0.5)) / _NODES
        effects = centres + scales * _STRETCH * np.log(shares / (1 - shares))
        heights, rest = self._by_group(points, effects)
        top = np.maximum(heights.max(axis=0), -1e300)
        running = np.array(list(accumulate(np.exp(heights - top) / (shares * (1 - shares)))))
        integrals = top + np.log(running[-1] * scales * _STRETCH / _NODES)
        node = (running[:-1] < running[-1] * (rng.random(centres.shape) if rng else 0.5)).sum(axis=0)[None]
        chosen, height = (np.take_along_axis(x, node, axis=0)[0] for x in (effects, heights))
        return rest + integrals.sum(axis=1), self._joined(points, chosen), rest + height.sum(axis=1)
