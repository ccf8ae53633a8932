"""One source file, valid as C99 and as C++11, with no heap and no state.

Users' text enters it only as escaped string literals and sanitised identifiers.
"""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from rasidnet.errors import InputError
from rasidnet.export.formats import Precision, c_templates
from rasidnet.export.formats.expressions import (
    Syntax,
    deduplicate_names,
    iter_equations,
    list_feature_identifiers,
    make_identifier,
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
from rasidnet.option_names import format_option

_MAX_ORIGIN_LINES, _MAX_ORIGIN_LINE_LENGTH = 6, 500  # C99 limits the length of a string literal


def _format_double(value: float) -> str:
    return repr(value if abs(value) >= np.finfo(np.float64).tiny else 0.0)


def _format_float(value: float) -> str:
    limits = np.finfo(np.float32)
    if abs(value) > float(limits.max):
        raise InputError(
            f"The model has the constant {value:g}, which overflows a float. Use "
            f"{format_option('precision', 'double')}."
        )
    return f"{np.float32(value if abs(value) >= float(limits.tiny) else 0.0)!s}f"


def _format_function(name: str) -> str:
    if name == "max":
        return "fmax$f"
    return f"$name_{name}" if name in c_templates.LAW_HELPERS or FUNCTIONS[name].definition else f"{name}$f"


def _format_string(text: str) -> str:
    """Escape all but a few ASCII characters in octal: ?? starts a trigraph, and $ a placeholder."""
    escaped = re.sub(rb"[^\w .,:;()\[\]=+%-]", lambda match: b"\\%03o" % match[0][0], text.encode())
    return f'"{escaped.decode()}"'


def _format_array(declaration: str, items: Iterable[str]) -> str:
    return f"{declaration}[] = {{{', '.join(items)}}};"


def _make_enum_names(kind: str, labels: Iterable[str]) -> list[str]:
    return deduplicate_names(f"$NAME_{kind}_{make_identifier(label).upper()}" for label in labels)


def _format_enum(names: Iterable[str], count_name: str) -> str:
    return "enum {\n" + "".join(f"    {name},\n" for name in names) + f"    {count_name}\n}};\n"


def _format_category_tables(graph: InferenceGraph) -> str:
    lines = ["/* A category's value is its index in these lists. */"]
    for index, item in enumerate(graph.inputs):
        if item.categories:
            names = [*map(_format_string, item.categories), "0"]
            lines.append(_format_array(f"static const char *const $name_categories_{index}", names))
    tables = [f"$name_categories_{i}" if item.categories else "0" for i, item in enumerate(graph.inputs)]
    return "\n".join([*lines, _format_array("static const char *const *const $name_categories", tables), ""])


def _iter_feature_statements(
    graph: InferenceGraph, input_names: list[str], format_number: Callable[[float], str]
) -> Iterator[str]:
    if not graph.features:
        yield "(void)inputs;"
    for name, feature in zip(list_feature_identifiers(graph), graph.features, strict=True):
        pointer = f"&inputs[{input_names[feature.input]}]"
        match feature:
            case ScaledFeature(_, clip_min, clip_max, center, scale):
                constants = ", ".join(map(format_number, (clip_min, clip_max, center, scale)))
                expression = f"$name_number({pointer},\n        {constants})"
            case UnscaledFeature(_, default):
                expression = f"$name_is_missing({pointer}) ? {format_number(default)} : {pointer[1:]}"
            case ExcessFeature(_, bound, direction):
                expression = f"$name_excess({pointer}, {format_number(bound)}, {format_number(direction)})"
            case MissingFeature(_, present, missing):
                expression = (
                    f"$name_is_missing({pointer}) ? {format_number(missing)} : {format_number(present)}"
                )
            case LookupFeature(_, values, default):
                yield _format_array(
                    f"static const $real levels_{name}", map(format_number, [*values, default])
                )
                expression = f"$name_level({pointer}, levels_{name}, {len(values)})"
        yield f"const $real {name} = {expression};"


def _iter_helper_functions(
    body: str, missing_numbers: Iterable[float], format_number: Callable[[float], str]
) -> Iterator[str]:
    """Yield the static functions that `body` calls. An unused one would be a compiler warning."""
    if "&inputs[" in body:
        conditions = [f"*value == {format_number(number)}" for number in missing_numbers]
        yield c_templates.IS_MISSING.replace("$is_marker", " || ".join(conditions) or "0")
    helpers = c_templates.FEATURE_HELPERS | c_templates.LAW_HELPERS
    yield from (code for name, code in helpers.items() if f"$name_{name}(" in body)
    for name, function in FUNCTIONS.items():
        if function.definition and f"$name_{name}(" in body:
            expression = re.sub(
                r"\d+\.\d+", lambda match: format_number(float(match[0])), function.definition
            )
            expression = re.sub(r"\w+(?=\()", lambda match: _format_function(match[0]), expression)
            yield f"static $real $name_{name}($real a)\n{{\n    return {expression};\n}}\n"


def _format_origin(model: PredictiveModel) -> str:
    lines = [f"job       {model.provenance.job}", *model.format_summary()[:_MAX_ORIGIN_LINES]]
    literals = "".join(f"\n    {_format_string(line[:_MAX_ORIGIN_LINE_LENGTH] + '\n')}" for line in lines)
    return f"const char $name_origin[] ={literals};\n"


def render(model: PredictiveModel, name: str, precision: Precision = "double") -> str:
    graph = model.graph
    format_number = _format_float if precision == "single" else _format_double
    syntax = Syntax(line_break="\n        ", format_function=_format_function, format_number=format_number)
    input_labels, output_labels = [item.label for item in graph.inputs], graph.classes or graph.targets
    input_names, output_names = _make_enum_names("IN", input_labels), _make_enum_names("OUT", output_labels)
    outputs = [f"outputs[{output_name}]" for output_name in output_names]

    statements = list(_iter_feature_statements(graph, input_names, format_number))
    for left, right in iter_equations(graph, list_feature_identifiers(graph), "h{}", outputs, syntax):
        statements.append(f"{'' if left.startswith('outputs[') else 'const $real '}{left} = {right};")
    body = "".join(f"    {statement}\n" for statement in statements)
    signature = "$name_predict(const $real inputs[$NAME_INPUTS], $real outputs[$NAME_OUTPUTS])"
    if graph.classes:
        signature = f"int {signature}"
        description = "Writes each class's probability, and returns the index of the most probable"
        body += c_templates.PROBABILITIES[graph.probability_link]
    else:
        signature, description = f"void {signature}", "Writes each target"
    limit = float(np.finfo(np.float32 if precision == "single" else np.float64).max)
    missing_numbers = [number for number in graph.input_schema.missing_numbers if abs(number) <= limit]
    has_categories = any(item.categories for item in graph.inputs)

    sections = [
        c_templates.HEADER,
        _format_enum(input_names, "$NAME_INPUTS") + _format_enum(output_names, "$NAME_OUTPUTS"),
        f"/* {description}. */\n{signature};\n",
        *[c_templates.CATEGORY_DECLARATION] * has_categories,
        c_templates.END_OF_DECLARATIONS,
        _format_array("const char *const $name_input_names", map(_format_string, input_labels)),
        _format_array("const char *const $name_output_names", map(_format_string, output_labels)),
        _format_origin(model),
        *([_format_category_tables(graph), c_templates.CATEGORY_LOOKUP] if has_categories else []),
        *_iter_helper_functions(body, missing_numbers, format_number),
        f"{signature}\n{{\n{body}}}\n",
    ]
    prefix = re.sub(r"^(?=\d|x(_|$)|levels_)", "model_", make_identifier(name).lower())
    placeholders = {"name": prefix, "NAME": prefix.upper(), **c_templates.TYPE_PLACEHOLDERS[precision]}
    return re.sub(rf"\$({'|'.join(placeholders)})", lambda match: placeholders[match[1]], "\n".join(sections))
