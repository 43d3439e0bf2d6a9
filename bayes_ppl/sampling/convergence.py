"""Whether draws can be trusted: R-hat, effective sample sizes, and the check that follows ``sample``.

The diagnostics are ArviZ's rank-normalised split ones (Vehtari et al. 2021), and a test pins them to ArviZ's.
ArviZ loops over elements in Python, which would add over a quarter to ``sample`` and ``check``. Summary
tables call ArviZ itself.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from arviz_base import rcParams
from scipy import fft, special

from bayes_ppl.arrays import Array, batches

# The limits that Vehtari et al. recommend.
ENOUGH_ESS = 400
GOOD_R_HAT = 1.01

# ArviZ needs four draws in each half of a chain.
FEWEST_DRAWS = 8


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


@dataclass(frozen=True)
class Diagnostics:
    """Arrays shaped like the variable; NaN where draws are too few or hold NaN."""

    r_hat: Array
    ess_bulk: Array
    ess_tail: Array


_kept: ContextVar[dict[str, Diagnostics] | None] = ContextVar("kept diagnostics", default=None)


@contextmanager
def keeping_diagnostics() -> Iterator[dict[str, Diagnostics]]:
    """Collect by variable what ``assess`` computes inside the block, so that a verdict need not repeat it."""
    kept: dict[str, Diagnostics] = {}
    token = _kept.set(kept)
    try:
        yield kept
    finally:
        _kept.reset(token)


def assess(draws: Mapping[str, Array], divergences: int = 0) -> tuple[list[str], dict[str, float | str]]:
    """Judge draws of shape (chain, draw, ...): a sentence for each problem, and a record for the trace."""
    columns = [values.reshape(*values.shape[:2], -1) for values in draws.values()]
    names = np.repeat(list(draws), [column.shape[2] for column in columns])
    joined = np.concatenate(columns, axis=2)
    found = diagnose(joined)
    if (kept := _kept.get()) is not None:
        for name in draws:
            own = names == name
            kept[name] = Diagnostics(found.r_hat[own], found.ess_bulk[own], found.ess_tail[own])
    problems = []
    if np.isnan(found.ess_bulk).any():
        problems.append("The draws are too few to diagnose, or hold NaN.")
    if (unmixed := chains_differ(found.r_hat, found.ess_bulk, found.ess_tail, len(joined))).any():
        worst = np.where(unmixed, found.r_hat, 0).argmax()
        problems.append(f"The chains disagree: R-hat is {found.r_hat[worst]:.3f} for {names[worst]}.")
    if ((ess := np.minimum(found.ess_bulk, found.ess_tail)) < ENOUGH_ESS).any():
        worst = np.nanargmin(ess)
        problems.append(
            f"The effective sample size of {names[worst]} is {ess[worst]:.0f}, under {ENOUGH_ESS}: "
            "take more draws or reparametrise."
        )
    if divergences:
        problems.append(f"{divergences} transitions diverged: raise target_accept or reparametrise.")
    return problems, {
        "max_r_hat": float(np.fmax.reduce(found.r_hat)),
        "min_ess_bulk": float(np.fmin.reduce(found.ess_bulk)),
        "min_ess_tail": float(np.fmin.reduce(found.ess_tail)),
        "divergences": divergences,
        "converged": int(not problems),  # netCDF holds no booleans.
        "convergence": " ".join(problems) or "No problems.",
    }


def chains_differ(r_hat: Array, ess_bulk: Array, ess_tail: Array, chains: int) -> Array:
    """Whether R-hat is over 1.01, and over what well-mixed chains reach in the worst of so many elements.

    For mixed chains, ESS * (R-hat² - 1) is about chi-squared over the half chains. R-hat also compares the
    chains' spreads, which mix up to twice as slowly as their tails.
    """
    ess = np.maximum(np.minimum(ess_bulk, ess_tail / 2), ENOUGH_ESS)
    chance = special.chdtri(2 * chains - 1, 0.01 / max(ess.size, 1))
    return r_hat > np.maximum(GOOD_R_HAT, np.sqrt(1 + chance / ess))


def diagnose(draws: Array) -> Diagnostics:
    """Diagnose draws of shape (chain, draw, ...). A constant element has no R-hat and a full ESS."""
    halves = _split_chains(draws)
    results = np.full((3, len(halves)), np.nan)
    for batch in _usable_batches(halves):
        results[:, batch] = _diagnose_halves(halves[batch])
    return Diagnostics(*(result.reshape(draws.shape[2:]) for result in results))


def effective_size(draws: Array) -> Array:
    """The effective sample size for the mean of draws of shape (chain, draw, ...), such as indicators."""
    halves = _split_chains(draws)
    sizes = np.full(len(halves), np.nan)
    for batch in _usable_batches(halves):
        sizes[batch] = _effective_size(halves[batch])
    return sizes.reshape(draws.shape[2:])


def _split_chains(draws: Array) -> Array:
    """Rearrange as (element, half chain, draw)."""
    chains, length = draws.shape[:2]
    series = np.moveaxis(draws.reshape(chains, length, -1), -1, 0)
    half = length // 2
    return np.concatenate([series[..., :half], series[..., length - half :]], axis=1, dtype=float)


def _usable_batches(halves: Array) -> list[Array]:
    """Positions of the elements that can be diagnosed, in runs small enough to stay in the CPU's cache."""
    if 2 * halves.shape[2] < FEWEST_DRAWS:
        return []
    usable = np.flatnonzero(~np.isnan(halves).any(axis=(1, 2)))
    return [usable[run] for run in batches(len(usable), halves.shape[1] * halves.shape[2])]


