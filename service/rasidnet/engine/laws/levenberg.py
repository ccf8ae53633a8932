"""Levenberg–Marquardt on some of a law network's weights, from many starting points in one call."""

from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.jit import jit_callable, jit_kernel
from rasidnet.engine.kernels.law_propagation import propagate_law_backward, propagate_law_forward
from rasidnet.engine.kernels.simd import broadcast, load, reduce_sum, store
from rasidnet.engine.linalg import TILES_PER_BATCH, add_gram, cholesky, solve
from rasidnet.engine.network import Network

MIN_DAMPING, MAX_DAMPING = 1e-16, 1e6
MIN_LOSS = 1e-30  # the square of the rounding error of a double
COVARIANCE_RIDGE = 1e-13  # relative to the diagonal: keeps the variance of a redundant weight finite


class FitBuffers(NamedTuple):
    """The rows of one target, and memory that every fit to them reuses. The last axis is VECTOR_WIDTH."""

    y: FloatArray  # (tiles,)
    row_weights: FloatArray  # (tiles,) scales the errors so that their squares sum to the loss
    h: FloatArray  # (tiles, signals) as `propagate_law_forward` takes it
    auxiliary: FloatArray  # (tiles, 2 × signals) as `propagate_law_forward` takes it
    delta: FloatArray  # (signals,)
    jacobian: FloatArray  # (TILES_PER_BATCH, parameters + 1) the last column holds the errors


class Schedule(NamedTuple):
    iterations: int
    tolerance: float  # stop after two consecutive relative gains below this
    damping: float  # at the start
    is_damping_relative: bool  # Marquardt's scaling by the diagonal, for weights of very different sizes


@jit_callable
def _compute_loss(network: Network, w: FloatArray, buffers: FitBuffers, is_scale_free: bool) -> float:
    """Return the loss at `w`; if `is_scale_free`, after scaling the output unit's weights to minimise it.

    The overall scale is the stiffest direction of a product, so solving for it permits much longer steps.
    """
    output = network.inputs + len(network.kinds) - 1
    cross, squares = broadcast(0.0), broadcast(0.0)
    for tile in range(len(buffers.y)):
        propagate_law_forward(network, w, buffers.h[tile], buffers.auxiliary[tile])
        row_weights = load(buffers.row_weights, tile)
        value = load(buffers.h, (tile, output)) * row_weights
        cross, squares = cross + value * (load(buffers.y, tile) * row_weights), squares + value * value
    scale = reduce_sum(cross) / reduce_sum(squares)
    if not (is_scale_free and 0.0 < abs(scale) < np.inf):
        scale = 1.0
    for p in range(network.starts[len(network.kinds) - 1], len(w)):
        w[np.uint64(p)] *= scale
    squares = broadcast(0.0)
    for tile in range(len(buffers.y)):
        value = load(buffers.h, (tile, output)) * scale
        store(buffers.h, (tile, output), value)
        error = (value - load(buffers.y, tile)) * load(buffers.row_weights, tile)
        squares = squares + error * error
    loss = reduce_sum(squares)
    return loss if loss == loss else np.inf


@jit_callable
def _compute_gram(
    network: Network, w: FloatArray, buffers: FitBuffers, columns: IntArray, gram: FloatArray
) -> None:
    """After `_compute_loss` at `w`, write [J e]ᵀ[J e] to `gram`."""
    output, tile_count = network.inputs + len(network.kinds) - 1, len(buffers.y)
    for i in range(len(gram)):
        for j in range(gram.shape[1]):
            gram[np.uint64(i), np.uint64(j)] = 0.0
    for tile in range(tile_count):
        slot, row_weights = tile % TILES_PER_BATCH, load(buffers.row_weights, tile)
        store(buffers.delta, output, row_weights)
        propagate_law_backward(
            network, w, buffers.h[tile], buffers.auxiliary[tile], buffers.delta, buffers.jacobian[slot]
        )
        error = (load(buffers.h, (tile, output)) - load(buffers.y, tile)) * row_weights
        store(buffers.jacobian, (slot, len(w)), error)
        if slot == TILES_PER_BATCH - 1 or tile == tile_count - 1:
            add_gram(buffers.jacobian, slot + 1, columns, gram)


@jit_kernel
def fit_starts(
    network: Network,
    starts: FloatArray,
    columns: IntArray,
    buffers: FitBuffers,
    schedule: Schedule,
    is_scale_free: bool,
    matrices: tuple[FloatArray, FloatArray],
    vectors: FloatArray,
    losses: FloatArray,
    covariance: FloatArray,
) -> tuple[int, int]:
    """Improve each row of `starts` in place.

    Args:
        network: The structure; its own weights are not used.
        starts: (starts, parameters)
        columns: The indices of the n free weights, followed by the parameter count.
        buffers: The rows.
        schedule: When to stop, and how to damp.
        is_scale_free: Whether every non-zero weight of the output unit is free.
        matrices: Two work matrices for n + 1 variables, as `linalg` lays them out.
        vectors: (3, parameters) work space.
        losses: (starts,) receives each final loss; infinity after an overflow.
        covariance: (n, n) receives the inverse of JᵀJ at the last start, unless it has no rows.

    Returns:
        The numbers of forward passes and of Jacobians computed.
    """
    count = len(columns) - 1
    gram, factor = matrices
    ridge, step, trial = vectors[0][:count], vectors[1][:count], vectors[2]
    pass_count = jacobian_count = 0
    for index in range(len(starts)):
        w, damping, slow_count = starts[index], schedule.damping, 0
        loss = _compute_loss(network, w, buffers, is_scale_free)
        pass_count += 1
        for _ in range(schedule.iterations):
            if slow_count == 2 or damping >= MAX_DAMPING or not MIN_LOSS < loss < np.inf:
                break
            _compute_gram(network, w, buffers, columns, gram)
            jacobian_count += 1
            boost = 4.0
            while damping < MAX_DAMPING:
                for i in range(count):
                    ridge[i] = damping * (gram[i, i] + 1e-300 if schedule.is_damping_relative else 1.0)
                    step[i] = gram[i, count]
                if cholesky(gram, ridge, factor):
                    solve(factor, step)
                    for p in range(len(w)):
                        trial[p] = w[p]
                    for i in range(count):
                        trial[columns[i]] -= step[i]
                    trial_loss = _compute_loss(network, trial, buffers, is_scale_free)
                    pass_count += 1
                    if trial_loss < loss:
                        slow_count = slow_count + 1 if loss - trial_loss < schedule.tolerance * loss else 0
                        loss, damping = trial_loss, max(damping * 0.2, MIN_DAMPING)
                        for p in range(len(w)):
                            w[p] = trial[p]
                        break
                damping *= boost
                boost *= 2.0
        losses[index] = loss
        if len(covariance):
            _compute_loss(network, w, buffers, is_scale_free)
            _compute_gram(network, w, buffers, columns, gram)
            for i in range(count):
                ridge[i] = COVARIANCE_RIDGE * gram[i, i] + 1e-300
            if cholesky(gram, ridge, factor):
                for i in range(count):
                    covariance[i, i] = 1.0
                    solve(factor, covariance[i])
    return pass_count, jacobian_count
