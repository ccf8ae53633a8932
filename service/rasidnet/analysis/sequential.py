"""Intervals for a success rate whose number of runs depends on the outcomes.

`successes` and `runs` always count an unbroken prefix of a variant's seeds. The runs that happen to be done
are a biased sample, because successes finish first.
"""

import bisect
import functools
import math

import numpy as np

from rasidnet.analysis.binomial import ALPHA, Interval, compute_wilson_interval

_PRIOR_COUNT = 0.5  # Jeffreys' Beta(1/2, 1/2) mixture, which keeps the sequence narrow near 0 and 1
_BISECTION_STEP_COUNT = 50
_MAX_CORRECTED_COUNT = 1000  # of the rarer outcome; above it, the bias is below 3% of a standard error


def compute_stopping_interval(successes: int, runs: int) -> Interval:
    """Return the 95% interval of a variant that `is_precise_enough` stopped.

    This is Wilson's interval with a continuity correction. Without the correction, its coverage under that
    stopping rule falls to 88% at some rates; with it, coverage is at least 94% at every rate.
    """
    low = compute_wilson_interval(successes - 0.5, runs)[0] if successes else 0.0
    high = compute_wilson_interval(successes + 0.5, runs)[1] if successes < runs else 1.0
    return low, high


def is_precise_enough(successes: int, runs: int, width: float) -> bool:
    """Return whether `compute_stopping_interval` is at most `width` wide."""
    low, high = compute_stopping_interval(successes, runs)
    return high - low <= width


def _find_unstopped_success_counts(failures: int, max_successes: int, width: float) -> slice:
    """Return the success counts, up to `max_successes`, at which a variant with `failures` goes on."""

    def has_stopped(successes: int) -> bool:
        return successes + failures > 0 and is_precise_enough(successes, successes + failures, width)

    start = bisect.bisect_left(range(failures), True, key=lambda successes: not has_stopped(successes))
    return slice(start, bisect.bisect_left(range(max_successes + 1), True, failures, key=has_stopped))


@functools.lru_cache(maxsize=4096)
def estimate_stopped_rate(successes: int, runs: int, width: float) -> tuple[float, float] | None:
    """Return the unbiased rate of a variant that stopped at `width`, and its unbiased variance.

    The plain rate is biased towards 0 or 1 by up to 0.3 standard errors, which adds up over many problems.
    Following Girshick, Mosteller and Savage (1946), take the orders of these outcomes that would not have
    stopped earlier. The fraction that starts with one success estimates p, and with two successes p².
    Returns None if the plain estimates need no correction, or if there is no such order.
    """
    failures = runs - successes
    if failures > successes:
        estimates = estimate_stopped_rate(failures, runs, width)
        return estimates and (1 - estimates[0], estimates[1])
    if successes < 2 or not 0 < failures <= _MAX_CORRECTED_COUNT:
        return None
    order_counts = np.zeros((3, successes + 1))  # by minimum leading successes, and by success count
    order_counts[[0, 1, 2], [0, 1, 2]] = 1
    for failure_count in range(failures + 1):
        unstopped = _find_unstopped_success_counts(failure_count, successes, width)
        last_counts = order_counts[:, -1].copy()  # of the orders whose last run is a failure
        order_counts[:, : unstopped.start] = order_counts[:, unstopped.stop :] = 0
        order_counts[:, unstopped] = order_counts[:, unstopped].cumsum(axis=1)
        if failure_count < failures:
            order_counts /= order_counts.max() or 1.0
    total, with_one, with_two = (last_counts + order_counts[:, -2]).tolist()
    return (with_one / total, (with_one / total) ** 2 - with_two / total) if total else None


def _compute_log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _compute_sequence_lower_limit(successes: int, failures: int) -> float:
    """Return the smallest rate whose likelihood is at least ALPHA times the mixture's."""
    if not successes:
        return 0.0
    log_mixture = _compute_log_beta(successes + _PRIOR_COUNT, failures + _PRIOR_COUNT)
    log_threshold = math.log(ALPHA) + log_mixture - _compute_log_beta(_PRIOR_COUNT, _PRIOR_COUNT)
    low, high = 0.0, successes / (successes + failures)
    for _ in range(_BISECTION_STEP_COUNT):
        rate = (low + high) / 2
        is_rejected = successes * math.log(rate) + failures * math.log1p(-rate) < log_threshold
        low, high = (rate, high) if is_rejected else (low, rate)
    return low


def compute_confidence_sequence(successes: int, runs: int) -> Interval:
    """Return Robbins' (1970) beta-binomial mixture interval.

    By Ville's inequality, it contains the true rate at every prefix length at once with probability 95%. So
    it is valid however often it is inspected, and whatever determines the length of the prefix.
    """
    failures = runs - successes
    return _compute_sequence_lower_limit(successes, failures), 1 - _compute_sequence_lower_limit(
        failures, successes
    )
