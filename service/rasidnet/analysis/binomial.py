"""Intervals and exact tests for counts of successes.

They are implemented here, and tested against SciPy and statsmodels, because importing either library takes
longer than a small job. Throughout, `k` is the number of successes in `n` runs.
"""

import math

import numpy as np

from rasidnet.engine.arrays import FloatArray

ALPHA = 0.05
Z = 1.959963984540054  # the standard normal quantile at 1 − ALPHA / 2
TARGET_SUCCESS_PROBABILITY = 0.99
_BISECTION_STEP_COUNT = 50

type Interval = tuple[float, float]


def compute_wilson_interval(k: float, n: int) -> Interval:
    """Return Wilson's 95% score interval for the success rate."""
    center, half_width = k + Z * Z / 2, Z * math.sqrt(k * (n - k) / n + Z * Z / 4)
    low = (center - half_width) / (n + Z * Z) if k else 0.0
    high = (center + half_width) / (n + Z * Z) if k < n else 1.0
    return low, high


def compute_required_seed_count(rate: float) -> float:
    """Return the number of seeds that contain a success with TARGET_SUCCESS_PROBABILITY; inf at rate 0."""
    if rate in (0, 1):
        return 1 if rate else math.inf
    # Without rounding, floating-point error turns the 2 seeds of rate 0.9 into 3.
    return math.ceil(round(math.log1p(-TARGET_SUCCESS_PROBABILITY) / math.log1p(-rate), 9))


def _compute_log_binomial_coefficients(n: int) -> FloatArray:
    """Return log C(n, k) for k from 0 to n."""
    k = np.arange(1, n + 1)
    return np.concatenate(([0.0], np.cumsum(np.log((n - k + 1) / k))))


def compute_clopper_pearson_lower_bound(k: int, n: int) -> float:
    """Return the one-sided 95% bound: the rate at which k or more successes have probability ALPHA."""
    if not k:
        return 0.0
    counts, log_coefficients = np.arange(k, n + 1), _compute_log_binomial_coefficients(n)[k:]
    low, high = 0.0, k / n
    for _ in range(_BISECTION_STEP_COUNT):
        rate = (low + high) / 2
        tail = np.exp(log_coefficients + counts * math.log(rate) + (n - counts) * math.log1p(-rate)).sum()
        low, high = (rate, high) if tail < ALPHA else (low, rate)
    return low


def compute_mcnemar_p_value(only_a: int, only_b: int) -> float:
    """Return the exact two-sided p-value, from the counts of seeds at which only one variant succeeded."""
    n = only_a + only_b
    tail = np.exp(_compute_log_binomial_coefficients(n)[: min(only_a, only_b) + 1] - n * math.log(2)).sum()
    return min(1.0, 2 * float(tail))


def compute_fisher_p_value(k_a: int, n_a: int, k_b: int, n_b: int) -> float:
    """Return the exact two-sided p-value: the probability of all tables no likelier than the observed one."""
    total = k_a + k_b
    counts = np.arange(max(0, total - n_b), min(n_a, total) + 1)
    log_weights = (
        _compute_log_binomial_coefficients(n_a)[counts]
        + _compute_log_binomial_coefficients(n_b)[total - counts]
    )
    weights = np.exp(log_weights - log_weights.max())
    return float(weights[log_weights <= log_weights[k_a - counts[0]] + 1e-7].sum() / weights.sum())


def compute_bonett_price_interval(only_a: int, only_b: int, n: int) -> Interval:
    """Return Bonett and Price's adjusted Wald interval for rate a − rate b on the same n seeds."""
    a, b = (only_a + 1) / (n + 2), (only_b + 1) / (n + 2)
    half_width = Z * math.sqrt((a + b - (a - b) ** 2) / (n + 2))
    return max(-1.0, a - b - half_width), min(1.0, a - b + half_width)


def compute_newcombe_interval(k_a: int, n_a: int, k_b: int, n_b: int) -> Interval:
    """Return Newcombe's interval for rate a − rate b on disjoint seeds, from two Wilson intervals."""
    a, b = k_a / n_a, k_b / n_b
    (a_low, a_high), (b_low, b_high) = compute_wilson_interval(k_a, n_a), compute_wilson_interval(k_b, n_b)
    return a - b - math.hypot(a - a_low, b_high - b), a - b + math.hypot(a_high - a, b - b_low)
