"""From a comparison to a verdict, and the sentence that explains it, plainest cause first."""

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_ppl.checking.display import Verdict
from bayes_ppl.checking.statistics.comparison import Comparison
from bayes_ppl.checking.statistics.significance import LEVEL
from bayes_ppl.sampling.convergence import ENOUGH_ESS, GOOD_R_HAT

if TYPE_CHECKING:
    from bayes_ppl.posterior.result import Posterior

MOST_NAMED = 4  # Rows, beside the worst.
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


def of_stopped_run(decision: Decision) -> Decision:
    """The chains that finish first are those that met no hard region, so they cannot vouch for the run."""
    verdict: Verdict = "inconclusive" if decision.verdict == "agree" else decision.verdict
    reason = f"The run was stopped before it finished, so these are not all its draws. {decision.reason}"
    return decision._replace(verdict=verdict, reason=reason)


class Reasons:
    """The sentences on one comparison. ``target`` names what the draws were held against."""

    def __init__(self, comparison: Comparison, target: str) -> None:
        self._comparison, self._labels, self._target = comparison, comparison.labels, target
        strengths = np.nan_to_num([finding.strength for finding in comparison.findings], nan=-2)
        self._ranked = np.argsort(-strengths, kind="stable")
        unmixed = np.flatnonzero(comparison.is_unmixed)
        ess = np.minimum(comparison.columns["ess_bulk"], comparison.columns["ess_tail"])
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
        return Decision("disagree", f"{reason}.", self._labels[row], worst.statistic)

    def doubt(self, opening: str = "No difference is significant, but") -> Decision | None:
        """Poor mixing, or draws too coarse to judge."""
        blind = self._comparison.blind
        if len(self._unmixed):
            row, statistic, problem = self._mixing_problem()
        elif blind:
            row, statistic, problem = next((row, "resolution", why) for row, why in blind.items())
        else:
            return None
        if others := self._names([x for x in dict.fromkeys([*self._unmixed, *blind]) if x != row]):
            problem += f"; also in doubt: {others}"
        return Decision("inconclusive", f"{opening} {problem}.", self._labels[row], statistic)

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
        if doubt := self.doubt("The chains mix poorly:"):
            return doubt._replace(reason=f"{doubt.reason} {ending}")
        return Decision("inconclusive", ending)

    def agreement(self, unseen_shift: float, unseen_spread: float) -> Decision:
        """With the errors that could have gone unseen."""
        row, labels = self._ranked[0], self._labels
        closest = self._comparison.findings[row]
        has_z = np.isfinite(closest.z) and closest.statistic != "combined mean"
        distance = f", z = {closest.z:.1f}" if has_z else ""
        subject = {1: labels[0], 2: "both parameters"}.get(len(labels), f"all {len(labels):,} parameters")
        scope = "linear combination" if np.isfinite(self._comparison.combined_shift) else "single parameter"
        shift = f"a shift under {unseen_shift:.2g} sd" + f" in any {scope}" * (len(labels) > 1)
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
        columns = self._comparison.columns
        r_hats = np.nan_to_num(columns["r_hat"][self._unmixed])
        row = self._unmixed[r_hats.argmax() if r_hats.max() > PLAIN_R_HAT else 0]
        label, (bulk, tail, r_hat) = (
            self._labels[row],
            (columns[x][row] for x in ("ess_bulk", "ess_tail", "r_hat")),
        )
        if np.isnan(bulk):
            return row, "draws", f"the chains of {label} are too short to judge"
        if bulk == 1 and np.isnan(r_hat):
            return row, "ess_bulk", f"the draws of {label} never move"
        ess, kind = min((bulk, "bulk"), (tail, "tail"))
        apart = f"R-hat is {r_hat:.3f} for {label}, over {GOOD_R_HAT}"
        if ess >= ENOUGH_ESS:
            return row, "r_hat", apart
        size = f"the {kind} effective sample size of {label} is {int(ess)}, under {ENOUGH_ESS}"
        return (
            row,
            f"ess_{kind}",
            f"{apart}, and {size}" if r_hat > PLAIN_R_HAT else f"{size} (R-hat {r_hat:.3f})",
        )

    def _names(self, rows: list[int]) -> str:
        """The first of these rows in each variable, and a count of the rest."""
        firsts = {self._comparison.variables[row]: row for row in reversed(rows)}
        named = [self._labels[row] for row in sorted(firsts.values(), key=rows.index)[:MOST_NAMED]]
        rest = len(rows) - len(named)
        return ", ".join(named) + (f" and {rest:,} more" if rest else "")
