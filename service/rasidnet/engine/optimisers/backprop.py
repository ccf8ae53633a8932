"""Fast backpropagation: full-batch gradient descent with momentum and an adaptive learning rate."""

from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.cost_counter import CostCounter, add_cost
from rasidnet.engine.kernels.jit import jit_kernel
from rasidnet.engine.kernels.propagation import GRADIENT_COST, allocate_workspace, evaluate_gradient
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.network import Network
from rasidnet.engine.optimisers.resumable import StatefulOptimiser, StepRequest
from rasidnet.engine.trace import TraceValue
from rasidnet.engine.training import Training

RATE, ARV = range(2)


class Constants(NamedTuple):
    rate: float  # the initial learning rate
    momentum: float
    rate_up: float  # multiplies the rate after a step that lowers the error
    rate_down: float  # multiplies it after a rejected step
    max_rise: float  # a step that multiplies the error by more than this is rejected


class BackpropState(NamedTuple):
    """The current point, whose error may be slightly above that of the best weights so far."""

    scalars: FloatArray  # the rate, and the ARV at `w`
    w: FloatArray
    gradient: FloatArray  # the gradient at `w`
    step: FloatArray  # the previous step; zero after a rejection


@jit_kernel
def run_backprop(
    network: Network,
    rows: TiledData,
    state: BackpropState,
    constants: Constants,
    counter: CostCounter,
    request: StepRequest,
) -> float:
    """Train, store the best weights in `network.weights`, and return their ARV."""
    iterations, best_arv, goal = request
    parameter_count = len(network.weights)
    workspace = allocate_workspace(network)
    trial, gradient = np.empty(parameter_count), np.empty(parameter_count)
    scalars, w, step = state.scalars, state.w, state.step
    for _ in range(iterations):
        if best_arv <= goal:
            break
        for p in range(parameter_count):
            step[p] = (
                constants.momentum * step[p] - (1.0 - constants.momentum) * scalars[RATE] * state.gradient[p]
            )
            trial[p] = w[p] + step[p]
        trial_arv = evaluate_gradient(network, trial, rows, workspace, gradient)
        if trial_arv <= scalars[ARV] * constants.max_rise:
            if trial_arv < scalars[ARV]:
                scalars[RATE] *= constants.rate_up
            scalars[ARV] = trial_arv
            for p in range(parameter_count):
                w[p], state.gradient[p] = trial[p], gradient[p]
        else:
            scalars[RATE] *= constants.rate_down
            for p in range(parameter_count):
                step[p] = 0.0
        if trial_arv < best_arv:
            best_arv = trial_arv
            for p in range(parameter_count):
                network.weights[p] = trial[p]
        add_cost(counter, 1, GRADIENT_COST, best_arv, parameter_count)
    return best_arv


class Backprop(StatefulOptimiser[BackpropState]):
    """Fast backpropagation as a step rule. An iteration is one epoch."""

    def __init__(self, constants: Constants) -> None:
        self._constants = constants

    def initialise_state(self, training: Training, network: Network) -> tuple[float, BackpropState]:
        arv, gradient = training.gradient(network)
        scalars = np.array([self._constants.rate, arv])
        return arv, BackpropState(scalars, network.weights.copy(), gradient, np.zeros_like(gradient))

    def run_iterations(
        self, training: Training, network: Network, state: BackpropState, request: StepRequest
    ) -> float:
        return run_backprop(network, training.rows, state, self._constants, training.counter, request)

    def get_trace_values(self, state: BackpropState) -> dict[str, TraceValue]:
        return {"rate": state.scalars.item(RATE)}
