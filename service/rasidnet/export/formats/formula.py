"""The model's equations as text, in the user's column names. Numbers have all their digits."""

import json
import re
from collections.abc import Iterator

from rasidnet.export.formats.expressions import (
    Expression,
    Syntax,
    deduplicate_names,
    format_excess,
    iter_equations,
    list_feature_labels,
    name_features,
)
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
from rasidnet.tabular.table import format_lagged_name
from rasidnet.text_formatting import escape_control_characters


def _format_power(base: Expression, exponent: float) -> str:
    return f"sqrt({base.text})" if exponent == 0.5 else f"{base.base}**{repr(exponent).removesuffix('.0')}"


_SYNTAX = Syntax(
    line_break="\n    ",
    format_power=_format_power,
    format_quotient=lambda numerator, denominator: f"{numerator.factor} / {denominator.base}",
)
_RESERVED_NAME_PATTERN = re.compile(
    rf"h\d+|x_.*|clip|log|sqrt|max|missing|score|probability|{'|'.join(FUNCTIONS)}"
)
_CLASS_WEIGHTS = {"softmax": "exp(score)", "clipped": f"max(score, 0) + {SCORE_FLOOR:g}"}


def _format_column(name: str) -> str:
    escaped = escape_control_characters(name)
    is_plain = name.isidentifier() and not _RESERVED_NAME_PATTERN.fullmatch(name) and name == escaped
    return name if is_plain else f"`{escaped.replace('`', '``')}`"


def _format_string(text: str) -> str:
    return escape_control_characters(json.dumps(text, ensure_ascii=False))


def _iter_feature_expressions(graph: InferenceGraph) -> Iterator[str]:
    for feature in graph.features:
        item = graph.inputs[feature.input]
        column = format_lagged_name(_format_column(item.name), item.lag)
        match feature:
            case ScaledFeature(_, clip_min, clip_max, center, scale):
                clipped = f"clip({column}, {clip_min!r}, {clip_max!r})"
                yield f"({clipped} {_SYNTAX.format_signed(-center)}) / {scale!r}"
            case UnscaledFeature():
                yield column
            case ExcessFeature():
                yield format_excess(column, feature, _SYNTAX)
            case MissingFeature(_, present, missing):
                yield f"{missing!r} if missing({column}) else {present!r}"
            case LookupFeature(_, values, default):
                pairs = zip(map(_format_string, item.categories or ()), values, strict=True)
                table = ", ".join(f"{category}: {value!r}" for category, value in pairs)
                yield f"{{{table}}}[{column}]" + (f" else {default!r}" if default else "")


def render(model: PredictiveModel, name: str) -> str:
    graph = model.graph
    names = deduplicate_names(
        "x_" + ("_".join(re.findall(r"[^\W_]+", label)) or "column") for label in list_feature_labels(graph)
    )
    outputs = [f"score[{_format_string(label)}]" for label in graph.classes or ()]
    outputs = outputs or list(map(_format_column, graph.targets))
    names, expressions = name_features(graph, names, _iter_feature_expressions(graph))
    features = [f"{left} = {right}" for left, right in expressions]
    units = [f"{left} = {right}" for left, right in iter_equations(graph, names, "h{}", outputs, _SYNTAX)]
    notes = ["# An x_ with no `else` is 0 where its column is empty or holds an unseen category."] * bool(
        features
    )
    if numbers := graph.input_schema.missing_numbers:
        notes.append(f"# These values count as empty: {', '.join(map(repr, numbers))}.")
    for function_name, function in FUNCTIONS.items():
        if function.definition and any(f"{function_name}(" in line for line in units):
            notes.append(f"# {function_name}(a) = {function.definition}")
    if graph.classes:
        notes.append(f"# {_format_column(graph.targets[0])} is the class with the highest score.")
        notes.append(f"# Probabilities are in proportion to {_CLASS_WEIGHTS[graph.probability_link]}.")
    sections = features, units[: -len(outputs)], units[-len(outputs) :], notes
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"
