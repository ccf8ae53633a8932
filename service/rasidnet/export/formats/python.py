"""One Python file that depends only on NumPy. Users' text enters it only through `repr`."""

import pprint
import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rasidnet.engine.network import ZERO_SUBSTITUTE
from rasidnet.export.formats.expressions import Syntax, iter_equations, list_feature_identifiers
from rasidnet.export.formats.units import FUNCTIONS
from rasidnet.inference.graph import (
    ExcessFeature,
    InferenceGraph,
    LookupFeature,
    MissingFeature,
    ScaledFeature,
    UnscaledFeature,
)
from rasidnet.inference.predictive_model import PredictiveModel
from rasidnet.tabular.encoding import SCORE_FLOOR
from rasidnet.tabular.readers.number_parsing import NUMERIC_NULL_TOKENS
from rasidnet.tabular.table import find_case_sensitive_keys, normalise_category, normalise_name

_CLASS_WEIGHTS = {
    "softmax": "np.exp(scores - scores.max(axis=1, keepdims=True))",
    "clipped": f"np.maximum(scores, 0.0) + {SCORE_FLOOR!r}",
}

_HEAD = '''"""A model trained by rasidnet. It needs only NumPy.

`predict(data)` takes raw columns: a data frame, a mapping from the names in INPUTS to their values, or an
array with one row per sample and the columns of INPUTS in order. Scaling and encoding are built in.
"""

import re
import unicodedata

import numpy as np
'''

_PREDICT_NUMBERS = '''
def predict(data):
    """One value per row; with several targets, (rows, targets). The first LAGS rows of a series get NaN."""
    results = _evaluate_network(_get_columns(data))
    results[:LAGS] = np.nan
    return results[:, 0] if len(TARGETS) == 1 else results
'''

_PREDICT_CLASSES = '''
def predict_proba(data):
    """(rows, classes), in the order of CLASSES."""
    scores = _evaluate_network(_get_columns(data))
    weights = {weights}
    return weights / weights.sum(axis=1, keepdims=True)


def predict(data):
    """The most probable class of each row."""
    return np.array(CLASSES)[predict_proba(data).argmax(axis=1)]
'''

_HELPERS = r'''
def _normalise(text, case_sensitive=()):
    text = " ".join(unicodedata.normalize("NFKC", str(text)).split())
    return text if text.casefold() in case_sensitive else text.casefold()


def _get_columns(data):
    """Each input's cells. Names match regardless of case and stray spaces."""
    names = list(data) if hasattr(data, "keys") else getattr(data, "columns", None)
    if names is not None and all(isinstance(name, str) for name in names):
        keys = {_normalise(name): name for name in names}
        keys = {name: name if name in names else keys.get(_normalise(name)) for name in INPUTS}
        if None in keys.values():
            raise ValueError(f"The data lacks the columns {[name for name in INPUTS if not keys[name]]}.")
        return {name: np.atleast_1d(data[key]) for name, key in keys.items()}
    rows = data if isinstance(data, np.ndarray) else np.array(data, dtype=object)
    if rows.ndim < 2:
        rows = rows.reshape(-1, 1) if len(INPUTS) == 1 else rows.reshape(1, -1)
    for order in INPUTS, LAYOUT, [name for name in LAYOUT if name not in TARGETS]:
        if len(order) == rows.shape[1] and set(INPUTS) <= set(order):
            return {name: rows[:, order.index(name)] for name in INPUTS}
    raise ValueError(f"The data has {rows.shape[1]} columns. Give these, in order: {INPUTS}.")


def _parse_numbers(cells, lag):
    if cells.dtype.kind == "m" and DURATIONS_IN_SECONDS:
        cells = cells / np.timedelta64(1, "s")
    if cells.dtype.kind not in "fiub":
        cells = [np.nan if _normalise(cell) in MISSING else float(cell) for cell in cells]
    cells = np.where(np.isin(cells, MISSING_NUMBERS), np.nan, cells)
    return np.concatenate([np.full(lag, np.nan), cells])[: len(cells)]


def _scale_number(cells, low, high, center, scale, lag=0):
    """Clip and scale an input. A missing value counts as the training mean."""
    return np.nan_to_num((np.clip(_parse_numbers(cells, lag), low, high) - center) / scale)


def _measure_excess(cells, bound, direction, lag=0):
    """How far an input is beyond `bound`: above it if direction is 1, below it if it is -1."""
    return np.fmax(direction * (_parse_numbers(cells, lag) - bound), 0.0)


def _fill_missing(cells, default, lag=0):
    values = _parse_numbers(cells, lag)
    return np.where(np.isnan(values), default, values)


def _indicate_missing(cells, present, missing, lag=0):
    return np.where(np.isnan(_parse_numbers(cells, lag)), missing, present)


def _encode_category(cells, values, default, case_sensitive=()):
    """A missing or unseen category gets `default`. 3.0 is the same category as 3."""
    is_null = lambda cell: cell is None or (isinstance(cell, float) and np.isnan(cell))
    keys = ("" if is_null(cell) else _normalise(cell, case_sensitive) for cell in cells)
    keys = (key.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", key) else key for key in keys)
    return np.array([values.get(key, default) for key in keys])
'''


