"""Prediction intervals: prediction ± multiplier(coverage) × scale(row).

scale² = noise² + (novelty × the target's standard deviation)². `noise` is a log-linear model of the absolute
held-out errors. `novelty` is 0 among the training rows and grows with the distance from them. The multiplier
is a conformal quantile of the held-out errors divided by their `noise`. `interval_fit` estimates all three.
"""

import math
from collections.abc import Sequence

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.inference.evaluator import Evaluator
from rasidnet.inference.graph import InferenceGraph
from rasidnet.inference.model_data import IntervalModel, TargetInterval
from rasidnet.tabular.encoding import Encoding
from rasidnet.tabular.table import Column

NOVELTY_GAIN = 0.5  # target standard deviations per unit of root-mean-square distance
_BLOCK_CELLS = 1_000_000
_MAX_COORDINATE = 1e100  # keeps squared distances finite


def build_noise_features(features: FloatArray, standardised_prediction: FloatArray) -> FloatArray:
    """Return the noise model's design matrix: tanh(v / 2) of each feature and the prediction, and squares."""
    bounded = np.tanh(0.5 * np.column_stack([features, standardised_prediction]))
    return np.hstack([bounded, bounded * bounded])


def compute_distances(points: FloatArray, centroids: FloatArray) -> FloatArray:
    """Return the Euclidean distances, of shape (points, centroids)."""
    squares = (points**2).sum(axis=1)[:, None] - 2.0 * points @ centroids.T + (centroids**2).sum(axis=1)
    distances: FloatArray = np.sqrt(np.maximum(squares, 0.0))
    return distances


def compute_multiplier(target: TargetInterval, coverage: float) -> float:
    """Interpolate the calibrated quantiles. Beyond the last, assume that the errors' tail is exponential."""
    tail = max(0.0, math.log((1.0 - target.coverages[-1]) / (1.0 - coverage)))
    mean_score = float(np.interp(1.0 - 1.0 / math.e, target.coverages, target.multipliers))
    return (
        float(np.interp(coverage, [0.0, *target.coverages], [0.0, *target.multipliers])) + tail * mean_score
    )


class IntervalEvaluator:
    """An `Evaluator` whose columns are the predictions, then the lower bounds, then the upper bounds."""

    def __init__(
        self,
        graph: InferenceGraph,
        evaluator: Evaluator,
        encoding: Encoding,
        intervals: IntervalModel,
        coverage: float,
    ) -> None:
        self.output_count = 3 * evaluator.output_count
        self._graph, self._evaluate, self._encoding, self._intervals = graph, evaluator, encoding, intervals
        self._multipliers = np.array([compute_multiplier(target, coverage) for target in intervals.targets])
        self._centroids = np.array(intervals.centroids)

    def __call__(
        self, x: FloatArray, column_indices: IntArray | None = None
    ) -> tuple[FloatArray, IntArray | None]:
        predictions, anomalies = self._evaluate(x, column_indices)
        indices = range(len(self._graph.inputs)) if column_indices is None else column_indices.tolist()
        half_widths = np.empty_like(predictions)
        block_size = math.ceil(_BLOCK_CELLS / max(self._centroids.shape))
        for start in range(0, len(x), block_size):
            rows = slice(start, start + block_size)
            half_widths[rows] = self._multipliers * self._compute_scales(x[rows], indices, predictions[rows])
        lower = np.maximum(predictions - half_widths, self._graph.lower_bounds)
        return np.hstack([predictions, lower, predictions + half_widths]), anomalies

    def _compute_scales(self, x: FloatArray, indices: Sequence[int], predictions: FloatArray) -> FloatArray:
        columns, has_unseen_category = [], np.zeros(len(x), bool)
        for item, index in zip(self._graph.inputs, indices, strict=True):
            values = x[:, index]
            if item.categories:
                has_unseen_category |= values < 0
                values = np.where(values < 0, np.nan, values)
            columns.append(Column(item.name, values, item.categories, item.lag))
        features = self._encoding.encode(columns)
        points = self._encoding.encode(columns, clip=False).clip(-_MAX_COORDINATE, _MAX_COORDINATE)
        cluster_distance = (compute_distances(points, self._centroids) - self._intervals.radii).min(axis=1)
        distance = (
            np.maximum(cluster_distance, np.linalg.norm(points - features, axis=1)) + has_unseen_category
        )
        novelty = NOVELTY_GAIN * distance / math.sqrt(len(self._encoding.inputs))
        scales = []
        for target, prediction in zip(self._intervals.targets, predictions.T, strict=True):
            design = build_noise_features(features, (prediction - target.center) / target.scale)
            log_noise = np.clip(design @ target.noise_weights + target.noise_bias, *target.noise_range)
            scales.append(target.scale * np.hypot(np.exp(log_noise), novelty))
        return np.column_stack(scales)
