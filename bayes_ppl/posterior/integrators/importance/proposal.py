"""The proposal: a mixture of Student-t distributions, fitted to weighted points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import lgamma

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.importance.flows import Flow, fit_flows

# This share of the draws has tails heavier than those of any posterior with a variance.
_DEFENSIVE_SHARE, _DEFENSIVE_NU = 0.1, 1.5
# One refit takes this many steps of expectation-maximisation, and may double the components up to the second.
_EM_STEPS, _MOST_COMPONENTS = 8, 32
# A component is split only if each half would rest on this many effective points for each parameter.
_POINTS_PER_PARAMETER = 6


@dataclass(frozen=True, eq=False)
class Proposal:
    """Component ``k`` is ``centres[k] + frames[k] @ t`` for a standard t, behind the ``flows``."""

    shares: Array
    centres: Array
    frames: Array
    flows: Sequence[Flow] = ()

    @property
    def _nu(self) -> float:
        # A t with few degrees of freedom would rarely hit the thin shell of a Normal in many dimensions.
        return 4.0 + 1.5 * self.centres.shape[1]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Independent points, of shape ``(count, d)``."""
        component = rng.choice(len(self.shares), count, p=self.shares)
        nu = np.where(rng.random(count) < _DEFENSIVE_SHARE, _DEFENSIVE_NU, self._nu)
        points = rng.standard_normal((count, self.centres.shape[1]))
        points *= np.sqrt(nu / rng.chisquare(nu))[:, None]
        for k, (centre, frame) in enumerate(zip(self.centres, self.frames, strict=True)):
            points[component == k] = centre + points[component == k] @ frame.T
        for flow in reversed(self.flows):
            points = flow.inverse(points)
        return points

    def log_density(self, points: Array) -> Array:
        """The log density of each point."""
        mapped, log_slope = _mapped(self.flows, points)
        return special.logsumexp(self._by_component(mapped), axis=0) + log_slope

    def _by_component(self, mapped: Array) -> Array:
        d = mapped.shape[1]
        white = (mapped - self.centres[:, None]) @ np.linalg.inv(self.frames).mT
        squares = np.vecdot(white, white)
        main, defensive = (
            np.log(share)
            + lgamma((nu + d) / 2)
            - lgamma(nu / 2)
            - d / 2 * np.log(nu * np.pi)
            - (nu + d) / 2 * np.log1p(squares / nu)
            for share, nu in ((1 - _DEFENSIVE_SHARE, self._nu), (_DEFENSIVE_SHARE, _DEFENSIVE_NU))
        )
        log_factors = np.log(self.shares) - np.linalg.slogdet(self.frames)[1]
        return np.logaddexp(main, defensive) + log_factors[:, None]

    @property
    def n_parameters(self) -> float:
        """How many numbers were fitted."""
        count, d = self.centres.shape
        return count * (d + 1) * (d + 2) / 2 + sum(flow.n_parameters for flow in self.flows)

    def refitted(self, points: Array, weights: Array, drivers: Array) -> "Proposal":
        """The proposal that best predicts the points, by Akaike's criterion. ``weights`` sum to one.

        ``drivers`` are the columns that may set the location and spread of the others, as scales do.
        """
        ess = 1 / (weights @ weights)

        def score(found: Proposal) -> float:
            return np.nan_to_num(weights @ found.log_density(points) - found.n_parameters / ess, nan=-np.inf)

        return max(self._candidates(points, weights, ess, drivers), key=score)

    def _candidates(self, points: Array, weights: Array, ess: float, drivers: Array) -> Iterator["Proposal"]:
        mapped, _ = _mapped(self.flows, points)
        own = self._fitted(mapped, weights, ess)
        yield own
        count, d = own.centres.shape
        if 2 * count <= _MOST_COMPONENTS and ess > _POINTS_PER_PARAMETER * count * d * (d + 3):
            yield own._split(mapped, weights)._fitted(mapped, weights, ess)
        if count == 1 and ess > 2 * _POINTS_PER_PARAMETER * d:
            for flows in fit_flows(points, weights, drivers):
                mapped, _ = _mapped(flows, points)
                centre = weights @ mapped
                frame = np.linalg.qr((mapped - centre) * np.sqrt(weights)[:, None], mode="r").T
                yield Proposal(np.ones(1), centre[None], frame[None], flows)

    def _fitted(self, mapped: Array, weights: Array, ess: float) -> "Proposal":
        """Weighted EM. Each frame is drawn back towards its last value, as far as the change may be noise."""
        fitted, d = self, mapped.shape[1]
        for _ in range(_EM_STEPS if len(self.shares) > 1 else 1):
            owned = special.softmax(fitted._by_component(mapped), axis=0) * weights
            centres, frames = fitted.centres.copy(), fitted.frames.copy()
            for k, own in enumerate(owned):
                if not own.sum() > 0:
                    continue
                own = own / own.sum()
                white = np.linalg.solve(frames[k], (mapped - centres[k]).T).T
                mean, count = own @ white, 1 / (own @ own)
                change = (white - mean).T @ ((white - mean) * own[:, None]) - np.eye(d)
                noise = d * (d + 1) / count
                trust = count / (count + d) * max(0, 1 - noise / np.sum(change**2) / 2)
                centres[k] += frames[k] @ mean * count / (count + 1)
                frames[k] = frames[k] @ np.linalg.cholesky(np.eye(d) + trust * change)
            # A light component stays, in case the points have merely missed its mass so far.
            shares = owned.sum(axis=1) + max(1 / ess, 0.02 / len(owned))
            fitted = Proposal(shares / shares.sum(), centres, frames, self.flows)
        return fitted

    def _split(self, mapped: Array, weights: Array) -> "Proposal":
        """Halve each component along the direction in which its points are most skewed."""
        owned = special.softmax(self._by_component(mapped), axis=0) * weights
        white = (mapped - self.centres[:, None]) @ np.linalg.inv(self.frames).mT
        skew = np.einsum("km,kmd->kd", owned * np.vecdot(white, white), white) + 1e-12
        step = 0.6 * np.matvec(self.frames, skew / np.linalg.norm(skew, axis=1, keepdims=True))
        centres = np.concatenate([self.centres + step, self.centres - step])
        return Proposal(np.tile(self.shares / 2, 2), centres, np.tile(self.frames, (2, 1, 1)), self.flows)


def _mapped(flows: Sequence[Flow], points: Array) -> tuple[Array, Array]:
    log_slope = np.zeros(len(points))
    for flow in flows:
        points, change = flow.forward(points)
        log_slope = log_slope + change
    return points, log_slope
