import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import rasidnet
from rasidnet.engine.network import LINEAR, Unit, assemble
from rasidnet.errors import InputError
from rasidnet.export.formats import FORMATS, resolve_format
from rasidnet.export.model import Model
from rasidnet.inference.model_data import Member
from rasidnet.tabular.encoding import CategoryInput, Encoding, NumberInput, Target
from tests.engine.reference_implementation import seeds
from tests.export.cases import SPECIAL_NAMES, make_case, make_provenance, names
from tests.export.runners import RUNNERS, STRICT_C, STRICT_CPP, run_c


@pytest.mark.integration
@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=25)
@given(seed=seeds, labels=names)
def test_formats_match_engine_on_random_networks(format, seed, labels):
    case = make_case(seed, labels)
    case.assert_matches(RUNNERS[format](case.model, case.data))


def _train_member(table, rng):
    options = {"method": "rasid", "settings": {"iterations": 3000}}
    if rng.random() < 0.6:
        options = {"method": "hybrid"}
    run = rasidnet.train(
        table, seed=int(rng.integers(1000)), test_fraction=0, goal=0.01, max_parameters=90, **options
    )
    return Member(run.encoding, run.network)


@pytest.mark.integration
@settings(max_examples=10)
@given(seed=seeds, labels=names)
def test_formats_match_engine_on_grown_networks(seed, labels):
    case = make_case(seed, labels, _train_member)
    for format in FORMATS:
        case.assert_matches(RUNNERS[format](case.model, case.data))


def _make_linear_model(weights, bias, columns, missing_markers=()):
    inputs = tuple(
        NumberInput(name=name, center=0.0, scale=1.0, low=-9.0, high=9.0, margin=0.1) for name in columns
    )
    encoding = Encoding(
        inputs=inputs, targets=(Target(name="y", center=0.0, scale=1.0),), missing_markers=missing_markers
    )
    network = assemble(len(columns), 1, [Unit(LINEAR, list(range(len(weights))), [*weights, bias])])
    return Model([Member(encoding, network)], make_provenance("linear"))


@pytest.mark.integration
@pytest.mark.parametrize("format", FORMATS)
def test_network_without_inputs_exports_constant(format):
    assert (
        RUNNERS[format](_make_linear_model([], 2.5, ["a"]), {"a": np.arange(3.0)}).ravel().tolist()
        == [2.5] * 3
    )


@pytest.mark.integration
@pytest.mark.parametrize("format", ["json", "onnx", "python", "c"])
def test_missing_value_markers_apply(format):
    model = _make_linear_model([2.0], 1.0, ["a"], ("-999", "1.5", "void"))
    assert RUNNERS[format](model, {"a": np.array([-999, 1.5, 3])}).ravel().tolist() == [1, 1, 7]


def test_python_compiles_a_sum_of_thousands_of_terms():
    rng = np.random.default_rng(0)
    weights, x, columns = rng.normal(size=3300), rng.normal(size=(3300, 2)), [f"c{c}" for c in range(3300)]
    results = RUNNERS["python"](
        _make_linear_model(weights.tolist(), 1.0, columns), dict(zip(columns, x, strict=True))
    )
    np.testing.assert_allclose(results, weights @ x + 1.0)


@pytest.mark.integration
def test_python_export_needs_only_numpy_and_accepts_raw_cells():
    _make_linear_model([2.0, 3.0], 1.0, ["Left side", "b"]).save("lone.py")
    script = """if True:
        import sys, lone
        print(lone.predict({"b": ["1", "?"], " left  SIDE": [1, None]}), lone.predict([1, 2]))
        print({name.partition(".")[0] for name in sys.modules} & {"rasidnet", "numba", "pyarrow", "pandas"})
    """
    stdout = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert stdout == "[6. 1.] [9.]\nset()\n"


@pytest.mark.integration
@pytest.mark.parametrize("seed", range(3))
def test_c_uses_no_heap_and_no_state_and_two_models_link_together(seed):
    model = make_case(seed, SPECIAL_NAMES).model
    model.save("left.c"), model.save("2nd model.c")
    subprocess.run(
        [*STRICT_C, "-O2", "-fno-pic", "-fno-stack-protector", "-c", "left.c", "2nd model.c"], check=True
    )
    subprocess.run(["ld", "-r", "left.o", "2nd model.o", "-o", "both.o"], check=True)
    listed = subprocess.run(["nm", "both.o"], capture_output=True, text=True, check=True).stdout
    symbols = {line.split()[-1]: line.split()[-2] for line in listed.splitlines()}
    assert {name for name, kind in symbols.items() if kind.lower() not in "tr"} <= {"tanh", "exp", "fmax"}
    assert symbols["left_predict"] == symbols["model_2nd_model_predict"] == "T"


