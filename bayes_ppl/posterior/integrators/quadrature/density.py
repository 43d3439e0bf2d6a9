"""A log density on a box, seen through coordinates in which every axis is the whole real line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import ImproperPosteriorError, NotConjugateError
from bayes_ppl.posterior.integrators.base import LogDensityFunction
from bayes_ppl.posterior.integrators.ranges import LOG_RUNAWAY, RUNAWAY, Range


@dataclass(frozen=True)
class Density:
    """The log density of the free coordinates; -inf where it is zero and NaN where it is unknown."""

    log_density: LogDensityFunction
    names: Sequence[str]
    ranges: Sequence[Range]
    #: The lowest and highest free coordinates at which the model's arithmetic is sound, if it has limits.
    sound: Array | None = None

    def __call__(self, u: Array) -> Array:
        values = self._continued(u, self._limits)
        if self.sound is not None:
            # A tail that is no power law cannot be continued, so up to 11 units on the noisy values are used.
            retried = np.isnan(values) & (np.abs(u - np.clip(u, *self.sound)) < 11).all(axis=1)
            if retried.any():
                values[retried] = self._continued(u[retried], self._reach)
        return values

    def _continued(self, u: Array, limits: Array) -> Array:
        inside = np.clip(u, *limits)
        rows, axes = np.nonzero(inside != u)
        if not len(rows):
            return self._evaluate(u)
        # Two points just inside each edge that was passed show how the tail runs.
        beyond = (u - inside)[rows, axes]
        inward = np.eye(u.shape[1])[axes] * -np.sign(beyond)[:, None]
        anchors = inside[rows] + np.arange(3)[:, None, None] * inward
        values, at_anchors = np.split(self._evaluate(np.concatenate([inside, *anchors[1:]])), [len(u)])
        at_anchors = np.vstack([values[rows], at_anchors.reshape(2, -1)])
        for axis in np.unique(axes):
            own = axes == axis
            values[rows[own]] += _continue_tail(
                self.ranges[axis], anchors[:, own, axis], at_anchors[:, own], beyond[own]
            )
        return values

    def within_sound_limits(self, origin: Array) -> "Density":
        """This density with its long tails continued from before rounding takes over, as seen from a point.

        PyMC's NegativeBinomial and StudentT are noise beyond a shape of 1e13, with false peaks, and a
        HalfCauchy prior still matters there.
        """
        # The rounding beside any other bound is known, and ``reach`` allows for it.
        sides = [
            (axis, side)
            for axis, span in enumerate(self.ranges)
            for side, end in enumerate([span.lower, span.upper])
            if span.bounds and (end == 0 or np.isinf(end))
        ]
        if not sides:
            return self
        steps = np.array([(2 * side - 1) * np.eye(len(origin))[axis] for axis, side in sides])
        distances = np.add.outer(2e-3 * np.arange(5), np.arange(6, 42, 2))
        lines = origin + distances[..., None] * steps[:, None, None]
        values = self(lines.reshape(-1, len(origin))).reshape(lines.shape[:-1])
        # Five points 0.002 apart, at 6 to 40 units out. Their fourth difference is rounding alone.
        at, noise = values[:, 0], np.abs(np.diff(values, 4, axis=1)[:, 0])
        first_noise = (noise > 3e-5 + 1e-8 * np.abs(at)).argmax(axis=1)
        sound = self._limits.copy()
        for (axis, side), line, heights, first in zip(sides, lines[:, 0], at, first_noise, strict=True):
            # The limit lies two places before the noise begins, provided that the tail is falling there.
            if first >= 2 and heights[first] < heights[first - 2] - 0.1:
                sound[side, axis] = np.clip(line[first - 2, axis], *sound[:, axis])
        return self if np.array_equal(sound, self._reach) else replace(self, sound=sound)

    def _evaluate(self, u: Array) -> Array:
        x = self.values(u)
        with np.errstate(all="ignore"):
            values = np.array(self.log_density(x), float)
        # The slope belongs to the rounded value, which near a bound is visibly not the one asked for.
        for axis, span in enumerate(self.ranges):
            values += span.log_slope(span.free(x[:, axis])) if span.bounds else 0
        return np.where(values == np.inf, np.nan, values)

    @property
    def _limits(self) -> Array:
        return self._reach if self.sound is None else self.sound

    @cached_property
    def _reach(self) -> Array:
        return np.transpose([span.reach for span in self.ranges])

    def values(self, u: Array) -> Array:
        """The scalars at free coordinates ``u``, held within reach."""
        inside = np.clip(u, *self._reach)
        return np.stack([span.bounded(inside[..., i]) for i, span in enumerate(self.ranges)], axis=-1)

    def free(self, x: Array) -> Array:
        """The free coordinates of scalars ``x``, held within reach."""
        u = np.stack([span.free(x[..., i]) for i, span in enumerate(self.ranges)], axis=-1)
        return np.clip(u, *self._reach)

    def inside(self, x: Array) -> Array:
        """The free coordinates of scalars ``x``; NaN for each that is not within its range."""
        lower, upper = np.transpose([(span.lower, span.upper) for span in self.ranges])
        return np.where((lower < x) & (x < upper), self.free(x), np.nan)

    def is_sound(self, u: Array) -> Array:
        """At which points the model's own value can be trusted."""
        return ((self._limits[0] < u) & (u < self._limits[1])).all(axis=1)

    def log_slope(self, u: Array) -> Array:
        """The log Jacobian determinant of ``values``."""
        return np.sum([span.log_slope(u[:, i]) for i, span in enumerate(self.ranges)], axis=0)

    def rounding(self, u: Array) -> Array:
        """The spacing of floating-point numbers at one point, in each free coordinate."""
        x = self.values(u)
        slopes = np.exp([span.log_slope(at) for span, at in zip(self.ranges, self.free(x), strict=True)])
        return np.maximum(np.spacing(np.abs(u)), np.spacing(np.abs(x)) / slopes)

    def is_remote(self, u: Array) -> Array:
        """Which points lie near or past the edge of reach."""
        return np.any([span.is_remote(u[:, i]) for i, span in enumerate(self.ranges)], axis=0)

    def require_decay(self, u: Array) -> None:
        """Refuse if any of these points, which hold mass, has run away."""
        limits = np.where([span.bounds for span in self.ranges], LOG_RUNAWAY, RUNAWAY)
        for row, axis in np.argwhere(np.abs(u) > limits)[:1]:
            span = self.ranges[axis]
            end = span.upper if u[row, axis] > 0 else span.lower
            raise ImproperPosteriorError(
                f"The posterior is improper: its mass does not fall off as {self.names[axis]!r} approaches "
                f"{end:g}. Give it a proper prior, or data that pin it down."
            )

    def ridge_error(self) -> ImproperPosteriorError:
        """The error for a density that is flat along some combination of the scalars."""
        return ImproperPosteriorError(
            f"The posterior is improper: it is flat along a combination of {self._listed}. "
            "Give them proper priors, or drop one."
        )

    def refusal(self, reason: str) -> NotConjugateError:
        """The error for an integral that cannot be vouched for."""
        return NotConjugateError(f"Quadrature over {self._listed} cannot meet its tolerance: {reason}.")

    @property
    def _listed(self) -> str:
        return ", ".join(map(repr, self.names))


def _continue_tail(span: Range, anchors: Array, values: Array, beyond: Array) -> Array:
    """The change in log density past the edge of reach, if three anchors up to there follow a power law.

    Gamma(0.01, 1) has a quarter of its mass out of reach, and Beta(1, 0.1) has 5%.
    """
    with np.errstate(all="ignore"):
        places = span.free(span.bounded(anchors))
        outer, inner = np.diff(values, axis=0) / np.diff(places, axis=0)
        slope = np.where(np.abs(outer) < 1e-9, 0, outer)
        # A rising tail is continued level, which is enough to show that its mass does not fall off.
        change = np.minimum(slope * (beyond + anchors[0] - places[0]), 0)
        # The flatter the tail, the more mass rests on its slope.
        allowed = 1e-3 * np.minimum(np.abs(outer), np.abs(outer) ** 3) + 1e-9
        straight = np.abs(outer - inner) <= allowed + 8 * np.spacing(np.abs(values[0]))
    return np.where(values[0] == -np.inf, 0, np.where(straight, change, np.nan))
