"""Construction and growth of strictly layered networks, as in Li et al. (2003).

A new unit approximately preserves the network's output. Preserving it exactly would need weights of very
different sensitivities, which a search with one step size cannot optimise.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.elementary import mean, tanh, variance
from rasidnet.engine.kernels import propagation
from rasidnet.engine.kernels.jit import jit_kernel
from rasidnet.engine.network import (
    EXTRA_WEIGHT_COUNTS,
    PRODUCT,
    PRODUCT_KINDS,
    SIGMOID,
    TANH,
    TANH_PRODUCT,
    Network,
    Unit,
    assemble,
    insert_unit,
)
from rasidnet.engine.training import Training

# The paper's notation, such as 2:6:2:1. An n stands for the problem's input or output count.
ARCHITECTURE_PATTERN = r"(n|[1-9]\d{0,4})(:[1-9]\d{0,3}){1,16}:(n|[1-9]\d{0,3})"
FULL_PRODUCT_LIMIT = 16  # a product of more factors, each initially near 0, underflows
# The standard deviation of a new layer's net input, over which it is nearly linear. A product that starts too
# close to linear needs large weights to become nonlinear, and steps of one size cannot train those.
LINEAR_REGION_SCALE, PRODUCT_REGION_SCALE = 0.3, 0.6
SAMPLE_TILES = 64  # about how many tiles estimate the activations' means and variances
MAX_ARV_RATIO = 1.1  # `widen` halves a new unit's effect until the ARV rises by at most this factor
MAX_HALVINGS = 30
# Multiples of `Blueprint.spread` for a unit added by `widen`. A small gain z perturbs the output little. A
# summation unit that is a factor needs larger weights, or it would be nearly linear over standardised inputs.
NEW_GAIN_SCALE, NEW_FACTOR_SCALE = 0.25, 4.0


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """The unit kinds and the initialisation of a layered network.

    Attributes:
        kinds: The unit kind of each hidden layer, from `rasidnet.engine.network`. The last one repeats.
        output: The kind of the output units.
        spread: Initial weights are uniform in ±spread.
        fan_in: The maximum number of inputs of a multiplication unit added to the first layer.
    """

    kinds: Sequence[int]
    output: int
    spread: float
    fan_in: int

    def kind(self, layer: int) -> int:
        """Return the unit kind of hidden layer `layer`, counted from 1."""
        return self.kinds[min(layer, len(self.kinds)) - 1]


def parse_hidden_widths(architecture: str, inputs: int, outputs: int) -> list[int]:
    """Return the hidden layer widths of an `architecture` that matches ARCHITECTURE_PATTERN.

    Raises:
        ValueError: If its first or last width differs from `inputs` or `outputs`.
    """
    first, *widths, last = architecture.split(":")
    if first not in ("n", str(inputs)) or last not in ("n", str(outputs)):
        expected = ":".join([str(inputs), *widths, str(outputs)])
        raise ValueError(
            f"architecture={architecture} does not match the input and output counts; use {expected}"
        )
    return [int(width) for width in widths]


@jit_kernel
def _fill_uniform(rng: streams.Stream, spread: float, out: FloatArray) -> None:
    """Compiled because `streams.uniform` would take a tenth of a short run's time."""
    streams.draw_into(rng, out)
    for i in range(len(out)):
        out[i] = 2.0 * spread * out[i] - spread


def _sample_weights(training: Training, count: int, spread: float) -> FloatArray:
    weights = np.empty(count)
    _fill_uniform(training.initialisation, float(spread), weights)
    return weights


def _sample_unit(training: Training, kind: int, sources: list[int], spread: float) -> Unit:
    weights = _sample_weights(training, len(sources) + EXTRA_WEIGHT_COUNTS[kind], spread)
    return Unit(kind, list(sources), weights.tolist())


def _sample_input_indices(training: Training, count: int) -> list[int]:
    if count >= training.inputs:
        return list(range(training.inputs))
    return sorted(streams.permutation(training.initialisation, training.inputs)[:count].tolist())


def size(blueprint: Blueprint, inputs: int, widths: Sequence[int], outputs: int) -> int:
    """Return the parameter count of the network that `build` creates for these hidden `widths`."""
    sources_below = (
        min(inputs, blueprint.fan_in)
        if blueprint.kind(1) in PRODUCT_KINDS and inputs > FULL_PRODUCT_LIMIT
        else inputs
    )
    count = 0
    for layer, width in enumerate(widths, 1):
        count += width * (sources_below + EXTRA_WEIGHT_COUNTS[blueprint.kind(layer)])
        sources_below = width
    return count + outputs * (sources_below + 1)


@functools.lru_cache
def _build_topology(fan_in: int, inputs: int, kinds: tuple[int, ...], widths: tuple[int, ...]) -> Network:
    """Return fully connected layers, outputs included. The first layer reads the first `fan_in` inputs."""
    units: list[Unit] = []
    sources = list(range(fan_in))
    for kind, width in zip(kinds, widths, strict=True):
        first = inputs + len(units)
        units += [Unit(kind, sources, [0.0] * (len(sources) + EXTRA_WEIGHT_COUNTS[kind]))] * width
        sources = list(range(first, first + width))
    return assemble(inputs, widths[-1], units)


