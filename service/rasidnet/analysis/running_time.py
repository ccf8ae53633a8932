"""The expected running time (the cost per success), and the restart budget that minimises it.

`cost` and `success` have shape (runs,), in seed order.
"""

import enum
import math
from dataclasses import dataclass

import numpy as np

from rasidnet.analysis import bootstrap
from rasidnet.analysis.bootstrap import Estimate
from rasidnet.engine.arrays import BoolArray, FloatArray

PSEUDO_FAILURE_COST_FACTOR = 3.0  # with 0, coverage is below 90% when three failures vary tenfold in cost
MIN_SELECTION_SUCCESSES = 5  # a restart budget must allow at least this many successes
MIN_SAVING = 0.05  # and save at least this fraction of the expected running time


class NoIntervalReason(enum.Enum):
    """Why an expected running time has no interval."""

    TOO_FEW_SEEDS = enum.auto()
    NO_FAILURES = enum.auto()  # the cost of a rare failure is then unbounded by the sample


@dataclass(frozen=True, kw_only=True)
class RestartEstimate:
    """A restart budget selected on half of the seeds and evaluated on the other half."""

    budget: int | None  # in evaluations; None if no budget saves MIN_SAVING
    seeds: int  # the number of evaluation seeds
    expected_evaluations: Estimate  # on the evaluation seeds, with each run stopped at the budget
    without: float  # on the same seeds, without restarts


def compute_expected_running_time(cost: FloatArray, success: BoolArray) -> float:
    """Return the total cost of all runs divided by the number of successes."""
    return float(cost.sum()) / int(success.sum()) if success.any() else math.inf


def get_no_interval_reason(seed_count: int, success_count: int) -> NoIntervalReason | None:
    """Return why the expected running time has no interval, or None if it has one."""
    if seed_count < bootstrap.MIN_SEEDS:
        return NoIntervalReason.TOO_FEW_SEEDS
    return NoIntervalReason.NO_FAILURES if success_count == seed_count else None


def _resample_running_times(
    cost: FloatArray, success: BoolArray, stream: int = 0
) -> tuple[FloatArray, FloatArray]:
    """Return resampled expected running times for the lower limit and for the upper limit.

    The plain bootstrap undercovers when successes or failures are few. As in the Clopper–Pearson interval,
    each limit therefore includes one adverse pseudo-run: the cheapest success for the lower limit, and for
    the upper limit a failure that costs more than any observed run. A resample with no success is infinite.
    """
    indicator = success.astype(float)
    failure_cost = cost.max() * (1 + PSEUDO_FAILURE_COST_FACTOR / int((~success).sum()))
    return (
        bootstrap.resample_sums(cost, cost.min(), stream) / bootstrap.resample_sums(indicator, 1.0, stream),
        bootstrap.resample_sums(cost, failure_cost, stream) / bootstrap.resample_sums(indicator, 0.0, stream),
    )


@np.errstate(all="ignore")
def estimate_expected_running_time(cost: FloatArray, success: BoolArray) -> Estimate:
    """Return the expected running time with its bootstrap interval."""
    value = compute_expected_running_time(cost, success)
    if get_no_interval_reason(len(success), int(success.sum())):
        return Estimate(value, None)
    return Estimate(value, bootstrap.compute_percentile_interval(*_resample_running_times(cost, success)))


@np.errstate(all="ignore")
def estimate_running_time_ratio(
    a: tuple[FloatArray, BoolArray], b: tuple[FloatArray, BoolArray], paired: bool
) -> Estimate:
    """Estimate the ratio a / b of two expected running times, each given as (cost, success)."""
    value = float(np.divide(compute_expected_running_time(*a), compute_expected_running_time(*b)))
    if any(get_no_interval_reason(len(success), int(success.sum())) for _, success in (a, b)):
        return Estimate(value, None)
    a_low, a_high = _resample_running_times(*a)
    b_low, b_high = _resample_running_times(*b, stream=int(not paired))
    return Estimate(value, bootstrap.compute_percentile_interval(a_low / b_high, a_high / b_low))


def find_optimal_restart_budget(cost: FloatArray, success: BoolArray) -> float:
    """Return the budget that minimises the expected running time, or inf if none saves MIN_SAVING."""
    order = np.argsort(cost, kind="stable")
    budgets, success_counts = cost[order], np.cumsum(success[order])
    total_costs = np.cumsum(budgets) + budgets * np.arange(len(budgets))[::-1]  # longer runs cost the budget
    running_times = np.where(
        success_counts >= MIN_SELECTION_SUCCESSES, total_costs / np.maximum(success_counts, 1), np.inf
    )
    if running_times.min() > (1 - MIN_SAVING) * compute_expected_running_time(cost, success):
        return math.inf
    return float(budgets[running_times.argmin()])


def estimate_restart_strategy(evaluations: FloatArray, success: BoolArray) -> RestartEstimate | None:
    """Select a budget on the even indices and evaluate it on the odd ones, which avoids selection bias."""
    if success[::2].sum() < MIN_SELECTION_SUCCESSES:
        return None
    budget = find_optimal_restart_budget(evaluations[::2], success[::2])
    cost, success = evaluations[1::2], success[1::2]
    return RestartEstimate(
        budget=int(budget) if budget < math.inf else None,
        seeds=len(cost),
        expected_evaluations=estimate_expected_running_time(
            np.minimum(cost, budget), success & (cost <= budget)
        ),
        without=compute_expected_running_time(cost, success),
    )
