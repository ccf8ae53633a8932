"""The cross-validated error of a job with folds."""

import math
from dataclasses import dataclass

import numpy as np

from rasidnet.analysis.variant_results import VariantResults
from rasidnet.engine.arrays import FloatArray, IntArray

_CLASS_METRICS = ("test_log_loss", "test_auc", "test_accuracy", "test_balanced_accuracy")


@dataclass(frozen=True, kw_only=True)
class CrossValidatedError:
    """One test metric over the folds. A fold's value is the mean over the seeds that test on it."""

    mean: float
    standard_error: float  # the folds' standard deviation / √K
    folds: list[float]


def summarise_folds(values: FloatArray, folds: IntArray) -> CrossValidatedError:
    """Return the mean over folds and its standard error. `values` and `folds` have one entry per run."""
    fold_means = np.bincount(folds, values) / np.bincount(folds)
    is_finite = np.isfinite(fold_means).all()
    return CrossValidatedError(
        mean=float(fold_means.mean()),
        standard_error=float(fold_means.std(ddof=1)) / math.sqrt(len(fold_means)) if is_finite else math.inf,
        folds=fold_means.tolist(),
    )


def compute_cross_validation(results: VariantResults) -> dict[str, CrossValidatedError] | None:
    """Return the errors of a complete variant by metric, or None unless every fold has a run."""
    fold_count = results.job.protocol.get("folds")
    if not fold_count or results.test_mse is None or len(results.seeds) < fold_count:
        return None
    if "test_accuracy" in results.metrics:
        metrics = {name: results.metrics[name] for name in _CLASS_METRICS if name in results.metrics}
    else:
        metrics = {"test_rmse": np.sqrt(np.where(np.isnan(results.test_mse), np.inf, results.test_mse))}
    metrics["test_arv"] = results.metrics["test_arv"]
    return {name: summarise_folds(values, results.seeds % fold_count) for name, values in metrics.items()}
