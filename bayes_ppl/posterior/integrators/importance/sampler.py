"""Adapting proposals to a target, drawing from them, and refusing what cannot be vouched for."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.importance.proposal import Proposal
from bayes_ppl.posterior.integrators.importance.search import FinalRefusal, find_peaks
from bayes_ppl.posterior.integrators.importance.targets import Target
from bayes_ppl.posterior.integrators.importance.weighted import WeightedDraws, effective_size
from bayes_ppl.progress import with_progress
from bayes_ppl.threads import on_threads

#: Above this, the weights' tail is too heavy for their mean to settle (Vehtari et al. 2024).
MOST_PARETO_K = 0.7
#: The budget: draws for each effective one, and numbers that the draws may hold.
MOST_DRAWS_PER_EFFECTIVE, MOST_VALUES = 40, 200_000_000

# Independent proposals, which must agree; and how often each is refitted before it is used.
_REPLICATES, _MOST_ROUNDS = 2, 14
# Adaptation stops at this share of effective draws. Below the second, other targets are tried as well.
_GOOD, _FAIR = 0.55, 0.12
# How often right replicates are taken to disagree.
_FALSE_DISAGREEMENT = 1e-4
# The share of its draws that makes the body of a proposal, and the share that may be lost within that.
_BODY, _MOST_LOST = 0.95, 1e-3
# How often the search for peaks, and the final draws, may start again.
_ATTEMPTS = 3
# The draws between two looks at the clock, for each replicate.
_STEP = 2000


@dataclass(frozen=True)
class Budget:
    """The effective sample size to reach, and the time that this may take."""

    ess: float
    seconds: float
    began: float

    def require(self, more_seconds: float = 0.0) -> None:
        """Refuse if the time has run out, or would."""
        if time.monotonic() - self.began + more_seconds > self.seconds:
            raise FinalRefusal(
                f"it would take over {self.seconds:g} s. A larger max_seconds= would allow that"
            )


@dataclass(frozen=True)
class _Draws:
    points: Array
    log_weights: Array
    nodes: Array
    #: Which draws have a density that is not a number, although they lie in the body of the proposal.
    is_lost: Array

    @classmethod
    def joined(cls, parts: list["_Draws"]) -> "_Draws":
        return cls(*(np.concatenate([getattr(x, name) for x in parts]) for name in cls.__dataclass_fields__))


class _Replicate:
    """One proposal, with random numbers of its own."""

    def __init__(self, target: Target, proposal: Proposal, rng: np.random.Generator, budget: Budget) -> None:
        self.target, self.proposal, self._rng, self._budget = target, proposal, rng, budget
        #: The share of effective draws that the proposal has shown.
        self.efficiency = 0.0
        self._history: list[tuple[Array, Array]] = []

    def draw(self, count: int) -> _Draws:
        self._budget.require()
        with np.errstate(all="ignore"):
            points = self.proposal.draw(count, self._rng)
            log_density, nodes = self.target.weigh(points, self._rng)
            proposed = self.proposal.log_density(points)
            log_weights = log_density - proposed
            is_lost = np.isnan(log_density) & (proposed > np.quantile(proposed, 1 - _BODY))
        return _Draws(points, np.where(np.isfinite(log_weights), log_weights, -np.inf), nodes, is_lost)

    def log_weight_of(self, nodes: Array) -> Array:
        """The log weight that each node would have had, but for the effects' share of it."""
        if not self.target.outer.free:
            return np.full(len(nodes), -np.inf)
        with np.errstate(all="ignore"):
            points = self.target.outer.unconstrain(self.target.factorized.scalars.values(nodes))
            return self.target.log_density(points) - self.proposal.log_density(points)

    def adapt(self) -> None:
        """Draw and refit in turn, until the proposal is good or has stopped improving."""
        d = self.proposal.centres.shape[1]
        count, seen = 400 + 20 * d, []
        for _ in range(_MOST_ROUNDS):
            drawn = self.draw(count)
            seen.append(effective_size(drawn.log_weights) / count)
            self.efficiency = float(np.median(seen[-3:])) if seen[-1] < _GOOD else seen[-1]
            is_stuck = len(seen) > 4 and np.mean(seen[-2:]) < 1.1 * np.mean(seen[-4:-2])
            # The first proposal must do better to be kept, since one refit nearly always improves it.
            if not d or not seen[-1] or (seen[-1] >= _GOOD + 0.2 * (len(seen) == 1)):
                return
            self.learn(drawn)
            if is_stuck or (seen[-1] >= 2 * _FAIR and len(seen) > 3):
                return
            count = min(int(1.3 * count), 1500 + 60 * d)

    def learn(self, drawn: _Draws) -> None:
        """Refit to these and earlier draws. Weights that are too uneven to learn from are flattened."""
        kept, d = np.isfinite(drawn.log_weights), drawn.points.shape[1]
        log_weights = drawn.log_weights[kept]
        least = min(20 + 3 * d, kept.sum() / 2)
        power = next((x for x in 0.8 ** np.arange(100) if effective_size(x * log_weights) >= least), 0)
        log_weights = power * log_weights
        # Each of the last four rounds counts by its effective size.
        weights = special.softmax(log_weights) * effective_size(log_weights)
        self._history = [*self._history[-3:], (drawn.points[kept], weights)]
        points, weights = map(np.concatenate, zip(*self._history, strict=True))
        drivers = np.flatnonzero(~self.target.outer.is_untransformed)
        with np.errstate(all="ignore"):
            self.proposal = self.proposal.refitted(points, weights / weights.sum(), drivers)


