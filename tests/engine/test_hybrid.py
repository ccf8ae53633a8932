"""`hybrid`: reaching goals, its settings, and its accuracy on imperfect data."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import rasidnet
from rasidnet.engine import outputs, streams
from rasidnet.engine.history import Event
from rasidnet.engine.hybrid import averaging, trainer
from rasidnet.engine.hybrid.config import CONFIG, STAGES, Model
from rasidnet.engine.hybrid.dataset import assign_folds, load_dataset
from rasidnet.engine.kernels.tiled_data import make_tiled_data
from rasidnet.engine.network import BARE_PRODUCT, LINEAR, assemble
from rasidnet.engine.task import TrainingProblem
from rasidnet.problems.catalogue import TABLE_2_MSE
from tests.engine import factories, reference_implementation


def train_hybrid(task, seed=0, **settings):
    return factories.train_method("hybrid", task, seed, laws=False, **settings)


def split_problem(x, y, **options):
    cut = len(x) * 85 // 100
    return factories.make_problem(x[:cut], y[:cut], (x[cut:], y[cut:]), **options)


def make_noisy_problem(function, row_count, input_count, noise, seed=0):
    """Return a task with no goal, and noise-free test rows."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count + 2000, input_count))
    y = function(x)[:, None] / function(x).std()
    observed = y[:row_count] + noise * rng.normal(size=(row_count, 1))
    return split_problem(x[:row_count], observed), (x[row_count:], y[row_count:])


def predict_outputs(network, x):
    return outputs.compute_outputs(network, make_tiled_data(x, x))


def compute_max_degree(network):
    degrees = [1] * network.inputs
    for unit in network.units():
        degrees.append(sum(degrees[s] for s in unit.sources) if unit.kind == BARE_PRODUCT else 1)
    return max(degrees)


def test_gabor_is_solved_within_published_size():
    for seed in range(20):
        run = rasidnet.train("gabor", method="hybrid", goal=2.2e-3, seed=seed).run
        assert run.test_mse <= TABLE_2_MSE
        assert run.parameters <= 35


@pytest.mark.parametrize("bits", [5, 8, 12])
def test_parity_is_solved_by_one_product_unit(bits):
    run = rasidnet.train(f"parity-{bits}", method="hybrid", seed=bits).run
    assert (run.outcome, run.architecture, run.product_units) == ("goal", f"{bits}:1:1", 1)


def test_unreachable_goal_gives_same_network_as_no_goal():
    x, y = factories.make_regression_data(400, noise=0.3)
    without_goal, with_goal = (
        train_hybrid(split_problem(x, y, goal=goal), effort=0.05, restarts=0) for goal in (None, 1e-6)
    )
    assert with_goal.network.to_bytes() == without_goal.network.to_bytes()


@pytest.mark.parametrize("units", ["product", "sigmoid"])
def test_units_are_of_the_requested_kind(units):
    network = rasidnet.train("gabor", method="hybrid", settings={"units": units}).network
    assert network.product_units == network.hidden * (units == "product")
    task, _ = make_noisy_problem(lambda x: x[:, 0] * x[:, 1], 100, 3, 0.1)
    network = train_hybrid(task, units=units).network
    assert network.hidden
    assert network.product_units == network.hidden * (units == "product")


def test_short_formula_is_recovered_from_noisy_rows():
    task, test = make_noisy_problem(lambda x: x[:, 0] * x[:, 1], 200, 4, 0.2)
    mixed, sigmoid = (train_hybrid(task, units=units).network for units in ("mixed", "sigmoid"))
    assert reference_implementation.arv(mixed, *test) < reference_implementation.arv(sigmoid, *test) / 2
    assert mixed.parameters < sigmoid.parameters


def test_curved_inputs_are_found_among_many_idle_ones():
    task, test = make_noisy_problem(lambda x: np.abs(x[:, 7]) + np.cos(x[:, 30]) + x[:, 41] / 2, 300, 60, 0.1)
    network = train_hybrid(task, rules=False).network
    assert reference_implementation.arv(network, *test) < 0.02


def test_pure_noise_is_not_overfitted():
    x, y = np.random.default_rng(0).normal(size=(2, 300, 5))
    assert predict_outputs(train_hybrid(split_problem(x, y[:, :1])).network, x).std() < 0.3


