"""Networks that are not laws continue their trend outside the training range."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import rasidnet
from rasidnet.engine.network import BARE_PRODUCT, LINEAR, Unit, assemble
from rasidnet.export.model import Model
from rasidnet.inference import extrapolation
from rasidnet.inference.model_data import Member
from rasidnet.tabular.encoding import Encoding, NumberInput, Target
from rasidnet.tabular.table import Column, Table
from tests.export.cases import make_provenance

TARGET = Target(name="y", center=1.0, scale=2.0)
FAR_VALUES = np.array([-100.0, -5.0, 0.5, 5.0, 100.0])


def make_table(x):
    return Table((Column("x", x),), (Column("y", np.zeros(len(x))),))


def make_model(units, target=TARGET):
    """The input is trained on [−1, 1], and clipped to [−1.2, 1.2]."""
    item = NumberInput(name="x", center=0.0, scale=1.0, low=-1.0, high=1.0, margin=0.1)
    encoding, network = Encoding(inputs=(item,), targets=(target,)), assemble(1, 1, units)
    trends = extrapolation.fit_trends(network, encoding, make_table(np.linspace(-1, 1, 50)))
    return Model([Member(encoding, network, trends)], make_provenance("trend"))


def test_linear_network_extrapolates_exactly():
    model = make_model([Unit(LINEAR, [0], [3.0, 0.5])])
    np.testing.assert_allclose(model.predict(FAR_VALUES, warn=False), 2 + 6 * FAR_VALUES, rtol=1e-13)


def test_product_continues_along_its_secant_on_both_sides():
    model = make_model([Unit(BARE_PRODUCT, [0] * 8, [0.0] * 8), Unit(LINEAR, [1], [0.5, 0.0])])
    coefficient = (1.2**8 - 0.5**8) / 0.7
    expected = (
        1 + np.minimum(np.abs(FAR_VALUES), 1.2) ** 8 + coefficient * np.maximum(np.abs(FAR_VALUES) - 1.2, 0)
    )
    np.testing.assert_allclose(model.predict(FAR_VALUES, warn=False), expected, rtol=1e-13)


@pytest.mark.parametrize("target", [replace(TARGET, link="exp"), replace(TARGET, minimum=0.1)])
def test_positive_target_stays_positive_and_scoring_agrees_with_the_model(target):
    model = make_model([Unit(LINEAR, [0], [0.3, 0.0])], target)
    predicted, (member,) = model.predict(FAR_VALUES, warn=False), model.members
    assert 0 < predicted.min() <= 0.1
    assert predicted[3] < predicted[4] < 1000
    excess = extrapolation.measure_excess(member.encoding, make_table(FAR_VALUES))
    outputs = 0.3 * FAR_VALUES.clip(-1.2, 1.2)[:, None]
    scored = extrapolation.decode_with_trends(outputs, member.encoding, member.trends, excess)
    np.testing.assert_allclose(scored[:, 0], predicted, rtol=1e-12)


def test_trained_network_follows_a_noisy_line_and_warns(caplog):
    rng = np.random.default_rng(0)
    x, test = rng.uniform(1, 5, 300), {"x": np.array([3.0, 10.0]), "y": np.array([9.0, 23.0])}
    result = rasidnet.train({"x": x, "y": 2 * x + 3 + rng.normal(size=300)}, target="y", test=test)
    with caplog.at_level(logging.WARNING):
        predicted = result.model.predict(test["x"])
    assert "outside the training range" in caplog.text
    np.testing.assert_allclose(predicted, test["y"], atol=2.0)
    assert result.run.test_mse == pytest.approx(np.mean((predicted - test["y"]) ** 2))


@pytest.mark.parametrize("method", ["hybrid", "mlp"])
def test_class_boundary_continues_outside_the_training_range(method):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 1, (2, 600))
    test = {"a": [3.0, 1.5, -2.0, -0.5], "b": [1.5, 3.0, -0.5, -2.0], "y": ["p", "q", "q", "p"]}
    y = np.where(a - b > rng.logistic(0, 0.2, 600), "p", "q")
    result = rasidnet.train({"a": a, "b": b, "y": y}, target="y", test=test, method=method)
    assert result.predict(test, warn=False).tolist() == test["y"]
    assert result.run.test_log_loss == pytest.approx(result.held_out.log_loss)
