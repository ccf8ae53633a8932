"""Candidates for growth: random units, and the missing connections with the largest gradients.

Each candidate enters the network through one weight of zero, so it has no effect until it is selected.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.jit import as_int64, jit_callable, jit_kernel
from rasidnet.engine.network import BARE_PRODUCT, NO_SOURCE, TANH, Network
from rasidnet.engine.streams import Stream, draw

# Values of `Proposal.sizes` for weights that are not a candidate's entry weight.
EXISTING, INTERNAL = 0, -1
_VARIANT_PROBABILITY = 0.3  # that a product extends an existing one, and that it is centred; 0.1.0


class CandidateConfig(NamedTuple):
    tanh_count: int
    product_count: int
    fan_in: int  # the maximum number of sources of a new tanh unit
    max_factors: int
    max_degree: int  # of a product, as a polynomial in the inputs and the tanh units
    is_deep: bool  # whether a new unit may read hidden units
    max_weight_norm: float  # the norm of a tanh unit's weights is between 1 / max_weight_norm and this


class Proposal(NamedTuple):
    network: Network  # with every candidate
    sizes: IntArray  # (parameters,) for an entry weight, the number of parameters that its candidate adds
    degrees: IntArray  # (parameters,) for an entry weight, its unit's degree: 1 for tanh, 0 if over the limit


@jit_callable
def _draw_index(rng: Stream, count: int) -> int:
    return int(draw(rng) * count)


@jit_callable
def _draw_source(favoured: IntArray, signal_count: int, rng: Stream) -> int:
    """Draw a signal below `signal_count`. Half of the draws are from `favoured`."""
    source: int = favoured[_draw_index(rng, len(favoured))]
    return source if 0 <= source < signal_count and draw(rng) < 0.5 else _draw_index(rng, signal_count)


@jit_callable
def _write_tanh_unit(
    network: Network,
    h: FloatArray,
    favoured: IntArray,
    config: CandidateConfig,
    rng: Stream,
    out: Network,
    start: int,
) -> int:
    """Write a unit whose sum is zero on a random row at `out.weights[start:]`, and return its end."""
    signal_count = len(h) - network.outputs if config.is_deep and draw(rng) < 0.5 else network.inputs
    count = 1 + _draw_index(rng, as_int64(3)) if config.is_deep and draw(rng) < 0.5 else config.fan_in
    end, squares = start, 1e-300
    for i in range(min(count, signal_count)):
        source = i if count >= signal_count else _draw_source(favoured, signal_count, rng)
        is_new = True
        for p in range(start, end):
            is_new &= out.sources[p] != source
        if is_new:
            out.sources[end], out.weights[end] = source, draw(rng) - draw(rng)
            squares += out.weights[end] * out.weights[end]
            end += 1
    norm = 1.0 / config.max_weight_norm + (config.max_weight_norm - 1.0 / config.max_weight_norm) * draw(rng)
    row, bias = _draw_index(rng, h.shape[1]), 0.0
    for p in range(start, end):
        out.weights[p] *= norm / math.sqrt(squares)
        bias -= out.weights[p] * h[out.sources[p], row]
    out.sources[end], out.weights[end] = NO_SOURCE, bias
    return end + 1


@jit_callable
def _write_product_unit(
    network: Network,
    h: FloatArray,
    favoured: IntArray,
    config: CandidateConfig,
    rng: Stream,
    out: Network,
    start: int,
) -> int:
    """Write a new product, or an existing one with more factors, and return its end."""
    hidden, end = len(network.kinds) - network.outputs, start
    parent = _draw_index(rng, hidden)
    first, last = network.starts[parent], network.starts[parent + 1]
    if (
        network.kinds[parent] == BARE_PRODUCT
        and last - first < config.max_factors
        and draw(rng) < _VARIANT_PROBABILITY
    ):
        for p in range(first, last):
            out.sources[end], out.weights[end] = network.sources[p], network.weights[p]
            end += 1
    # The factors of a centred product vanish at 0. Otherwise each vanishes on a random row.
    is_centred = draw(rng) < _VARIANT_PROBABILITY
    while end - start < config.max_factors:
        is_nested = (
            config.is_deep
            and hidden > 0
            and draw(rng) < (0.5 if config.tanh_count else 1.0 - _VARIANT_PROBABILITY)
        )
        source = (
            network.inputs + _draw_index(rng, hidden)
            if is_nested
            else _draw_source(favoured, network.inputs, rng)
        )
        out.sources[end] = source
        out.weights[end] = 0.0 if is_centred else h[source, _draw_index(rng, h.shape[1])]
        end += 1
        if end - start > 1 and draw(rng) < 0.5:
            break
    return end


@jit_kernel
def _write_candidate_units(
    network: Network, h: FloatArray, favoured: IntArray, config: CandidateConfig, rng: Stream
) -> tuple[IntArray, IntArray, IntArray, FloatArray, IntArray, IntArray]:
    """Insert the candidates before the outputs. Returns the arrays of the network, then `Proposal`'s own."""
    inputs, outputs, hidden = network.inputs, network.outputs, len(network.kinds) - network.outputs
    count = config.tanh_count + config.product_count
    unit_count = hidden + count + outputs
    capacity = len(network.weights) + count * (config.fan_in + config.max_factors + 2) + inputs
    kinds, starts = np.empty(unit_count, np.int64), np.empty(unit_count + 1, np.int64)
    sources, sizes = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    weights, entry_degrees = np.empty(capacity), np.empty(capacity, np.int64)
    out, degrees = Network(inputs, outputs, kinds, starts, sources, weights), np.empty(unit_count, np.int64)
    end, first_target = as_int64(0), _draw_index(rng, outputs)
    for unit in range(unit_count):
        start = starts[unit] = end
        k = unit - hidden
        # The first product is the 2003 paper's own, with a factor for every input.
        is_full_product = k == config.tanh_count and 1 < inputs <= config.max_factors**2
        if not 0 <= k < count:
            old = unit if k < 0 else unit - count
            kinds[unit] = network.kinds[old]
            for i in range(count if k >= 0 else 0):
                if (i + first_target) % outputs == k - count:
                    sources[end], weights[end] = inputs + hidden + i, 0.0
                    sizes[end] = starts[hidden + i + 1] - starts[hidden + i] + 1
                    entry_degrees[end] = degrees[hidden + i]
                    end += 1
            for p in range(network.starts[old], network.starts[old + 1]):
                sources[end], weights[end], sizes[end] = network.sources[p], network.weights[p], EXISTING
                end += 1
        else:
            kinds[unit] = TANH if k < config.tanh_count else BARE_PRODUCT
            if k < config.tanh_count:
                end = _write_tanh_unit(network, h, favoured, config, rng, out, start)
            elif is_full_product:
                for source in range(inputs):
                    sources[end], weights[end] = source, 0.0
                    end += 1
            else:
                end = _write_product_unit(network, h, favoured, config, rng, out, start)
            for p in range(start, end):
                sizes[p] = INTERNAL
        degree = 1
        if kinds[unit] == BARE_PRODUCT:
            degree = 0
            for p in range(start, end):
                degree += 1 if sources[p] < inputs else degrees[sources[p] - inputs]
        degrees[unit] = degree if k < 0 or is_full_product or degree <= config.max_degree else 0
    starts[unit_count] = end
    return kinds, starts, sources[:end], weights[:end], sizes[:end], entry_degrees[:end]