def test_linear_stage_fits_many_small_effects():
    weights = np.random.default_rng(1).normal(size=60)
    task, test = make_noisy_problem(lambda x: x @ weights, 120, 60, 0.3)
    with_dense, without_dense = (
        reference_implementation.arv(train_hybrid(task, dense=dense).network, *test)
        for dense in (True, False)
    )
    assert with_dense < min(0.2, without_dense)


def test_rules_fit_local_steps_that_smooth_units_miss():
    rng = np.random.default_rng(0)
    x = rng.integers(40, size=(2600, 2))
    y = rng.normal(size=(2, 40))[[0, 1], x].sum(axis=1, keepdims=True)
    x = (x - 20) / 12
    with_rules, without_rules = (
        train_hybrid(split_problem(x[:2000], y[:2000]), rules=rules, effort=0.1).network
        for rules in (True, False)
    )
    arv = reference_implementation.arv(with_rules, x[2000:], y[2000:])
    assert arv < min(0.05, reference_implementation.arv(without_rules, x[2000:], y[2000:]) / 3)


def test_rules_on_the_linear_stage_improve_a_trend_with_steps(monkeypatch):
    def compute_target(x):
        return x.sum(axis=1) + 2 * np.sign(x[:, 0] * x[:, 1]) * (x[:, 2] > -0.5) + np.floor(2 * x[:, 3]) % 2

    task, test_rows = make_noisy_problem(compute_target, 1000, 5, 0.1)
    arv = reference_implementation.arv(train_hybrid(task).network, *test_rows)
    monkeypatch.setattr(trainer, "STAGES", [stage for stage in STAGES if stage.model != Model.LINEAR_RULES])
    assert arv < 0.9 * reference_implementation.arv(train_hybrid(task).network, *test_rows)


@pytest.mark.parametrize("seed", range(3))
def test_products_stay_bounded_on_heavy_tails(seed):
    task, test = make_noisy_problem(lambda x: x[:, :3].prod(axis=1) + np.abs(x[:, 3]), 500, 6, 0.1, seed)
    network = train_hybrid(task, seed, rules=False).network
    assert compute_max_degree(network) <= CONFIG.max_degree
    assert reference_implementation.arv(network, *test) < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_degree_is_capped_with_one_input(seed):
    x = np.linspace(-1.7, 1.7, 200)[np.random.default_rng(0).permutation(200), None]
    network = train_hybrid(split_problem(x, np.sin(4 * x)), seed, units="product", effort=0.2).network
    assert CONFIG.max_degree / 2 < compute_max_degree(network) <= CONFIG.max_degree


def test_deep_and_prune_can_be_disabled():
    task, _ = make_noisy_problem(
        lambda x: np.sin(2 * x[:, 0]) * np.tanh(x[:, 1]) + np.abs(x[:, 2]), 300, 5, 0.1
    )
    task = replace(task, validation=None)  # so that the history has the events of every fold
    default, shallow, unpruned = (train_hybrid(task, **s) for s in ({}, {"deep": False}, {"prune": False}))
    assert max(default.network.compute_depths()) > max(shallow.network.compute_depths()) == 1
    assert Event.PRUNED in default.history["event"]
    assert Event.PRUNED not in unpruned.history["event"]


def test_subsampled_growth_reaches_goal_on_all_rows():
    x, y = factories.make_regression_data(5000)
    result = train_hybrid(factories.make_problem(x, y, goal=1e-4), sample=64)
    assert reference_implementation.arv(result.network, x, y) <= 1e-4


@pytest.mark.parametrize("goal", [None, 0.01])
def test_history_excludes_subsample_arv(goal):
    x, y = factories.make_regression_data(5000, noise=0.3)
    noise_arv = np.mean((y - factories.make_regression_data(5000)[1]) ** 2) / y.var()
    result = train_hybrid(factories.make_problem(x, y, goal=goal), sample=64, effort=0.02, restarts=0)
    assert result.history["arv"].min() > 0.95 * noise_arv
    assert result.train_arv == pytest.approx(reference_implementation.arv(result.network, x, y))


