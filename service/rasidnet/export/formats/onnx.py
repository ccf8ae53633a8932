"""ONNX in double precision, with one input of shape (rows,) per raw column, named after the column."""

import json
import math
import re
from collections.abc import Container, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from rasidnet.engine.kernels.law_functions import ARCSINE_SERIES
from rasidnet.engine.network import ZERO_SUBSTITUTE
from rasidnet.export.formats.expressions import deduplicate_names
from rasidnet.export.formats.units import FUNCTIONS, build_outputs
from rasidnet.inference.graph import (
    ExcessFeature,
    InferenceGraph,
    Input,
    LookupFeature,
    MissingFeature,
    ScaledFeature,
    UnscaledFeature,
)
from rasidnet.inference.predictive_model import PredictiveModel
from rasidnet.optional_dependencies import import_optional_dependency
from rasidnet.tabular.encoding import SCORE_FLOOR
from rasidnet.tabular.table import find_case_sensitive_keys, normalise_category
from rasidnet.version import RELEASE

onnx = import_optional_dependency("onnx", "onnx")
_DOUBLE, _STRING = onnx.TensorProto.DOUBLE, onnx.TensorProto.STRING

# (opset, the IR version of that opset). Matching categories needs RegexFullMatch.
_NUMERIC_VERSIONS, _CATEGORICAL_VERSIONS = (17, 8), (20, 9)
_SPACE_PATTERN = r"[\s\v\x{1c}-\x{1f}\x{85}\p{Z}]"  # what Python's str.split removes, in RE2 syntax


class _GraphBuilder:
    """Collects nodes, and implements `units.Algebra` on tensors of shape (rows, 1).

    Internal values are named with a leading space, which no column's name has.
    """

    def __init__(self, first_input: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.row_count = self.add_node("Shape", first_input)
        self._ones = self.add_node("Expand", 1.0, self.add_node("Concat", self.row_count, [1], axis=0))

    def _add_constant_tensor(self, value: Any) -> str:
        name = f" c{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def add_node(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. An operand that is not a name becomes a constant."""
        names = [item if isinstance(item, str) else self._add_constant_tensor(item) for item in operands]
        output = output or f" v{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def build_sum(self, values: Sequence[str], weights: Sequence[float], bias: float) -> str:
        # Gemm, because runtimes fold the scalar operands around a MatMul into a single-precision factor.
        matrix = self.add_node("Concat", *values, self._ones, axis=1)
        return self.add_node("Gemm", matrix, np.reshape([*weights, bias], (-1, 1)))

    def build_product(self, factors: Sequence[str], gain: float | None) -> str:
        product = self._ones if gain is None else self.add_node("Mul", self._ones, gain)
        for factor in factors:
            product = self.add_node("Mul", product, factor)
        return product

    def add_constant(self, value: str, constant: float) -> str:
        return self.add_node("Add", value, constant)

    def _build_arcsine(self, value: str) -> str:
        """As `law_functions.asin`, because some runtimes have Asin in single precision only."""
        magnitude = self.add_node("Min", self.add_node("Abs", value), 1.0)
        is_large = self.add_node("Greater", magnitude, 0.5)
        root = self.add_node("Sqrt", self.build_sum([magnitude], [-0.5], 0.5))
        sine = self.add_node("Where", is_large, root, magnitude)
        square, series = self.add_node("Mul", sine, sine), self.add_node("Mul", sine, 0.0)
        for coefficient in ARCSINE_SERIES:
            series = self.add_constant(self.add_node("Mul", series, square), coefficient)
        angle = self.add_node("Mul", series, sine)
        angle = self.add_node("Where", is_large, self.build_sum([angle], [-2.0], 0.5 * math.pi), angle)
        return self.add_node("Mul", self.add_node("Sign", value), angle)

    def apply_function(self, name: str, value: str) -> str:
        if name == "asin":
            return self._build_arcsine(value)
        if name == "cos":  # some runtimes have Cos in single precision only
            name, value = "sin", self.add_constant(value, 0.5 * math.pi)
        return self.add_node(FUNCTIONS[name].onnx_operator, value)

    def _build_magnitude(self, value: str, zero_substitute: float) -> str:
        magnitude = self.add_node("Abs", value)
        return self.add_node("Where", self.add_node("Greater", magnitude, 0.0), magnitude, zero_substitute)

    def _build_power(self, base: str, exponent: float) -> str:
        power = self.add_node("Pow", self._build_magnitude(base, ZERO_SUBSTITUTE * (exponent < 0)), exponent)
        if exponent % 2:
            power = self.add_node(
                "Where", self.add_node("Less", base, 0.0), self.add_node("Neg", power), power
            )
        return power

    def build_powers(self, bases: Sequence[str], exponents: Sequence[float]) -> str:
        pairs = zip(bases, exponents, strict=True)
        return self.build_product(
            [base if p == 1.0 else self._build_power(base, p) for base, p in pairs], None
        )

    def apply_logarithm(self, value: str) -> str:
        return self.add_node("Log", self._build_magnitude(value, ZERO_SUBSTITUTE))

    def apply_minimum(self, value: str, minimum: float) -> str:
        return self.add_node("Max", value, minimum)


def _escape_pattern(text: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):x}}}" for c in text)


def _build_category_pattern(category: str, case_sensitive_keys: Container[str]) -> str:
    """Return an RE2 pattern for the spellings that `normalise_category` maps to the key of `category`."""
    key = normalise_category(category, case_sensitive_keys)
    ignores_case = key.casefold() not in case_sensitive_keys
    if re.fullmatch(r"-?\d+(\.\d+)?", key):
        body = _escape_pattern(key) + ("0*" if "." in key else r"(?:\.0+)?")
    else:
        spellings = dict.fromkeys([key, category, category.upper() if ignores_case else category])
        body = "|".join(f"{_SPACE_PATTERN}+".join(map(_escape_pattern, text.split())) for text in spellings)
    return f"{'(?i)' * ignores_case}{_SPACE_PATTERN}*(?:{body}){_SPACE_PATTERN}*"


