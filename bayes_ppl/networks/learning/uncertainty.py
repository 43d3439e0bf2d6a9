"""How sure a learned network is of its answers: posterior draws and credible intervals."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.errors import InputError
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import Case, whole_number
from bayes_ppl.networks.learning.counts import Learned
from bayes_ppl.networks.learning.draws import draw_answers
from bayes_ppl.networks.queries import log_evidence, with_observed

_ENOUGH_EFFECTIVE_DRAWS = 100


def posterior_draws(
    engine: Engine,
    learned: Learned,
    cases: list[Case],
    targets: tuple[str, ...],
    draws: int,
    chains: int,
    seed: Seed,
) -> xr.DataTree:
    """Draws of the targets' joint distribution in one case; given two, of the first less the second."""
    values = _draws(engine, learned, cases, targets, draws, chains, seed)
    # A slash would be read as the path to another group.
    names = [str(name).replace("/", "_") for name in targets]
    dims = ["state"] if len(names) == 1 else [f"{name}_state" for name in names]
    coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
    for dim, target in zip(dims, targets, strict=True):
        states = engine.nodes[target].states
        # netCDF holds labels of one plain type.
        is_plain = {type(state) for state in states} in ({str}, {int}, {float}, {bool})
        coords[dim] = list(states if is_plain else map(str, states))
    name = "_".join(names)
    shaped = values.reshape([len(labels) for labels in coords.values()])
    posterior = xr.Dataset(
        {f"{name}_" if name in coords else name: (list(coords), shaped)},
        coords,
        {"method": "Gibbs sampling of gaps and tables" if learned.n_incomplete else "independent draws"},
    )
    return xr.DataTree.from_dict({"posterior": posterior})


def marginal_intervals(
    engine: Engine, learned: Learned, case: Case, interval: Interval, draws: int, seed: Seed
) -> pd.DataFrame:
    """The posterior mean and credible interval of every marginal probability."""
    from arviz_stats.base import array_stats

    values = with_observed(engine, case, _draws(engine, learned, [case], (), draws, 1, seed)[0])
    bounds = getattr(array_stats, interval.kind)(values, interval.prob, axis=0)
    columns = {"mean": values.mean(axis=0), "lower": bounds[:, 0], "upper": bounds[:, 1]}
    return pd.DataFrame(columns, engine.all_states.view())


def _draws(
    engine: Engine,
    learned: Learned,
    cases: list[Case],
    targets: tuple[str, ...],
    draws: int,
    chains: int,
    seed: Seed,
) -> Array:
    draws, chains = whole_number("draws", draws), whole_number("chains", chains)
    if not learned.has_posterior:
        raise InputError("Maximum likelihood gives no posterior. Fit with a pseudo_count or a prior.")
    for case in cases:
        log_evidence(engine, case)  # Raises if the mean tables, and so all draws, rule the case out.
    generators = np.random.default_rng(seed).spawn(chains)
    by_chain = (draw_answers(engine, learned, cases, targets, draws, rng) for rng in generators)
    values = np.stack([first - sum(second) for first, *second in by_chain])
    if learned.n_incomplete:
        _warn_if_unmixed(values)
    return values


def _warn_if_unmixed(values: Array) -> None:
    from arviz_stats.base import array_stats

    varying = values[..., np.ptp(values, axis=(0, 1)) > 1e-12]
    least = array_stats.ess(varying, chain_axis=0, draw_axis=1).min() if varying.size else np.inf
    if least < _ENOUGH_EFFECTIVE_DRAWS:
        warnings.warn(
            f"The draws of the gaps and tables are worth only {least:.0f} independent ones, too few to "
            "trust an interval. Ask for more draws.",
            RuntimeWarning,
            stacklevel=6,  # The caller of query_posterior or effect.
        )
