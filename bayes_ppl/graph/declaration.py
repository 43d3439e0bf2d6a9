"""Hashes of what a model declares, which do not depend on the rows in its ``pm.Data``."""

import re
from collections.abc import Sequence
from hashlib import sha256

import numpy as np
import pymc as pm
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Add, Cast, Mul
from pytensor.tensor.shape import SpecifyShape

from bayes_ppl.arrays import Array
from bayes_ppl.graph.nodes import before_cast, inputs_first, op_of, operands, scalar_op
from bayes_ppl.graph.pymc_internals import interval_ends
from bayes_ppl.graph.row_wise import operands_but_size

# PyMC puts these into graphs by itself, and differently in different releases.
_STOCK_NUMBERS = (0, 0.5, 1, 2, np.inf)


def digest(*arrays: Array) -> str:
    """A hash of the shapes and values."""
    hashed = sha256()
    for array in arrays:
        hashed.update(str(np.shape(array)).encode())
        hashed.update(np.ascontiguousarray(array, "<f8"))
    return hashed.hexdigest()


def likelihood_arrays(model: pm.Model) -> list[Array]:
    """The plain arrays on which the observed variables' parameters depend."""
    inputs = [x for rv in model.observed_RVs for x in operands(rv)]
    constants = (x.data for x in ancestors(inputs, blockers=model.free_RVs) if isinstance(x, Constant))
    return [x for x in constants if isinstance(x, np.ndarray)]


def hash_declaration(model: pm.Model, term: Variable) -> tuple[str, list[str]]:
    """For one variable or potential: a hash of all its operations and constants, and one of each constant."""
    others = [x for x in model.basic_RVs if x is not term]
    roots = [term]
    if term in model.observed_RVs:
        roots.append(before_cast(model.rvs_to_values[term]))
    elif term in model.free_RVs:
        roots += [x for x in interval_ends(model.rvs_to_transforms[term], term) or () if x is not None]
    if type(op_of(term)).__name__.startswith("CustomDist"):  # Its density may be a Python function.
        roots.append(pm.logp(term, term.type(), warn_rvs=False))
    constants: set[str] = set()
    return _hash(roots, {x: x.name for x in others}, constants), sorted(constants)


def _hash(roots: Sequence[Variable], known: dict[Variable, str], constants: set[str]) -> str:
    for root in roots:
        for x in inputs_first(root, operands_but_size, known):
            op, parts = op_of(x), [known[operand] for operand in operands_but_size(x)]
            if op is None:
                known[x] = _leaf(x, constants)
                continue
            if _changes_nothing(x):
                known[x] = parts[0]
                continue
            if isinstance(scalar_op(x), Add | Mul):
                parts.sort()
            if isinstance(core := getattr(op, "core_op", op), HasInnerGraph):
                inner = {value: f"input {position}" for position, value in enumerate(core.inner_inputs)}
                parts.append(_hash(core.inner_outputs, inner, constants))
            name = re.sub(r"0x[0-9a-f]+", "", str(op))  # Without any address in memory.
            known[x] = sha256(f"{name} {x.index} {parts}".encode()).hexdigest()
    return sha256(str([known[root] for root in roots]).encode()).hexdigest()


def _changes_nothing(x: Variable) -> bool:
    """Casts come and go with the type of the placeholder rows, but one that truncates a result matters."""
    if isinstance(scalar_op(x), Cast):
        [source] = operands(x)
        return op_of(source) is None or x.dtype.startswith("float") or not source.dtype.startswith("float")
    return isinstance(op_of(x), ViewOp | SpecifyShape)


def _leaf(x: Variable, constants: set[str]) -> str:
    if not isinstance(x, Constant):
        return x.name or ""
    if hasattr(x.data, "toarray"):
        matrix = x.data.tocoo()
        return digest(matrix.row, matrix.col, matrix.data)
    if not isinstance(x.data, np.ndarray | np.generic):
        return str(x.data)
    # Another machine may round a computed constant, such as np.log(3), differently in its last bits.
    fraction, exponent = np.frexp(np.asarray(x.data, float))
    rounded = np.ldexp(np.round(fraction * 2**44), exponent - 44)
    if rounded.size > 1 or not np.isin(abs(rounded), _STOCK_NUMBERS).all():
        constants.add(digest(np.squeeze(rounded)))
    return digest(rounded)
