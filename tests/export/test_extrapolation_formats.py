"""Every format computes law networks and trends as docs/laws.md defines them."""

import re

import numpy as np
import pytest

from rasidnet.engine.network import ARCSINE, EXP, LAW_OUTPUT, LINEAR, LOG, POWER, SINE, TANH, Unit, assemble
from rasidnet.export.model import Model
from rasidnet.inference.model_data import Member
from rasidnet.tabular.encoding import Encoding, NumberInput, Target
from tests.export.cases import make_provenance
from tests.export.runners import RUNNERS, run_c

CODE_FORMATS = ["json", "python", "onnx", "c"]
TARGET = Target(name="f", center=7.0, scale=3.0)
# 2 a² √b / (1 − a c)³ − log(b) + exp(−a) cos(2 c) + tanh(sin(0.5 + a)) / c
LAW_UNITS = [
    Unit(POWER, [0, 2], [1.0, 1.0]),
    Unit(LINEAR, [3], [-1.0, 1.0]),
    Unit(POWER, [0, 1, 4], [2.0, 0.5, -3.0]),
    Unit(LOG, [1], [1.0, 0.0]),
    Unit(EXP, [0], [-1.0, 0.0]),
    Unit(SINE, [2], [2.0, np.pi / 2]),
    Unit(POWER, [7, 8], [1.0, 1.0]),
    Unit(SINE, [0], [1.0, 0.5]),
    Unit(TANH, [10], [1.0, 0.0]),
    Unit(POWER, [11, 2], [1.0, -1.0]),
    Unit(LAW_OUTPUT, [5, 6, 9, 12], [2.0, -1.0, 1.0, 1.0, 0.0]),
]


def compute_law(a, b, c):
    root, logarithm = np.sign(b) * np.sqrt(np.abs(b)), np.log(np.where(b == 0, 1e-30, np.abs(b)))
    quotient = np.tanh(np.sin(0.5 + a)) / np.where(c == 0, 1e-30, c)
    return 2 * a**2 * root / (1 - a * c) ** 3 - logarithm + np.exp(-a) * np.cos(2 * c) + quotient


def make_member(units, target=TARGET, trends=None):
    inputs = tuple(
        NumberInput(name=name, center=2.0, scale=0.5, low=1.0, high=3.0, margin=0.5) for name in "abc"
    )
    return Member(Encoding(inputs=inputs, targets=(target,)), assemble(3, 1, units), trends)


def make_model(*members):
    return Model(members, make_provenance("law"))


def make_rows(low, high):
    return dict(zip("abc", np.random.default_rng(0).uniform(low, high, (3, 50)), strict=True))


def evaluate_text(equations, rows):
    scope = vars(np) | {"max": np.maximum} | rows
    exec(equations.replace("\n    ", " "), scope)
    return scope["f"]


def convert_latex(text):
    text = re.search(r"align\*\}\n(.*)\n\\end", text, re.DOTALL)[1].replace(" \\\\\n&\\quad", "")
    text = re.sub(r"\\(?:text|operatorname)\{([\w ]+)\}", lambda match: match[1].replace(" ", "_"), text)
    text = re.sub(r"_\{(\w+)\}", r"_\1", text)
    for old, new in [("}{", ")/("), ("\\frac", ""), ("\\sqrt", "sqrt"), ("\\cdot", "*"), ("^", "**")]:
        text = text.replace(old, new)
    return text.replace("{", "(").replace("}", ")").replace(" &= ", " = ").replace(" \\\\", "")


@pytest.mark.integration
@pytest.mark.parametrize("format", CODE_FORMATS)
def test_code_formats_evaluate_a_law_inside_and_outside_its_domain(format):
    rows = make_rows(-9, 9)
    rows["a"][:2], rows["b"][2], rows["c"][3] = (0.0, np.nan), 0.0, 0.0
    expected = compute_law(**{name: np.nan_to_num(values, nan=2.0) for name, values in rows.items()})
    outputs = RUNNERS[format](make_model(make_member(LAW_UNITS)), rows)
    np.testing.assert_allclose(outputs.ravel(), expected, rtol=1e-11)


