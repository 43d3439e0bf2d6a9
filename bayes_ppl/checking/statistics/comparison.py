"""Every test of draws against an exact posterior, gathered by element."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.checking.statistics.cells import Cells, precision_of
from bayes_ppl.checking.statistics.dependence import PairTest, compare_dependence
from bayes_ppl.checking.statistics.findings import Finding, marginal_findings, pair_finding
from bayes_ppl.checking.statistics.marginals import compare_marginal
from bayes_ppl.checking.statistics.significance import LEVEL
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.sampling.convergence import ENOUGH_ESS, r_hat_limit
from bayes_ppl.sampling.diagnostics import diagnose

if TYPE_CHECKING:
    from bayes_ppl.posterior.exact import ExactPosterior

MOST_REFERENCE_DRAWS = 20_000
MOST_REFERENCE_VALUES = 8_000_000


@dataclass(frozen=True)
class Comparison:
    """``table`` has a row for each element; ``variables`` and ``findings`` run beside it."""

    table: pd.DataFrame
    variables: list[str]
    findings: list[Finding]


def compare(posterior: "ExactPosterior", draws: Mapping[str, Array], random_seed: Seed = 0) -> Comparison:
    """Compare draws of shape (chain, draw, ...) with their marginals and with the joint law."""
    columns = _distinct_chains(
        {name: values.reshape(*values.shape[:2], -1) for name, values in draws.items()}
    )
    labels = {name: posterior.labels(name) for name in columns}
    n_elements = sum(map(len, labels.values()))
    cells = {name: Cells.of(posterior[name], precision_of(values)) for name, values in columns.items()}
    tables, findings = {}, {}
    for name, values in columns.items():
        table = moments_and_mixing(posterior[name], values)
        tests = compare_marginal(
            posterior[name], cells[name], values, table["ess_bulk"].to_numpy(), n_elements
        )
        findings[name] = marginal_findings(tests, posterior[name], labels[name], table)
        tables[name] = table.assign(unseen_shift=tests.unseen_shift, unseen_spread=tests.unseen_spread)
    ess_bulk = {name: table["ess_bulk"].to_numpy() for name, table in tables.items()}
    _add_pairs(findings, _dependence(posterior, columns, cells, ess_bulk, random_seed), labels)
    table = pd.concat(tables.values()).set_axis([label for name in columns for label in labels[name]])
    flat = [finding for found in findings.values() for finding in found]
    chains = len(next(iter(columns.values())))
    return Comparison(_judged(table, flat, chains), [name for name in columns for _ in labels[name]], flat)


def _distinct_chains(columns: dict[str, Array]) -> dict[str, Array]:
    """Chains run from one seed are copies, which would pass for independent evidence."""
    chains = range(len(next(iter(columns.values()))))
    keys = [hash(tuple(values[chain].tobytes() for values in columns.values())) for chain in chains]
    first = np.sort(np.unique(keys, return_index=True)[1])
    return columns if len(first) == len(keys) else {name: values[first] for name, values in columns.items()}


def moments_and_mixing(marginal: Distribution | None, values: Array) -> pd.DataFrame:
    """The first columns of a check's table, for draws by (chain, draw, element)."""
    mixing = diagnose(values)
    mean, sd = (np.nan, np.nan) if marginal is None else (np.ravel(marginal.mean()), np.ravel(marginal.std()))
    # ArviZ credits draws that never move with a full effective sample size.
    stuck = (values == values[0, 0]).all(axis=(0, 1))
    with np.errstate(all="ignore"):
        return pd.DataFrame(
            {
                "exact_mean": mean,
                "sampled_mean": values.mean(axis=(0, 1), dtype=float),
                "exact_sd": sd,
                "sampled_sd": values.std(axis=(0, 1), dtype=float, ddof=int(values[..., 0].size > 1)),
                "ess_bulk": np.where(stuck, 1, mixing.ess_bulk),
                "ess_tail": np.where(stuck, 1, mixing.ess_tail),
                "r_hat": mixing.r_hat,
            }
        )


def _dependence(
    posterior: "ExactPosterior",
    columns: Mapping[str, Array],
    cells: Mapping[str, Cells],
    ess_bulk: Mapping[str, Array],
    random_seed: Seed,
) -> list[PairTest]:
    names = [name for name in posterior.parameters if name in columns]
    scores = {name: cells[name].score(columns[name]) for name in names}
    if sum(values.shape[2] for values in scores.values()) < 2:
        return []
    reference = {}
    if coupled := [name for name in names if name in posterior.coupled]:
        width = sum(int(np.prod(posterior[name].shape)) for name in posterior.parameters)
        count = int(np.clip(MOST_REFERENCE_VALUES // width, 1000, MOST_REFERENCE_DRAWS))
        exact = posterior.draw_values(count, random_seed)
        reference = {name: cells[name].score(exact[name].reshape(count, -1)) for name in coupled}
    return compare_dependence(scores, reference, ess_bulk)


def _add_pairs(
    findings: Mapping[str, list[Finding]], pairs: list[PairTest], labels: Mapping[str, list[str]]
) -> None:
    """A wrong marginal distorts the correlations of its scores too, so it keeps the blame.

    For the same reason a wrong correlation comes before one between sizes.
    """
    wrong = {(name, i) for name, found in findings.items() for i, held in enumerate(found) if held.p < LEVEL}
    for pair in sorted(pairs, key=lambda pair: (pair.first.is_size + pair.second.is_size, pair.p)):
        involved = {(part.variable, i) for part in (pair.first, pair.second) for i in part.elements}
        if not involved & wrong:
            finding = pair_finding(pair, labels)
            for name, i in involved:
                if findings[name][i].p >= LEVEL:
                    findings[name][i] = max(findings[name][i], finding, key=lambda held: held.strength)


def _judged(table: pd.DataFrame, findings: list[Finding], chains: int) -> pd.DataFrame:
    p = np.array([finding.p for finding in findings])
    ess = np.minimum(table["ess_bulk"], table["ess_tail"])
    # R-hat also compares the chains' spreads, which mix up to twice as slowly as their tails.
    slowest = np.minimum(table["ess_bulk"], table["ess_tail"] / 2).to_numpy()
    mixed = (ess >= ENOUGH_ESS) & ~(table["r_hat"] > r_hat_limit(slowest, chains))
    unseen = table[["unseen_shift", "unseen_spread"]]
    resolved = unseen["unseen_shift"] < 1
    return table.drop(columns=unseen.columns).assign(
        statistic=[finding.statistic for finding in findings],
        z=[finding.z for finding in findings],
        p_value=p,
        **unseen,
        verdict=np.select([p < LEVEL, mixed & resolved], ["disagree", "agree"], "inconclusive"),
    )
