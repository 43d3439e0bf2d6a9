"""Every test of draws against a reference posterior, gathered by element."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.checking.statistics.combinations import CombinationTests, compare_combinations
from bayes_ppl.checking.statistics.dependence import compare_dependence, equal_cap
from bayes_ppl.checking.statistics.marginals import PROBABILITIES, VariableDraws, compare_marginal
from bayes_ppl.checking.statistics.significance import LEVEL, Finding, JointFinding
from bayes_ppl.sampling.convergence import ENOUGH_ESS, Diagnostics, chains_differ, diagnose
from bayes_ppl.sampling.draws import by_element

if TYPE_CHECKING:
    from bayes_ppl.posterior.result import Posterior

# The joint tests look again with more reference draws while their lowest p is under a limit, unless it is
# plainly significant. These are the numbers of draws, each with its limit.
LOOKS = {4_000: 0.4, 12_000: 0.1, 50_000: 0.0}
PLAIN_P = LEVEL / 1000
# A model of many parameters gets fewer draws, down to FEWEST_DRAWS, so that they stay within these values.
FEWEST_DRAWS = 1_000
MOST_REFERENCE_VALUES = 8_000_000
# Any fixed seed makes the verdict repeatable; an unusual one keeps clear of the user's own draws.
REFERENCE_SEED = 0x5EED5
# Linear combinations are of at most this many columns, and need chains this long.
MOST_COMBINED, SHORTEST_CHAIN = 200, 20
# Chains need not leave a state that holds this much of the mass.
NEARLY_CERTAIN = 0.99
UNTESTED = Finding("", np.nan, np.nan)


@dataclass
class Comparison:
    """What is known of each element, a row each. ``rows`` gives each variable's rows.

    ``blind`` says, by row, why a difference could not have been seen, and ``unvisited`` which tail holds no
    draw. ``combined_shift`` is the unseen shift of any linear combination, or NaN if that is not known.
    """

    labels: list[str]
    rows: dict[str, range]
    columns: dict[str, Array]
    findings: list[Finding]
    chains: int
    has_reference: bool = False
    blind: dict[int, str] = field(default_factory=dict)
    unvisited: dict[int, str] = field(default_factory=dict)
    combined_shift: float = np.nan
    notes: list[str] = field(default_factory=list)

    @classmethod
    def untested(
        cls,
        draws: Mapping[str, Array],
        labels: Mapping[str, list[str]],
        known: Mapping[str, Diagnostics],
        may_rest: Mapping[str, Array | bool],
    ) -> "Comparison":
        """The moments and mixing of draws by (chain, draw, ...).

        ``known`` holds the diagnostics that the sampler has computed, and ``may_rest`` the elements whose
        draws are not stuck if they never move.
        """
        parts = [
            _moments_and_mixing(by_element(x), known.get(name), may_rest[name]) for name, x in draws.items()
        ]
        columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        ends = pairwise(accumulate((len(labels[name]) for name in draws), initial=0))
        rows = {name: range(*span) for name, span in zip(draws, ends, strict=True)}
        joined = [label for name in draws for label in labels[name]]
        return cls(joined, rows, columns, [UNTESTED] * len(joined), len(next(iter(draws.values()))))

    @cached_property
    def variables(self) -> list[str]:
        """The variable of each row."""
        return [name for name, rows in self.rows.items() for _ in rows]

    @cached_property
    def is_unmixed(self) -> Array:
        return np.any(list(poor_mixing(self.columns, self.chains).values()), axis=0)

    def table(self) -> pd.DataFrame:
        """The columns, with each row's finding and verdict."""
        statistics, z, p, _ = zip(*self.findings, strict=True)
        is_sound = ~self.is_unmixed & self.has_reference
        is_sound[list(self.blind)] = False
        verdicts = np.select([np.array(p) < LEVEL, is_sound], ["disagree", "agree"], "inconclusive")
        columns = dict(self.columns)
        unseen = {name: columns.pop(name) for name in ("unseen_shift", "unseen_spread")}
        found = {"statistic": [x or None for x in statistics], "z": np.array(z), "p_value": np.array(p)}
        return pd.DataFrame(columns | found | unseen | {"verdict": verdicts}, self.labels)


def poor_mixing(columns: Mapping[str, Array] | pd.DataFrame, chains: int) -> dict[str, Array]:
    """For the ESS and R-hat columns, which rows fall short."""
    bulk, tail, r_hat = (np.asarray(columns[name]) for name in ("ess_bulk", "ess_tail", "r_hat"))
    short = {"ess_bulk": ~(bulk >= ENOUGH_ESS), "ess_tail": ~(tail >= ENOUGH_ESS)}
    return short | {"r_hat": chains_differ(r_hat, bulk, tail, chains)}


