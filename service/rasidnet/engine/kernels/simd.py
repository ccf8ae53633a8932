"""SIMD primitives. A vector holds one signal's values on 32 rows in float64, or on 64 rows in float32.

In Python a vector is a NumPy array. In a kernel it is an LLVM vector, which compiles to the CPU's own
register width. Every operation is exact or correctly rounded in each lane, and reductions follow a fixed
tree, so results do not depend on the CPU.

A scalar operand is rounded to the vector's precision, as NumPy does with a Python float.

Each primitive has a NumPy definition, followed by a function that emits the equivalent LLVM instructions.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, overload, register_jitable, register_model, type_callable

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.jit import INLINE_OPTIONS

VECTOR_WIDTH = 32  # in float64; a float32 vector has the same size in bytes
SUBVECTOR_WIDTH = 8  # a quarter of the lanes: several running sums of this width fit in registers

SimdVector = Any  # a vector, or for the elementwise primitives a single float
type Index = int | tuple[int, ...]


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, dtype: Any = types.float64) -> None:
        """`width` is the lane count in float64."""
        self.width, self.dtype = width * 64 // dtype.bitwidth, dtype
        super().__init__(f"lanes({self.width}, {dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.width))


def _emit_shuffle(builder: Any, vector: Any, indices: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), list(indices))
    return builder.shuffle_vector(vector, vector, mask)


def _emit_fold(builder: Any, lanes: Any, width: int) -> Any:
    while (half := lanes.type.count // 2) >= width:
        low, high = (
            _emit_shuffle(builder, lanes, range(half)),
            _emit_shuffle(builder, lanes, range(half, 2 * half)),
        )
        lanes = builder.fadd(low, high)
    return lanes


def _broadcast_operand(context: Any, builder: Any, value: Any, operand_type: Any, target_type: Any) -> Any:
    if isinstance(operand_type, _Vector):
        return value
    if not isinstance(target_type, _Vector):
        return context.cast(builder, value, operand_type, types.float64)
    value = context.cast(builder, value, operand_type, target_type.dtype)
    one_lane = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, ir.IntType(32)(0))
    return _emit_shuffle(builder, one_lane, [0] * target_type.width)


def _emit_address(
    context: Any, builder: Any, signature: Any, args: Any, width: int, stride: int = VECTOR_WIDTH
) -> Any:
    """`width` and `stride` count float64 lanes, whatever the array's type."""
    array_type, index_type = signature.args[:2]
    index = cgutils.unpack_tuple(builder, args[1]) if isinstance(index_type, types.BaseTuple) else [args[1]]
    array = context.make_array(array_type)(context, builder, args[0])
    shape = cgutils.unpack_tuple(builder, array.shape)
    row = index[0]
    for size, position in zip(shape[1:-1], index[1:], strict=True):
        row = builder.add(builder.mul(row, size), position)
    first = builder.gep(array.data, [builder.mul(row, row.type(_Vector(stride, array_type.dtype).width))])
    return builder.bitcast(first, context.get_value_type(_Vector(width, array_type.dtype)).as_pointer())


def _get_result_type(*operand_types: Any) -> Any:
    return next(
        (operand_type for operand_type in operand_types if isinstance(operand_type, _Vector)), types.float64
    )


def _register_intrinsic(function: Any, infer_type: Callable[..., Any]) -> Callable[[Any], None]:
    def register_emitter(emit: Any) -> None:
        type_callable(function)(lambda context: infer_type)
        lower_builtin(function, types.VarArg(types.Any))(emit)

    return register_emitter


