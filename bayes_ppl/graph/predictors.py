"""Finding the linear predictor of a likelihood: the one expression through which Normal effects reach it."""

from collections.abc import Collection

from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort, walk
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.variable import TensorVariable

from bayes_ppl.graph.forms import Forms
from bayes_ppl.graph.nodes import is_tensor, op_of, upstream_values, value_inputs


def find_predictor(
    forms: Forms, logp: Variable, normals: Collection[Variable]
) -> tuple[Variable, list[Variable]] | None:
    """The expression with a value for each row of ``logp`` that is linear in the most ``normals``.

    Returns it with those of the ``normals`` that reach ``logp`` in no other way.
    """
    graph, parts = forms.graph, set(upstream_values([logp]))
    candidates = [x for node in toposort([logp]) for x in node.outputs if x in parts]
    best, most = None, 0
    for candidate in reversed(candidates):
        if not (is_tensor(candidate) and candidate.ndim == logp.ndim and candidate.dtype == "float64"):
            continue
        held = graph.sources(candidate).intersection(normals)
        if sum(map(graph.size, held)) <= most or graph.shape(candidate) != graph.shape(logp):
            continue
        # A residual is linear too, but holds the outcome, which only this density's evaluator knows.
        if any(type(x) is TensorVariable and x.owner is None for x in upstream_values([candidate])):
            continue
        around = walk([logp], lambda x, skipped=candidate: [] if x is skipped else value_inputs(x))
        linear = _linear_in(forms, candidate, held - (set(around) - {candidate}))
        if (size := sum(map(graph.size, linear))) > most:
            best, most = (candidate, linear), size
    return best


def _linear_in(forms: Forms, expression: Variable, variables: frozenset[Variable]) -> list[Variable]:
    """Those of the variables in which an expression is jointly linear. Of a product, the larger one stays."""
    graph, kept = forms.graph, set(variables)
    for term in forms.read(expression).terms if kept else ():
        # A running sum of a variable is an unknown of its own in a form, but linear all the same.
        unknowns = [
            x.owner.inputs[0] if isinstance(op_of(x := power.unknown), CumOp) else x for power in term.powers
        ]
        for unknown, power in zip(unknowns, term.powers, strict=True):
            if unknown not in variables or power.exponent != 1:
                kept -= graph.sources(unknown)
        factors = sorted(kept.intersection(unknowns), key=lambda x: (graph.size(x), x.name))
        kept -= set(factors[:-1])
    return sorted(kept, key=lambda x: x.name)
