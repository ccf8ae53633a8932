"""Output-side training (Ma and Khorasani, 2004): least squares over frozen hidden units.

A linear output takes one step. A sigmoid or tanh output takes several Gauss–Newton steps.
"""

import math

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.jit import jit_kernel
from rasidnet.engine.kernels.propagation import (
    FORWARD_COST,
    compute_activation_derivative,
    compute_weighted_residual,
    propagate_forward,
)
from rasidnet.engine.kernels.simd import VECTOR_WIDTH, allocate_aligned, load, store
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.linalg import TILES_PER_BATCH, add_gram, cholesky, solve, square
from rasidnet.engine.network import LINEAR, Network
from rasidnet.engine.training import Training

MAX_STEPS = 10
MAX_HALVINGS = 8
MIN_GAIN = 0.001


@jit_kernel
def _compute_newton_step(net: Network, rows: TiledData, target: int, ridge: float, step: FloatArray) -> None:
    """Write the Gauss–Newton step that minimises ARV + ridge Σw² over one output's weights.

    The output must read every hidden unit, in order. `step` is unchanged if the equations are singular.
    """
    count, unit = len(step), len(net.kinds) - net.outputs + target
    h, column_indices = allocate_aligned(net.inputs + len(net.kinds)), np.arange(count + 1)
    columns = allocate_aligned(TILES_PER_BATCH * (count + 1)).reshape(
        TILES_PER_BATCH, count + 1, VECTOR_WIDTH
    )  # the Jacobian, then the errors
    gram, factor, ridges = square(count + 1), square(count + 1), np.empty(count)
    for tile in range(len(rows.x)):
        propagate_forward(net, net.weights, rows.x, tile, h)
        slot, derivative = tile % TILES_PER_BATCH, load(rows.weight, (tile, target))
        if net.kinds[unit] != LINEAR:
            derivative = derivative * compute_activation_derivative(
                net.kinds[unit], load(h, net.inputs + unit)
            )
        for i in range(count - 1):
            store(columns, (slot, i), derivative * load(h, net.inputs + i))
        store(columns, (slot, count - 1), derivative)
        store(columns, (slot, count), compute_weighted_residual(net, rows, tile, target, h))
        if slot == TILES_PER_BATCH - 1 or tile == len(rows.x) - 1:
            add_gram(columns, slot + 1, column_indices, gram)
    for i in range(count):
        ridges[i] = ridge
    if cholesky(gram, ridges, factor):
        for i in range(count):
            step[i] = -gram[i, count] - ridge * net.weights[net.starts[unit] + i]
        solve(factor, step)


def fit_output_weights(
    training: Training, network: Network, arv: float, ridge: float
) -> tuple[Network, float]:
    """Refit the output weights of a network whose ARV is `arv`. Every output reads every hidden unit."""
    first_output_weight = network.starts[network.hidden]

    def compute_loss(network: Network, arv: float) -> float:
        return arv + ridge * math.fsum(np.square(network.weights[first_output_weight:]))

    for _ in range(1 if network.kinds[-1] == LINEAR else MAX_STEPS):
        step, previous_loss = np.zeros(network.parameters), compute_loss(network, arv)
        for target, output_step in enumerate(step[first_output_weight:].reshape(network.outputs, -1)):
            _compute_newton_step(network, training.rows, target, ridge, output_step)
            training.count(network, arv, evaluations=FORWARD_COST + 1)
        for _ in range(MAX_HALVINGS):
            trial = network.with_weights(network.weights + step)
            trial_arv = training.arv(trial)
            if compute_loss(trial, trial_arv) <= previous_loss:
                network, arv = trial, trial_arv
                break
            step *= 0.5
        if compute_loss(network, arv) > previous_loss * (1.0 - MIN_GAIN):
            break
    return network, arv
