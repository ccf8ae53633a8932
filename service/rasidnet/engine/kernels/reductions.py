"""Mean and variance with a fixed summation order, which NumPy's own functions do not guarantee."""

import numpy as np

from rasidnet.engine.arrays import FloatArray


def mean(values: FloatArray) -> float:
    """Return the mean of a one-dimensional array, summed from first to last."""
    return float(np.add.accumulate(values)[-1]) / len(values)


def variance(values: FloatArray, weights: FloatArray | None = None) -> float:
    """Return the population variance of a one-dimensional array, optionally weighted."""
    if weights is not None:
        shifted = values - values[0]  # so that a constant has a variance of exactly 0
        deviations = shifted - mean(shifted * weights) / mean(weights)
        return mean(deviations * deviations * weights) / mean(weights)
    deviations = values - mean(values)
    return mean(deviations * deviations)
