"""Collects the held-out predictions that calibrate a model's prediction intervals."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.inference.held_out_predictions import MAX_ROW_COUNT, RowPredictions, unpack_row_predictions
from rasidnet.inference.interval_fit import fit_intervals
from rasidnet.inference.model_data import IntervalModel
from rasidnet.inference.predictive_model import PredictiveModel
from rasidnet.inference.streaming import build_input_matrix
from rasidnet.results.trained_run import TrainedRun
from rasidnet.tabular.splits import Split
from rasidnet.tabular.table import Table

_MIN_ROW_COUNT = 5
_MAX_ERROR = 1e100  # a larger one would overflow when squared
_FIRST_ENGINE_VERSION = 2  # before it, a run did not record whether it had trained on the validation rows


def _join_rows(split: Split) -> Table:
    """Return the training rows followed by the validation rows."""
    if split.validation is None:
        return split.train
    validation_values = (column.values for column in split.validation.columns)
    return split.train.map_columns(lambda c: replace(c, values=np.append(c.values, next(validation_values))))


def _predict_held_out_rows(model: PredictiveModel, run: TrainedRun, split: Split) -> RowPredictions | None:
    if run.held_out_predictions is not None:
        return unpack_row_predictions(run.held_out_predictions, len(model.targets))
    if split.validation is None:
        return None
    rows = np.arange(0, len(split.validation), math.ceil(len(split.validation) / MAX_ROW_COUNT))
    member = PredictiveModel([run.member], model.provenance) if len(model.members) > 1 else model
    values, _ = member.predictor.evaluate(
        build_input_matrix(member.graph, split.validation.take(rows).inputs)
    )
    return RowPredictions(rows + len(split.train), values)


def _average_predictions(predictions: Sequence[RowPredictions]) -> RowPredictions:
    """Average, for each row, the members that held it out."""
    rows, inverse = np.unique(np.concatenate([p.row_indices for p in predictions]), return_inverse=True)
    columns = np.concatenate([p.values for p in predictions]).T
    return RowPredictions(rows, np.array([np.bincount(inverse, c) / np.bincount(inverse) for c in columns]).T)


def _stack_targets(table: Table) -> FloatArray:
    return np.column_stack([column.values for column in table.targets])


def calibrate_intervals(model: PredictiveModel, runs: Sequence[TrainedRun]) -> IntervalModel | None:
    """Return the intervals of `model`, the mean of `runs`, or None if too few rows were held out."""
    best = runs[0]
    if model.classes or best.job.engine_version < _FIRST_ENGINE_VERSION:
        return None
    split = best.get_split(best.run.seed)
    # With resplit, only the runs of one seed share their rows. Fewer members give wider intervals.
    shared = [run for run in runs if run.run.seed == best.run.seed or not best.job.protocol["resplit"]]
    predictions = [p for run in shared if (p := _predict_held_out_rows(model, run, split))]
    if not predictions:
        return None
    rows, predicted = _average_predictions(predictions)
    is_usable = (np.abs(predicted) < _MAX_ERROR).all(axis=1)
    if is_usable.sum() < _MIN_ROW_COUNT:
        return None
    table, encoding = _join_rows(split), model.members[0].encoding
    calibration = table.take(rows[is_usable])
    training = table.take(np.arange(0, len(table), math.ceil(len(table) / MAX_ROW_COUNT)))
    return fit_intervals(
        training_features=encoding.encode(training.inputs),
        training_targets=_stack_targets(training),
        features=encoding.encode(calibration.inputs),
        predicted=predicted[is_usable],
        fitted=model.predictor.evaluate(build_input_matrix(model.graph, calibration.inputs))[0],
        actual=_stack_targets(calibration),
        weights=calibration.weight_values,
    )
