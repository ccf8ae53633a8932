"""Counts a run's iterations and evaluations inside kernels, and samples its history."""

import math
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray, RecordArray
from rasidnet.engine.history import ARV_THRESHOLDS, POINT, Event
from rasidnet.engine.kernels.jit import Fields, as_int64, jit_callable, jit_inline, jit_kernel

ITERATIONS, EVALUATIONS, POINTS, NEXT_THRESHOLD_INDEX, NEXT_SAMPLE = range(5)

MAX_EVENTS = 600
# The sampling interval grows by 25% per sample, so 2⁶³ evaluations produce fewer than 200 samples.
MAX_HISTORY_POINTS = len(ARV_THRESHOLDS) + 200 + MAX_EVENTS + 2
_END_EVENT = int(Event.END)


class CostCounter(NamedTuple):
    counts: IntArray  # indexed by ITERATIONS, EVALUATIONS, POINTS, NEXT_THRESHOLD_INDEX and NEXT_SAMPLE
    points: RecordArray  # (MAX_HISTORY_POINTS,) of POINT
    pending_goal: FloatArray  # (1,) the goal ARV until a point reaches it, then −∞


def create_cost_counter(goal: float = -math.inf) -> CostCounter:
    """Return a counter whose history will contain the first point at or below the ARV `goal`."""
    return CostCounter(np.zeros(5, np.int64), np.empty(MAX_HISTORY_POINTS, POINT), np.array([goal]))


@jit_callable
def _append_point(counter: CostCounter, arv: float, parameter_count: int, event: int, layer: int) -> None:
    counts = counter.counts
    point = counter.points[counts[POINTS]]
    point["iteration"] = counts[ITERATIONS]
    point["evaluations"] = counts[EVALUATIONS]
    point["arv"] = arv
    point["parameters"] = parameter_count
    point["event"] = event
    point["layer"] = layer
    counts[POINTS] += 1
    if arv <= counter.pending_goal[0]:
        counter.pending_goal[0] = -math.inf
    while (
        counts[NEXT_THRESHOLD_INDEX] < len(ARV_THRESHOLDS)
        and arv <= ARV_THRESHOLDS[counts[NEXT_THRESHOLD_INDEX]]
    ):
        counts[NEXT_THRESHOLD_INDEX] += 1
    if counts[EVALUATIONS] >= counts[NEXT_SAMPLE]:
        counts[NEXT_SAMPLE] = counts[EVALUATIONS] + counts[EVALUATIONS] // 4 + 4


@jit_inline
def add_cost(
    counter: CostCounter, iterations: int, evaluations: int, arv: float, parameter_count: int
) -> None:
    """Add to the counts, and append a history point if one is due. `arv` is the ARV after this work."""
    counts = counter.counts
    counts[ITERATIONS] += iterations
    counts[EVALUATIONS] += evaluations
    crossed_threshold = (
        counts[NEXT_THRESHOLD_INDEX] < len(ARV_THRESHOLDS)
        and arv <= ARV_THRESHOLDS[counts[NEXT_THRESHOLD_INDEX]]
    )
    if crossed_threshold or arv <= counter.pending_goal[0] or counts[EVALUATIONS] >= counts[NEXT_SAMPLE]:
        # Numba would compile `_append_point` again for a literal 0.
        _append_point(counter, arv, parameter_count, as_int64(0), as_int64(0))


@jit_kernel
def record_work(fields: Fields, iterations: int, evaluations: int, arv: float, parameter_count: int) -> None:
    add_cost(CostCounter(*fields), iterations, evaluations, arv, parameter_count)


@jit_kernel
def record_event(fields: Fields, arv: float, parameter_count: int, event: int, layer: int) -> None:
    _append_point(CostCounter(*fields), arv, parameter_count, event, layer)


@jit_kernel
def finish_history(fields: Fields, arv: float, parameter_count: int, samples: FloatArray) -> int:
    """Append the END point, set every point's `cpu_seconds`, and return the number of points.

    Kernels cannot read the clock, so the times are interpolated by evaluation count between `samples`, whose
    rows are (evaluations, CPU seconds) in ascending order.
    """
    counter = CostCounter(*fields)
    _append_point(counter, arv, parameter_count, as_int64(_END_EVENT), as_int64(0))
    point_count: int = counter.counts[POINTS]
    low, last = 0, len(samples) - 1
    for index in range(point_count):
        point = counter.points[index]
        while low < last and samples[low + 1, 0] <= point["evaluations"]:
            low += 1
        seconds = samples[low, 1]
        if low < last:
            fraction = (point["evaluations"] - samples[low, 0]) / (samples[low + 1, 0] - samples[low, 0])
            seconds += fraction * (samples[low + 1, 1] - seconds)
        point["cpu_seconds"] = seconds
    return point_count
