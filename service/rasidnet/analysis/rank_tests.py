"""Rank tests, in which a failed or diverged run counts as infinitely bad, and Holm's correction.

P-values are exact permutation probabilities, ties included. Large samples use the normal approximation, with
a continuity correction of half the statistic's step, which ties make larger.
"""

import math
from collections.abc import Sequence

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray

MAX_EXACT_PAIR_COUNT = 200  # differing pairs; the exact distribution costs O(n³)
MAX_EXACT_RUN_COUNT = 80  # runs of both samples; the exact distribution costs O(n⁴)
LOG_RATIO_TOLERANCE = 1e-12  # log(6) − log(3) and log(2) − log(1) differ by rounding alone


def _compute_doubled_midranks(values: FloatArray, tolerance: float = 0.0) -> IntArray:
    """Return twice each value's rank from 1, which is an integer even where ties share their mean rank."""
    sorted_values = np.sort(values)
    starts = np.flatnonzero(np.append(True, sorted_values[1:] > sorted_values[:-1] + tolerance))
    ends = np.append(starts[1:], len(values))
    return np.asarray((starts + ends + 1)[np.searchsorted(sorted_values[starts], values, "right") - 1])


def compute_midranks(values: FloatArray) -> FloatArray:
    """Return each value's rank from 1. Equal values share their mean rank."""
    return _compute_doubled_midranks(values) / 2


def compute_normal_p_value(deviation: float, variance: float, step: float) -> float:
    """Return the two-sided p-value of a statistic that moves in units of `step`."""
    excess = abs(deviation) - step / 2
    if excess <= 0:
        return 1.0
    return math.erfc(excess / math.sqrt(2 * variance)) if variance else 0.0


def _compute_signed_rank_tail(ranks: IntArray, rank_sum: int) -> float:
    """Return the probability that a uniformly random subset of `ranks` sums to at most `rank_sum`."""
    subset_counts = np.zeros(rank_sum + 1)
    subset_counts[0] = 1
    for rank in ranks[ranks <= rank_sum].tolist():
        subset_counts[rank:] += subset_counts[:-rank].copy()
    return math.ldexp(float(subset_counts.sum()), -len(ranks))


def _compute_rank_sum_distribution(ranks: IntArray, size: int) -> FloatArray:
    """Return the probability of each sum of a uniformly random subset of `size` of the `ranks`."""
    subset_counts = np.zeros((size + 1, int(np.sort(ranks)[-size:].sum()) + 1))  # by size and sum
    subset_counts[0, 0] = 1
    for rank in ranks.tolist():
        subset_counts[1:, rank:] += subset_counts[:-1, :-rank].copy()
    return np.asarray(subset_counts[size] / subset_counts[size].sum())


@np.errstate(all="ignore")
def run_wilcoxon_test(a: FloatArray, b: FloatArray) -> tuple[float, float]:
    """Apply Wilcoxon's signed-rank test to the logarithms of paired, non-negative values.

    Returns:
        A statistic that is positive if `a` tends to be smaller, and the two-sided p-value.
    """
    log_ratios = np.log(b) - np.log(a)
    log_ratios = log_ratios[np.abs(log_ratios) > LOG_RATIO_TOLERANCE]  # also drops ∞ − ∞
    if not len(log_ratios):
        return 0.0, 1.0
    ranks = _compute_doubled_midranks(np.abs(log_ratios), LOG_RATIO_TOLERANCE)
    positive_sum, negative_sum = int(ranks[log_ratios > 0].sum()), int(ranks[log_ratios < 0].sum())
    statistic = (positive_sum - negative_sum) / 4
    if len(ranks) <= MAX_EXACT_PAIR_COUNT:
        return statistic, min(1.0, 2 * _compute_signed_rank_tail(ranks, min(positive_sum, negative_sum)))
    variance = float(np.square(ranks / 4).sum())
    return statistic, compute_normal_p_value(statistic, variance, step=int(ranks.min()) / 2)


def run_mann_whitney_test(a: FloatArray, b: FloatArray) -> tuple[float, float]:
    """Apply the Mann–Whitney test to two independent samples.

    Returns:
        A statistic that is positive if `a` tends to be smaller, and the two-sided p-value.
    """
    n = len(a) + len(b)
    ranks = _compute_doubled_midranks(np.concatenate((a, b)))
    centred_ranks = (ranks - (n + 1)) / 2
    statistic = float(centred_ranks[len(a) :].sum())
    if not statistic:
        return 0.0, 1.0
    smaller_sample = ranks[: len(a)] if len(a) <= len(b) else ranks[len(a) :]
    if len(smaller_sample) ** 2 * n**2 <= MAX_EXACT_RUN_COUNT**4 / 4:  # a small sample allows a larger n
        probabilities = _compute_rank_sum_distribution(ranks, len(smaller_sample))
        rank_sum = int(smaller_sample.sum())
        tail = min(probabilities[: rank_sum + 1].sum(), probabilities[rank_sum:].sum())
        return statistic, min(1.0, 2 * float(tail))
    variance = len(a) * len(b) / (n * (n - 1)) * float(np.square(centred_ranks).sum())
    return statistic, compute_normal_p_value(statistic, variance, int(np.diff(np.unique(ranks)).min()) / 2)


def apply_holm_correction(p_values: Sequence[float], family_size: int) -> list[float]:
    """Return adjusted p-values. Tests of the family that are not among `p_values` count as p = 1."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * (family_size - np.arange(len(order))))
    return [min(1.0, float(p_value)) for p_value in adjusted]
