"""Quickprop (Fahlman, 1988): steps to the vertex of a parabola fitted to the last two derivatives."""

from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.jit import jit_callable


class State(NamedTuple):
    rate: float
    max_growth: float  # Fahlman's μ: no step is more than this multiple of the last
    step: FloatArray  # the previous step
    gradient: FloatArray  # the gradient at the previous step


def create_state(variable_count: int, rate: float, max_growth: float) -> State:
    return State(rate, max_growth, np.zeros(variable_count), np.zeros(variable_count))


@jit_callable
def take_ascent_step(state: State, w: FloatArray, gradient: FloatArray) -> None:
    """Update `w` in place to increase the objective."""
    shrink_factor = state.max_growth / (1.0 + state.max_growth)
    for p in range(len(w)):
        previous_step, derivative, previous_derivative = state.step[p], gradient[p], state.gradient[p]
        # The gradient term is omitted after the maximum has been passed, where it would overshoot.
        step = state.rate * derivative if previous_step * derivative >= 0.0 else 0.0
        if (
            previous_step * derivative > previous_step * previous_derivative * shrink_factor
        ):  # the maximum is distant or absent
            step += state.max_growth * previous_step
        elif previous_derivative != derivative:
            step += previous_step * derivative / (previous_derivative - derivative)
        w[p] += step
        state.step[p], state.gradient[p] = step, derivative
