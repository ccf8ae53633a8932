"""Diagnostics of a model on labelled rows: probability calibration and input importance."""

import math
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.inference import metrics
from rasidnet.inference.predictive_model import PredictiveModel
from rasidnet.inference.streaming import build_input_matrix
from rasidnet.tabular.table import Table, recode_categories

_MAX_BIN_COUNT, _MIN_BIN_COUNT, _ROWS_PER_BIN = 10, 3, 20
_MAX_SHUFFLE_COUNT, _MIN_ROW_COUNT = 10, 100
_MAX_MULTIPLICATIONS = 2_000_000_000  # in all evaluations for one model's importances: about a second


class CalibrationBins(NamedTuple):
    """Rows grouped by predicted probability. Each array has one entry per bin."""

    predicted: FloatArray  # the mean predicted probability
    observed: FloatArray  # the fraction of the rows in which the event occurred
    row_counts: FloatArray  # the effective number of rows, if they are weighted


class InputImportance(NamedTuple):
    name: str
    increase: float  # of the loss, when the input's values are shuffled among the rows
    deviation: float  # the standard deviation of `increase` over the shuffles


def _get_class_indices(model: PredictiveModel, table: Table) -> IntArray:
    return recode_categories(table.targets[0], model.classes or ()).astype(np.int64)


def compute_calibration_bins(model: PredictiveModel, table: Table) -> CalibrationBins:
    """Bin the rows of `table` by quantiles of a probability.

    With two classes it is the second's probability, and with more it is that of the predicted class.
    """
    scores, _ = model.predictor.evaluate(build_input_matrix(model.graph, table.inputs))
    probabilities = model.compute_probabilities(np.nan_to_num(scores))
    events = np.ones(len(table), np.int64) if scores.shape[1] == 2 else probabilities.argmax(axis=1)
    predicted = probabilities[np.arange(len(table)), events]
    bin_count = min(_MAX_BIN_COUNT, max(_MIN_BIN_COUNT, len(table) // _ROWS_PER_BIN))
    edges = np.quantile(predicted, np.arange(1, bin_count) / bin_count)
    bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    weights = table.weights.values if table.weights else np.ones(len(table))
    totals = np.bincount(bins, weights)
    return CalibrationBins(
        np.bincount(bins, weights * predicted) / totals,
        np.bincount(bins, weights * (_get_class_indices(model, table) == events)) / totals,
        totals**2 / np.bincount(bins, weights**2),
    )


@np.errstate(all="ignore")
def compute_input_importances(model: PredictiveModel, table: Table) -> list[InputImportance]:
    """Return the permutation importance of each input on `table`, the largest first.

    The loss is the log loss for classes, and otherwise the ARV.
    """
    graph = model.graph
    used_inputs = sorted({feature.input for feature in graph.features})
    cost_per_row = max(1, len(used_inputs)) * (graph.network.parameters + 10 * len(graph.inputs))
    row_budget = max(_MIN_ROW_COUNT, _MAX_MULTIPLICATIONS // cost_per_row)
    table = table.take(np.arange(0, len(table), math.ceil(len(table) / row_budget)))
    shuffle_count = min(_MAX_SHUFFLE_COUNT, max(1, row_budget // len(table)))
    x, weights = build_input_matrix(graph, table.inputs), table.weight_values
    classes = _get_class_indices(model, table) if model.classes else np.empty(0, np.int64)
    variances = [metrics.compute_variance(target.values, weights) or 1.0 for target in table.targets]

    def compute_loss() -> float:
        outputs, _ = model.predictor.evaluate(x)
        if model.classes:
            return metrics.compute_log_loss(model.compute_probabilities(outputs), classes, weights)
        pairs = zip(outputs.T, table.targets, strict=True)
        return float(
            np.mean(np.divide([metrics.compute_mse(p, t.values, weights) for p, t in pairs], variances))
        )

    rng, loss = np.random.default_rng(0), compute_loss()
    increases = np.zeros((len(graph.inputs), shuffle_count))
    for index in used_inputs:
        original = x[:, index].copy()
        for shuffle in range(shuffle_count):
            x[:, index] = rng.permutation(original)
            increases[index, shuffle] = compute_loss() - loss
        x[:, index] = original
    importances = [
        InputImportance(item.label, float(values.mean()), float(values.std()))
        for item, values in zip(graph.inputs, increases, strict=True)
    ]
    return sorted(importances, key=lambda importance: -importance.increase)