def _diagnose_halves(halves: Array) -> tuple[Array, Array, Array]:
    scores, ordered = _normal_scores(halves)
    tail = 1 - rcParams["stats.ci_prob"]
    with np.errstate(invalid="ignore"):
        low, median, high = np.quantile(ordered, [tail, 0.5, 1 - tail], axis=1)[..., None, None]
        folded, _ = _normal_scores(np.abs(halves - median))
    return (
        np.fmax(_r_hat(scores), _r_hat(folded)),
        _effective_size(scores),
        np.minimum(_effective_size(1.0 * (halves <= low)), _effective_size(1.0 * (halves <= high))),
    )


def _normal_scores(halves: Array) -> tuple[Array, Array]:
    """Replace draws by the Normal quantiles of their average ranks. Also return them sorted."""
    flat = halves.reshape(len(halves), -1)
    size = flat.shape[1]
    order = (flat.argsort(axis=1) + size * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order].reshape(flat.shape)
    starts_run = np.ones(flat.shape, dtype=bool)
    starts_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=flat.size)
    # Average ranks are multiples of a half, so one table serves every element.
    table = special.ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(flat.size)
    scores[order] = np.repeat(table[2 * (starts % size) + lengths - 1], lengths)
    return scores.reshape(halves.shape), ordered


def _r_hat(halves: Array) -> Array:
    length = halves.shape[2]
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    between = halves.mean(axis=2).var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(between / within + (length - 1) / length)


def _effective_size(halves: Array) -> Array:
    """Geyer's initial monotone sequence estimator."""
    count, chains, length = halves.shape
    total = chains * length
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = _autocorrelation(halves)
    n_pairs = (length - 1) // 2
    even = correlation[:, 0 : 2 * n_pairs : 2]
    pairs = even + correlation[:, 1 : 2 * n_pairs : 2]
    ended = pairs <= 0
    ended[:, -1] = True
    end = ended.argmax(axis=1)
    kept = np.where(np.arange(n_pairs) < end[:, None], np.minimum.accumulate(pairs, axis=1), 0)
    time = 2 * kept.sum(axis=1) - 1 + np.maximum(even[np.arange(count), end], 0)
    constant = halves.min(axis=(1, 2)) == halves.max(axis=(1, 2))
    return np.where(constant, total, total / np.maximum(time, 1 / np.log10(total)))


def _autocorrelation(halves: Array) -> Array:
    """By element and lag, counting differences between chains as correlation."""
    length = halves.shape[2]
    means = halves.mean(axis=2, keepdims=True)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(halves - means, padded)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :length] / length
    variance = covariance[:, :1]
    correlation = 1 - (variance * length / (length - 1) - covariance) / (variance + means.var(axis=1, ddof=1))
    correlation[:, 0] = 1
    return correlation
