"""RasID as a step rule: random search with intensification and diversification on a network's ARV.

Trial steps are evaluated in float32, which is twice as fast, for as long as that agrees with float64. The
weights, the test against the goal and the returned ARV are always float64.
"""

import math

import numpy as np

from rasidnet.engine.cost_counter import CostCounter, add_cost
from rasidnet.engine.kernels.jit import Fields, jit_inline, jit_kernel
from rasidnet.engine.kernels.propagation import (
    FORWARD_COST,
    GRADIENT_COST,
    allocate_workspace,
    compute_arv,
    evaluate_arv,
    evaluate_gradient,
)
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.network import Network
from rasidnet.engine.optimisers.rasid_sampler import (
    INDEX,
    ITERATION_COUNT,
    PHI,
    SUCCESS_COUNT,
    Constants,
    RasidState,
    compute_beta,
    create_state,
    reset_state,
    sample_step,
    update_state,
)
from rasidnet.engine.optimisers.resumable import StatefulOptimiser, StepRequest
from rasidnet.engine.sensitivity import measure_squared_sensitivities
from rasidnet.engine.streams import Stream
from rasidnet.engine.trace import TraceValue
from rasidnet.engine.training import Training

__all__ = ["PAPER", "Constants", "Search"]

PAPER = Constants()
SENSITIVITY_FLOOR = 0.1  # bounds the steps of a weight that has no effect yet

# float32 is used while all of these hold.
MIN_SINGLE_PRECISION_ARV = 1e-6  # residuals of 1e-3, about 10,000 times their rounding error
MAX_SINGLE_PRECISION_BETA = 1e5  # the smallest mean step is about 100 times the spacing of floats near 1
MAX_SINGLE_PRECISION_ERROR = 1e-3  # the relative difference between the float32 and float64 ARVs
PRECISION_CHECK_INTERVAL = 2500  # iterations


@jit_inline
def _is_accurate(single_precision_arv: float, arv: float) -> bool:
    return (
        arv > MIN_SINGLE_PRECISION_ARV and abs(single_precision_arv - arv) < MAX_SINGLE_PRECISION_ERROR * arv
    )


@jit_kernel
def _run_search(
    network_fields: Fields,
    row_fields: Fields,
    state_fields: Fields,
    constant_fields: Fields,
    counter_fields: Fields,
    rng: Stream,
    iterations: int,
    goal: float,
    expected_arv: float,
) -> float:
    """Update the network's weights in place, and return the ARV in the precision of the rows.

    Returns early after an accepted step that reaches the goal. Returns NaN, before any iteration, if the
    initial ARV is not an accurate approximation of `expected_arv`, which is NaN to skip that check.
    """
    network, rows, counter = Network(*network_fields), TiledData(*row_fields), CostCounter(*counter_fields)
    state, constants = RasidState(*state_fields), Constants(*constant_fields)
    weights, count = network.weights, len(network.weights)
    trial_weights = np.empty(count, rows.x.dtype)
    trial = Network(
        network.inputs, network.outputs, network.kinds, network.starts, network.sources, trial_weights
    )
    workspace, step, gradient = allocate_workspace(trial), state.step.ravel(), state.gradient.ravel()
    for p in range(count):
        trial_weights[p] = weights[p]
    best_arv = evaluate_arv(trial, trial_weights, rows, workspace.h, math.inf)
    if not (math.isnan(expected_arv) or _is_accurate(best_arv, expected_arv)):
        return math.nan
    if math.isnan(best_arv):
        best_arv = math.inf
    for _ in range(iterations):
        sample_step(state, constants, rng)
        for p in range(count):
            trial_weights[p] = weights[p] + step[p]
        trial_arv = evaluate_arv(trial, trial_weights, rows, workspace.h, best_arv)
        success, cost = trial_arv < best_arv, FORWARD_COST
        if success:
            best_arv = trial_arv
            for p in range(count):
                weights[p] += step[p]
            if constants.use_gradient:
                evaluate_gradient(trial, trial_weights, rows, workspace, gradient)
                cost += GRADIENT_COST
        update_state(state, constants, success)
        add_cost(counter, 1, cost, best_arv, count)
        if success and best_arv <= goal:
            break
    return best_arv


# The arrays of the last deleted `SearchState`, by shape. Allocating them would take a tenth of a short run.
_spare_samplers: dict[tuple[int, int], RasidState] = {}


