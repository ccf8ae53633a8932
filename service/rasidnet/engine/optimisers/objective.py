"""One pass over the rows that computes a network's loss, its gradient and its Gauss–Newton matrix.

The loss is the sum of squared weighted errors, or twice the weighted cross-entropy of a softmax over the
outputs. With the second, J and e are scaled so that JᵀJ is the Fisher information. For both, the gradient of
the loss is 2 Jᵀe. The passes have the precision of the rows; the results are in float64.
"""

import math
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.gram import TILES_PER_BATCH, add_gram
from rasidnet.engine.kernels.jit import as_int64, jit_callable, jit_inline
from rasidnet.engine.kernels.propagation import Workspace, propagate_backward, propagate_forward
from rasidnet.engine.kernels.simd import (
    SUBVECTOR_WIDTH,
    VECTOR_WIDTH,
    SimdVector,
    broadcast_like,
    load,
    load_subvector,
    reduce_sum,
    select_if_less,
    store,
)
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.kernels.transcendental import exp, log
from rasidnet.engine.network import Network
from rasidnet.engine.streams import hash_splitmix64

# Values of `stride` that request no Gauss–Newton matrix.
LOSS_ONLY, GRADIENT_ONLY = -1, 0
_SUBVECTORS = VECTOR_WIDTH // SUBVECTOR_WIDTH
_MIN_VARIANCE = 1e-12  # keeps the division by √p finite when a probability rounds to 0 or 1
# This fraction of JᵀJ's diagonal is added to it, so that rounding cancels no pivot.
_SINGLE_JITTER, _DOUBLE_JITTER = 1e-6, 1e-13


class NormalEquations(NamedTuple):
    gram: FloatArray  # JᵀJ in the upper triangle, with one more row and column for e
    gradient: FloatArray  # Jᵀe, for every weight
    column_indices: IntArray  # the weights that are the columns of J, then the parameter count, for e
    jacobian: FloatArray  # (TILES_PER_BATCH × (parameters + 1), VECTOR_WIDTH)
    workspace: Workspace
    weights: FloatArray  # receives the weights, rounded to the precision of the rows


@jit_inline
def _apply_softmax(h: FloatArray, rows: TiledData, tile: int) -> SimdVector:
    """Replace the logits at the end of `h` with probabilities, and return twice the cross-entropy."""
    output_count = rows.y.shape[1]
    first = len(h) - output_count
    # A single output is the logit of the second class, and the first class has the logit 0.
    largest = broadcast_like(h, 0.0 if output_count == 1 else -math.inf)
    for k in range(output_count):
        largest = select_if_less(largest, load(h, first + k), load(h, first + k), largest)
    total, loss = exp(0.0 - largest) if output_count == 1 else broadcast_like(h, 0.0), largest
    for k in range(output_count):
        loss = loss - load(h, first + k) * load(rows.y, (tile, k))
        store(h, first + k, exp(load(h, first + k) - largest))
        total = total + load(h, first + k)
    for k in range(output_count):
        store(h, first + k, load(h, first + k) / total)
    return (loss + log(total)) * 2.0


@jit_inline
def _seed_jacobian_row(
    workspace: Workspace, rows: TiledData, tile: int, target: int, is_softmax: bool
) -> SimdVector:
    """Set the outputs' `delta` for the row of J that belongs to `target`, and return that row's e."""
    h, delta, output_count = workspace.h, workspace.delta, rows.y.shape[1]
    first = len(h) - output_count
    scale = weight = load(rows.weight, (tile, target))
    error = (load(h, first + target) - load(rows.y, (tile, target))) * weight
    if is_softmax:
        # diag(p) − ppᵀ = Σₖ pₖ (1ₖ − p)(1ₖ − p)ᵀ, which for a single output is p (1 − p).
        p = load(h, first + target)
        store(delta, first, (p - p * p if output_count == 1 else p) + _MIN_VARIANCE)
        for lane in range(delta.shape[1]):
            delta[first, lane] = math.sqrt(delta[first, lane])
        scale, error = weight * load(delta, first), error / load(delta, first)
    for k in range(output_count):
        probability = load(h, first + k) if is_softmax and output_count > 1 else broadcast_like(h, 0.0)
        store(delta, first + k, ((1.0 if k == target else 0.0) - probability) * scale)
    return error


@jit_callable
def evaluate_objective(
    network: Network, w: FloatArray, rows: TiledData, is_softmax: bool, stride: int, out: NormalEquations
) -> float:
    """Return the loss at the weights `w`, and fill `out` unless `stride` is LOSS_ONLY.

    With a positive `stride`, JᵀJ is estimated from one tile in `stride`. The gradient always uses every row.
    """
    workspace, size, last = out.workspace, len(w), len(out.column_indices) - 1
    h, first_output = workspace.h, len(workspace.h) - network.outputs
    batch = out.jacobian.reshape(TILES_PER_BATCH, len(out.jacobian) // TILES_PER_BATCH, h.shape[1])
    for p in range(size):
        out.weights[p] = w[p]
    if stride != LOSS_ONLY:
        for p in range((size + _SUBVECTORS - 1) // _SUBVECTORS):
            store(workspace.derivatives, p, broadcast_like(h, 0.0))
        for i in range(len(out.gram)):
            for j in range(out.gram.shape[1]):
                out.gram[np.uint64(i), np.uint64(j)] = 0.0
    loss, pending_count, sampled_count = broadcast_like(h, 0.0), as_int64(0), 0
    for tile in range(len(rows.x)):
        propagate_forward(network, out.weights, rows.x, tile, h)
        if is_softmax:
            weight = load(rows.weight, (tile, as_int64(0)))
            loss = loss + _apply_softmax(h, rows, tile) * weight * weight
        for k in range(network.outputs):
            weight = load(rows.weight, (tile, k))
            error = (load(h, first_output + k) - load(rows.y, (tile, k))) * weight
            store(workspace.delta, first_output + k, error * weight)
            if not is_softmax:
                loss = loss + error * error
        if stride == LOSS_ONLY:
            continue
        # Tiles are sampled by hash, because a fixed stride could alias with the order of the rows.
        is_sampled = stride > 0 and hash_splitmix64(np.uint64(tile)) % np.uint64(stride) == 0
        sampled_count += is_sampled
        for target in range(network.outputs if is_sampled else 1):
            destination, offset = workspace.derivatives, 0
            if is_sampled:
                destination, offset = out.jacobian, pending_count * (size + 1)
                store(
                    destination, offset + size, _seed_jacobian_row(workspace, rows, tile, target, is_softmax)
                )
                pending_count += 1
            propagate_backward(network, out.weights, workspace, destination, offset, not is_sampled)
            is_last = tile == len(rows.x) - 1 and (target == network.outputs - 1 or not is_sampled)
            if pending_count == TILES_PER_BATCH or (is_last and pending_count):
                add_gram(batch, pending_count, out.column_indices, out.gram)
                pending_count = 0
    if stride != LOSS_ONLY:
        for p in range(size):
            out.gradient[p] = reduce_sum(
                load_subvector(workspace.derivatives, p // _SUBVECTORS, p % _SUBVECTORS)
            )
        for i in range(last):
            out.gradient[out.column_indices[i]] += out.gram[i, last]
            out.gram[i, i] *= 1.0 + (_DOUBLE_JITTER if h.shape[1] == VECTOR_WIDTH else _SINGLE_JITTER)
            for j in range(i, last if stride > 1 else 0):
                out.gram[i, j] *= len(rows.x) / sampled_count
    return reduce_sum(loss)
