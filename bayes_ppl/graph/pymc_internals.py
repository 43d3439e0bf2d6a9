"""All that we use of PyMC beyond its documented interface, so that an upgrade breaks only this file.

``tests/graph/test_pymc_internals.py`` pins the behaviour of each name.
"""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.backends.arviz import find_constants, find_observations
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import create_partial_observed_rv, support_point
from pymc.distributions.transforms import _default_transform
from pymc.initial_point import convert_str_to_rv_dict, make_initial_point_expression
from pymc.logprob.transforms import Transform
from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
from pytensor.graph.basic import Variable

from bayes_ppl.arviz_conventions import label_text

__all__ = [
    "CheckParameterValue",
    "coords_and_dims_for_inferencedata",
    "create_partial_observed_rv",
    "default_transform",
    "distribution_name",
    "find_constants",
    "find_observations",
    "initial_point_expressions",
    "interval_ends",
    "is_custom",
    "local_check_parameter_to_ninf_switch",
    "support_point",
]


def distribution_name(variable: Variable) -> str:
    """The distribution as PyMC prints it."""
    op = variable.owner.op
    return getattr(op, "_print_name", (type(op).__name__,))[0]


def is_custom(variable: Variable) -> bool:
    """Whether this is a ``CustomDist``."""
    return bool(variable.owner) and isinstance(variable.owner.op, CustomDistRV | CustomSymbolicDistRV)


def default_transform(rv: Variable) -> Transform | None:
    """The transform that PyMC gives this distribution unless told otherwise."""
    return _default_transform(rv.owner.op, rv)


def interval_ends(transform: Transform | None, rv: Variable) -> list[Variable | None] | None:
    """The lower and upper end of an interval transform, each None if open; None for any other transform."""
    if not isinstance(transform, pm.logprob.transforms.IntervalTransform):
        return None
    return [None if end is None else pt.as_tensor(end) for end in transform.args_fn(*rv.owner.inputs)]


def initial_point_expressions(model: pm.Model, initvals: Mapping | None = None) -> list[Variable]:
    """Where PyMC starts each free variable, before jitter and on the unconstrained scale."""
    return make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values | convert_str_to_rv_dict(model, initvals or {}),
        return_transformed=True,
    )


def coords_and_dims_for_inferencedata(model: pm.Model) -> tuple[dict, dict]:
    """The labels of each dim and the dims of each variable, as in a trace of PyMC's.

    A label of a MultiIndex becomes text, such as ``"a, 1"``, because netCDF cannot hold a tuple.
    """
    coords = {}
    for dim, labels in model.coords.items():
        if labels is not None:
            is_nested = len(labels) and isinstance(labels[0], tuple)
            coords[dim] = np.array(list(map(label_text, labels)) if is_nested else labels)
    return coords, {name: list(dims) for name, dims in model.named_vars_to_dims.items()}
