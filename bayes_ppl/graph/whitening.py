"""The matrix that turns an MvNormal into independent standard Normals, as an expression of its covariance."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.linalg import Cholesky, MatrixInverse
from pytensor.tensor.math import Dot

from bayes_ppl.arrays import Array
from bayes_ppl.graph.nodes import core_op, op_of, operands


def inverted(matrix: Variable) -> Variable | None:
    """The matrix of which this one is the inverse, as a precision is of a covariance."""
    matrix = _unexpanded(matrix)
    return operands(matrix)[0] if isinstance(core_op(matrix), MatrixInverse) else None


def factorised(root: Variable) -> Variable | None:
    """The matrix of which this one is the lower Cholesky factor."""
    return operands(root)[0] if isinstance(op := core_op(root), Cholesky) and op.lower else None


def whitening(covariance: Variable) -> Variable:
    """The lower triangular W, of positive diagonal, with ``W.T @ W == inv(covariance)``; NaN if none exists.

    PyMC turns ``chol=`` and ``tau=`` into a covariance. Going back to them saves half the digits.
    """
    if (precision := inverted(covariance)) is not None:
        return Whitening("precision")(precision)
    covariance = _unexpanded(covariance)
    if isinstance(core_op(covariance), Dot):
        root, other = operands(covariance)
        is_transpose = isinstance(op_of(other), DimShuffle) and op_of(other).is_matrix_transpose
        if is_transpose and operands(other)[0] is root:
            return Whitening("root")(root)
    return Whitening("covariance")(covariance)


def _unexpanded(matrix: Variable) -> Variable:
    while isinstance(op := op_of(matrix), DimShuffle) and op.is_left_expand_dims:
        matrix = operands(matrix)[0]
    return matrix


class Whitening(Op):
    """See ``whitening``. PyTensor's own operations would loop over a batch of matrices in Python."""

    __props__ = ("given",)

    def __init__(self, given: str) -> None:
        self.given = given

    def make_node(self, matrix: Variable) -> Apply:
        *batch, size, _ = matrix.type.shape
        return Apply(self, [matrix], [pt.tensor(dtype="float64", shape=(*batch, size, size))])

    def infer_shape(self, node: Apply, shapes: Sequence[Sequence[Variable]]) -> list[tuple[Variable, ...]]:
        return [(*shapes[0][:-1], shapes[0][-2])]

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: list[list[Array]]) -> None:
        outputs[0][0] = self.whiten(np.asarray(inputs[0], float))

    def whiten(self, matrix: Array) -> Array:
        """The same on numbers. A batch that fails is halved, until the matrices at fault are found."""
        try:
            if self.given == "precision":
                return np.linalg.cholesky(matrix[..., ::-1, ::-1]).mT[..., ::-1, ::-1]
            upper = np.linalg.qr(matrix.mT, "r") if self.given == "root" else np.linalg.cholesky(matrix).mT
            # Inverting the upper triangle exchanges no rows, and so keeps the zeros exact.
            return np.linalg.inv(upper).mT * np.sign(np.diagonal(upper, 0, -2, -1))[..., None]
        except np.linalg.LinAlgError:
            if matrix.ndim == 2:
                return np.full((len(matrix), len(matrix)), np.nan)
            if len(matrix) == 1:
                return self.whiten(matrix[0])[None]
            return np.concatenate([self.whiten(half) for half in np.array_split(matrix, 2)])
