"""Runs the stages of `hybrid` in order, blends their networks, and repeats that without gross outliers."""

from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.hybrid import blending, dense, growth_stages, rules
from rasidnet.engine.hybrid.config import STAGES, Model, Stage
from rasidnet.engine.hybrid.cross_validation import StageContext, StageResult, blend_sums
from rasidnet.engine.hybrid.dataset import Dataset, load_dataset
from rasidnet.engine.hybrid.outliers import find_outliers, measure_tail
from rasidnet.engine.hybrid.run import GoalReached, Run
from rasidnet.engine.kernels.compilation import start_precompilation
from rasidnet.engine.network import KIND_NAMES, LINEAR, SOFTMAX, Network
from rasidnet.engine.outputs import compute_outputs, sum_last_axis
from rasidnet.engine.streams import Stream


class _Solution(NamedTuple):
    network: Network
    held_out_indices: IntArray
    held_out_outputs: FloatArray
    sparse_residuals: FloatArray  # of the sparse stage on the held-out rows, none of which it trained on


def _run_stage(context: StageContext, stage: Stage, rng: Stream) -> StageResult | None:
    match stage.model:
        case Model.GOAL_SEARCH:
            growth_stages.search_for_goal(context, stage.growth, rng)
            return None
        case Model.LINEAR:
            return dense.cross_validate_linear(context, rng)
        case Model.SPARSE:
            return growth_stages.cross_validate_growth(context, stage.growth, rng)
        case Model.DENSE:
            return dense.cross_validate_dense(context, rng)
        case Model.RULES:
            return rules.cross_validate_rules(context, rng)
        case Model.FORMULA:
            return growth_stages.search_formula(context, stage.growth, rng)
        case Model.LINEAR_RULES:
            return rules.cross_validate_linear_rules(context, rng)


def _run_stages(run: Run, dataset: Dataset) -> _Solution:
    context = StageContext(run, dataset)
    for index, stage in enumerate(STAGES, 2):
        if result := _run_stage(context, stage, context.create_rng(index)):
            context.results[stage.model] = result
            loss = context.compute_loss(result)
            run.training.record_trace(
                "stage", stage=stage.name, held_out_loss=loss, size=result.parameter_count
            )
    blend, held_out = blending.select_blend(context), context.folds.held_out
    coefficients = {id(result): coefficient for coefficient, result in blend}
    run.training.record_trace(
        "blend", **{model.name.lower(): coefficients.get(id(r), 0.0) for model, r in context.results.items()}
    )
    values = held_out.apply_output_activation(blend_sums(blend))
    residuals = context.results.get(Model.SPARSE, context.constant).sums - held_out.y
    if held_out.center is not None and held_out.scale is not None:
        values, residuals = held_out.center + held_out.scale * values, held_out.scale * residuals
    return _Solution(blending.build_blended_network(context, blend), held_out.row_indices, values, residuals)


def _retrain_without_outliers(run: Run, dataset: Dataset, solution: _Solution) -> _Solution:
    """Train again while new outliers appear, if that lowers the absolute error over all rows."""
    if len(dataset) * (1.0 - run.config.outlier_quantile) < 1.0:
        return solution  # too few rows to estimate the quantile
    deviations, tail_scales = measure_tail(dataset.y, run.config)
    if (2 * np.count_nonzero(deviations, axis=0) < len(dataset)).any():
        return solution  # a target that is mostly one value, such as 0, has its signal in the other rows
    residuals = compute_outputs(solution.network, dataset.tiles) - dataset.y
    is_excluded = np.zeros(len(dataset), np.bool)
    for _ in range(run.config.outlier_rounds):
        is_outlier = find_outliers(residuals, is_excluded, 0.0, run.config)
        # A network can fit an isolated outlier, which then shows only when it is held out. The minimum
        # deviation, about one standard deviation of the target, spares rows that are merely hard to predict.
        indices, min_deviations = solution.held_out_indices, tail_scales / 2
        is_outlier[indices] |= find_outliers(
            solution.sparse_residuals, is_excluded[indices], min_deviations, run.config
        )
        if not (is_outlier & ~is_excluded).any():
            break
        is_outlier |= is_excluded
        trial = _run_stages(run, dataset.select_rows(~is_outlier).standardise_targets())
        trial_residuals = compute_outputs(trial.network, dataset.tiles) - dataset.y
        is_better = sum_last_axis(np.abs(trial_residuals).ravel()) < sum_last_axis(np.abs(residuals).ravel())
        run.training.record_trace("outliers", count=int(is_outlier.sum()), accepted=int(is_better))
        if not is_better:
            break
        solution, residuals, is_excluded = trial, trial_residuals, is_outlier
    return solution


def train_network(run: Run) -> Network:
    """Return the first network that reaches the job's goal, or else the blend of the stages."""
    task, settings = run.training.task, run.settings
    if task.goal is None:
        start_precompilation(f"{__package__}.precompilation")
    kind = SOFTMAX if task.class_count and settings.output == "sigmoid" else KIND_NAMES.index(settings.output)
    # Training on a validation row is allowed only if cross-validation predicts it, so never on a sample.
    row_count = task.train.row_count + (task.validation.row_count if task.validation else 0)
    dataset = load_dataset(task, kind, settings.refit and row_count <= settings.sample)
    try:
        solution = _run_stages(run, dataset)
        if settings.robust and kind == LINEAR and not task.class_count:
            solution = _retrain_without_outliers(run, dataset, solution)
    except GoalReached as reached:
        return reached.network
    run.training.record_held_out(solution.network, solution.held_out_indices, solution.held_out_outputs)
    return solution.network
