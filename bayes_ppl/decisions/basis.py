"""What a ranking rests on: the kind of data and the prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Beta, Dirichlet, Distribution, Gamma
from bayes_ppl.decisions.item_totals import DataColumns, ItemTotals
from bayes_ppl.decisions.rates import Rates
from bayes_ppl.decisions.stars import Ratings
from bayes_ppl.errors import InputError

type PriorChoice = str | float | Sequence[float] | Distribution

_FAMILIES = {"successes": Beta, "events": Gamma, "stars": Dirichlet}
_LIMITS = (1e-9, 1e15)  # On a posterior's parameters; a float holds whole numbers only up to 9e15.


@dataclass(frozen=True)
class Basis:
    """The fields are plain values, because a result keeps them in its ``attrs``."""

    kind: str
    #: The prior in words.
    prior: str
    #: The prior's parameters; for a pooled prior, the most probable ones.
    prior_params: list[float]
    #: The priors over which every result is averaged, and their weights. Only pooling gives more than one.
    prior_points: list[list[float]]
    prior_weights: list[float]
    #: The worth of each level of rating; empty for other data.
    levels: list[float]
    lower_is_better: bool
    draws: int
    n_missing: int

    @classmethod
    def of(
        cls, columns: DataColumns, items: ItemTotals, prior: PriorChoice, lower_is_better: bool, draws: int
    ) -> "Basis":
        """Settle the prior for some items."""
        if (huge := items.totals[:, 0 if columns.kind == "events" else slice(None)] > _LIMITS[1]).any():
            raise InputError(f"The counts of {items.labels[huge.nonzero()[0][0]]!r} exceed {_LIMITS[1]:g}.")
        if isinstance(prior, str) and prior == "pooled":
            from bayes_ppl.decisions.pooling import pool  # SciPy's optimisers are slow to import.

            params, points, weights = pool(items.totals, are_events=columns.kind == "events")
        else:
            params = _given_parameters(columns.kind, items.totals.shape[1], prior)
            points, weights = params[None], np.ones(1)
        if columns.kind == "events" and (unseen := items.totals[:, 1] + params[1] == 0).any():
            raise InputError(
                f"{items.labels[unseen.argmax()]!r} has no exposure, so a flat prior leaves its rate "
                "unbounded. Use the pooled prior, or give a Gamma prior's shape and rate."
            )
        words = f"{_FAMILIES[columns.kind].__name__}({', '.join(f'{value:.6g}' for value in params)})"
        words += f", {prior}" if isinstance(prior, str) else ""
        levels = columns.star_levels().tolist() if columns.kind == "stars" else []
        return cls(
            columns.kind,
            words,
            params.tolist(),
            points.tolist(),
            weights.tolist(),
            levels,
            lower_is_better,
            draws,
            items.n_missing,
        )

    @classmethod
    def from_attrs(cls, attrs: Mapping[Any, Any]) -> "Basis":
        """The basis of a result."""
        if "var_name" in attrs:
            raise InputError("For another interval, pass ci_prob= or ci_kind= with the posterior itself.")
        if "prior_params" not in attrs:
            raise InputError("This table has lost its attrs, as happens when different rankings are joined.")
        return cls(**{field.name: attrs[field.name] for field in fields(cls)})

    @property
    def total_names(self) -> list[str]:
        """What a result calls the columns of the totals."""
        if self.kind == "stars":
            return [f"rated_{level:g}" for level in self.levels]
        return [self.kind, "exposure" if self.kind == "events" else "failures"]

    def posterior(self, totals: Array) -> Rates | Ratings:
        """The posterior of the items with these totals."""
        updated, weights = np.array(self.prior_points)[:, None] + totals, np.array(self.prior_weights)
        if self.kind == "stars":
            return Ratings(updated, weights, np.array(self.levels))
        family = Beta if self.kind == "successes" else Gamma
        return Rates(family(updated[..., 0], updated[..., 1]), weights)


def _given_parameters(kind: str, width: int, prior: Any) -> Array:
    if isinstance(prior, str):
        if prior != "uniform":
            raise InputError(f"prior must be 'uniform', 'pooled' or the prior's parameters, got {prior!r}.")
        return np.array([1.0, 0.0]) if kind == "events" else np.ones(width)
    family = _FAMILIES[kind]
    problem = InputError(
        f"The prior for {kind} is a {family.__name__}, and needs {width} parameters between "
        f"{_LIMITS[0]:g} and {_LIMITS[1]:g}; got {prior!r}."
    )
    try:
        params = np.ravel(np.array(list(prior.params.values()) if type(prior) is family else prior, float))
    except (TypeError, ValueError):
        raise problem from None
    if len(params) == 1 and family is not Gamma:
        params = params.repeat(width)
    # A Gamma's rate has the user's units, so it may be of any size.
    lowest, highest = ([_LIMITS[0], 0], [_LIMITS[1], 1e300]) if family is Gamma else _LIMITS
    if len(params) != width or not np.all((params >= lowest) & (params <= highest)):
        raise problem
    return params
