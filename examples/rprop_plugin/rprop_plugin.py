"""Two methods for rasidnet that train by Rprop: one inside the 2003 paper's growth, one with its own."""

import numpy as np
from pydantic import Field

from rasidnet.engine import layered
from rasidnet.engine.growth_method import make_growth_method
from rasidnet.engine.history import Event
from rasidnet.engine.method import Method, Settings
from rasidnet.engine.network import KIND_NAMES, SIGMOID, Network
from rasidnet.engine.stopping import EarlyStop
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import Training


def run_rprop(training: Training, network: Network, iterations: int) -> tuple[Network, float]:
    """A step rule. A weight's step grows while its derivative keeps its sign, and halves when that flips."""
    steps, previous_signs = np.full(network.parameters, 0.05), np.zeros(network.parameters)
    best_network, best_arv = network, np.inf
    for _ in range(iterations):
        arv, gradient = training.gradient(network)
        training.count(network, arv, iterations=1)
        training.record_trace(arv=arv, parameters=network.parameters, largest_step=steps.max())
        if arv < best_arv:
            best_network, best_arv = network, arv
        if arv <= training.goal:
            break
        agreement = np.sign(gradient) * previous_signs
        steps = np.clip(steps * np.where(agreement > 0, 1.2, np.where(agreement < 0, 0.5, 1.0)), 1e-9, 1.0)
        previous_signs = np.where(agreement < 0, 0.0, np.sign(gradient))
        network = network.with_weights(network.weights - previous_signs * steps)
    return best_network, best_arv


# Replacing only the step rule needs nothing more.
GROWTH_METHOD = make_growth_method(
    summary="the networks and growth of rasid, trained by Rprop", create_step_rule=lambda settings: run_rprop
)


class RpropSettings(Settings):
    period: int = Field(300, ge=1, description="iterations between one new unit and the next")
    units: int = Field(12, ge=1, description="the maximum number of hidden units")


def build_blueprint(settings: RpropSettings) -> layered.Blueprint:
    return layered.Blueprint(kinds=[SIGMOID], output=KIND_NAMES.index(settings.output), spread=0.5, fan_in=2)


def count_min_parameters(settings: RpropSettings, inputs: int, outputs: int) -> int:
    return layered.size(build_blueprint(settings), inputs, [1], outputs)


def train_network(training: Training, settings: RpropSettings) -> tuple[Network, Outcome]:
    """A growth policy that adds one sigmoidal unit after every period."""
    blueprint, early_stop = build_blueprint(settings), EarlyStop(training, patience=3)
    network = layered.build(training, blueprint, [1])
    while True:
        network, arv = run_rprop(training, network, settings.period)
        training.event(Event.UNIT, network, arv, layer=1)
        early_stop.offer(network)
        wider = layered.widen(training, blueprint, network, layer=1)
        is_too_large = wider.hidden > settings.units or wider.parameters > training.max_parameters(1000)
        if arv <= training.goal or early_stop.stalled or is_too_large:
            return early_stop.select_result(network, arv)
        network = wider


METHOD = Method(
    summary="one sigmoidal layer, widened at a fixed interval and trained by Rprop",
    settings=RpropSettings,
    train=train_network,
    least_parameters=count_min_parameters,
)
