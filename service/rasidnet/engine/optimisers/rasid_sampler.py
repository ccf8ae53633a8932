"""RasID's step distribution and its adaptation (Li et al. 2003, section 3.1), for any objective.

Steps are sampled in float32, whatever the precision of the objective.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.jit import jit_callable, jit_inline
from rasidnet.engine.kernels.simd import (
    VECTOR_WIDTH,
    SimdVector,
    allocate_aligned,
    load,
    select_if_less,
    store,
)
from rasidnet.engine.kernels.transcendental import exp, log
from rasidnet.engine.streams import Stream, draw_float32_pairs

BLOCK_WIDTH = 2 * VECTOR_WIDTH
UNIFORM_OFFSET = 1.0 - 2.0**-24  # maps a float32 in [1, 2) exactly into the open interval (0, 1)

# Indices into `RasidState.scalars`: φ and I of eq. 8, and the counts of iterations and of successes in the
# moving window.
PHI, INDEX, ITERATION_COUNT, SUCCESS_COUNT = range(4)


class Constants(NamedTuple):
    """The defaults are from section 4.2, which does not give `phi_min`, `phi_max`, `i_0` or `window`."""

    beta_min: float = 0.1  # β̲ of eq. 8
    beta_max: float = 5000.0  # β̄ of eq. 8
    alpha: float = 0.95  # α of eq. 9
    phi_0: float = 0.1
    phi_min: float = 0.01
    phi_max: float = 7.0  # limits intensification's mean step to 0.2; larger steps saturate bounded units
    p_0: float = 0.5
    i_0: float = 1.0
    i_max: float = 100.0
    delta_i1: float = 0.02
    delta_i2: float = 1.0
    c_i: float = 1.05
    c_d: float = 0.995
    window: int = 100
    use_gradient: bool = True  # which branch of eq. 9 updates q
    rescale_every: int = 0  # iterations between measurements of sensitivity; 0 for none


class RasidState(NamedTuple):
    """The float32 arrays have one entry per variable, padded to (blocks, BLOCK_WIDTH)."""

    scalars: FloatArray
    recent: FloatArray  # (window,) a ring buffer with 1 for each success
    q: FloatArray  # the probability of a positive step
    step_scale: FloatArray  # each variable's mean step is this multiple of 1/β
    step: FloatArray  # θ of eq. 7
    gradient: FloatArray  # written by the caller after a success, if `use_gradient`
    uniform: FloatArray  # z of eq. 7, plus UNIFORM_OFFSET
    uniform_bits: NDArray[np.uint64]  # a view of the entries of `uniform` that are not padding


def create_state(variable_count: int, constants: Constants) -> RasidState:
    """Return the initial state."""
    block_count = -(-variable_count // BLOCK_WIDTH)
    buffer = allocate_aligned(5 * block_count).view(np.float32).reshape(5, block_count, BLOCK_WIDTH)
    buffer[4] = 1.5
    uniform_bits = buffer[4].ravel().view(np.uint64)[: (variable_count + 1) // 2]
    state = RasidState._make((np.empty(4), np.empty(constants.window), *buffer, uniform_bits))
    reset_state(state, constants)
    return state


def reset_state(state: RasidState, constants: Constants) -> None:
    """Set q = 0.5, φ = φ₀ and I = I₀, and clear the counts."""
    state.q.fill(0.5)
    state.step_scale.fill(1.0)
    state.recent.fill(0.0)
    state.scalars.fill(0.0)
    state.scalars[PHI], state.scalars[INDEX] = constants.phi_0, constants.i_0


@jit_inline
def compute_beta(state: RasidState, constants: Constants) -> float:
    """Eq. 8."""
    decay: float = exp(-state.scalars[PHI] * state.scalars[INDEX])
    return constants.beta_min + (constants.beta_max - constants.beta_min) * decay


@jit_inline
def sample_asymmetric_laplace(z: SimdVector, q: SimdVector) -> SimdVector:
    """Eq. 7 for β = 1: transform uniform z into a draw from the two-sided exponential of eq. 6."""
    p = 1.0 - q
    size = log(select_if_less(p, z, 1.0 - z, z) / select_if_less(p, z, q, p))
    return select_if_less(p, z, 0.0 - size, size)


@jit_callable
def sample_step(state: RasidState, constants: Constants, rng: Stream) -> None:
    """Write the next step to `state.step`."""
    mean_size = float(1.0 / compute_beta(state, constants))
    draw_float32_pairs(rng, state.uniform_bits)
    for block in range(len(state.q)):
        step = sample_asymmetric_laplace(load(state.uniform, block) - UNIFORM_OFFSET, load(state.q, block))
        store(state.step, block, step * (load(state.step_scale, block) * mean_size))


@jit_callable
def update_state(state: RasidState, constants: Constants, success: bool) -> None:
    """Adapt q, φ and I to the result of the last step."""
    scalars = state.scalars
    if success:  # eq. 9
        for block in range(len(state.q)):
            q = load(state.q, block)
            descent = 0.0 - load(state.gradient, block) if constants.use_gradient else load(state.step, block)
            decreased = q * constants.alpha
            increased = decreased + (1.0 - constants.alpha)
            store(
                state.q,
                block,
                select_if_less(descent, 0.0, decreased, select_if_less(0.0, descent, increased, q)),
            )

    slot = np.uint64(scalars[ITERATION_COUNT]) % np.uint64(constants.window)
    scalars[SUCCESS_COUNT] += success - state.recent[slot]
    state.recent[slot] = success
    scalars[ITERATION_COUNT] += 1.0

    if scalars[PHI] > constants.phi_min:  # intensification: keep the success ratio P near P₀
        expected_count = constants.p_0 * min(scalars[ITERATION_COUNT], constants.window)
        if scalars[SUCCESS_COUNT] > expected_count:
            scalars[PHI] = min(scalars[PHI] * constants.c_i, constants.phi_max)
        elif scalars[SUCCESS_COUNT] < expected_count:
            scalars[PHI] *= constants.c_d
    else:  # diversification: failures increase the step size until I exceeds I_max
        index = scalars[INDEX]
        scalars[INDEX] = max(index - constants.delta_i1, 0.0) if success else index + constants.delta_i2
        if scalars[INDEX] > constants.i_max:
            scalars[PHI], scalars[INDEX] = constants.phi_0, constants.i_0
