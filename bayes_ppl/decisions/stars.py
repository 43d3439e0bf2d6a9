"""Average star ratings under Dirichlet posteriors.

Given the prior, the mean and sd are exact. The average has no closed-form distribution, so the rest is
simulated and comes with its Monte Carlo error.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral

import numpy as np

from bayes_ppl.arrays import Array, Seed, batches
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions import Dirichlet
from bayes_ppl.errors import InputError

DRAWS = 10_000
_DRAW_LIMITS = (100, 10_000_000)
_ENTRANTS = 100  # Items that enter a contest at a time. The next face a higher bar, and so cost less.
_CACHE = 10_000_000  # Gamma draws kept for reuse.


@dataclass(frozen=True)
class Ratings:
    """The long-run average rating of each item."""

    #: Dirichlet parameters, with the axes (priors, items, levels). Given a prior, items are independent.
    a: Array
    #: The weight of each prior.
    weights: Array
    levels: Array

    def means(self) -> Array:
        """The mean under each prior."""
        return Dirichlet(self.a).mean() @ self.levels

    def variances(self) -> Array:
        """The variance under each prior."""
        spread = np.vecdot(Dirichlet(self.a).mean(), (self.levels - self.means()[..., None]) ** 2)
        return spread / (self.a.sum(axis=-1) + 1)

    def mean(self) -> Array:
        return self.weights @ self.means()

    def var(self) -> Array:
        return self.weights @ (self.variances() + (self.means() - self.mean()) ** 2)

    def draw(self, draws: int, rng: np.random.Generator) -> Array:
        """Joint draws, a row an item."""
        sizes = rng.multinomial(draws, self.weights)
        return np.vstack(
            [Dirichlet(a).rvs(size, rng) @ self.levels for a, size in zip(self.a, sizes, strict=True)]
        ).T


class _SharedDraws:
    """Draws that are right for each item alone, but reuse a Gamma variable wherever a count recurs."""

    def __init__(self, ratings: Ratings, draws: int, rng: np.random.Generator) -> None:
        self._ratings, self._draws, self._rng = ratings, draws, rng
        sizes = rng.multinomial(draws, ratings.weights)
        self._gamma = lru_cache(_CACHE // draws)(
            lambda level, *shapes: np.concatenate([*map(rng.standard_gamma, shapes, sizes)])
        )
        self._sums = np.stack([ratings.levels, np.ones(len(ratings.levels))])

    def of(self, item: int) -> Array:
        a = self._ratings.a[:, item]
        if a.max(axis=1).min() < 0.5:  # Gamma draws this small can all underflow.
            return replace(self._ratings, a=a[:, None]).draw(self._draws, self._rng)[0]
        return np.divide(
            *(self._sums @ [self._gamma(level, *shapes) for level, shapes in enumerate(a.T.tolist())])
        )


class _Contest:
    """The best rating in each draw and the item that has it, among the items entered so far."""

    def __init__(self, a: Array, levels: Array, first: int, draws: int, rng: np.random.Generator) -> None:
        self._a, self._levels, self._rng = a, levels, rng
        self.best, self.winner = Dirichlet(a[first]).rvs(draws, rng) @ levels, np.full(draws, first)
        self._ties = np.ones(draws)

    def enter(self, rows: Array) -> None:
        """Add items, simulating only those of their draws that exceed the lowest best rating.

        An item does so where ``y = Σ (level - lowest) g`` is positive, for its Gamma variables ``g``.
        Chernoff's bound is the chance that a draw is proposed; proposals are tilted by ``exp(tilt y)``
        and kept with probability ``exp(-tilt y)``, which makes the shortcut exact.
        """
        a, levels, rng = self._a[rows], self._levels, self._rng
        gaps = levels - self.best.min()
        tilt = _chernoff_tilt(a, gaps)
        log_rates = np.log1p(-tilt[:, None] * gaps)
        log_bound = -np.vecdot(a, log_rates)
        useless = log_bound > 0
        tilt[useless] = log_rates[useless] = log_bound[useless] = 0
        proposals = rng.binomial(len(self.best), np.exp(log_bound))
        for item in np.flatnonzero(proposals):
            count = proposals[item]
            weights = Dirichlet(a[item]).rvs(count, rng) * np.exp(-log_rates[item])
            y = rng.standard_gamma(a[item].sum(), count) * (weights @ gaps)
            kept = weights[(y >= 0) & (rng.standard_exponential(count) >= tilt[item] * y)]
            where = rng.choice(len(self.best), len(kept), replace=False)
            self._challenge(rows[item], where, kept @ levels / kept.sum(axis=1))

    def _challenge(self, row: int, where: Array, values: Array) -> None:
        rivals = values >= self.best[where]
        where, values = where[rivals], values[rivals]
        # Under a tiny prior, draws can round to the top level; tied items then win equally often.
        self._ties[where] = np.where(values > self.best[where], 1, self._ties[where] + 1)
        won = self._rng.random(len(where)) * self._ties[where] < 1
        self.best[where], self.winner[where[won]] = values, row


def _chernoff_tilt(a: Array, gaps: Array) -> Array:
    """Roughly minimise ``∏ (1 - tilt gaps)^-a`` by Newton steps, damped to keep every factor positive."""
    tilt = np.zeros(len(a))
    for _ in range(4):
        tilted = gaps / (1 - tilt[:, None] * gaps)
        step = -np.vecdot(a, tilted) / np.vecdot(a, tilted**2)
        tilt = np.maximum(tilt + step / (1 + 1.01 * np.abs(step) * tilted.max(axis=1)), 0)
    return tilt


def describe(ratings: Ratings, interval: Interval, draws: int, random_seed: Seed) -> dict[str, Array]:
    """The mean, sd and interval of each item, and the Monte Carlo error of the interval's bounds."""
    check_draws(draws)
    shared = _SharedDraws(ratings, draws, np.random.default_rng(random_seed))
    # Items of like size have many counts in common, and so share the most draws.
    order = np.argsort(ratings.a[0].sum(axis=1))
    found = np.empty((3, len(order)))
    for some in batches(len(order), draws):
        found[:, order[some]] = bounds(np.array([*map(shared.of, order[some])]), interval)
    simulated = dict(zip((*interval.columns, "mcse_interval"), found, strict=True))
    return {"mean": ratings.mean(), "sd": np.sqrt(ratings.var())} | simulated


