"""Each format, run the way its users would run it: (rows, targets) or probabilities for raw columns."""

import ast
import json
import operator
import re
import runpy
import subprocess
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import rasidnet
from rasidnet.tabular.table import shift_values
from rasidnet.text_formatting import escape_control_characters
from tests.export.cases import to_probabilities

WARNINGS = ["-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wdouble-promotion", "-Werror"]
STRICT_C = ["gcc", "-std=c99", *WARNINGS]
STRICT_CPP = ["g++", "-x", "c++", "-std=c++11", *WARNINGS]


def _save_model(model, name):
    model.save(name, force=True)
    return name


def _predict_and_check(model, data):
    if not model.classes:
        return model.predict(data)
    probabilities = model.predict_proba(data)
    assert list(model.predict(data)) == list(model.labels[probabilities.argmax(axis=1)])
    return probabilities


def run_json(model, data):
    return _predict_and_check(rasidnet.load(_save_model(model, "model.json")), data)


def run_python(model, data):
    module = runpy.run_path(_save_model(model, "model.py"))
    if model.classes:
        assert list(module["predict"](data)) == list(
            model.labels[module["predict_proba"](data).argmax(axis=1)]
        )
    return module["predict_proba" if model.classes else "predict"](data)


def run_onnx(model, data):
    onnx.checker.check_model(_save_model(model, "model.onnx"), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession("model.onnx", options)
    outputs = session.run(None, {item.name: data[item.name] for item in session.get_inputs()})
    if model.classes:
        assert list(outputs[0]) == list(model.labels[outputs[1].argmax(axis=1)])
        return outputs[1]
    return np.column_stack(outputs)


C_MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "model.c"
int main(void) {
    char line[200], *end;
    REAL inputs[MODEL_INPUTS], outputs[MODEL_OUTPUTS];
    int i = 0, o;
    while (fgets(line, sizeof line, stdin)) {
        for (end = line; *end != '\n'; end++) {}
        *end = 0;
        inputs[i] = line[0] == 'n' ? (REAL)strtod(line + 1, 0) : CATEGORY(i, line + 1);
        if (++i < MODEL_INPUTS) continue;
        i = 0;
        model_predict(inputs, outputs);
        for (o = 0; o < MODEL_OUTPUTS; o++) printf("%.17g ", (double)outputs[o]);
    }
    return 0;
}
"""


def run_c(model, data, compiler=STRICT_C, precision="double"):
    model.save("model.c", precision=precision, force=True)
    Path("main.c").write_text(C_MAIN)
    inputs = model.graph.inputs
    lookup = "model_category(i, t)" if any(item.categories for item in inputs) else "0"
    definitions = f"-DCATEGORY(i,t)={lookup}", f"-DREAL={'float' if precision == 'single' else 'double'}"
    subprocess.run([*compiler, *definitions, "main.c", "-o", "main", "-lm"], check=True)
    columns = [
        [f"t{cell}" for cell in data[item.name]]
        if item.categories
        else [f"n{cell!r}" for cell in shift_values(data[item.name], item.lag).tolist()]
        for item in inputs
    ]
    cells = "".join(f"{cell}\n" for row in zip(*columns, strict=True) for cell in row)
    stdout = subprocess.run(["./main"], input=cells.encode(), capture_output=True, check=True).stdout
    return _mask_lagged_rows(model, np.array(stdout.split(), float).reshape(len(columns[0]), -1))


def _mask_lagged_rows(model, results):
    results[: model.lags] = np.nan
    return results


OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def _evaluate_node(node, scope):
    match node:
        case ast.BinOp(left, op, right):
            return OPERATORS[type(op)](_evaluate_node(left, scope), _evaluate_node(right, scope))
        case ast.Call(ast.Name(name), arguments):
            return scope[name](*(_evaluate_node(argument, scope) for argument in arguments))
        case ast.Name(name):
            return scope[name]
    return ast.literal_eval(node)


def _evaluate_equations(model, data, equations):
    """Works through (name, Python expression) pairs, in which column(name, lag) and lookup(...) read data."""
    data = {escape_control_characters(name): cells for name, cells in data.items()}
    scope = {
        "column": lambda name, lag=0: shift_values(data[name], lag) if lag else data[name],
        "lookup": lambda values, cells, default=0.0: np.array(
            [values.get(escape_control_characters(cell), default) for cell in cells]
        ),
        "clip": np.clip,
        "tanh": np.tanh,
        "exp": np.exp,
        "max": np.maximum,
        "if_missing": lambda cells, missing, present: np.where(np.isnan(cells), missing, present),
        "sigmoid": lambda a: 1 / (1 + np.exp(-np.clip(a, -700, 700))),
    }
    zeros, values = np.zeros(len(next(iter(data.values())))), []
    for name, expression in equations:
        value = _evaluate_node(ast.parse(expression, mode="eval").body, scope)
        scope[name] = np.nan_to_num(value) if name.startswith("x_") else value
        values.append(value + zeros)
    results = np.column_stack(values[-len(model.classes or model.targets) :])
    return (
        to_probabilities(results, model.graph.probability_link)
        if model.classes
        else _mask_lagged_rows(model, results)
    )


COLUMN = r"(?:`((?:[^`]|``)+)`|(\w+))(?:\[t-(\d+)\])?"


def run_formula(model, data):
    def format_column(quoted, plain, lag):
        return f"column({plain or quoted.replace('``', '`')!r}, {lag or 0})"

    equations = []
    for line in Path(_save_model(model, "model.txt")).read_text("utf-8").replace("\n    ", " ").split("\n"):
        if line.startswith("x_"):
            name, right = line.split(" = ", 1)
            if match := re.fullmatch(rf"\(clip\({COLUMN}(, .*)", right):
                right = f"(clip({format_column(*match.groups()[:3])}{match[4]}"
            elif match := re.fullmatch(rf"(\S+) if missing\({COLUMN}\) else (\S+)", right):
                right = f"if_missing({format_column(*match.groups()[1:4])}, {match[1]}, {match[5]})"
            else:
                match = re.fullmatch(rf"(\{{.*?\d\}})\[{COLUMN}\](?: else (\S+))?", right)
                values = {
                    escape_control_characters(key): value for key, value in json.loads(match[1]).items()
                }
                right = f"lookup({values!r}, {format_column(*match.groups()[1:4])}, {match[5] or 0})"
            equations.append((name, right))
        elif line and not line.startswith("#"):
            equations.append(tuple(line.rsplit(" = ", 1)))
    # Python would fold µ into μ in an expression but not in a scope's keys.
    return _evaluate_equations(
        model, data, [(unicodedata.normalize("NFKC", left), right) for left, right in equations]
    )


TEX_COMMANDS = {
    "backslash": "\\",
    "asciicircum": "^",
    "asciitilde": "~",
    "less": "<",
    "greater": ">",
    "bar": "|",
}


def run_latex(model, data):
    texts = {}

    def replace_text(match):
        text = re.sub(r"\\text(\w+)\{\}|\\(.)", lambda item: item[2] or TEX_COMMANDS[item[1]], match[1])
        return f"T{texts.setdefault(text, len(texts))}"

    source = Path(_save_model(model, "model.tex")).read_text("utf-8")
    source = re.sub(r"\{([][*])\}", r"\1", source)
    body = re.sub(r"\\text\{((?:\\text\w+\{\}|\\[#$%&_{}]|[^\\{}#$%&_^~])*)\}", replace_text, source)
    body = body.split("\\begin{align*}\n")[1].removesuffix("\n\\end{align*}\n").replace(" \\\\\n&\\quad", "")
    for pattern, replacement in [
        (r" \\times 10\^\{(-?\d+)\}", r"e\1"),
        (r"\\operatorname\{(\w+)\}", r"\1"),
        (r"\\cdot", "*"),
        (r"\b([xhs])_\{(\w+)\}", r"\1_\2"),
        (r"clip\(T(\d+)(?:_\{t-(\d+)\})?", lambda f: f"clip(column(@{f[1]}, {f[2] or 0})"),
        (
            r"\\begin\{cases\}\n(\S+) & missing\(T(\d+)(?:_\{t-(\d+)\})?\) \\\\\n(\S+) & \\mathrm.*\n.*?\}",
            lambda f: f"if_missing(column(@{f[2]}, {f[3] or 0}), {f[1]}, {f[4]})",
        ),
        (r"(\S+) & T(\d+) = T(\d+) \\\\\n(\S+) & \\mathrm.*\n.*?\}", r"@\3: \1}, column(@\2), \4)"),
        (r"\\frac\{([^{}]*)\}\{([^{}]*)\}", r"(\1) / \2"),
        (r"(\S+) & T(\d+) = T(\d+)\n\\end\{cases\}", r"@\3: \1}, column(@\2))"),
        (r"(\S+) & T\d+ = T(\d+) \\\\\n", r"@\2: \1, "),
        (r"\\begin\{cases\}\n", "lookup({"),
    ]:
        body = re.sub(pattern, replacement, body)
    lines = [line.split(" &= ") for line in body.split(" \\\\\n") if not line.startswith("P(")]
    labels = list(texts)
    return _evaluate_equations(
        model,
        data,
        [(left, re.sub(r"@(\d+)", lambda f: repr(labels[int(f[1])]), right)) for left, right in lines],
    )


RUNNERS = {
    "json": run_json,
    "onnx": run_onnx,
    "python": run_python,
    "c": run_c,
    "formula": run_formula,
    "latex": run_latex,
}
