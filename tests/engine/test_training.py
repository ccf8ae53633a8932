"""The history, cost counters and outcome of a run."""

import numpy as np
import pytest

from rasidnet.engine import cost_counter
from rasidnet.engine.history import ARV_THRESHOLDS, Event
from rasidnet.engine.network import LINEAR, Unit, assemble
from rasidnet.engine.stopping import EarlyStop
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import Training
from tests.engine import factories

X = np.linspace(-1, 1, 10)[:, None]


def make_linear_network(weight):
    """Its ARV on y = x is (1 − weight)²."""
    return assemble(1, 1, [Unit(LINEAR, [0], [weight, 0.0])])


def test_history_is_bounded_and_records_thresholds_and_accepted_units():
    training, network = Training(factories.make_problem(X, X), 0), make_linear_network(1.0)
    curve = np.geomspace(2, 1e-14, 5000) * np.random.default_rng(0).uniform(1, 1.5, 5000)
    costs = np.geomspace(1, 1e15, 5000).astype(int)
    for i, (arv, cost) in enumerate(zip(curve, costs, strict=True)):
        training.count(network, arv, iterations=1, evaluations=cost)
        training.event(Event.UNIT_REJECTED if i % 20 else Event.UNIT, network, arv, 1)
    history = training.build_result(network, Outcome.BUDGET).history

    assert len(history) <= cost_counter.MAX_HISTORY_POINTS < 1000
    assert history["iteration"][history["event"] == Event.UNIT].tolist() == list(range(1, 5001, 20))
    for threshold in ARV_THRESHOLDS:
        first, point = np.argmax(curve <= threshold), history[history["arv"] <= threshold][0]
        assert (point["iteration"], point["evaluations"]) == (first + 1, costs[: first + 1].sum())
    assert history[-1]["event"] == Event.END
    assert (np.diff(history["cpu_seconds"]) >= 0).all()


def test_history_times_are_interpolated_between_clock_samples():
    counter = cost_counter.create_cost_counter()
    for _ in range(200):
        cost_counter.record_work(tuple(counter), 1, 3, 2.0, 1)
    samples = np.array([(0, 0.0), (3, 0.5), (3, 0.75), (250, 1.0), (600, 8.0), (600, 9.0)])
    history = counter.points[: cost_counter.finish_history(tuple(counter), 2.0, 1, samples)]
    assert len(history) > 10
    assert history["cpu_seconds"] == pytest.approx(np.interp(history["evaluations"], *samples.T))


def test_history_contains_first_point_at_goal():
    training, network = Training(factories.make_problem(X, X, goal=0.0345), 0), make_linear_network(1.0)
    training.count(network, 0.039, iterations=1000, evaluations=1000)
    for arv in 0.035, 0.034, 0.033:
        training.count(network, arv, iterations=1, evaluations=1)
    assert training.build_result(network, Outcome.BUDGET).history["arv"].tolist() == [0.039, 0.034, 0.0]


@pytest.mark.parametrize(
    ("weight", "goal", "claimed", "outcome"),
    [
        (0.95, 0.01, Outcome.BUDGET, Outcome.GOAL),
        (0.5, 0.01, Outcome.GOAL, Outcome.STALLED),
        (0.5, 0.01, Outcome.BUDGET, Outcome.BUDGET),
        (1.0, None, Outcome.BUDGET, Outcome.STALLED),
        (1e200, 0.01, Outcome.GOAL, Outcome.DIVERGED),
    ],
)
def test_outcome_is_derived_from_final_network(weight, goal, claimed, outcome):
    assert (
        Training(factories.make_problem(X, X, goal=goal), 0)
        .build_result(make_linear_network(weight), claimed)
        .outcome
        == outcome
    )


def test_early_stopping_returns_best_network_after_patience():
    stop = EarlyStop(
        Training(factories.make_problem(X, X, validation=(X, 0.7 * X), goal=1e-6), 0), patience=2
    )
    stalled = []
    for weight in 0.2, 0.1, 0.65, 0.8, 0.9:
        stop.offer(make_linear_network(weight))
        stalled.append(stop.stalled)
    assert stalled == [False, False, False, False, True]
    assert stop.choose(make_linear_network(0.9), 0.01).weights[0] == 0.65
    assert stop.choose(make_linear_network(1.0), 0.0).weights[0] == 1.0
