"""Comparing two items."""

from collections.abc import Hashable
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions import Beta, Gamma
from bayes_ppl.decisions import best, stars
from bayes_ppl.decisions.basis import Basis, Prior
from bayes_ppl.decisions.difference import Difference
from bayes_ppl.decisions.ranking import revised
from bayes_ppl.decisions.tally import Columns
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.tables import Source


class Contrast(pd.Series):
    """A Series that compares two items. ``attrs["prior"]`` states the prior."""

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """One row for the difference, with another interval if one is asked for."""
        before = Interval(**self.attrs["interval"])
        interval, found = revised(before, ci_prob, ci_kind), self.to_dict()
        if interval != before:
            again = _measure(Basis.from_attrs(self.attrs), np.array(self.attrs["totals"]), interval, 0)
            found = {
                name: value if "interval" in name else found.get(name, value) for name, value in again.items()
            }
        first = {"mean": found.pop("difference")} | {
            name: found.pop(name) for name in ("sd", *interval.columns)
        }
        return pd.DataFrame(first | found, [self.name])

    def __repr__(self) -> str:
        return f"{super().__repr__()}\nPrior: {self.attrs.get('prior')}."


def contrast(
    table: Source,
    first: Hashable,
    second: Hashable,
    *,
    prior: Prior = "uniform",
    lower_is_better: bool = False,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    draws: int = stars.DRAWS,
    random_seed: Seed = None,
    **columns: Any,
) -> Contrast:
    """The probability that ``first`` is better than ``second``, and the difference ``first - second``.

    The other arguments are those of ``rank``. A pooled prior is learned from all the items.
    """
    interval, layout = Interval.resolve(ci_prob, ci_kind), Columns(**columns)
    tally = layout.tally(table)
    pair = [_position(tally.labels, name) for name in (first, second)]
    if pair[0] == pair[1]:
        raise InputError(f"A contrast needs two different items, got {first!r} twice.")
    basis, totals = Basis.of(layout, tally, prior, lower_is_better, draws), tally.totals[pair]
    result = Contrast(_measure(basis, totals, interval, random_seed), dtype=float, name=f"{first} - {second}")
    result.attrs = asdict(basis) | {"interval": asdict(interval), "totals": totals.tolist()}
    return result


def _position(labels: pd.Index, name: Hashable) -> int:
    """Find an item. Labels from a text file are text, so 7 finds "7"."""
    position = labels.get_indexer([name])[0]
    matches = [position] if position >= 0 else np.flatnonzero(labels.map(str) == str(name))
    if not len(matches):
        raise unknown_name("item", name, labels)
    return matches[0]


def _measure(basis: Basis, totals: Array, interval: Interval, random_seed: Seed) -> dict[str, Any]:
    pair = basis.posterior(totals)
    if isinstance(pair, stars.Ratings):
        wins, losses, bounds, errors = _simulated(pair, basis, interval, np.random.default_rng(random_seed))
    else:
        wins, losses, bounds, errors = _integrated(pair, basis, interval)
    return {
        "prob_better": wins[0],
        "difference": np.subtract(*pair.mean()),
        "sd": np.sqrt(pair.var().sum()),
        **dict(zip(interval.columns, bounds, strict=True)),
        "expected_loss_first": losses[0],
        "expected_loss_second": losses[1],
        **errors,
    }


type _Findings = tuple[Array, Array, Array, dict[str, float]]


def _integrated(pair: Beta | Gamma, basis: Basis, interval: Interval) -> _Findings:
    wins, losses = best.compare(pair, np.ones(2), basis.lower_is_better)
    difference = Difference(pair[0], pair[1])
    return wins, losses, (difference.hdi if interval.kind == "hdi" else difference.eti)(interval.prob), {}


def _simulated(pair: stars.Ratings, basis: Basis, interval: Interval, rng: np.random.Generator) -> _Findings:
    found = stars.compare(pair, basis.lower_is_better, basis.draws, rng)
    bounds = stars.bounds(np.subtract(*pair.draw(basis.draws, rng))[None], interval)[:, 0]
    errors = {
        "mcse_interval": bounds[2],
        "mcse_prob_better": found["mcse_prob_best"][0],
        "mcse_expected_loss": found["mcse_expected_loss"][0],
    }
    return found["prob_best"], found["expected_loss"], bounds[:2], errors
