"""Compares two variants: a test on one metric, and the sizes of their differences."""

import math
from dataclasses import dataclass, field

import numpy as np

from rasidnet.analysis import binomial, bootstrap, rank_tests, running_time, sequential
from rasidnet.analysis.bootstrap import Estimate
from rasidnet.analysis.criterion import SuccessCriterion
from rasidnet.analysis.metrics import RATE, is_error_metric
from rasidnet.analysis.quantiles import compute_quantile
from rasidnet.analysis.variant_results import COST_METRICS, VariantResults
from rasidnet.engine.arrays import FloatArray
from rasidnet.store.records import Job


@dataclass(frozen=True, kw_only=True)
class PairwiseComparison:
    """The test of variant `a` against variant `b`, on the runs that `align_runs` selects."""

    a: str
    b: str
    paired: bool
    runs: dict[str, int]  # the number of tested runs of "a" and "b"
    values: dict[str, float]  # their success rates, or their medians of the tested metric
    p_value: float
    p_holm: float
    better: str | None  # None: no clear difference
    effect: Estimate | None = None  # of the tested metric: the rate difference, or the ratio of medians
    rate_difference: Estimate | None = None  # a − b
    ratios: dict[str, Estimate] = field(default_factory=dict)  # a / b


def get_data_signature(job: Job) -> dict[str, object]:
    """Return everything that determines the training and test rows of a seed."""
    rows = {"data": (job.dataset or job.problem, job.test_dataset, job.protocol["noise"])}
    split = ("test_fraction", "validation_fraction", "split_seed", "resplit", "folds")
    has_split = any(job.protocol.get(name) for name in ("test_fraction", "validation_fraction", "folds"))
    rule = job.protocol.get("split_version", 1) if job.dataset and has_split else None
    return rows | {"splits": [*map(job.protocol.get, split), rule]}


def is_paired(a: VariantResults, b: VariantResults) -> bool:
    """Return whether `a` and `b` have the same data and the same seeds."""
    return get_data_signature(a.job) == get_data_signature(b.job) and np.array_equal(a.seeds, b.seeds)


def align_runs(a: VariantResults, b: VariantResults) -> tuple[VariantResults, VariantResults]:
    """Reduce two complete variants to samples whose seeds are either identical or disjoint.

    Runs with the same data and seed are not independent. If at least half of the smaller sample's seeds are
    shared, only the shared seeds are kept. Otherwise they are removed from the larger sample.
    """
    if get_data_signature(a.job) != get_data_signature(b.job):
        return a, b
    first_shared, last_shared = max(a.seeds[0], b.seeds[0]), min(a.seeds[-1], b.seeds[-1])
    a_shared, b_shared = ((first_shared <= seeds) & (seeds <= last_shared) for seeds in (a.seeds, b.seeds))
    if 2 * a_shared.sum() >= min(len(a.seeds), len(b.seeds)):
        return a.select_runs(a_shared), b.select_runs(b_shared)
    return (a.select_runs(~a_shared), b) if len(a.seeds) > len(b.seeds) else (a, b.select_runs(~b_shared))


def get_loss_values(results: VariantResults, metric: str) -> FloatArray:
    """Return each run's loss, where less is better. The cost and size of a failed run are infinite."""
    if metric == RATE:
        return np.asarray(~results.success, float)
    if is_error_metric(metric):
        return results.metrics[metric]
    usable = results.success & (results.criterion.has_goal or np.isfinite(results.metrics["train_arv"]))
    return np.where(usable, (results.costs | results.metrics)[metric], np.inf)


def compute_unbiased_successes(results: VariantResults) -> FloatArray:
    """Return each run's success as 1 or 0, adjusted so that stopping biases neither mean nor variance."""
    values, width = results.success.astype(float), results.job.spec.get("until_width")
    if width is None or results.criterion != SuccessCriterion().resolve_for_job(results.job):
        return values
    if (estimates := sequential.estimate_stopped_rate(int(values.sum()), len(values), width)) is None:
        return values
    rate, variance = estimates
    scale = math.sqrt(max(0.0, variance) * len(values) / values.var(ddof=1))
    return np.asarray(rate + scale * (values - values.mean()))


def compute_summary_metric(results: VariantResults, metric: str) -> float:
    """Return the success rate if `metric` is RATE, or else the median loss."""
    if metric == RATE:
        return float(results.success.mean())
    return compute_quantile(np.sort(get_loss_values(results, metric)), 0.5)


def _count_discordant_pairs(a: VariantResults, b: VariantResults) -> tuple[int, int]:
    return int((a.success & ~b.success).sum()), int((b.success & ~a.success).sum())


def _count_successes(a: VariantResults, b: VariantResults) -> tuple[int, int, int, int]:
    return int(a.success.sum()), len(a.success), int(b.success.sum()), len(b.success)


def run_significance_test(a: VariantResults, b: VariantResults, metric: str) -> tuple[float, float]:
    """Return a statistic that is positive if `a` is better, and the two-sided p-value."""
    paired = is_paired(a, b)
    if metric != RATE:
        return (rank_tests.run_wilcoxon_test if paired else rank_tests.run_mann_whitney_test)(
            get_loss_values(a, metric), get_loss_values(b, metric)
        )
    p = (
        binomial.compute_mcnemar_p_value(*_count_discordant_pairs(a, b))
        if paired
        else binomial.compute_fisher_p_value(*_count_successes(a, b))
    )
    return float(a.success.mean() - b.success.mean()), p


def estimate_rate_difference(a: VariantResults, b: VariantResults) -> Estimate:
    if is_paired(a, b):
        interval = binomial.compute_bonett_price_interval(*_count_discordant_pairs(a, b), len(a.success))
    else:
        interval = binomial.compute_newcombe_interval(*_count_successes(a, b))
    return Estimate(float(a.success.mean() - b.success.mean()), interval)


def estimate_effect(a: VariantResults, b: VariantResults, metric: str) -> Estimate:
    """Estimate the size of the difference that `run_significance_test` tests."""
    if metric == RATE:
        return estimate_rate_difference(a, b)
    return bootstrap.estimate_median_ratio(
        get_loss_values(a, metric), get_loss_values(b, metric), is_paired(a, b)
    )


def estimate_ratios(a: VariantResults, b: VariantResults, error: str) -> dict[str, Estimate]:
    paired = is_paired(a, b)
    ratios = {f"median_{error}": bootstrap.estimate_median_ratio(a.metrics[error], b.metrics[error], paired)}
    for name in COST_METRICS:
        ratios[f"median_{name}"] = bootstrap.estimate_median_ratio(a.costs[name], b.costs[name], paired)
    if a.criterion.has_goal and b.criterion.has_goal:
        for name in COST_METRICS:
            sides = (a.costs[name], a.success), (b.costs[name], b.success)
            ratios[f"expected_{name}"] = running_time.estimate_running_time_ratio(*sides, paired)
    return ratios