def test_formula_uses_column_names():
    text = _make_linear_model([2.0, -3.0], 1.0, ["model year", "b"]).formula()
    assert "x_model_year = (clip(`model year`, -10.8, 10.8) + 0.0) / 1.0" in text
    assert "h1 = 1.0 + 2.0 * x_model_year - 3.0 * x_b\n" in text


def test_format_defaults_to_the_path_suffix():
    assert [resolve_format(None, name) for name in ("a.ONNX", "a.py", "a", None)] == [
        "onnx",
        "python",
        "json",
        "json",
    ]
    assert (resolve_format("c", "a.h"), resolve_format("formula", "a.tex")) == ("c", "latex")
    with pytest.raises(InputError, match="`format`"):
        resolve_format(None, "a.pickle")


def test_missing_onnx_extra_error_names_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "rasidnet.export.formats.onnx", raising=False)
    with pytest.raises(rasidnet.RasidnetError, match=r"rasidnet\[onnx\]"):
        _make_linear_model([1.0], 0.0, ["a"]).save("model.onnx")
    assert not list(Path().iterdir())


@pytest.mark.integration
@pytest.mark.parametrize("compiler", [STRICT_CPP, [*STRICT_C, "-Ofast"]], ids=["c++", "fast-math"])
def test_c_handles_missing_values_with_other_compiler_settings(compiler):
    for seed in range(4):
        case = make_case(seed, SPECIAL_NAMES)
        case.assert_matches(run_c(case.model, case.data, compiler))


@pytest.mark.integration
@pytest.mark.parametrize("format", ["json", "onnx", "python", "c"])
def test_category_spellings_match_as_in_predict(format):
    categories = ("Matt", "5", "-2.50", "high  gloss", "a.c", "100", "Aa", "aa")
    item = CategoryInput(name="finish", categories=categories, shares=(0.0,) * 8)
    encoding = Encoding(inputs=(item,), targets=(Target(name="y", center=0.0, scale=0.5),))
    network = assemble(8, 1, [Unit(LINEAR, list(range(8)), [*np.arange(1.0, 9.0), 0.0])])
    model = Model([Member(encoding, network)], make_provenance("lookup"))
    expected = {
        "Matt ": 1,
        "\tmATT": 1,
        "5.0": 2,
        " 5.000": 2,
        "-2.5": 3,
        "High Gloss ": 4,
        "A.C": 5,
        "100.0": 6,
        "Aa ": 7,
        "aa": 8,
    }
    expected |= dict.fromkeys(["50", "5.", "5.01", "2.5", "abc", "highgloss", "1", "Mat", "AA"], 0)
    outputs = RUNNERS[format](model, {"finish": np.array(list(expected), object)})
    assert outputs.ravel().tolist() == list(expected.values())


@pytest.mark.integration
@pytest.mark.parametrize("seed", range(6))
def test_single_precision_c_deviates_as_stated(seed):
    model, rng = make_case(seed, SPECIAL_NAMES).model, np.random.default_rng(seed)
    summary = model.summarise_c_code("single")
    data = {
        item.name: rng.choice(np.array(item.categories, object), 500)
        if item.categories
        else rng.uniform(item.low, item.high, 500)
        for item in model.graph.inputs
    }
    outputs = run_c(model, data, precision="single")
    deviation = np.nanmax(np.abs(outputs - RUNNERS["json"](model, data).reshape(outputs.shape)))
    assert deviation == pytest.approx(max(summary.deviations.values()), rel=0.8, abs=0)
    assert summary.source_bytes == Path("model.c").stat().st_size
    assert "double" not in Path("model.c").read_text()


def test_single_precision_rejects_other_formats_and_overflowing_constants():
    with pytest.raises(InputError, match="precision='single' needs format='c'"):
        _make_linear_model([1.0], 0.0, ["a"]).save("model.onnx", precision="single")
    with pytest.raises(InputError, match=r"1e\+40, which overflows a float"):
        _make_linear_model([1e40], 0.0, ["a"]).save("model.c", precision="single")


@pytest.mark.integration
@pytest.mark.parametrize("class_count", [2, 3])
def test_code_formats_continue_the_trends_of_a_classifier(class_count):
    x = np.random.default_rng(0).uniform(0, 1, 90)
    table = {"x": x, "class": (x * class_count).astype(int)}
    model = rasidnet.train(table, target="class", method="mlp", settings={"iterations": 50}).model
    data = {"x": np.array([-0.4, -0.2, 0.5, 1.2, 1.4])}
    expected = model.predict_proba(data, warn=False)
    assert expected[0, 0] > expected[1, 0]
    for format in "json", "onnx", "python", "c":
        np.testing.assert_allclose(RUNNERS[format](model, data), expected, atol=1e-12)
