"""A posterior as users see it, whether exact or from weighted draws."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from html import escape
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval, chosen_names, element_labels
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import InputError, UnknownNameError, unknown_name
from bayes_ppl.files import PathLike
from bayes_ppl.model.data.limits import check_observed
from bayes_ppl.posterior import fitting, storage
from bayes_ppl.posterior.derived import Recipe, find_recipes
from bayes_ppl.posterior.draws import as_tree
from bayes_ppl.posterior.integrators.importance.weighted import WeightedDraws
from bayes_ppl.posterior.joint import JointPosterior
from bayes_ppl.posterior.state import PosteriorState
from bayes_ppl.tables import Source

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

# A Deterministic with a value for each data row would swamp the summary.
_LARGEST_SUMMARISED = 1000


def posterior_of(state: PosteriorState) -> "Posterior":
    """An ``ExactPosterior`` unless it rests on draws."""
    integral = state.joint.integral
    return (Posterior if integral and integral.ess < np.inf else ExactPosterior)(state.joint, state)


class Posterior(Mapping[str, Distribution]):
    """Marginal distributions by name, joint draws, and their error: what draws are held against."""

    # A Mapping would compare its distributions, and could not be hashed.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, joint: JointPosterior, fit: PosteriorState | None = None) -> None:
        self._joint, self._factorized, self._fit = joint, joint.factorized, fit
        self._solver = fit.solver if fit else None
        self._marginals: dict[str, Distribution] = {}
        #: Whether it holds its rows, and not only their sufficient statistics.
        self.has_rows = fit is None or fit.has_rows
        #: The model, with the data that the posterior was given; mere examples unless ``has_rows``.
        self.model = self._factorized.model
        #: The number of independent draws that would be as precise; infinite if exact.
        self.ess = joint.integral.ess if joint.integral else np.inf
        #: "closed form", "quadrature", "enumeration" or "importance sampling".
        self.method = joint.integral.method if joint.integral else "closed form"
        #: The names of the free variables, apart from missing outcomes and other mere predictions.
        self.parameters = tuple(
            x.name for x in self.model.free_RVs if x not in self._factorized.structure.predicted
        )

    @cached_property
    def _recipes(self) -> dict[str, Recipe]:
        return find_recipes(self._joint)

    def __getitem__(self, name: str) -> Distribution:
        if name not in self._marginals:
            if name not in self:
                if name in (x.name for x in self.model.unobserved_RVs):
                    raise UnknownNameError(
                        f"'{name}' has no exact marginal; posterior.draw() gives exact draws of it."
                    )
                raise unknown_name("variable", name, self)
            self._marginals[name] = (
                self._joint.marginal(name) if name in self.parameters else self._recipes[name]()
            )
        return self._marginals[name]

    def __contains__(self, name: object) -> bool:
        return name in self.parameters or name in self._recipes

    def __iter__(self) -> Iterator[str]:
        return iter((*self.parameters, *self._recipes))

    def __len__(self) -> int:
        return len(self.parameters) + len(self._recipes)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the data. An improper prior has none."""
        view = self._factorized.view
        if names := [x.name for x in self.model.free_RVs if not view.support(x).is_normalized]:
            raise InputError(
                f"The evidence is not defined: the prior of {names} is improper (flat, or cut by a "
                "transform and not renormalised), so it carries an arbitrary factor. Use proper priors."
            )
        return self._joint.log_evidence

    @property
    def log_evidence_error(self) -> float:
        """The standard error of ``log_evidence`` if that rests on draws, and else a bound on its error."""
        integral = self._joint.integral
        return integral.log_mass_error if isinstance(integral, WeightedDraws) else self.error

    @property
    def error(self) -> float:
        """The largest error of a mean, in posterior sds: a bound if exact, and else a standard error."""
        return self._joint.integral.error if self._joint.integral else 0.0

    @property
    def observed(self) -> dict[str, Array]:
        """The values of each observed variable, NaN where missing; mere examples if not ``has_rows``."""
        return {variable.name: values for variable, values in self._factorized.view.observed.items()}

    @property
    def n_missing(self) -> int:
        """The number of missing outcomes, which are left out."""
        return self._joint.statistics.missing

    @property
    def coupled(self) -> frozenset[str]:
        """The parameters whose elements may depend on each other or on other parameters."""
        fixed_blocks = self._joint.fixed_blocks
        independent = {name for solver in fixed_blocks for name in solver.names if name not in solver.coupled}
        return frozenset(self.parameters) - independent

    def labels(self, name: str) -> list[str]:
        """A label for each element of a variable, such as ``p[A]``."""
        return element_labels(
            name, self._shape(name), self.model.named_vars_to_dims.get(name, ()), self.model.coords
        )

    def _shape(self, name: str) -> tuple[int, ...]:
        return self._factorized.view.graph.shape(self.model[name])

    def draw_values(self, draws: int, random_seed: Seed = None) -> dict[str, Array]:
        """Independent joint draws of the parameters, as arrays whose first axis is the draw."""
        if not isinstance(draws, int | np.integer) or draws < 1:
            raise InputError(f"draws must be a positive whole number, got {draws!r}.")
        drawn = self._joint.draw(draws, np.random.default_rng(random_seed))
        return {name: drawn[name] for name in self.parameters}

    def draw(self, draws: int = 1000, random_seed: Seed = None) -> xr.DataTree:
        """Independent joint draws, Deterministics included, as one chain."""
        rng = np.random.default_rng(random_seed)
        tree = as_tree(self._factorized, self.draw_values(draws, rng), draws, rng, predict=False)
        return tree if self.has_rows else tree.drop_nodes("observed_data", errors="ignore")

    def predictive(self, draws: int = 1000, random_seed: Seed = None) -> xr.DataTree:
        """As ``draw``, with a ``posterior_predictive`` group that holds new data for each draw."""
        self._require_rows("predictive")
        rng = np.random.default_rng(random_seed)
        return as_tree(self._factorized, self.draw_values(draws, rng), draws, rng, predict=True)

    def loo(self, var_name: str | None = None) -> "ELPDDataLOO":
        """Exact leave-one-out of each element of an observed variable, as ``az.compare`` takes it."""
        from bayes_ppl.posterior.loo import leave_one_out

        self._require_rows("loo")
        return leave_one_out(self._joint, var_name)

    def checked_against(self, values: Mapping[str, Array]) -> "Posterior":
        """This posterior, unless some draws, by (draw, ...), lie on mass that it has missed.

        An exact posterior is then integrated again. Weighted draws raise ``NotConjugateError``.
        """
        joint = self._joint.checked_against(values)
        return (
            self if joint is self._joint else type(self)(joint, self._fit and replace(self._fit, joint=joint))
        )

    def update(self, data: Source) -> "Posterior":
        """A new posterior with these rows added; ``data`` is as for ``exact``."""
        return posterior_of(fitting.update(self._fitted("updated"), data))

    def refit(self, outcomes: Mapping[str, Array]) -> "Posterior":
        """The posterior for other observed values, by name; quick if exact, as it is not verified again."""
        self._require_rows("refit")
        for name in outcomes.keys() - (known := {x.name for x in self.model.observed_RVs}):
            raise unknown_name("observed variable", name, known)
        check_observed(self.model, self._factorized.view.graph, outcomes)
        factorized = self._factorized.with_outcomes(outcomes)
        joint = (
            self._solver(factorized) if self._solver else JointPosterior(factorized, factorized.summarise())
        )
        refitted = type(self)(joint)
        refitted._solver = self._solver
        return refitted

    def save(self, path: PathLike, rows: bool | None = None) -> None:
        """Write a netCDF file for ``load``.

        Parameters
        ----------
        path
            The file. One that exists is replaced only once the new one is whole.
        rows
            Whether the file may hold real rows. By default it does if there are at most 1,000 outcomes, or if
            ``update`` needs them; otherwise it holds sufficient statistics and made-up examples. False asks
            for that at any size, and raises ``InputError`` with the reason if the rows are needed.

        Examples
        --------
        >>> import tempfile
        >>> with pm.Model(), tempfile.TemporaryDirectory() as folder:
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=pm.Data("y", [1, 1, 0]))
        ...     bp.exact().save(f"{folder}/hits.nc", rows=False)
        ...     print(bp.load(f"{folder}/hits.nc")["p"])
        Beta(alpha=3, beta=2)
        """
        storage.save(self._fitted("saved"), path, rows)

    def _fitted(self, done: str) -> PosteriorState:
        if self._fit is None:
            raise InputError(f"The result of refit cannot be {done}. Use bp.exact(model, data=...).")
        return self._fit

    def _require_rows(self, method: str) -> None:
        if not self.has_rows:
            raise InputError(
                f"{method} needs the rows, and this posterior holds only their sufficient statistics. "
                "Fit one whole table, or pass posterior.draw() to pm.sample_posterior_predictive."
            )

    def summary(
        self, ci_prob: float | None = None, ci_kind: str | None = None, var_names: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """A row for each element. Deterministics of over 1,000 elements appear only if named."""
        interval = Interval.resolve(ci_prob, ci_kind)
        usual = [x for x in self if x in self.parameters or prod(self._shape(x)) <= _LARGEST_SUMMARISED]
        tables = [
            pd.DataFrame(
                {k: v.ravel() for k, v in self[name].describe(interval).items()}, index=self.labels(name)
            )
            for name in chosen_names(var_names, list(self), usual)
        ]
        return (
            pd.concat(tables) if tables else pd.DataFrame(columns=["mean", "sd", *interval.columns, "mode"])
        )

    def _lines(self) -> list[str]:
        def describe(name: str) -> str:
            if name in self._joint.block_of and self[name].params:
                return f"{name} ~ {self[name]!r}"
            mean, sd = (
                np.array2string(np.ravel(x), precision=6, threshold=6)
                for x in (self[name].mean(), self[name].std())
            )
            return f"{name}: mean {mean}, sd {sd}"

        missing = f", {self.n_missing} missing outcomes left out" if self.n_missing else ""
        title = f"Exact posterior ({self.method}{missing})"
        if self.ess < np.inf:
            precision = f"ESS {self.ess:,.0f}, error {self.error:.2g} sd"
            title = f"Reference posterior ({self.method}, {precision}{missing})"
        return [title, *map(describe, self.parameters)]

    def __repr__(self) -> str:
        return "\n  ".join(self._lines())

    def _repr_html_(self) -> str:
        title, *lines = map(escape, self._lines())
        return f"<p><b>{title}</b></p><ul>{''.join(f'<li><code>{line}</code></li>' for line in lines)}</ul>"


class ExactPosterior(Posterior):
    """A posterior that rests on no draws, and is accurate to 1e-6."""
