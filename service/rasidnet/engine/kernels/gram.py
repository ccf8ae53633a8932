"""The Gram matrix CᵀC of tiled columns, with fused multiply-add and one summation order on every CPU.

Each entry is summed in four interleaved partial sums, which are then added as (s₀ + s₁) + (s₂ + s₃). Columns
in float32 have eight partial sums, and sᵢ + sᵢ₊₄ is first formed in float64. A block of 3 × 4 entries keeps
its 12 partial-sum vectors and 4 operands in the 16 registers of AVX2.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.jit import jit_callable
from rasidnet.engine.kernels.simd import VECTOR_WIDTH

TILES_PER_BATCH = 8  # the 7 columns of a block then take 14 kB, which stays in the L1 cache
_BLOCK_ROWS, _BLOCK_COLUMNS, _PARTIAL_SUMS = 3, 4, 4


def _add_block(
    columns: FloatArray, tile_count: int, indices: IntArray, out: FloatArray, row: int, column: int
) -> None:
    """Add the block of CᵀC at (`row`, `column`) to `out`. Past the end, the last index repeats."""
    left = indices[row : row + _BLOCK_ROWS]
    right = indices[np.minimum(column + np.arange(_BLOCK_COLUMNS), len(indices) - 1)]
    vectors = columns[:tile_count].transpose(1, 0, 2)
    lane_count = _PARTIAL_SUMS * 8 // columns.itemsize
    a, b = (vectors[part].reshape(len(part), -1, lane_count) for part in (left, right))
    sums: Any = np.zeros((len(left), len(right), lane_count), columns.dtype)
    for step in range(a.shape[1]):
        sums = _fused_multiply_add(a[:, None, step], b[None, :, step], sums)
    sums = sums.astype(np.float64)
    if lane_count > _PARTIAL_SUMS:
        sums = sums[..., :_PARTIAL_SUMS] + sums[..., _PARTIAL_SUMS:]
    totals = (sums[..., 0] + sums[..., 1]) + (sums[..., 2] + sums[..., 3])
    out[row : row + len(left), column : column + _BLOCK_COLUMNS] += totals


def _compute_fma(a: float, b: float, c: float) -> float:
    try:
        return math.fma(a, b, c)
    except OverflowError, ValueError:  # the instruction returns infinity or NaN
        return a * b + c


def _fused_multiply_add(a: FloatArray, b: FloatArray, c: FloatArray) -> Any:
    if c.dtype != np.float32:
        return np.frompyfunc(_compute_fma, 3, 1)(a, b, c)
    # The product is exact in float64. Rounding the sum to odd prevents double rounding (Boldo and Melquiond).
    product = a.astype(np.float64) * b
    total = product + c
    rounded_c = total - product
    error = (product - (total - rounded_c)) + (c - rounded_c)
    is_even_and_inexact = (total.view(np.int64) & 1 == 0) & (np.abs(error) > 0.0)
    return np.where(is_even_and_inexact, np.nextafter(total, np.copysign(np.inf, error)), total).astype(
        c.dtype
    )


type_callable(_add_block)(lambda context: lambda columns, tile_count, indices, out, row, column: types.none)


@lower_builtin(_add_block, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _emit_add_block(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    columns, indices, out = (
        context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 2, 3)
    )
    tile_count, row, column = args[1], args[4], args[5]
    dtype, integer = signature.args[0].dtype, row.type
    lane_count, width = (count * 64 // dtype.bitwidth for count in (_PARTIAL_SUMS, VECTOR_WIDTH))
    vector = ir.VectorType(context.get_value_type(dtype), lane_count)
    sum_vector = ir.VectorType(ir.DoubleType(), _PARTIAL_SUMS)
    fma = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fma.v{lane_count}f{dtype.bitwidth}"
    )

    def get_column_pointer(position: Any) -> Any:
        last = builder.sub(indices.nitems, integer(1))
        clamped = builder.select(builder.icmp_signed("<", position, last), position, last)
        index = builder.load(builder.gep(indices.data, [clamped]))
        return builder.gep(columns.data, [builder.mul(index, integer(width))])

    def get_vector_pointer(pointer: Any, offset: Any) -> Any:
        return builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())

    def load_partial_sums(pointer: Any) -> Any:
        lanes = builder.load(pointer)
        if lane_count == _PARTIAL_SUMS:
            return lanes
        lanes = builder.fpext(lanes, ir.VectorType(ir.DoubleType(), lane_count))
        return add_shuffled(lanes, lanes, [0, 1, 2, 3], [4, 5, 6, 7])

    def add_shuffled(a: Any, b: Any, *masks: list[int]) -> Any:
        mask_type = ir.VectorType(ir.IntType(32), _PARTIAL_SUMS)
        return builder.fadd(*(builder.shuffle_vector(a, b, mask_type(mask)) for mask in masks))

    left = [get_column_pointer(builder.add(row, integer(i))) for i in range(_BLOCK_ROWS)]
    right = [get_column_pointer(builder.add(column, integer(j))) for j in range(_BLOCK_COLUMNS)]
    sums = [[cgutils.alloca_once(builder, vector, zfill=True) for _ in right] for _ in left]
    tile_size = builder.mul(builder.extract_value(columns.shape, 1), integer(width))
    with cgutils.for_range(builder, tile_count) as loop:
        for lane in range(0, width, lane_count):
            offset = builder.add(builder.mul(loop.index, tile_size), integer(lane))
            a = [builder.load(get_vector_pointer(pointer, offset), align=8) for pointer in left]
            for j, pointer in enumerate(right):
                b = builder.load(get_vector_pointer(pointer, offset), align=8)
                for i in range(_BLOCK_ROWS):
                    builder.store(builder.call(fma, [a[i], b, builder.load(sums[i][j])]), sums[i][j])
    for i in range(_BLOCK_ROWS):
        out_row = builder.add(row, integer(i))
        with builder.if_then(builder.icmp_signed("<", out_row, indices.nitems), likely=True):
            s = [load_partial_sums(pointer) for pointer in sums[i]]
            pairs = [add_shuffled(s[j], s[j + 1], [0, 4, 2, 6], [1, 5, 3, 7]) for j in (0, 2)]
            totals = add_shuffled(pairs[0], pairs[1], [0, 1, 4, 5], [2, 3, 6, 7])
            offset = builder.add(builder.mul(out_row, builder.extract_value(out.shape, 1)), column)
            pointer = builder.bitcast(builder.gep(out.data, [offset]), sum_vector.as_pointer())
            builder.store(builder.fadd(builder.load(pointer, align=8), totals), pointer, align=8)
    return context.get_dummy_value()


@jit_callable
def add_gram(columns: FloatArray, tile_count: int, column_indices: IntArray, out: FloatArray) -> None:
    """Add CᵀC to the upper triangle of `out`. Other entries of `out` receive unspecified values.

    Args:
        columns: Shape (tiles, columns, lanes), in either precision.
        tile_count: The number of leading tiles that form the rows of C.
        column_indices: The columns that form C.
        out: A matrix from `linalg.square`.
    """
    for column in range(0, len(column_indices), _BLOCK_COLUMNS):
        for row in range(0, min(column + _BLOCK_COLUMNS, len(column_indices)), _BLOCK_ROWS):
            _add_block(columns, tile_count, column_indices, out, row, column)
