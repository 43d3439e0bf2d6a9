"""A model's Deterministics: their values for given draws, and their form where it is affine."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph

from bayes_ppl.arrays import Array
from bayes_ppl.reading.equations import linear_terms
from bayes_ppl.reading.evaluation import compile_graph
from bayes_ppl.reading.records import LinearTerm
from bayes_ppl.reading.variables import Obstacle, Variables


@dataclass(frozen=True, eq=False)
class Affine:
    """A Deterministic as a sum of terms, flattened."""

    shape: tuple[int, ...]
    terms: tuple[LinearTerm, ...]


def read_affine(
    variables: Variables, deterministic: Variable, linear: Collection[str], given: Collection[str]
) -> Affine | None:
    """The Deterministic if it is affine in the ``linear`` variables once the ``given`` ones are known."""
    sources = variables.random_in([deterministic])
    if not sources or any(source.name not in (*linear, *given) for source in sources):
        return None
    held = [source for source in sources if source.name in linear]
    form = variables.forms.read(deterministic)
    try:
        terms = [
            part
            for term in form.ravel().terms
            for part in linear_terms(variables, deterministic, term, held, ())
        ]
    except Obstacle:
        return None
    return Affine(form.shape, tuple(terms))


def compute_deterministics(variables: Variables, draws: Mapping[str, Array], n: int) -> dict[str, Array]:
    """The model's Deterministics for ``n`` draws of each free variable."""
    model, graph = variables.model, variables.graph
    if not model.deterministics:
        return {}
    batched = {x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in model.free_RVs}
    observed = {x: x.type() for x in variables.observed}
    outputs = vectorize_graph(list(model.deterministics), batched | observed)
    evaluate = compile_graph([*batched.values(), *observed.values()], outputs, graph.value)
    values = evaluate(*(draws[x.name] for x in batched), *variables.observed.values())
    return {
        x.name: np.broadcast_to(value, (n, *value.shape[value.ndim - x.ndim :])).copy()
        for x, value in zip(model.deterministics, map(np.asarray, values), strict=True)
    }
