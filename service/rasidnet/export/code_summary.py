"""The size of a C export, and its deviation from the model.

The deviation is measured without a compiler, by repeating the C code's operations in NumPy, in the same
order and precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.network import ZERO_SUBSTITUTE
from rasidnet.export.formats import Precision
from rasidnet.export.formats.units import build_outputs
from rasidnet.inference.graph import (
    ExcessFeature,
    Feature,
    InferenceGraph,
    LookupFeature,
    MissingFeature,
    ScaledFeature,
    UnscaledFeature,
)
from rasidnet.inference.predictive_model import PredictiveModel
from rasidnet.text_formatting import format_count

_MAX_ROW_COUNT, _MIN_ROW_COUNT = 20_000, 100
_MAX_CELL_COUNT = 20_000_000  # rows × signals

type _Values = NDArray[np.floating[Any]]


@dataclass(frozen=True, kw_only=True)
class CodeSummary:
    precision: Precision
    source_bytes: int
    constant_count: int
    constant_bytes: int
    operation_count: int  # arithmetic operations and function calls of the units, per prediction
    deviations: dict[str, float]  # in each target's units, or of each class's probability
    row_count: int  # how many random rows within the training ranges the deviations were measured on

    def format_lines(self) -> list[str]:
        name, deviation = max(self.deviations.items(), key=lambda item: item[1])
        return [
            f"code      {self.source_bytes:,} bytes of C in {self.precision} precision: "
            f"{format_count(self.constant_count, 'constant')} ({self.constant_bytes:,} bytes), "
            f"{format_count(self.operation_count, 'operation')} per prediction",
            f"deviation at most {deviation:.2g} from the model ({name}), on {self.row_count:,} random rows "
            "within the training ranges",
        ]


class _ArrayAlgebra:
    """Implements `units.Algebra` on arrays of one floating-point type, counting operations and constants."""

    def __init__(self, dtype: type[np.floating[Any]], row_count: int) -> None:
        self.operation_count = self.constant_count = 0
        self._dtype, self._row_count = dtype, row_count

    def make_constant(self, value: float) -> np.floating[Any]:
        self.constant_count += 1
        return self._dtype(value)

    def build_sum(self, values: Sequence[_Values], weights: Sequence[float], bias: float) -> _Values:
        self.operation_count += 2 * len(values)
        total = np.full(self._row_count, self.make_constant(bias))
        for value, weight in zip(values, weights, strict=True):
            total += self.make_constant(weight) * value
        return total

    def build_product(self, factors: Sequence[_Values], gain: float | None) -> _Values:
        self.operation_count += max(0, len(factors) - (gain is None))
        product = np.full(self._row_count, self._dtype(1.0) if gain is None else self.make_constant(gain))
        for factor in factors:
            product *= factor
        return product

    def add_constant(self, value: _Values, constant: float) -> _Values:
        self.operation_count += 1
        return value + self.make_constant(constant)

    def apply_function(self, name: str, value: _Values) -> _Values:
        self.operation_count += 1
        value = value.clip(-1, 1) if name == "asin" else value
        result: _Values = 0.5 + 0.5 * np.tanh(0.5 * value) if name == "sigmoid" else getattr(np, name)(value)
        return result

    def build_powers(self, bases: Sequence[_Values], exponents: Sequence[float]) -> _Values:
        factors = []
        for base, exponent in zip(bases, exponents, strict=True):
            if exponent != 1.0:
                self.operation_count += 1
                magnitude = np.abs(np.where((base == 0) & (exponent < 0), ZERO_SUBSTITUTE, base))
                power = magnitude ** self.make_constant(exponent)
                base = np.where((base < 0) & bool(exponent % 2), -power, power)
            factors.append(base)
        return self.build_product(factors, None)

    def apply_logarithm(self, value: _Values) -> _Values:
        return self.apply_function("log", np.abs(np.where(value == 0, ZERO_SUBSTITUTE, value)))

    def apply_minimum(self, value: _Values, minimum: float) -> _Values:
        self.operation_count += 1
        return np.maximum(value, self.make_constant(minimum))

    def build_feature(self, feature: Feature, x: FloatArray) -> _Values:
        """`x` is (rows, inputs), with no missing or unseen value."""
        values, make_constant = x[:, feature.input].astype(self._dtype), self.make_constant
        match feature:
            case ScaledFeature(_, clip_min, clip_max, center, scale):
                clipped: _Values = values.clip(make_constant(clip_min), make_constant(clip_max))
                return np.asarray((clipped - make_constant(center)) / make_constant(scale))
            case UnscaledFeature(_, default):
                return np.asarray(np.where(np.isnan(values), make_constant(default), values))
            case ExcessFeature(_, bound, direction):
                return np.asarray(np.maximum(direction * (values - make_constant(bound)), 0))
            case MissingFeature(_, present, missing):
                return np.where(np.isnan(values), make_constant(missing), make_constant(present))
            case LookupFeature(_, levels, default):
                return np.array(list(map(make_constant, [*levels, default])))[values.astype(np.int64)]


def _sample_inputs(graph: InferenceGraph) -> FloatArray:
    signal_count = len(graph.inputs) + graph.network.inputs + len(graph.network.kinds)
    row_count = min(_MAX_ROW_COUNT, max(_MIN_ROW_COUNT, _MAX_CELL_COUNT // signal_count))
    rng = np.random.default_rng(0)
    columns = [
        rng.integers(len(item.categories), size=row_count)
        if item.categories
        else rng.uniform(item.low, item.high, row_count)
        for item in graph.inputs
    ]
    return np.array(columns, np.float64).T


@np.errstate(all="ignore")
def summarise_c_code(model: PredictiveModel, source_bytes: int, precision: Precision) -> CodeSummary:
    graph, x = model.graph, _sample_inputs(model.graph)
    dtype = np.float32 if precision == "single" else np.float64
    algebra = _ArrayAlgebra(dtype, len(x))
    features = [algebra.build_feature(feature, x) for feature in graph.features]
    actual = np.column_stack(build_outputs(algebra, graph, features)).astype(np.float64)
    expected, _ = model.predictor.evaluate(x)
    if graph.classes:
        actual, expected = (
            model.compute_probabilities(actual).astype(dtype),
            model.compute_probabilities(expected),
        )
    deviations = np.nan_to_num(np.abs(actual - expected), nan=np.inf, posinf=np.inf).max(axis=0)
    names = [f"probability_{name}" for name in graph.classes or ()] or graph.targets
    return CodeSummary(
        precision=precision,
        source_bytes=source_bytes,
        constant_count=algebra.constant_count,
        constant_bytes=algebra.constant_count * np.dtype(dtype).itemsize,
        operation_count=algebra.operation_count,
        deviations=dict(zip(names, deviations.tolist(), strict=True)),
        row_count=len(x),
    )
