"""Softmax outputs, row weights and held-out predictions."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from rasidnet.engine import outputs
from rasidnet.engine.kernels.tiled_data import make_tiled_data
from rasidnet.engine.network import LINEAR, SOFTMAX, Unit, assemble
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import Training
from tests.engine import factories


def make_linear_network(weights, kind):
    return assemble(2, len(weights), [Unit(kind, [0, 1], list(row)) for row in weights])


@pytest.mark.parametrize("output_count", [1, 4])
def test_softmax_outputs_and_arv_match_scipy(output_count):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(50, 2)), rng.normal(size=(output_count, 3))
    y = rng.integers(2, size=(50, output_count)).astype(float)
    logits = x @ weights[:, :2].T + weights[:, 2]
    expected = expit(logits) if output_count == 1 else softmax(logits, axis=1)
    network, rows = make_linear_network(weights, SOFTMAX), make_tiled_data(x, y)
    np.testing.assert_allclose(outputs.compute_outputs(network, rows), expected, rtol=1e-12)
    assert outputs.compute_arv(network, rows) == pytest.approx(np.mean((expected - y) ** 2 / y.var(axis=0)))


def test_integer_row_weights_equal_repeated_rows():
    x, y = factories.make_regression_data(40, outputs=2)
    counts = np.arange(40) % 3 + 1
    network = make_linear_network([[0.5, 0.1, 0.0], [0.2, -0.3, 0.1]], LINEAR)
    expected = outputs.compute_arv(network, make_tiled_data(x.repeat(counts, 0), y.repeat(counts, 0)))
    assert outputs.compute_arv(network, make_tiled_data(x, y, 7.0 * counts)) == pytest.approx(expected)


def test_validation_arv_uses_held_out_outputs_and_the_network_for_other_rows():
    x, y = factories.make_regression_data(20)
    training = Training(factories.make_problem(x[:16], y[:16], (x[16:], y[16:])), 0)
    network = make_linear_network([[0.0, 0.0, 0.5]], LINEAR)
    training.record_held_out(network, np.array([19, 3, 16]), y[[19, 3, 16]])
    result = training.build_result(network, Outcome.STALLED)
    assert result.held_out.row_indices.tolist() == [3, 16, 17, 18, 19]
    assert result.validation_arv == pytest.approx(np.sum((y[17:19] - 0.5) ** 2) / 4 / y[16:].var())