def importance_sample(
    targets: Iterable[Callable[[], Target]], budget: Budget, rng: np.random.Generator
) -> tuple[Target, WeightedDraws]:
    """Weighted draws of the first target that a proposal covers well, or else of the one covered best."""
    refusals: list[NotConjugateError] = []
    with np.errstate(all="ignore"):
        for replicates in _best_first(targets, budget, rng, refusals):
            try:
                return replicates[0].target, _run(replicates, budget)
            except FinalRefusal:
                raise
            except NotConjugateError as error:
                refusals.append(error)
    raise refusals[-1]


def _best_first(
    targets: Iterable[Callable[[], Target]],
    budget: Budget,
    rng: np.random.Generator,
    refusals: list[NotConjugateError],
) -> Iterator[list[_Replicate]]:
    """Adapted replicates of each target. Those of poor efficiency wait until all have been tried."""
    waiting = []
    for make in targets:
        try:
            target = make()
            first = _first_proposal(target, budget, rng)
            replicates = [_Replicate(target, first, own, budget) for own in rng.spawn(_REPLICATES)]
            list(on_threads(_Replicate.adapt, replicates))
        except FinalRefusal:
            raise
        except NotConjugateError as error:
            refusals.append(error)
            continue
        if _efficiency(replicates) >= _FAIR:
            yield replicates
        else:
            waiting.append(replicates)
        if len(first.shares) > 1:  # Another target might see only one of the peaks.
            break
    yield from sorted(waiting, key=_efficiency, reverse=True)


def _efficiency(replicates: list[_Replicate]) -> float:
    return float(np.mean([replicate.efficiency for replicate in replicates]))


def _first_proposal(target: Target, budget: Budget, rng: np.random.Generator) -> Proposal:
    """A component for each peak, with the width and the mass of Laplace's approximation."""

    def density(points: Array) -> Array:
        budget.require()
        return target.log_density(points)

    centre = target.outer.centre
    target.settle(centre)
    if not len(centre):
        return Proposal(np.ones(1), np.zeros((1, 0)), np.zeros((1, 0, 0)))
    peaks = find_peaks(density, centre, partial(target.starts, rng=rng))
    for _ in range(_ATTEMPTS):
        if not target.settle(peaks[0].centre):
            break
        peaks = find_peaks(density, peaks[0].centre, partial(target.starts, rng=rng))
    shares = special.softmax([peak.log_mass for peak in peaks]) + 0.1 / len(peaks)
    return Proposal(
        shares / shares.sum(), np.array([p.centre for p in peaks]), np.array([p.frame for p in peaks])
    )


