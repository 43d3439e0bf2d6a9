"""The exact posterior of a PyMC model."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from html import escape
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import InputError, UnknownNameError, unknown_name
from bayes_ppl.layout import Interval, element_labels
from bayes_ppl.posterior.derived import Recipe, find_recipes
from bayes_ppl.posterior.draws import as_tree
from bayes_ppl.posterior.guard import verify
from bayes_ppl.posterior.problem import Problem
from bayes_ppl.posterior.solution import Solution
from bayes_ppl.reading.data import with_data
from bayes_ppl.reading.structure import unnormalised

# A Deterministic with a value for each data row would swamp the summary.
_LARGEST_SUMMARISED = 1000


def exact(model: pm.Model | None = None, *, data: Any = None) -> "ExactPosterior":
    """The exact posterior, in closed form or with up to three scalars integrated numerically.

    ``model`` defaults to that of the enclosing ``with`` block. ``data`` replaces its ``pm.Data``, by name.
    Raises ``NotConjugateError``, with the variable and the reason, for a model that has neither.
    """
    if not isinstance(
        model := pm.Model.get_context(error_if_none=False) if model is None else model, pm.Model
    ):
        raise InputError(f"Expected a pm.Model, got {type(model).__name__}.")
    problem = Problem.read(model if data is None else with_data(model, data))
    solution = Solution(problem, problem.summarise())
    verify(solution)
    return ExactPosterior(solution)


class ExactPosterior(Mapping[str, Distribution]):
    """Marginal distributions by name: of the free variables, and of Deterministics that are affine in them."""

    # A Mapping would compare its distributions, and could not be hashed.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, solution: Solution) -> None:
        self._solution, self._problem = solution, solution.problem
        self._marginals: dict[str, Distribution] = {}
        #: The model, with the data that the posterior was given.
        self.model = self._problem.model
        #: "closed form" or "quadrature".
        self.method = "quadrature" if solution.integral else "closed form"
        #: The names of the free variables, apart from missing outcomes and other mere predictions.
        self.parameters = tuple(
            x.name for x in self.model.free_RVs if x not in self._problem.structure.predicted
        )

    @cached_property
    def _recipes(self) -> dict[str, Recipe]:
        return find_recipes(self._solution)

    def __getitem__(self, name: str) -> Distribution:
        if name not in self._marginals:
            if name not in self:
                if name in (x.name for x in self.model.unobserved_RVs):
                    raise UnknownNameError(
                        f"'{name}' has no exact marginal; posterior.draw() gives exact draws of it."
                    )
                raise unknown_name("variable", name, self)
            self._marginals[name] = (
                self._solution.marginal(name) if name in self.parameters else self._recipes[name]()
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
        if names := unnormalised(self._problem.variables):
            raise InputError(
                f"The evidence is not defined: the prior of {names} is improper (flat, or cut by a transform and "
                "not renormalised), so it carries an arbitrary factor. Use proper priors."
            )
        return self._solution.log_evidence

    @property
    def error(self) -> float:
        """The estimated error of the quadrature, in posterior sds; zero for a closed form."""
        return self._solution.integral.error if self._solution.integral else 0.0

    @property
    def n_missing(self) -> int:
        """The number of missing outcomes, which are left out."""
        return self._solution.statistics.missing

    @property
    def coupled(self) -> frozenset[str]:
        """The parameters whose elements may depend on each other or on other parameters."""
        settled = self._solution.settled
        independent = {name for solver in settled for name in solver.names if name not in solver.coupled}
        return frozenset(self.parameters) - independent

    def labels(self, name: str) -> list[str]:
        """A label for each element of a variable, such as ``p[A]``."""
        return element_labels(
            name, self._shape(name), self.model.named_vars_to_dims.get(name, ()), self.model.coords
        )

    def _shape(self, name: str) -> tuple[int, ...]:
        return self._problem.variables.graph.shape(self.model[name])

    def draw_values(self, draws: int, random_seed: Seed = None) -> dict[str, Array]:
        """Independent joint draws of the parameters, as arrays whose first axis is the draw."""
        if not isinstance(draws, int | np.integer) or draws < 1:
            raise InputError(f"draws must be a positive whole number, got {draws!r}.")
        drawn = self._solution.draw(draws, np.random.default_rng(random_seed))
        return {name: drawn[name] for name in self.parameters}

    def draw(self, draws: int = 1000, random_seed: Seed = None) -> xr.DataTree:
        """Independent joint draws, Deterministics included, as one chain."""
        rng = np.random.default_rng(random_seed)
        return as_tree(self._problem, self.draw_values(draws, rng), draws, rng, predict=False)

    def predictive(self, draws: int = 1000, random_seed: Seed = None) -> xr.DataTree:
        """As ``draw``, with a ``posterior_predictive`` group that holds new data for each draw."""
        rng = np.random.default_rng(random_seed)
        return as_tree(self._problem, self.draw_values(draws, rng), draws, rng, predict=True)

    def refit(self, outcomes: Mapping[str, Array]) -> "ExactPosterior":
        """The posterior for other values of the observed variables, by name; quick, as it is not verified again."""
        for name in outcomes.keys() - (known := {x.name for x in self.model.observed_RVs}):
            raise unknown_name("observed variable", name, known)
        problem = self._problem.reread(outcomes=outcomes)
        return ExactPosterior(Solution(problem, problem.summarise()))

    def summary(
        self, ci_prob: float | None = None, ci_kind: str | None = None, var_names: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """A row for each element. Deterministics of over 1,000 elements appear only if named."""
        interval = Interval.resolve(ci_prob, ci_kind)
        if var_names is None:
            var_names = [
                x for x in self if x in self.parameters or prod(self._shape(x)) <= _LARGEST_SUMMARISED
            ]
        tables = [
            pd.DataFrame(
                {k: v.ravel() for k, v in self[name].describe(interval).items()}, index=self.labels(name)
            )
            for name in ([var_names] if isinstance(var_names, str) else var_names)
        ]
        return (
            pd.concat(tables) if tables else pd.DataFrame(columns=["mean", "sd", *interval.columns, "mode"])
        )

    def _lines(self) -> list[str]:
        def describe(name: str) -> str:
            if name in self._solution.solver_of and self[name].params:
                return f"{name} ~ {self[name]!r}"
            mean, sd = (
                np.array2string(np.ravel(x), precision=6, threshold=6)
                for x in (self[name].mean(), self[name].std())
            )
            return f"{name}: mean {mean}, sd {sd}"

        missing = f", {self.n_missing} missing outcomes left out" if self.n_missing else ""
        return [f"Exact posterior ({self.method}{missing})", *map(describe, self.parameters)]

    def __repr__(self) -> str:
        return "\n  ".join(self._lines())

    def _repr_html_(self) -> str:
        title, *lines = map(escape, self._lines())
        return f"<p><b>{title}</b></p><ul>{''.join(f'<li><code>{line}</code></li>' for line in lines)}</ul>"