def _lower_elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Lift `emit(builder, *values)` to any mixture of vectors and scalars."""

    def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(
            builder, *(_broadcast_operand(context, builder, *pair, signature.return_type) for pair in pairs)
        )

    return lower_call


def _register_operator(function: Any, instruction: str) -> None:
    def infer_type(a: Any, b: Any) -> Any:
        return _get_result_type(a, b) if isinstance(_get_result_type(a, b), _Vector) else None

    type_callable(function)(lambda context: infer_type)
    lower_call = _lower_elementwise(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for pair in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(function, *pair)(lower_call)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


def load(array: FloatArray, index: Index) -> SimdVector:
    """Load the vector at `index` of a contiguous array whose last axis is one vector long."""
    return array[index].copy()


@_register_intrinsic(load, lambda array, index: _Vector(VECTOR_WIDTH, array.dtype))
def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_emit_address(context, builder, signature, args, VECTOR_WIDTH), align=8)


def load_subvector(array: FloatArray, index: Index, part: int) -> SimdVector:
    """Load quarter number `part` of the vector at `index`."""
    return array[index].reshape(4, -1)[part].copy()


@_register_intrinsic(load_subvector, lambda array, index, part: _Vector(SUBVECTOR_WIDTH, array.dtype))
def _emit_load_subvector(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(
        builder.gep(_emit_address(context, builder, signature, args, SUBVECTOR_WIDTH), [args[2]]), align=8
    )


def store(array: FloatArray, index: Index, lanes: SimdVector) -> None:
    array[index] = lanes


@_register_intrinsic(store, lambda array, index, lanes: types.none)
def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _emit_address(context, builder, signature, args, VECTOR_WIDTH), align=8)
    return context.get_dummy_value()


def accumulate_folded(array: FloatArray, index: int, lanes: SimdVector) -> None:
    """Fold `lanes` to one subvector and add it to subvector number `index` of `array`, to save stores."""
    a, b, c, d = lanes.reshape(4, -1)
    array.reshape(-1, len(a))[index] += (a + c) + (b + d)


@_register_intrinsic(accumulate_folded, lambda array, index, lanes: types.none)
def _emit_accumulate_folded(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _emit_address(context, builder, signature, args, SUBVECTOR_WIDTH, stride=SUBVECTOR_WIDTH)
    builder.store(
        builder.fadd(builder.load(address, align=8), _emit_fold(builder, args[2], args[2].type.count // 4)),
        address,
        align=8,
    )
    return context.get_dummy_value()


def broadcast(value: float) -> SimdVector:
    return np.full(VECTOR_WIDTH, value)


def broadcast_subvector(value: float) -> SimdVector:
    return np.full(SUBVECTOR_WIDTH, value)


_register_intrinsic(broadcast, lambda value: _Vector(VECTOR_WIDTH))(
    _lower_elementwise(lambda builder, value: value)
)
_register_intrinsic(broadcast_subvector, lambda value: _Vector(SUBVECTOR_WIDTH))(
    _lower_elementwise(lambda builder, value: value)
)


def broadcast_like(array: FloatArray, value: float) -> SimdVector:
    """Return a vector of `value` with the precision of `array`."""
    return np.full(VECTOR_WIDTH * 8 // array.itemsize, value, array.dtype)


@_register_intrinsic(broadcast_like, lambda array, value: _Vector(VECTOR_WIDTH, array.dtype))
def _emit_broadcast_like(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _broadcast_operand(context, builder, args[1], signature.args[1], signature.return_type)


def reduce_sum(lanes: SimdVector) -> float:
    """The sum across lanes, by adding the upper half to the lower until one is left."""
    while len(lanes) > 1:
        half = len(lanes) // 2
        lanes = lanes[:half] + lanes[half:]
    return np.float64(lanes[0])


@_register_intrinsic(reduce_sum, lambda lanes: types.float64)
def _emit_reduce_sum(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    total = builder.extract_element(_emit_fold(builder, args[0], 1), ir.IntType(32)(0))
    return context.cast(builder, total, signature.args[0].dtype, types.float64)


def select_if_less(a: SimdVector, b: SimdVector, then: SimdVector, otherwise: SimdVector) -> SimdVector:
    selected: SimdVector = np.where(a < b, then, otherwise)
    return selected[()]


@_register_intrinsic(select_if_less, lambda a, b, then, otherwise: _get_result_type(a, b, then, otherwise))
@_lower_elementwise
def _emit_select_if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _is_single(value: Any) -> bool:
    return isinstance(value.type, ir.VectorType) and isinstance(value.type.element, ir.FloatType)


def _emit_bit_operation(builder: Any, value: Any, instruction: str, operand: int) -> Any:
    integer = ir.IntType(32 if _is_single(value) else 64)
    if isinstance(value.type, ir.VectorType):
        integer = ir.VectorType(integer, value.type.count)
    bits = getattr(builder, instruction)(builder.bitcast(value, integer), integer(operand))
    return builder.bitcast(bits, value.type)


# By whether the type is float32: the mantissa's length m, and the bit pattern of 2ᵐ.
_FLOAT_FORMATS = {False: (52, 0x433 << 52), True: (23, 0x96 << 23)}


def low_bits_as_exponent(x: SimdVector) -> SimdVector:
    """Return the float whose exponent field is the lowest bits of `x`."""
    x = np.asarray(x)
    mantissa_length, _ = _FLOAT_FORMATS[x.dtype == np.float32]
    return (x.view(f"u{x.itemsize}") << mantissa_length).view(x.dtype)


@_register_intrinsic(low_bits_as_exponent, lambda x: _get_result_type(x))
@_lower_elementwise
def _emit_low_bits_as_exponent(builder: Any, x: Any) -> Any:
    return _emit_bit_operation(builder, x, "shl", _FLOAT_FORMATS[_is_single(x)][0])


def exponent_as_low_bits(x: SimdVector) -> SimdVector:
    """Return the exponent field of a positive `x`, plus 2⁵² in float64 or 2²³ in float32."""
    x = np.asarray(x)
    mantissa_length, offset_bits = _FLOAT_FORMATS[x.dtype == np.float32]
    return (x.view(f"u{x.itemsize}") >> mantissa_length | offset_bits).view(x.dtype)


@_register_intrinsic(exponent_as_low_bits, lambda x: _get_result_type(x))
@_lower_elementwise
def _emit_exponent_as_low_bits(builder: Any, x: Any) -> Any:
    mantissa_length, offset_bits = _FLOAT_FORMATS[_is_single(x)]
    return _emit_bit_operation(
        builder, _emit_bit_operation(builder, x, "lshr", mantissa_length), "or_", offset_bits
    )


def dispatch_by_precision(
    single: Callable[[SimdVector], SimdVector], double: Callable[[SimdVector], SimdVector]
) -> Callable[[SimdVector], SimdVector]:
    """Return an inlined function that calls `single` on float32 vectors and `double` on anything else."""

    def call_implementation(x: SimdVector) -> SimdVector:
        return single(x) if getattr(x, "dtype", None) == np.float32 else double(x)

    @overload(call_implementation, jit_options=INLINE_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
    def select_implementation(x: Any) -> Any:
        return single if isinstance(x, _Vector) and x.dtype == types.float32 else double

    return call_implementation


@register_jitable  # type: ignore[untyped-decorator]
def allocate_aligned(count: int) -> FloatArray:
    """Zeros of shape (count, VECTOR_WIDTH), aligned to a cache line to avoid split loads."""
    memory = np.zeros(count * VECTOR_WIDTH + SUBVECTOR_WIDTH)
    offset = (SUBVECTOR_WIDTH - np.int64(memory.ctypes.data) // 8 % SUBVECTOR_WIDTH) % SUBVECTOR_WIDTH
    return memory[offset : offset + count * VECTOR_WIDTH].reshape(count, VECTOR_WIDTH)
