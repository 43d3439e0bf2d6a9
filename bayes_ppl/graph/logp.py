"""PyMC's own log density of a variable, as an expression."""

from collections.abc import Sequence
from functools import lru_cache

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable, clone_get_equiv
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Exp, GammaLn, Pow, Sigmoid
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import random_generator_type

from bayes_ppl.arrays import Array
from bayes_ppl.graph.lkj import with_stable_variances
from bayes_ppl.graph.lookup import as_lookup, looked_up_logp
from bayes_ppl.graph.nodes import distribution_name, parameters, scalar_op, upstream_values
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.graph.support import is_stock


def logp_expression(model: pm.Model, rv: Variable, value: Variable) -> Variable:
    """The log density of each element of ``rv`` at ``value``, given the model's other variables."""
    if isinstance(rv.owner.op, pm.Categorical.rv_type) and (lookup := as_lookup(parameters(rv)[0])):
        return looked_up_logp(*lookup, value)
    if is_stock(rv) and isinstance(rv.owner.op, RandomVariable) and not any(rv.owner.op.ndims_params):
        return family_logp(rv.owner.op, value, *parameters(rv))
    if is_stock(rv):
        return pm.logp(rv, value, warn_rvs=False)
    # To derive a logp, as for Censored, PyMC copies every random variable in sight; so hide the parents.
    others = set(model.basic_RVs) - {rv}
    stand_ins = {x: x.type() for x in ancestors([rv], blockers=others) if x in others}
    point = rv.type()
    logp = pm.logp(graph_replace(rv, stand_ins), point, warn_rvs=False)
    if distribution_name(rv) == "_lkjcholeskycov":
        logp = with_stable_variances(logp, rv, point)
    return graph_replace(logp, {point: value} | {new: old for old, new in stand_ins.items()}, strict=False)


def family_logp(family: RandomVariable, value: Variable, *params: Variable | float) -> Variable:
    """PyMC's log density of a distribution with these parameters, in PyTensor's order."""
    given = [pt.as_tensor(x) for x in (value, *params)]
    stand_ins, logp = _template(family, *(x.type for x in given))
    memo = dict(zip(stand_ins, given, strict=True))
    return clone_get_equiv(stand_ins, [logp], copy_orphans=False, memo=memo)[logp]


@lru_cache(maxsize=256)
def _template(op: RandomVariable, *types: pt.TensorType) -> tuple[list[Variable], Variable]:
    """A value and parameters of some types, and their logp, which is quicker to copy than to build."""
    value, *params = stand_ins = [kind() for kind in types]
    return stand_ins, pm.logp(
        op.make_node(random_generator_type(), None, *params).outputs[1], value, warn_rvs=False
    )


def log_gammas(expressions: Sequence[Variable]) -> list[Variable]:
    """The log-gammas in some expressions. They cancel, so they and not the result set its rounding error."""
    return [x for x in upstream_values(expressions) if isinstance(scalar_op(x), GammaLn)]


def overflow_tests(graph: StaticEvaluator, model: pm.Model, unknowns: Sequence[Variable]) -> list[Variable]:
    """For each exponential of the unknowns, whether it has left the range that floats can work with."""
    tests = []
    for x in ancestors([*model.basic_RVs, *model.potentials]):
        op = scalar_op(x)
        if isinstance(op, Exp | Pow | Sigmoid) and set() < graph.sources(x) <= set(unknowns):
            # A power of a number that is zero or negative fails for a reason of its own.
            is_due = x.owner.inputs[0] > 0 if isinstance(op, Pow) else x >= 0
            tests.append(is_due & ((x < 1e-150) | (x > (1 - 1e-15 if isinstance(op, Sigmoid) else 1e150))))
    return tests


def without_rows(logp: Variable, rv: Variable, gaps: Array) -> Variable:
    """The log density of ``rv`` by row, with zero for each row that has a gap."""
    return pt.switch(gaps.any(axis=tuple(range(-rv.owner.op.ndim_supp, 0))), 0.0, logp)
