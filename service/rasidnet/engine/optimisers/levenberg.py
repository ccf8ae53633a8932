"""Levenberg–Marquardt with weight decay, and Nielsen's (1999) rule for the damping.

It minimises loss + Σ decay w², where the loss is that of `optimisers.objective`.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rasidnet.engine import cost_counter
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.cost_counter import CostCounter, add_cost
from rasidnet.engine.kernels.jit import as_int64, jit_kernel
from rasidnet.engine.kernels.propagation import FORWARD_COST, GRADIENT_COST, Workspace
from rasidnet.engine.kernels.simd import VECTOR_WIDTH, allocate_aligned
from rasidnet.engine.kernels.tiled_data import TiledData, convert_to_single_precision
from rasidnet.engine.linalg import TILES_PER_BATCH, cholesky, solve, square
from rasidnet.engine.network import Network
from rasidnet.engine.optimisers.objective import GRADIENT_ONLY, LOSS_ONLY, NormalEquations, evaluate_objective
from rasidnet.engine.training import MULTIPLICATIONS_PER_KERNEL_CALL, Training

# JᵀJ only shapes the step, so it is estimated from a sample of the rows.
HESSIAN_ROWS_PER_PARAMETER, MIN_HESSIAN_ROWS = 16, 1024
INITIAL_DAMPING = 0.01
MIN_DAMPING, MAX_DAMPING = 1e-15, 1e8
GRAM_SPEED = 8  # multiplications of a Gram matrix that take as long as one of a forward pass

_NO_COLUMNS = np.zeros(1, np.int64)


class StoppingRule(NamedTuple):
    iterations: int
    target_loss: float
    tolerance: float  # stop after two consecutive iterations whose relative reductions are below this


class Solution(NamedTuple):
    loss: float
    damping: float
    is_converged: bool
    gram: FloatArray  # JᵀJ before the last step, in the upper triangle
    gradient: FloatArray  # Jᵀe before the last step


@jit_kernel
def _run_iterations(
    network: Network,
    rows: TiledData,
    memory: FloatArray,
    column_indices: IntArray,
    decay: FloatArray,
    counter: CostCounter,
    options: tuple[bool, int, float, int, float, float],
) -> tuple[float, float, bool, FloatArray, FloatArray]:
    """Update `network.weights` in place. With zero iterations, only evaluate the normal equations.

    Evaluation shares this entry point so that the forward and backward passes are compiled once.
    """
    is_softmax, stride, damping, iterations, target_loss, tolerance = options
    w, size, signals = network.weights, len(network.weights), network.inputs + len(network.kinds)
    start = 2 * signals + 2 * size
    workspace = Workspace(
        memory[0:signals],
        memory[signals : 2 * signals],
        memory[2 * signals : start - size],
        memory[start - size : start],
    )
    jacobian = memory[start : start + TILES_PER_BATCH * (size + 1)]
    gram, gradient = square(len(column_indices)), np.empty(size)
    equations = NormalEquations(
        gram, gradient, column_indices, jacobian, workspace, np.empty(size, memory.dtype)
    )
    factor = square(len(gram) if iterations else 1)
    ridge, step, trial = np.empty(size), np.empty(size), np.empty(size)
    iteration = slow_count = 0
    while True:
        loss = evaluate_objective(network, w, rows, is_softmax, stride, equations)
        if not iterations:
            return loss, damping, False, gram, gradient
        evaluations, damping_multiplier, reduction, penalty = FORWARD_COST + network.outputs, 2.0, 0.0, 0.0
        for p in range(size):
            penalty += decay[p] * w[p] * w[p]
        objective = loss + penalty
        while loss > target_loss and damping < MAX_DAMPING:
            for p in range(size):
                ridge[p], step[p] = decay[p] + damping, gradient[p] + decay[p] * w[p]
            if cholesky(gram, ridge, factor):
                solve(factor, step)
                predicted_reduction = penalty = 0.0
                for p in range(size):
                    trial[p] = w[p] - step[p]
                    penalty += decay[p] * trial[p] * trial[p]
                    predicted_reduction += step[p] * (damping * step[p] + gradient[p] + decay[p] * w[p])
                trial_loss = evaluate_objective(
                    network, trial, rows, is_softmax, as_int64(LOSS_ONLY), equations
                )
                evaluations += FORWARD_COST
                if trial_loss + penalty < objective:
                    loss, reduction = trial_loss, objective - (trial_loss + penalty)
                    for p in range(size):
                        w[p] = trial[p]
                    gain = 2.0 * reduction / predicted_reduction - 1.0
                    damping = max(damping * max(0.2, 1.0 - gain * gain * gain), MIN_DAMPING)
                    break
            damping *= damping_multiplier
            damping_multiplier *= 2.0
        add_cost(counter, as_int64(1), evaluations, loss, size)
        iteration += 1
        slow_count = slow_count + 1 if reduction < tolerance * objective else 0
        is_converged = reduction == 0.0 or loss <= target_loss or slow_count == 2
        if is_converged or iteration == iterations:
            return loss, damping, is_converged, gram, gradient


class Objective:
    """The loss of any network on fixed rows, with the count of the work spent on it.

    Args:
        training: The run, whose cost counter and heartbeat are updated.
        rows: The rows. If they are not `training.rows`, their loss does not enter the history.
        is_softmax: Whether the loss is the cross-entropy of a softmax over the network's outputs.

    Attributes:
        is_single: Whether the next calls evaluate the network in float32, which is twice as fast.
    """

    def __init__(self, training: Training, rows: TiledData, is_softmax: bool = False) -> None:
        self.rows, self.is_softmax = rows, is_softmax
        self.is_training_arv = rows is training.rows and not is_softmax
        self.counter = training.counter if self.is_training_arv else cost_counter.create_cost_counter()
        self.multiplication_count, self.is_single = 0, False
        self._training = training
        self._memory = np.empty((0, VECTOR_WIDTH))

    @cached_property
    def _single_rows(self) -> TiledData:
        return convert_to_single_precision(self.rows)

    def _call_kernel(
        self, network: Network, columns: IntArray, decay: FloatArray, *options: float
    ) -> Solution:
        size = 2 * (network.inputs + len(network.kinds)) + (2 + TILES_PER_BATCH) * (len(network.weights) + 1)
        if size > len(self._memory):
            self._memory = allocate_aligned(2 * size)
        rows = self._single_rows if self.is_single else self.rows
        arguments = network, rows, self._memory.view(rows.x.dtype), columns, decay, self.counter
        solution = Solution(*_run_iterations(*arguments, (self.is_softmax, *options)))  # type: ignore[arg-type]
        self._training.checkpoint()
        return solution

    def _get_hessian_stride(self, column_count: int) -> int:
        return max(1, self.rows.row_count // max(MIN_HESSIAN_ROWS, HESSIAN_ROWS_PER_PARAMETER * column_count))

    def _estimate_iteration_cost(self, network: Network, column_count: int) -> int:
        """Return the number of multiplications of a forward pass that take as long as one iteration."""
        gram_cost = column_count * column_count // (2 * GRAM_SPEED * self._get_hessian_stride(column_count))
        row_cost = (3 * len(network.weights) + gram_cost) * network.outputs
        return self.rows.row_count * row_cost + column_count**3 // (3 * GRAM_SPEED)

    def compute_gradient(self, network: Network) -> tuple[float, FloatArray]:
        """Return the loss and half its gradient."""
        solution = self._call_kernel(network, _NO_COLUMNS, network.weights, GRADIENT_ONLY, 0.0, 0, 0.0, 0.0)
        self.counter.counts[cost_counter.EVALUATIONS] += GRADIENT_COST
        self.multiplication_count += GRADIENT_COST * len(network.weights) * self.rows.row_count
        return solution.loss, solution.gradient

    def compute_normal_equations(self, network: Network, column_indices: IntArray) -> Solution:
        """Evaluate JᵀJ for `column_indices`, which end with the parameter count, and their Jᵀe."""
        stride = self._get_hessian_stride(len(column_indices))
        self.counter.counts[cost_counter.EVALUATIONS] += FORWARD_COST + network.outputs
        self.multiplication_count += self._estimate_iteration_cost(network, len(column_indices))
        return self._call_kernel(network, column_indices, network.weights, stride, 0.0, 0, 0.0, 0.0)

    def minimise_loss(
        self, network: Network, decay: FloatArray, damping: float, rule: StoppingRule
    ) -> Solution:
        """Update `network.weights` in place, in kernel calls short enough for prompt cancellation."""
        size, counts = len(network.weights), self.counter.counts
        columns, stride = np.arange(size + 1), self._get_hessian_stride(size)
        cost = self._estimate_iteration_cost(network, size)
        start = counts.item(cost_counter.ITERATIONS)
        completed = 0
        while True:
            count = min(rule.iterations - completed, 1 + MULTIPLICATIONS_PER_KERNEL_CALL // cost)
            solution = self._call_kernel(network, columns, decay, stride, damping, count, *rule[1:])
            damping, completed = solution.damping, counts.item(cost_counter.ITERATIONS) - start
            if solution.is_converged or completed >= rule.iterations:
                self.multiplication_count += completed * cost
                return solution


def levenberg_marquardt(training: Training, network: Network, iterations: int) -> tuple[Network, float]:
    """The step rule for least squares. It stops early at the goal, or when no step lowers the ARV.

    Args:
        training: The run.
        network: The initial network, which is not modified.
        iterations: The maximum number of iterations.

    Returns:
        The trained network and its training ARV, which is infinite on overflow.
    """
    network = network.with_weights(network.weights.copy())
    rule = StoppingRule(max(iterations, 0), training.goal, 0.0)
    objective = Objective(training, training.rows)
    arv = objective.minimise_loss(network, np.zeros(network.parameters), INITIAL_DAMPING, rule).loss
    return network, math.inf if math.isnan(arv) else arv
