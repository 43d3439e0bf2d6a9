"""Newton steps uphill from many points at once, using no derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.base import LogDensityFunction

# Multiples of the Newton step that are tried at once.
_STRIDES = np.array([1 / 256, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 16, 256])


@dataclass(frozen=True, eq=False)
class Peak:
    """A local maximum. The columns of ``frame`` span one standard deviation of the fitted Gaussian."""

    centre: Array
    frame: Array
    height: float

    @cached_property
    def inverse(self) -> Array:
        """The map from offsets to standard deviations."""
        return np.linalg.inv(self.frame)

    @cached_property
    def sds(self) -> Array:
        """The standard deviation of each coordinate."""
        return np.linalg.norm(self.frame, axis=1)

    @cached_property
    def crowding(self) -> float:
        """How many times more cells a lattice needs if it does not follow the correlation."""
        return float(np.exp(np.linalg.slogdet(self.frame)[1] - np.log(self.widths).sum()))

    @cached_property
    def widths(self) -> Array:
        """The standard deviation of each coordinate while the others are held."""
        return 1 / np.linalg.norm(self.inverse, axis=0)

    @cached_property
    def log_mass(self) -> float:
        """Laplace's approximation, but for a constant."""
        return self.height + np.linalg.slogdet(self.frame)[1]

    def distance(self, u: Array) -> Array:
        """How many standard deviations away points lie."""
        return np.linalg.norm((u - self.centre) @ self.inverse.T, axis=-1)

    def log_importance(self, main: "Peak") -> float:
        """The log of this peak's share of the variance, roughly, beside the heaviest one."""
        return self.log_mass - main.log_mass + 2 * np.log1p(main.distance(self.centre))


def distances(peaks: Sequence[Peak], u: Array) -> Array:
    """How many standard deviations of each peak away each of ``(m, d)`` points lies: (peak, point)."""
    centres, inverses = np.array([x.centre for x in peaks]), np.array([x.inverse for x in peaks])
    return np.linalg.norm((u - centres[:, None]) @ inverses.mT, axis=-1)


def heights_at(density: LogDensityFunction, points: Array) -> Array:
    """The log density at an array of points, counting the unknown as impossible."""
    values = density(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
    return np.where(np.isfinite(values), values, -np.inf)


def newton_step(
    density: LogDensityFunction, centres: Array, frames: Array, heights: Array, stalls: Array
) -> tuple[Array, Array, Array, Array]:
    """Fit a parabola over each frame, search along its Newton step, and resize the frame to its width.

    Differences over a whole standard deviation, unlike derivatives, are untroubled by kinks and rounding.
    Also returns which frames already had about the right size.
    """
    count, d = centres.shape
    around = centres[:, None] + _stencil(d) @ frames.mT
    values = heights_at(density, around)
    # Far from any peak the values are so large that a fall of one is lost in rounding.
    unit = np.maximum(1, 1e-10 * np.abs(heights))[:, None]
    slope, curvature = _differences((values - heights[:, None]) / unit, d)
    bends, turns = np.linalg.eigh(curvature)
    bends = np.maximum(np.abs(bends), 1e-4)
    turned = frames @ turns
    newton = (turned @ ((turns.mT @ slope[..., None]) / bends[..., None]))[..., 0]
    ahead = centres[:, None] + _STRIDES[:, None] * newton[:, None]
    points = np.concatenate([centres[:, None], around, ahead], axis=1)
    values = np.concatenate([heights[:, None], values, heights_at(density, ahead)], axis=1)
    best = np.arange(count), values.argmax(axis=1)
    # A stalled frame is resized less and less, or it could alternate between too wide and too narrow.
    power = -0.5 / np.maximum(1, stalls[:, None] / 2)
    resized = turned * (np.minimum(bends, 1e6) ** power)[:, None, :]
    return points[best], resized, values[best], (np.abs(np.log(bends)) < 0.7).all(axis=1)


@cache
def _stencil(d: int) -> Array:
    """A step along each axis and both diagonals of each pair of axes, then the opposite steps."""
    eye = np.eye(d)
    diagonals = [
        (eye[i] + sign * eye[j]) / np.sqrt(2) for i, j in combinations(range(d), 2) for sign in (1, -1)
    ]
    forward = np.array([*eye, *diagonals])
    return np.concatenate([forward, -forward])


def _differences(changes: Array, d: int) -> tuple[Array, Array]:
    """The gradient and the negated Hessian, from the changes in height over the stencil."""
    forward, backward = np.split(np.maximum(changes, -1e300), 2, axis=1)
    # Beside a cut in the support, the open side alone gives the width.
    blocked = np.minimum(forward, backward) <= -1e300
    open_side = np.maximum(forward, backward)
    bend = np.where(blocked, np.where(open_side <= -1e300, 16, 2 * np.abs(open_side)), -forward - backward)
    slope = np.where(blocked, 0, (forward - backward) / 2)[:, :d]
    curvature = bend[:, :d, None] * np.eye(d)
    for k, (i, j) in enumerate(combinations(range(d), 2)):
        # One diagonal would do for a parabola, but would take a star-shaped peak for a correlated one.
        cross = (bend[:, d + 2 * k] - bend[:, d + 2 * k + 1]) / 2
        largest = np.sqrt(np.abs(bend[:, i])) * np.sqrt(np.abs(bend[:, j]))
        curvature[:, i, j] = curvature[:, j, i] = np.clip(cross, -largest, largest)
    return slope, curvature