@pytest.mark.integration
@pytest.mark.parametrize("format", CODE_FORMATS)
def test_code_formats_clip_the_argument_of_an_arcsine(format):
    model = make_model(make_member([Unit(ARCSINE, [0], [0.5, 0.0]), Unit(LAW_OUTPUT, [3], [1.0, 0.0])]))
    rows = make_rows(-3, 3)
    assert model.formula() == "f = asin(0.5 * a)\n"
    np.testing.assert_allclose(
        RUNNERS[format](model, rows).ravel(), np.arcsin(np.clip(0.5 * rows["a"], -1, 1)), rtol=1e-13
    )


@pytest.mark.integration
def test_single_precision_c_evaluates_a_law():
    model, rows = make_model(make_member(LAW_UNITS)), make_rows(1.5, 3)
    np.testing.assert_allclose(run_c(model, rows, precision="single").ravel(), compute_law(**rows), atol=1e-4)
    assert model.summarise_c_code("single").deviations["f"] < np.inf


def test_text_formats_write_a_law_as_one_equation(tmp_path):
    model, rows = make_model(make_member(LAW_UNITS)), make_rows(1.5, 9)
    assert model.formula() == (
        "f = 2.0 * a**2 * sqrt(b) / (1.0 - a * c)**3 - log(b) + exp(-a) * cos(2.0 * c) "
        "+ tanh(sin(0.5 + a)) / c\n"
    )
    model.save(tmp_path / "law.tex")
    latex = convert_latex((tmp_path / "law.tex").read_text())
    np.testing.assert_allclose(evaluate_text(latex, rows), compute_law(**rows), rtol=1e-12)


@pytest.mark.integration
@pytest.mark.parametrize("format", [*CODE_FORMATS, "formula", "latex"])
def test_formats_average_a_law_and_networks_with_trends(format, tmp_path):
    units, trends = (
        [Unit(LINEAR, [0], [0.1, 0.0])],
        np.array([[[-1.0], [2.0]], [[0.0], [0.0]], [[4.0], [-3.0]]]),
    )
    logarithmic = Target(name="f", center=1.0, scale=1.0, link="exp")
    model = make_model(
        make_member(units, TARGET, trends), make_member(LAW_UNITS), make_member(units, logarithmic, trends)
    )
    rows = make_rows(-9, 9) | {"b": make_rows(1, 9)["b"]}
    a, c = rows["a"], rows["c"]
    output = 0.1 * (a.clip(0, 4) - 2) / 0.5
    rise = 2 * np.maximum(a - 4, 0) + 4 * np.maximum(-c, 0)
    fall = -np.maximum(-a, 0) - 3 * np.maximum(c - 4, 0)
    expected = (
        7 + 3 * output + rise + fall + compute_law(**rows) + np.exp(1 + output + fall / np.e) + rise
    ) / 3
    if format == "formula":
        outputs = evaluate_text(model.formula(), rows)
    elif format == "latex":
        model.save(tmp_path / "law.tex")
        outputs = evaluate_text(convert_latex((tmp_path / "law.tex").read_text()), rows)
    else:
        outputs = RUNNERS[format](model, rows).ravel()
    np.testing.assert_allclose(outputs, expected, rtol=1e-11)


@pytest.mark.parametrize(
    "units",
    [
        [Unit(POWER, [0], [2.0]), Unit(LINEAR, [3], [1.0, 0.0])],
        [Unit(LAW_OUTPUT, [0], [1.0, 0.0]), Unit(LAW_OUTPUT, [3], [1.0, 0.0])],
    ],
)
def test_member_rejects_law_units_outside_a_law_network(units):
    with pytest.raises(ValueError, match="law network"):
        make_member(units)
