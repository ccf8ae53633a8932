"""Special handling of a non-negative, skewed target such as a price.

Its predictions get a lower bound. If its errors grow with its value, a second network is trained on its
logarithm, and held-out rows decide between the two. Neither applies to a law, or to a target that the first
network fits exactly.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rasidnet.engine import elementary
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.task import HeldOutPredictions, TrainingResult
from rasidnet.execution.preprocessing import PreprocessedData
from rasidnet.inference.decoding import decode_outputs
from rasidnet.inference.metrics import compute_mean
from rasidnet.tabular.encoding import Encoding
from rasidnet.tabular.splits import Split
from rasidnet.tabular.table import Table

_EXACT_ARV = 1e-12
# Of the least target value: both the lower bound, and an RMSE too small to make a prediction negative.
_MINIMUM_FRACTION = 0.01
_MIN_HELD_OUT_ROWS = 30
_MIN_ERROR_GROWTH = 3.0  # the median error in the top third of the predictions, over that in the bottom third


class FittedRun(NamedTuple):
    """A training result, and the encoding that decodes its outputs."""

    result: TrainingResult
    encoding: Encoding


def bound_targets(data: PreprocessedData, run: FittedRun) -> FittedRun:
    """Give each skewed target that is not fitted exactly a minimum just above 0, or 0 if it has zeros."""
    if not data.skewed_target_minima or run.result.network.is_law or not run.result.train_arv > _EXACT_ARV:
        return run
    targets = list(run.encoding.targets)
    for index, min_value in data.skewed_target_minima.items():
        minimum = _MINIMUM_FRACTION * min_value
        if math.sqrt(run.result.train_arv * data.train_scorer.variances[index]) > minimum:
            targets[index] = replace(targets[index], minimum=minimum)
    return run._replace(encoding=replace(run.encoding, targets=tuple(targets)))


def should_try_logarithm(data: PreprocessedData, run: FittedRun) -> bool:
    """Return whether the errors of `run`, after `bound_targets`, look proportional to its only target.

    A goal refers to the target's own ARV, and a time series feeds its target back, so both rule it out.
    """
    held_out, targets = run.result.held_out, run.encoding.targets
    if len(targets) > 1 or not targets[0].minimum or data.task.goal is not None or data.split.train.lags:
        return False
    if held_out is None or len(held_out.row_indices) < _MIN_HELD_OUT_ROWS:
        return False
    predicted = decode_outputs(held_out.outputs, targets)[:, 0]
    errors = np.abs(predicted - data.actual[held_out.row_indices, 0])[np.argsort(predicted, kind="stable")]
    bottom, _, top = np.array_split(errors, 3)
    return bool(np.median(top) > _MIN_ERROR_GROWTH * np.median(bottom))


def take_logarithm(split: Split) -> Split:
    """Return the training and validation rows with the logarithm of their target."""

    def transform_table(table: Table) -> Table:
        (target,) = table.targets
        return replace(table, targets=(replace(target, values=elementary.log(target.values)),))

    return Split(transform_table(split.train), split.validation and transform_table(split.validation), None)


def _compute_loss(data: PreprocessedData, run: FittedRun, held_out: HeldOutPredictions) -> float:
    """Return MSE × mean absolute error × gamma deviance, which weighs large and small values alike."""
    predicted = decode_outputs(held_out.outputs, run.encoding.targets)[:, 0]
    actual, weights = _get_targets_and_weights(data, held_out)
    errors, ratios = np.abs(predicted - actual) / data.encoding.targets[0].scale, actual / predicted
    losses = errors * errors, errors, ratios - 1.0 - elementary.log(ratios)
    return math.prod(compute_mean(loss, weights) for loss in losses)


def _get_targets_and_weights(
    data: PreprocessedData, held_out: HeldOutPredictions
) -> tuple[FloatArray, FloatArray | None]:
    rows = held_out.row_indices
    return data.actual[rows, 0], None if data.weights is None else data.weights[rows]


def _select_shared_rows(held_out: HeldOutPredictions, other: HeldOutPredictions) -> HeldOutPredictions:
    is_shared = np.isin(held_out.row_indices, other.row_indices)
    return HeldOutPredictions(held_out.row_indices[is_shared], held_out.outputs[is_shared])


def _exponentiate_run(data: PreprocessedData, run: FittedRun, held_out: HeldOutPredictions) -> FittedRun:
    """Decode a run on the logarithm to the target's units, and restate its ARVs in them."""
    target = replace(run.encoding.targets[0], link="exp")
    # exp(the mean logarithm) is below the mean. A constant factor restores the held-out rows' mean.
    (actual, weights), predicted = (
        _get_targets_and_weights(data, held_out),
        decode_outputs(held_out.outputs, [target])[:, 0],
    )
    factor = compute_mean(actual, weights) / compute_mean(predicted, weights)
    target = replace(target, center=target.center + float(elementary.log(np.array([factor]))[0]))
    encoding, train = replace(run.encoding, targets=(target,)), data.train_scorer
    train_arv, _ = train.compute_errors(train.predict_values(run.result.network, encoding))
    validation_arv = None
    if validation := data.validation_scorer:
        outputs = held_out.outputs[-len(validation.actual) :]
        validation_arv, _ = validation.compute_errors(decode_outputs(outputs, [target]))
    return FittedRun(replace(run.result, train_arv=train_arv, validation_arv=validation_arv), encoding)


def select_better_run(data: PreprocessedData, direct: FittedRun, logarithmic: FittedRun) -> FittedRun:
    """Return the run with the lower held-out loss, charged with the cost of both.

    The history is that of `direct`, whose ARVs are in the target's units; its last point is the result.
    """
    best, first, second = direct, direct.result, logarithmic.result
    if (
        first.held_out
        and second.held_out
        and np.isin(first.held_out.row_indices, second.held_out.row_indices).any()
    ):
        candidate = _exponentiate_run(data, logarithmic, second.held_out)
        candidate_loss = _compute_loss(data, candidate, _select_shared_rows(second.held_out, first.held_out))
        if candidate_loss < _compute_loss(data, direct, _select_shared_rows(first.held_out, second.held_out)):
            best = candidate
    history = first.history.copy()
    for name in "iteration", "evaluations", "cpu_seconds":
        history[name][-1] += second.history[name][-1]
    history["arv"][-1], history["parameters"][-1] = best.result.train_arv, best.result.network.parameters
    result = replace(
        best.result,
        iterations=first.iterations + second.iterations,
        evaluations=first.evaluations + second.evaluations,
        history=history,
    )
    return FittedRun(result, best.encoding)
