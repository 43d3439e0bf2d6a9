"""R-hat and effective sample sizes, for all elements of a variable at once.

These are ArviZ's rank-normalised split diagnostics (Vehtari et al. 2021), and a test pins them to ArviZ's.
ArviZ loops over elements in Python, which would add over a quarter to ``sample`` and ``check``. Summary
tables call ArviZ itself.
"""

from dataclasses import dataclass

import numpy as np
from arviz_base import rcParams
from scipy import fft, special

from bayes_ppl.arrays import Array, batches

FEWEST_DRAWS = 8


@dataclass(frozen=True)
class Diagnostics:
    """Arrays shaped like the variable; NaN where draws are too few or hold NaN."""

    r_hat: Array
    ess_bulk: Array
    ess_tail: Array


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
