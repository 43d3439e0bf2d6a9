"""Matching a trace from Bambi to a model: its intercept is not centred, and it lacks the offsets."""

import numpy as np
import pymc as pm
from xarray import DataArray

from bayes_ppl.errors import InputError
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.vectorized import VectorizedFunction
from bayes_ppl.model import bambi
from bayes_ppl.sampling.draws import Trace, align, read_draws


def read_draws_for(model: pm.Model, trace: Trace) -> dict[str, DataArray]:
    """As ``read_draws``, with the free variables that Bambi leaves out worked out from the others."""
    draws = read_draws(trace)
    if bambi.ROWS not in model.coords:
        return draws
    attrs = getattr(trace.get("posterior"), "attrs", getattr(trace, "attrs", {}))
    is_marked = attrs.get(bambi.MARK[0]) == bambi.MARK[1]
    lacking = [rv.name for rv in model.free_RVs if rv.name not in draws]
    if not bambi.is_from_bambi(model):
        if is_marked and bambi.has_centred_predictors(model):
            raise InputError(
                "The trace is Bambi's, and reports the intercept where the predictors are zero, but Bambi's "
                "PyMC model holds it at their means. Pass the bambi.Model itself, not its backend.model."
            )
        absent = [x.name for x in model.deterministics if x.name not in draws]
        if absent and "inference_library" not in attrs and bambi.has_centred_predictors(model):
            raise InputError(
                "These draws may be Bambi's, whose intercept is not that of Bambi's PyMC model. If so, pass "
                f"the bambi.Model itself; if they are of this PyMC model, include {absent} in them."
            )
    elif not is_marked and "inference_library" in attrs and any(x.endswith(bambi.CENTRED) for x in lacking):
        raise InputError(
            "The trace was not made by Bambi, so its intercept may be the centred one of Bambi's PyMC model. "
            "Pass that model, backend.model, in place of the bambi.Model."
        )
    graph, deterministics = StaticEvaluator(), {x.name: x for x in model.deterministics}
    for name in lacking:
        kept = deterministics.get(name.removesuffix(bambi.OFFSET).removesuffix(bambi.CENTRED))
        others = [] if kept is None else [x for x in graph.sources(kept) if x.name != name]
        if kept is None or any(x.name not in draws for x in (kept, *others)):
            continue
        reported, *known = (
            align(draws[x.name], graph.shape(x), model.named_vars_to_dims.get(x.name, ()), model.coords)
            for x in (kept, *others)
        )
        values, *inputs = (x.to_numpy().reshape(-1, *x.shape[2:]) for x in (reported, *known))
        # The reported variable is affine in the missing one, element by element, so two points fix it.
        function = VectorizedFunction(graph, [model[name], *others], [kept])
        [at_zero], [at_one] = (function(np.full(values.shape, point), *inputs) for point in (0.0, 1.0))
        slope = 1 if name.endswith(bambi.CENTRED) else at_one - at_zero
        draws[name] = reported.copy(data=((values - at_zero) / slope).reshape(reported.shape)).rename(name)
    return draws
