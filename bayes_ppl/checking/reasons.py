"""From a comparison to a verdict, and the sentence that explains it, plainest cause first."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bayes_ppl.checking.display import Verdict
from bayes_ppl.checking.statistics.comparison import Comparison
from bayes_ppl.checking.statistics.significance import LEVEL, Finding
from bayes_ppl.sampling.convergence import ENOUGH_ESS, GOOD_R_HAT, chains_differ

if TYPE_CHECKING:
    from bayes_ppl.posterior.result import Posterior

MOST_NAMED = 4
# From this R-hat on, the chains' disagreement with each other explains more than a low ESS does.
PLAIN_R_HAT = 1.05
JOINT = ("dependence", "combined mean", "combined spread")


class Decision(NamedTuple):
    """``parameter`` and ``statistic`` decided the verdict; for "agree" they were the closest call."""

    verdict: Verdict
    reason: str
    parameter: str | None = None
    statistic: str | None = None


def reference_name(posterior: "Posterior | None") -> str:
    """What the draws were held against, for a sentence."""
    if posterior is None:
        return "what the model's gradient demands"
    return "the exact posterior" if posterior.ess == np.inf else f"the reference by {posterior.method}"


def mismatch_decision(mismatches: Mapping[str, Finding]) -> Decision | None:
    """A Deterministic that does not follow from its own draw is the plainest cause of all."""
    for label, finding in mismatches.items():
        return Decision(
            "disagree", f"The trace does not follow the model: {finding.description}.", label, "value"
        )
    return None


def of_stopped_run(decision: Decision) -> Decision:
    """The chains that finish first are those that met no hard region, so they cannot vouch for the run."""
    verdict: Verdict = "inconclusive" if decision.verdict == "agree" else decision.verdict
    reason = f"The run was stopped before it finished, so these are not all its draws. {decision.reason}"
    return decision._replace(verdict=verdict, reason=reason)


def judged_table(comparison: Comparison, can_agree: bool) -> pd.DataFrame:
    """The table with each row's finding and verdict."""
    table, findings = comparison.table, comparison.findings
    p = np.array([finding.p for finding in findings])
    sound = ~poor_mixing(table, comparison.chains).any(axis=1).to_numpy() & can_agree
    sound[list(comparison.blind)] = False
    found = {"statistic": [x.statistic or None for x in findings], "z": [x.z for x in findings], "p_value": p}
    columns = {name: table[name].to_numpy() for name in table}
    unseen = {name: columns.pop(name) for name in ("unseen_shift", "unseen_spread")}
    verdicts = np.select([p < LEVEL, sound], ["disagree", "agree"], "inconclusive")
    return pd.DataFrame(columns | found | unseen | {"verdict": verdicts}, table.index)


def poor_mixing(table: pd.DataFrame, chains: int) -> pd.DataFrame:
    """Which of each row's ESS and R-hat fall short."""
    bulk, tail, r_hat = (table[name].to_numpy() for name in ("ess_bulk", "ess_tail", "r_hat"))
    short = {"ess_bulk": ~(bulk >= ENOUGH_ESS), "ess_tail": ~(tail >= ENOUGH_ESS)}
    return pd.DataFrame(short | {"r_hat": chains_differ(r_hat, bulk, tail, chains)}, table.index)


