"""The statistics of each variant of a job."""

import heapq
import numbers
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rasidnet.analysis import binomial, running_time, sequential
from rasidnet.analysis.binomial import Interval
from rasidnet.analysis.bootstrap import Estimate
from rasidnet.analysis.criterion import SuccessCriterion, list_error_metrics
from rasidnet.analysis.cross_validation import CrossValidatedError, compute_cross_validation
from rasidnet.analysis.main_effects import MainEffect, compute_main_effects
from rasidnet.analysis.metrics import select_cost_metric
from rasidnet.analysis.quantiles import DistributionSummary, compute_quantile, summarise_distribution
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.history import ARV_THRESHOLDS
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.store.records import RunCounts, RunState

MAX_LISTED_ARCHITECTURES = 3
THRESHOLD_COUNT = 6
# For errors whose range spans too few of ARV_THRESHOLDS.
FINE_ARV_THRESHOLDS = np.array(
    [float(f"{mantissa}e-{exponent}") for exponent in range(1, 15) for mantissa in range(99, 9, -1)]
)


@dataclass(frozen=True, kw_only=True)
class ThresholdSuccessRate:
    """The fraction of runs whose final error is at most `arv`."""

    arv: float
    successes: int
    success_rate: float
    interval: Interval


@dataclass(frozen=True, kw_only=True)
class InterimRate:
    """The consecutive finished runs from the first seed, with an interval that is valid at any time."""

    runs: int
    successes: int
    interval: Interval


@dataclass(frozen=True, kw_only=True)
class VariantStats:
    """One variant's statistics. Successes finish first, so most are empty until every run is done."""

    name: str
    method: str
    runs: int
    finished: int
    errors: int
    cancelled: int
    outcomes: dict[str, int]
    successes: int | None  # None with no goal
    bounds: Interval | None  # the rate if all unfinished runs fail, and if they all succeed
    interim: InterimRate | None = None  # while runs are unfinished
    success_rate: float | None = None
    interval: Interval | None = None
    lower_bound: float | None = None  # one-sided; only when a rate is required
    seeds_for_99: Estimate | None = None
    expected_evaluations: Estimate | None = None
    expected_cpu_seconds: Estimate | None = None
    restart: running_time.RestartEstimate | None = None
    measures: dict[str, DistributionSummary] = field(default_factory=dict)
    architectures: dict[str, int] = field(default_factory=dict)
    ladder: list[ThresholdSuccessRate] = field(default_factory=list)  # only with no goal
    cross_validation: dict[str, CrossValidatedError] | None = None  # by metric; only with folds


@dataclass(frozen=True, kw_only=True)
class JobStats:
    """The statistics of every variant of one job."""

    job: str
    name: str | None
    problem: str
    state: RunState
    criterion: SuccessCriterion
    from_histories: bool  # whether the training goal differs from the one at which training stopped
    error: str  # the metric of `ladder`: the test ARV if the job has test rows
    cost: str  # the cost that compares these variants fairly
    until_width: float | None  # the interval width at which variants stop adding seeds
    variants: list[VariantStats]
    main_effects: list[MainEffect]  # of grids of three or more settings
    required: float | None = None
    met: bool | None = None  # whether every variant's lower bound is at least `required`


def _select_most_frequent(counts: Counter[str], limit: int) -> dict[str, int]:
    """Break ties by name, so that the result does not depend on the order of insertion."""
    return dict(heapq.nsmallest(limit, counts.items(), key=lambda item: (-item[1], item[0])))


def _compute_interim_rate(results: VariantResults) -> InterimRate:
    n = results.prefix_length
    k = int(results.success[:n].sum())
    return InterimRate(runs=n, successes=k, interval=sequential.compute_confidence_sequence(k, n))


def compute_rate_interval(results: VariantResults) -> Interval:
    """Return the 95% interval of a complete variant's success rate."""
    k, n = int(results.success.sum()), len(results.success)
    if results.job.spec.get("until_width"):
        return sequential.compute_stopping_interval(k, n)
    return binomial.compute_wilson_interval(k, n)