def build(
    training: Training, blueprint: Blueprint, widths: Sequence[int], *, sparse: bool = False
) -> Network:
    """Create fully connected layers with random weights.

    Args:
        training: The run, which supplies the input and output counts and the random stream.
        blueprint: The unit kinds and the weight range.
        widths: The number of units in each hidden layer.
        sparse: Whether first-layer multiplication units read only `blueprint.fan_in` random inputs. They
            always do if there are more than FULL_PRODUCT_LIMIT inputs.

    Returns:
        The new network.
    """
    inputs, spread = training.inputs, blueprint.spread
    kinds = (*map(blueprint.kind, range(1, len(widths) + 1)), blueprint.output)
    is_sparse = kinds[0] in PRODUCT_KINDS and (sparse or inputs > FULL_PRODUCT_LIMIT)
    fan_in = min(inputs, blueprint.fan_in) if is_sparse else inputs
    topology = _build_topology(fan_in, inputs, kinds, (*widths, training.outputs))
    starts, sources, weights = topology.starts.copy(), topology.sources.copy(), topology.weights.copy()
    end = 0
    for start, end in itertools.pairwise(starts[: widths[0] + 1].tolist()) if is_sparse else ():
        sources[start : start + fan_in] = _sample_input_indices(training, fan_in)
        weights[start:end] = _sample_weights(training, end - start, spread)
    _fill_uniform(training.initialisation, float(spread), weights[end:])
    return Network(inputs, training.outputs, topology.kinds.copy(), starts, sources, weights)


