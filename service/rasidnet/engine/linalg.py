"""Cholesky factorisation, the sweep operator and least squares, with one summation order on every CPU.

A matrix has shape (n, n rounded up to VECTOR_WIDTH), as `square` allocates it, so its rows load as vectors.
"""

import math

import numpy as np
from numba.extending import register_jitable

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.gram import TILES_PER_BATCH, add_gram
from rasidnet.engine.kernels.jit import as_int64, jit_callable, jit_kernel
from rasidnet.engine.kernels.simd import VECTOR_WIDTH, allocate_aligned, load, store
from rasidnet.engine.kernels.tiled_data import split_into_tiles

__all__ = [
    "TILES_PER_BATCH",
    "add_gram",
    "cholesky",
    "eliminate",
    "least_squares",
    "solve",
    "square",
    "sweep",
]


@register_jitable  # type: ignore[untyped-decorator]
def square(n: int) -> FloatArray:
    """Allocate a zero matrix of order `n`, with padded rows."""
    block_count = (n + VECTOR_WIDTH - 1) // VECTOR_WIDTH
    return allocate_aligned(n * block_count).reshape(n, block_count * VECTOR_WIDTH)  # type: ignore[no-any-return]


@jit_callable
def cholesky(matrix: FloatArray, ridge: FloatArray, factor: FloatArray) -> bool:
    """Factorise `matrix` + diag(`ridge`) as UᵀU, reading and writing upper triangles only.

    Args:
        matrix: A symmetric matrix, of which the leading `len(ridge)` rows and columns are used.
        ridge: The values to add to the diagonal.
        factor: Receives U. It has the shape of `matrix`.

    Returns:
        Whether the sum is positive definite. If not, `factor` is incomplete.
    """
    block_count = matrix.shape[1] // VECTOR_WIDTH
    matrix_blocks = matrix.reshape(len(matrix), block_count, VECTOR_WIDTH)
    factor_blocks = factor.reshape(len(matrix), block_count, VECTOR_WIDTH)
    for i in range(len(ridge)):
        scale = 0.0
        for block in range(i // VECTOR_WIDTH, block_count):
            row = load(matrix_blocks, (i, block))
            for k in range(i):
                row = row - load(factor_blocks, (k, block)) * factor[np.uint64(k), np.uint64(i)]
            if block == i // VECTOR_WIDTH:
                store(factor_blocks, (i, block), row)
                pivot = factor[i, i] + ridge[i]
                if not 0.0 < pivot < math.inf:
                    return False
                scale = 1.0 / math.sqrt(pivot)
            store(factor_blocks, (i, block), row * scale)
        factor[i, i] = 1.0 / scale
    return True


@jit_callable
def solve(factor: FloatArray, b: FloatArray) -> None:
    """Overwrite `b` with the solution x of UᵀU x = b, where U is the `factor` from `cholesky`."""
    n = len(b)
    for i in range(n):
        b[i] = value = b[i] / factor[i, i]
        for j in range(i + 1, n):
            b[np.uint64(j)] -= factor[np.uint64(i), np.uint64(j)] * value
    for i in range(n - 1, -1, -1):
        b[i] = value = b[i] / factor[i, i]
        for j in range(i):
            b[np.uint64(j)] -= factor[np.uint64(j), np.uint64(i)] * value


@jit_callable
def sweep(matrix: FloatArray, k: int) -> None:
    """Apply the sweep operator (Goodnight, 1979) to pivot `k` of the symmetric `matrix`, in place.

    A second sweep reverts the first. Sweeping every pivot of A turns [[A, B], [Bᵀ, C]] into
    [[−A⁻¹, A⁻¹B], [BᵀA⁻¹, C − BᵀA⁻¹B]].
    """
    eliminate(matrix, k, as_int64(0))
    inverse = 1.0 / matrix[k, k]
    for i in range(len(matrix)):
        matrix[i, k] = matrix[k, i] = matrix[k, i] * abs(inverse)
    matrix[k, k] = -inverse


@jit_callable
def eliminate(matrix: FloatArray, k: int, first: int) -> None:
    """Eliminate variable `k` from the symmetric block `matrix[first:, first:]`. Row `k` is unchanged."""
    rows = matrix.reshape(len(matrix), matrix.shape[1] // VECTOR_WIDTH, VECTOR_WIDTH)
    inverse = 1.0 / matrix[k, k]
    for i in range(first, len(matrix)):
        if i != k:
            multiplier = matrix[k, i] * inverse
            for block in range(first // VECTOR_WIDTH, rows.shape[1]):
                store(rows, (i, block), load(rows, (i, block)) - load(rows, (k, block)) * multiplier)


@jit_kernel
def _solve_normal_equations(columns: FloatArray, ridge: FloatArray, out: FloatArray) -> bool:
    n, column_indices = len(ridge), np.arange(columns.shape[1])
    gram, factor = square(len(column_indices)), square(len(column_indices))
    for first in range(0, len(columns), TILES_PER_BATCH):
        add_gram(columns[first:], min(TILES_PER_BATCH, len(columns) - first), column_indices, gram)
    for i in range(n):
        ridge[i] = ridge[i] * gram[i, i] if gram[i, i] else 1.0
    if not cholesky(gram, ridge, factor):
        return False
    for target in range(len(out)):
        for i in range(n):
            out[target, i] = gram[i, n + target]
        solve(factor, out[target])
    return True


def least_squares(design: FloatArray, targets: FloatArray, ridge: float = 1e-12) -> FloatArray:
    """Solve a linear least-squares problem.

    Args:
        design: Shape (rows, columns). Columns may be collinear.
        targets: Shape (rows, targets).
        ridge: The fraction of each diagonal entry of the normal equations that is added to it.

    Returns:
        The coefficients, of shape (targets, columns); NaN on overflow.
    """
    columns = split_into_tiles(np.hstack((design, targets)))
    columns[-1, :, (len(design) - 1) % VECTOR_WIDTH + 1 :] = 0.0
    out = np.full((targets.shape[1], design.shape[1]), np.nan)
    _solve_normal_equations(columns, np.full(design.shape[1], ridge), out)
    return out