def compute_variant_stats(results: VariantResults) -> VariantStats:
    """Return the statistics of one variant, without the threshold rates, which depend on the whole job."""
    n, finished, k = results.run_count, len(results.seeds), int(results.success.sum())
    has_goal = results.criterion.has_goal
    stats = VariantStats(
        name=results.variant.name,
        method=results.variant.method,
        runs=n,
        finished=finished,
        errors=results.counts.error,
        cancelled=results.counts.cancelled,
        outcomes=_select_most_frequent(results.outcome_counts, len(results.outcome_counts)),
        successes=k if has_goal else None,
        bounds=(k / n, (k + n - finished) / n) if has_goal and finished < n else None,
    )
    if not results.is_complete:
        return replace(stats, interim=_compute_interim_rate(results)) if has_goal else stats
    stats = replace(
        stats,
        measures={
            name: summarise_distribution(values) for name, values in (results.metrics | results.costs).items()
        },
        architectures=_select_most_frequent(results.architecture_counts, MAX_LISTED_ARCHITECTURES),
        cross_validation=compute_cross_validation(results),
    )
    if not has_goal:
        return stats
    low, high = compute_rate_interval(results)
    seed_count, min_seed_count, max_seed_count = map(binomial.compute_required_seed_count, (k / n, high, low))
    evaluations, cpu_seconds = results.costs["evaluations"], results.costs["cpu_seconds"]
    return replace(
        stats,
        success_rate=k / n,
        interval=(low, high),
        seeds_for_99=Estimate(seed_count, (min_seed_count, max_seed_count)),
        expected_evaluations=running_time.estimate_expected_running_time(evaluations, results.success),
        expected_cpu_seconds=running_time.estimate_expected_running_time(cpu_seconds, results.success),
        restart=running_time.estimate_restart_strategy(evaluations, results.success),
    )


def _select_thresholds(errors: Sequence[FloatArray]) -> list[float]:
    """Return round ARVs in descending order, from the 95th percentile of `errors` to the 5th."""
    sorted_errors = np.sort(np.concatenate(errors))
    for candidates in ARV_THRESHOLDS, FINE_ARV_THRESHOLDS:
        first, last = (
            max(0, int((candidates >= compute_quantile(sorted_errors, probability)).sum()) - 1)
            for probability in (0.95, 0.05)
        )
        if last - first >= THRESHOLD_COUNT - 2:
            break
    targets = np.geomspace(candidates[first], candidates[last], THRESHOLD_COUNT)
    nearest = np.abs(np.log(candidates / targets[:, None])).argmin(axis=1)
    return list(dict.fromkeys(candidates[nearest].tolist()))


def _compute_threshold_rates(
    results: VariantResults, error_metric: str, thresholds: list[float]
) -> list[ThresholdSuccessRate]:
    n, errors = len(results.seeds), results.metrics[error_metric][results.success]
    success_counts = [int((errors <= threshold).sum()) for threshold in thresholds]
    return [
        ThresholdSuccessRate(
            arv=threshold, successes=k, success_rate=k / n, interval=binomial.compute_wilson_interval(k, n)
        )
        for threshold, k in zip(thresholds, success_counts, strict=True)
    ]


def compute_job_stats(variants: Sequence[VariantResults]) -> JobStats:
    """Return the statistics of a job, given the results of all its `variants`."""
    job, criterion = variants[0].job, variants[0].criterion
    variant_stats, error_metric = list(map(compute_variant_stats, variants)), list_error_metrics(job)[-1]
    errors = [results.metrics[error_metric] for results in variants if results.is_complete]
    if errors and not criterion.has_goal:
        thresholds = _select_thresholds(errors)
        variant_stats = [
            replace(stats, ladder=_compute_threshold_rates(results, error_metric, thresholds))
            if results.is_complete
            else stats
            for stats, results in zip(variant_stats, variants, strict=True)
        ]
    return JobStats(
        job=job.id,
        name=job.name,
        problem=job.problem,
        state=sum((results.counts for results in variants), RunCounts()).state,
        criterion=criterion,
        from_histories=criterion.goal not in (None, job.goal),
        error=error_metric,
        cost=select_cost_metric(variants),
        until_width=job.spec.get("until_width"),
        variants=variant_stats,
        main_effects=compute_main_effects(variants),
    )


def check_required_rate(stats: JobStats, rate: float) -> JobStats:
    """Return `stats` with `met`: whether every variant's true rate is at least `rate`, at 95% confidence.

    Raises:
        InputError: `rate` is not in (0, 1), or the job has no goal.
    """
    if not (isinstance(rate, numbers.Real) and 0 < rate < 1):
        raise InputError(
            f"{format_option('require')} must be above 0 and below 1, such as 0.9, got {rate!r}."
        )
    if not stats.criterion.has_goal:
        raise InputError(
            f"Job {stats.job} has no goal, so it has no success rate. "
            f"Add {format_option('test_goal')} or {format_option('goal')}."
        )

    def compute_lower_bound(variant: VariantStats) -> float | None:
        if variant.interval is None:
            return None
        if stats.until_width:  # the Clopper–Pearson bound needs a fixed number of runs
            return variant.interval[0]
        return binomial.compute_clopper_pearson_lower_bound(variant.successes or 0, variant.runs)

    variants = [replace(variant, lower_bound=compute_lower_bound(variant)) for variant in stats.variants]
    met = all(variant.lower_bound is not None and variant.lower_bound >= rate for variant in variants)
    return replace(stats, variants=variants, required=rate, met=met)
