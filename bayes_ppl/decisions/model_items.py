"""The elements of a posterior's variable as items to rank or contrast."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.decisions import stars
from bayes_ppl.errors import InputError

if TYPE_CHECKING:
    from bayes_ppl.posterior.result import Posterior


def is_posterior(table: object) -> TypeGuard["Posterior"]:
    """Whether this is a posterior and no table. Importing its class would import PyMC."""
    return isinstance(table, Mapping) and hasattr(type(table), "draw_values")


def require_unused(table: object, var_name: str | None, columns: Mapping[str, object], prior: object) -> None:
    """Refuse the options of a table beside a posterior, and the other way round."""
    if not is_posterior(table) and var_name is not None:
        raise InputError("var_name= picks a variable of a posterior, but a table was given.")
    options = {**columns, "prior": None if isinstance(prior, str) and prior == "uniform" else prior}
    if is_posterior(table) and (given := [name for name, value in options.items() if value is not None]):
        raise InputError(f"A posterior has its own prior and data, so it takes no {given[0]}=.")


class ModelItems(NamedTuple):
    """A variable with one axis, and its joint ``draws`` by (item, draw)."""

    name: str
    labels: pd.Index
    marginal: Distribution
    draws: Array
    #: How many independent draws of the true posterior they are worth.
    ess: float

    @classmethod
    def of(cls, posterior: "Posterior", name: str | None, draws: int, random_seed: Seed) -> "ModelItems":
        """By default, the posterior's only variable with one axis."""
        stars.check_draws(draws)
        vectors = [x for x in posterior if posterior.model[x].ndim == 1]
        if name is None and len(vectors) != 1:
            raise InputError(f"Say which variable holds the items with var_name=, one of {vectors}.")
        marginal = posterior[name := name or vectors[0]]
        if name not in vectors:
            raise InputError(f"{name!r} has the shape {marginal.shape}, but items need exactly one axis.")
        [dim] = marginal.dims
        labels = pd.Index(marginal.coords.get(dim, range(marginal.shape[0])), name=dim, tupleize_cols=False)
        values = posterior.draw_values(draws, random_seed, var_names=name)[name].astype(float)
        if not np.isfinite(values).all():
            raise InputError(f"Some draws of {name!r} are not finite, so its elements cannot be compared.")
        return cls(name, labels, marginal, values.T, 1 / (1 / draws + 1 / posterior.ess))

    @property
    def attrs(self) -> dict[str, object]:
        """What a result records of these items."""
        return {"var_name": self.name, "prior": "the model's"}

    def compare(self, lower_is_better: bool) -> dict[str, Array]:
        """Each item's probability of being best and its expected loss, with their Monte Carlo errors."""
        worth = -self.draws if lower_is_better else self.draws
        losses = worth.max(axis=0) - worth
        wins = ((losses == 0) / (losses == 0).sum(axis=0)).mean(axis=1)  # Ties share the win.
        has_mean, has_variance = np.isfinite([self.marginal.mean().sum(), self.marginal.var().sum()])
        return {
            "prob_best": wins,
            "expected_loss": np.where(has_mean, losses.mean(axis=1), np.nan),
            "mcse_prob_best": stars.share_error(wins * self.ess, self.ess),
            "mcse_expected_loss": np.where(has_variance, losses.std(axis=1) / np.sqrt(self.ess), np.inf),
        }
