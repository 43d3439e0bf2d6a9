"""Naming the cause when a model's data or starting point make sampling impossible."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pymc as pm
from pymc.exceptions import SamplingError

from bayes_ppl.errors import InputError
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.reduction.likelihoods import original_witness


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
