"""The proposal: a mixture of Student-t distributions, fitted to weighted points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import lgamma

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.importance.warps import Warp, fit_warps

# This share of the draws has tails heavier than those of any posterior with a variance.
_DEFENSIVE_SHARE, _DEFENSIVE_NU = 0.1, 1.5
_EM_STEPS = 8
_MOST_COMPONENTS = 32
# A component is split only if each half would rest on this many effective points for each parameter.
_POINTS_PER_PARAMETER = 6


@dataclass(frozen=True, eq=False)
class Proposal:
    """Component ``k`` is ``centres[k] + frames[k] @ t`` for a standard t, behind the ``warps``."""

    shares: Array
    centres: Array
    frames: Array
    warps: Sequence[Warp] = ()

    @property
    def _nu(self) -> float:
        # A t with few degrees of freedom would rarely hit the thin shell of a Normal in many dimensions.
        return 4.0 + 1.5 * self.centres.shape[1]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Independent points, of shape ``(count, d)``."""
        component = rng.choice(len(self.shares), count, p=self.shares)
        nu = np.where(rng.random(count) < _DEFENSIVE_SHARE, _DEFENSIVE_NU, self._nu)
        points = (
            rng.standard_normal((count, self.centres.shape[1])) * np.sqrt(nu / rng.chisquare(nu))[:, None]
        )
        for k, (centre, frame) in enumerate(zip(self.centres, self.frames, strict=True)):
            points[component == k] = centre + points[component == k] @ frame.T
        for warp in reversed(self.warps):
            points = warp.inverse(points)
        return points

    def log_density(self, points: Array) -> Array:
        """The log density of each point."""
        warped, log_slope = _warped(self.warps, points)
        return special.logsumexp(self._by_component(warped), axis=0) + log_slope

    def _by_component(self, warped: Array) -> Array:
        d = warped.shape[1]
        white = (warped - self.centres[:, None]) @ np.linalg.inv(self.frames).mT
        squares = np.vecdot(white, white)
        main, defensive = (
            np.log(share)
            + lgamma((nu + d) / 2)
            - lgamma(nu / 2)
            - d / 2 * np.log(nu * np.pi)
            - (nu + d) / 2 * np.log1p(squares / nu)
            for share, nu in ((1 - _DEFENSIVE_SHARE, self._nu), (_DEFENSIVE_SHARE, _DEFENSIVE_NU))
        )
        return (
            np.logaddexp(main, defensive) + (np.log(self.shares) - np.linalg.slogdet(self.frames)[1])[:, None]
        )

    @property
    def n_parameters(self) -> float:
        """How many numbers were fitted."""
        count, d = self.centres.shape
        return count * (d + 1) * (d + 2) / 2 + sum(warp.n_parameters for warp in self.warps)

    def refitted(self, points: Array, weights: Array, drivers: Array) -> "Proposal":
        """The proposal that best predicts the points, by Akaike's criterion. ``weights`` sum to one.

        ``drivers`` are the columns that may set the location and spread of the others, as scales do.
        """
        ess = 1 / (weights @ weights)
        return max(
            self._candidates(points, weights, ess, drivers),
            key=lambda found: np.nan_to_num(
                weights @ found.log_density(points) - found.n_parameters / ess, nan=-np.inf
            ),
        )

    def _candidates(self, points: Array, weights: Array, ess: float, drivers: Array) -> Iterator["Proposal"]:
        warped, _ = _warped(self.warps, points)
        own = self._climbed(warped, weights, ess)
        yield own
        count, d = own.centres.shape
        if 2 * count <= _MOST_COMPONENTS and ess > _POINTS_PER_PARAMETER * count * d * (d + 3):
            yield own._split(warped, weights)._climbed(warped, weights, ess)
        if count == 1 and ess > 2 * _POINTS_PER_PARAMETER * d:
            for warps in fit_warps(points, weights, drivers):
                warped, _ = _warped(warps, points)
                centre = weights @ warped
                frame = np.linalg.qr((warped - centre) * np.sqrt(weights)[:, None], mode="r").T
                yield Proposal(np.ones(1), centre[None], frame[None], warps)

    def _climbed(self, warped: Array, weights: Array, ess: float) -> "Proposal":
        """Weighted EM. Each frame is drawn back towards its last value, as far as the change may be noise."""
        fitted, d = self, warped.shape[1]
        for _ in range(_EM_STEPS if len(self.shares) > 1 else 1):
            owned = special.softmax(fitted._by_component(warped), axis=0) * weights
            centres, frames = fitted.centres.copy(), fitted.frames.copy()
            for k, own in enumerate(owned):
                if not own.sum() > 0:
                    continue
                own = own / own.sum()
                white = np.linalg.solve(frames[k], (warped - centres[k]).T).T
                mean, count = own @ white, 1 / (own @ own)
                change = (white - mean).T @ ((white - mean) * own[:, None]) - np.eye(d)
                noise = d * (d + 1) / count
                trust = count / (count + d) * max(0, 1 - noise / np.sum(change**2) / 2)
                centres[k] += frames[k] @ mean * count / (count + 1)
                frames[k] = frames[k] @ np.linalg.cholesky(np.eye(d) + trust * change)
            # A light component stays, in case the points have merely missed its mass so far.
            shares = owned.sum(axis=1) + max(1 / ess, 0.02 / len(owned))
            fitted = Proposal(shares / shares.sum(), centres, frames, self.warps)
        return fitted

    def _split(self, warped: Array, weights: Array) -> "Proposal":
        """Halve each component along the direction in which its points are most skewed."""
        owned = special.softmax(self._by_component(warped), axis=0) * weights
        white = (warped - self.centres[:, None]) @ np.linalg.inv(self.frames).mT
        skew = np.einsum("km,kmd->kd", owned * np.vecdot(white, white), white) + 1e-12
        step = 0.6 * np.matvec(self.frames, skew / np.linalg.norm(skew, axis=1, keepdims=True))
        centres = np.concatenate([self.centres + step, self.centres - step])
        return Proposal(np.tile(self.shares / 2, 2), centres, np.tile(self.frames, (2, 1, 1)), self.warps)


def _warped(warps: Sequence[Warp], points: Array) -> tuple[Array, Array]:
    log_slope = np.zeros(len(points))
    for warp in warps:
        points, change = warp.forward(points)
        log_slope = log_slope + change
    return points, log_slope
