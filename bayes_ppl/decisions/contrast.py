"""Comparing two items."""

from collections.abc import Hashable, Mapping
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions import Beta, Gamma
from bayes_ppl.conjugate.distributions.difference import Difference, LogRatio
from bayes_ppl.conjugate.distributions.selected import take
from bayes_ppl.decisions import stars
from bayes_ppl.decisions.basis import Basis, PriorChoice
from bayes_ppl.decisions.item_totals import DataColumns
from bayes_ppl.decisions.model_items import ModelItems, is_posterior, require_unused
from bayes_ppl.decisions.ranking import revised
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.tables import Source

if TYPE_CHECKING:
    from bayes_ppl.posterior.result import Posterior

_POOLED_DRAWS = 200_000  # For the intervals under a pooled prior, whose errors are then about 0.005 sd.


class Contrast(pd.Series):
    """A Series that compares two items. ``attrs["prior"]`` states the prior."""

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """The contrast as a table, with another interval if one is asked for.

        Parameters
        ----------
        ci_prob, ci_kind : optional
            As in ``rank``; by default the interval stays as it is.

        Returns
        -------
        DataFrame
            One row, in which ``mean`` is the difference.

        Examples
        --------
        >>> reviews = pd.DataFrame({"good": [2, 60], "bad": [1, 40]}, index=["A", "B"])
        >>> pair = bp.contrast(reviews, "A", "B", successes="good", failures="bad")
        >>> pair.summary().index.tolist()
        ['A - B']
        """
        before = Interval(**self.attrs["interval"])
        interval, found = revised(before, ci_prob, ci_kind), self.to_dict()
        if interval != before:
            again = _of_totals(Basis.from_attrs(self.attrs), np.array(self.attrs["totals"]), interval, 0)
            found = {
                name: value if name in ("mcse_interval", "mcse_lift") else found.get(name, value)
                for name, value in again.items()
            }
        first = {"mean": found.pop("difference")} | {
            name: found.pop(name) for name in ("sd", *interval.columns)
        }
        return pd.DataFrame(first | found, [self.name])

    def __repr__(self) -> str:
        return f"{super().__repr__()}\nPrior: {self.attrs.get('prior')}."


def contrast(
    table: "Source | Posterior",
    first: Hashable,
    second: Hashable,
    *,
    var_name: str | None = None,
    prior: PriorChoice = "uniform",
    lower_is_better: bool = False,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    draws: int = stars.DRAWS,
    random_seed: Seed = None,
    **columns: Any,
) -> Contrast:
    """Compare two items: which is better, by how much, and by what share.

    Parameters
    ----------
    table : table or Posterior
        As in ``rank``.
    first, second : label
        The two items. The second is the baseline.
    var_name, prior, lower_is_better, ci_prob, ci_kind, draws, random_seed, **columns
        As in ``rank``. A pooled prior is learned from all the items.

    Returns
    -------
    Contrast
        A Series: ``prob_better``, the ``difference`` first - second, the expected losses, and the
        relative ``lift`` first / second - 1, each of the two with an interval.

    Examples
    --------
    >>> reviews = pd.DataFrame({"good": [2, 60], "bad": [1, 40]}, index=["A", "B"])
    >>> pair = bp.contrast(reviews, "A", "B", successes="good", failures="bad")
    >>> pair[["prob_better", "lift"]].round(2).to_dict()
    {'prob_better': 0.53, 'lift': 0.03}
    """
    known = [field.name for field in fields(DataColumns)]
    for name in (name for name in columns if name not in known):
        if name in ("relative", "lift"):
            raise InputError(f"contrast needs no option {name!r}: its result always has the relative 'lift'.")
        raise unknown_name("option of contrast:", name, [*known, *(contrast.__kwdefaults__ or ())])
    interval = Interval.resolve(ci_prob, ci_kind)
    require_unused(table, var_name, columns, prior)
    if is_posterior(table):
        elements = ModelItems.of(table, var_name, draws, random_seed)
        found = _of_posterior(elements, _pair(elements.labels, first, second), interval, lower_is_better)
        attrs = elements.attrs
    else:
        layout = DataColumns(**columns)
        items = layout.add_up(table)
        totals = items.totals[_pair(items.labels, first, second)]
        basis = Basis.of(layout, items, prior, lower_is_better, draws)
        found = _of_totals(basis, totals, interval, random_seed)
        attrs = asdict(basis) | {"totals": totals.tolist()}
    result = Contrast(found, dtype=float, name=f"{first} - {second}")
    result.attrs = attrs | {"interval": asdict(interval)}
    return result


def _pair(labels: pd.Index, first: Hashable, second: Hashable) -> list[int]:
    pair = [_position(labels, name) for name in (first, second)]
    if pair[0] == pair[1]:
        raise InputError(f"A contrast needs two different items, got {first!r} twice.")
    return pair


