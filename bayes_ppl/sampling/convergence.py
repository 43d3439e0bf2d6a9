"""Whether a run can be trusted: the check that follows every call of ``sample``."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
from scipy import stats

from bayes_ppl.arrays import Array
from bayes_ppl.sampling.diagnostics import diagnose

ENOUGH_ESS = 400
GOOD_R_HAT = 1.01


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


def assess(draws: Mapping[str, Array], divergences: int = 0) -> Convergence:
    """Judge draws of shape (chain, draw, ...) by variable name."""
    columns = [values.reshape(*values.shape[:2], -1) for values in draws.values()]
    names = np.repeat(list(draws), [column.shape[2] for column in columns])
    joined = np.concatenate(columns, axis=2)
    found = diagnose(joined)
    problems = []
    if np.isnan(found.ess_bulk).any():
        problems.append("The draws are too few to diagnose, or hold NaN.")
    if (
        unmixed := found.r_hat > r_hat_limit(np.minimum(found.ess_bulk, found.ess_tail / 2), len(joined))
    ).any():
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


def r_hat_limit(ess: Array, chains: int) -> Array:
    """The usual 1.01, raised to what well-mixed chains reach by chance in the worst of many elements.

    For mixed chains, ESS * (R-hat² - 1) is about chi-squared over the half chains. The folded
    R-hat goes with the tails, so pass the smaller of the bulk ESS and half the tail ESS.
    """
    chance = stats.chi2.isf(0.01 / max(ess.size, 1), 2 * chains - 1)
    return np.maximum(GOOD_R_HAT, np.sqrt(1 + chance / np.maximum(ess, ENOUGH_ESS)))
