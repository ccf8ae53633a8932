import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rasidnet.engine import linalg

few_examples = settings(derandomize=True, deadline=None, max_examples=25)


@numba.njit
def call_compiled_gram(columns, indices, out):
    linalg.add_gram(columns, len(columns), indices, out)


def make_positive_definite(n, seed):
    a = np.random.default_rng(seed).normal(size=(n + 5, n))
    matrix = linalg.square(n)
    matrix[:, :n] = a.T @ a
    return matrix, a.T @ a


@few_examples
@given(st.integers(1, 70), st.integers(1, 3), st.integers(5, 400))
def test_least_squares_agrees_with_lapack(columns, targets, spare_rows):
    rng = np.random.default_rng(columns)
    design = rng.normal(size=(columns + spare_rows, columns))
    target_values = rng.normal(size=(len(design), targets))
    expected = np.linalg.lstsq(design, target_values)[0].T
    np.testing.assert_allclose(linalg.least_squares(design, target_values), expected, atol=1e-8)


def test_least_squares_accepts_repeated_and_empty_columns():
    x = np.linspace(-1, 1, 50)
    design = np.column_stack((x, x, np.zeros(50), np.ones(50)))
    weights = linalg.least_squares(design, (3 * x + 1)[:, None])
    np.testing.assert_allclose(design @ weights[0], 3 * x + 1, atol=1e-9)


def test_least_squares_of_overflow_is_nan():
    with np.errstate(all="ignore"):
        assert np.isnan(linalg.least_squares(np.full((4, 2), 1e200), np.ones((4, 1)))).all()


@pytest.mark.parametrize("n", [1, 5, 32, 33, 70])
def test_cholesky_agrees_with_lapack(n):
    matrix, unpadded = make_positive_definite(n, n)
    factor, ridge = linalg.square(n), np.linspace(0.1, 1, n)
    assert linalg.cholesky(matrix, ridge, factor)
    expected = np.linalg.cholesky(unpadded + np.diag(ridge)).T
    np.testing.assert_allclose(np.triu(factor[:, :n]), expected, atol=1e-10)


def test_cholesky_rejects_an_indefinite_matrix():
    matrix = linalg.square(2)
    matrix[:, :2] = [[1, 2], [2, 1]]
    assert not linalg.cholesky(matrix, np.zeros(2), linalg.square(2))


@pytest.mark.parametrize("n", [2, 9, 40])
def test_sweep_inverts_matrix_and_is_reversible(n):
    matrix, unpadded = make_positive_definite(n, n)
    for k in range(n):
        linalg.sweep(matrix, k)
    np.testing.assert_allclose(-matrix[:, :n], np.linalg.inv(unpadded), atol=1e-10)
    linalg.sweep(matrix, 0)
    np.testing.assert_allclose(-matrix[1:, 1:n], np.linalg.inv(unpadded[1:, 1:]), atol=1e-10)
    for k in range(1, n):
        linalg.sweep(matrix, k)
    np.testing.assert_allclose(matrix[:, :n], unpadded, atol=1e-9)


@pytest.mark.parametrize("n", [1, 4, 7, 13])
def test_compiled_gram_matrix_is_bit_identical_to_numpy_definition(n):
    columns, indices = np.random.default_rng(n).normal(size=(3, n, 32)), np.arange(n)
    compiled, interpreted = linalg.square(n), linalg.square(n)
    call_compiled_gram(columns, indices, compiled)
    linalg.add_gram(columns, 3, indices, interpreted)
    assert compiled.tobytes() == interpreted.tobytes()
    expected = np.einsum("tiw,tjw->ij", columns, columns)
    np.testing.assert_allclose(np.triu(compiled[:, :n]), np.triu(expected))
