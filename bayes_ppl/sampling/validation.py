"""Naming the cause when a model's data or starting point make sampling impossible."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pymc as pm
from pymc.exceptions import SamplingError

from bayes_ppl.errors import InputError
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.model.data.limits import read_limits
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.reduction.likelihoods import original_witness


def check_outcomes(model: pm.Model) -> None:
    """Refuse a ``pm.Data`` that its variable cannot take: PyMC would truncate 0.9 to 0 without a word."""
    if not model.data_vars:
        return
    graph, outcomes = StaticEvaluator(), {repr(rv.name) for rv in model.observed_RVs}
    for limit in read_limits(model):
        if limit.purpose in outcomes and (fault := limit.faults(graph)):
            bad, reason = fault
            value = np.broadcast_to(graph.value(limit.expression), bad.shape)[bad][0]
            raise InputError(
                f"The value {value:g} at position {np.argwhere(np.atleast_1d(bad))[0].tolist()} of "
                f"{limit.data[0].name!r} is not possible for {limit.purpose}: {reason}."
            )


@contextmanager
def explained_failure(model: pm.Model, parameters: Parameters | None) -> Iterator[None]:
    """nutpie reports only that every start failed; say which variable is to blame."""
    try:
        yield
    except (RuntimeError, SamplingError) as error:
        if parameters is None:
            raise
        points = parameters.probes()
        for rv in model.basic_RVs:
            if not np.isfinite(original_witness(model, rv, StaticEvaluator())(points)[:, 0]).any():
                raise InputError(
                    f"Sampling cannot start: {rv.name!r} has no finite log density near the initial point. "
                    "Look for values outside its support, NaN in the data or invalid parameters, "
                    "or pass initvals=."
                ) from error
        raise