class SearchState:
    """The state of a search on a network of `parameter_count` weights, whose float64 ARV is `arv`.

    Attributes:
        sampler: Is reused after this object is deleted.
        unchecked_arv: `arv` until the float32 ARV has been compared with it, then NaN.
    """

    def __init__(
        self, parameter_count: int, constants: Constants, arv: float, is_single_precision: bool
    ) -> None:
        self._shape = parameter_count, constants.window
        if spare := _spare_samplers.pop(self._shape, None):
            reset_state(spare, constants)
        self.sampler = spare or create_state(parameter_count, constants)
        self.is_single_precision, self.unchecked_arv = is_single_precision, arv

    def __del__(self) -> None:
        _spare_samplers.clear()
        _spare_samplers[self._shape] = self.sampler


class Search(StatefulOptimiser[SearchState]):
    """RasID as a step rule. An iteration is one trial step.

    Args:
        constants: The constants of eqs. 8 and 9.
        mixed_precision: Whether to evaluate trial steps in float32 while that is accurate enough.
        reset_on_growth: Whether φ, I and q start again from their initial values for a new network. If
            false, it inherits φ and I from the last network, and q for each weight whose value is unchanged.
    """

    def __init__(
        self, constants: Constants, *, mixed_precision: bool = True, reset_on_growth: bool = True
    ) -> None:
        self._constants, self._reset_on_growth = constants, reset_on_growth
        self._mixed_precision = mixed_precision and constants.beta_max <= MAX_SINGLE_PRECISION_BETA

    def __call__(self, training: Training, network: Network, iterations: int) -> tuple[Network, float]:
        network, arv = super().__call__(training, network, iterations)
        is_approximate = self._recent[0][2].is_single_precision and math.isfinite(arv)
        return network, compute_arv(network, training.rows) if is_approximate else arv

    def initialise_state(self, training: Training, network: Network) -> tuple[float, SearchState]:
        arv = training.arv(network)
        state = SearchState(network.parameters, self._constants, arv, self._mixed_precision)
        if self._recent and not self._reset_on_growth:
            sampler, (previous_network, _, previous) = state.sampler, self._recent[0]
            sampler.scalars[:], sampler.recent[:] = previous.sampler.scalars, previous.sampler.recent
            q_by_weight = dict(zip(previous_network.weights.tolist(), previous.sampler.q.flat, strict=False))
            sampler.q.flat[: network.parameters] = [q_by_weight.get(w, 0.5) for w in network.weights.tolist()]
        return arv, state

    def run_iterations(
        self, training: Training, network: Network, state: SearchState, request: StepRequest
    ) -> float:
        count, arv, goal = request
        elapsed, rescale_interval = (
            int(state.sampler.scalars.item(ITERATION_COUNT)),
            self._constants.rescale_every,
        )
        if rescale_interval:
            count = min(count, rescale_interval - elapsed % rescale_interval)
            if elapsed % rescale_interval == 0:
                sensitivities = np.sqrt(measure_squared_sensitivities(training, network, arv))
                state.sampler.step_scale.flat[: network.parameters] = 1.0 / (
                    sensitivities + SENSITIVITY_FLOOR
                )
        arguments = tuple(state.sampler), tuple(self._constants), tuple(training.counter), training.search
        if state.is_single_precision:
            count = min(count, PRECISION_CHECK_INTERVAL - elapsed % PRECISION_CHECK_INTERVAL)
            rows, limit = training.task.single_precision_train, max(goal, MIN_SINGLE_PRECISION_ARV)
            arv = _run_search(tuple(network), tuple(rows), *arguments, count, limit, state.unchecked_arv)
            state.is_single_precision, state.unchecked_arv = arv > limit, math.nan
            if arv > limit and (elapsed + count) % PRECISION_CHECK_INTERVAL == 0:
                state.is_single_precision = _is_accurate(arv, compute_arv(network, training.rows))
            if not math.isnan(arv):
                return arv if state.is_single_precision else compute_arv(network, training.rows)
        return _run_search(tuple(network), tuple(training.rows), *arguments, count, goal, math.nan)

    def get_trace_values(self, state: SearchState) -> dict[str, TraceValue]:
        phi, index, iteration_count, success_count = state.sampler.scalars[
            [PHI, INDEX, ITERATION_COUNT, SUCCESS_COUNT]
        ].tolist()
        return {
            "phi": phi,
            "index": index,
            "beta": float(compute_beta(state.sampler, self._constants)),
            "phase": "intensification" if phi > self._constants.phi_min else "diversification",
            "success_ratio": success_count / min(iteration_count, self._constants.window),
        }
