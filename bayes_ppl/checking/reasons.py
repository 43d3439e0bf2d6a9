"""From a comparison to a verdict, and the sentence that explains it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_ppl.checking.display import Verdict
from bayes_ppl.checking.statistics.comparison import Comparison
from bayes_ppl.sampling.convergence import ENOUGH_ESS, GOOD_R_HAT

MOST_NAMED = 4


class Decision(NamedTuple):
    """``parameter`` and ``statistic`` decided the verdict; for "agree" they were the closest call."""

    verdict: Verdict
    reason: str
    parameter: str | None = None
    statistic: str | None = None


def decide(comparison: Comparison) -> Decision:
    """A significant difference comes first, then doubts about mixing."""
    table = comparison.table.assign(
        variable=comparison.variables,
        strength=[finding.strength for finding in comparison.findings],
        description=[finding.description for finding in comparison.findings],
    )
    ranked = table.sort_values("strength", ascending=False, kind="stable")
    if (table["verdict"] == "disagree").any():
        return _disagreement(ranked)
    if (table["verdict"] == "inconclusive").any():
        return _doubt(table[table["verdict"] == "inconclusive"])
    return _agreement(ranked)


def _disagreement(ranked: pd.DataFrame) -> Decision:
    wrong = ranked[ranked["verdict"] == "disagree"]
    marginal = wrong[wrong["statistic"] != "dependence"]
    worst = (marginal if len(marginal) else wrong).iloc[0]
    reason = f"The draws differ from the exact posterior: {worst.description}"
    if np.isfinite(worst.z):
        reason += f", by {abs(worst.z):.1f} Monte Carlo errors"
    if others := _names(wrong[wrong["description"] != worst.description]):
        reason += f"; differences also show in {others}"
    if unmixed := _names(_by_mixing(ranked[ranked[["ess_bulk", "ess_tail"]].min(axis=1) < ENOUGH_ESS])):
        reason += f"; mixing is poor for {unmixed}"
    return Decision("disagree", f"{reason}.", str(worst.name), worst.statistic)


def _doubt(doubtful: pd.DataFrame) -> Decision:
    ranked = _by_mixing(doubtful)
    worst = ranked.iloc[0]
    statistic, problem = _problem(worst)
    reason = f"No difference is significant, but {problem}"
    if others := _names(ranked.iloc[1:]):
        reason += f"; also in doubt: {others}"
    return Decision("inconclusive", f"{reason}.", str(worst.name), statistic)


def _problem(row: pd.Series) -> tuple[str, str]:
    if np.isnan(row.ess_bulk):
        return "draws", f"the chains of {row.name} are too short to judge (the axes must be chain, then draw)"
    if row.ess_bulk == 1 and np.isnan(row.r_hat):
        return "ess_bulk", f"the draws of {row.name} never move"
    ess, kind = min((row.ess_bulk, "bulk"), (row.ess_tail, "tail"))
    if ess < ENOUGH_ESS:
        return f"ess_{kind}", (
            f"the {kind} effective sample size of {row.name} is {int(ess)}, under {ENOUGH_ESS} "
            f"(R-hat {row.r_hat:.3f}), so take more draws or reparametrise"
        )
    if not row.unseen_shift < 1:
        return "resolution", f"floating point cannot resolve the posterior of {row.name}"
    return (
        "r_hat",
        f"the chains of {row.name} differ from each other (R-hat {row.r_hat:.3f}, over {GOOD_R_HAT})",
    )


def _agreement(ranked: pd.DataFrame) -> Decision:
    closest = ranked.iloc[0]
    distance = f", z = {closest.z:.1f}" if np.isfinite(closest.z) else ""
    subject = {1: closest.name, 2: "both parameters"}.get(len(ranked), f"all {len(ranked):,} parameters")
    reason = (
        f"The draws of {subject} match the exact posterior within Monte Carlo error (closest call: the "
        f"{closest.statistic} of {closest.name}{distance}); a shift under "
        f"{ranked['unseen_shift'].max():.2g} sd or a spread off by under "
        f"{100 * ranked['unseen_spread'].max():.2g}% could have gone unseen."
    )
    return Decision("agree", reason, str(closest.name), closest.statistic)


def _by_mixing(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[np.argsort(table[["ess_bulk", "ess_tail"]].min(axis=1).to_numpy(), kind="stable")]


def _names(table: pd.DataFrame) -> str:
    """The first row of each variable, and a count of the rest."""
    named = list(table.drop_duplicates("variable").index[:MOST_NAMED])
    rest = len(table) - len(named)
    return ", ".join(named) + (f" and {rest:,} more" if rest else "")