def bounds(values: Array, interval: Interval) -> Array:
    """For each row of draws, the interval's two bounds and the larger of their standard errors."""
    values, draws = np.sort(values), values.shape[1]
    inside = min(round(interval.prob * draws), draws - 1)
    tail = (1 - interval.prob) / 2
    # The rank of a quantile among the draws has a binomial spread.
    spread = int(np.ceil(np.sqrt(draws * tail * (1 - tail))))

    def at(rank: Array) -> Array:
        return np.take_along_axis(values, np.clip(rank, 0, draws - 1), axis=1)

    def error(first: Array, last: Array) -> Array:
        return ((at(last + ends) - at(first + ends)) / 2).max(axis=1, keepdims=True)

    ends, start = np.array([[0, inside]]), np.array([[(draws - inside - 1) // 2]])
    first = last = start
    if interval.kind == "hdi":
        widths = values[:, inside:] - values[:, : draws - inside]
        start = widths.argmin(axis=1, keepdims=True)
        # Any window that is as short within the noise might have been chosen.
        rivals = widths <= widths.min(axis=1, keepdims=True) + error(start - spread, start + spread) / 4
        first = rivals.argmax(axis=1, keepdims=True)
        last = draws - inside - 1 - rivals[:, ::-1].argmax(axis=1, keepdims=True)
    return np.hstack([at(start + ends), error(first - spread, last + spread)]).T


def compare(ratings: Ratings, lower_is_better: bool, draws: int, random_seed: Seed) -> dict[str, Array]:
    """Each item's probability of being best and its expected loss, with their Monte Carlo errors."""
    check_draws(draws)
    worth = -ratings.levels if lower_is_better else ratings.levels
    # Measured down from the top level, nearly perfect ratings stay distinct.
    ratings, rng = replace(ratings, levels=worth - worth.max()), np.random.default_rng(random_seed)
    means, hopes = ratings.mean(), np.argsort(-ratings.mean() - 3 * np.sqrt(ratings.var()))
    leader = int(means.argmax())
    rivals, wins, shortfalls = hopes[hopes != leader], np.zeros(len(means)), []
    for a, size in zip(ratings.a, rng.multinomial(draws, ratings.weights), strict=True):
        if size:
            contest = _Contest(a, ratings.levels, leader, size, rng)
            leading = contest.best.copy()
            for some in batches(len(rivals), 1, _ENTRANTS):
                contest.enter(rivals[some])
            wins += np.bincount(contest.winner, minlength=len(means))
            shortfalls.append(contest.best - leading)
    shortfall = np.concatenate(shortfalls)
    return {
        "prob_best": wins / draws,
        "expected_loss": shortfall.mean() + (means[leader] - means),
        "mcse_prob_best": share_error(wins, draws),
        "mcse_expected_loss": np.full(len(means), shortfall.std() / np.sqrt(draws)),
    }


def share_error(wins: Array, draws: float) -> Array:
    """The standard error of ``wins / draws``. It is not zero when no draw is won."""
    share = (wins + 1) / (draws + 2)
    return np.sqrt(share * (1 - share) / draws)


def check_draws(draws: int) -> None:
    """Refuse too few draws to state an error, or too many to hold."""
    fewest, most = _DRAW_LIMITS
    if not isinstance(draws, Integral) or not fewest <= draws <= most:
        raise InputError(f"draws must be a whole number from {fewest} to {most:,}, got {draws!r}.")
