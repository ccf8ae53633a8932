"""The data of one variant's curves. Their size is independent of the number of seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rasidnet.analysis.binomial import compute_wilson_interval
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.engine.arrays import FloatArray, RecordArray
from rasidnet.engine.history import ARV_THRESHOLDS, Event
from rasidnet.results.histories import read_histories
from rasidnet.store.database import Database

MAX_POINT_COUNT = 200
MAX_HISTORY_COUNT = 500  # seeds are exchangeable, so the first ones are an unbiased sample
MAX_GOAL_HISTORY_COUNT = 10_000
MIN_COSTS = {"evaluations": 1.0, "cpu_seconds": 1e-6}  # a logarithmic axis cannot start at 0
# ARVs are clipped to this range so that they can be drawn on a logarithmic axis.
MIN_ARV, MAX_ARV = float(ARV_THRESHOLDS[-1]), 1e30


class Band(NamedTuple):
    """A curve with its lower and upper limits. Every array has shape (points,)."""

    x: FloatArray
    middle: FloatArray
    low: FloatArray
    high: FloatArray


class GrowthEvent(NamedTuple):
    cost: float
    opens_layer: bool


def clip_arvs(arvs: FloatArray) -> FloatArray:
    """Clip to [MIN_ARV, MAX_ARV], with NaN as the largest."""
    return np.clip(np.nan_to_num(arvs, nan=MAX_ARV), MIN_ARV, MAX_ARV)


def compute_cost_range(variants: Sequence[VariantResults], cost_metric: str) -> tuple[float, float]:
    """Return the limits of an axis that omits only the cheapest 0.5% of successes."""
    min_cost = MIN_COSTS[cost_metric]
    end = 1.2 * max(min_cost, *(float(results.costs[cost_metric].max()) for results in variants))
    success_costs = np.concatenate([results.costs[cost_metric][results.success] for results in variants])
    start = 0.7 * float(np.quantile(success_costs, 0.005, method="lower")) if len(success_costs) else end / 10
    return max(min_cost / 2, start), end


def _compute_ecdf(values: FloatArray, x: FloatArray) -> Band:
    """Return the fraction of `values` at or below each x, with Wilson intervals."""
    counts = np.searchsorted(np.sort(values), x, side="right")
    low, high = np.array([compute_wilson_interval(k, len(values)) for k in counts.tolist()]).T
    return Band(x, counts / len(values), low, high)


def _select_ecdf_points(values: FloatArray, start: float, end: float) -> FloatArray:
    """Return `start`, at most MAX_POINT_COUNT evenly ranked `values`, and `end`."""
    ranks = np.linspace(0, len(values) - 1, min(len(values), MAX_POINT_COUNT)).round().astype(np.int64)
    return np.concatenate(([start], np.sort(values).take(ranks), [end]))


def compute_success_by_cost(results: VariantResults, cost_metric: str, start: float, end: float) -> Band:
    """Return the fraction of all seeds that succeed within each cost. A failure's cost is infinite."""
    cost = np.where(results.success, results.costs[cost_metric], np.inf)
    return _compute_ecdf(cost, _select_ecdf_points(cost[results.success & (cost > start)], start, end))


def compute_success_by_training_goal(db: Database, results: VariantResults, goal: float) -> Band:
    """Return the success rate at `goal` and at each larger threshold that histories record exactly."""
    max_parameters, min_arvs = results.criterion.max_parameters or np.inf, []
    seeds = results.job.seed_range[: min(results.run_count, MAX_GOAL_HISTORY_COUNT)]
    for _, batch in read_histories(db, [results.variant], seeds):
        arvs = np.where(batch.points["parameters"] <= max_parameters, batch.points["arv"], np.inf)
        min_arvs.append(np.fmin.reduceat(arvs, batch.starts))
    # At the goal itself, the curve must equal the success rate in the tables.
    reached = np.where(
        results.success[: len(seeds)], goal, np.maximum(np.concatenate(min_arvs), np.nextafter(goal, np.inf))
    )
    return _compute_ecdf(reached, np.concatenate(([goal], ARV_THRESHOLDS[goal < ARV_THRESHOLDS][::-1])))


def compute_success_by_final_error(
    results: VariantResults, error_metric: str, start: float, end: float
) -> Band:
    """Return the fraction of final networks at or below each error between `start` and `end`."""
    is_within_size = results.metrics["parameters"] <= (results.criterion.max_parameters or np.inf)
    errors = np.where(is_within_size, results.metrics[error_metric], np.inf)
    return _compute_ecdf(errors, _select_ecdf_points(errors[(start < errors) & (errors < end)], start, end))


def _compute_median_growth_events(histories: list[RecordArray], cost_metric: str) -> list[GrowthEvent]:
    """Return the median cost at which the k-th unit is added, for each k that half of the runs reach."""
    additions = [history[np.isin(history["event"], (Event.UNIT, Event.LAYER))] for history in histories]
    unit_count = sorted(map(len, additions))[(len(additions) - 1) // 2]
    costs = np.full((len(additions), unit_count), np.inf)
    opens_layer = np.zeros(costs.shape, bool)
    for index, points in enumerate(additions):
        costs[index, : len(points)] = points[cost_metric][:unit_count]
        opens_layer[index, : len(points)] = points["event"][:unit_count] == Event.LAYER
    is_majority = 2 * opens_layer.sum(axis=0) > np.isfinite(costs).sum(axis=0)
    return list(map(GrowthEvent, np.median(costs, axis=0).tolist(), is_majority.tolist(), strict=True))


def compute_history_quartiles(
    db: Database, results: VariantResults, cost_metric: str
) -> tuple[Band, list[GrowthEvent]]:
    """Return the quartiles of the lowest training ARV so far. A finished run keeps its last value."""
    batches = read_histories(db, [results.variant], results.job.seed_range[:MAX_HISTORY_COUNT])
    histories = [history for _, batch in batches for history in batch.split_by_run()]
    start = max(MIN_COSTS[cost_metric], min(float(history[cost_metric][0]) for history in histories))
    end = max(2 * start, *(float(history[cost_metric][-1]) for history in histories))
    x = np.geomspace(start, end, MAX_POINT_COUNT)
    arvs = np.array(
        [
            # Before its first point, a run has no ARV.
            np.fmin.accumulate(np.append(np.inf, history["arv"]))[
                np.searchsorted(history[cost_metric], x, "right")
            ]
            for history in histories
        ]
    )
    band = Band(x, *np.quantile(clip_arvs(arvs), (0.5, 0.25, 0.75), axis=0))
    return band, _compute_median_growth_events(histories, cost_metric)
