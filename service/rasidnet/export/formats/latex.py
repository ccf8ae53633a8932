"""The model's equations as LaTeX, to `\\input` into a document that uses amsmath."""

from collections.abc import Iterable, Iterator

from rasidnet.export.formats.expressions import (
    Expression,
    Syntax,
    deduplicate_names,
    format_excess,
    iter_equations,
    list_feature_labels,
    name_features,
)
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
from rasidnet.text_formatting import escape_latex

_LEGEND = r"""% Needs \usepackage{amsmath}; with \allowdisplaybreaks it may run over several pages.
% An x with no `otherwise' is 0 where its column is empty or holds an unseen category.
% sigmoid(a) = 1 / (1 + exp(-a)).
"""
_NEW_ROW = " \\\\\n"


def _format_number(value: float) -> str:
    digits, _, exponent = repr(value).partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


def _format_power(base: Expression, exponent: float) -> str:
    if exponent == 0.5:
        return rf"\sqrt{{{base.text}}}"
    return f"{{{base.base}}}^{{{_format_number(exponent).removesuffix('.0')}}}"


def _format_quotient(numerator: Expression, denominator: Expression) -> str:
    if _NEW_ROW in numerator.text + denominator.text:  # a fraction cannot span rows
        return f"{numerator.factor} / {denominator.base}"
    return rf"\frac{{{numerator.text}}}{{{denominator.text}}}"


_SYNTAX = Syntax(
    line_break=_NEW_ROW + r"&\quad ",
    terms_per_line=2,
    multiplication=r" \cdot ",
    format_function=r"\operatorname{{{}}}".format,
    format_number=_format_number,
    format_power=_format_power,
    format_quotient=_format_quotient,
)


def _format_text(text: str) -> str:
    return rf"\text{{{escape_latex(text)}}}"


def _format_cases(cases: Iterable[tuple[float, str]], otherwise: float | None) -> str:
    rows = [*cases, *([] if otherwise is None else [(otherwise, r"\mathrm{otherwise}")])]
    body = _NEW_ROW.join(f"{_format_number(value)} & {condition}" for value, condition in rows)
    return f"\\begin{{cases}}\n{body}\n\\end{{cases}}"


def _iter_feature_expressions(graph: InferenceGraph) -> Iterator[str]:
    for feature in graph.features:
        item = graph.inputs[feature.input]
        column = _format_text(item.name) + (f"_{{t-{item.lag}}}" if item.lag else "")
        match feature:
            case ScaledFeature(_, clip_min, clip_max, center, scale):
                bounds = f"{_format_number(clip_min)}, {_format_number(clip_max)}"
                clipped = rf"\operatorname{{clip}}({column}, {bounds})"
                yield rf"\frac{{{clipped} {_SYNTAX.format_signed(-center)}}}{{{_format_number(scale)}}}"
            case UnscaledFeature():
                yield column
            case ExcessFeature():
                yield format_excess(column, feature, _SYNTAX)
            case MissingFeature(_, present, missing):
                yield _format_cases([(missing, rf"\operatorname{{missing}}({column})")], present)
            case LookupFeature(_, values, default):
                conditions = [f"{column} = {_format_text(category)}" for category in item.categories or ()]
                yield _format_cases(zip(values, conditions, strict=True), default or None)


def _format_probability(graph: InferenceGraph) -> tuple[str, str]:
    own, other = (
        rf"\exp(s_{index})"
        if graph.probability_link == "softmax"
        else rf"(\max(s_{index}, 0) + {_format_number(SCORE_FLOOR)})"
        for index in "ck"
    )
    return f"P({_format_text(graph.targets[0])} = c)", rf"\frac{{{own}}}{{\sum_k {other}}}"


def render(model: PredictiveModel, name: str) -> str:
    graph = model.graph
    names = [f"x_{{{_format_text(label)}}}" for label in deduplicate_names(list_feature_labels(graph), " ")]
    outputs = [f"s_{{{_format_text(label)}}}" for label in graph.classes or ()]
    outputs = outputs or list(map(_format_text, graph.targets))
    names, feature_equations = name_features(graph, names, _iter_feature_expressions(graph))
    equations = [
        *feature_equations,
        *iter_equations(graph, names, "h_{{{}}}", outputs, _SYNTAX),
        *([_format_probability(graph)] if graph.classes else []),
    ]
    body = _NEW_ROW.join(f"{left} &= {right}" for left, right in equations)
    numbers = ", ".join(map(repr, graph.input_schema.missing_numbers))
    legend = _LEGEND + (numbers and f"% These values count as empty: {numbers}.\n")
    return f"{legend}\\begin{{align*}}\n{body}\n\\end{{align*}}\n"