def propose_units(
    network: Network, activations: FloatArray, favoured: IntArray, config: CandidateConfig, rng: Stream
) -> Proposal:
    """Add random units to `network`, given its signals on some rows as (signals, rows).

    Half of their sources are drawn from `favoured`.
    """
    *arrays, sizes, degrees = _write_candidate_units(network, activations, favoured, config, rng)
    return Proposal(Network(network.inputs, network.outputs, *arrays), sizes, degrees)  # type: ignore[arg-type]


def insert_connections(
    network: Network, units: IntArray, sources: IntArray
) -> tuple[Network, NDArray[np.bool]]:
    """Connect `sources` to `units`, which must be sorted, with weights of zero.

    Returns:
        The new network, and a mask of its weights that is true for the new ones.
    """
    is_new = np.zeros(len(network.weights) + len(units), np.bool)
    is_new[network.starts[units] + np.arange(len(units))] = True
    all_sources, weights = np.empty(len(is_new), np.int64), np.zeros(len(is_new))
    is_old = ~is_new
    all_sources[is_new], all_sources[is_old], weights[is_old] = sources, network.sources, network.weights
    starts = network.starts + units.searchsorted(np.arange(len(network.starts)))
    return Network(network.inputs, network.outputs, network.kinds, starts, all_sources, weights), is_new


def find_missing_connections(network: Network, is_deep: bool) -> tuple[IntArray, IntArray]:
    """Return the units and sources of all connections that the summation units could gain."""
    signal_count, units = network.inputs + network.hidden, np.arange(len(network.kinds))
    readable_counts = network.inputs + np.minimum(units, network.hidden) * (
        is_deep | (units >= network.hidden)
    )
    # The spare last column receives NO_SOURCE.
    is_missing = np.arange(signal_count + 1) < (readable_counts * (network.kinds != BARE_PRODUCT))[:, None]
    is_missing[units.repeat(network.starts[1:] - network.starts[:-1]), network.sources] = False
    return is_missing.nonzero()  # type: ignore[no-any-return]


def add_connections(proposal: Proposal, units: IntArray, sources: IntArray) -> Proposal:
    """Add candidate connections to `proposal`. `units` must be sorted indices into its network."""
    network, is_new = insert_connections(proposal.network, units, sources)
    (sizes, degrees), is_old = np.ones((2, len(is_new)), np.int64), ~is_new
    sizes[is_old], degrees[is_old] = proposal.sizes, proposal.degrees
    return Proposal(network, sizes, degrees)
