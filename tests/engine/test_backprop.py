import numpy as np
import pytest

from rasidnet.engine.optimisers.backprop import Backprop, Constants
from rasidnet.engine.training import Training
from tests.engine import factories, reference_implementation


def run_reference_backprop(network, x, y, epochs, rate):
    """Returns the best weights and the number of rejected steps."""
    w, step, rejected = network.weights, 0.0, 0
    visited = [(reference_implementation.arv(network, x, y), w)]
    for _ in range(epochs):
        step = 0.9 * step - 0.1 * rate * reference_implementation.gradient(network.with_weights(w), x, y)
        old, new = (
            reference_implementation.arv(network, x, y, w),
            reference_implementation.arv(network, x, y, w + step),
        )
        if new > 1.04 * old:
            step, rate, rejected = 0.0, rate * 0.7, rejected + 1
        else:
            w, rate = w + step, rate * 1.05 if new < old else rate
            visited.append((new, w))
    return min(visited, key=lambda pair: pair[0])[1], rejected


@pytest.mark.parametrize("seed", range(3))
def test_backprop_matches_reference(seed):
    network, x, y = reference_implementation.make_random_case(seed)
    expected, rejected = run_reference_backprop(network, x, y, 25, rate=60.0)
    assert 0 < rejected < 20

    training, backprop = (
        Training(factories.make_problem(x, y), 0),
        Backprop(Constants(60.0, 0.9, 1.05, 0.7, 1.04)),
    )
    for epochs in 10, 15:
        network, arv = backprop(training, network, epochs)
    np.testing.assert_allclose(network.weights, expected, rtol=1e-7)
    assert arv == pytest.approx(reference_implementation.arv(network, x, y))


def test_backprop_recovers_from_overflowing_rate():
    result = factories.train_method(
        "mlp", factories.make_problem(*factories.make_regression_data(), goal=0.02), rate=1e300
    )
    assert result.outcome == "goal"
