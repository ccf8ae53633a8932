"""How strongly the residuals respond to each weight, and a rescaling of units that evens this out."""

import math

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.jit import jit_kernel
from rasidnet.engine.kernels.propagation import FORWARD_COST, allocate_workspace, compute_jacobian_tile
from rasidnet.engine.kernels.simd import load, reduce_sum
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.network import PRODUCT, PRODUCT_KINDS, Network
from rasidnet.engine.training import Training

BALANCING_SWEEPS = 3


@jit_kernel
def _sum_squared_derivatives(network: Network, rows: TiledData) -> FloatArray:
    workspace, sums = allocate_workspace(network), np.zeros(len(network.weights))
    for tile in range(len(rows.x)):
        for target in range(network.outputs):
            compute_jacobian_tile(
                network, network.weights, rows, (tile, target), workspace, workspace.derivatives
            )
            for p in range(len(sums)):
                derivative = load(workspace.derivatives, p)
                sums[p] += reduce_sum(derivative * derivative)
    return sums


def measure_squared_sensitivities(training: Training, network: Network, arv: float) -> FloatArray:
    """Return the squared norm of each column of the residuals' Jacobian, and count its cost."""
    training.count(network, arv, evaluations=FORWARD_COST + network.outputs)
    return _sum_squared_derivatives(network, training.rows)


def _find_gauge_weights(network: Network, unit: int) -> tuple[list[int], list[int]]:
    """Return the weights to multiply and those to divide when the output of the product `unit` is scaled."""
    ends = network.starts[1:]
    multiplied, divided = [ends[unit] - 2, ends[unit] - 1], []  # z and θ
    for p in np.flatnonzero(network.sources == network.inputs + unit):
        consumer = np.searchsorted(ends, p, side="right")
        if network.kinds[consumer] in PRODUCT_KINDS:  # the factor's offset scales too, and z compensates
            multiplied.append(p)
            divided.append(ends[consumer] - 2)
        else:
            divided.append(p)
    return multiplied, divided


def balance_products(training: Training, network: Network, arv: float) -> Network:
    """Scale the outputs of a layered network's product units so that its squared sensitivities sum to less.

    A random search has one step size, so its most sensitive weights decide how many steps succeed. The scales
    are powers of two and the consumers compensate, so the network's output is unchanged to the last bit.
    """
    units = np.flatnonzero(network.kinds[: network.hidden] == PRODUCT).tolist()
    if not units:
        return network
    squares, weights = measure_squared_sensitivities(training, network, arv), network.weights.copy()
    for multiplied, divided in [_find_gauge_weights(network, unit) for unit in units] * BALANCING_SWEEPS:
        # A scale c turns the two sums A + B into A / c² + B c².
        a, b = math.fsum(squares[multiplied]), math.fsum(squares[divided])
        scale = 2.0 if a > 4.0 * b else 0.5 if b > 4.0 * a else 1.0
        weights[multiplied] *= scale
        weights[divided] /= scale
        squares[multiplied] /= scale * scale
        squares[divided] *= scale * scale
    return network if np.array_equal(weights, network.weights) else network.with_weights(weights)
