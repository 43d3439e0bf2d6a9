"""Ranking items by their posteriors."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions import Beta, Gamma
from bayes_ppl.decisions import best, stars
from bayes_ppl.decisions.basis import Basis, Prior
from bayes_ppl.decisions.tally import Columns
from bayes_ppl.errors import InputError
from bayes_ppl.tables import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_QUANTITIES = {"successes": "probability of success", "events": "event rate", "stars": "average rating"}


class Ranking(pd.DataFrame):
    """A DataFrame of items, best first. ``attrs["prior"]`` states the prior."""

    @property
    def _constructor(self) -> type["Ranking"]:
        return Ranking

    def note(self) -> str:
        """The prior, and whatever else a reader of the table should know."""
        basis = Basis.from_attrs(self.attrs)
        sentences = {
            f"Prior: {basis.prior}.": True,
            "Lower is better.": basis.lower_is_better,
            f"The mcse columns give the errors from {basis.draws:,} draws.": basis.kind == "stars",
            f"Rows left out for an empty outcome: {basis.n_missing:,}.": basis.n_missing,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """The ranking as a plain DataFrame, with another interval if one is asked for."""
        table = pd.DataFrame(self, copy=True)
        table.attrs = dict(self.attrs)
        if ci_prob is None and ci_kind is None:
            return table
        basis, before = Basis.from_attrs(self.attrs), Interval(**self.attrs["interval"])
        interval = revised(before, ci_prob, ci_kind)
        if interval != before:
            self._require(*basis.total_names)
            posterior = basis.posterior(table[basis.total_names].to_numpy(float))
            table = table.rename(columns=dict(zip(before.columns, interval.columns, strict=True)))
            table = table.assign(**_describe(posterior, interval, basis.draws, random_seed=0))
            table.attrs["interval"] = asdict(interval)
        return table

    def plot_forest(self, top: int = 30, ax: "Axes | None" = None) -> "Axes":
        """Draw the mean, interval and probability of being best of the first ``top`` items."""
        from bayes_ppl.plotting.forest import plot_forest

        basis, interval = Basis.from_attrs(self.attrs), Interval(**self.attrs["interval"])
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
            quantity=f"{_QUANTITIES[basis.kind]}: mean and {100 * interval.prob:g}% {interval.kind.upper()}",
            title=f"{count}Prior: {basis.prior}",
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
    table: Source,
    *,
    label: Hashable = None,
    successes: Hashable = None,
    failures: Hashable = None,
    trials: Hashable = None,
    success_value: object = None,
    events: Hashable = None,
    exposure: Hashable = None,
    stars: Hashable | Sequence[Hashable] = None,
    levels: Sequence[float] | None = None,
    prior: Prior = "uniform",
    lower_is_better: bool = False,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    draws: int = stars.DRAWS,
    random_seed: Seed = None,
) -> Ranking:
    """Order items by posterior mean, with each one's ``prob_best`` and ``expected_loss``.

    ``table`` is a DataFrame, a mapping of columns, an iterable of chunks or a Dask DataFrame. Rows
    with the same ``label`` (by default, the same index) add up. Name the data in one of these ways:

    - ``successes`` with ``failures`` or ``trials``: counts.
    - ``successes`` alone: one review a row, as 1/0, true/false or yes/no, or else with the
      ``success_value`` that counts as good.
    - ``events``, with an ``exposure`` that defaults to 1 a row.
    - ``stars``: a column with one rating a row, or a list of columns of counts, lowest level first.
      ``levels`` lists the ratings if they are not 1 to 5 (or 1 to the number of columns).

    ``prior`` is "uniform", "pooled" (learned from all the items), or the parameters of a Beta, a
    Gamma (shape and rate) or a Dirichlet. Only star ratings use ``draws`` and ``random_seed``.
    """
    interval = Interval.resolve(ci_prob, ci_kind)
    columns = Columns(label, successes, failures, trials, success_value, events, exposure, stars, levels)
    tally = columns.tally(table)
    basis = Basis.of(columns, tally, prior, lower_is_better, draws)
    found = _measure(basis, tally.totals, interval, np.random.default_rng(random_seed))
    totals = {
        name: values if name == "exposure" else values.astype(np.int64)
        for name, values in zip(basis.total_names, tally.totals.T, strict=True)
    }
    ranking = Ranking(found | totals, tally.labels).sort_values(
        "mean", ascending=lower_is_better, kind="stable"
    )
    ranking.attrs = asdict(basis) | {"interval": asdict(interval)}
    return ranking


def revised(interval: Interval, ci_prob: float | None, ci_kind: str | None) -> Interval:
    """A result's interval, changed as far as a summary asks."""
    return Interval.resolve(interval.prob if ci_prob is None else ci_prob, ci_kind or interval.kind)


def _measure(basis: Basis, totals: Array, interval: Interval, rng: np.random.Generator) -> dict[str, Array]:
    """Every column that the posterior gives, with the Monte Carlo errors last."""
    posterior = basis.posterior(totals)
    found = _describe(posterior, interval, basis.draws, rng)
    if isinstance(posterior, stars.Ratings):
        found |= stars.compare(posterior, basis.lower_is_better, basis.draws, rng)
        return dict(sorted(found.items(), key=lambda column: column[0].startswith("mcse")))
    items, which, copies = best.distinct(posterior)
    wins, loss = best.compare(items, copies, basis.lower_is_better)
    return found | {"prob_best": wins[which], "expected_loss": loss[which]}


def _describe(
    posterior: Beta | Gamma | stars.Ratings, interval: Interval, draws: int, random_seed: Seed
) -> dict[str, Array]:
    if isinstance(posterior, stars.Ratings):
        return stars.describe(posterior, interval, draws, random_seed)
    items, which, _ = best.distinct(posterior)
    return {name: values[which] for name, values in items.describe(interval).items()}
