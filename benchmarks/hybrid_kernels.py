"""The speed of the Gram kernel beside BLAS.

Both routines multiply a batch of 256 rows, and n² × 256 operations are counted for each. The peak is the best
rate of BLAS's general product on large float64 matrices.

Run: python -m benchmarks.hybrid_kernels
"""

import time

import numba
import numpy as np
from scipy.linalg import blas
from threadpoolctl import threadpool_limits

from benchmarks.trials import print_header, print_row
from rasidnet.engine import linalg
from rasidnet.engine.kernels.simd import VECTOR_WIDTH, allocate_aligned

ROWS = linalg.TILES_PER_BATCH * VECTOR_WIDTH


@numba.njit
def call_gram(columns, indices, out):
    linalg.add_gram(columns, len(columns), indices, out)


def measure_rate(operation_count: int, repeats: int, function, *arguments) -> float:
    """Return the best rate in GFLOP/s."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        durations.append(time.perf_counter() - start)
    return operation_count / min(durations) / 1e9


def measure_gram_kernel() -> None:
    rng = np.random.default_rng(0)
    matrix = np.asfortranarray(rng.random((512, 512)))
    peak = measure_rate(2 * 512**3, 30, blas.dgemm, 1.0, matrix, matrix)
    print(f"Peak: {peak:.1f} GFLOP/s")
    print_header("columns", "Gram kernel, fraction of peak", "dsyrk", "Gram kernel in float32")
    for n in 32, 100, 300:
        columns = allocate_aligned(linalg.TILES_PER_BATCH * n).reshape(-1, n, VECTOR_WIDTH)
        columns[:] = rng.random(columns.shape)
        own = measure_rate(n * n * ROWS, 200, call_gram, columns, np.arange(n), linalg.square(n))
        peer = measure_rate(n * n * ROWS, 200, blas.dsyrk, 1.0, np.asfortranarray(rng.random((n, ROWS))))
        single_columns = columns.view(np.float32)  # twice as many rows
        single_columns[:] = rng.random(single_columns.shape)
        single = measure_rate(
            2 * n * n * ROWS, 200, call_gram, single_columns, np.arange(n), linalg.square(n)
        )
        print_row(n, own / peak, peer / peak, single / peak)


if __name__ == "__main__":
    threadpool_limits(1)
    measure_gram_kernel()
