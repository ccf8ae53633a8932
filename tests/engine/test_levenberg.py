import numpy as np
import pytest
from scipy.optimize import approx_fprime, least_squares
from scipy.special import softmax

from rasidnet.engine.kernels import propagation
from rasidnet.engine.kernels.tiled_data import make_tiled_data
from rasidnet.engine.network import BARE_PRODUCT, LINEAR, TANH, Unit, assemble
from rasidnet.engine.optimisers import lbfgs, levenberg
from rasidnet.engine.task import TrainingProblem
from rasidnet.engine.training import Training

TRUTH = np.array([1.0, -0.7, 0.2, 0.3, -0.4, 1.5, 0.8, 0.1, -0.6, 0.5])


def make_network(w):
    units = [(TANH, [0, 1], w[:3]), (BARE_PRODUCT, [0, 2], w[3:5]), (LINEAR, [2, 3], w[5:8])]
    units.append((LINEAR, [3], w[8:]))
    return assemble(2, 2, [Unit(kind, sources, list(weights)) for kind, sources, weights in units])


def evaluate_model(w, x):
    hidden = np.tanh(x @ w[:2] + w[2])
    product = (x[:, 0] - w[3]) * (hidden - w[4])
    return np.column_stack((w[5] * hidden + w[6] * product + w[7], w[8] * product + w[9]))


def make_data(rows, noise):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, 2))
    return x, evaluate_model(TRUTH, x) + noise * rng.normal(size=(rows, 2))


@pytest.mark.parametrize("rows", [20, 333, 9000])  # the last takes JᵀJ from a sample
def test_minimum_matches_scipy(rows):
    x, y = make_data(rows, 0.1)
    training = Training(TrainingProblem(train=make_tiled_data(x, y)), 0)
    start = make_network(TRUTH + 0.2)
    trained, arv = levenberg.levenberg_marquardt(training, start, 200)
    best = least_squares(
        lambda w: ((evaluate_model(w, x) - y) / y.std(0)).ravel(), TRUTH, xtol=1e-14, ftol=1e-14
    )
    assert arv == pytest.approx(2 * best.cost / y.size, rel=1e-7)
    assert arv == propagation.compute_arv(trained, training.rows)
    np.testing.assert_array_equal(start.weights, TRUTH + 0.2)


def test_optimiser_stops_at_goal_or_budget():
    rows = make_tiled_data(*make_data(200, 0.0))
    training = Training(TrainingProblem(train=rows, goal=1e-4), 0)
    assert 1e-12 < levenberg.levenberg_marquardt(training, make_network(TRUTH + 0.3), 100)[1] <= 1e-4
    training = Training(TrainingProblem(train=rows), 0)
    levenberg.levenberg_marquardt(training, make_network(TRUTH + 0.3), 2)
    assert training.iterations == 2


def test_overflowing_network_has_infinite_arv():
    training = Training(TrainingProblem(train=make_tiled_data(*make_data(50, 0.0))), 0)
    with np.errstate(all="ignore"):
        assert levenberg.levenberg_marquardt(training, make_network(TRUTH * 1e200), 5)[1] == np.inf


@pytest.mark.parametrize("class_count", [2, 3])
def test_cross_entropy_gradient_and_hessian_match_finite_differences(class_count):
    rng, output_count = np.random.default_rng(0), class_count if class_count > 2 else 1
    x, classes, weights = rng.normal(size=(70, 2)), rng.integers(class_count, size=70), rng.random(70)
    rows = make_tiled_data(x, np.eye(class_count)[classes][:, -output_count:])
    rows.weight[:] = np.pad(np.sqrt(weights), (0, 26)).reshape(3, 1, 32)

    def compute_loss(w):
        logits = np.column_stack((x, np.ones(70))) @ w.reshape(output_count, 3).T
        logits = np.column_stack((np.zeros(70), logits)) if class_count == 2 else logits
        return -2 * weights @ np.log(softmax(logits, axis=1)[np.arange(70), classes])

    w = rng.normal(size=3 * output_count)
    network = assemble(2, output_count, [Unit(LINEAR, [0, 1], list(row)) for row in w.reshape(-1, 3)])
    objective = levenberg.Objective(Training(TrainingProblem(train=rows), 0), rows, is_softmax=True)
    equations = objective.compute_normal_equations(network, np.arange(len(w) + 1))
    assert equations.loss == pytest.approx(compute_loss(w))
    for gradient in equations.gradient, objective.compute_gradient(network)[1]:
        np.testing.assert_allclose(2 * gradient, approx_fprime(w, compute_loss), atol=1e-4)
    hessian = approx_fprime(w, lambda v: approx_fprime(v, compute_loss, 1e-4), 1e-4)
    np.testing.assert_allclose(2 * np.triu(equations.gram[: len(w), : len(w)]), np.triu(hessian), atol=0.01)


def test_lbfgs_minimum_matches_levenberg_marquardt():
    rows = make_tiled_data(*make_data(200, 0.1))
    objective = levenberg.Objective(Training(TrainingProblem(train=rows), 0), rows)
    first, second = make_network(TRUTH + 0.2), make_network(TRUTH + 0.2)
    decay, rule = np.full(len(TRUTH), 1e-3), levenberg.StoppingRule(300, 0.0, 1e-14)
    objective.minimise_loss(first, decay, 0.01, rule)
    lbfgs.minimise_with_lbfgs(objective, second, decay, rule)
    np.testing.assert_allclose(second.weights, first.weights, atol=1e-4)


@pytest.mark.parametrize("is_softmax", [False, True])
def test_single_precision_normal_equations_match_double_precision(is_softmax):
    x, y = make_data(700, 0.1)
    rows = make_tiled_data(x, np.eye(2)[y.argmax(axis=1)] if is_softmax else y)
    objective = levenberg.Objective(Training(TrainingProblem(train=rows), 0), rows, is_softmax)
    results, size = [], len(TRUTH)
    for objective.is_single in False, True:
        equations = objective.compute_normal_equations(make_network(TRUTH + 0.2), np.arange(size + 1))
        results.append(
            np.hstack((equations.loss, equations.gradient, *np.triu(equations.gram[:size, :size])))
        )
    assert not np.array_equal(*results)
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-5)
