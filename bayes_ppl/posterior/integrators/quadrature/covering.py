"""Covering a density with patches, until no point at which it was seen to be high is left unexplained."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product
from math import prod

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.base import TOLERANCE, Integrand, PriorDraws
from bayes_ppl.posterior.integrators.newton import Peak, heights_at
from bayes_ppl.posterior.integrators.quadrature.breaks import find_breaks
from bayes_ppl.posterior.integrators.quadrature.climbing import NEGLIGIBLE, climb
from bayes_ppl.posterior.integrators.quadrature.density import Density
from bayes_ppl.posterior.integrators.quadrature.lattice import TooManyNodes
from bayes_ppl.posterior.integrators.quadrature.patch import Patch, lay_patches, log_mass, shares
from bayes_ppl.posterior.integrators.quadrature.peaks import PeakSearch, complete_draws
from bayes_ppl.posterior.integrators.quadrature.surrogate import fit_surrogate
from bayes_ppl.posterior.integrators.ranges import Range

# Splitting at breaks may give this many boxes.
_MAX_BOXES = 16
# So many prior draws lay out the scans, and so many of them estimate the evidence.
_DRAWS, _EVIDENCE_DRAWS = 2048, 128
# A density that takes more numbers than this for one point is worth a polynomial in its place.
_COSTLY = 8000
# A point is unexplained if its log density is this far above the nodes around it ...
_EXCESS = 1.0
# ... and a cell as dense would hold this share of the mass. With the second, it must be explained.
_NOTICEABLE, _SERIOUS = 1e-11, 1e-6
# The most unexplained points that climb at once, and how often the patches are laid again.
_MOST_CLIMBERS, _MOST_PASSES = 400, 8
# The grid for the top of a shoulder, in standard deviations, and how far in log units it may fall short.
_SHOULDER_STEPS, _SHOULDER_MARGIN = [0, -1.5, 1.5, -3, 3, -6, 6, -12, 12], 10


class Cover:
    """One integration. It remembers the points that the search evaluated, to hold the result against."""

    def __init__(self, integrand: Integrand) -> None:
        self._integrand, coordinates = integrand, integrand.coordinates
        ranges = [Range(float(x.lower), float(x.upper)) for x in coordinates]
        self._density = Density(integrand.log_density, [x.name for x in coordinates], ranges)
        self._seen = [(np.empty((0, len(coordinates))), np.empty(0))]

    def _remember(self, points: Array) -> Array:
        self._seen.append((points, np.asarray(self._integrand.log_density(points), float)))
        return self._seen[-1][1]

    @cached_property
    def _prior(self) -> PriorDraws:
        unknown = np.full((_DRAWS, len(self._density.ranges)), np.nan)
        return self._integrand.prior(_DRAWS) or PriorDraws(unknown, lambda x: np.zeros(len(x)))

    def patches(self) -> Sequence[Patch]:
        """Converged patches that hold all the mass."""
        start = np.array([x.start for x in self._integrand.coordinates], float)
        if not (patches := self._first_patches(self._density, self._search(self._density, start), 2)):
            raise self._density.refusal("no values were found at which the data are possible")
        draws = self._prior.draws[-_EVIDENCE_DRAWS // (4 if self._integrand.cost > _COSTLY else 1) :]
        draws = draws[~np.isnan(self._density.inside(draws)).any(axis=1)]
        at_draws = self._remember(draws) if len(draws) else np.empty(0)
        completed = self._completed(_converged(patches))
        self._require_evidence(completed, draws, at_draws)
        return completed

    def checked_against(self, patches: Sequence[Patch], points: Array) -> Sequence[Patch]:
        """The same patches if they explain the density at these points, and otherwise ones that do."""
        points = points[~np.isnan(self._density.inside(points)).any(axis=1)]
        count = int(np.clip(2e6 / (self._integrand.cost + 1), 50, 2000))
        if len(points) > 2 * count:
            # Those where the lattices have least, and an even sample in case a spike hides among the rest.
            expected = np.max([patch.compare(points, np.zeros(len(points)))[0] for patch in patches], axis=0)
            points = np.concatenate([points[np.argsort(expected)[:count]], points[:: len(points) // count]])
        if len(points):
            self._remember(points)
        return self._completed(patches)

    def _search(self, density: Density, start: Array) -> list[Peak]:
        origin = np.nan_to_num(density.inside(start))
        draws = complete_draws(density, origin, self._prior.draws)
        marks = [np.full(len(start), x) for x in self._prior.landmarks]
        marks += [np.where(np.arange(len(start)) == axis, x, np.nan) for axis, x, _ in self._prior.components]
        landmarks = density.inside(np.reshape(marks, (-1, len(start))))
        search = PeakSearch(
            replace(density, log_density=self._remember), origin, draws, landmarks, self._integrand.cost
        )
        return search.peaks(self._integrand.sketch())

    def _peaks_of_piece(self, box: Density, centre: Array) -> list[Peak]:
        """Climb from the highest point seen in a piece of a box that has been searched as a whole.

        Any other peak that the search saw there is left unexplained, and so found by ``_completed``.
        """
        points, values = map(np.concatenate, zip(*self._seen, strict=True))
        starts = box.inside(points)
        heights = np.where(np.isnan(starts).any(axis=1), np.nan, values + box.log_slope(starts))
        peaks = []
        if np.isfinite(heights).any():
            starts = np.vstack([starts[np.nanargmax(heights)], np.nan_to_num(box.inside(centre))])
            peaks = climb(box.within_sound_limits(starts[0]), starts, np.eye(len(centre)), [], NEGLIGIBLE)
        return peaks or self._search(box, centre)

    def _first_patches(self, density: Density, peaks: list[Peak], splits: int) -> list[Patch]:
        """Unrefined patches that cover a box, split at its breaks so that each sees a smooth density."""
        if not peaks:
            return []
        patches = self._lay(density, peaks)
        rough = [patch for patch in patches if splits and max(patch.error, patch.noise) > TOLERANCE]
        pieces = []
        for axis, span in enumerate(density.ranges):
            breaks = {place for patch in rough for place in find_breaks(patch, axis)}
            pieces.append([Range(*ends) for ends in pairwise(sorted({span.lower, *breaks, span.upper}))])
        if not 1 < prod(map(len, pieces)) <= _MAX_BOXES:
            return patches
        centre = density.values(patches[shares(patches).argmax()].chart.peak.centre)
        boxes = [replace(density, ranges=ranges) for ranges in product(*pieces)]
        find = self._peaks_of_piece if len(peaks) == 1 else self._search
        return [patch for box in boxes for patch in self._first_patches(box, find(box, centre), splits - 1)]

    def _lay(self, density: Density, peaks: list[Peak]) -> list[Patch]:
        peaks = peaks + self._shoulders(density, peaks)
        if self._integrand.cost > _COSTLY and len(peaks) == 1:
            density = fit_surrogate(density, peaks[0], TOLERANCE)
        return lay_patches(density.within_sound_limits(peaks[0].centre), peaks)

    def _shoulders(self, density: Density, peaks: list[Peak]) -> list[Peak]:
        """Stand-in peaks for narrow components of the prior, which on a slope may make no maximum."""
        found, main = [], peaks[0]
        for axis, x, width in self._prior.components:
            span, sd = density.ranges[axis], main.sds[axis]
            place = span.free(np.array(x))
            width = float(width / np.exp(span.log_slope(place)))
            is_resolved = any(abs(x.centre[axis] - place) + x.widths[axis] < 3 * width for x in peaks)
            if np.isfinite(place) and 0 < width < main.widths[axis] / 2 and not is_resolved:
                frame = np.diag(np.where(np.arange(len(main.centre)) == axis, width, main.widths))
                # The other scalars go to where they are most likely given this one. Far from the peak its
                # Gaussian is a poor guide to that, so a grid around its guess is searched.
                guess = main.centre + main.frame @ main.frame[axis] * (place - main.centre[axis]) / sd**2
                steps = [[0] if i == axis else _SHOULDER_STEPS for i in range(len(guess))]
                points = guess + np.array(list(product(*steps))) @ frame
                heights = heights_at(density, points)
                found.append(Peak(points[heights.argmax()], frame, float(heights.max())))
        return [peak for peak in found if peak.log_importance(main) > -NEGLIGIBLE - _SHOULDER_MARGIN]

    def _completed(self, patches: Sequence[Patch]) -> Sequence[Patch]:
        """Climb from the unexplained points, and lay or refine the patches again, until none is left."""
        points, values = map(np.concatenate, zip(*self._seen, strict=True))
        tried = np.zeros(len(points), bool)
        for _ in range(_MOST_PASSES):
            masses, owners = _unexplained(patches, points, values)
            fresh = np.flatnonzero((masses > _NOTICEABLE) & ~tried)
            fresh = fresh[np.argsort(-masses[fresh])]
            # A climber leaves many points of one height close together, and the highest explains the others.
            width = np.min([peak.widths for patch in patches for peak in patch.peaks], axis=0)
            spots = np.column_stack([self._density.free(points[fresh]) / width, values[fresh] / _EXCESS])
            fresh = fresh[np.sort(np.unique(np.floor(spots), axis=0, return_index=True)[1])]
            # The highest points may all lie on one peak, so half of the climbers are taken evenly.
            fresh = np.union1d(fresh[: _MOST_CLIMBERS // 2], fresh[:: 1 + 2 * len(fresh) // _MOST_CLIMBERS])
            tried[fresh] = True
            if len(fresh) and (laid := self._with_new_peaks(patches, points[fresh], owners[fresh])):
                patches = _converged(laid)
            elif np.any(serious := masses > _SERIOUS):
                patches = _converged(
                    [self._finer(x, points[serious & (owners == i)]) for i, x in enumerate(patches)]
                )
            else:
                return patches
        raise self._density.refusal("the density is high at points where no lattice finds mass")

    def _with_new_peaks(self, patches: Sequence[Patch], points: Array, owners: Array) -> list[Patch] | None:
        """Patches for the peaks that these points climb to as well, or None if none of them is new."""
        laid, is_changed = [], False
        for box in dict.fromkeys(tuple(patch.density.ranges) for patch in patches):
            own = [i for i, patch in enumerate(patches) if tuple(patch.density.ranges) == box]
            known = [peak for i in own for peak in patches[i].peaks]
            density = replace(self._density, ranges=box, sound=patches[own[0]].density.sound)
            # A frame grows much faster than it shrinks onto a spike, so it starts tiny.
            starts = density.free(points[np.isin(owners, own)])
            widths = np.maximum(
                1e-8 * np.min([peak.widths for peak in known], axis=0), 1e-12 * np.abs(starts)
            )
            peaks = climb(density, starts, widths[..., None] * np.eye(len(box)), known, NEGLIGIBLE)
            if set(peaks) <= set(known):
                laid += [patches[i] for i in own]
            else:
                laid, is_changed = laid + self._lay(density, peaks), True
        return laid if is_changed else None

    def _finer(self, patch: Patch, points: Array) -> Patch:
        """The patch made to reach some points, if there are any."""
        if not len(points):
            return patch
        try:
            lattice = patch.lattice.seeded(patch.chart.locate(patch.density.free(points)))
            return patch.on(lattice.scaled(np.full(points.shape[1], 2.0)))
        except TooManyNodes:
            raise self._density.refusal("the density has a feature too narrow for a lattice") from None

    def _require_evidence(self, patches: Sequence[Patch], draws: Array, values: Array) -> None:
        """The mean likelihood of prior draws is an unbiased estimate of the evidence, with no search.

        Over the draws where the lattices found no mass, it estimates what they left out.
        """
        evidence = log_mass(patches)
        expected, found = np.max([patch.compare(draws, values) for patch in patches], axis=0)
        unseen = (expected == -np.inf) & (found > -np.inf)
        # The others would count only under a prior that is a million units wide, and cost a log density.
        unseen &= values + self._density.log_slope(self._density.free(draws)) > evidence - NEGLIGIBLE
        if unseen.any():
            likelihoods = values[unseen] - self._prior.log_density(draws[unseen])
            missed = special.logsumexp(likelihoods) - np.log(len(draws)) - evidence
            if missed > np.log(100 * TOLERANCE):
                raise self._density.refusal(
                    f"draws from the prior find {np.exp(missed):.0e} times more evidence"
                )


def _converged(patches: Sequence[Patch]) -> list[Patch]:
    """Patches within half the tolerance, since the error is only an estimate."""
    main = patches[int(shares(patches).argmax())].chart.peak
    # A light patch may be rough, unless it lies so far off that it moves the variance.
    leverage = [(1 + main.distance(patch.chart.peak.centre)) ** 2 for patch in patches]
    importance = np.clip(shares(patches) * leverage, TOLERANCE / 10, 1)
    aims = list(zip(patches, TOLERANCE / 2 / importance, strict=True))
    for patch, aim in aims:
        patch.require_known(aim)  # Before any is refined, which in rounding noise takes long.
    return [patch.converged(aim) for patch, aim in aims]


def _unexplained(patches: Sequence[Patch], points: Array, values: Array) -> tuple[Array, Array]:
    """The share of the mass in a cell as dense as each point, or zero if explained; and in which patch."""
    evidence, masses = log_mass(patches), []
    for patch in patches:
        expected, found = patch.compare(points, values)
        masses.append(np.where(found > expected + _EXCESS, np.exp(found - evidence), 0))
    return np.max(masses, axis=0), np.argmax(masses, axis=0)