class Reasons:
    """The sentences on one comparison. ``target`` names what the draws were held against."""

    def __init__(self, comparison: Comparison, table: pd.DataFrame, target: str) -> None:
        self._comparison, self._table, self._target = comparison, table, target
        self._ranked = np.argsort(
            [-np.nan_to_num(x.strength, nan=-2) for x in comparison.findings], kind="stable"
        )
        unmixed = np.flatnonzero(poor_mixing(table, comparison.chains).any(axis=1))
        ess = np.minimum(table["ess_bulk"].to_numpy(), table["ess_tail"].to_numpy())
        self._unmixed = unmixed[np.argsort(ess[unmixed], kind="stable")]

    def disagreement(self) -> Decision | None:
        """A significant difference decides, however the chains mixed."""
        findings = self._comparison.findings
        wrong = [row for row in self._ranked if findings[row].p < LEVEL]
        if not wrong:
            return None
        row = next((row for row in wrong if findings[row].statistic not in JOINT), wrong[0])
        worst = findings[row]
        reason = f"The draws differ from {self._target}: {worst.description}"
        if np.isfinite(worst.z) and not worst.statistic.endswith("draw"):
            size = f"{abs(worst.z):.1f}" if abs(worst.z) < 1000 else "over 1,000"
            reason += f", which is {size} Monte Carlo errors off"
        if others := self._names([row for row in wrong if findings[row].description != worst.description]):
            reason += f"; differences also show in {others}"
        if len(self._unmixed) and worst.statistic not in ("support", "value"):
            slowest, _, problem = self._mixing_problem()
            if worst.statistic in JOINT and slowest in self._comparison.unvisited:
                problem += f"; {self._comparison.unvisited[slowest]}"
            reason = f"The chains mix poorly: {problem}. {reason}"
        return Decision("disagree", f"{reason}.", self._table.index[row], worst.statistic)

    def doubt(self, opening: str = "No difference is significant, but") -> Decision | None:
        """Poor mixing, or draws too coarse to judge."""
        blind = self._comparison.blind
        if len(self._unmixed):
            row, statistic, problem = self._mixing_problem()
        elif blind:
            row, statistic, problem = next((row, "resolution", why) for row, why in blind.items())
        else:
            return None
        if others := self._names(
            [other for other in dict.fromkeys([*self._unmixed, *blind]) if other != row]
        ):
            problem += f"; also in doubt: {others}"
        return Decision("inconclusive", f"{opening} {problem}.", self._table.index[row], statistic)

    def without_reference(self, refusal: str, obstacle: str) -> Decision:
        """What held in the gradient tests, or the ``obstacle`` to them, and why there is no reference."""
        held = (
            f"The gradient tests could not be run: {obstacle}."
            if obstacle
            else "The means, spreads, tails and dependence of the draws fit the model's gradient, but that "
            "cannot show a mode that was never visited."
        )
        cause = re.sub(r"^No (exact|reference) posterior: ", "", refusal)
        ending = f"{held} There is no exact posterior or other reference to compare with: {cause}"
        doubt = self.doubt("The chains mix poorly:")
        return (
            doubt._replace(reason=f"{doubt.reason} {ending}") if doubt else Decision("inconclusive", ending)
        )

    def agreement(self, unseen_shift: float, unseen_spread: float) -> Decision:
        """With the errors that could have gone unseen."""
        row, labels = self._ranked[0], self._table.index
        closest = self._comparison.findings[row]
        distance = (
            f", z = {closest.z:.1f}"
            if np.isfinite(closest.z) and closest.statistic != "combined mean"
            else ""
        )
        subject = {1: labels[0], 2: "both parameters"}.get(len(labels), f"all {len(labels):,} parameters")
        scope = (
            "any linear combination"
            if np.isfinite(self._comparison.combined_shift)
            else "any single parameter"
        )
        shift = f"a shift under {unseen_shift:.2g} sd" + f" in {scope}" * (len(labels) > 1)
        unseen = [shift] * bool(np.isfinite(unseen_shift))
        unseen += [f"a spread off by under {100 * unseen_spread:.2g}%"] * bool(np.isfinite(unseen_spread))
        reason = (
            f"The draws of {subject} match {self._target} within Monte Carlo error (closest call: the "
            f"{closest.statistic} of {labels[row]}{distance})"
        )
        reason += f"; {' or '.join(unseen)} could have gone unseen." if unseen else "."
        return Decision("agree", reason, labels[row], closest.statistic)

    def _mixing_problem(self) -> tuple[int, str, str]:
        """The row that mixes worst, its diagnostic, and that in words."""
        r_hats = np.nan_to_num(self._table["r_hat"].to_numpy()[self._unmixed])
        position = self._unmixed[r_hats.argmax() if r_hats.max() > PLAIN_R_HAT else 0]
        row = self._table.iloc[position]
        if np.isnan(row.ess_bulk):
            return position, "draws", f"the chains of {row.name} are too short to judge"
        if row.ess_bulk == 1 and np.isnan(row.r_hat):
            return position, "ess_bulk", f"the draws of {row.name} never move"
        ess, kind = min((row.ess_bulk, "bulk"), (row.ess_tail, "tail"))
        size = f"the {kind} effective sample size of {row.name} is {int(ess)}, under {ENOUGH_ESS}"
        if ess < ENOUGH_ESS and not row.r_hat > PLAIN_R_HAT:
            return position, f"ess_{kind}", f"{size} (R-hat {row.r_hat:.3f})"
        apart = f"R-hat is {row.r_hat:.3f} for {row.name}, over {GOOD_R_HAT}"
        return (
            (position, f"ess_{kind}", f"{apart}, and {size}")
            if ess < ENOUGH_ESS
            else (position, "r_hat", apart)
        )

    def _names(self, rows: list[int]) -> str:
        """The first of these rows in each variable, and a count of the rest."""
        firsts = {self._comparison.variables[row]: row for row in reversed(rows)}
        named = [self._table.index[row] for row in sorted(firsts.values(), key=rows.index)[:MOST_NAMED]]
        rest = len(rows) - len(named)
        return ", ".join(named) + (f" and {rest:,} more" if rest else "")
