"""``predictive_check``: could the model have produced data like these?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
from arviz_base import from_dict
from xarray import DataTree

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval, chosen_names
from bayes_ppl.checking.discrepancies import (
    FLAGGED_UNDER,
    Statistics,
    evaluate,
    named_statistics,
    tail_probabilities,
)
from bayes_ppl.checking.display import Judged, Verdict
from bayes_ppl.checking.selection import model_draws
from bayes_ppl.errors import InputError, NotConjugateError, unknown_name
from bayes_ppl.graph.pymc_internals import coords_and_dims_for_inferencedata
from bayes_ppl.model.data.model_data import with_data
from bayes_ppl.model.simulation import MOST_VALUES, simulate
from bayes_ppl.model.view import ModelView, given_model
from bayes_ppl.posterior.exact import reference
from bayes_ppl.posterior.result import Posterior
from bayes_ppl.sampling.draws import Trace
from bayes_ppl.sampling.summary import interval_of
from bayes_ppl.tables import Table

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

# By default, as many data sets between these limits as hold USUAL_VALUES numbers.
FEWEST_DRAWS, USUAL_DRAWS = 200, 2000
USUAL_VALUES = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Judged):
    """``table`` has a row for each observed variable and statistic.

    ``values`` has each row's statistic for every replicated data set; ``draws`` holds those and the data.
    ``method`` says where the parameters came from.
    """

    verdict: Verdict
    reason: str
    table: pd.DataFrame
    draws: DataTree
    values: Array
    group: str
    method: str

    @property
    def flagged(self) -> list[tuple[str, str]]:
        """The variables and statistics that the model fails to reproduce.

        Returns
        -------
        list of (str, str)

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[0, 0, 0, 0, 50])
        ...     bp.predictive_check(statistics=["mean", "max"], draws=200, random_seed=0).flagged
        [('y', 'max')]
        """
        return self.table.index[self.table["verdict"] == "disagree"].tolist()

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """Each statistic's predictive distribution, observed value and tail probabilities.

        Parameters
        ----------
        ci_prob, ci_kind
            The interval, by default as in ArviZ's ``rcParams``.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> with pm.Model() as model:
        ...     y = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 1, 4, 1, 5])
        >>> result = bp.predictive_check(model, draws=200, random_seed=0)
        >>> float(result.summary().loc[("y", "max"), "observed"])
        5.0
        """
        interval = Interval.resolve(ci_prob, ci_kind)
        rows = [
            (part.mean(), part.std(ddof=1), *interval_of(part.reshape(1, -1, 1), interval)[0])
            for part in (series[~np.isnan(series)] for series in self.values)
        ]
        described = pd.DataFrame(rows, self.table.index, ["mean", "sd", *interval.columns])
        return described.join(self.table.drop(columns="predicted"))

    def plot(self, kind: str | None = None, **options: Any) -> "PlotCollection":
        """Draw the simulated data sets beside the observed one, by ArviZ's ``plot_ppc_<kind>``.

        Parameters
        ----------
        kind
            "dist", "tstat", "rootogram", "pit" or "interval". By default a rootogram for small counts, and
            otherwise "dist".
        options
            Passed to ArviZ.

        Returns
        -------
        arviz_plots.PlotCollection

        Examples
        --------
        >>> with pm.Model() as model:
        ...     y = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 1, 4, 1, 5])
        >>> result = bp.predictive_check(model, draws=200, random_seed=0)
        >>> plots = result.plot()
        """
        import arviz_plots

        from bayes_ppl.plotting.style import add_predictive_legend, styled

        kinds = ("dist", "tstat", "rootogram", "pit", "interval")
        if kind is None:
            replicated = self.draws[self.group].data_vars.values()
            are_counts = all(x.dtype.kind in "iu" and x.min() >= 0 and 1 < x.max() < 200 for x in replicated)
            kind = "rootogram" if are_counts else "dist"
        if kind not in kinds:
            raise unknown_name("kind of plot", kind, kinds)
        # The legend shows ArviZ's own colours, which a user's visuals may change.
        has_legend = kind != "pit" and "visuals" not in options
        options = {"group": self.group, **options}
        if kind in ("dist", "rootogram"):
            # ArviZ leaves the data out of a prior predictive plot unless asked.
            observed = "observed_dist" if kind == "dist" else "observed_markers"
            options["visuals"] = {observed: {}} | options.get("visuals", {})
        with styled(literal=True):
            plots = getattr(arviz_plots, f"plot_ppc_{kind}")(self.draws, **options)
            if has_legend and plots.backend == "matplotlib":
                add_predictive_legend(plots.viz["figure"].item(), kind)
        return plots

    def _overview(self) -> pd.DataFrame:
        shown = {"observed": "{:.6g}", "predicted": "{:.6g}", "p_lower": "{:.3f}", "p_upper": "{:.3f}"}
        return self.table.assign(**{name: self.table[name].map(form.format) for name, form in shown.items()})

    def notes(self) -> list[str]:
        source = "" if self.method == "prior" else f", by {self.method}"
        return [f"{self.values.shape[1]:,} data sets from the {self.group.replace('_', ' ')}{source}."]


def predictive_check(
    model: pm.Model | Posterior | None = None,
    trace: Trace | None = None,
    *,
    group: Literal["posterior", "prior"] = "posterior",
    statistics: Statistics | None = None,
    var_names: str | Sequence[str] | None = None,
    draws: int | None = None,
    data: Table | None = None,
    random_seed: Seed = None,
) -> PredictiveCheck:
    """Compare the observed data with data sets simulated from the prior or the posterior.

    Parameters
    ----------
    model
        A PyMC model, or a posterior of one.
    trace
        Posterior draws to simulate from. By default those of ``reference``, or else the model is sampled.
    group
        Whether the parameters come from the "posterior" or the "prior".
    statistics
        Names ("mean", "sd", "median", "min", "max", "zeros", "misfit"), functions of one data set that return
        a number, or a dict of either.
    var_names
        The observed variables to check; by default all, or with ``"~z"`` all but these.
    draws
        The number of simulated data sets: by default 2,000, falling to 200 for large data.
    data
        A table that replaces the model's data. A posterior is not fitted again, so these rows are held out.
    random_seed
        Makes the simulation repeatable.

    Returns
    -------
    PredictiveCheck
        With a ``verdict``, its ``reason``, a ``table`` and the simulated ``draws``.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     y = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 1, 4, 1, 5])
    >>> result = bp.predictive_check(model, draws=200, random_seed=0)
    >>> result.verdict, result.method
    ('agree', 'closed form')
    """
    if group not in ("posterior", "prior") or (group == "prior" and trace is not None):
        raise InputError(f"group must be 'posterior' or, without a trace, 'prior'; got {group!r}.")
    chosen = None if statistics is None else named_statistics(statistics)
    posterior = model if isinstance(model, Posterior) else None
    if data is None:
        declared = given_model(model)
        view = ModelView(declared, outcomes=None if posterior is None else posterior.observed)
    else:
        view = ModelView(with_data(given_model(model) if posterior is None else posterior.model, data))
    everything = {rv.name: values for rv, values in view.observed.items()}
    observed = _chosen(everything, var_names)
    count = _count(draws, sum(values.size for values in everything.values()))
    rng, method = np.random.default_rng(random_seed), "prior"
    given: dict[str, Array] = {}
    if group == "posterior" and view.model.free_RVs:
        given, method = _posterior_draws(view, posterior if trace is None else trace, count, rng)
    replicated = simulate(view.model, [view.model[name] for name in observed], given, count, rng)
    values = {
        name: evaluate(seen, replicated[name].reshape(-1, *seen.shape), chosen)
        for name, seen in observed.items()
    }
    table = pd.concat(
        {name: tail_probabilities(found) for name, found in values.items()}, names=["variable", "statistic"]
    )
    groups = {
        f"{group}_predictive": {name: x[None] for name, x in replicated.items()},
        "observed_data": observed,
    }
    coords, dims = coords_and_dims_for_inferencedata(view.model)
    tree = from_dict(groups, coords=coords, dims=dims, sample_dims=["chain", "draw"])
    series = np.array([part[1:] for found in values.values() for part in found.values()])
    return PredictiveCheck(*_decide(table), table, tree, series, f"{group}_predictive", method)


def _posterior_draws(
    view: ModelView, source: Posterior | Trace | None, count: int, rng: np.random.Generator
) -> tuple[dict[str, Array], str]:
    """Draws of the variables that the data depend on, and how they were made.

    Without a ``source`` they are the reference's or, failing that, the sampler's.
    """
    model, method = view.model, "the given trace"
    if source is None:
        try:
            source = reference(model, random_seed=rng)
        except NotConjugateError:
            from bayes_ppl.sampling.sample import sample  # The sampler takes seconds to import.

            source, method = sample(model, random_seed=rng), "sampling"
    if isinstance(source, Posterior):
        method = source.method
        source = {name: x[None] for name, x in source.draw_values(count, rng).items()}
    needed = [rv for rv in model.free_RVs if any(rv in view.parents[x] for x in model.observed_RVs)]
    pooled = {name: np.concatenate(x) for name, x in model_draws(model, source, needed).items()}
    thinned = {name: x[np.linspace(0, len(x) - 1, count).round().astype(int)] for name, x in pooled.items()}
    return thinned, method


def _chosen(observed: Mapping[str, Array], var_names: str | Sequence[str] | None) -> dict[str, Array]:
    names = chosen_names(var_names or None, list(observed), kind="observed variable")
    chosen = {name: observed[name] for name in names if not np.isnan(observed[name]).all()}
    if not chosen:
        raise InputError("The model has no observed data to compare its predictions with.")
    return chosen


def _count(draws: int | None, size: int) -> int:
    if draws is None:
        draws = int(np.clip(USUAL_VALUES // size, FEWEST_DRAWS, USUAL_DRAWS))
    if not isinstance(draws, int | np.integer) or draws < FEWEST_DRAWS:
        raise InputError(f"Tail probabilities need draws of at least {FEWEST_DRAWS}, got {draws!r}.")
    if draws * size > MOST_VALUES:
        raise InputError(
            f"{draws:,} data sets of {size:,} values exceed the limit of {MOST_VALUES:,} values. "
            "Check a random subset of the rows with data=."
        )
    return draws


def _decide(table: pd.DataFrame) -> tuple[Verdict, str]:
    flagged = table[table["verdict"] == "disagree"]
    if flagged.empty:
        return "agree", "No statistic of the data lies far out in its predictive distribution."
    listed = "; ".join(
        f"{statistic}({variable}) is {row.observed:.6g} against about {row.predicted:.6g}"
        for (variable, statistic), row in flagged.iterrows()
    )
    opening = f"Under {FLAGGED_UNDER:.1%} of the simulated data sets are as extreme as the data"
    return "disagree", f"{opening}: {listed}."
