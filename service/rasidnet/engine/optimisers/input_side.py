"""Input-side training (Ma and Khorasani, 2004): maximise a candidate's correlation with the residual."""

import math
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.elementary import mean
from rasidnet.engine.kernels.jit import jit_callable, jit_inline, jit_kernel
from rasidnet.engine.kernels.propagation import (
    apply_activation,
    compute_activation_derivative,
    compute_activations,
)
from rasidnet.engine.kernels.simd import allocate_aligned, broadcast, load, reduce_sum, store
from rasidnet.engine.kernels.tiled_data import TiledData, split_into_tiles
from rasidnet.engine.network import LINEAR, TANH, Network
from rasidnet.engine.optimisers import quickprop, rasid_sampler
from rasidnet.engine.stopping import BEST_LOSS, STALL_COUNT, update_stall_tracker
from rasidnet.engine.streams import Stream

MIN_GAIN = 0.01  # a smaller relative increase in J does not reset the stall count


class Objective(NamedTuple):
    """J of a unit H, per row and summed over the outputs: |Σ(E − Ē)(H − H̄)|, or S1 = (ΣEH)² / ΣH²."""

    s1: bool
    kind: int  # of H
    row_count: int
    x: FloatArray  # (tiles, inputs, VECTOR_WIDTH)
    residual: FloatArray  # (tiles, outputs, VECTOR_WIDTH) row weight × (E − Ē), so H̄ drops out; 0 on padding
    row_weights: FloatArray  # (tiles, VECTOR_WIDTH) with a mean of 1; 0 on padding
    h: FloatArray  # (tiles, VECTOR_WIDTH) H, written by `evaluate_objective`
    sums: FloatArray  # (outputs + 1,) each ΣEH, then ΣH², weighted by row and written by `evaluate_objective`


class Candidate(NamedTuple):
    sources: IntArray
    best: FloatArray  # the weights with the highest J so far; the last is θ
    w: FloatArray  # the current weights
    tracker: FloatArray  # the stall tracker of the loss −J

    @property
    def best_score(self) -> float:
        return -self.tracker.item(BEST_LOSS)


def build_objective(rows: TiledData, network: Network, kind: int, *, s1: bool, scaled: bool) -> Objective:
    """Build J for the network's residual, in each target's standard deviations or `scaled` to H's range."""
    outputs = compute_activations(network, rows.x, network.inputs + network.hidden)
    scales = rows.weight.max(axis=(0, 2))[:, None]
    row_weights = np.square(rows.weight[:, 0].ravel()[: rows.row_count] / scales[0])  # all 1 if unweighted
    errors = (rows.y.transpose(1, 0, 2).reshape(outputs.shape) - outputs) * scales
    if network.kinds[-1] != LINEAR:  # chain rule: the new unit feeds the output's net input
        errors *= compute_activation_derivative(network.kinds[-1], outputs)
    errors = errors[:, : rows.row_count] * math.sqrt(rows.row_count * network.outputs)
    errors -= [[mean(row * row_weights) / mean(row_weights)] for row in errors]
    errors *= row_weights / math.sqrt(mean(row_weights))
    if scaled and (width := np.ptp(errors)):
        errors *= (2.0 if kind == TANH else 1.0) / width
    tiled_weights = np.square(rows.weight[:, 0] / scales[0]) / mean(row_weights)
    residual = split_into_tiles(errors.T)
    residual *= tiled_weights[:, None] > 0.0
    return Objective(
        s1,
        kind,
        rows.row_count,
        rows.x,
        residual,
        tiled_weights,
        allocate_aligned(len(tiled_weights)),
        np.empty(len(errors) + 1),
    )


@jit_callable
def evaluate_objective(objective: Objective, sources: IntArray, w: FloatArray) -> float:
    squares = broadcast(0.0)
    for tile in range(len(objective.x)):
        value = broadcast(w[len(sources)])
        for i in range(len(sources)):
            value = value + load(objective.x, (tile, sources[i])) * w[i]
        value = apply_activation(objective.kind, value)
        store(objective.h, tile, value)
        squares = squares + value * value * load(objective.row_weights, tile)
    objective.sums[-1] = reduce_sum(squares) + 1e-12  # a sigmoid can be 0 on every row
    total = 0.0
    for output in range(len(objective.sums) - 1):
        products = broadcast(0.0)
        for tile in range(len(objective.x)):
            products = products + load(objective.residual, (tile, output)) * load(objective.h, tile)
        objective.sums[output] = product = reduce_sum(products)
        total += product * product / objective.sums[-1] if objective.s1 else abs(product)
    return total / objective.row_count


