"""Expectations over patches, refined and extended until the function itself has converged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_ppl.arrays import Array, batches
from bayes_ppl.posterior.integrators.base import TOLERANCE, Estimate
from bayes_ppl.posterior.integrators.quadrature.lattice import TooManyNodes
from bayes_ppl.posterior.integrators.quadrature.patch import Patch, shares

# A tail that still matters this far below the peak, in log units, is taken never to end.
_DEEPEST = 190
# How many numbers a function is asked for at a time. Few, large calls let it remember its answers.
_BATCH = 1 << 22
# The errors of several peaks can cancel between the copies of a lattice, so their estimate gets this margin.
_MARGIN_FOR_PEAKS = 4


@dataclass(frozen=True)
class _Sums:
    """Weighted sums of each element of a function over one patch."""

    total: Array
    magnitude: Array
    #: The lattice's folded contrasts: the error, and then the roughness along each set of axes.
    alternating: Array
    #: The positive and the negative part that come from the outermost nodes.
    outer: Array
    outer_mass: float


def expect(
    patches: Sequence[Patch], function: Callable[[Array], Array], scale: Array | float = 0
) -> Estimate:
    """The mean of ``function``, to ``TOLERANCE`` times its mean magnitude plus ``scale``."""
    shape = np.shape(function(patches[0].nodes[[patches[0].lattice.weights.argmax()]]))[1:]
    floor = np.broadcast_to(scale, shape).ravel()
    value = error = np.zeros(floor.shape)
    for patch, share in zip(patches, shares(patches), strict=True):
        part = _expect_on(patch, function, floor / max(share, 1e-100))
        with np.errstate(invalid="ignore"):
            value, error = value + share * part.value, error + share * part.error
    return Estimate(value.reshape(shape), error.reshape(shape))


def _expect_on(patch: Patch, function: Callable[[Array], Array], floor: Array) -> Estimate:
    original, tolerance = patch, max(TOLERANCE, patch.noise)
    aim, nearest = max(TOLERANCE / (_MARGIN_FOR_PEAKS if len(patch.peaks) > 1 else 1), patch.noise), None
    while True:
        sums = _add_up(patch, function, len(floor))
        nearest = sums.outer if nearest is None else nearest
        size = sums.magnitude + floor + 1e-300
        # A heavy outer rim is no sign of divergence, unless the function is 1,000 times its usual size there.
        outer = np.where(sums.outer > 1e3 * sums.outer_mass * size, sums.outer, 0)
        # A rim whose contribution has not halved by the greatest depth will never die out.
        persists = (outer > tolerance / 10 * size) & (outer > nearest / 2) & (patch.lattice.depth >= _DEEPEST)
        endless = (outer > 0.01 * size) | persists | ~np.isfinite(sums.outer)
        tail = np.where(np.isfinite(size), outer.sum(axis=0), 0)
        exists = np.isfinite(size) & ~endless.any(axis=0)
        rough = (sums.alternating[:, exists] / size[exists]).max(axis=1, initial=0)
        try:
            if (tail > tolerance / 10 * size).any() and patch.lattice.depth < _DEEPEST:
                patch = patch.deeper
            elif rough[0] > aim:
                patch = patch.refined(patch.lattice.factors(rough, aim))
            else:
                break
        except TooManyNodes:
            if patch.lattice.depth < _DEEPEST / 4:
                # So shallow a lattice cannot tell an endless tail from mass that lies further out.
                endless, exists = ~np.isfinite(sums.outer), np.isfinite(size)
            break
    original.require_same_mass(patch)
    with np.errstate(invalid="ignore"):
        value = sums.total + np.where(endless[0], np.inf, 0) - np.where(endless[1], np.inf, 0)
    return Estimate(value, np.where(exists, sums.alternating[0] + tail, 0))


def _add_up(patch: Patch, function: Callable[[Array], Array], width: int) -> _Sums:
    lattice = patch.lattice
    kept = lattice.massive
    total, magnitude = np.zeros((2, width))
    alternating, outer = np.zeros((len(lattice.contrasts), width)), np.zeros((2, width))
    for chunk in batches(len(kept), width, _BATCH):
        rows = kept[chunk]
        weights = lattice.weights[rows]
        with np.errstate(all="ignore"):
            values = np.asarray(function(patch.nodes[rows]), float).reshape(len(rows), width)
            # Arithmetic that breaks down where there is no mass says nothing about the mean.
            values = np.where(np.isnan(values) & (weights < 1e-14)[:, None], 0, values)
            total += weights @ values
            magnitude += weights @ np.abs(values)
            alternating += lattice.contrast_sums(weights[:, None] * values, chunk)
            far = patch.is_outer[rows]
            outer += weights[far] @ np.maximum([values[far], -values[far]], 0)
    with np.errstate(invalid="ignore"):
        alternating = lattice.fold(alternating - lattice.contrast_sums(lattice.weights[kept, None]) * total)
    return _Sums(total, magnitude, alternating, outer, lattice.weights[patch.is_outer].sum())
