"""Forward and backward passes of a network over rows, one tile at a time.

The passes are generic: weights, rows and buffers are either all float64 or all float32.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.jit import Fields, jit_callable, jit_inline, jit_kernel
from rasidnet.engine.kernels.simd import (
    VECTOR_WIDTH,
    SimdVector,
    accumulate_folded,
    allocate_aligned,
    broadcast_like,
    load,
    load_subvector,
    reduce_sum,
    store,
)
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.kernels.transcendental import tanh
from rasidnet.engine.network import BARE_PRODUCT, PRODUCT, SIGMOID, TANH, TANH_PRODUCT, Network

# The cost of each kind of pass, in evaluations.
FORWARD_COST = 1
GRADIENT_COST = 2

ACTIVATION_KIND_MASK = 1 << SIGMOID | 1 << TANH | 1 << TANH_PRODUCT


class Workspace(NamedTuple):
    h: FloatArray  # (signals, VECTOR_WIDTH) each signal's value
    delta: FloatArray  # (signals, VECTOR_WIDTH) the derivative with respect to each signal
    partial: FloatArray  # (parameters, VECTOR_WIDTH) prefix products of the current unit's factors
    derivatives: FloatArray  # (parameters, VECTOR_WIDTH) the derivative with respect to each weight


@register_jitable  # type: ignore[untyped-decorator]
def allocate_workspace(net: Network) -> Workspace:
    """Allocate buffers with the precision of `net.weights`."""
    signals, parameters = net.inputs + len(net.kinds), len(net.weights)
    buffer = allocate_aligned(2 * (signals + parameters)).view(net.weights.dtype)
    h, delta, rest = buffer[:signals], buffer[signals : 2 * signals], buffer[2 * signals :]
    return Workspace(h, delta, rest[:parameters], rest[parameters:])


@jit_inline
def _has_activation(kind: int) -> bool:
    return (1 << kind) & ACTIVATION_KIND_MASK != 0


@jit_inline
def apply_activation(kind: int, net_input: SimdVector) -> SimdVector:
    """Apply tanh, or for a SIGMOID the logistic function as 0.5 tanh(x / 2) + 0.5."""
    value = tanh(net_input * 0.5 if kind == SIGMOID else net_input)
    return value * 0.5 + 0.5 if kind == SIGMOID else value


@jit_inline
def compute_activation_derivative(kind: int, value: SimdVector) -> SimdVector:
    """Return the derivative of `apply_activation`, given its output `value`."""
    return (1.0 - value) * (value + (0.0 if kind == SIGMOID else 1.0))


@jit_inline
def propagate_forward(net: Network, w: FloatArray, x: FloatArray, tile: int, h: FloatArray) -> None:
    """Fill `h` with every signal on one tile of `x`, using the weights `w`."""
    for i in range(net.inputs):
        store(h, i, load(x, (tile, i)))
    p = 0
    for u in range(len(net.kinds)):
        kind, end = net.kinds[np.uint64(u)], net.starts[np.uint64(u + 1)]
        if kind < PRODUCT:  # eq. 2
            value = broadcast_like(h, w[np.uint64(end - 1)])
            while p < end - 1:
                value = value + load(h, net.sources[np.uint64(p)]) * w[np.uint64(p)]
                p += 1
        elif kind != BARE_PRODUCT and end - p == 4:  # eq. 3 for two factors, unrolled
            a = load(h, net.sources[np.uint64(p)]) - w[np.uint64(p)]
            b = load(h, net.sources[np.uint64(p + 1)]) - w[np.uint64(p + 1)]
            value = a * w[np.uint64(p + 2)] * b + w[np.uint64(p + 3)]
        else:  # eq. 3
            last = end if kind == BARE_PRODUCT else end - 2
            value = broadcast_like(h, 1.0 if kind == BARE_PRODUCT else w[np.uint64(last)])
            while p < last:
                value = value * (load(h, net.sources[np.uint64(p)]) - w[np.uint64(p)])
                p += 1
            if kind != BARE_PRODUCT:
                value = value + w[np.uint64(end - 1)]
        if _has_activation(kind):
            value = apply_activation(kind, value)
        store(h, net.inputs + u, value)
        p = end


@jit_inline
def _write_derivative(out: FloatArray, row: int, derivative: SimdVector, accumulate: bool) -> None:
    if accumulate:
        accumulate_folded(out, row, derivative)
    else:
        store(out, row, derivative)


@jit_inline
def _backpropagate_factor(
    net: Network,
    source: int,
    derivative: SimdVector,
    delta: FloatArray,
    destination: tuple[FloatArray, int, bool],
) -> None:
    """For a factor h − w, propagate `derivative` to w and its negation to h."""
    _write_derivative(destination[0], destination[1], derivative, destination[2])
    if source >= net.inputs:
        store(delta, source, load(delta, source) - derivative)


@jit_inline
def propagate_backward(
    net: Network, w: FloatArray, work: Workspace, out: FloatArray, row: int, accumulate: bool
) -> None:
    """After `propagate_forward`, backpropagate the outputs' `work.delta` to every weight.

    The derivative for weight p overwrites `out[row + p]`, or if `accumulate` is folded and added to
    subvector `row + p` of `out`.
    """
    h, delta = work.h, work.delta
    for signal in range(net.inputs, len(h) - net.outputs):
        store(delta, signal, broadcast_like(h, 0.0))
    for u in range(len(net.kinds) - 1, -1, -1):
        kind, first, end = net.kinds[np.uint64(u)], net.starts[np.uint64(u)], net.starts[np.uint64(u + 1)]
        d = load(delta, net.inputs + u)
        if _has_activation(kind):
            d = d * compute_activation_derivative(kind, load(h, net.inputs + u))
        if kind >= PRODUCT and kind != BARE_PRODUCT and end - first == 4:  # two factors, unrolled
            left, right = net.sources[np.uint64(first)], net.sources[np.uint64(first + 1)]
            a, b = load(h, left) - w[np.uint64(first)], load(h, right) - w[np.uint64(first + 1)]
            gain, prefix = -w[np.uint64(first + 2)], d * a
            _write_derivative(out, row + first + 2, prefix * b, accumulate)
            _write_derivative(out, row + first + 3, d, accumulate)
            _backpropagate_factor(net, right, prefix * gain, delta, (out, row + first + 1, accumulate))
            _backpropagate_factor(net, left, d * (b * gain), delta, (out, row + first, accumulate))
        elif kind >= PRODUCT:
            # Each factor's derivative is the product of those before it and those after it: dividing the
            # whole product by the factor would fail where the factor is 0.
            last = end if kind == BARE_PRODUCT else end - 2
            prefix = d
            for p in range(first, last):
                store(work.partial, p - first, prefix)
                prefix = prefix * (load(h, net.sources[np.uint64(p)]) - w[np.uint64(p)])
            suffix = broadcast_like(h, -1.0)
            if kind != BARE_PRODUCT:
                _write_derivative(out, row + last, prefix, accumulate)
                _write_derivative(out, row + last + 1, d, accumulate)
                suffix = broadcast_like(h, -w[np.uint64(last)])
            for p in range(last - 1, first - 1, -1):
                source = net.sources[np.uint64(p)]
                _backpropagate_factor(
                    net, source, load(work.partial, p - first) * suffix, delta, (out, row + p, accumulate)
                )
                suffix = suffix * (load(h, source) - w[np.uint64(p)])
        else:
            _write_derivative(out, row + end - 1, d, accumulate)
            for p in range(first, end - 1):
                source = net.sources[np.uint64(p)]
                _write_derivative(out, row + p, d * load(h, source), accumulate)
                if source >= net.inputs:
                    store(delta, source, load(delta, source) + d * w[np.uint64(p)])


@jit_inline
def compute_weighted_residual(
    net: Network, rows: TiledData, tile: int, target: int, h: FloatArray
) -> SimdVector:
    """After `propagate_forward`: output minus target, weighted so that the squares add up to the ARV."""
    error = load(h, len(h) - net.outputs + target) - load(rows.y, (tile, target))
    return error * load(rows.weight, (tile, target))


@jit_callable
def evaluate_arv(
    net: Network, w: FloatArray, rows: TiledData, h: FloatArray, bound: float = math.inf
) -> float:
    """Return eq. 11 averaged over the targets, or a partial sum of it as soon as that exceeds `bound`.

    Overflow gives infinity or NaN, which a search rejects. `h` is a buffer for one tile's signals.
    """
    squared_errors, arv = broadcast_like(h, 0.0), 0.0
    for tile in range(len(rows.x)):
        propagate_forward(net, w, rows.x, tile, h)
        for target in range(net.outputs):
            error = compute_weighted_residual(net, rows, tile, target, h)
            squared_errors = squared_errors + error * error
        arv = reduce_sum(squared_errors)
        if arv > bound:
            break
    return arv


@jit_callable
def evaluate_gradient(
    net: Network, w: FloatArray, rows: TiledData, work: Workspace, out: FloatArray
) -> float:
    """Write ∂ARV/∂w to `out` and return the ARV."""
    h, squared_errors = work.h, broadcast_like(work.h, 0.0)
    for row in range((len(net.weights) + 3) >> 2):  # each row accumulates four derivatives
        store(work.derivatives, row, broadcast_like(h, 0.0))
    for tile in range(len(rows.x)):
        propagate_forward(net, w, rows.x, tile, h)
        for target in range(net.outputs):
            error = compute_weighted_residual(net, rows, tile, target, h)
            squared_errors = squared_errors + error * error
            store(work.delta, len(h) - net.outputs + target, error * load(rows.weight, (tile, target)))
        propagate_backward(net, w, work, work.derivatives, 0, True)
    for p in range(len(net.weights)):
        out[p] = 2.0 * reduce_sum(load_subvector(work.derivatives, p >> 2, p & 3))
    return reduce_sum(squared_errors)


@jit_callable
def compute_jacobian_tile(
    net: Network,
    w: FloatArray,
    rows: TiledData,
    tile_and_target: tuple[int, int],
    work: Workspace,
    out: FloatArray,
) -> None:
    """Write the Jacobian of `compute_weighted_residual` for one tile and target to `out`.

    The first target of a tile runs the forward pass, which the others share.
    """
    tile, target = tile_and_target
    if target == 0:
        propagate_forward(net, w, rows.x, tile, work.h)
    for other in range(net.outputs):
        output_delta = load(rows.weight, tile_and_target) if other == target else broadcast_like(w, 0.0)
        store(work.delta, len(work.h) - net.outputs + other, output_delta)
    propagate_backward(net, w, work, out, 0, False)


@jit_kernel
def _compute_arv(net_fields: Fields, row_fields: Fields) -> float:
    net, rows = Network(*net_fields), TiledData(*row_fields)
    return evaluate_arv(net, net.weights, rows, allocate_aligned(net.inputs + len(net.kinds)))


def compute_arv(net: Network, rows: TiledData) -> float:
    return _compute_arv(tuple(net), tuple(rows))


@jit_kernel
def compute_gradient(net: Network, rows: TiledData) -> tuple[float, FloatArray]:
    """Return the ARV and its gradient."""
    out = np.empty(len(net.weights))
    return evaluate_gradient(net, net.weights, rows, allocate_workspace(net), out), out


@jit_kernel
def compute_activations(net: Network, x: FloatArray, first: int) -> FloatArray:
    """Return the signals from index `first` onwards on the tiles `x`, as (signals, tiles × VECTOR_WIDTH)."""
    h = allocate_aligned(net.inputs + len(net.kinds))
    out = np.empty((len(h) - first, len(x), VECTOR_WIDTH))
    for tile in range(len(x)):
        propagate_forward(net, net.weights, x, tile, h)
        for signal in range(first, len(h)):
            store(out, (signal - first, tile), load(h, signal))
    return out.reshape(len(h) - first, len(x) * VECTOR_WIDTH)
