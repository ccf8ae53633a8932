"""Platt scaling: turns the class scores of a network trained on ARV into logits.

The logit of class k is gain × score_k + bias_k. The gain and the biases minimise the cross-entropy by
Newton's method. BLAS and libm are avoided, so that the result has the same bits on every CPU.
"""

import math

import numpy as np

from rasidnet.engine import elementary
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.inference.decoding import compute_probabilities

_MAX_CELLS = 2_000_000  # rows × classes², the work of one iteration
_MIN_ROWS_PER_CLASS = 5
_MAX_ITERATIONS = 30
_MIN_STEP_LENGTH = 1e-4
_TOLERANCE = 1e-6  # on the decrease of the loss per row
# Precisions of Gaussian priors. The biases' prior is centred on the training rows' log frequencies, which
# matters for a class that is rare among the calibration rows.
_GAIN_PRECISION, _BIAS_PRECISION = 0.1, 0.5


def _sum_rows(values: FloatArray) -> FloatArray:
    total: FloatArray = np.add.accumulate(values)[-1]
    return total


def _solve_positive_definite(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    """Solve by Gauss-Jordan elimination, which needs no pivoting for a positive definite `matrix`."""
    augmented = np.column_stack([matrix, vector])
    for k in range(len(vector)):
        pivot_row = augmented[k] / augmented[k, k]
        augmented -= augmented[:, k : k + 1] * pivot_row
        augmented[k] = pivot_row
    return augmented[:, -1]


def _smooth_labels(classes: IntArray, class_count: int) -> FloatArray:
    """Return Platt's targets: a row of a class with n rows gives 1 / (n + 2) to the other classes."""
    leak = 1.0 / (np.bincount(classes)[classes, None] + 2.0)
    return np.where(classes[:, None] == np.arange(class_count), 1.0 - leak, leak / (class_count - 1))


def fit_platt_scaling(
    scores: FloatArray, classes: IntArray, weights: FloatArray | None, frequencies: FloatArray
) -> tuple[float, FloatArray]:
    """Fit the calibration.

    Args:
        scores: Finite class scores, of shape (rows, classes).
        classes: Each row's class index.
        weights: Each row's weight, or None.
        frequencies: Each class's fraction of the training rows.

    Returns:
        The gain, and one bias per class.
    """
    class_count = scores.shape[1]
    max_row_count = max(_MAX_CELLS // class_count**2, _MIN_ROWS_PER_CLASS * class_count)
    rows = np.argsort(classes, kind="stable")[:: math.ceil(len(classes) / max_row_count)]
    row_weights = (np.ones(len(rows)) if weights is None else weights[rows])[:, None]
    row_weights = row_weights * (len(rows) / _sum_rows(row_weights))
    means = _sum_rows(scores[rows]) / len(rows)
    centred, labels = scores[rows] - means, _smooth_labels(classes[rows], class_count)
    scale = math.sqrt(math.fsum(_sum_rows(centred * centred)) / centred.size) or 1.0
    centred /= scale  # the prior on the gain then holds for scores of any magnitude
    prior_mean = np.concatenate([[0.0], elementary.log(np.maximum(frequencies, 1e-9))])
    precision = np.array([_GAIN_PRECISION] + [_BIAS_PRECISION] * class_count)

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        probabilities = compute_probabilities(parameters[0] * centred + parameters[1:], "softmax")
        cross_entropy = -_sum_rows(row_weights * labels * elementary.log(np.maximum(probabilities, 1e-300)))
        offset = parameters - prior_mean
        return math.fsum(cross_entropy) + 0.5 * math.fsum(precision * offset * offset), probabilities

    parameters = prior_mean
    loss, p = compute_loss(parameters)
    for _ in range(_MAX_ITERATIONS):
        residuals, weighted = row_weights * (p - labels), row_weights * p
        deviations = centred - _sum_rows((p * centred).T)[:, None]  # from each row's expected score
        gradient = np.concatenate([[math.fsum(_sum_rows(residuals * centred))], _sum_rows(residuals)])
        hessian = np.empty((class_count + 1, class_count + 1))
        hessian[0, 0] = math.fsum(_sum_rows(weighted * deviations * deviations))
        hessian[0, 1:] = hessian[1:, 0] = _sum_rows(weighted * deviations)
        hessian[1:, 1:] = np.diag(_sum_rows(weighted)) - [_sum_rows(weighted * c[:, None]) for c in p.T]
        gradient += precision * (parameters - prior_mean)
        step, length = _solve_positive_definite(hessian + np.diag(precision), gradient), 1.0
        while (
            not (trial := compute_loss(parameters - length * step))[0] <= loss and length > _MIN_STEP_LENGTH
        ):
            length *= 0.5
        decrease = loss - trial[0]
        if decrease >= 0:
            parameters, (loss, p) = parameters - length * step, trial
        if not decrease > _TOLERANCE * len(rows):
            break
    gain = float(parameters[0]) / scale
    return gain, parameters[1:] - gain * means
