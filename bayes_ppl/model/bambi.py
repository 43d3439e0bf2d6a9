"""A Bambi model as a PyMC model that answers in Bambi's terms. Bambi itself is never imported."""

import sys
from typing import Any, Protocol, TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
from xarray import DataTree

from bayes_ppl.graph.nodes import op_of, upstream
from bayes_ppl.model.data.copies import copy_model

#: Bambi's name for the dim of the rows.
ROWS = "__obs__"
#: The attribute, and its value, by which Bambi marks its traces.
MARK = ("modeling_interface", "bambi")
# The labels of this dim name the variables that Bambi's traces lack. A dim survives every copy of a model.
_HIDDEN = "__hidden_by_bambi__"
CENTRED, OFFSET = "_centered", "_offset"

_declarations: WeakKeyDictionary[pm.Model, Any] = WeakKeyDictionary()


class BambiModel(Protocol):
    """What is used of a ``bambi.Model`` to read it."""

    built: bool
    backend: Any

    def build(self) -> None: ...


def is_bambi(model: object) -> TypeGuard[BambiModel]:
    """Whether this is a ``bambi.Model``."""
    return "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model)


def in_pymc(declaration: BambiModel) -> pm.Model:
    """A copy of Bambi's graph, in which each name means what it does in Bambi's traces.

    Bambi samples the intercept at the mean of the predictors, and then reports it at zero under the same
    name. Here the first is renamed, and the second is a Deterministic.
    """
    if not declaration.built:
        declaration.build()
    model = copy_model(declaration.backend.model)
    hidden = [x.name for x in model.free_RVs if x.name.endswith(OFFSET) and x.name[: -len(OFFSET)] in model]
    for name, part in declaration.backend.distributional_components.items():
        # The likelihood's parameters have a value for each row, and are left to predictions.
        per_row = model.named_vars.pop(part.component.alias or name)
        model.deterministics.remove(per_row)
        model.named_vars_to_dims.pop(per_row.name, None)
        if part.design_matrix_without_intercept is not None:
            hidden.append(_uncentre(model, part.component, part.design_matrix_without_intercept.mean(axis=0)))
    model.add_coord(_HIDDEN, ["", *hidden])
    _declarations[model] = declaration
    return model


def _uncentre(model: pm.Model, component: Any, means: np.ndarray) -> str:
    """Add the intercept at zero, and return the new name of the centred one."""
    name = component.intercept_term.alias or component.intercept_term.name
    centred, dims = model.named_vars.pop(name), model.named_vars_to_dims.pop(name, None)
    value = model.rvs_to_values[centred]
    centred.name, value.name = name + CENTRED, value.name.replace(name, name + CENTRED, 1)
    model.add_named_variable(centred, dims)
    intercept, start = centred, 0
    for term in component.common_terms.values():
        slopes, count = model[term.alias or term.name], 1 if term.data.ndim == 1 else term.data.shape[1]
        own, start = means[start : start + count].astype(float), start + count
        intercept -= own.item() * slopes if slopes.ndim == centred.ndim else pm.math.dot(own, slopes)
    pm.Deterministic(name, intercept, model=model, dims=dims)
    return centred.name


def is_from_bambi(model: pm.Model) -> bool:
    """Whether ``in_pymc`` made this model, or one of which it is a copy."""
    return _HIDDEN in model.coords


def declaration_of(model: pm.Model) -> Any:
    """The ``bambi.Model`` from which ``in_pymc`` made this very model, or None."""
    return _declarations.get(model)


def hidden_names(model: pm.Model) -> list[str]:
    """The free variables that Bambi's traces lack; none for a model that is not from Bambi."""
    return list(model.coords.get(_HIDDEN, ()))[1:]


def in_bambi_terms(trace: DataTree, model: pm.Model) -> DataTree:
    """The trace, changed in place to hold what Bambi's would, if the model is from Bambi."""
    for group in trace.children.values() if is_from_bambi(model) else ():
        group.attrs[MARK[0]] = MARK[1]
        if str(group.name).removeprefix("warmup_") in ("posterior", "prior"):
            for name in set(hidden_names(model)).intersection(group.data_vars):
                del group[name]
    return trace


def has_centred_predictors(model: pm.Model) -> bool:
    """Whether Bambi's own graph holds a design matrix whose columns it has centred."""
    arrays = [getattr(x, "data", None) for x in upstream(model.observed_RVs) if op_of(x) is None]
    matrices = [x for x in arrays if isinstance(x, np.ndarray) and x.ndim == 2]
    return any(
        len(x) == len(model.coords[ROWS]) and np.all(abs(x.mean(axis=0)) <= 1e-6 * x.std(axis=0))
        for x in matrices
    )
