"""A method for rasidnet: a step rule of its own (Rprop) inside a growth policy of its own."""

import numpy as np
from pydantic import Field

from rasidnet.engine import layered
from rasidnet.engine.history import Event
from rasidnet.engine.method import Method, Settings
from rasidnet.engine.network import KIND_NAMES, SIGMOID, Network
from rasidnet.engine.stopping import EarlyStop
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import Training


class RpropSettings(Settings):
    period: int = Field(300, ge=1, description="iterations between one new unit and the next")
    units: int = Field(12, ge=1, description="the most hidden units")


def rprop(training: Training, network: Network, iterations: int) -> tuple[Network, float]:
    """A step rule. Each weight's step grows while its slope keeps its sign, and halves when that turns."""
    steps, before = np.full(network.parameters, 0.05), np.zeros(network.parameters)
    best, least = network, np.inf
    for _ in range(iterations):
        arv, slopes = training.gradient(network)
        training.count(network, arv, iterations=1)
        if arv < least:
            best, least = network, arv
        if arv <= training.goal:
            break
        trend = np.sign(slopes) * before
        steps = np.clip(steps * np.where(trend > 0, 1.2, np.where(trend < 0, 0.5, 1.0)), 1e-9, 1.0)
        before = np.where(trend < 0, 0.0, np.sign(slopes))
        network = network.with_weights(network.weights - before * steps)
    return best, least


def blueprint(settings: RpropSettings) -> layered.Blueprint:
    return layered.Blueprint(kinds=[SIGMOID], output=KIND_NAMES.index(settings.output), spread=0.5, fan_in=2)


def train(training: Training, settings: RpropSettings) -> tuple[Network, Outcome]:
    """A growth policy: one more sigmoidal unit after every period."""
    plan, stop = blueprint(settings), EarlyStop(training, patience=3)
    network = layered.build(training, plan, [1])
    while True:
        network, arv = rprop(training, network, settings.period)
        training.event(Event.UNIT, network, arv, layer=1)
        stop.offer(network)
        larger = layered.widen(training, plan, network, layer=1)
        full = larger.hidden > settings.units or larger.parameters > training.max_parameters(default=1000)
        if arv <= training.goal or stop.stalled or full:
            return stop.choose(network, arv), Outcome.BUDGET if full else Outcome.STALLED
        network = larger


METHOD = Method(
    summary="one sigmoidal layer, widened at a fixed pace and trained by Rprop",
    settings=RpropSettings,
    train=train,
    least_parameters=lambda settings, inputs, outputs: layered.size(
        blueprint(settings), inputs, [1], outputs
    ),
)
