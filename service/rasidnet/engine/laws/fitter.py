"""Fitting an expression's free weights to one target, with a deterministic account of the work."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.law_functions import compute_log_magnitude
from rasidnet.engine.kernels.simd import VECTOR_WIDTH, allocate_aligned
from rasidnet.engine.kernels.tiled_data import split_into_tiles
from rasidnet.engine.laws.expression import Parameter, Sum, pack_expressions
from rasidnet.engine.laws.levenberg import FitBuffers, Schedule, fit_starts
from rasidnet.engine.linalg import TILES_PER_BATCH, square
from rasidnet.engine.network import Network

# The work model, in nanoseconds on the machine of docs/benchmarks.md. Budgets use it in place of a clock.
CALL_WORK, PARAMETER_WORK = 40_000, 4_000  # the Python around one kernel call
PASS_WORK, GRAM_WORK = 18, 2.0  # per tile: for each weight, and for each pair of free weights

_NO_COVARIANCE = np.empty((0, 0))


class Round(NamedTuple):
    """One round of a race between starting points."""

    start_count: int  # the best so many continue
    schedule: Schedule
    is_linear: bool = False  # whether only the output unit's weights are fitted


class Fit(NamedTuple):
    loss: float
    parameters: list[Parameter]  # the free ones
    covariance: FloatArray  # of those, for unit noise variance; empty unless requested


class Fitter:
    """The rows of one target. The loss is the sum of the squared errors times `row_weights` squared."""

    def __init__(self, x: FloatArray, y: FloatArray, row_weights: FloatArray) -> None:
        self.row_count, self.input_count = x.shape
        self.work = 0.0
        self.row_pass_count = 0  # rows × passes over them, forward or backward
        self.x = split_into_tiles(x)
        self._log_x = compute_log_magnitude(self.x)
        self._y, self._row_weights = (split_into_tiles(v[:, None])[:, 0] for v in (y, row_weights))
        self._row_weights[-1, (len(y) - 1) % VECTOR_WIDTH + 1 :] = 0.0
        self._buffers = self._allocate_buffers(16, 64)

    def _allocate_buffers(self, unit_count: int, parameter_count: int) -> FitBuffers:
        def allocate_tiles(row_count: int, column_count: int) -> FloatArray:
            return allocate_aligned(row_count * column_count).reshape(row_count, column_count, VECTOR_WIDTH)  # type: ignore[no-any-return]

        signal_count = self.input_count + unit_count
        h, auxiliary = (
            allocate_tiles(len(self.x), signal_count),
            allocate_tiles(len(self.x), 2 * signal_count),
        )
        h[:, : self.input_count], auxiliary[:, : self.input_count] = self.x, self._log_x
        jacobian = allocate_tiles(TILES_PER_BATCH, parameter_count + 1)
        return FitBuffers(self._y, self._row_weights, h, auxiliary, allocate_aligned(signal_count), jacobian)

    def _run_kernel(
        self,
        network: Network,
        starts: FloatArray,
        free: IntArray,
        schedule: Schedule,
        is_scale_free: bool,
        covariance: FloatArray,
    ) -> FloatArray:
        unit_count, parameter_count = len(network.kinds), len(network.weights)
        unit_capacity = len(self._buffers.delta) - self.input_count
        parameter_capacity = self._buffers.jacobian.shape[1] - 1
        if unit_count > unit_capacity or parameter_count > parameter_capacity:
            self._buffers = self._allocate_buffers(
                max(unit_count + 8, unit_capacity), max(parameter_count + 32, parameter_capacity)
            )
        columns, losses = np.append(free, parameter_count), np.empty(len(starts))
        matrices, vectors = (square(len(columns)), square(len(columns))), np.empty((3, parameter_count))
        passes, jacobians = fit_starts(
            network,
            starts,
            columns,
            self._buffers,
            schedule,
            is_scale_free,
            matrices,
            vectors,
            losses,
            covariance,
        )
        self.row_pass_count += (passes + jacobians) * self.row_count
        pass_work = PASS_WORK * (parameter_count + 4 * unit_count)
        tile_work = (passes + jacobians) * pass_work + jacobians * GRAM_WORK * len(columns) * len(columns)
        self.work += CALL_WORK + len(self.x) * tile_work
        return losses

    def fit_weights(self, root: Sum, rounds: Sequence[Round], *, with_covariance: bool = False) -> Fit:
        """Race the starting points in `root`'s weights through `rounds`, and keep the winner's in `root`."""
        network, parameters = pack_expressions([root], self.input_count)
        self.work += PARAMETER_WORK * len(parameters)
        start_count = max(1 if type(p.weight) is float else np.size(p.weight) for p in parameters)
        starts = np.empty((start_count, len(parameters)))
        for index, parameter in enumerate(parameters):
            starts[:, index] = parameter.weight
        free = np.array([index for index, p in enumerate(parameters) if p.is_free], np.int64)
        covariance = np.zeros((len(free), len(free))) if with_covariance else _NO_COVARIANCE
        losses = np.zeros(start_count)
        is_scale_free = all(term.is_free for term in root.terms)
        for race_round in rounds:
            starts = starts[np.argsort(losses, kind="stable")[: race_round.start_count]]
            fitted = free[free >= network.starts[-2]] if race_round.is_linear else free
            output = covariance if race_round is rounds[-1] else _NO_COVARIANCE
            losses = self._run_kernel(network, starts, fitted, race_round.schedule, is_scale_free, output)
        best = int(np.argmin(losses))
        for parameter, weight in zip(parameters, starts[best].tolist(), strict=True):
            parameter.weight = weight
        return Fit(losses.item(best), [parameters[index] for index in free.tolist()], covariance)
