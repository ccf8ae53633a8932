"""Step rules inside `grow`, `check_method`, and the example plugin as it is now and as it was released."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest

from rasidnet.engine import layered, streams
from rasidnet.engine.growth_method import make_growth_method
from rasidnet.engine.method import Method, Settings
from rasidnet.engine.network import LINEAR, TANH
from rasidnet.engine.task import Outcome
from rasidnet.engine.trace import TraceRecorder
from rasidnet.engine.training import Training
from rasidnet.testing import check_method
from tests.engine import factories

ROOT = Path(__file__).parents[2]
EXAMPLE = runpy.run_path(str(ROOT / "examples/rprop_plugin/rprop_plugin.py"))
RELEASED_EXAMPLE = runpy.run_path(str(ROOT / "tests/released/0.1.0/rprop_plugin.py"))
BLUEPRINT = layered.Blueprint(kinds=[TANH], output=LINEAR, spread=0.5, fan_in=2)
SHORT_GROWTH = {"iterations": 95, "first_trial": 10, "trial": 10}


def train_plugin(method, goal, recorder=None, **settings):
    problem = factories.make_problem(*factories.make_regression_data(), goal=goal)
    training = Training(problem, 0, recorder=recorder)
    return training.build_result(*method.train(training, method.settings(**settings)))


def climb_without_counting(training, network, iterations):
    arv = training.arv(network)
    for _ in range(iterations):
        trial = network.with_weights(
            network.weights + 0.05 * streams.normal(training.search, network.parameters)
        )
        if (trial_arv := training.arv(trial)) < arv:
            network, arv = trial, trial_arv
    return network, arv


@pytest.mark.parametrize("architecture", ["grow", "2:2:1"])
def test_step_rule_that_counts_no_iterations_stops_at_budget(architecture):
    method = make_growth_method(summary="", create_step_rule=lambda settings: climb_without_counting)
    result = train_plugin(method, 1e-9, architecture=architecture, **SHORT_GROWTH)
    assert (result.outcome, result.iterations) == (Outcome.BUDGET, 95)


@pytest.mark.parametrize(
    "method",
    [RELEASED_EXAMPLE["METHOD"], EXAMPLE["METHOD"], EXAMPLE["GROWTH_METHOD"]],
    ids=["released", "own growth", "paper's growth"],
)
def test_example_plugin_reaches_goal(method):
    settings = {"first_trial": 50, "trial": 50} if "trial" in method.settings.model_fields else {}
    assert train_plugin(method, 0.05, **settings).outcome == Outcome.GOAL


def test_plugin_values_are_traced_and_thinned():
    recorder = TraceRecorder()
    train_plugin(EXAMPLE["METHOD"], 1e-9, recorder, period=1500, units=1)
    *samples, decision = recorder.records
    assert (samples[0]["iteration"], samples[0]["largest_step"]) == (1, 0.05)
    assert 500 < len(samples) < 1000
    assert (decision["kind"], decision["iteration"]) == ("unit", 1500)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("rasid", SHORT_GROWTH),
        ("mlp", {"iterations": 20}),
        ("correlation", {"pool": 1}),
        (EXAMPLE["GROWTH_METHOD"], SHORT_GROWTH),
        (RELEASED_EXAMPLE["METHOD"], {"period": 10}),
    ],
)
def test_check_method_accepts_correct_methods(method, settings):
    assert check_method(method, settings) is None


def build_evaluated_network(training, width=1):
    network = layered.build(training, BLUEPRINT, [width])
    training.arv(network)
    return network


def train_forever(training, settings):
    for _ in itertools.count():
        build_evaluated_network(training)


def train_with_unseeded_weights(training, settings):
    network = build_evaluated_network(training)
    return network.with_weights(np.random.default_rng().normal(size=network.parameters)), Outcome.BUDGET


def train_ignoring_cancellation(training, settings):
    network = layered.build(training, BLUEPRINT, [1])
    try:  # noqa: SIM105
        training.arv(network)
    except BaseException:
        pass
    return network, Outcome.BUDGET


@pytest.mark.parametrize(
    ("train", "expected_message"),
    [
        (train_forever, "budget: the run did not end"),
        (
            lambda training, _: (build_evaluated_network(training, 9), Outcome.BUDGET),
            "budget: .* 37 parameters",
        ),
        (
            lambda training, _: (layered.build(training, BLUEPRINT, [1]), Outcome.BUDGET),
            "budget: no evaluation",
        ),
        (lambda training, _: build_evaluated_network(training), "result: train must return"),
        (train_with_unseeded_weights, "determinism"),
        (train_ignoring_cancellation, "cancellation"),
    ],
)
def test_check_method_rejects_faulty_methods(train, expected_message):
    with pytest.raises(AssertionError, match=expected_message):
        check_method(Method(summary="", settings=Settings, train=train), timeout=0.2)