def compare(
    posterior: "Posterior",
    draws: Mapping[str, Array],
    parameters: Collection[str],
    known: Mapping[str, Diagnostics],
) -> Comparison:
    """Compare draws by (chain, draw, ...) with their marginals, and those of ``parameters`` jointly."""
    # The reference counts as so many independent draws.
    worth = posterior.ess if posterior.ess == np.inf else min(posterior.ess, posterior.error**-2)
    variables = {
        name: VariableDraws(
            by_element(values),
            posterior[name],
            posterior.labels(name),
            discrete="float" not in posterior.model[name].dtype,
            reference_ess=min(worth, getattr(posterior[name], "ess", np.inf)),
        )
        for name, values in draws.items()
    }
    free = {name: x for name, x in variables.items() if name in parameters}
    may_rest = {
        name: (x.discrete or name not in free) & (x.bins.mass.max(axis=0) > NEARLY_CERTAIN)
        for name, x in variables.items()
    }
    comparison = Comparison.untested(
        draws, {name: x.labels for name, x in variables.items()}, known, may_rest
    )
    comparison.has_reference = True
    for name, variable in variables.items():
        _add_marginal_tests(
            comparison, name, variable, needs_resolution=name in free and not variable.discrete
        )
    if sum(len(x.labels) for x in free.values()) > 1:
        _JointTests(posterior, free, comparison, 1 / worth).run()
    if rounded := [name for name, x in free.items() if x.resolution.is_rounded and not x.discrete]:
        comparison.notes = [
            f"The draws of {', '.join(rounded)} are rounded, and were compared at that resolution."
        ]
    return comparison


def _moments_and_mixing(values: Array, known: Diagnostics | None, may_rest: Array | bool) -> dict[str, Array]:
    mixing, unknown = known or diagnose(values), np.full(values.shape[2], np.nan)
    # ArviZ credits draws that never move with a full effective sample size.
    stuck = (values == values[0, 0]).all(axis=(0, 1)) & ~np.asarray(may_rest)
    with np.errstate(all="ignore"):
        return {
            "exact_mean": unknown,
            "sampled_mean": values.mean(axis=(0, 1), dtype=float),
            "exact_sd": unknown,
            "sampled_sd": values.std(axis=(0, 1), dtype=float, ddof=int(values[..., 0].size > 1)),
            "ess_bulk": np.where(stuck, 1, np.ravel(mixing.ess_bulk)),
            "ess_tail": np.where(stuck, 1, np.ravel(mixing.ess_tail)),
            "r_hat": np.ravel(mixing.r_hat),
            "unseen_shift": unknown,
            "unseen_spread": unknown,
        }


def _add_marginal_tests(
    comparison: Comparison, name: str, variable: VariableDraws, needs_resolution: bool
) -> None:
    """Fill in one variable's rows. A continuous parameter ``needs_resolution``, or ties hide errors."""
    rows = comparison.rows[name]
    own = {key: column[rows.start : rows.stop] for key, column in comparison.columns.items()}
    tests = compare_marginal(variable, own["ess_bulk"], len(comparison.labels))
    own["exact_mean"][:], own["exact_sd"][:] = (
        np.ravel(variable.marginal.mean()),
        np.ravel(variable.marginal.std()),
    )
    own["unseen_shift"][:], own["unseen_spread"][:] = tests.unseen_shift, tests.unseen_spread
    comparison.findings[rows.start : rows.stop] = tests.findings(variable.labels, own)
    if needs_resolution:
        comparison.blind |= {rows[i]: why for i, why in _too_coarse(variable, tests.unseen_shift).items()}
        comparison.unvisited |= {rows[i]: text for i, text in tests.unvisited(variable.labels).items()}


def _too_coarse(variable: VariableDraws, unseen_shift: Array) -> dict[int, str]:
    """The elements whose draws are stored too coarsely to be judged, with the reason."""
    lower, median, upper = variable.bins.quantiles[PROBABILITIES.searchsorted([0.25, 0.5, 0.75])]
    spacing = variable.resolution.spacing(median)
    rounded = {
        i: f"the draws of {variable.labels[i]} are rounded to steps of {spacing[i]:.2g}, too coarse for its "
        "posterior, so save them with more digits"
        for i in np.flatnonzero(spacing > (upper - lower) / 2).tolist()
    }
    tied = np.flatnonzero(~(unseen_shift < 1)).tolist()
    return {i: f"floating point cannot resolve the posterior of {variable.labels[i]}" for i in tied} | rounded


