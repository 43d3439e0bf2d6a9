"""The most surprising statistic of each element, in words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_ppl.checking.statistics.dependence import Feature, PairTest
from bayes_ppl.checking.statistics.marginals import STATISTICS, MarginalTests
from bayes_ppl.checking.statistics.significance import LEVEL
from bayes_ppl.conjugate.distributions import Distribution


@dataclass(frozen=True)
class Finding:
    """``p`` is corrected for the number of comparisons. Extreme draws have no ``z``."""

    statistic: str
    z: float
    p: float
    description: str = ""

    @property
    def strength(self) -> float:
        """Orders findings: positive if significant, and then by z, since p may underflow."""
        size = 0.0 if math.isnan(self.z) else abs(self.z)
        if self.p >= LEVEL:
            return -self.p - 1e-6 / (1 + size)
        if self.statistic == "support":
            return math.inf
        # A wrong mean or spread moves the quantiles too, and is the plainer explanation.
        return size * (0.7 if self.statistic.endswith("quantile") else 1)


def marginal_findings(
    tests: MarginalTests, marginal: Distribution, labels: list[str], moments: pd.DataFrame
) -> list[Finding]:
    """The strongest finding of each element."""
    lower, upper = (np.broadcast_to(bound, marginal.shape).ravel() for bound in marginal.support())
    outside = np.zeros(tests.p.shape, dtype=bool)
    outside[-2:] = (tests.sampled[-2:] < lower) | (tests.sampled[-2:] > upper)
    statistics = np.where(outside & (tests.p < LEVEL), "support", np.array(STATISTICS)[:, None])
    findings = []
    for element, (label, row) in enumerate(zip(labels, moments.itertuples(), strict=True)):
        candidates = list(
            map(Finding, *(part[:, element].tolist() for part in (statistics, tests.z, tests.p)))
        )
        k, found = max(enumerate(candidates), key=lambda candidate: candidate[1].strength)
        text = _describe(found.statistic, label, tests.sampled[k, element], tests.exact[k, element], row)
        findings.append(Finding(found.statistic, found.z, found.p, text))
    return findings


def pair_finding(pair: PairTest, labels: Mapping[str, list[str]]) -> Finding:
    def name(feature: Feature) -> str:
        if len(feature.elements) > 1:
            return f"the {'second' if feature.elements.start else 'first'} half of {feature.variable}"
        label = labels[feature.variable][feature.elements.start]
        return f"the spread of {label}" if feature.is_size else label

    correlation = _against(round(pair.sampled, 4), round(pair.exact, 4), digits=2)
    text = f"the dependence between {name(pair.first)} and {name(pair.second)} is wrong"
    return Finding("dependence", pair.z, pair.p, f"{text} (correlation {correlation})")


def _describe(statistic: str, label: str, sampled: float, exact: float, row: pd.Series) -> str:
    if statistic == "support":
        return f"a draw of {label}, {sampled:.6g}, lies outside its support"
    if statistic.endswith("draw"):
        return f"the {statistic} of {label}, {sampled:.6g}, has exact tail probability {exact:.1e}"
    if statistic.endswith("quantile"):
        return f"{sampled:.1%} of the draws of {label} lie below its {statistic}, against {exact:.1%}"
    is_high = sampled > exact
    if statistic == "mean":
        direction, unit, moments = "high" if is_high else "low", "", (row.sampled_mean, row.exact_mean)
    else:
        direction, unit, moments = "wide" if is_high else "narrow", "sd ", (row.sampled_sd, row.exact_sd)
    # The test is on scores. In a heavy tail the raw moment may not exist, or may even point the other way.
    if np.isfinite(moments).all() and (moments[0] > moments[1]) == is_high:
        return f"the {statistic} of {label} is too {direction} ({unit}{_against(*moments)})"
    return f"the {statistic} of {label} is too {direction} on the scale of its exact CDF"


def _against(sampled: float, exact: float, digits: int = 3) -> str:
    """Both numbers, with digits enough to show their difference."""
    if sampled != exact:
        needed = 2 + math.log10(max(abs(sampled), abs(exact))) - math.log10(abs(sampled - exact))
        digits = int(min(max(needed, digits), 17))
    return f"{sampled:.{digits}g} against {exact:.{digits}g}"
