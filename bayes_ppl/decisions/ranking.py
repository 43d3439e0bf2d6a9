"""Ranking items by their posteriors."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array, Seed, distinct_rows
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.decisions import stars
from bayes_ppl.decisions.basis import Basis, PriorChoice
from bayes_ppl.decisions.item_totals import DataColumns
from bayes_ppl.decisions.model_items import ModelItems, is_posterior, require_unused
from bayes_ppl.errors import InputError
from bayes_ppl.tables import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayes_ppl.posterior.result import Posterior

_QUANTITIES = {"successes": "probability of success", "events": "event rate", "stars": "average rating"}


class Ranking(pd.DataFrame):
    """A DataFrame of items, best first. ``attrs["prior"]`` states the prior."""

    @property
    def _constructor(self) -> type["Ranking"]:
        return Ranking

    def note(self) -> str:
        """The prior, and whatever else a reader of the table should know.

        Returns
        -------
        str
            One or more sentences.

        Examples
        --------
        >>> reviews = pd.DataFrame({"good": [2, 60], "bad": [1, 40]}, index=["A", "B"])
        >>> bp.rank(reviews, successes="good", failures="bad").note()
        'Prior: Beta(1, 1), uniform.'
        """
        if "var_name" in self.attrs:
            return (
                f"The posterior of {self.attrs['var_name']}. The mcse columns give the errors of its draws."
            )
        basis = Basis.from_attrs(self.attrs)
        sentences = {
            f"Prior: {basis.prior}.": True,
            "That is the most probable one; the results allow for the others.": len(basis.prior_weights) > 1,
            "Lower is better.": basis.lower_is_better,
            f"The mcse columns give the errors from {basis.draws:,} draws.": basis.kind == "stars",
            f"Rows left out for an empty outcome: {basis.n_missing:,}.": basis.n_missing,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """The ranking, with another interval if one is asked for.

        Parameters
        ----------
        ci_prob, ci_kind : optional
            As in ``rank``; by default the interval stays as it is.

        Returns
        -------
        DataFrame
            A plain one, with the same rows.

        Examples
        --------
        >>> reviews = pd.DataFrame({"good": [2, 60], "bad": [1, 40]}, index=["A", "B"])
        >>> ranking = bp.rank(reviews, successes="good", failures="bad")
        >>> "eti50_lb" in ranking.summary(ci_prob=0.5)
        True
        """
        table = pd.DataFrame(self, copy=True)
        table.attrs = dict(self.attrs)
        if ci_prob is None and ci_kind is None:
            return table
        basis, before = Basis.from_attrs(self.attrs), Interval(**self.attrs["interval"])
        interval = revised(before, ci_prob, ci_kind)
        if interval != before:
            self._require(*basis.total_names)
            totals = table[basis.total_names].to_numpy(float)
            table = table.rename(columns=dict(zip(before.columns, interval.columns, strict=True)))
            table = table.assign(**_measure(basis, totals, interval, np.random.default_rng(0), compare=False))
            table.attrs["interval"] = asdict(interval)
        return table

    def plot_forest(self, top: int = 30, ax: "Axes | None" = None) -> "Axes":
        """Draw the mean, interval and probability of being best of the leading items.

        Parameters
        ----------
        top : int
            How many items to draw.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes

        Examples
        --------
        >>> reviews = pd.DataFrame({"good": [2, 60], "bad": [1, 40]}, index=["A", "B"])
        >>> ranking = bp.rank(reviews, successes="good", failures="bad")
        >>> ranking.plot_forest().get_title()
        'Prior: Beta(1, 1), uniform'
        """
        from bayes_ppl.plotting.forest import plot_forest

        quantity = self.attrs.get("var_name") or _QUANTITIES[Basis.from_attrs(self.attrs).kind]
        interval = Interval(**self.attrs["interval"])
        self._require("mean", *interval.columns, "prob_best")
        shown = self.head(top)
        if top < 1 or shown.empty:
            raise InputError(f"There are no items to draw, with top={top} and {len(self)} rows.")
        count = f"First {len(shown)} of {len(self):,} items. " if len(shown) < len(self) else ""
        return plot_forest(
            shown.index,
            shown["mean"].to_numpy(),
            shown[list(interval.columns)].to_numpy(),
            shown["prob_best"].to_numpy(),
            quantity=f"{quantity}: mean and {100 * interval.prob:g}% {interval.kind.upper()}",
            title=f"{count}Prior: {self.attrs['prior']}",
            ax=ax,
        )

    def _require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self]:
            raise InputError(f"This needs the ranking's columns {missing}, which have been dropped.")

    def __repr__(self) -> str:
        with pd.option_context("display.unicode.east_asian_width", True):
            return super().__repr__() + (f"\n{self.note()}" if "prior_params" in self.attrs else "")

    def _repr_html_(self) -> str | None:
        html = super()._repr_html_()
        return f"{html}<p>{self.note()}</p>" if html and "prior_params" in self.attrs else html


def rank(
    table: "Source | Posterior",
    *,
    var_name: str | None = None,
    label: Hashable = None,
    successes: Hashable = None,
    failures: Hashable = None,
    trials: Hashable = None,
    success_value: object = None,
    events: Hashable = None,
    exposure: Hashable = None,
    stars: Hashable | Sequence[Hashable] = None,
    levels: Sequence[float] | None = None,
    prior: PriorChoice = "uniform",
    lower_is_better: bool = False,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    draws: int = stars.DRAWS,
    random_seed: Seed = None,
) -> Ranking:
    """Order items by posterior mean, with each one's probability of being best.

    Name the data with one of ``successes``, ``events`` and ``stars``.

    Parameters
    ----------
    table : DataFrame, mapping of columns, iterable of chunks, Dask DataFrame or Posterior
        Rows with the same label add up.
    var_name : str, optional
        For a posterior, the variable whose elements are the items. They are compared by joint draws.
    label : column name, optional
        The names of the items; by default the index.
    successes : column name, optional
        Counts, with ``failures`` or ``trials``. Alone, one review a row: 1/0, true/false or yes/no.
    failures, trials : column name, optional
        Counts.
    success_value : optional
        The entry of ``successes`` that is a success, where reviews use other words.
    events, exposure : column name, optional
        Counts of events, and the time or size over which they were counted (by default 1 a row).
    stars : column name or list of them, optional
        One rating a row, or a column of counts for each level from the lowest up.
    levels : list of float, optional
        The ratings, if they are not 1 to 5 (or 1 to the number of columns).
    prior : "uniform", "pooled", float or list of float
        Flat, learned from all the items, or the parameters of a Beta, Gamma (shape, rate) or Dirichlet.
    lower_is_better : bool
        As for defects.
    ci_prob : float, optional
        The interval's mass; by default ArviZ's setting.
    ci_kind : {"eti", "hdi"}, optional
        Equal-tailed or highest-density.
    draws : int
        The number of draws for star ratings or a posterior. Nothing else is simulated.
    random_seed : int or Generator, optional
        Makes those draws repeatable.

    Returns
    -------
    Ranking
        A DataFrame by label, best first: the posterior, ``prob_best``, ``expected_loss`` and the totals.

    Examples
    --------
    >>> reviews = pd.DataFrame({"good": [2, 60], "bad": [1, 40]}, index=["A", "B"])
    >>> ranking = bp.rank(reviews, successes="good", failures="bad")
    >>> ranking["prob_best"].round(3).to_dict()
    {'A': 0.526, 'B': 0.474}
    """
    interval = Interval.resolve(ci_prob, ci_kind)
    given: Any = (label, successes, failures, trials, success_value, events, exposure, stars, levels)
    named = {field.name: value for field, value in zip(fields(DataColumns), given, strict=True)}
    require_unused(table, var_name, named, prior)
    if is_posterior(table):
        elements = ModelItems.of(table, var_name, draws, random_seed)
        found = elements.marginal.describe(interval) | elements.compare(lower_is_better)
        labels, attrs = elements.labels, elements.attrs
    else:
        columns = DataColumns(**named)
        items = columns.add_up(table)
        basis = Basis.of(columns, items, prior, lower_is_better, draws)
        found = _measure(basis, items.totals, interval, np.random.default_rng(random_seed))
        for name, values in zip(basis.total_names, items.totals.T, strict=True):
            found[name] = values if name == "exposure" else values.astype(np.int64)
        labels, attrs = items.labels, asdict(basis)
    ranking = Ranking(found, labels).sort_values("mean", ascending=lower_is_better, kind="stable")
    ranking.attrs = attrs | {"interval": asdict(interval)}
    return ranking


def revised(interval: Interval, ci_prob: float | None, ci_kind: str | None) -> Interval:
    """A result's interval, changed as far as a summary asks."""
    return Interval.resolve(interval.prob if ci_prob is None else ci_prob, ci_kind or interval.kind)


def _measure(
    basis: Basis, totals: Array, interval: Interval, rng: np.random.Generator, compare: bool = True
) -> dict[str, Array]:
    """The columns that describe each item and, with ``compare``, those that hold it against the others."""
    # Items with the same totals are worked out once.
    which, examples = distinct_rows(totals.T, len(totals))
    posterior = basis.posterior(totals[examples])
    if isinstance(posterior, stars.Ratings):
        found = {name: x[which] for name, x in stars.describe(posterior, interval, basis.draws, rng).items()}
        if compare:
            everyone = replace(posterior, a=posterior.a[:, which])
            found |= stars.compare(everyone, basis.lower_is_better, basis.draws, rng)
        return dict(sorted(found.items(), key=lambda column: column[0].startswith("mcse")))
    rates = posterior.simplified()
    found = rates.describe(interval)
    if compare:
        found |= rates.compare(np.bincount(which), basis.lower_is_better)
    return {name: values[which] for name, values in found.items()}