def test_rare_positives_get_the_probabilities_of_the_true_logistic_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 5))
    truth = expit(x[:, :1] * 1.3 - x[:, 1:2] - 5.0)
    y = (rng.random((8000, 1)) < truth).astype(float)
    network = train_hybrid(split_problem(x[:4000], y[:4000], class_count=2), output="sigmoid").network
    losses = [-np.log(np.abs(1 - y - p))[4000:].mean() for p in (predict_outputs(network, x), truth)]
    assert losses[0] < 1.05 * losses[1]


def test_several_classes_get_softmax_probabilities():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 3))
    truth = softmax(2 * np.column_stack((x[:, 0], x[:, 1], x[:, 0] * x[:, 1])), axis=1)
    y = rng.multinomial(1, truth).astype(float)
    probabilities = predict_outputs(
        train_hybrid(split_problem(x, y, class_count=3), output="sigmoid").network, x
    )
    np.testing.assert_allclose(probabilities.sum(axis=1), 1.0)
    assert np.mean(np.sum(truth * np.log(truth / probabilities), axis=1)) < 0.04


@pytest.mark.parametrize("size", [3.0, 1e6])
def test_gross_outliers_cost_less_than_twice_the_clean_error(size):
    x, y = factories.make_regression_data(1000, noise=0.05)
    test_x, test_y = factories.make_regression_data(1000, seed=1)
    contaminated = y.copy()
    contaminated[50::100] += size
    errors = []
    for targets in y, contaminated:
        center, scale = targets.mean(), targets.std()
        network = train_hybrid(split_problem(x, (targets - center) / scale)).network
        errors.append(np.sqrt(np.mean((center + scale * predict_outputs(network, test_x) - test_y) ** 2)))
    assert errors[1] < 2 * errors[0]


def test_zero_inflated_target_keeps_its_mean():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(600, 2)), 10.0 * (rng.random((600, 1)) < 0.03)
    network = train_hybrid(split_problem(x, y), effort=0.1).network
    assert predict_outputs(network, x).mean() == pytest.approx(y.mean(), rel=0.2)


def test_row_weights_decide_between_conflicting_rows():
    x = np.random.default_rng(0).normal(size=(400, 1))
    is_heavy = np.arange(400) % 2 == 0
    y, weights = x + np.where(is_heavy, 1.0, -1.0)[:, None], np.where(is_heavy, 9.0, 1.0)
    network = train_hybrid(
        TrainingProblem(train=make_tiled_data(x, y, weights), train_weights=weights)
    ).network
    assert np.abs(predict_outputs(network, x) - (x + 0.8)).mean() < 0.05


def test_folds_keep_groups_together_and_start_with_the_validation_rows():
    x, y = factories.make_regression_data(200)
    task = split_problem(x, y, train_groups=np.arange(170) // 10)
    folds = assign_folds(load_dataset(task, LINEAR, True), 5, streams.stream(0, "test"))
    assert set(folds[170:]) == {0}
    assert set(folds[:170]) == {1, 2, 3, 4}
    assert not np.ptp(folds[:170].reshape(17, 10), axis=1).any()


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(4, 80), st.integers(0, 14), st.integers(1, 2), st.integers(2, 300))
def test_random_small_problem_gives_valid_network_within_limit(seed, rows, idle_count, output_count, limit):
    x, y = factories.make_regression_data(rows, output_count, noise=0.2, seed=seed, idle_inputs=idle_count)
    task = factories.make_problem(x, y, goal=None if seed % 2 else 0.05, max_parameters=limit)
    result = train_hybrid(task, seed, effort=0.01, restarts=0)
    network = assemble(x.shape[1], output_count, result.network.units())  # rejects a malformed one
    assert network.parameters <= limit
    assert result.train_arv == pytest.approx(reference_implementation.arv(network, x, y), abs=1e-9)
    assert result.train_arv < 1.2


def test_combined_network_is_weighted_sum_of_members():
    x, y = factories.make_regression_data(outputs=2)
    members = [train_hybrid(factories.make_problem(x, y, goal=0.01), seed).network for seed in range(3)]
    coefficients = [0.5, 0.75, -0.25]
    expected = np.tensordot(coefficients, [reference_implementation.predict(m, x) for m in members], 1)
    combined = averaging.combine_networks(members, coefficients)
    np.testing.assert_allclose(reference_implementation.predict(combined, x), expected, atol=1e-12)
