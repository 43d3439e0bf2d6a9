"""Predictions for a Bambi model, which builds its own design matrices from a raw table."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_ppl.arrays import Array, require_memory
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.graph.nodes import upstream
from bayes_ppl.model.bambi import OFFSET, ROWS
from bayes_ppl.model.simulation import simulate
from bayes_ppl.posterior.prediction.groups import warn_of_unseen
from bayes_ppl.tables import Table, as_frame, cell_error


def predict(
    declaration: Any, model: pm.Model, table: Table, drawn: xr.Dataset, noise: bool, rng: np.random.Generator
) -> xr.DataTree:
    """The likelihood's parameters and, with ``noise``, the outcome. ``drawn`` has one chain."""
    frame = as_frame(table)
    if frame.empty:
        raise InputError("The table has no rows to predict.")
    components = declaration.conditional_parameters.values()
    terms = [x for component in components for x in component.terms.values()]
    for name in sorted({name for x in terms for name in x.term.var_names}.intersection(declaration.data)):
        if name not in frame:
            raise InputError(
                f"The table lacks {name!r}, which predictions need. {unknown_name('column', name, frame)}"
            )
        if frame[name].isna().any():
            raise cell_error(frame, name, frame[name].isna().to_numpy(), "is not allowed in a predictor")
    # To read the trials of p(successes, trials), Bambi evaluates the whole response.
    if response := re.fullmatch(r"(?:p|prop|proportion)\((\w+), .*\)", declaration.response_term.term.name):
        frame = frame.assign(**{response[1]: 0})
    require_memory(drawn.sizes["draw"], {"the predictions": (2 * len(frame),)})
    effects: dict[str, list[str]] = {}
    for term in (x for component in components for x in component.group_specific_terms.values()):
        effects.setdefault(term.name.split("|")[1], []).append(term.alias or term.name)
    # A factor such as a:b is no column. Bambi refuses its unseen groups.
    effects = {factor: names for factor, names in effects.items() if factor in frame}
    unseen = pd.DataFrame(
        {x: frame[x].astype(object).where(~frame[x].isin(declaration.data[x])).to_numpy() for x in effects},
        range(len(frame)),
    )
    fresh = {
        (factor, label): _from_prior(model, effects[factor], drawn, rng)
        for factor in effects
        for label in unseen[factor].dropna().unique()
    }
    parts = []
    sets = unseen.groupby(list(effects), dropna=False).ngroup() if fresh else pd.Series(0, unseen.index)
    for rows in sets.groupby(sets).indices.values():
        # Bambi sees each unseen group as a known one, all of whose kind have the new group's effects.
        labels = unseen.iloc[rows[0]].dropna()
        part = frame.iloc[rows].assign(**{x: declaration.data[x].dropna().iloc[0] for x in labels.index})
        own = {k: drawn[k].copy(data=v) for key in labels.items() for k, v in fresh[key].items()}
        parts.append(_by_bambi(declaration, part, drawn.assign(own), noise, rng).assign_coords({ROWS: rows}))
    predictions = (
        xr.concat(parts, ROWS).sortby(ROWS).assign_coords({ROWS: frame.index.to_flat_index().to_numpy()})
    )
    for factor in effects:
        if labels := [label for other, label in fresh if other == factor]:
            warn_of_unseen(labels, repr(factor))
    predictions.attrs = {"unseen_groups": [str(label) for _, label in fresh]} if fresh else {}
    return xr.DataTree.from_dict({"predictions": predictions})


def _from_prior(
    model: pm.Model, names: list[str], drawn: xr.Dataset, rng: np.random.Generator
) -> Mapping[Hashable, Array]:
    """New draws of some effects, given their hyperparameters."""
    own = {*names, *(name + OFFSET for name in names)}
    wanted = [model[name] for name in names]
    given = {
        x.name: drawn[x.name].to_numpy()[0]
        for x in upstream(wanted)
        if x in model.free_RVs and x.name not in own
    }
    return {k: x[None] for k, x in simulate(model, wanted, given, drawn.sizes["draw"], rng).items()}


def _by_bambi(
    declaration: Any, frame: pd.DataFrame, drawn: xr.Dataset, noise: bool, rng: np.random.Generator
) -> xr.Dataset:
    tree = xr.DataTree.from_dict({"posterior": drawn})
    kind = "response" if noise else "response_params"
    try:
        declaration.predict(tree, kind, frame.reset_index(drop=True), random_seed=int(rng.integers(2**30)))
    except KeyError as error:
        raise InputError(f"The table lacks {error}, which predictions need.") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"Bambi cannot predict from this table: {error}") from error
    found = [tree[group].to_dataset() for group in ("posterior", "posterior_predictive") if group in tree]
    return xr.Dataset({name: x for group in found for name, x in group.data_vars.items() if ROWS in x.dims})
