"""Order statistics in which an infinite value, such as the error of a diverged run, ranks last."""

from dataclasses import dataclass

import numpy as np

from rasidnet.engine.arrays import FloatArray


@dataclass(frozen=True, kw_only=True)
class DistributionSummary:
    """The location and spread of one metric over a variant's runs."""

    median: float
    quartiles: tuple[float, float]
    iqm: float  # the interquartile mean: the mean of the middle half


def compute_quantile(sorted_values: FloatArray, probability: float) -> float:
    """Interpolate linearly, like `np.quantile`, which however returns NaN next to an infinite value."""
    index, fraction = divmod(probability * (len(sorted_values) - 1), 1)
    low = float(sorted_values[int(index)])
    high = float(sorted_values[int(index) + 1]) if fraction else low
    return low if low == high else low + (high - low) * fraction


@np.errstate(over="ignore")
def summarise_distribution(values: FloatArray) -> DistributionSummary:
    """Return the median, quartiles and interquartile mean of `values`, shape (runs,)."""
    sorted_values, trim_count = np.sort(values), len(values) // 4
    return DistributionSummary(
        median=compute_quantile(sorted_values, 0.5),
        quartiles=(compute_quantile(sorted_values, 0.25), compute_quantile(sorted_values, 0.75)),
        iqm=float(sorted_values[trim_count : len(values) - trim_count].mean()),
    )
