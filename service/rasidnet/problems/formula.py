"""Problems that are given as a formula with a range for each input.

The text is parsed into a syntax tree, and only whitelisted nodes are interpreted. It is never compiled.
"""

import ast
import math
import unicodedata
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option
from rasidnet.problems.formula_functions import FUNCTIONS, compute_power
from rasidnet.tabular.table import Column, Table

MAX_LENGTH = 2000
MAX_DEPTH = 100
TEST_ROW_COUNT = 1000
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}

_OPERATORS: dict[type, Callable[..., FloatArray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: compute_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_OPERATOR_SPELLINGS = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*", "÷": "/"})

type Ranges = Mapping[str, tuple[float, float]]  # input name: (low, high)


def _make_formula_error(cause: str) -> InputError:
    return InputError(f"{format_option('formula')} {cause}.")


def _parse_formula(text: str) -> tuple[str | None, ast.expr]:
    """Return the target's name, if `text` has the form NAME = EXPRESSION, and the expression's tree."""
    if len(text) > MAX_LENGTH:
        raise _make_formula_error(f"has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    if superscripts := set(text) & set("⁰¹²³⁴⁵⁶⁷⁸⁹#"):
        raise _make_formula_error(f"cannot contain {min(superscripts)!r}. Write a power as x^2")
    name, _, expression = text.partition("=")
    has_name = bool(expression) and name.strip().isidentifier()
    source = " ".join((expression if has_name else text).translate(_OPERATOR_SPELLINGS).split())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", None) or "invalid syntax"
        raise _make_formula_error(f"cannot be parsed: {cause}. Write it like 2*x*sin(y)^2") from None
    return name.strip() if has_name else None, tree.body


def _evaluate_tree(node: ast.expr, inputs: Mapping[str, FloatArray], depth: int = 1) -> FloatArray:
    if depth > MAX_DEPTH:
        raise _make_formula_error(f"nests more than {MAX_DEPTH} operations")
    row_count = len(next(iter(inputs.values())))
    function: Callable[..., FloatArray]
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return np.full(row_count, float(str(value)))  # via text, an integer above 1e308 becomes inf
        case ast.Name(id=name) if name in inputs:
            return inputs[name]
        case ast.Name(id=name) if name in CONSTANTS:
            return np.full(row_count, CONSTANTS[name])
        case ast.Name(id=name):
            raise _make_formula_error(
                f"uses {name!r}, which has no range. Add {format_option('range', f'{name}=LOW:HIGH')}"
            )
        case ast.Call(func=ast.Name(id=name)) if name not in FUNCTIONS:
            raise make_unknown_name_error("function", name, FUNCTIONS)
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
            function, operands = FUNCTIONS[name], [argument]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            function, operands = _OPERATORS[type(operator)], [left, right]
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            function, operands = _OPERATORS[type(operator)], [operand]
        case _:
            raise _make_formula_error(
                f"contains an unsupported construct ({type(getattr(node, 'op', node)).__name__}). "
                "Use numbers, names, + - * / ^ and functions of one argument"
            )
    return function(*(_evaluate_tree(operand, inputs, depth + 1) for operand in operands))


def _sample_rows(
    tree: ast.expr, ranges: Ranges, row_count: int, stream: Any, option: str
) -> tuple[dict[str, FloatArray], FloatArray]:
    """Return uniform inputs and the formula's values. `option` names `ranges` in an error."""
    inputs = {name: streams.uniform(stream, row_count, *bounds) for name, bounds in ranges.items()}
    with np.errstate(all="ignore"):
        # The parser normalises identifiers, so that the micro sign and the Greek mu are one name.
        values = _evaluate_tree(tree, {unicodedata.normalize("NFKC", name): x for name, x in inputs.items()})
    if not (is_finite := np.isfinite(values)).all():
        row = int(is_finite.argmin())
        point = ", ".join(f"{name}={x[row]:.4g}" for name, x in inputs.items())
        raise _make_formula_error(f"gives {values[row]} at {point}. Narrow {format_option(option)}")
    return inputs, values


def generate_formula_tables(
    text: str, ranges: Ranges, test_ranges: Ranges, *, row_count: int, noise: float, seed: int
) -> tuple[Table, Table]:
    """Sample a formula at uniformly random points.

    Args:
        text: An expression, optionally preceded by the target's name and `=`.
        ranges: The training range of each input. An input that the formula does not use is irrelevant.
        test_ranges: The test range of those inputs for which it differs.
        row_count: The number of training rows.
        noise: The standard deviation of Gaussian noise on the training rows. Test rows have none.
        seed: Selects the sample.

    Returns:
        The training table and the test table.

    Raises:
        InputError: The formula is invalid, lacks a range, or is not finite at a sampled point.
    """
    target_name, tree = _parse_formula(text)
    if not ranges:
        raise _make_formula_error(f"needs {format_option('range', 'NAME=LOW:HIGH')} for each input")
    if unknown_names := [name for name in test_ranges if name not in ranges]:
        raise make_unknown_name_error(f"input in {format_option('test_range')}:", unknown_names[0], ranges)
    input_keys = {name.casefold() for name in ranges}
    if target_name is None:
        target_name = next((name for name in ("y", "f") if name not in input_keys), "target")
    if target_name in ranges:
        raise _make_formula_error(f"has {target_name!r} as both its target and an input. Rename one")

    def build_table(inputs: dict[str, FloatArray], values: FloatArray) -> Table:
        columns = tuple(Column(name, x) for name, x in inputs.items())
        return Table(columns, (Column(target_name, values),), (*inputs, target_name))

    train_stream, test_stream = streams.stream(seed, "formula:train"), streams.stream(seed, "formula:test")
    inputs, values = _sample_rows(tree, ranges, row_count, train_stream, "range")
    test_rows = _sample_rows(tree, {**ranges, **test_ranges}, TEST_ROW_COUNT, test_stream, "test_range")
    if values.min() == values.max():
        raise _make_formula_error(
            f"is the constant {values[0]:g} on these ranges, so there is nothing to fit"
        )
    noisy_values = values + noise * streams.normal(train_stream, row_count)
    return build_table(inputs, noisy_values), build_table(*test_rows)
