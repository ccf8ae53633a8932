import numpy as np
import pytest
from hypothesis import given

from rasidnet.engine.kernels import propagation
from rasidnet.engine.kernels.simd import VECTOR_WIDTH, allocate_aligned
from rasidnet.engine.kernels.tiled_data import convert_to_single_precision, make_tiled_data, split_into_tiles
from rasidnet.engine.network import LINEAR, PRODUCT, Unit, assemble
from tests.engine import reference_implementation


@reference_implementation.quick
@given(reference_implementation.seeds)
def test_outputs_and_arv_match_reference(seed):
    network, x, y = reference_implementation.make_random_case(seed)
    outputs = propagation.compute_activations(network, split_into_tiles(x), network.inputs + network.hidden)[
        :, : len(x)
    ].T
    np.testing.assert_allclose(outputs, reference_implementation.predict(network, x), rtol=1e-11, atol=1e-13)
    assert propagation.compute_arv(network, make_tiled_data(x, y)) == pytest.approx(
        reference_implementation.arv(network, x, y), rel=1e-11
    )


@reference_implementation.quick
@given(reference_implementation.seeds)
def test_gradient_matches_reference(seed):
    network, x, y = reference_implementation.make_random_case(seed)
    arv, gradient = propagation.compute_gradient(network, make_tiled_data(x, y))
    assert arv == propagation.compute_arv(network, make_tiled_data(x, y))
    np.testing.assert_allclose(
        gradient, reference_implementation.gradient(network, x, y), rtol=1e-9, atol=1e-11 * arv
    )


@pytest.mark.parametrize("seed", range(10))
def test_gradient_matches_finite_differences(seed):
    network, x, y = reference_implementation.make_random_case(seed)
    rows = make_tiled_data(x, y)
    differences = [
        propagation.compute_arv(network.with_weights(network.weights + perturbation), rows)
        - propagation.compute_arv(network.with_weights(network.weights - perturbation), rows)
        for perturbation in 1e-6 * np.eye(network.parameters)
    ]
    arv, gradient = propagation.compute_gradient(network, rows)
    np.testing.assert_allclose(gradient, np.array(differences) / 2e-6, rtol=1e-5, atol=1e-8 * arv)


@pytest.mark.parametrize("seed", range(10))
def test_jacobian_matches_reference(seed):
    network, x, y = reference_implementation.make_random_case(seed)
    rows, work, out = (
        make_tiled_data(x, y),
        propagation.allocate_workspace(network),
        allocate_aligned(network.parameters),
    )
    perturbations = 1e-30j * np.eye(network.parameters)
    expected = np.array(
        [reference_implementation.predict(network, x, network.weights + n).imag * 1e30 for n in perturbations]
    )
    expected /= np.sqrt(y.size * y.var(axis=0))
    for target in range(network.outputs):
        propagation.compute_jacobian_tile(network, network.weights, rows, (0, target), work, out)
        np.testing.assert_allclose(
            out[:, : len(x)], expected[:, :VECTOR_WIDTH, target], rtol=1e-9, atol=1e-13
        )
        assert not out[:, len(x) :].any()


@pytest.mark.parametrize("seed", range(20))
def test_single_precision_passes_match_reference(seed):
    network, x, y = reference_implementation.make_random_case(seed)
    rows = convert_to_single_precision(make_tiled_data(x, y))
    single = network.with_weights(network.weights.astype(np.float32))
    gradient, workspace = np.empty(network.parameters), propagation.allocate_workspace(single)
    arv = propagation.evaluate_gradient(single, single.weights, rows, workspace, gradient)
    assert arv == propagation.evaluate_arv(single, single.weights, rows, workspace.h)
    assert arv == pytest.approx(reference_implementation.arv(network, x, y), rel=1e-5)
    expected = reference_implementation.gradient(network, x, y)
    np.testing.assert_allclose(gradient, expected, atol=1e-5 * abs(expected).max())


def test_bound_stops_evaluation_only_when_exceeded():
    network = reference_implementation.make_random_network(0, inputs=2, outputs=1)
    rng = np.random.default_rng(0)
    rows = make_tiled_data(rng.normal(size=(128, 2)), rng.normal(size=(128, 1)))
    arv, h = propagation.compute_arv(network, rows), propagation.allocate_workspace(network).h
    assert propagation.evaluate_arv(network, network.weights, rows, h, arv) == arv
    assert 0.1 * arv < propagation.evaluate_arv(network, network.weights, rows, h, 0.1 * arv) < 0.6 * arv


def test_gradient_is_correct_for_zero_factor():
    network = assemble(2, 1, [Unit(PRODUCT, [0, 1], [1.0, 0.5, 2.0, 0.0]), Unit(LINEAR, [2], [1.0, 0.0])])
    x, y = np.array([[1.0, 2.0], [1.0, -1.0]]), np.array([[1.0], [-1.0]])
    gradient = propagation.compute_gradient(network, make_tiled_data(x, y))[1]
    assert gradient[0] == pytest.approx(6.0)
    np.testing.assert_allclose(gradient, reference_implementation.gradient(network, x, y), atol=1e-14)


def test_mean_prediction_has_arv_one():
    y = np.random.default_rng(0).normal([3.0, -50.0], [0.1, 20.0], (70, 2))
    network = assemble(1, 2, [Unit(LINEAR, [], [mean]) for mean in y.mean(axis=0)])
    assert propagation.compute_arv(network, make_tiled_data(np.zeros((70, 1)), y)) == pytest.approx(1.0)
