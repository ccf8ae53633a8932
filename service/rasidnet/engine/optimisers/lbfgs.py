"""L-BFGS (Liu and Nocedal, 1989) with backtracking, for networks too large for Levenberg–Marquardt."""

import math

import numpy as np

from rasidnet.engine import cost_counter
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.jit import jit_callable, jit_kernel
from rasidnet.engine.network import Network
from rasidnet.engine.optimisers.levenberg import Objective, StoppingRule

HISTORY_LENGTH = 8  # Nocedal and Wright (2006, section 7.2) recommend 3 to 20


@jit_callable
def _sum_products(a: FloatArray, b: FloatArray) -> float:
    total = 0.0
    for p in range(len(a)):
        total += a[p] * b[p]
    return total


@jit_kernel
def _compute_dot(a: FloatArray, b: FloatArray) -> float:
    return _sum_products(a, b)


@jit_kernel
def _apply_inverse_hessian(steps: FloatArray, changes: FloatArray, count: int, vector: FloatArray) -> None:
    """The two-loop recursion, in place. Pair i is in row i % HISTORY_LENGTH, scaled so that sᵀy = 1."""
    oldest, coefficients = max(0, count - HISTORY_LENGTH), np.empty(HISTORY_LENGTH)
    for i in range(count - 1, oldest - 1, -1):
        k = i % HISTORY_LENGTH
        coefficient = coefficients[k] = _sum_products(steps[k], vector)
        for p in range(len(vector)):
            vector[p] -= coefficient * changes[k, p]
    newest = changes[(count - 1) % HISTORY_LENGTH]
    scale = 1.0 / _sum_products(newest, newest) if count else 1.0
    for p in range(len(vector)):
        vector[p] *= scale
    for i in range(oldest, count):
        k = i % HISTORY_LENGTH
        coefficient = coefficients[k] - _sum_products(changes[k], vector)
        for p in range(len(vector)):
            vector[p] += coefficient * steps[k, p]


def minimise_with_lbfgs(
    objective: Objective, network: Network, decay: FloatArray, rule: StoppingRule
) -> float:
    """Minimise loss + Σ decay w² by updating `network.weights` in place, and return the loss.

    `rule.iterations` bounds the number of gradient evaluations.
    """

    def evaluate_point(w: FloatArray) -> tuple[float, float, FloatArray]:
        loss, gradient = objective.compute_gradient(network.with_weights(w))
        penalty_gradient = decay * w
        return loss, loss + _compute_dot(penalty_gradient, w), gradient + penalty_gradient

    w = network.weights
    steps, changes = np.empty((2, HISTORY_LENGTH, len(w)))
    loss, value, gradient = evaluate_point(w)
    step, pair_count, slow_count = -gradient, 0, 0
    for _ in range(rule.iterations):
        trial_loss, trial_value, trial_gradient = evaluate_point(w + step)
        if not trial_value <= value:
            step *= 0.25
            continue
        objective.counter.counts[cost_counter.ITERATIONS] += 1
        # The first steps are short because they lack the curvature, not because the minimum is near.
        is_slow = 2 * pair_count >= HISTORY_LENGTH and value - trial_value <= rule.tolerance * value
        slow_count = slow_count + 1 if is_slow else 0
        w += step
        change = trial_gradient - gradient
        loss, value, gradient = trial_loss, trial_value, trial_gradient
        if slow_count == 2 or loss <= rule.target_loss:
            break
        if (curvature := _compute_dot(step, change)) > 0.0:
            row, scale = pair_count % HISTORY_LENGTH, 1.0 / math.sqrt(curvature)
            steps[row], changes[row] = step * scale, change * scale
            pair_count += 1
        step = -gradient
        _apply_inverse_hessian(steps, changes, pair_count, step)
    return loss
