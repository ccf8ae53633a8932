"""Adding units and layers, and the four steps of section 3.2 with a step rule whose ARVs are scripted."""

import numpy as np
import pytest

from rasidnet.engine import layered
from rasidnet.engine.growth import Schedule, grow
from rasidnet.engine.history import Event
from rasidnet.engine.network import LINEAR, PRODUCT, SIGMOID, TANH, TANH_PRODUCT, assemble
from rasidnet.engine.optimisers.rasid import PAPER, Search
from rasidnet.engine.sensitivity import balance_products, measure_squared_sensitivities
from rasidnet.engine.task import Outcome
from rasidnet.engine.trace import TraceRecorder
from rasidnet.engine.training import Training
from tests.engine import factories, reference_implementation

PRESERVING_MIXTURES = [[PRODUCT], [SIGMOID], [TANH], [PRODUCT, SIGMOID], [TANH_PRODUCT, TANH]]
MIXTURES = [
    *PRESERVING_MIXTURES,
    [TANH_PRODUCT],
    [TANH, PRODUCT],
    [SIGMOID, PRODUCT],
    [PRODUCT, TANH_PRODUCT],
]


def make_blueprint(kinds=(PRODUCT,), output=LINEAR):
    return layered.Blueprint(kinds=kinds, output=output, spread=0.2, fan_in=2)


def train_layered_network(kinds, widths, outputs):
    x, y = factories.make_regression_data(outputs=outputs)
    training, plan = Training(factories.make_problem(x, y), 0), make_blueprint(kinds)
    network, _ = Search(PAPER)(training, layered.build(training, plan, widths), 5000)
    return training, plan, network, x


def compute_relative_output_change(before, after, x):
    """Return the RMS change in the outputs, as a fraction of their standard deviation."""
    old = reference_implementation.predict(before, x)
    return np.sqrt(((reference_implementation.predict(after, x) - old) ** 2).mean() / old.var(axis=0).mean())


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("kinds", MIXTURES)
@pytest.mark.parametrize("layer", [1, 2])
def test_new_unit_raises_arv_by_at_most_ten_percent(kinds, outputs, layer):
    training, plan, network, x = train_layered_network(kinds, [3, 2], outputs)
    wider = layered.widen(training, plan, network, layer)
    assert wider.format_architecture() == f"2:{'4:2' if layer == 1 else '3:3'}:{outputs}"
    assert wider.parameters == layered.size(plan, 2, [4, 2] if layer == 1 else [3, 3], outputs)
    is_summation_factor = layer == 1 and kinds[0] in (TANH, SIGMOID) and kinds[-1] == PRODUCT
    if not is_summation_factor:
        assert training.arv(wider) <= 1.1 * training.arv(network)
    assert compute_relative_output_change(network, wider, x) > 0


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("kinds", PRESERVING_MIXTURES)
def test_new_layer_approximately_preserves_output(kinds, outputs):
    training, plan, network, x = train_layered_network(kinds, [3], outputs)
    deeper = layered.deepen(training, plan, network)
    assert (
        deeper.format_architecture()
        == f"2:3:{3 if outputs > 1 and kinds[-1] == PRODUCT else outputs}:{outputs}"
    )
    assert deeper.kinds[3] == kinds[-1]
    assert compute_relative_output_change(network, deeper, x) < 0.15


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("kinds", [[TANH, PRODUCT], [TANH_PRODUCT]])
def test_new_product_layer_over_bounded_units_has_initial_weights(kinds, outputs):
    training, plan, network, _ = train_layered_network(kinds, [3], outputs)
    deeper = layered.deepen(training, plan, network)
    assert deeper.format_architecture() == f"2:3:{outputs}:{outputs}"
    assert deeper.units()[:3] == network.units()[:3]
    assert abs(deeper.weights[deeper.starts[3] :]).max() < plan.spread


@pytest.mark.parametrize("kinds", [[PRODUCT], [PRODUCT, TANH], [PRODUCT, TANH_PRODUCT]])
def test_balancing_preserves_output_and_lowers_sensitivity(kinds):
    training, _, network, x = train_layered_network(kinds, [3, 2], 2)
    units = network.units()  # make the first unit's output 64 times too small
    units[0].weights[-2:] = [weight / 64 for weight in units[0].weights[-2:]]
    for consumer in units[3:5]:
        consumer.weights[0] *= 64 if consumer.kind == TANH else 1 / 64
        consumer.weights[-2] *= 1 if consumer.kind == TANH else 64
    network = assemble(2, 2, units)
    arv = training.arv(network)
    balanced = balance_products(training, network, arv)
    assert (
        reference_implementation.predict(balanced, x) == reference_implementation.predict(network, x)
    ).all()
    before, after = (measure_squared_sensitivities(training, n, arv).sum() for n in (network, balanced))
    assert after < before / 10


def test_published_architecture_has_43_parameters():
    plan = make_blueprint(output=TANH)
    network = layered.build(
        Training(factories.make_problem(*factories.make_regression_data()), 0), plan, [6, 2]
    )
    assert network.format_architecture() == "2:6:2:1"
    assert network.parameters == layered.size(plan, 2, [6, 2], 1) == 43
    assert 0.15 < abs(network.weights).max() < 0.2


