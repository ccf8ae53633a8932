"""A network's outputs and ARV from Python, including softmax outputs and law networks."""

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels import propagation
from rasidnet.engine.kernels.law_propagation import compute_law_activations
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.kernels.transcendental import exp
from rasidnet.engine.network import LINEAR, Network


def sum_last_axis(values: FloatArray) -> FloatArray:
    """Sum over the last axis from first to last, an order that `np.sum` does not guarantee."""
    return np.add.accumulate(values, axis=-1)[..., -1]


def merge_tiles(tiles: FloatArray, row_count: int) -> FloatArray:
    """Reshape (tiles, columns, VECTOR_WIDTH) to (rows, columns), without the padding."""
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[:row_count]


def with_output_kind(network: Network, kind: int) -> Network:
    """Return `network` with output units of `kind`. The weights are shared."""
    kinds = network.kinds.copy()
    kinds[network.hidden :] = kind
    return network._replace(kinds=kinds)


def apply_softmax(logits: FloatArray) -> FloatArray:
    """Return probabilities over the last axis. A single logit gives the probability of the second class."""
    if logits.shape[-1] == 1:
        return 1.0 / (1.0 + exp(-logits))  # type: ignore[no-any-return]
    powers: FloatArray = exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / sum_last_axis(powers)[..., None]


def compute_activations(network: Network, x: FloatArray, first_signal: int) -> FloatArray:
    """Return the signals from `first_signal` on the tiles `x`, as (signals, tiles × VECTOR_WIDTH).

    For a law network, `x` must be unscaled.
    """
    kernel = compute_law_activations if network.is_law else propagation.compute_activations
    return kernel(network, x, first_signal)


def compute_outputs(network: Network, rows: TiledData) -> FloatArray:
    """Return the outputs on `rows`, of shape (rows, outputs). Softmax units give probabilities."""
    if network.outputs_probabilities:
        return apply_softmax(compute_outputs(with_output_kind(network, LINEAR), rows))
    return compute_activations(network, rows.x, network.inputs + network.hidden).T[: rows.row_count]


def compute_output_arv(values: FloatArray, rows: TiledData) -> float:
    """Return the ARV of the outputs `values`, of shape (rows, outputs), on `rows`."""
    errors = (values - merge_tiles(rows.y, rows.row_count)) * merge_tiles(rows.weight, rows.row_count)
    return float(sum_last_axis(np.square(errors).ravel()))


def compute_arv(network: Network, rows: TiledData) -> float:
    """Return the ARV (eq. 11) on `rows`. For softmax units it is the ARV of the probabilities."""
    if network.outputs_probabilities or network.is_law:
        return compute_output_arv(compute_outputs(network, rows), rows)
    return propagation.compute_arv(network, rows)
