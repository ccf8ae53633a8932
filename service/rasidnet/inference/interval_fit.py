"""Estimates a model's prediction intervals from its errors on rows that did not train it.

`intervals` defines the quantities. Stored values are rounded, which keeps the model file short and hides the
last-bit differences between BLAS libraries.
"""

import math

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.inference.intervals import build_noise_features, compute_distances
from rasidnet.inference.model_data import IntervalModel, TargetInterval

_MAX_CLUSTER_COUNT = 32
_ROWS_PER_CLUSTER = 15
_MIN_CLUSTER_SIZE = 5  # so that no centroid in the model file is a single training row
_LLOYD_ITERATIONS = 8
_RADIUS_QUANTILE, _RADIUS_MARGIN = 0.95, 1.5
_MAX_NOISE_FEATURES = 200  # with more, the noise depends on the prediction alone
_RIDGE_PENALTIES = np.geomspace(0.3, 1e5, 12)
_ERROR_OFFSET = 0.5  # of the expected absolute error: limits the influence of errors near 0 on the logarithm
_NOISE_FIT_PASSES = 2  # the first expects the same error in every row; the second uses the first's estimates
# Cross-validation overstates the error of a model that is then trained on all rows. As in Efron's .632
# estimator, the model's own errors on those rows get a weight: the fraction of the rows that a fold lacks.
_OWN_ERROR_WEIGHT = 0.2  # for five folds
_MIN_ERROR = 1e-15  # in standard deviations of the target: keeps an exact fit's multipliers above 0
_STORED_COVERAGES = np.concatenate(
    [np.arange(5, 80, 5) / 100, np.arange(80, 100) / 100, [0.995, 0.998, 0.999]]
)


def _round_values(values: FloatArray | list[float]) -> tuple[float, ...]:
    return tuple(float(f"{value:.5g}") for value in values)


def _fit_clusters(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the centroids and radii of balls that cover nearly all `points`, found by k-means."""
    cluster_count = min(_MAX_CLUSTER_COUNT, math.ceil(len(points) / _ROWS_PER_CLUSTER))
    order = np.argsort(points[:, 0], kind="stable")
    centroids = points[order[(2 * np.arange(cluster_count) + 1) * len(points) // (2 * cluster_count)]]
    for _ in range(_LLOYD_ITERATIONS):
        membership = compute_distances(points, centroids).argmin(axis=1) == np.arange(len(centroids))[:, None]
        sizes = membership.sum(axis=1)
        is_kept = sizes >= min(_MIN_CLUSTER_SIZE, sizes.max())
        centroids = (membership[is_kept] @ points / sizes[is_kept, None]).round(3)
    distances = compute_distances(points, centroids)
    nearest = distances.argmin(axis=1)
    used = np.unique(nearest)
    radii = [_RADIUS_MARGIN * np.quantile(distances[nearest == k, k], _RADIUS_QUANTILE) for k in used]
    return centroids[used], np.array(radii)


def _fit_ridge(design: FloatArray, response: FloatArray) -> tuple[FloatArray, float, FloatArray]:
    """Return the weights, bias and leave-one-out predictions at the best leave-one-out penalty."""
    means, centred_response = design.mean(axis=0), response - response.mean()
    u, singular_values, vt = np.linalg.svd(design - means, full_matrices=False)
    projection = u.T @ centred_response
    shrinkage = singular_values**2 / (singular_values**2 + _RIDGE_PENALTIES[:, None])  # (penalties, rank)
    leverage = shrinkage @ (u * u).T + 1.0 / len(response)
    residuals = (centred_response - (shrinkage * projection) @ u.T) / np.maximum(1.0 - leverage, 1e-9)
    best = int(np.square(residuals).sum(axis=1).argmin())
    weights = vt.T @ (projection * singular_values / (singular_values**2 + _RIDGE_PENALTIES[best]))
    return weights, float(response.mean() - means @ weights), response - residuals[best]


def _compute_typical_error(errors: FloatArray) -> float:
    """Return the winsorised mean of absolute `errors`."""
    return float(np.minimum(errors, np.quantile(errors, 0.95)).mean())


def _fit_target(
    features: FloatArray,
    predicted: FloatArray,
    fitted: FloatArray,
    actual: FloatArray,
    weights: FloatArray,
    scale: float,
) -> TargetInterval:
    center, scale = _round_values([float(predicted.mean()), scale])
    errors = np.abs(predicted - actual) / scale + _MIN_ERROR
    design = build_noise_features(features, (predicted - center) / scale)
    is_used = np.tile([features.shape[1] <= _MAX_NOISE_FEATURES] * features.shape[1] + [True], 2)
    typical_error, noise_weights = _compute_typical_error(errors), np.zeros(design.shape[1])
    log_noise = np.zeros(len(errors))
    for _ in range(_NOISE_FIT_PASSES):
        noise = np.exp(log_noise)
        offsets = _ERROR_OFFSET * _compute_typical_error(errors / noise) * noise
        noise_weights[is_used], noise_bias, log_noise = _fit_ridge(
            design[:, is_used], np.log(errors + offsets)
        )
    noise_range = np.quantile(log_noise, [0.02, 0.98])
    own_error = _compute_typical_error(np.abs(fitted - actual) / scale)
    own_ratio = own_error / typical_error if own_error < typical_error else 1.0
    scores = (1.0 - _OWN_ERROR_WEIGHT * (1.0 - own_ratio)) * errors / np.exp(log_noise.clip(*noise_range))

    # A new row's score is below the i-th smallest of n with probability i / (n + 1).
    order = np.argsort(scores, kind="stable")
    levels = np.cumsum(weights[order]) / (weights.sum() + weights.mean())
    max_coverage = min(float(levels[-1]), 0.9999)
    # The margin keeps the coverages distinct after rounding.
    coverages = np.append(_STORED_COVERAGES[max_coverage - 1e-4 > _STORED_COVERAGES], max_coverage)
    low, high = _round_values(noise_range)
    return TargetInterval(
        center=center,
        scale=scale,
        noise_weights=tuple((noise_weights.round(4) + 0.0).tolist()),
        noise_bias=round(noise_bias, 4),
        noise_range=(low, high),
        coverages=_round_values(coverages),
        multipliers=_round_values(np.interp(coverages, levels, scores[order])),
    )


def fit_intervals(
    *,
    training_features: FloatArray,
    training_targets: FloatArray,
    features: FloatArray,
    predicted: FloatArray,
    fitted: FloatArray,
    actual: FloatArray,
    weights: FloatArray | None,
) -> IntervalModel:
    """Fit the intervals of a regression model.

    Args:
        training_features: Encoded training rows, of shape (rows, features).
        training_targets: Their targets, of shape (rows, targets).
        features: The encoded calibration rows, at least two.
        predicted: The calibration rows' predictions, made without training on them.
        fitted: The model's own predictions for them, which differ if it did train on them.
        actual: The calibration rows' targets.
        weights: The calibration rows' weights, or None.
    """
    centroids, radii = _fit_clusters(training_features)
    row_weights = np.ones(len(features)) if weights is None else weights
    targets = zip(predicted.T, fitted.T, actual.T, training_targets.std(axis=0), strict=True)
    return IntervalModel(
        rows=len(features),
        centroids=tuple(map(tuple, (centroids + 0.0).tolist())),
        radii=_round_values(radii.round(6)),
        targets=tuple(
            _fit_target(features, p, f, a, row_weights, float(scale) or 1.0) for p, f, a, scale in targets
        ),
    )