@jit_callable
def evaluate_objective_gradient(
    objective: Objective, sources: IntArray, sums: FloatArray, out: FloatArray
) -> None:
    """After `evaluate_objective`, write ∂J/∂w to `out`. `sums` is a buffer with one vector per weight."""
    for i in range(len(sources) + 1):
        store(sums, i, broadcast(0.0))
    for tile in range(len(objective.x)):
        h, d = load(objective.h, tile), broadcast(0.0)
        for output in range(len(objective.sums) - 1):
            e, coefficient = (
                load(objective.residual, (tile, output)),
                objective.sums[output] / objective.sums[-1],
            )
            d = d + (
                (e - h * load(objective.row_weights, tile) * coefficient) * (2.0 * coefficient)
                if objective.s1
                else e * (-1.0 if coefficient < 0.0 else 1.0)
            )
        d = d * compute_activation_derivative(objective.kind, h)
        for i in range(len(sources)):
            store(sums, i, load(sums, i) + d * load(objective.x, (tile, sources[i])))
        store(sums, len(sources), load(sums, len(sources)) + d)
    for i in range(len(sources) + 1):
        out[i] = reduce_sum(load(sums, i)) / objective.row_count


@jit_inline
def _update_best(candidate: Candidate, score: float) -> bool:
    """Record J = `score` at `candidate.w`, and return whether it is the highest so far."""
    if not update_stall_tracker(candidate.tracker, -score, 1.0 + MIN_GAIN):
        return False
    for p in range(len(candidate.w)):
        candidate.best[p] = candidate.w[p]
    return True


@jit_kernel
def compute_score(objective: Objective, sources: IntArray, w: FloatArray) -> float:
    return evaluate_objective(objective, sources, w)


@jit_kernel
def run_quickprop(
    objective: Objective, candidate: Candidate, state: quickprop.State, epochs: int, max_stall_count: int
) -> int:
    """Train by quickprop. Returns the number of epochs, each of which evaluates one gradient."""
    sums, gradient = allocate_aligned(len(candidate.w)), np.empty(len(candidate.w))
    for epoch in range(epochs):
        if candidate.tracker[STALL_COUNT] >= max_stall_count:
            return epoch
        _update_best(candidate, evaluate_objective(objective, candidate.sources, candidate.w))
        evaluate_objective_gradient(objective, candidate.sources, sums, gradient)
        quickprop.take_ascent_step(state, candidate.w, gradient)
    return epochs


@jit_kernel
def run_rasid(
    objective: Objective,
    candidate: Candidate,
    optimiser: tuple[rasid_sampler.RasidState, rasid_sampler.Constants, Stream],
    epochs: int,
    max_stall_count: int,
) -> tuple[int, int]:
    """Train by RasID. Returns the number of iterations and of successes, which evaluate a gradient."""
    state, constants, rng = optimiser
    sums, step, gradient = (
        allocate_aligned(len(candidate.w)),
        state.step.ravel(),
        state.gradient.ravel(),
    )
    iteration_count = success_count = 0
    while iteration_count < epochs and candidate.tracker[STALL_COUNT] < max_stall_count:
        rasid_sampler.sample_step(state, constants, rng)
        for p in range(len(candidate.w)):
            candidate.w[p] = candidate.best[p] + step[p]
        success = _update_best(candidate, evaluate_objective(objective, candidate.sources, candidate.w))
        if success:
            evaluate_objective_gradient(objective, candidate.sources, sums, gradient)
            for p in range(len(candidate.w)):  # RasID minimises −J
                gradient[p] = -gradient[p]
        rasid_sampler.update_state(state, constants, success)
        iteration_count, success_count = iteration_count + 1, success_count + success
    return iteration_count, success_count
