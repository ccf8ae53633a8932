"""`hybrid` returns laws through the public interface, and leaves other tables alone."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rasidnet
from rasidnet.engine import ENGINE_VERSION, streams
from rasidnet.engine.kernels.tiled_data import make_tiled_data
from rasidnet.engine.laws import stage
from rasidnet.engine.laws.comparison import is_as_accurate
from rasidnet.engine.laws.expression import build_network
from rasidnet.engine.laws.search import LawSearch
from rasidnet.engine.network import compute_fingerprint
from rasidnet.engine.outputs import compute_arv

GOLDEN = {2: "2e208103a3897775"}


def make_columns(names, low=1.0, high=5.0, row_count=300):
    return dict(zip(names, np.random.default_rng(0).uniform(low, high, (len(names), row_count)), strict=True))


def train_on(columns, target, **options):
    return rasidnet.train(columns | {"f": target}, target="f", **options)


@pytest.mark.parametrize(
    ("function", "expected_formula", "expected_parameters"),
    [
        (lambda x, y, z: 2 * x + 3, "3.0 + 2.0 * x", 2),
        (lambda x, y, z: x * y / z, "x * y / z", 5),
        (lambda x, y, z: np.sqrt(x) / (4 * z**2), "0.25 * sqrt(x) / z**2", 4),
        (lambda x, y, z: 9.81 * x / (y + 273.15), "9.81 * x / (273.15 + y)", 6),
    ],
)
def test_exact_law_uses_column_names_and_units(function, expected_formula, expected_parameters):
    columns = make_columns("xyz")
    result = train_on(columns, function(**columns))
    assert result.model.formula() == f"f = {expected_formula}\n"
    assert result.run.parameters == expected_parameters


@pytest.mark.parametrize(
    ("function", "low"),
    [
        (lambda x, y: x / (1 + y), 1.0),
        (lambda x, y: x * np.cos(y), 1.0),
        (lambda x, y: x * np.exp(-0.3 * y), 1.0),
        (lambda x, y: x * np.log(y), 1.0),
        (lambda x, y: x / np.expm1(0.3 * x / y), 1.0),
        (lambda x, y: np.arcsin(0.1 * x / y), 1.0),
        (lambda x, y: x * x * y - 4 * y, -5.0),
        (lambda x, y: 6.674e-31 * x / y**2, 1.0),
    ],
)
def test_exact_law_extrapolates(function, low):
    columns, far_columns = make_columns("xy", low), make_columns("xy", 10, 30)
    model = train_on(columns, function(**columns)).model
    np.testing.assert_allclose(model.predict(far_columns, warn=False), function(**far_columns), rtol=1e-9)


def test_fractional_exponent_is_recovered_for_an_input_with_zeros():
    t = np.linspace(0, 10, 101)
    assert train_on({"t": t}, 3 * t**1.5).model.formula() == "f = 3.0 * t**1.5\n"


def test_noisy_law_replaces_the_network_and_has_rounded_exponents():
    columns = make_columns("xyz")
    noise = 0.05 * np.random.default_rng(1).standard_normal(300)
    result = train_on(columns, columns["x"] * columns["y"] / columns["z"] + noise, settings={"effort": 0.2})
    assert result.model.formula() == "f = x * y / z\n"
    assert result.run.validation_arv < 1e-3


def test_noisy_law_is_returned_with_a_loose_goal():
    columns = make_columns("xyz")
    noise = 0.1 * np.random.default_rng(1).standard_normal(300)
    result = train_on(columns, columns["x"] * columns["y"] / columns["z"] + noise, goal=0.01)
    assert result.model.formula() == "f = x * y / z\n"


def test_law_reads_a_category_as_an_indicator():
    columns, colours = make_columns("xy"), np.resize(["red", "green", "green", "blue"], 300)
    target = columns["x"] / columns["y"] + 2.0 * (colours == "green")
    model = train_on(columns | {"colour": colours}, target).model
    assert "2.0 * x_colour_green" in model.formula()
    rows = {"x": [60.0] * 3, "y": [2.0] * 3, "colour": ["red", "green", None]}
    np.testing.assert_allclose(model.predict(rows, warn=False), [30.0, 32.0, 31.0], atol=0.2)


def test_true_law_is_selected_despite_optimistic_network_error():
    law_errors = np.square(np.random.default_rng(0).normal(size=2000))
    assert is_as_accurate(law_errors[:80], law_errors[:80] / 1.25)
    assert not is_as_accurate(law_errors, law_errors / 1.25)


@np.errstate(all="ignore")
def test_inexact_law_is_short_on_few_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (14, 3))
    search = LawSearch(
        x, x[:, 0] * (1 + 0.1 * rng.standard_normal(14)), np.ones(14), streams.stream(0, "test")
    )
    for _ in range(400):
        search.run_step()
    assert search.lowest_loss < search.best.loss / 5
    assert search.best.cost <= 7


def count_search_steps(monkeypatch, columns, target, **options):
    steps, run_step = [], LawSearch.run_step
    monkeypatch.setattr(LawSearch, "run_step", lambda search: steps.append(run_step(search)))
    train_on(columns, target, **options)
    return len(steps)


def test_search_is_short_if_the_parameter_limit_admits_few_laws(monkeypatch):
    columns = make_columns("xy", row_count=100)
    target = columns["x"] * columns["y"] + np.abs(columns["x"] - 3.0) / 10
    assert 0 < count_search_steps(monkeypatch, columns, target, max_parameters=4) < 200


def test_search_is_short_if_law_error_far_exceeds_network_error(monkeypatch):
    columns = make_columns("abcdefgh")
    noise = 0.1 * np.random.default_rng(1).standard_normal(300)
    target = sum(np.abs(values - 2.5) for values in columns.values()) + noise
    assert count_search_steps(monkeypatch, columns, target) < 50


def test_several_targets_get_separate_laws():
    columns = make_columns("xy")
    targets = {"f": columns["x"] / columns["y"], "g": 2 * columns["y"]}
    assert rasidnet.train(columns | targets, target=["f", "g"]).model.formula() == "f = x / y\ng = 2.0 * y\n"


def test_law_respects_the_parameter_limit():
    columns = make_columns("xyz")
    target = columns["x"] * columns["y"] / columns["z"]
    assert train_on(columns, target, max_parameters=4, settings={"effort": 0.02}).run.parameters <= 4


@pytest.mark.integration
def test_arithmetic_problem_is_judged_by_its_published_test_threshold(tmp_path):
    client = rasidnet.Client(tmp_path / "runs.db")
    stats = client.run("arithmetic-root", seeds=1, processes=1)
    assert stats.criterion.test_goal_mse == 8.953e-9
    assert stats.variants[0].successes == 1


@pytest.mark.integration
def test_stored_law_is_reported_and_gives_intervals(tmp_path):
    columns, client = make_columns("xy"), rasidnet.Client(tmp_path / "runs.db")
    job = client.run(columns | {"f": columns["x"] / columns["y"]}, target="f", seeds=1, processes=1).job
    client.report(job, output=tmp_path / "report.html")
    assert "f = x / y" in (tmp_path / "report.html").read_text()
    intervals = client.model(job).predict_interval({"x": [3.0], "y": [2.0]})
    np.testing.assert_allclose(intervals, [[1.5, 1.5]])


def test_no_law_search_starts_on_a_noisy_table_or_for_a_loose_goal(monkeypatch):
    monkeypatch.delattr(stage, "LawSearch")
    columns = make_columns("xyz", row_count=100)
    noisy_target = columns["x"] + np.random.default_rng(1).standard_normal(100)
    results = [rasidnet.train(problem, method="hybrid") for problem in ("gabor", "parity-5")]
    assert not any(result.network.is_law for result in [*results, train_on(columns, noisy_target)])


def make_awkward_column(rng, row_count):
    values = rng.normal(size=row_count)
    options = [
        values,
        np.abs(values),
        values > 0,
        values.round(),
        np.exp(20 * values),
        values.clip(0),
        1e9 + values,
    ]
    return options[rng.integers(len(options))] * 10.0 ** rng.choice([0, 0, -120, 120])


@pytest.mark.parametrize("seed", range(12))
@np.errstate(all="ignore")
def test_search_reports_true_errors_on_degenerate_data(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.choice([5, 12, 100])
    x = np.column_stack([make_awkward_column(rng, row_count) for _ in range(rng.choice([1, 2, 12]))])
    y = make_awkward_column(rng, row_count) * rng.uniform(1, 2, row_count)
    search = LawSearch(x, y, np.ones(row_count), streams.stream(seed, "test"))
    for _ in range(60):
        search.run_step()
    for finalist in itertools.islice(search.iter_finalists(), 1):
        arv = compute_arv(build_network([finalist.root], x.shape[1]), make_tiled_data(x, y[:, None]))
        assert np.nan_to_num(arv, nan=np.inf, posinf=np.inf) == pytest.approx(
            finalist.loss, rel=1e-6, abs=1e-12
        )


@np.errstate(all="ignore")
def compute_search_fingerprint():
    """Hash the inexact result of a short search, whose weights depend on every step."""
    stream = streams.stream(0, "test")
    x = streams.uniform(stream, 64, 1.0, 3.0).reshape(32, 2)
    y = np.abs(x[:, 0] - 2.0) * x[:, 1] + 0.01 * streams.normal(stream, 32)
    search = LawSearch(x, y, np.ones(32), stream)
    for _ in range(25):
        search.run_step()
    network = build_network([next(search.iter_finalists()).root], 2)
    return compute_fingerprint(network.to_bytes() + repr(search.fitter.work).encode())


def test_search_fingerprint_matches_golden_value():
    assert compute_search_fingerprint() == GOLDEN[ENGINE_VERSION]


@pytest.mark.integration
def test_search_is_bit_identical_without_jit():
    command, root = [sys.executable, "-m", "tests.engine.laws.test_recovery"], Path(__file__).parents[3]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, check=True)
    assert process.stdout.strip() == GOLDEN[ENGINE_VERSION]


if __name__ == "__main__":
    print(compute_search_fingerprint())
