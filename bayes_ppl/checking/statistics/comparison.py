"""Every test of draws against a reference posterior, gathered by element."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.checking.statistics.combinations import CombinationTests, compare_combinations
from bayes_ppl.checking.statistics.dependence import compare_dependence, equal_cap
from bayes_ppl.checking.statistics.marginals import VariableDraws, compare_marginal
from bayes_ppl.checking.statistics.scores import PROBABILITIES
from bayes_ppl.checking.statistics.significance import LEVEL, Finding
from bayes_ppl.sampling.convergence import Diagnostics, diagnose
from bayes_ppl.sampling.draws import by_element

if TYPE_CHECKING:
    from bayes_ppl.posterior.result import Posterior

# The joint tests take a first look with few reference draws, and a second with many if a p is suspect.
FIRST_DRAWS, SECOND_DRAWS, FEWEST_DRAWS = 4_000, 50_000, 1_000
SUSPECT_P = (LEVEL / 1000, 0.4)
MOST_REFERENCE_VALUES = 8_000_000
# Any fixed seed makes the verdict repeatable; an unusual one keeps clear of the user's own draws.
REFERENCE_SEED = 0x5EED5
MOST_COMBINED = 200
SHORTEST_CHAIN = 20
# Chains need not leave a state that holds this much of the mass.
NEARLY_CERTAIN = 0.99

# The positions of the rows that a finding involves.
type JointFinding = tuple[list[int], Finding]


@dataclass(frozen=True)
class Comparison:
    """``table`` has a row for each element, and the lists run beside it.

    ``blind`` says, by row, why a difference could not have been seen, and ``unvisited`` which tail holds
    no draw. ``combined_shift`` is the unseen shift
    of any linear combination, or NaN if only single elements are covered.
    """

    table: pd.DataFrame
    variables: list[str]
    findings: list[Finding]
    chains: int
    blind: dict[int, str] = field(default_factory=dict)
    combined_shift: float = np.nan
    notes: list[str] = field(default_factory=list)
    unvisited: dict[int, str] = field(default_factory=dict)


def compare(
    posterior: "Posterior", draws: Mapping[str, Array], known: Mapping[str, Diagnostics]
) -> Comparison:
    """Compare draws of shape (chain, draw, ...) with their marginals and with the joint law.

    ``known`` holds the diagnostics that the sampler has already computed.
    """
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
    labels = [label for variable in variables.values() for label in variable.labels]
    tables: dict[str, dict[str, Array]] = {}
    findings: list[Finding] = []
    first_rows: dict[str, int] = {}
    blind: dict[int, str] = {}
    unvisited: dict[int, str] = {}
    for name, variable in variables.items():
        is_free, first_rows[name] = name in posterior.parameters, len(findings)
        may_rest = (variable.discrete or not is_free) & (variable.bins.mass.max(axis=0) > NEARLY_CERTAIN)
        columns = moments_and_mixing(variable.values, known.get(name), may_rest)
        columns |= {
            "exact_mean": np.ravel(variable.marginal.mean()),
            "exact_sd": np.ravel(variable.marginal.std()),
        }
        tests = compare_marginal(variable, columns["ess_bulk"], len(labels))
        tables[name] = columns | {"unseen_shift": tests.unseen_shift, "unseen_spread": tests.unseen_spread}
        if is_free and not variable.discrete:
            blind |= {len(findings) + i: why for i, why in _too_coarse(variable, tests.unseen_shift).items()}
            unvisited |= {len(findings) + i: text for i, text in tests.unvisited(variable.labels).items()}
        findings += tests.findings(variable.labels, tables[name])
    free = {name: variable for name, variable in variables.items() if name in posterior.parameters}
    ess_bulk = {name: tables[name]["ess_bulk"] for name in free}
    combined_shift = np.nan
    if sum(len(variable.labels) for variable in free.values()) > 1:
        is_settled = any(finding.p < LEVEL for finding in findings)
        joint = _JointTests(posterior, free, first_rows, ess_bulk, 1 / worth)
        found, combined = joint.run(second_look=not is_settled)
        _assign_blame(findings, found)
        combined_shift = combined.unseen_shift if combined and joint.covers_all else np.nan
        if combined and combined.blur > 1:
            blind[joint.rows(combined.blurred)[0]] = (
                "the rounding of the draws is coarser than the narrowest direction of the posterior, so save "
                "them with more digits"
            )
    rounded = [
        name for name, variable in free.items() if variable.resolution.is_rounded and not variable.discrete
    ]
    return Comparison(
        pd.DataFrame(
            {key: np.concatenate([x[key] for x in tables.values()]) for key in tables[name]}, labels
        ),
        [name for name, variable in variables.items() for _ in variable.labels],
        findings,
        len(next(iter(draws.values()))),
        blind,
        combined_shift,
        [f"The draws of {', '.join(rounded)} are rounded, and were compared at that resolution."]
        * bool(rounded),
        unvisited,
    )


def moments_and_mixing(values: Array, known: Diagnostics | None, may_rest: Array | bool) -> dict[str, Array]:
    """The first columns of a check's table, for draws by (chain, draw, element)."""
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
        }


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
        first_rows: Mapping[str, int],
        ess_bulk: Mapping[str, Array],
        inexactness: float,
    ) -> None:
        self._posterior, self._variables, self._first_rows = posterior, variables, first_rows
        self._ess_bulk, self._inexactness = ess_bulk, inexactness
        self._coupled = [name for name in variables if name in posterior.coupled]
        width = sum(prod(posterior[name].shape) for name in posterior.parameters)
        self._most_draws = int(np.clip(MOST_REFERENCE_VALUES // width, FEWEST_DRAWS, SECOND_DRAWS))
        sizes = {name: len(variable.labels) for name, variable in variables.items()}
        cap = equal_cap(list(sizes.values()), min(MOST_COMBINED, self._most_draws // 20))
        self.covers_all = cap == max(sizes.values())
        # A long variable enters as the means of runs of its elements, which keeps its ridge with an
        # intercept.
        self._runs = {name: np.linspace(0, n, min(n, cap) + 1).astype(int) for name, n in sizes.items()}
        self._columns = [
            (name, a, b) for name, ends in self._runs.items() for a, b in pairwise(ends.tolist())
        ]

    def run(self, second_look: bool) -> tuple[list[JointFinding], CombinationTests | None]:
        """The findings, plainest kind first."""
        scores = {name: variable.bins.score(variable.values) for name, variable in self._variables.items()}
        for count in sorted({min(FIRST_DRAWS, self._most_draws), self._most_draws}):
            reference = {}
            if self._coupled or self.covers_all:
                drawn = self._posterior.draw_values(count, REFERENCE_SEED)
                reference = {name: drawn[name].reshape(count, -1) for name in self._variables}
            found, combined = self._pairs(scores, reference), self._combinations(reference)
            if combined:
                mean, spread = ((self.rows(at), finding) for at, finding in (combined.mean, combined.spread))
                found = [mean, *found, spread]
            if not second_look or not SUSPECT_P[0] < min((x.p for _, x in found), default=1) < SUSPECT_P[1]:
                break
        return found, combined

    def rows(self, columns: Array) -> list[int]:
        """The table's rows behind some columns of the combinations."""
        runs = (self._columns[column] for column in columns)
        return [self._first_rows[name] + i for name, start, stop in runs for i in range(start, stop)]

    def _pairs(self, scores: Mapping[str, Array], reference: Mapping[str, Array]) -> list[JointFinding]:
        expected = {name: self._variables[name].bins.score(reference[name]) for name in self._coupled}
        chains = len(next(iter(self._variables.values())).values)
        pairs = compare_dependence(scores, expected, self._ess_bulk, chains, self._inexactness)
        labels = {name: variable.labels for name, variable in self._variables.items()}
        return [
            (
                [self._first_rows[x.variable] + i for x in (pair.first, pair.second) for i in x.elements],
                pair.finding(labels),
            )
            # A wrong correlation distorts that between sizes too, so it comes first.
            for pair in sorted(pairs, key=lambda pair: (pair.first.is_size + pair.second.is_size, pair.p))
        ]

    def _combinations(self, reference: Mapping[str, Array]) -> CombinationTests | None:
        variables = self._variables
        if not reference or next(iter(variables.values())).values.shape[1] < SHORTEST_CHAIN:
            return None
        labels = [
            variables[name].labels[a]
            if b == a + 1
            else f"mean({variables[name].labels[a]} to {variables[name].labels[b - 1]})"
            for name, a, b in self._columns
        ]
        return compare_combinations(
            self._by_column({name: variable.values for name, variable in variables.items()}),
            self._by_column(reference),
            self._by_column({name: variables[name].resolution.round(x) for name, x in reference.items()}),
            labels,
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
