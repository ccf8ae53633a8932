"""Detects gross outliers in the targets, from the residuals of fitted networks."""

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.hybrid.config import Config
from rasidnet.engine.outputs import sum_last_axis


def measure_tail(values: FloatArray, config: Config) -> tuple[FloatArray, FloatArray]:
    """Return the absolute deviations of `values` (rows, outputs) from their medians, and a high quantile.

    The scale is a high quantile, not the median, so that heteroscedastic or skewed noise is not trimmed.
    """
    deviations = np.abs(values - np.sort(values, axis=0)[len(values) // 2])
    return deviations, np.sort(deviations, axis=0)[int(config.outlier_quantile * (len(values) - 1))]


def find_outliers(
    residuals: FloatArray, is_excluded: NDArray[np.bool], min_deviations: FloatArray | float, config: Config
) -> NDArray[np.bool]:
    """Mark the rows to exclude, if gross outliers dominate the squared error of the rows not yet excluded.

    Args:
        residuals: Shape (rows, outputs).
        is_excluded: Marks the rows that the network did not train on.
        min_deviations: For each output, the deviation below which no row is an outlier.
        config: The constants.
    """
    deviations, scales = measure_tail(residuals, config)
    is_gross = deviations > np.maximum(config.outlier_ratio * scales, min_deviations)
    # Outliers that contribute less than half of the squared error raise the estimation error by less than √2.
    squares = np.square(deviations.T) * ~is_excluded
    is_dominant = sum_last_axis(squares * is_gross.T) > sum_last_axis(squares * ~is_gross.T)
    # Outliers inflate the scale by distorting the fit, so once they are evident the threshold is halved.
    is_outlier = deviations > np.maximum(config.outlier_ratio / 2 * scales, min_deviations)
    return (is_outlier & is_dominant).any(axis=1)
