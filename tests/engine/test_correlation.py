"""The components of the `correlation` method."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from rasidnet.engine.history import Event
from rasidnet.engine.kernels.simd import allocate_aligned
from rasidnet.engine.kernels.tiled_data import make_tiled_data
from rasidnet.engine.network import KIND_NAMES, LINEAR, SIGMOID, TANH, Unit, assemble
from rasidnet.engine.optimisers import input_side, output_side, quickprop
from rasidnet.engine.training import Training
from tests.engine import factories, reference_implementation


def compute_objective(residual, x, w, kind, s1):
    """As the papers write it, per row. Complex weights work too."""
    h = reference_implementation.predict(
        assemble(x.shape[1], 1, [Unit(kind, list(range(x.shape[1])), [0.0] * len(w))]), x, w
    )
    e = residual - residual.mean(axis=0)
    if s1:
        return ((e * h).sum(axis=0) ** 2).sum() / (h * h).sum() / len(x)
    covariances = (e * (h - h.mean())).mean(axis=0)
    return (covariances * np.sign(covariances.real)).sum()


@reference_implementation.quick
@given(reference_implementation.seeds, st.sampled_from([SIGMOID, TANH]), st.booleans(), st.booleans())
def test_objective_and_gradient_match_reference(seed, kind, s1, scaled):
    network, x, y = reference_implementation.make_random_case(seed)
    rng, units = np.random.default_rng(seed), network.units()
    for unit in units[network.hidden :]:
        unit.kind = units[-1].kind
    network = assemble(network.inputs, network.outputs, units)
    outputs = reference_implementation.predict(network, x)
    derivatives = {"linear": 1.0, "sigmoid": outputs * (1 - outputs), "tanh": 1 - outputs**2}
    residual = (y - outputs) / y.std(axis=0) * derivatives[KIND_NAMES[units[-1].kind]]
    if scaled:
        residual *= (2 if kind == TANH else 1) / np.ptp(residual - residual.mean(axis=0))

    objective = input_side.build_objective(
        factories.make_problem(x, y).train, network, kind, s1=s1, scaled=scaled
    )
    sources = rng.permutation(network.inputs)[:3]
    w, gradient = rng.normal(size=len(sources) + 1), np.empty(len(sources) + 1)
    assert input_side.compute_score(objective, sources, w) == pytest.approx(
        compute_objective(residual, x[:, sources], w, kind, s1)
    )
    input_side.evaluate_objective_gradient(objective, sources, allocate_aligned(len(w)), gradient)
    expected = [
        compute_objective(residual, x[:, sources], w + n, kind, s1).imag * 1e30
        for n in 1e-30j * np.eye(len(w))
    ]
    np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("s1", [False, True])
def test_row_weight_is_equivalent_to_copies_of_the_row(s1):
    rng = np.random.default_rng(0)
    x, y, counts = rng.normal(size=(40, 2)), rng.normal(size=(40, 1)), rng.integers(1, 9, 40)
    network, sources, w = assemble(2, 1, [Unit(LINEAR, [], [0.0])]), np.arange(2), rng.normal(size=3)
    results = []
    for rows in (
        make_tiled_data(x, y, 1.0 * counts),
        make_tiled_data(x.repeat(counts, 0), y.repeat(counts, 0)),
    ):
        objective = input_side.build_objective(rows, network, SIGMOID, s1=s1, scaled=False)
        score, gradient = input_side.compute_score(objective, sources, w), np.empty(3)
        input_side.evaluate_objective_gradient(objective, sources, allocate_aligned(3), gradient)
        results.append([score, *gradient])
    np.testing.assert_allclose(*results)


def test_quickprop_reaches_parabola_maximum_in_two_steps():
    """Each first step overshoots, so that the second has no gradient term."""
    maximum, curvature, w = np.array([1.0, -2.0]), np.array([3.0, 40.0]), np.zeros(2)
    state = quickprop.create_state(2, rate=0.5, max_growth=1.75)
    for _ in range(2):
        quickprop.take_ascent_step(state, w, curvature * (maximum - w))
    np.testing.assert_allclose(w, maximum)


def test_quickprop_limits_the_growth_of_its_steps():
    state, w = quickprop.create_state(1, rate=0.5, max_growth=1.75), np.zeros(1)
    for _ in range(2):
        quickprop.take_ascent_step(state, w, np.ones(1))
    assert w[0] == 0.5 + (0.5 + 1.75 * 0.5)


@pytest.mark.parametrize("output", [LINEAR, SIGMOID, TANH])
def test_output_weights_match_scipy_solver(output):
    x, y = factories.make_regression_data(300, outputs=2)
    y = 0.5 + 0.17 * y
    hidden = [Unit(TANH, [0, 1], w) for w in np.random.default_rng(0).normal(size=(5, 3)).tolist()]
    hidden.append(hidden[0])
    network = assemble(2, 2, hidden + [Unit(output, list(range(2, 8)), [0.0] * 7)] * 2)
    training, frozen = Training(factories.make_problem(x, y), 0), network.weights[:18]
    fitted, arv = output_side.fit_output_weights(training, network, training.arv(network), 1e-10)

    def compute_residuals(v):
        return (
            (reference_implementation.predict(network, x, np.append(frozen, v)) - y) / y.std(axis=0)
        ).ravel()

    assert arv == pytest.approx(
        np.mean(optimize.least_squares(compute_residuals, np.zeros(14)).fun ** 2), rel=1e-3
    )
    assert arv == pytest.approx(reference_implementation.arv(fitted, x, y))
    np.testing.assert_array_equal(fitted.weights[:18], frozen)


@pytest.mark.parametrize("optimiser", ["quickprop", "rasid"])
@pytest.mark.parametrize("hidden", ["sigmoid", "tanh"])
def test_s1_recovers_single_unit_target(optimiser, hidden):
    x, _ = factories.make_regression_data()
    x = np.vstack([x, -x])
    task = factories.make_problem(x, np.tanh(x @ [[2.0], [-1.0]]))
    settings = {"objective": "s1", "optimiser": optimiser, "hidden": hidden, "max_units": 1, "epochs": 100}
    result = factories.train_method("correlation", task, **settings)
    first, second, _ = result.network.units()[0].weights
    assert first / second == pytest.approx(-2, rel=0.15)
    assert result.train_arv < (0.02 if hidden == "tanh" else 0.5)


def test_units_are_frozen_once_added():
    small, large = (
        factories.train_method(
            "correlation", factories.make_problem(*factories.make_regression_data()), max_units=n
        )
        for n in (3, 6)
    )
    assert large.network.units()[:3] == small.network.units()[:3]
    assert large.train_arv < small.train_arv
    assert np.count_nonzero(large.history["event"] == Event.UNIT) == 6


def test_larger_candidate_pool_improves_unit():
    task = factories.make_problem(*factories.make_regression_data())
    one, many = (
        [
            factories.train_method("correlation", task, seed, pool=pool, max_units=1, epochs=1).train_arv
            for seed in range(9)
        ]
        for pool in (1, 30)
    )
    assert np.mean(many) < 0.7 * np.mean(one)


@pytest.mark.parametrize("pruning", ["none", "threshold", "stepwise"])
def test_pruning_removes_irrelevant_inputs(pruning):
    x, _ = factories.make_regression_data(1000, idle_inputs=4)
    task = factories.make_problem(x, np.tanh(x[:, [1]] - x[:, [4]]))
    result = factories.train_method("correlation", task, pruning=pruning, max_units=1)
    assert result.network.units()[0].sources == ([0, 1, 2, 3, 4, 5] if pruning == "none" else [1, 4])
    assert (Event.PRUNED in result.history["event"]) == (pruning != "none")


def test_unexplainable_target_stalls():
    x, y = np.array([[-1.0], [-1.0], [1.0], [1.0]]), np.array([[0.0], [1.0], [2.0], [3.0]])
    result = factories.train_method("correlation", factories.make_problem(x, y, goal=0.01))
    assert (result.outcome, result.network.hidden) == ("stalled", 1)
    assert result.train_arv == pytest.approx(0.2)
