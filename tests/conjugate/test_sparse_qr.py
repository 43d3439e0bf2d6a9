"""The sparse factorisation and all that is read from it, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayes_ppl.conjugate.least_squares import CompressedRows
from bayes_ppl.conjugate.linear import LinearFit
from bayes_ppl.conjugate.sparse_qr import Elimination, ScaledMatrix
from bayes_ppl.errors import NotConjugateError

#: From a generator and a size, the columns that each row touches.
PATTERNS = {
    "groups": lambda rng, n: rng.integers(n // 3, size=(2 * n, 1)) * 3 + np.arange(3),
    "band": lambda rng, n: np.arange(n - 3)[:, None] + np.arange(4),
    "ring": lambda rng, n: (np.arange(n)[:, None] + np.arange(2)) % n,
    "nested": lambda rng, n: np.c_[(k := np.arange(n - n // 5)) + n // 5, k % (n // 5)],
    "tree": lambda rng, n: np.c_[np.arange(1, n), np.arange(n - 1) // 2],
    "crossed": lambda rng, n: rng.integers(n // 2, size=(4 * n, 2)) + np.array([0, n // 2]),
    "random": lambda rng, n: rng.integers(n, size=(n, 3)),
    "dense": lambda rng, n: np.tile(np.arange(n), (3 * n, 1)),
}


def random_matrix(rng, columns, size):
    shape = len(columns), size + 1
    row, values = np.arange(len(columns))[:, None], rng.normal(size=columns.shape)
    return ScaledMatrix.of(shape, row, columns, values, rng.integers(3, size=columns.shape))


def dense(matrix, scales):
    whole = np.zeros((scales.shape[1], *matrix.shape))
    np.add.at(whole, (slice(None), matrix.row, matrix.column), matrix.value * scales[matrix.scale].T)
    return whole


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("n", "shared", "batch"), [(6, 0, 1), (30, 2, 5), (150, 1, 1), (150, 45, 2)])
def test_every_quantity_matches_dense_algebra(pattern, n, shared, batch):
    rng, size = np.random.default_rng(n), n + shared
    own = rng.permutation(n)[PATTERNS[pattern](rng, n)]
    data = random_matrix(rng, np.c_[own, np.tile(np.arange(n, size + 1), (len(own), 1))], size)
    priors = ScaledMatrix.of((size, size + 1), np.arange(size), np.arange(size), 1, 1)
    matrix, scales = (
        ScaledMatrix.stack([data, priors], size + 1),
        np.r_[[[1] * batch], rng.gamma(5, 0.2, (2, batch))],
    )
    fit = LinearFit(Elimination(matrix, np.array([size])), scales)

    whole = dense(matrix, scales)
    a, b = whole[..., :-1], whole[..., -1]
    covariance = np.linalg.inv(a.mT @ a)
    mean = -np.matvec(covariance, np.vecmat(b, a))
    assert_allclose(fit.mean[:-1].T, mean, atol=1e-9)
    assert_allclose(fit.squares, ((np.matvec(a, mean) + b) ** 2).sum(axis=-1), atol=1e-9)
    assert_allclose(fit.log_volume, np.linalg.slogdet(2 * np.pi * covariance).logabsdet / 2)
    point = rng.normal(size=size)
    assert_allclose(fit.distance(point), (np.matvec(a, point - mean) ** 2).sum(axis=-1))
    for rows in (matrix, random_matrix(rng, rng.integers(size, size=(12, 9)), size)):
        c = dense(rows, scales)[..., :-1]
        expected = c @ covariance @ c.mT
        assert_allclose(fit.variances(rows, scales).T, np.diagonal(expected, 0, 1, 2), rtol=1e-8)
    assert_allclose(fit.covariances(rows, scales, 3)[:, 1], expected[:, 3:6, 3:6], atol=1e-9)
    white = a @ fit.deviation(rng, 400)[:-1].transpose(2, 0, 1)
    assert_allclose((white**2).sum(axis=1).mean(axis=-1), size, atol=4 * np.sqrt(size / 200))


@pytest.mark.parametrize("pattern", ["groups", "band", "ring", "nested", "tree"])
def test_the_factor_grows_linearly(pattern):
    rng, n = np.random.default_rng(0), 30_000
    own = rng.permutation(n)[PATTERNS[pattern](rng, n)]
    matrix = random_matrix(rng, np.c_[own, np.tile([n, n + 1], (len(own), 1))], n + 1)
    assert Elimination(matrix, np.array([n + 1])).width < 7 * n


def test_two_large_crossed_groupings_are_refused():
    rng, n = np.random.default_rng(0), 200_000
    with pytest.raises(NotConjugateError, match="crossed"):
        Elimination(random_matrix(rng, PATTERNS["crossed"](rng, n), n), np.array([n]))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_compressed_rows_keep_every_product_of_columns(pattern):
    rng, n = np.random.default_rng(1), 30
    columns = 3 + PATTERNS[pattern](rng, n)
    values, shared = rng.normal(size=columns.shape), rng.normal([50, 0], size=(len(columns), 2))
    weights, rows = (
        rng.uniform(1, 2, len(columns)),
        np.c_[np.ones(len(columns)), shared, np.zeros((len(columns), n))],
    )
    np.add.at(rows, (np.arange(len(rows))[:, None], columns), values)
    first, second = (
        CompressedRows.of(
            n + 3,
            len(shared[k]),
            weights[k],
            zip([np.array([1]), np.array([2]), *columns[k].T], [*shared[k].T, *values[k].T], strict=True),
        )
        for k in (slice(10), slice(10, None))
    )
    total = (first + second).anonymised()
    factor = dense(total.matrix, np.ones((1, 1)))[0] + np.outer(total.weights, total.origin)
    assert len(factor) <= n + 3 and total.origin[1] not in shared
    assert_allclose(factor.T @ factor, rows.T * weights**2 @ rows, atol=1e-7)


@pytest.mark.parametrize(("rows", "size"), [(12, 1), (400, 4), (60, 30)])
def test_a_small_dense_matrix_needs_no_compiled_loop(rows, size, monkeypatch):
    for module in ("sparse_qr", "linear"):
        monkeypatch.setattr(f"bayes_ppl.conjugate.{module}.run", lambda kernel, _: pytest.fail(str(kernel)))
    rng = np.random.default_rng(0)
    matrix = random_matrix(rng, np.tile(np.arange(size + 1), (rows, 1)), size)
    scales = np.r_[np.ones((1, 50)), rng.gamma(5, 0.2, (2, 50))]
    fit, a = LinearFit(Elimination(matrix, np.array([size])), scales), dense(matrix, scales)[..., :-1]
    assert_allclose(fit.variances(matrix, scales).T, np.vecdot(a, np.linalg.pinv(a).mT))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_independence_is_what_a_regression_on_the_other_columns_leaves(pattern):
    rng, n, scales = np.random.default_rng(2), 30, np.ones((3, 1))
    priors = ScaledMatrix.of((n, n + 1), np.arange(n), np.arange(n), 1)
    data = random_matrix(rng, rng.permutation(n)[PATTERNS[pattern](rng, n)], n)
    matrix = ScaledMatrix.stack([data, priors], n + 1)
    [whole] = dense(matrix, scales)
    a, lengths = whole[:, :-1], np.linalg.norm(whole, axis=0)
    left = [np.linalg.lstsq(np.delete(a, j, axis=1), a[:, j])[1][0] for j in range(n)]
    fit = LinearFit(Elimination(matrix, np.array([n])), scales)
    assert_allclose(fit.independence(lengths), np.sqrt(left) / lengths[:-1])