def _sample_activations(training: Training, network: Network, signals: list[int]) -> FloatArray:
    """Return the values of `signals` on evenly spaced training rows, as (signals, rows)."""
    step = max(1, len(training.rows.x) // SAMPLE_TILES)
    return propagation.compute_activations(network, training.rows.x[::step].copy(), 0)[signals]


def _sample_added_unit(training: Training, blueprint: Blueprint, network: Network, layer: int) -> Unit:
    kind, sources = blueprint.kind(layer), list(range(network.inputs))
    if layer > 1:
        sources = [
            network.inputs + u for u, depth in enumerate(network.compute_depths()) if depth == layer - 1
        ]
    elif kind in PRODUCT_KINDS and training.inputs > blueprint.fan_in:
        count = 1 + int(streams.uniform(training.initialisation, 1)[0] * blueprint.fan_in)
        sources = _sample_input_indices(training, count)
    unit = _sample_unit(training, kind, sources, blueprint.spread)
    if kind in PRODUCT_KINDS and layer > 1:  # start the factors near 1: many near 0 make the gradient vanish
        for i, values in enumerate(_sample_activations(training, network, sources)):
            unit.weights[i] += mean(values) - 1.0
    return unit


def _compute_constant_output(unit: Unit) -> float:
    """Return the output of `unit` if its net input is θ alone."""
    theta = unit.weights[-1]
    if unit.kind == SIGMOID:
        return 0.5 + 0.5 * float(tanh(0.5 * theta))
    return float(tanh(theta)) if unit.kind in (TANH, TANH_PRODUCT) else theta


def _insert_scaled_unit(
    network: Network, layer: int, unit: Unit, output_weights: list[float], scale: float
) -> Network:
    """Insert a copy of `unit`. `scale` multiplies its gain z or, if it has none, its `output_weights`."""
    units, depths, weights = network.units(), network.compute_depths(), list(unit.weights)
    consumers = [units[u] for u, depth in enumerate(depths) if depth == layer + 1] or units[network.hidden :]
    if unit.kind in PRODUCT_KINDS:
        weights[-2] *= NEW_GAIN_SCALE * scale
    else:
        output_weights = [weight * scale for weight in output_weights]
    unit = Unit(unit.kind, unit.sources, weights)
    constant = _compute_constant_output(unit)
    signal = insert_unit(units, network.inputs, sum(depth <= layer for depth in depths), unit)
    for consumer, weight in zip(consumers, output_weights, strict=True):
        if consumer.kind in PRODUCT_KINDS:
            consumer.connect(signal, constant - 1.0)  # the new factor starts near 1
        else:
            consumer.connect(signal, weight)
            consumer.weights[-1] -= weight * constant
    return assemble(network.inputs, network.outputs, units)


def widen(training: Training, blueprint: Blueprint, network: Network, layer: int) -> Network:
    """Add a random unit to a hidden layer, with an effect so small that the ARV rises by at most 10%.

    A summation unit that feeds products is not limited. Smaller weights would make it linear, and linear
    factors cannot move a network out of a symmetric local minimum.

    Args:
        training: The run.
        blueprint: The unit kinds and the weight range.
        network: A strictly layered network, which is not modified.
        layer: The hidden layer, from 1. The unit reads the layer below and feeds the layer above.

    Returns:
        The wider network.
    """
    unit = _sample_added_unit(training, blueprint, network, layer)
    width_above = network.compute_depths().count(layer + 1)
    output_weights = _sample_weights(training, width_above or network.outputs, blueprint.spread).tolist()
    if width_above and blueprint.kind(layer + 1) in PRODUCT_KINDS and unit.kind not in PRODUCT_KINDS:
        unit.weights = [weight * NEW_FACTOR_SCALE for weight in unit.weights]
        return _insert_scaled_unit(network, layer, unit, output_weights, 1.0)
    arv, scale = training.arv(network), 1.0
    for _ in range(MAX_HALVINGS):
        wider = _insert_scaled_unit(network, layer, unit, output_weights, scale)
        training.count(network, arv, evaluations=propagation.FORWARD_COST)
        if propagation.compute_arv(wider, training.rows) <= MAX_ARV_RATIO * arv:
            break
        scale *= 0.5
    return wider


def _add_identity_layer(network: Network) -> Network:
    """Append a hidden layer that copies each unit of the layer below with a one-factor product."""
    units = network.units()
    copies = [Unit(PRODUCT, [source], [0.0, 1.0, 0.0]) for source in units[-1].sources]
    for output in units[network.hidden :]:
        output.sources = [network.inputs + network.hidden + i for i in range(len(copies))]
    units[network.hidden : network.hidden] = copies
    return assemble(network.inputs, network.outputs, units)


def _add_random_layer(training: Training, blueprint: Blueprint, network: Network, kind: int) -> Network:
    """Append a hidden layer of one random unit per output, and draw the output weights again."""
    units = network.units()
    hidden, signals = (
        units[: network.hidden],
        [network.inputs + network.hidden + k for k in range(network.outputs)],
    )
    hidden += [_sample_unit(training, kind, units[-1].sources, blueprint.spread) for _ in signals]
    outputs = [
        _sample_unit(training, unit.kind, signals, blueprint.spread) for unit in units[network.hidden :]
    ]
    return assemble(network.inputs, network.outputs, hidden + outputs)


def _add_approximating_layer(training: Training, network: Network, kind: int) -> Network:
    """Append a hidden layer of one unit per output, which approximates that output's net input Σ v h.

    For small x = ε Σ v (h − h̄), each of ∏(1 + ε v (h − h̄)) − 1, tanh(x) and 4 sigmoid(x) − 2 is close to x.
    """
    units = network.units()
    hidden, outputs = units[: network.hidden], units[network.hidden :]
    sources = outputs[0].sources
    values = _sample_activations(training, network, sources)
    means, standard_deviations = [mean(h) for h in values], [math.sqrt(variance(h)) for h in values]
    signals = [network.inputs + network.hidden + k for k in range(network.outputs)]
    region = PRODUCT_REGION_SCALE if kind == PRODUCT else LINEAR_REGION_SCALE

    for own_signal, output in zip(signals, outputs, strict=True):
        *v, bias = output.weights
        epsilon = region / max(
            math.fsum(abs(a) * b for a, b in zip(v, standard_deviations, strict=True)), region * region
        )
        mean_sum = math.fsum(a * b for a, b in zip(v, means, strict=True))
        coefficients = [epsilon * a for a in v]
        if kind in PRODUCT_KINDS:
            # Each product below absorbs its coefficient into z and θ, so that its factor is h + 1.
            for source, coefficient, source_mean in zip(sources, coefficients, means, strict=True):
                term, coefficient = (hidden[source - network.inputs].weights, coefficient or region)
                term[-2:] = term[-2] * coefficient, (term[-1] - source_mean) * coefficient
            gain = math.sqrt(1.0 / epsilon)  # 1/ε is shared evenly between two weights
            weights = [*[-1.0] * len(sources), gain, -gain]
            if kind == TANH_PRODUCT:  # the net input must stay small
                weights[-2:], gain = (1.0, -1.0), 1.0 / epsilon
        else:
            weights, gain = [*coefficients, -epsilon * mean_sum], 1.0 / epsilon
            if kind == SIGMOID:
                gain, bias = 4.0 / epsilon, bias - 2.0 / epsilon
        hidden.append(Unit(kind, list(sources), weights))
        output.sources = list(signals)
        output.weights = [*(gain if signal == own_signal else 0.0 for signal in signals), bias + mean_sum]
    return assemble(network.inputs, network.outputs, hidden + outputs)


def deepen(training: Training, blueprint: Blueprint, network: Network) -> Network:
    """Add a new last hidden layer.

    The output is approximately preserved, except for products of bounded units. Those would need offsets far
    outside the units' range, which a search cannot move back, so they start from random weights.

    Args:
        training: The run.
        blueprint: The unit kinds and the weight range.
        network: A strictly layered network, which is not modified.

    Returns:
        The deeper network.
    """
    depth = max(network.compute_depths())
    kind = blueprint.kind(depth + 1)
    if kind == PRODUCT == blueprint.kind(depth) and network.outputs > 1:
        return _add_identity_layer(network)  # a product can absorb only one output's coefficient
    if kind in PRODUCT_KINDS and (blueprint.kind(depth) != PRODUCT or network.outputs > 1):
        return _add_random_layer(training, blueprint, network, kind)
    return _add_approximating_layer(training, network, kind)