def _add_input_nodes(builder: _GraphBuilder, item: Input, missing_numbers: Sequence[float]) -> str:
    """Return the input's numbers, or its category indices with −1 for a missing or unseen category."""
    add_node = builder.add_node
    if item.categories:
        indices: Any = -1
        case_sensitive_keys = find_case_sensitive_keys(item.categories)
        for index, category in enumerate(item.categories):
            pattern = _build_category_pattern(category, case_sensitive_keys)
            indices = add_node(
                "Where", add_node("RegexFullMatch", item.name, pattern=pattern), index, indices
            )
        return str(indices)
    values = item.name
    for number in missing_numbers:
        values = add_node("Where", add_node("Equal", values, number), np.nan, values)
    if item.lag:
        return add_node(
            "Slice", add_node("Concat", np.full(item.lag, np.nan), values, axis=0), [0], [-item.lag]
        )
    return values


def _add_feature_nodes(builder: _GraphBuilder, graph: InferenceGraph) -> list[str]:
    add_node = builder.add_node
    used_inputs = sorted({feature.input for feature in graph.features})
    missing_numbers = graph.input_schema.missing_numbers
    raw_values = {
        index: _add_input_nodes(builder, graph.inputs[index], missing_numbers) for index in used_inputs
    }
    features = []
    for feature in graph.features:
        value = raw_values[feature.input]
        match feature:
            case ScaledFeature(_, clip_min, clip_max, center, scale):
                is_missing = add_node("IsNaN", value)
                clipped = add_node("Clip", add_node("Where", is_missing, center, value), clip_min, clip_max)
                value = add_node(
                    "Where", is_missing, 0.0, add_node("Div", add_node("Sub", clipped, center), scale)
                )
            case UnscaledFeature(_, default):
                value = add_node("Where", add_node("IsNaN", value), default, value)
            case ExcessFeature(_, bound, direction):
                distance = add_node("Mul", add_node("Sub", value, bound), direction)
                value = add_node("Where", add_node("Greater", distance, 0.0), distance, 0.0)
            case MissingFeature(_, present, missing):
                value = add_node("Where", add_node("IsNaN", value), missing, present)
            case LookupFeature(_, values, default):
                value = add_node("Gather", [*values, default], value)
        features.append(add_node("Unsqueeze", value, [1]))
    return features


def _add_class_outputs(
    builder: _GraphBuilder, model: PredictiveModel, scores: Sequence[str], names: Sequence[str]
) -> list[Any]:
    add_node, (label_name, probabilities_name) = builder.add_node, names
    matrix = add_node("Concat", *scores, axis=1)
    if model.graph.probability_link == "softmax":
        add_node("Softmax", matrix, axis=1, output=probabilities_name)
    else:
        weights = add_node("Add", add_node("Max", matrix, 0.0), SCORE_FLOOR)
        add_node("Div", weights, add_node("ReduceSum", weights, [1]), output=probabilities_name)
    labels = model.labels.astype(object) if model.labels.dtype.kind == "U" else model.labels
    add_node("Gather", labels, add_node("ArgMax", probabilities_name, axis=1, keepdims=0), output=label_name)
    label_type = onnx.helper.np_dtype_to_tensor_dtype(labels.dtype)
    return [
        onnx.helper.make_tensor_value_info(label_name, label_type, ["rows"]),
        onnx.helper.make_tensor_value_info(probabilities_name, _DOUBLE, ["rows", len(labels)]),
    ]


def _add_numeric_outputs(
    builder: _GraphBuilder, model: PredictiveModel, values: Sequence[str], names: Sequence[str]
) -> list[Any]:
    add_node = builder.add_node
    for name, value in zip(names, values, strict=True):
        if model.lags:  # the first `lags` rows have no prediction
            row_indices = add_node("Range", 0, add_node("Squeeze", builder.row_count), 1)
            is_early = add_node("Less", row_indices, model.lags)
            add_node("Where", is_early, np.nan, add_node("Squeeze", value, [1]), output=name)
        else:
            add_node("Squeeze", value, [1], output=name)
    return [onnx.helper.make_tensor_value_info(name, _DOUBLE, ["rows"]) for name in names]


def render(model: PredictiveModel, name: str) -> bytes:
    graph, builder = model.graph, _GraphBuilder(model.inputs[0])
    values = build_outputs(builder, graph, _add_feature_nodes(builder, graph))
    names = [f"predicted_{target}" for target in model.targets] + ["probabilities"] * bool(model.classes)
    names = deduplicate_names([*model.inputs, *names])[len(model.inputs) :]
    outputs = (_add_class_outputs if model.classes else _add_numeric_outputs)(builder, model, values, names)
    columns = graph.input_schema.columns
    inputs = [
        onnx.helper.make_tensor_value_info(column, _DOUBLE if is_numeric else _STRING, ["rows"])
        for column, is_numeric in columns.items()
    ]
    opset, ir_version = _NUMERIC_VERSIONS if all(columns.values()) else _CATEGORICAL_VERSIONS
    proto = onnx.helper.make_model(
        onnx.helper.make_graph(builder.nodes, "rasidnet", inputs, outputs, builder.constants),
        opset_imports=[onnx.helper.make_opsetid("", opset)],
        ir_version=ir_version,
        producer_name="rasidnet",
        producer_version=RELEASE,
    )
    metadata = {"provenance": asdict(model.provenance), "classes": model.classes}
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in metadata.items() if value})
    content: bytes = proto.SerializeToString()
    return content
