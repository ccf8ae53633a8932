"""The contract of every built-in method, and results on the papers' problems."""

import itertools

import numpy as np
import pytest

import rasidnet
from rasidnet.engine.methods import BUILT_IN
from rasidnet.engine.network import KIND_NAMES
from rasidnet.engine.task import Outcome
from rasidnet.problems.catalogue import TABLE_1_EPOCHS, TABLE_1_MSE
from tests.engine import factories, reference_implementation

parametrize_methods = pytest.mark.parametrize("name", BUILT_IN)
SHORT_RUN_SETTINGS = {
    "rasid": {"iterations": 20_000, "trial": 500},
    "correlation": {"max_units": 8},
    "mlp": {"iterations": 500},
    "hybrid": {"effort": 0.001},
}


@parametrize_methods
@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("output", ["linear", "sigmoid", "tanh"])
def test_method_reaches_goal(name, output, outputs):
    centre, scale = {"linear": (0.0, 1.0), "sigmoid": (0.5, 0.17), "tanh": (0.0, 0.34)}[output]
    (x, y), (new_x, new_y) = (factories.make_regression_data(outputs=outputs, seed=seed) for seed in (0, 1))
    y, new_y = centre + scale * y, centre + scale * new_y
    task, budget = factories.make_problem(x, y, goal=0.03), {"iterations": 200_000} if name == "rasid" else {}
    seeds = range(12 if name == "rasid" else 4)
    results = [factories.train_method(name, task, seed, output=output, **budget) for seed in seeds]
    reached = [result for result in results if result.outcome == Outcome.GOAL]
    assert len(reached) >= (9 if name == "rasid" else 4)
    result = reached[0]
    assert result.train_arv == pytest.approx(reference_implementation.arv(result.network, x, y))
    assert result.train_arv <= 0.03
    assert [KIND_NAMES[kind] for kind in result.network.kinds[-outputs:]] == [output] * outputs
    # Deep products extrapolate badly on some seeds, so judge the successes together.
    assert np.median([reference_implementation.arv(run.network, new_x, new_y) for run in reached]) < 0.15


def train_to_unreachable_goal(name, **settings):
    problem = factories.make_problem(*factories.make_regression_data(noise=0.3), goal=1e-6)
    result = factories.train_method(name, problem, **SHORT_RUN_SETTINGS[name] | settings)
    assert result.outcome == Outcome.BUDGET
    assert 0 < result.iterations < result.evaluations
    return result


@pytest.mark.parametrize(("name", "iterations"), [("rasid", 4321), ("mlp", 321)])
def test_stops_at_iteration_budget(name, iterations):
    assert train_to_unreachable_goal(name, iterations=iterations).iterations == iterations


def test_correlation_stops_at_max_units():
    assert train_to_unreachable_goal("correlation", max_units=7).network.hidden == 7


def test_hybrid_cost_increases_with_effort():
    low, high = (train_to_unreachable_goal("hybrid", effort=effort) for effort in (0.0002, 0.001))
    assert low.evaluations < high.evaluations


@parametrize_methods
def test_validation_stops_a_noisy_fit(name):
    validation = factories.make_regression_data(noise=0.3, seed=1)
    settings = {"refit": False} if name == "hybrid" else {}
    result = factories.train_method(
        name, factories.make_problem(*factories.make_regression_data(noise=0.3), validation), **settings
    )
    assert result.outcome == Outcome.STALLED
    assert result.validation_arv == pytest.approx(reference_implementation.arv(result.network, *validation))
    assert reference_implementation.arv(result.network, *factories.make_regression_data(seed=2)) < 0.1


@parametrize_methods
@pytest.mark.parametrize("extra_parameters", [0, 15])
def test_respects_max_parameters(name, extra_parameters):
    method = factories.load_method(name)
    limit = method.least_parameters(method.settings(), 5, 2) + extra_parameters
    task = factories.make_problem(
        *factories.make_regression_data(outputs=2, idle_inputs=3), goal=1e-9, max_parameters=limit
    )
    result = factories.train_method(name, task, **SHORT_RUN_SETTINGS[name])
    assert result.network.hidden >= 1 or name == "hybrid"  # which starts from a constant
    assert result.history["parameters"].max() <= limit


@parametrize_methods
@pytest.mark.parametrize(("rows", "idle_inputs"), [(3, 0), (33, 100)])
def test_trains_with_few_rows_or_many_inputs(name, rows, idle_inputs):
    # Without a goal, cross-validation on 3 rows selects the constant model, whose ARV is 1.
    goal = 0.5 if (name, rows) == ("hybrid", 3) else None
    result = factories.train_method(
        name,
        factories.make_problem(*factories.make_regression_data(rows, idle_inputs=idle_inputs), goal=goal),
        **SHORT_RUN_SETTINGS[name],
    )
    assert result.train_arv < 0.9


@parametrize_methods
def test_heartbeat_exception_cancels_run(name):
    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        factories.train_method(
            name, factories.make_problem(*factories.make_regression_data()), heartbeat=raise_interrupt
        )


@pytest.mark.parametrize("name", ["rasid", "mlp"])
def test_fixed_architecture_is_built_or_rejected(name):
    result = factories.train_method(
        name, factories.make_problem(*factories.make_regression_data()), architecture="n:4:2:n", iterations=50
    )
    method = factories.load_method(name)
    assert result.network.format_architecture() == "2:4:2:1"
    assert result.network.parameters == method.least_parameters(method.settings(architecture="2:4:2:1"), 2, 1)
    with pytest.raises(ValueError, match="use 3:4:1"):
        method.least_parameters(method.settings(architecture="2:4:1"), 3, 1)


@pytest.mark.parametrize(
    "layers", ["sigmoid:product", "product:sigmoid", "tanh:product", "tanh-product:tanh"]
)
def test_rasid_mixes_layer_kinds(layers):
    result = factories.train_method(
        "rasid",
        factories.make_problem(*factories.make_regression_data(), goal=0.05),
        layers=layers,
        architecture="2:3:2:1",
    )
    first, second = layers.replace("-", "_").split(":")
    assert result.outcome == Outcome.GOAL
    assert [KIND_NAMES[kind] for kind in result.network.kinds[:5]] == [first] * 3 + [second] * 2


@pytest.mark.parametrize("bits", TABLE_1_MSE)
def test_one_multiplication_unit_learns_parity_as_in_table_1(bits):
    for seed in range(5):
        run = rasidnet.train(f"parity-{bits}", seed=seed, settings={"iterations": TABLE_1_EPOCHS[bits]}).run
        assert run.architecture == f"{bits}:1:1"
        assert run.test_mse <= TABLE_1_MSE[bits]


def test_rasid_does_not_saturate_on_parity():
    x = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))
    problem = factories.make_problem(x, (x.prod(axis=1, keepdims=True) + 1) / 2, goal=0.04)
    for seed in range(1000, 2500):
        result = factories.train_method("rasid", problem, seed, output="sigmoid", iterations=1000)
        assert result.outcome == Outcome.GOAL


def test_rasid_grows_in_depth_where_one_layer_of_products_cannot_fit():
    x, _ = factories.make_regression_data()
    task = factories.make_problem(x, np.square(x).sum(axis=1, keepdims=True), goal=0.02)
    assert factories.train_method("rasid", task, max_layers=1, iterations=50_000).train_arv > 0.5
    result = factories.train_method("rasid", task)
    assert result.outcome == Outcome.GOAL
    assert max(result.network.compute_depths()) > 1
