"""Whether a run can be trusted: the check that follows every call of ``sample``."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.sampling.diagnostics import Diagnostics, diagnose

ENOUGH_ESS = 400
GOOD_R_HAT = 1.01

_kept: ContextVar[dict[str, Diagnostics] | None] = ContextVar("kept diagnostics", default=None)


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


@dataclass(frozen=True)
class Convergence:
    """The worst diagnostics over all elements, and a sentence for each problem."""

    max_r_hat: float
    min_ess_bulk: float
    min_ess_tail: float
    divergences: int
    problems: tuple[str, ...]

    def as_attrs(self) -> dict[str, float | int | str]:
        """The record kept in a trace. netCDF holds neither booleans nor tuples."""
        record = asdict(self)
        problems = record.pop("problems")
        return {**record, "converged": int(not problems), "convergence": " ".join(problems) or "No problems."}


@contextmanager
def keeping_diagnostics() -> Iterator[dict[str, Diagnostics]]:
    """Collect by variable what ``assess`` computes inside the block, so that a verdict need not repeat it."""
    kept: dict[str, Diagnostics] = {}
    token = _kept.set(kept)
    try:
        yield kept
    finally:
        _kept.reset(token)


def assess(draws: Mapping[str, Array], divergences: int = 0) -> Convergence:
    """Judge draws of shape (chain, draw, ...) by variable name."""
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
    return Convergence(
        float(np.fmax.reduce(found.r_hat)),
        float(np.fmin.reduce(found.ess_bulk)),
        float(np.fmin.reduce(found.ess_tail)),
        divergences,
        tuple(problems),
    )


def chains_differ(r_hat: Array, ess_bulk: Array, ess_tail: Array, chains: int) -> Array:
    """Whether R-hat is over 1.01, and over what well-mixed chains reach in the worst of so many elements.

    For mixed chains, ESS * (R-hat² - 1) is about chi-squared over the half chains. R-hat also compares the
    chains' spreads, which mix up to twice as slowly as their tails.
    """
    ess = np.maximum(np.minimum(ess_bulk, ess_tail / 2), ENOUGH_ESS)
    chance = special.chdtri(2 * chains - 1, 0.01 / max(ess.size, 1))
    return r_hat > np.maximum(GOOD_R_HAT, np.sqrt(1 + chance / ess))