def _position(labels: pd.Index, name: Hashable) -> int:
    """Find an item. Labels from a text file are text, so 7 finds "7"."""
    position = labels.get_indexer([name])[0]
    matches = [position] if position >= 0 else np.flatnonzero(labels.map(str) == str(name))
    if not len(matches):
        raise unknown_name("item", name, labels)
    return matches[0]


class _Intervals(NamedTuple):
    """The ``bounds`` of the difference, the median and bounds of the ``lift``, and any Monte Carlo errors."""

    bounds: Array
    lift: Array
    errors: dict[str, float]


def _of_totals(basis: Basis, totals: Array, interval: Interval, random_seed: Seed) -> dict[str, Any]:
    pair = basis.posterior(totals)
    if isinstance(pair, stars.Ratings):
        rng = np.random.default_rng(random_seed)
        compared = stars.compare(pair, basis.lower_is_better, basis.draws, rng)
        means, variances = pair.means(), pair.variances()
        intervals = _simulated(pair.draw(basis.draws, rng), interval, has_lift=pair.levels.min() >= 0)
    else:
        compared = pair.compare(np.ones(2), basis.lower_is_better)
        means, variances = pair.parts.mean(), pair.parts.var()
        if len(pair.weights) > 1:
            intervals = _simulated(pair.draw(_POOLED_DRAWS, np.random.default_rng(0)), interval)
        else:
            intervals = _integrated(pair.parts[0], interval)
    gaps = means[:, 0] - means[:, 1]
    sd = np.sqrt(pair.weights @ (variances.sum(axis=1) + (gaps - pair.weights @ gaps) ** 2))
    return _entries(compared, pair.weights @ gaps, sd, intervals, interval)


def _of_posterior(
    items: ModelItems, pair: list[int], interval: Interval, lower_is_better: bool
) -> dict[str, Any]:
    marginal, draws = take(items.marginal, np.array(pair)), items.draws[pair]
    compared = items._replace(marginal=marginal, draws=draws).compare(lower_is_better)
    intervals = _simulated(draws, interval, has_lift=draws[1].min() > 0)
    for name in intervals.errors:
        intervals.errors[name] *= np.sqrt(draws.shape[1] / items.ess)
    sd = np.std(draws[0] - draws[1]) if np.isfinite(marginal.var()).all() else np.nan
    return _entries(compared, marginal.mean() @ [1, -1], sd, intervals, interval)


def _entries(
    compared: Mapping[str, Array], gap: ArrayLike, sd: ArrayLike, intervals: _Intervals, interval: Interval
) -> dict[str, Any]:
    """``compared`` holds the columns that ``rank`` would give the two items."""
    # A lift's interval is equal-tailed, so that it means the same whichever item is the baseline.
    lift_names = ["lift", *(f"lift_{name}" for name in Interval(interval.prob, "eti").columns)]
    entries = {
        "prob_better": compared["prob_best"][0],
        "difference": gap,
        "sd": sd,
        **dict(zip(interval.columns, intervals.bounds, strict=True)),
        "expected_loss_first": compared["expected_loss"][0],
        "expected_loss_second": compared["expected_loss"][1],
        **dict(zip(lift_names, intervals.lift, strict=True)),
        **intervals.errors,
    }
    if "mcse_prob_best" in compared:
        entries["mcse_prob_better"] = compared["mcse_prob_best"][0]
        entries["mcse_expected_loss"] = compared["mcse_expected_loss"][0]
    return entries


def _integrated(pair: Beta | Gamma, interval: Interval) -> _Intervals:
    difference = Difference(pair[0], pair[1])
    bounds = (difference.hdi if interval.kind == "hdi" else difference.eti)(interval.prob)
    # Under a tiny prior an item may lie closer to zero than a float can, and then has no ratio.
    if pair.cdf(1e-300).max() > 1e-6:
        return _Intervals(bounds, np.full(3, np.nan), {})
    levels = 0.5 + np.array([0, -0.5, 0.5]) * interval.prob
    return _Intervals(bounds, np.expm1(LogRatio(pair[0], pair[1]).ppf(levels)), {})


def _simulated(draws: Array, interval: Interval, has_lift: bool = True) -> _Intervals:
    """A baseline that can be negative has no lift, since a share of it means nothing."""
    *bounds, error = stars.bounds(draws[:1] - draws[1], interval)[:, 0]
    lift, lift_error = np.full(3, np.nan), np.nan
    if has_lift:
        with np.errstate(all="ignore"):  # Under a tiny prior, draws underflow to zero.
            lifts = np.nan_to_num(draws[:1] / draws[1] - 1)
            *lift_bounds, lift_error = stars.bounds(lifts, Interval(interval.prob, "eti"))[:, 0]
            lift = np.array([np.median(lifts), *lift_bounds])
    return _Intervals(np.array(bounds), lift, {"mcse_interval": error, "mcse_lift": lift_error})
