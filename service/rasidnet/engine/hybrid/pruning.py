"""The posterior covariance of the weights, and the removal of insignificant connections.

This is Optimal Brain Surgeon (Hassibi and Stork, 1993) with the weight decay as a Gaussian prior (MacKay,
1992), so the evidence decides when to stop.
"""

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.jit import jit_kernel
from rasidnet.engine.kernels.transcendental import log
from rasidnet.engine.linalg import sweep
from rasidnet.engine.network import BARE_PRODUCT, Network


@jit_kernel
def compute_posterior(matrix: FloatArray, weights: FloatArray, decay: FloatArray) -> tuple[float, float]:
    """Overwrite the JᵀJ of a `Solution` with −(JᵀJ + decay)⁻¹.

    Returns:
        MacKay's γ, which is the effective number of parameters, and Σ w² weighted by the relative decay.
    """
    for i in range(len(weights)):
        for j in range(i):
            matrix[i, j] = matrix[j, i]
        matrix[i, i] += decay[i]
    for i in range(len(weights)):
        sweep(matrix, i)
    effective_count = squares = 0.0
    for i in range(len(weights)):
        effective_count += min(1.0, max(0.0, 1.0 + decay[i] * matrix[i, i]))
        squares += weights[i] * weights[i] * (decay[i] / decay[0])
    return effective_count, squares


@jit_kernel
def _mark_connections(
    network: Network,
    matrix: FloatArray,
    options: tuple[float, float, float, float, int],
    is_removed: NDArray[np.bool],
) -> None:
    decay, noise, price, input_price, min_count = options
    w, reader_counts = network.weights, np.empty(network.inputs + len(network.kinds), np.int64)
    for signal in range(len(reader_counts)):
        reader_counts[signal] = 0
    for source in network.sources:
        reader_counts[source] += 1  # NO_SOURCE counts towards the last output, which no unit reads
    # The quadratic model holds only near the weights, so at most half are removed between refits.
    for removed_count in range(max(min_count, 1 + len(w) // 2)):
        best, best_cost = -1, np.inf if removed_count < min_count else 0.0
        for unit in range(len(network.kinds)):
            for p in range(network.starts[unit], network.starts[unit + 1] - 1):
                variance, source_unit = -matrix[p, p], network.sources[p] - network.inputs
                if network.kinds[unit] != BARE_PRODUCT and not is_removed[p] and variance > 0.0:
                    saved_count = 1
                    if source_unit >= 0 and reader_counts[network.sources[p]] == 1:
                        saved_count += network.starts[source_unit + 1] - network.starts[source_unit]
                    cost = w[p] * w[p] / (variance * noise) + log(decay * variance) - price * saved_count
                    if source_unit < 0:
                        cost -= input_price / reader_counts[network.sources[p]]
                    if cost < best_cost:
                        best, best_cost = p, cost
        if best < 0:
            break
        shift = w[best] / matrix[best, best]
        for p in range(len(w)):
            w[p] -= shift * matrix[best, p]
        sweep(matrix, best)
        is_removed[best] = True
        reader_counts[network.sources[best]] -= 1


def prune_connections(
    network: Network,
    posterior: FloatArray,
    decay: float,
    noise: float,
    prices: tuple[float, float],
    min_count: int,
) -> Network:
    """Remove connections, adjusting the other weights to compensate.

    Args:
        network: The fitted network, which is not modified.
        posterior: The matrix from `compute_posterior`, which is not modified.
        decay: The weight decay.
        noise: The noise variance of one observation, in units of the loss.
        prices: A connection is removed if −2 log evidence rises by less than the first per parameter saved,
            plus its share of the second, which the connections of one input divide equally.
        min_count: The number of connections to remove regardless of their cost.
    """
    network, is_removed = network.with_weights(network.weights.copy()), np.zeros(network.parameters, np.bool)
    _mark_connections(network, posterior.copy(), (decay, noise, *prices, min_count), is_removed)
    return remove_weights(network, is_removed)


@jit_kernel
def _compact_network(
    network: Network, is_removed: NDArray[np.bool]
) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
    inputs, unit_count, size = network.inputs, len(network.kinds), len(network.weights)
    signals = np.empty(unit_count, np.int64)  # first whether a unit is live, then its new signal
    for unit in range(unit_count):
        signals[unit] = unit >= unit_count - network.outputs
    for unit in range(unit_count - 1, -1, -1):
        for p in range(network.starts[unit], network.starts[unit + 1]):
            if signals[unit] and not is_removed[p] and network.sources[p] >= inputs:
                signals[network.sources[p] - inputs] = 1
    kinds, starts = np.empty(unit_count, np.int64), np.empty(unit_count + 1, np.int64)
    sources, weights = np.empty(size, np.int64), np.empty(size)
    count = end = 0
    for unit in range(unit_count):
        if signals[unit]:
            signals[unit], kinds[count], starts[count] = inputs + count, network.kinds[unit], end
            count += 1
            for p in range(network.starts[unit], network.starts[unit + 1]):
                if not is_removed[p]:
                    source = network.sources[p]
                    sources[end] = source if source < inputs else signals[source - inputs]
                    weights[end] = network.weights[p]
                    end += 1
    starts[count] = end
    return kinds[:count], starts[: count + 1], sources[:end], weights[:end]


def remove_weights(network: Network, is_removed: NDArray[np.bool]) -> Network:
    """Return `network` without the marked weights, and without the units that no output then depends on."""
    return Network(network.inputs, network.outputs, *_compact_network(network, is_removed))
