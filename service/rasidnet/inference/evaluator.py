"""Evaluates a graph on raw rows: input scaling, the network and input range checks in one compiled pass."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.elementary import clip
from rasidnet.engine.kernels.jit import jit_inline, jit_kernel
from rasidnet.engine.kernels.law_propagation import propagate_law_forward, store_log_magnitude
from rasidnet.engine.kernels.propagation import propagate_forward
from rasidnet.engine.kernels.simd import (
    VECTOR_WIDTH,
    allocate_aligned,
    load,
    reduce_sum,
    select_if_less,
    store,
)
from rasidnet.engine.kernels.transcendental import TANH_LIMIT, tanh
from rasidnet.engine.network import TANH, Network, assemble
from rasidnet.inference.decoding import apply_target_link
from rasidnet.inference.graph import (
    ExcessFeature,
    InferenceGraph,
    LookupFeature,
    MissingFeature,
    OutputTerm,
    ScaledFeature,
    UnscaledFeature,
)

OUT_OF_RANGE, MISSING = 0, 1  # kinds of anomaly; an unseen category is out of range
MAX_EXAMPLE_ROWS = 5
_SCALED, _MISSING_INDICATOR = -1, -2  # replace the category count of a feature that is not a lookup

# Each input's (minimum, maximum) over the training rows; each feature's (input index, offset into the
# constants, category count); the constants. Numba dispatches faster on a plain tuple than on a named one.
type _PackedFeatures = tuple[FloatArray, IntArray, FloatArray]
# Each step unit's source signal, and its (weight, bias).
type _PackedSteps = tuple[IntArray, FloatArray]


@jit_inline
def _store_steps(steps: _PackedSteps, signals: FloatArray) -> None:
    """Fill the last `signals` with the step units. tanh is skipped where it is ±1 in every lane."""
    sources, weights = steps
    for step in range(len(sources)):
        net_input = load(signals, sources[step]) * weights[step, 0] + weights[step, 1]
        is_saturated = not reduce_sum(select_if_less(net_input * net_input, TANH_LIMIT**2, 1.0, 0.0))
        value = clip(net_input, -1.0, 1.0) if is_saturated else tanh(net_input)
        store(signals, len(signals) - len(sources) + step, value)


@jit_kernel
def _evaluate_rows(
    network: Network,
    law: Network | None,
    features: _PackedFeatures,
    steps: _PackedSteps,
    x: FloatArray,
    column_indices: IntArray,
    strides: tuple[int, int],
    outputs: FloatArray,
    anomalies: IntArray,
) -> int:
    """Fill `outputs` and `anomalies`, and return the number of anomalous values.

    Input i of a row is x[row × strides[0] + column_indices[i] × strides[1]]. `network` reads the features,
    then the units of `law`, then `steps`. Numba compiles the law's code only for a model that has one.
    """
    input_ranges, descriptors, constants = features
    raw = allocate_aligned(len(input_ranges))
    scaled = allocate_aligned(network.inputs)
    signals = allocate_aligned(network.inputs + len(network.kinds))
    auxiliary = allocate_aligned(0 if law is None else 2 * network.inputs)
    tile = scaled.reshape(1, network.inputs, VECTOR_WIDTH)
    anomaly_count = 0
    for first_row in range(0, len(outputs), VECTOR_WIDTH):
        lane_count = min(VECTOR_WIDTH, len(outputs) - first_row)
        for i in range(len(input_ranges)):
            start = first_row * strides[0] + column_indices[i] * strides[1]
            low, high = input_ranges[i, 0], input_ranges[i, 1]
            for lane in range(lane_count):
                value = x[np.uint64(start + lane * strides[0])]
                raw[i, lane] = value
                if not low <= value <= high:
                    anomaly_count += 1
                    kind = OUT_OF_RANGE if value == value else MISSING
                    anomalies[i, kind, 0] += 1
                    if anomalies[i, kind, 0] <= MAX_EXAMPLE_ROWS:
                        anomalies[i, kind, anomalies[i, kind, 0]] = first_row + lane
        for f in range(len(descriptors)):
            i, offset, category_count = descriptors[f, 0], descriptors[f, 1], descriptors[f, 2]
            if category_count == _SCALED:
                clipped = clip(load(raw, i), constants[offset], constants[offset + 1])
                store(scaled, f, (clipped - constants[offset + 2]) / constants[offset + 3])
                for lane in range(lane_count if anomalies[i, MISSING, 0] else 0):
                    scaled[f, lane] = (
                        scaled[f, lane] if raw[i, lane] == raw[i, lane] else constants[offset + 4]
                    )
            elif category_count == _MISSING_INDICATOR:
                for lane in range(lane_count):
                    scaled[f, lane] = constants[offset + int(raw[i, lane] != raw[i, lane])]
            else:
                for lane in range(lane_count):
                    code = raw[i, lane]
                    level = int(code) if 0 <= code < category_count else category_count
                    scaled[f, lane] = constants[offset + level]
        if law is not None:
            for f in range(len(descriptors)):
                store_log_magnitude(scaled, f, auxiliary)
            propagate_law_forward(law, law.weights, scaled, auxiliary)
        _store_steps(steps, scaled)
        propagate_forward(network, network.weights, tile, 0, signals)
        for output in range(network.outputs):
            for lane in range(lane_count):
                outputs[first_row + lane, output] = signals[len(signals) - network.outputs + output, lane]
    return anomaly_count


def _pack_features(graph: InferenceGraph) -> _PackedFeatures:
    descriptors: list[tuple[int, int, int]] = []
    constants: list[float] = []
    for feature in graph.features:
        match feature:
            case ScaledFeature(_, clip_min, clip_max, center, scale):
                category_count, values = _SCALED, [clip_min, clip_max, center, scale, 0.0]
            case UnscaledFeature(_, default):
                category_count, values = _SCALED, [-math.inf, math.inf, 0.0, 1.0, default]
            case ExcessFeature(_, bound, direction):
                category_count, values = (
                    _SCALED,
                    [*sorted((bound, direction * math.inf)), bound, direction, 0.0],
                )
            case MissingFeature(_, present, missing):
                category_count, values = _MISSING_INDICATOR, [present, missing]
            case LookupFeature(_, levels, default):
                category_count, values = len(levels), [*levels, default]
        descriptors.append((feature.input, len(constants), category_count))
        constants += values
    return (
        np.array([(item.low, item.high) for item in graph.inputs], np.float64),
        np.array(descriptors, np.int64).reshape(-1, 3),
        np.array(constants, np.float64),
    )


def _split_network(network: Network, law_unit_count: int) -> tuple[Network | None, Network]:
    """Return the first `law_unit_count` units, and the others as a network that has those as inputs too."""
    if not law_unit_count:
        return None, network
    units, input_count = network.units(), network.inputs
    return (
        assemble(input_count, 1, units[:law_unit_count]),
        assemble(input_count + law_unit_count, network.outputs, units[law_unit_count:]),
    )


def _extract_steps(network: Network) -> tuple[_PackedSteps, Network]:
    """Return the steep tanh units of one input, and the others as a network that has those as inputs too."""
    units = dict(enumerate(network.units(), network.inputs))
    steps = {
        signal: unit
        for signal, unit in list(units.items())[: network.hidden]
        if unit.kind == TANH and len(unit.sources) == 1 and unit.sources[0] < network.inputs
        if abs(unit.weights[0]) >= TANH_LIMIT
    }
    others = [signal for signal in units if signal not in steps]
    new_signals = {signal: index for index, signal in enumerate([*range(network.inputs), *steps, *others])}
    sources = np.array([unit.sources[0] for unit in steps.values()], np.int64)
    weights = np.array([unit.weights for unit in steps.values()], np.float64).reshape(-1, 2)
    renumbered = [replace(units[i], sources=[new_signals[s] for s in units[i].sources]) for i in others]
    return (sources, weights), assemble(network.inputs + len(steps), network.outputs, renumbered)


def _sum_terms(terms: tuple[OutputTerm, ...], outputs: FloatArray) -> FloatArray:
    first, *others = (t.weight * apply_target_link(outputs[:, t.source], t.link, t.minimum) for t in terms)
    return sum(others, first)


class RowEvaluator(Protocol):
    """The interface of `Evaluator`, which `IntervalEvaluator` also implements."""

    output_count: int

    def __call__(
        self, x: FloatArray, column_indices: IntArray | None = None
    ) -> tuple[FloatArray, IntArray | None]: ...


class Evaluator:
    """A graph packed into the arrays that the kernel reads."""

    def __init__(self, graph: InferenceGraph) -> None:
        self._features = _pack_features(graph)
        self._output_terms = graph.outputs if graph.has_output_terms else None
        self.output_count = len(graph.outputs)
        self._law, network = _split_network(graph.network, graph.law_unit_count)
        self._steps, self._network = _extract_steps(network)
        self._default_indices = np.arange(len(graph.inputs))

    def __call__(
        self, x: FloatArray, column_indices: IntArray | None = None
    ) -> tuple[FloatArray, IntArray | None]:
        """Evaluate the graph.

        Args:
            x: Raw values, of shape (rows, columns).
            column_indices: The column of each of the graph's inputs. By default they are in order.

        Returns:
            The outputs, of shape (rows, outputs), and the anomalies, or None if there are none.
            `anomalies[input, kind]` holds a row count and then the first MAX_EXAMPLE_ROWS row indices.
        """
        row_count, column_count = x.shape
        is_column_major = x.flags.f_contiguous
        flat = x.ravel("F" if is_column_major else "C")
        flat.setflags(write=False)  # one compiled signature then serves read-only arrays too
        outputs = np.empty((row_count, self._network.outputs))
        anomalies = np.zeros((len(self._default_indices), 2, 1 + MAX_EXAMPLE_ROWS), np.int64)
        indices = self._default_indices if column_indices is None else column_indices
        strides = (1, row_count) if is_column_major else (column_count, 1)
        count = _evaluate_rows(
            self._network, self._law, self._features, self._steps, flat, indices, strides, outputs, anomalies
        )
        if self._output_terms:
            outputs = np.column_stack([_sum_terms(terms, outputs) for terms in self._output_terms])
        return outputs, anomalies if count else None
