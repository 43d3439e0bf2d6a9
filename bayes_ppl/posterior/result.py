"""A posterior as users see it, whether exact or from weighted draws."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from html import escape
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ppl.arrays import Array, Seed, require_memory
from bayes_ppl.arviz_conventions import Interval, chosen_names, element_labels
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import InputError, UnknownNameError, unknown_name
from bayes_ppl.files import PathLike
from bayes_ppl.model import bambi
from bayes_ppl.model.validation import check_observed
from bayes_ppl.posterior import storage, updating
from bayes_ppl.posterior.derived import DerivedMarginals
from bayes_ppl.posterior.draws import GROUPS, ROW_GROUPS, as_tree, completed
from bayes_ppl.posterior.fitting import PosteriorState, solve
from bayes_ppl.posterior.integrators.importance.weighted import WeightedDraws
from bayes_ppl.posterior.joint import JointPosterior
from bayes_ppl.tables import Source, Table, is_chunked

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO
    from matplotlib.figure import Figure

# A Deterministic with a value for each data row would swamp a summary.
_LARGEST_SUMMARISED = 1000
# More panels than this would be too small to read.
_MOST_PANELS = 30


def posterior_of(state: PosteriorState) -> "Posterior":
    """An ``ExactPosterior`` unless it rests on draws."""
    return (Posterior if state.joint.ess < np.inf else ExactPosterior)(state.joint, state)


class Posterior(Mapping[str, Distribution]):
    """What ``exact``, ``reference`` and ``load`` return: a mapping from each variable's name to its marginal.

    Attributes
    ----------
    method : str
        "closed form", "quadrature", "enumeration", "enumeration and quadrature" or "importance sampling".
    ess : float
        The number of independent draws that would be as precise; infinite if exact.
    parameters : tuple of str
        The free variables, apart from missing outcomes and other mere predictions.
    coupled : frozenset of str
        The parameters whose elements may depend on each other or on other parameters.
    observed : dict of ndarray
        The values of each observed variable: NaN where missing, and mere examples unless ``has_rows``.
    n_missing : int
        The number of missing outcomes, which are left out.
    has_rows : bool
        Whether it holds its rows, and not only their sufficient statistics.
    model : pm.Model
        A copy of the model, with the data that the posterior was given; mere examples unless ``has_rows``.

    Examples
    --------
    >>> with pm.Model(coords={"arm": ["A", "B"]}):
    ...     p = pm.Beta("p", 1, 1, dims="arm")
    ...     _ = pm.Deterministic("lift", p[1] / p[0] - 1)
    ...     _ = pm.Binomial("sales", 1000, p, observed=[50, 65])
    ...     posterior = bp.exact()
    >>> posterior["p"].sel(arm="B")
    Beta(alpha=66, beta=936)
    >>> posterior["lift"].sf(0).round(3)
    np.float64(0.924)
    >>> posterior.observed, posterior.n_missing, posterior.coupled
    ({'sales': array([50, 65])}, 0, frozenset())
    """

    # A Mapping would compare its distributions, and could not be hashed.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, joint: JointPosterior, fit: PosteriorState | None = None) -> None:
        self._joint, self._factorized, self._fit = joint, joint.factorized, fit
        self._weighting = fit.weighting if fit else None
        self._marginals: dict[str, Distribution] = {}
        self.has_rows = fit is None or fit.has_rows
        self.model, self.view = self._factorized.model, self._factorized.view
        self.ess = joint.ess
        self.method = joint.integral.method if joint.integral else "closed form"
        self.parameters = tuple(
            x.name for x in self.model.free_RVs if x not in self._factorized.structure.predicted
        )
        independent = {name for x in joint.fixed_blocks for name in x.names if name not in x.coupled}
        self.coupled = frozenset(self.parameters) - independent
        self.observed = {variable.name: values for variable, values in self.view.observed.items()}
        self.n_missing = joint.statistics.missing
        self._names = dict.fromkeys([*self.parameters, *(x.name for x in self.model.unobserved_RVs)])

    @cached_property
    def _derived(self) -> DerivedMarginals:
        return DerivedMarginals(self._joint)

    def __getitem__(self, name: str) -> Distribution:
        if name not in self._marginals:
            if name not in self:
                if self._fit and name in (x.name for x in self._fit.data.template.deterministics):
                    raise UnknownNameError(self._without_rows(repr(name)))
                raise unknown_name("variable", name, self)
            named = [*self.model.named_vars_to_dims.get(name, ()), *[None] * self.model[name].ndim]
            dims = [named[k] or f"{name}_dim_{k}" for k in range(self.model[name].ndim)]
            coords = {dim: labels for dim in dims if (labels := self.model.coords.get(dim)) is not None}
            self._marginals[name] = self._derived(self.model[name])._labelled(dims, coords)
        return self._marginals[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the data.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            If a prior is improper.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     round(bp.exact().log_evidence, 4)  # log(1 / 12)
        -2.4849
        """
        if names := [x.name for x in self.model.free_RVs if not self.view.support(x).is_normalized]:
            raise InputError(
                f"The evidence is not defined: the prior of {names} is improper (flat, or cut by a "
                "transform and not renormalised), so it carries an arbitrary factor. Use proper priors."
            )
        return self._joint.log_evidence

    @property
    def log_evidence_error(self) -> float:
        """The error of ``log_evidence``.

        Returns
        -------
        float
            A standard error if the posterior rests on draws, and else a bound.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     bp.exact().log_evidence_error
        0.0
        """
        integral = self._joint.integral
        return integral.log_mass_error if isinstance(integral, WeightedDraws) else self.error

    @property
    def error(self) -> float:
        """The largest error of a parameter's mean. A derived quantity has its own, in ``mcse()``.

        Returns
        -------
        float
            In posterior sds: a bound if exact, and else a standard error.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     bp.exact().error
        0.0
        """
        return self._joint.integral.error if self._joint.integral else 0.0

    def labels(self, name: str) -> list[str]:
        """A label for each element of a variable, as in a summary.

        Parameters
        ----------
        name
            The variable.

        Returns
        -------
        list of str
            In C order.

        Examples
        --------
        >>> with pm.Model(coords={"arm": ["A", "B"]}):
        ...     _ = pm.Beta("p", 1, 1, dims="arm")
        ...     bp.exact().labels("p")
        ['p[A]', 'p[B]']
        """
        if name not in self.model.named_vars:
            raise unknown_name("variable", name, self)
        return element_labels(
            name, self._shape(name), self.model.named_vars_to_dims.get(name, ()), self.model.coords
        )

    def _shape(self, name: str) -> tuple[int, ...]:
        return self.view.graph.shape(self.model[name])

    def draw_values(
        self, draws: int, random_seed: Seed = None, *, var_names: str | Sequence[str] | None = None
    ) -> dict[str, Array]:
        """Independent joint draws, as plain arrays.

        Parameters
        ----------
        draws
            How many.
        random_seed
            Makes them repeatable.
        var_names
            The variables; by default the ``parameters``.

        Returns
        -------
        dict of ndarray
            The first axis is the draw.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     bp.exact().draw_values(5, random_seed=1)["p"].shape
        (5,)
        """
        _require_count("draws", draws)
        require_memory(draws, {name: self._shape(name) for name in self.parameters})
        names, rng = chosen_names(var_names, list(self), self.parameters), np.random.default_rng(random_seed)
        drawn = self._joint.draw(draws, rng)
        return completed(self._factorized, drawn, names, draws, rng)

    def draw(self, draws: int = 1000, random_seed: Seed = None) -> xr.DataTree:
        """Independent joint draws, Deterministics included.

        Parameters
        ----------
        draws
            How many.
        random_seed
            Makes them repeatable.

        Returns
        -------
        DataTree
            One chain in the group ``posterior``, and ``observed_data`` if the rows are held.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     bp.exact().draw(500, random_seed=1).posterior["p"].shape
        (1, 500)
        """
        return self._tree(1, draws, ["observed_data"] * self.has_rows, random_seed)

    def predictive(self, draws: int = 1000, random_seed: Seed = None) -> xr.DataTree:
        """Replicates of the observed data. For other rows, see ``predict``.

        Parameters
        ----------
        draws
            How many.
        random_seed
            Makes them repeatable.

        Returns
        -------
        DataTree
            That of ``draw``, with a data set for each draw in ``posterior_predictive``.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     bp.exact().predictive(10).posterior_predictive["hit"].shape
        (1, 10, 3)
        """
        self._require_rows("predictive")
        return self._tree(1, draws, ["observed_data", "posterior_predictive"], random_seed)

    def to_datatree(
        self,
        draws: int = 1000,
        random_seed: Seed = None,
        *,
        chains: int = 4,
        groups: str | Sequence[str] | None = None,
    ) -> xr.DataTree:
        """Independent draws with all the groups that ArviZ's plots and statistics use.

        Parameters
        ----------
        draws, chains
            The number of draws in each chain, and of chains. The chains only cut the draws into parts.
        random_seed
            Makes them repeatable.
        groups
            Those wanted beside ``posterior``, or with ``"~prior"`` all but these. By default
            ``observed_data``, ``constant_data``, ``posterior_predictive``, ``log_likelihood``,
            ``prior_predictive``, ``prior`` and ``log_prior``; only the last two if the rows are not held.

        Returns
        -------
        DataTree
            There is no ``sample_stats``, since no sampler ran.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     bp.exact().to_datatree(50, random_seed=1).log_likelihood["hit"].shape
        (4, 50, 3)
        """
        _require_count("chains", chains)
        usual = [group for group in GROUPS if self.has_rows or group not in ROW_GROUPS]
        wanted = chosen_names(groups, ["posterior", *GROUPS], usual, kind="group")
        for group in set(wanted).intersection(ROW_GROUPS):
            self._require_rows(f"The group {group!r}")
        return self._tree(chains, draws, wanted, random_seed)

    def _tree(self, chains: int, draws: int, groups: Collection[str], random_seed: Seed) -> xr.DataTree:
        _require_count("draws", draws)
        rng = np.random.default_rng(random_seed)
        tree = as_tree(self._factorized, self.draw_values(chains * draws, rng), (chains, draws), rng, groups)
        return bambi.in_bambi_terms(tree, self.model)

    def predict(
        self, table: Table, draws: int = 1000, random_seed: Seed = None, *, noise: bool = True
    ) -> xr.DataTree:
        """Predict the outcomes at the rows of a new table.

        A group that the fit did not see is drawn from its prior given the hyperparameters, with a warning
        that names it. Where the model has no such prior for it, that is an error.

        Parameters
        ----------
        table
            A DataFrame or a mapping with a column for each ``pm.Data`` of the rows, apart from the outcomes.
            Groups are given by label. For a Bambi model, the columns of its formula.
        draws
            The number of independent draws.
        random_seed
            Makes them repeatable.
        noise
            Whether to draw each outcome, or to give its expected value under each draw of the parameters.

        Returns
        -------
        DataTree
            The group ``predictions`` holds the outcomes and each Deterministic that depends on the table,
            labelled by the table's rows. For a Bambi model it holds the likelihood's parameters, such as
            ``mu``, and the outcome only with ``noise``.

        Examples
        --------
        >>> with pm.Model():
        ...     x = pm.Data("x", [1.0, 2.0, 3.0])
        ...     _ = pm.Normal("y", pm.Normal("b", 0, 10) * x, 0.1, observed=[2.0, 4.0, 6.0])
        ...     posterior = bp.exact()
        >>> y = posterior.predict({"x": [5, 10]}, random_seed=1).predictions["y"]
        >>> y.mean(["chain", "draw"]).round().values
        array([10., 20.])
        """
        from bayes_ppl.posterior.prediction import bambi_models, new_rows, pymc_models

        if is_chunked(table):
            raise InputError("predict takes one table: a DataFrame, or a mapping from names to columns.")
        rng, data = np.random.default_rng(random_seed), self._fit and self._fit.data
        if bambi.is_from_bambi(self.model):
            if not (declaration := data and bambi.declaration_of(data.template)):
                raise InputError("To predict from a Bambi model, pass it to bp.exact or bp.reference itself.")
            drawn = self._tree(1, draws, (), rng)["posterior"].to_dataset()
            return bambi_models.predict(declaration, self.model, table, drawn, noise, rng)
        rows = new_rows.NewRows(data.declared if data else self.model, table, data.made_up if data else ())
        _require_count("draws", draws)
        require_memory(draws, {"the predictions": (sum(map(len, rows.labels.values())),)})
        return pymc_models.predict(rows, self.draw_values(draws, rng), draws, noise, rng)

    def loo(self, var_name: str | None = None) -> "ELPDDataLOO":
        """Leave-one-out cross-validation: exact if the posterior is, and else by ArviZ's Pareto smoothing.

        Parameters
        ----------
        var_name
            The observed variable whose elements are left out, if there are several.

        Returns
        -------
        ELPDData
            As ``az.loo`` gives it and ``az.compare`` takes it.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     round(bp.exact().loo().elpd, 4)  # log(1/2 * 1/2 * 1/4)
        -2.7726
        """
        from bayes_ppl.posterior.loo import leave_one_out

        self._require_rows("loo")
        return leave_one_out(self._joint, var_name)

    def checked_against(self, values: Mapping[str, Array]) -> "Posterior":
        """Make sure that no draws lie on mass that this posterior has missed. ``check`` does this itself.

        Parameters
        ----------
        values
            Anyone's draws of the parameters, by name, with the draw as their first axis.

        Returns
        -------
        Posterior
            This one, or an exact one that was integrated again.

        Raises
        ------
        NotConjugateError
            If weighted draws have missed such mass.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     posterior = bp.exact()
        >>> posterior.checked_against({"p": np.array([0.2, 0.9])}) is posterior
        True
        """
        joint = self._joint.checked_against(values)
        if joint is self._joint:
            return self
        return type(self)(joint, self._fit and replace(self._fit, joint=joint))

    def update(self, data: Source) -> "Posterior":
        """Add rows.

        Parameters
        ----------
        data
            A table, or chunks of one, as for ``exact``.

        Returns
        -------
        Posterior
            A new one, given the old rows and the new.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=pm.Data("y", [1, 1, 0]))
        ...     bp.exact().update({"y": [1, 1]})["p"]
        Beta(alpha=5, beta=2)
        """
        if bambi.is_from_bambi(self.model):
            raise InputError(
                "Bambi scales its priors to its table, so build a new bambi.Model on all the rows."
            )
        return posterior_of(updating.update(self._fitted("updated"), data))

    def refit(self, outcomes: Mapping[str, Array]) -> "Posterior":
        """The posterior for other observed values; quick if exact, as it is not verified again.

        Parameters
        ----------
        outcomes
            By observed variable, values of the same shape as its own.

        Returns
        -------
        Posterior
            It cannot be updated or saved.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     bp.exact().refit({"hit": np.array([0, 0, 0])})["p"]
        Beta(alpha=1, beta=4)
        """
        self._require_rows("refit")
        known = {x.name for x in self.model.observed_RVs}
        if not isinstance(outcomes, Mapping):
            raise InputError(f"outcomes must map the names {sorted(known)} to their values.")
        for name in outcomes.keys() - known:
            raise unknown_name("observed variable", name, known)
        check_observed(self.model, self.view.graph, outcomes)
        factorized = self._factorized.with_outcomes(outcomes)
        if self._weighting:
            refitted = type(self)(solve(factorized, self._weighting))
        else:
            refitted = type(self)(JointPosterior(factorized, factorized.summarise()))
        refitted._weighting = self._weighting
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
            raise InputError(self._without_rows(method))

    def _without_rows(self, what: str) -> str:
        return (
            f"{what} needs the rows, and this posterior holds only their sufficient statistics. "
            "Fit one whole table, or pass the rows to posterior.predict."
        )

    def _chosen(self, var_names: str | Sequence[str] | None) -> list[str]:
        """The variables to show, with a warning of any that is left out unasked."""
        shown = [name for name in self if name not in bambi.hidden_names(self.model)]
        small = [x for x in shown if x in self.parameters or prod(self._shape(x)) <= _LARGEST_SUMMARISED]
        names = chosen_names(var_names, list(self), small)
        if large := [x for x in chosen_names(var_names, list(self), shown) if x not in names]:
            warnings.warn(
                f"Left out for having over {_LARGEST_SUMMARISED:,} elements: {', '.join(large)}. Name one in "
                f'var_names to see it, or pass var_names="~{large[0]}" to silence this.',
                stacklevel=3,
            )
        return names

    def summary(
        self,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
        var_names: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """A table with a row for each element of each variable.

        Parameters
        ----------
        ci_prob, ci_kind
            The interval, by default as in ArviZ's ``rcParams``.
        var_names
            The variables, or with ``"~z"`` all but these. Unless it is named, a derived quantity of over
            1,000 elements is left out, with a warning.

        Returns
        -------
        DataFrame
            ``mean``, ``sd``, the interval and ``mode``; and, if any row rests on draws, ``mcse_mean``. A
            moment is inf or NaN where it does not exist, or may not.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     bp.exact().summary().round(2)
           mean   sd  eti89_lb  eti89_ub  mode
        p   0.6  0.2      0.26       0.9  0.67
        """
        interval = Interval.resolve(ci_prob, ci_kind)
        tables = []
        for name in self._chosen(var_names):
            columns = self[name].describe(interval) | {"mcse_mean": self[name].mcse()}
            tables.append(pd.DataFrame({k: np.ravel(v) for k, v in columns.items()}, self.labels(name)))
        if not tables:
            return pd.DataFrame(columns=["mean", "sd", *interval.columns, "mode"])
        table = pd.concat(tables)
        return table if table["mcse_mean"].any() else table.drop(columns="mcse_mean")

    def plot(
        self,
        var_names: str | Sequence[str] | None = None,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
    ) -> "Figure":
        """Draw a panel for each variable: densities for up to six elements, and intervals for more.

        Parameters
        ----------
        var_names, ci_prob, ci_kind
            As for ``summary``.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("hit", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        ...     bp.exact().plot().axes[0].get_title()
        'p'
        """
        from bayes_ppl.plotting.marginals import plot_marginals
        from bayes_ppl.posterior.panels import panel_of

        interval = Interval.resolve(ci_prob, ci_kind)
        names = [name for name in self._chosen(var_names) if prod(self._shape(name))]
        if not 0 < len(names) <= _MOST_PANELS:
            raise InputError(f"A plot shows 1 to {_MOST_PANELS} variables, not {len(names)}. Use var_names=.")
        panels = [panel_of(name, self[name], self.labels(name), interval) for name in names]
        return plot_marginals(panels, self._title(), f"{100 * interval.prob:g}% {interval.kind.upper()}")

    def _title(self) -> str:
        missing = f", {self.n_missing} missing outcomes left out" if self.n_missing else ""
        if self.ess == np.inf:
            return f"Exact posterior ({self.method}{missing})"
        return f"Reference posterior ({self.method}, ESS {self.ess:,.0f}, error {self.error:.2g} sd{missing})"

    def _lines(self) -> list[str]:
        def describe(name: str) -> str:
            if name in self._joint.block_of and self[name].params:
                return f"{name} ~ {self[name]!r}"
            mean, sd = (
                np.array2string(np.ravel(x), precision=6, threshold=6)
                for x in (self[name].mean(), self[name].std())
            )
            return f"{name}: mean {mean}, sd {sd}"

        hidden = bambi.hidden_names(self.model)
        names = [name for name in self if name not in hidden] if hidden else self.parameters
        return [self._title(), *map(describe, names)]

    def __repr__(self) -> str:
        return "\n  ".join(self._lines())

    def _repr_html_(self) -> str:
        title, *lines = map(escape, self._lines())
        return f"<p><b>{title}</b></p><ul>{''.join(f'<li><code>{line}</code></li>' for line in lines)}</ul>"


class ExactPosterior(Posterior):
    """A posterior whose parameters and evidence rest on no draws, and are accurate to 1e-6.

    It has the members of ``Posterior``.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Poisson("calls", pm.Gamma("rate", 1, 1), observed=[2, 4])
    ...     isinstance(bp.reference(), bp.ExactPosterior)
    True
    """


def _require_count(option: str, value: object) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{option} must be a positive whole number, got {value!r}.")
