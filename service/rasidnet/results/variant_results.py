"""Loads the finished runs of a job as arrays, and applies a success criterion to them.

A success costs what its run had spent at the first history point that meets the criterion. Only the final
network has a test error, so under a test goal that point is the end of the run.
"""

from collections.abc import Sequence

import numpy as np

from rasidnet.analysis.criterion import SuccessCriterion, list_error_metrics
from rasidnet.analysis.variant_results import COST_METRICS, VariantResults
from rasidnet.goal import is_goal_reached
from rasidnet.results.column_cache import load_run_columns
from rasidnet.results.histories import HistoryBatch, read_histories
from rasidnet.results.run_columns import OPTIONAL_METRICS, RunColumns
from rasidnet.store import runs
from rasidnet.store.database import Database
from rasidnet.store.records import Job, RunCounts, Variant


def _apply_criterion(
    job: Job, variant: Variant, counts: RunCounts, criterion: SuccessCriterion, columns: RunColumns
) -> VariantResults:
    """Apply the limits that need no history. The result takes ownership of the arrays of `columns`."""
    arrays = columns.arrays
    diverged_values = dict.fromkeys(list_error_metrics(job), np.inf)
    diverged_values |= {
        name: value for name, value in OPTIONAL_METRICS.items() if not np.isnan(arrays[name]).all()
    }
    for name, value in diverged_values.items():
        np.copyto(arrays[name], value, where=np.isnan(arrays[name]))
    metrics = {name: arrays[name] for name in (*diverged_values, "parameters")}

    has_own_goal = criterion.goal is not None and criterion.goal == job.goal
    success = arrays["is_goal_outcome"] if has_own_goal else np.ones(len(arrays["seed"]), bool)
    if criterion.test_goal is not None:
        success &= is_goal_reached(metrics["test_arv"], criterion.test_goal)
    if criterion.test_goal_mse is not None:
        success &= is_goal_reached(arrays["test_mse"], criterion.test_goal_mse)
    if criterion.max_parameters is not None:
        success &= metrics["parameters"] <= criterion.max_parameters
    if has_own_goal and criterion.test_goal is None:
        for name in COST_METRICS:
            goal_costs = arrays[f"goal_{name}"]
            np.copyto(arrays[name], goal_costs, where=success & ~np.isnan(goal_costs))
    return VariantResults(
        job=job,
        variant=variant,
        counts=counts,
        criterion=criterion,
        seeds=arrays["seed"],
        outcome_counts=columns.outcome_counts,
        architecture_counts=columns.architecture_counts,
        metrics=metrics,
        test_mse=arrays["test_mse"],
        costs={name: arrays[name] for name in COST_METRICS},
        success=success,
    )


def _apply_criterion_to_histories(results: VariantResults, batch: HistoryBatch) -> None:
    """Update `results` as if training had stopped at the first history point that meets the criterion."""
    criterion = results.criterion
    meets_criterion = is_goal_reached(batch.points["arv"], criterion.goal)
    if criterion.max_parameters is not None and criterion.test_goal is None:
        meets_criterion &= batch.points["parameters"] <= criterion.max_parameters
    run_indices = np.searchsorted(results.seeds, batch.seeds)
    # A run that finished after `results` was read is ignored.
    is_loaded = results.seeds.take(run_indices, mode="clip") == batch.seeds
    run_indices, point_indices = run_indices[is_loaded], batch.find_first_indices(meets_criterion)[is_loaded]
    reached = point_indices < len(batch.points)
    if criterion.test_goal is not None:
        results.success[run_indices] &= reached
        return
    if criterion.goal == results.job.goal:  # the engine decided success, on the final network
        reached &= results.success[run_indices]
    else:
        results.success[run_indices] = reached
    for name in COST_METRICS:
        results.costs[name][run_indices[reached]] = batch.points[name][point_indices[reached]]


def _load_job_results(db: Database, job: Job, criterion: SuccessCriterion) -> list[VariantResults]:
    counts = runs.count_runs_by_variant(db, job.id)
    columns = load_run_columns(db, job, counts)
    counts = runs.count_runs_by_variant(db, job.id)  # a stopping rule may have added runs in the meantime
    results_by_id = {
        variant.id: _apply_criterion(job, variant, counts[variant.id], criterion, columns[variant.id])
        for variant in job.variants
    }
    if criterion.goal is not None and (criterion.goal != job.goal or criterion.max_parameters is not None):
        started = [results.variant for results in results_by_id.values() if len(results.seeds)]
        for variant_id, batch in read_histories(
            db, started, job.seed_range[: max(1, *(count.total for count in counts.values()))]
        ):
            _apply_criterion_to_histories(results_by_id[variant_id], batch)
    return list(results_by_id.values())


def load_variant_results(
    db: Database, jobs: Sequence[Job], criterion: SuccessCriterion | None = None
) -> list[VariantResults]:
    """Return the results of every variant of `jobs`, under `criterion` or else each job's own goal.

    Raises:
        InputError: `criterion` does not apply to one of the jobs.
    """
    criterion = criterion or SuccessCriterion()
    return [results for job in jobs for results in _load_job_results(db, job, criterion.resolve_for_job(job))]