def _run(replicates: list[_Replicate], budget: Budget) -> WeightedDraws:
    """Fresh draws from fixed proposals. If they fail a check, the proposals learn from them and try again."""
    if (efficiency := _efficiency(replicates)) < 0.2 / MOST_DRAWS_PER_EFFECTIVE:
        raise NotConjugateError(f"the effective sample size stays at {efficiency:.2%} of the draws")
    for attempt in range(1, _ATTEMPTS + 1):
        drawn = _draw_enough(replicates, budget, is_last=attempt == _ATTEMPTS)
        whole = _Draws.joined(drawn)
        if not (fault := _fault(drawn, whole.log_weights, budget)):
            target = replicates[0].target
            target.require_in_reach(whole.points, special.softmax(whole.log_weights))
            return WeightedDraws(whole.nodes, whole.log_weights, target.box, replicates[0].log_weight_of)
        if not whole.points.size or not np.isfinite(whole.log_weights).any():
            break
        list(on_threads(_Replicate.learn, replicates, drawn))
    raise NotConjugateError(fault)


def _draw_enough(replicates: list[_Replicate], budget: Budget, is_last: bool) -> list[_Draws]:
    """Draws until the effective size is reached, or is out of reach, or dearer than starting again."""
    width = len(replicates[0].target.box[0])
    most = min(MOST_DRAWS_PER_EFFECTIVE * budget.ess, MOST_VALUES / width)
    if most < budget.ess:
        raise NotConjugateError(
            f"{budget.ess:,.0f} draws of {width:,} scalars would hold over {MOST_VALUES:,} numbers"
        )
    parts: list[list[_Draws]] = [[] for _ in replicates]
    log_weights, began = np.zeros(0), time.monotonic()
    needed = budget.ess / max(_efficiency(replicates), 1 / MOST_DRAWS_PER_EFFECTIVE)
    expected = needed
    for _ in with_progress(range(int(most)), "Importance sampling", int(needed / _STEP / _REPLICATES) + 1):
        count = int(np.clip((1.02 * needed - len(log_weights)) / _REPLICATES, 100, _STEP))
        drawn = on_threads(partial(_Replicate.draw, count=count), replicates)
        for own, part in zip(parts, drawn, strict=True):
            own.append(part)
            log_weights = np.concatenate([log_weights, part.log_weights])
        needed = len(log_weights) * budget.ess / max(effective_size(log_weights), 1)
        # One large weight early on is soon outweighed, so the verdict "out of reach" waits a little.
        if needed <= len(log_weights) or (needed > most and len(log_weights) > most / 16):
            break
        if needed - len(log_weights) > 2 * expected and not is_last:
            break
        if len(log_weights) > most / 16 or needed < most / 4:
            budget.require((time.monotonic() - began) * (min(needed, most) / len(log_weights) - 1))
    return list(map(_Draws.joined, parts))


def _fault(replicates: list[_Draws], log_weights: Array, budget: Budget) -> str | None:
    """Why these draws are no reference, if so."""
    if (ess := effective_size(log_weights)) < budget.ess:
        return f"{len(log_weights):,} weighted draws have an effective size of only {ess:,.0f}"
    if np.mean([drawn.is_lost.mean() for drawn in replicates]) > _MOST_LOST:
        return "the log density overflows or is not a number where there is still mass"
    weights = np.exp(log_weights - log_weights.max())
    # Weights that are all alike but for rounding have no tail to fit.
    is_even = np.quantile(weights, 0.9) >= 0.99
    if (k := 0 if is_even else array_stats.pareto_khat(weights[None], r_eff=1, tail="right")) > MOST_PARETO_K:
        return f"the weights have too heavy a tail (Pareto k is {float(k):.2f}, and may be {MOST_PARETO_K})"
    means, variances = zip(*map(_estimates, replicates), strict=True)
    z = np.nan_to_num(abs(means[0] - means[1]) / np.sqrt(variances[0] + variances[1] + 1e-18))
    if z.max() > -special.ndtri(_FALSE_DISAGREEMENT / 2 / len(z)):
        return f"two independent runs differ by {z.max():.1f} standard errors"
    return None


def _estimates(drawn: _Draws) -> tuple[Array, Array]:
    """The log evidence and the mean of each coordinate, and their variances."""
    weights = special.softmax(drawn.log_weights)
    points = np.where(weights[:, None] > 0, drawn.points, 0)
    mean, count = weights @ points, len(weights)
    log_mass = special.logsumexp(drawn.log_weights) - np.log(count)
    variances = np.append(weights**2 @ (points - mean) ** 2, abs(weights @ weights - 1 / count))
    return np.append(mean, log_mass), variances
