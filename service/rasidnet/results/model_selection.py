"""Builds a model from trained runs, with its provenance, test metrics and prediction intervals."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import RasidnetError
from rasidnet.export.model import Model
from rasidnet.inference import metrics
from rasidnet.inference.model_data import HeldOutMetrics, Provenance, RunProvenance, TargetMetrics
from rasidnet.inference.streaming import build_input_matrix
from rasidnet.results.interval_calibration import calibrate_intervals
from rasidnet.results.trained_run import TrainedRun
from rasidnet.tabular.splits import find_unseen_test_rows
from rasidnet.tabular.table import Column, Table, recode_categories
from rasidnet.text_formatting import format_count

_MAX_OUTPUT = 1e150  # a larger error would overflow when squared
_SELECTION_LABELS = {
    "validation_log_loss": "validation log loss",
    "validation_arv": "validation error",
    "train_log_loss": "training log loss",
    "train_arv": "training error",
}


def _compute_target_metrics(
    column: Column, predicted: FloatArray, weights: FloatArray | None
) -> TargetMetrics:
    mse = metrics.compute_mse(predicted, column.values, weights)
    variance = metrics.compute_variance(column.values, weights)
    worst_error = float(np.abs(predicted - column.values).max())
    arv = mse / variance if variance else None
    return TargetMetrics(name=column.name, rmse=math.sqrt(mse), worst_error=worst_error, arv=arv)


def _compute_test_metrics(model: Model, train: Table, test: Table) -> HeldOutMetrics:
    outputs, _ = model.predictor.evaluate(build_input_matrix(model.graph, test.inputs))
    if not np.abs(outputs).max() < _MAX_OUTPUT:
        return HeldOutMetrics(note="the network overflows on the test rows")
    weights = test.weight_values
    if not model.classes:
        pairs = zip(test.targets, outputs.T, strict=True)
        return HeldOutMetrics(
            rows=len(test), targets=tuple(_compute_target_metrics(*pair, weights) for pair in pairs)
        )
    train_classes, test_classes = (
        recode_categories(table.targets[0], model.classes).astype(np.int64) for table in (train, test)
    )
    frequencies = metrics.compute_class_frequencies(train_classes, len(model.classes), train.weight_values)
    return HeldOutMetrics(
        rows=len(test),
        baseline=metrics.compute_baseline_metrics(frequencies, test_classes, weights),
        **vars(metrics.compute_class_metrics(model.compute_probabilities(outputs), test_classes, weights)),
    )


def _evaluate_on_test_set(model: Model, best: TrainedRun) -> HeldOutMetrics:
    if best.is_selected_by_error and best.job.protocol["resplit"]:
        return HeldOutMetrics(
            note="with resplit or folds, each run's test rows train or select the other runs"
        )
    split = best.get_split(best.run.seed)
    rows = find_unseen_test_rows(split)
    if split.test is None or not len(rows):
        return HeldOutMetrics(
            note="every test row is also a training row" if split.test else "there are no test rows"
        )
    duplicate_count = len(split.test) - len(rows)
    held_out = _compute_test_metrics(model, split.train, split.test.take(rows))
    duplicate_note = (
        f"excluding {format_count(duplicate_count, 'test row')} that the training table also has"
        if duplicate_count
        else None
    )
    return replace(held_out, note=held_out.note or duplicate_note)


def _build_run_provenance(trained_run: TrainedRun) -> RunProvenance:
    run = trained_run.run
    if run.train_arv is None:
        raise RasidnetError(f"Seed {run.seed} of {run.variant} diverged, so it has no model. Choose another.")
    return RunProvenance(
        variant=run.variant,
        method=trained_run.variant.method,
        settings=trained_run.variant.settings,
        seed=run.seed,
        fingerprint=str(run.fingerprint),
        train_arv=run.train_arv,
        validation_arv=run.validation_arv,
    )


def build_model(trained_runs: Sequence[TrainedRun]) -> Model:
    """Return the mean of `trained_runs`, which are runs of one job, sorted best first."""
    best, job = trained_runs[0], trained_runs[0].job
    provenance = Provenance(
        job=job.id if job.created_at else None,
        problem=job.problem,
        data_hash=job.dataset,
        test_data_hash=job.test_dataset,
        goal=job.goal,
        protocol=job.protocol,
        release=job.release,
        engine_version=job.engine_version,
        plugins=job.plugins,
        chosen_by=_SELECTION_LABELS[best.run.selection_metric] if best.is_selected_by_error else "seed",
        runs=tuple(map(_build_run_provenance, trained_runs)),
        held_out=HeldOutMetrics(),
    )
    model = Model([trained_run.member for trained_run in trained_runs], provenance)
    model.provenance = replace(provenance, held_out=_evaluate_on_test_set(model, best))
    model.intervals = calibrate_intervals(model, trained_runs)
    return model
