"""Reading the Deterministics that are affine in variables whose posterior is known."""

from collections.abc import Collection
from dataclasses import dataclass

from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model.view import ModelView, Obstacle
from bayes_ppl.posterior.blocks.equations import linear_terms
from bayes_ppl.posterior.blocks.records import LinearTerm


@dataclass(frozen=True, eq=False)
class Affine:
    """A Deterministic as a sum of terms, flattened."""

    shape: tuple[int, ...]
    terms: tuple[LinearTerm, ...]


def read_affine(
    view: ModelView, deterministic: Variable, linear: Collection[str], given: Collection[str]
) -> Affine | None:
    """The Deterministic if it is affine in the ``linear`` variables once the ``given`` ones are known."""
    sources = view.random_in([deterministic])
    if not sources or any(source.name not in (*linear, *given) for source in sources):
        return None
    held = [source for source in sources if source.name in linear]
    form = view.forms.read(deterministic)
    try:
        terms = [
            part for term in form.ravel().terms for part in linear_terms(view, deterministic, term, held, ())
        ]
    except Obstacle:
        return None
    return Affine(form.shape, tuple(terms))
