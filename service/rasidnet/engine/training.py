"""The state of one run, as passed to a method's `train` function."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from rasidnet.engine import cost_counter, outputs, streams
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.history import ARV_THRESHOLDS, Event
from rasidnet.engine.kernels import propagation
from rasidnet.engine.kernels.compilation import get_cpu_seconds
from rasidnet.engine.network import Network
from rasidnet.engine.task import HeldOutPredictions, Outcome, TrainingProblem, TrainingResult, UnscaledData
from rasidnet.engine.trace import SAMPLE, TraceRecorder, TraceValue
from rasidnet.goal import is_goal_reached

# Without a goal, training stops at this ARV, below which only rounding error remains.
ARV_TOLERANCE = float(ARV_THRESHOLDS[-1])
# Bounds one kernel call to tens of milliseconds, so that cancellation is prompt.
MULTIPLICATIONS_PER_KERNEL_CALL = 200_000_000
MAX_MINOR_EVENTS = cost_counter.MAX_EVENTS // 3
_STRUCTURAL_EVENTS = (Event.UNIT, Event.LAYER, Event.PRUNED)


class Training:
    """The data, limits, random streams and cost counters of one run.

    Args:
        task: The scaled rows and the limits.
        seed: The seed of the `initialisation` and `search` streams.
        heartbeat: Called between kernel calls. It may raise an exception to cancel the run.
        recorder: Receives the values passed to `record_trace`. None except in a replay.
    """

    def __init__(
        self,
        task: TrainingProblem,
        seed: int,
        heartbeat: Callable[[], None] | None = None,
        recorder: TraceRecorder | None = None,
    ) -> None:
        self.task = task
        self.rows = task.train
        self.inputs: int = task.train.x.shape[1]
        self.outputs: int = task.train.y.shape[1]
        self.goal = ARV_TOLERANCE if task.goal is None else task.goal
        # The purpose strings are hashed into the seeds: changing them changes every result.
        self.initialisation = streams.stream(seed, "initialisation")
        self.search = streams.stream(seed, "search")
        self.counter = cost_counter.create_cost_counter(self.goal)
        self._counter_fields = tuple(self.counter)
        self.recorder = recorder
        self._heartbeat = heartbeat
        self._event_count = 0
        self._held_out_arv: float | None = None
        self.held_out: HeldOutPredictions | None = None
        self._start_cpu_seconds = get_cpu_seconds()
        self._timing_samples = [(0, 0.0)]  # (evaluations, CPU seconds), around each point of the history
        self._timed_point_count = 0

    @property
    def iterations(self) -> int:
        """The number of iterations counted so far."""
        return self.counter.counts.item(cost_counter.ITERATIONS)

    @property
    def evaluations(self) -> int:
        """The number of passes over the training rows counted so far."""
        return self.counter.counts.item(cost_counter.EVALUATIONS)

    def max_parameters(self, default: int) -> int:
        """Return the job's limit on the parameter count, or `default` if the job sets none."""
        return self.task.max_parameters or default

    def get_iterations_per_call(self, multiplications_per_row: int) -> int:
        """Return the iteration count for one kernel call, given the cost of one iteration on one row."""
        return max(
            1,
            MULTIPLICATIONS_PER_KERNEL_CALL
            // (multiplications_per_row * len(self.rows.x) * self.rows.x.shape[2]),
        )

    def _get_data(self, network: Network) -> TrainingProblem | UnscaledData:
        """Return the rows in the scaling that `network` reads."""
        return self.task.get_unscaled_data() if self.task.get_unscaled_data and network.is_law else self.task

    def arv(self, network: Network) -> float:
        """Return the training ARV, with NaN mapped to infinity. Counts one evaluation."""
        arv = _nan_to_infinity(outputs.compute_arv(network, self._get_data(network).train))
        self.count(network, arv, evaluations=propagation.FORWARD_COST)
        return arv

    def gradient(self, network: Network) -> tuple[float, FloatArray]:
        """Return the training ARV and its gradient with respect to the weights. Counts two evaluations."""
        arv, gradient = propagation.compute_gradient(network, self.rows)
        self.count(network, arv, evaluations=propagation.GRADIENT_COST)
        return _nan_to_infinity(arv), gradient

    def validation_arv(self, network: Network) -> float | None:
        """Return the validation ARV, or None without validation rows. Counts no evaluation."""
        rows = self._get_data(network).validation
        return None if rows is None else _nan_to_infinity(outputs.compute_arv(network, rows))

    def record_held_out(self, network: Network, row_indices: IntArray, values: FloatArray) -> None:
        """Record out-of-fold outputs, from which the run's validation ARV is then computed.

        Args:
            network: The final network. It predicts the validation rows that `row_indices` lacks, so it
                must not have trained on those.
            row_indices: Indices into the training rows followed by the validation rows.
            values: The outputs for those rows, of shape (rows, outputs).
        """
        if validation := self.task.validation:
            indices = np.arange(validation.row_count) + self.rows.row_count
            if (is_missing := ~np.isin(indices, row_indices)).any():
                row_indices = np.concatenate((row_indices, indices[is_missing]))
                values = np.vstack((values, outputs.compute_outputs(network, validation)[is_missing]))
        order = np.argsort(row_indices)
        self.held_out = HeldOutPredictions(row_indices[order], values[order])
        if validation:
            validation_values = self.held_out.outputs[-validation.row_count :]
            self._held_out_arv = outputs.compute_output_arv(validation_values, validation)

    def count(self, network: Network, arv: float, *, iterations: int = 0, evaluations: int = 0) -> None:
        """Record work done outside the built-in kernels, and call `checkpoint`.

        Args:
            network: The network after the work.
            arv: Its training ARV.
            iterations: The number of iterations to add.
            evaluations: The number of passes over the rows to add.
        """
        cost_counter.record_work(self._counter_fields, iterations, evaluations, arv, len(network.weights))
        self.checkpoint()

    def event(self, event: Event, network: Network, arv: float, layer: int = 0, **values: TraceValue) -> None:
        """Append an event to the history. Rejections and escapes may use only a third of its capacity.

        Args:
            event: The kind of event.
            network: The network that the event concerns.
            arv: Its training ARV.
            layer: The hidden layer that the event concerns, from 1; 0 if none.
            **values: Further values for `rasidnet trace`, such as the gain that decided the event.
        """
        self.record_trace(
            Event(event).name.lower(), arv=arv, parameters=network.parameters, layer=layer, **values
        )
        if self._event_count < (cost_counter.MAX_EVENTS if event in _STRUCTURAL_EVENTS else MAX_MINOR_EVENTS):
            self._event_count += 1
            cost_counter.record_event(self._counter_fields, arv, len(network.weights), int(event), layer)

    def record_trace(self, kind: str = SAMPLE, /, **values: TraceValue) -> None:
        """Record values for `rasidnet trace`. Does nothing in an ordinary run.

        Args:
            kind: "sample" for the optimiser's state, which is thinned so that it may be recorded on every
                iteration. Records of any other kind are decisions, and are all retained.
            **values: Numbers or strings. Each name becomes a column of the trace.
        """
        if self.recorder:
            self.recorder.add_record(self.iterations, kind, values)

    def checkpoint(self) -> None:
        """Sample the CPU clock and call the heartbeat, which may cancel the run. Call after every kernel."""
        counts = self.counter.counts
        sample = (counts.item(cost_counter.EVALUATIONS), get_cpu_seconds() - self._start_cpu_seconds)
        point_count = counts.item(cost_counter.POINTS)
        if point_count == self._timed_point_count and len(self._timing_samples) > 2 * point_count + 1:
            self._timing_samples[-1] = sample
        else:
            self._timing_samples.append(sample)
        self._timed_point_count = point_count
        if self._heartbeat:
            self._heartbeat()

    def build_result(self, network: Network, outcome: Outcome) -> TrainingResult:
        """Evaluate `network` again and derive the outcome from that ARV, not from the method's claim."""
        arv = outputs.compute_arv(network, self._get_data(network).train)
        if network.is_law:  # it replaced the network that these describe, and never trains on validation rows
            self.held_out = self._held_out_arv = None
        if not math.isfinite(arv):
            outcome = Outcome.DIVERGED
        elif is_goal_reached(arv, self.task.goal):
            outcome = Outcome.GOAL
        elif outcome is not Outcome.BUDGET or arv <= ARV_TOLERANCE:
            outcome = Outcome.STALLED
        evaluations = self.evaluations
        self._timing_samples.append((evaluations, get_cpu_seconds() - self._start_cpu_seconds))
        samples = np.array(self._timing_samples)
        point_count = cost_counter.finish_history(self._counter_fields, arv, len(network.weights), samples)
        held_out_arv = self._held_out_arv
        return TrainingResult(
            network=network,
            outcome=outcome,
            train_arv=arv,
            validation_arv=self.validation_arv(network) if held_out_arv is None else held_out_arv,
            iterations=self.iterations,
            evaluations=evaluations,
            history=self.counter.points[:point_count],
            held_out=self.held_out,
        )


class StepRule(Protocol):
    """Minimises the training ARV of a fixed topology for `iterations`, or until `training.goal`."""

    def __call__(self, training: Training, network: Network, iterations: int) -> tuple[Network, float]: ...


def _nan_to_infinity(arv: float) -> float:
    return arv if arv == arv else math.inf
