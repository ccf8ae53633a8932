"""Metrics of predictions against known targets. Stored runs, exported models and reports all use these.

`weights` holds one positive weight per row, or is None for equal weights. Sums have a fixed order, so
the results have the same bits on every CPU.
"""

import math

import numpy as np

from rasidnet.engine import elementary
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.reductions import mean
from rasidnet.inference.model_data import ClassMetrics

MIN_PROBABILITY = 1e-15  # bounds one row's log loss at 34.5


def compute_mean(values: FloatArray, weights: FloatArray | None) -> float:
    return mean(values) if weights is None else mean(values * weights) / mean(weights)


def compute_mse(predicted: FloatArray | float, actual: FloatArray, weights: FloatArray | None) -> float:
    errors = predicted - actual
    return compute_mean(errors * errors, weights)


def compute_variance(values: FloatArray, weights: FloatArray | None) -> float:
    return (
        0.0 if values.min() == values.max() else compute_mse(compute_mean(values, weights), values, weights)
    )


def compute_class_frequencies(classes: IntArray, class_count: int, weights: FloatArray | None) -> FloatArray:
    """Return each class's fraction of the rows: the probabilities that the constant baseline predicts."""
    totals = np.bincount(classes, weights, class_count).astype(np.float64)
    return totals / math.fsum(totals)


def compute_log_loss(probabilities: FloatArray, classes: IntArray, weights: FloatArray | None) -> float:
    """Return the mean of −ln(the probability of the row's class). Class −1, unseen in training, has 0."""
    own = np.where(classes >= 0, probabilities[np.arange(len(classes)), classes], 0.0)
    if not np.isfinite(own).all():
        return math.nan
    return max(0.0, -compute_mean(elementary.log(np.maximum(own, MIN_PROBABILITY)), weights))


def _compute_binary_auc(scores: FloatArray, is_positive: FloatArray, weights: FloatArray) -> float:
    """Return the probability that a positive row has a higher score than a negative one; ties count half."""
    _, ranks = np.unique(scores, return_inverse=True)
    positive = np.bincount(ranks, weights * is_positive)
    negative = np.bincount(ranks, weights * (1.0 - is_positive))
    cumulative_negative = np.add.accumulate(negative)
    return compute_mean(cumulative_negative - 0.5 * negative, positive) / float(cumulative_negative[-1])


def compute_class_metrics(
    probabilities: FloatArray, classes: IntArray, weights: FloatArray | None
) -> ClassMetrics:
    """Score (rows, classes) `probabilities` against each row's class index.

    Balanced accuracy and the one-against-rest AUC are means over the classes that occur in `classes`.
    """
    row_weights = np.ones(len(classes)) if weights is None else weights
    is_correct = (probabilities.argmax(axis=1) == classes).astype(np.float64)
    present = np.unique(classes).tolist()
    recalls = [compute_mean(is_correct[classes == k], row_weights[classes == k]) for k in present]
    aucs = [
        _compute_binary_auc(probabilities[:, k], (classes == k).astype(np.float64), row_weights)
        for k in present[len(present) == probabilities.shape[1] == 2 :]  # two classes have the same AUC
        if k >= 0 and len(present) > 1
    ]
    return ClassMetrics(
        log_loss=compute_log_loss(probabilities, classes, weights),
        auc=math.fsum(aucs) / len(aucs) if aucs else None,
        accuracy=compute_mean(is_correct, weights),
        balanced_accuracy=math.fsum(recalls) / len(recalls),
    )


def compute_baseline_metrics(
    frequencies: FloatArray, classes: IntArray, weights: FloatArray | None
) -> ClassMetrics:
    """Score the constant model that predicts the class `frequencies` for every row."""
    return compute_class_metrics(
        np.broadcast_to(frequencies, (len(classes), len(frequencies))), classes, weights
    )
