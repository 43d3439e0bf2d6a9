"""PyMC's log density of ``LKJCholeskyCov``, without the subtraction that loses a small sd."""

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Sqrt
from pytensor.tensor.subtensor import IncSubtensor

from bayes_ppl.graph.nodes import op_of, operands, scalar_op


def with_stable_variances(logp: Variable, rv: Variable, packed: Variable) -> Variable:
    """Sum each row's squares on its own.

    PyMC takes differences of one cumulative sum, so an sd below 1e-8 of an earlier one is zero, and its log
    density +inf.
    """
    size = operands(rv)[1]
    rows = pt.repeat(pt.arange(size), pt.arange(1, size + 1))
    variances = (pt.eq(rows, pt.arange(size)[:, None]) * packed**2).sum(axis=1)
    squares = [operands(x)[0] for x in ancestors([logp], [packed]) if isinstance(scalar_op(x), Sqrt)]
    found = [x for x in squares if isinstance(op_of(x), IncSubtensor)]
    return graph_replace(logp, {x: x.type.filter_variable(variances) for x in found})