_LAW_HELPERS = {
    "power": f'''
def power(base, exponent):
    """A fractional power of a negative number keeps its sign. A divisor of 0 is replaced."""
    magnitude = np.where((base == 0) & (exponent < 0), {ZERO_SUBSTITUTE}, np.abs(base)) ** exponent
    return np.where((base < 0) & (exponent % 2 != 0), -magnitude, magnitude)
''',
    "log": f"""
def log(value):
    return np.log(np.where(value == 0, {ZERO_SUBSTITUTE}, np.abs(value)))
""",
    "asin": """
def asin(value):
    return np.arcsin(np.clip(value, -1, 1))
""",
}


def _format_function(name: str) -> str:
    if name == "max":
        return "np.maximum"
    return name if name in _LAW_HELPERS or FUNCTIONS[name].definition else f"np.{name}"


def _iter_function_definitions() -> Iterator[str]:
    for name, function in FUNCTIONS.items():
        if function.definition:
            expression = re.sub(r"\w+(?=\()", lambda match: _format_function(match[0]), function.definition)
            yield f"\ndef {name}(a):\n    return {expression}\n"


def _format_constant(name: str, value: Any) -> str:
    text = pprint.pformat(value, width=107 - len(name), sort_dicts=False, compact=True)
    return f"{name} = " + text.replace("\n", "\n" + " " * (len(name) + 3))


def _iter_feature_expressions(graph: InferenceGraph) -> Iterator[str]:
    for feature in graph.features:
        item = graph.inputs[feature.input]
        cells, lag = f"column[{item.name!r}]", f", lag={item.lag}" if item.lag else ""
        match feature:
            case ScaledFeature(_, clip_min, clip_max, center, scale):
                yield f"_scale_number({cells}, {clip_min!r}, {clip_max!r}, {center!r}, {scale!r}{lag})"
            case UnscaledFeature(_, default):
                yield f"_fill_missing({cells}, {default!r}{lag})"
            case ExcessFeature(_, bound, direction):
                yield f"_measure_excess({cells}, {bound!r}, {direction!r}{lag})"
            case MissingFeature(_, present, missing):
                yield f"_indicate_missing({cells}, {present!r}, {missing!r}{lag})"
            case LookupFeature(_, values, default):
                exact_keys = sorted(find_case_sensitive_keys(item.categories or ()))
                keys = [normalise_category(category, exact_keys) for category in item.categories or ()]
                arguments = [dict(zip(keys, values, strict=True)), default, *filter(None, [exact_keys])]
                yield f"_encode_category({cells}, {', '.join(map(repr, arguments))})"


def _format_network_function(graph: InferenceGraph) -> str:
    names, output_count = list_feature_identifiers(graph), len(graph.outputs)
    outputs = [f"results[:, {index}]" for index in range(output_count)]
    syntax = Syntax(line_break="\n        ", format_function=_format_function)
    features = zip(names, _iter_feature_expressions(graph), strict=True)
    equations = iter_equations(graph, names, "h{}", outputs, syntax)
    lines = [
        f"results = np.empty((len(column[INPUTS[0]]), {output_count}))",
        "",
        *(f"{left} = {right}" for left, right in features),
        "",
        *(f"{left} = ({right})" if "\n" in right else f"{left} = {right}" for left, right in equations),
        "return results",
    ]
    return "\ndef _evaluate_network(column):\n" + "".join(f"    {line}".rstrip() + "\n" for line in lines)


def render(model: PredictiveModel, name: str) -> str:
    task = {"CLASSES": model.labels.tolist()} if model.classes else {"LAGS": model.lags}
    constants = {"INPUTS": list(model.inputs), "TARGETS": list(model.targets), **task}
    schema = model.graph.input_schema
    constants |= {
        "LAYOUT": list(schema.layout),
        "MISSING": [*NUMERIC_NULL_TOKENS, *map(normalise_name, schema.missing_markers)],
        "MISSING_NUMBERS": schema.missing_numbers,
        "DURATIONS_IN_SECONDS": model.durations_in_seconds,
    }
    parts = [
        _HEAD,
        "".join(_format_constant(*item) + "\n" for item in constants.items()),
        _PREDICT_CLASSES.format(weights=_CLASS_WEIGHTS[model.graph.probability_link])
        if model.classes
        else _PREDICT_NUMBERS,
        _format_network_function(model.graph),
        *_iter_function_definitions(),
        *(_LAW_HELPERS.values() if model.graph.law_unit_count else ()),
        _HELPERS,
        "\n" + _format_constant("PROVENANCE", asdict(model.provenance)) + "\n",
    ]
    return "\n".join(parts)