class _JointTests:
    """The tests of pairs and of linear combinations, which need joint draws of the reference."""

    def __init__(
        self,
        posterior: "Posterior",
        variables: Mapping[str, VariableDraws],
        comparison: Comparison,
        inexactness: float,
    ) -> None:
        self._posterior, self._variables = posterior, variables
        self._comparison, self._inexactness = comparison, inexactness
        # A Deterministic that stands for a parameter may depend on any other.
        self._coupled = list(variables)
        if set(variables) <= set(posterior.parameters):
            self._coupled = [name for name in variables if name in posterior.coupled]
        width = sum(posterior.view.graph.size(posterior.model[name]) for name in posterior.parameters)
        self._most_draws = int(np.clip(MOST_REFERENCE_VALUES // width, FEWEST_DRAWS, max(LOOKS)))
        sizes = {name: len(variable.labels) for name, variable in variables.items()}
        cap = equal_cap(list(sizes.values()), min(MOST_COMBINED, self._most_draws // 20))
        self._covers_all = cap == max(sizes.values())
        # A long variable enters as the means of runs of elements, which keeps its ridge with an intercept.
        self._runs = {name: np.linspace(0, n, min(n, cap) + 1).astype(int) for name, n in sizes.items()}
        #: The rows behind each column of the combinations.
        self._columns = [
            comparison.rows[name][a:b] for name, ends in self._runs.items() for a, b in pairwise(ends)
        ]

    def run(self) -> None:
        """Add the findings to the comparison."""
        comparison, count = self._comparison, 0
        reference: dict[str, Array] = {}
        is_settled = any(finding.p < LEVEL for finding in comparison.findings)
        for look, (wanted, limit) in enumerate(LOOKS.items()):
            more, count = min(wanted, self._most_draws) - count, min(wanted, self._most_draws)
            if self._coupled or self._covers_all:
                drawn = self._posterior.draw_values(
                    more, REFERENCE_SEED + look, var_names=tuple(self._variables)
                )
                reference = {
                    name: np.vstack([*([reference[name]] if look else []), x.reshape(more, -1)])
                    for name, x in drawn.items()
                }
            found, combined = self._pairs(reference), self._combinations(reference)
            if combined:
                mean, spread = ((self._rows(at), finding) for at, finding in (combined.mean, combined.spread))
                found = [mean, *found, spread]  # Plainest first.
            is_open = PLAIN_P < min((finding.p for _, finding in found), default=1) < limit
            if is_settled or not (is_open and reference and count < self._most_draws):
                break
        _assign_blame(comparison.findings, found)
        if combined and self._covers_all:
            comparison.combined_shift = combined.unseen_shift
        if combined and combined.blur > 1:
            comparison.blind[self._rows(combined.blurred)[0]] = (
                "the rounding of the draws is coarser than the narrowest direction of the posterior, so save "
                "them with more digits"
            )

    def _rows(self, columns: list[int]) -> list[int]:
        return [row for column in columns for row in self._columns[column]]

    def _pairs(self, reference: Mapping[str, Array]) -> list[JointFinding]:
        table, bins = self._comparison, {name: variable.bins for name, variable in self._variables.items()}
        scores = {name: bins[name].score(variable.located) for name, variable in self._variables.items()}
        expected = {name: bins[name].score(bins[name].locate(reference[name])) for name in self._coupled}
        return compare_dependence(
            scores,
            expected,
            table.rows,
            table.labels,
            table.columns["ess_bulk"],
            table.chains,
            self._inexactness,
        )

    def _combinations(self, reference: Mapping[str, Array]) -> CombinationTests | None:
        variables, labels = self._variables, self._comparison.labels
        if not reference or next(iter(variables.values())).values.shape[1] < SHORTEST_CHAIN:
            return None
        return compare_combinations(
            self._by_column({name: variable.values for name, variable in variables.items()}),
            self._by_column(reference),
            self._by_column({name: variables[name].resolution.round(x) for name, x in reference.items()}),
            [f"mean({labels[x[0]]} to {labels[x[-1]]})" if x[1:] else labels[x[0]] for x in self._columns],
            self._inexactness,
            self._most_draws,
        )

    def _by_column(self, values: Mapping[str, Array]) -> Array:
        parts = []
        for name, ends in self._runs.items():
            finite = np.clip(values[name].astype(float, copy=False), -1e100, 1e100)
            is_whole = len(ends) - 1 == finite.shape[-1]
            parts.append(finite if is_whole else np.add.reduceat(finite, ends[:-1], axis=-1) / np.diff(ends))
        return np.concatenate(parts, axis=-1)


def _assign_blame(findings: list[Finding], joint: list[JointFinding]) -> None:
    """Give each row its strongest finding. A wrong marginal distorts the rest, so it keeps the blame."""
    wrong = {row for row, finding in enumerate(findings) if finding.p < LEVEL}
    for rows, finding in joint:
        if wrong and (finding.statistic != "dependence" or wrong.intersection(rows)):
            continue
        for row in rows:
            if findings[row].p >= LEVEL and finding.strength > findings[row].strength:
                findings[row] = finding
