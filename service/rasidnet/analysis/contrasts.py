"""Weighted sums of the means of several variants, over one problem or many.

The problems are fixed, and the seeds are the sample. Runs with the same seed are paired within a problem.
They may also be correlated across similar problems, so the variance is that of independent strata, plus
any excess that appears when each seed is treated as a cluster.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rasidnet.analysis.binomial import Z
from rasidnet.analysis.bootstrap import Estimate
from rasidnet.analysis.rank_tests import compute_normal_p_value
from rasidnet.engine.arrays import FloatArray

# Outcomes that were never observed add no variance to the sample, so some pseudo-runs are added. These
# counts bring the interval of 0 successes, or 0 discordant pairs, close to the exact binomial interval.
MEAN_PSEUDO_RUN_COUNT = 4
DIFFERENCE_PSEUDO_RUN_COUNT = 2

type Term = tuple[float, FloatArray]  # a weight, and one value per seed, from the first seed on


class Contrast(NamedTuple):
    """An estimate with a normal approximation to its sampling distribution."""

    value: float
    variance: float  # inflated for the uncertainty of its own estimate, as in Student's t
    step: float  # the largest change in `value` if one run, and those correlated with it, change by 1

    def add_pseudo_runs(self, count: int) -> Contrast:
        """For values in [0, 1]: add the variance of `count` runs that each differ from the mean by 1."""
        return self._replace(variance=self.variance + count * self.step**2)

    def compute_estimate(self, low: float, high: float) -> Estimate:
        """For values in [0, 1]: the continuity-corrected 95% interval, clipped to [`low`, `high`]."""
        half_width = Z * math.sqrt(self.variance) + self.step / 2
        value = min(high, max(low, self.value))
        return Estimate(value, (max(low, value - half_width), min(high, value + half_width)))

    def compute_p_value(self, null_value: float) -> float:
        """Return the two-sided p-value that agrees with `compute_estimate`."""
        return compute_normal_p_value(self.value - null_value, self.variance, self.step)


def _compute_variance_inflation(degrees_of_freedom: int) -> float:
    """Return (t / Z)², where t is Student's quantile by the Cornish–Fisher expansion; 1 with no estimate."""
    if not degrees_of_freedom:
        return 1.0
    return (
        1 + (Z**2 + 1) / (4 * degrees_of_freedom) + (5 * Z**4 + 16 * Z**2 + 3) / (96 * degrees_of_freedom**2)
    ) ** 2


def compute_contrast(strata: Sequence[Sequence[Term]]) -> Contrast:
    """Estimate the sum of weight × mean over all terms. `strata` has the terms of each problem."""
    terms = [term for stratum in strata for term in stratum]
    residuals_by_seed = np.zeros(max(len(values) for _, values in terms))
    stratified_variance, degrees_of_freedom = 0.0, 0
    for stratum in strata:
        residuals = np.zeros(max(len(values) for _, values in stratum))
        for weight, values in stratum:
            n = len(values)
            # One run has no sample variance. Centring on 1/2 gives the largest that [0, 1] allows.
            center = values.mean() if n > 1 else 0.5
            residuals[:n] += (values - center) * (weight / math.sqrt(n * max(1, n - 1)))
        stratified_variance += float(np.square(residuals).sum())
        degrees_of_freedom += len(residuals) - 1
        residuals_by_seed[: len(residuals)] += residuals
    excess_variance = max(0.0, float(np.square(residuals_by_seed).sum()) - stratified_variance)
    design_effect = 1 + excess_variance / stratified_variance if stratified_variance else 1.0
    return Contrast(
        value=math.fsum(weight * float(values.mean()) for weight, values in terms),
        variance=stratified_variance * _compute_variance_inflation(degrees_of_freedom)
        + excess_variance * _compute_variance_inflation(len(residuals_by_seed) - 1),
        step=design_effect * max(abs(weight) / len(values) for weight, values in terms),
    )