def test_products_of_many_inputs_are_sparse():
    training = Training(factories.make_problem(*factories.make_regression_data(idle_inputs=38)), 0)
    network = layered.widen(training, make_blueprint(), layered.build(training, make_blueprint(), [3]), 1)
    assert all(1 <= len(unit.sources) <= 2 for unit in network.units()[:4])
    assert layered.size(make_blueprint(), 40, [3], 1) == 3 * 4 + 4


def grow_with_scripted_arvs(arvs, goal=None, decay=1.0, **overrides):
    """Grow with a step rule that gives each architecture a fixed ARV (1 if unlisted) times decay ** calls.

    The calls are those in the network's own lineage, which the output's bias counts.
    """

    def apply_scripted_step(training, network, iterations):
        network = network.with_weights(network.weights.copy())
        call_count = round(network.weights[-1] / 1000) + 1
        network.weights[-1] = 1000 * call_count
        arv = arvs.get(network.format_architecture(), 1.0) * decay**call_count
        training.count(network, arv, iterations=iterations, evaluations=iterations)
        return network, arv

    defaults = {"min_gain": 0.01, "cr_threshold": 0.1, "probation": 1, "max_layers": 3, "max_parameters": 100}
    schedule = Schedule(iterations=305, trial=10, patience=5, **defaults | overrides)
    recorder = TraceRecorder()
    training = Training(
        factories.make_problem(*factories.make_regression_data(), goal=goal), 0, recorder=recorder
    )
    network, outcome = grow(training, make_blueprint(), schedule, apply_scripted_step)
    return network.format_architecture(), recorder.records, training.build_result(network, outcome)


def list_kinds(decisions):
    return [decision["kind"] for decision in decisions]


def test_units_are_accepted_until_goal():
    arvs = {"2:1:1": 0.8, "2:2:1": 0.4, "2:3:1": 0.1, "2:4:1": 0.01}
    architecture, decisions, result = grow_with_scripted_arvs(arvs, goal=0.1)
    assert (architecture, list_kinds(decisions)) == ("2:3:1", ["unit", "unit"])
    assert [(decision["control_arv"], decision["gain"]) for decision in decisions] == [
        (0.8, 0.5),
        (0.4, 0.75),
    ]
    assert np.count_nonzero(result.history["event"] == Event.UNIT) == 2


@pytest.mark.parametrize("probation", [1, 3])
def test_unit_is_rejected_if_continued_training_gains_as_much(probation):
    architecture, decisions, _ = grow_with_scripted_arvs({}, decay=0.9, probation=probation, max_layers=1)
    assert (architecture, set(list_kinds(decisions))) == ("2:1:1", {"unit_rejected"})
    assert all(decision["gain"] == 0 for decision in decisions[:probation])


def test_no_unit_is_added_until_plateau():
    _, decisions, _ = grow_with_scripted_arvs({}, decay=0.9, plateau_gain=0.05)
    assert len(decisions) == 1


def test_stall_rejects_unit_and_adds_layer():
    arvs = {"2:1:1": 0.8, "2:2:1": 0.4, "2:3:1": 0.399, "2:2:1:1": 0.05}
    architecture, decisions, _ = grow_with_scripted_arvs(arvs, goal=0.1)
    assert (architecture, list_kinds(decisions)) == ("2:2:1:1", ["unit", "unit_rejected", "layer"])
    assert grow_with_scripted_arvs(arvs, goal=0.1, min_width=3)[0] == "2:2:1"


def test_units_on_probation_are_accepted_together():
    arvs = {"2:1:1": 0.8, "2:2:1": 0.8, "2:2:1:1": 0.8, "2:2:2:1": 0.05}
    architecture, decisions, _ = grow_with_scripted_arvs(arvs, goal=0.1, probation=3)
    assert (architecture, list_kinds(decisions)) == ("2:2:2:1", ["unit", "layer", "unit"])
    assert grow_with_scripted_arvs(arvs, goal=0.1, probation=2)[0] == "2:1:1"


@pytest.mark.parametrize(("arv", "expected"), [(0.85, "2:1:1"), (0.8, "2:3:1")])
def test_each_unit_on_probation_must_give_min_gain(arv, expected):
    assert grow_with_scripted_arvs({"2:3:1": arv}, probation=2, min_gain=0.1, max_layers=1)[0] == expected


def test_run_without_gain_stops_exactly_at_budget():
    architecture, _, result = grow_with_scripted_arvs({}, goal=0.1)
    assert (architecture, result.outcome, result.iterations) == ("2:1:1", Outcome.BUDGET, 305)


def test_growth_respects_max_parameters_and_max_layers():
    arvs = {f"2:{width}:1": 0.5**width for width in range(1, 9)}
    assert grow_with_scripted_arvs(arvs, max_parameters=21, max_layers=1)[0] == "2:4:1"
    assert grow_with_scripted_arvs({"2:2:1": 0.4, "2:3:1": 0.4, "2:2:1:1": 0.1}, max_layers=1)[0] == "2:2:1"
