"""Selects the metric by which variants are ranked, from those that their runs record."""

from collections.abc import Iterable, Sequence

from rasidnet.analysis.criterion import list_error_metrics
from rasidnet.analysis.variant_results import COST_METRICS, VariantResults
from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option

RATE = "rate"
COMPARISON_METRICS = (RATE, "error", "log_loss", "cost", *COST_METRICS, "parameters")


def _find_log_loss_metric(variants: Iterable[VariantResults]) -> str | None:
    """Return the test log loss, or else the validation log loss, if all started `variants` record it."""
    started = [results for results in variants if len(results.seeds)]
    names = ("test_log_loss", "validation_log_loss") if started else ()
    return next((name for name in names if all(name in results.metrics for results in started)), None)


def is_error_metric(metric: str) -> bool:
    """Return whether `metric` is an ARV or a log loss, as opposed to a rate, a cost or a size."""
    return metric.endswith(("_arv", "_log_loss"))


def select_cost_metric(variants: Iterable[VariantResults]) -> str:
    """Return the cost by which `variants` can be compared fairly.

    Evaluations count passes over the training rows, and omit other work, such as forming and solving the
    normal equations. That work differs between methods, so only CPU time compares them.
    """
    return "evaluations" if len({results.variant.method for results in variants}) == 1 else "cpu_seconds"


def get_common_error_metric(variants: Sequence[VariantResults]) -> str:
    """Return the test, validation or training ARV: the first of these that all `variants` record."""
    names = list_error_metrics(variants[0].job)
    return [name for name in names if all(name in results.metrics for results in variants)][-1]


def resolve_metric(variants: Sequence[VariantResults], by: str | None = None) -> str:
    """Return the metric that `by` selects; by default the success rate, or else the log loss or the ARV.

    Raises:
        InputError: `by` is unknown, or the runs do not record it.
    """
    has_goal = all(results.criterion.has_goal for results in variants)
    log_loss_metric = _find_log_loss_metric(variants)
    metric = (by or (RATE if has_goal else "log_loss" if log_loss_metric else "error")).replace("-", "_")
    if metric not in COMPARISON_METRICS:
        raise make_unknown_name_error("metric", metric, COMPARISON_METRICS)
    if metric == RATE and not has_goal:
        raise InputError(
            f"A job with no goal has no success rate. Add {format_option('test_goal')} or "
            f"{format_option('goal')}, or use {format_option('by', 'error')}."
        )
    if metric == "log_loss":
        if not log_loss_metric:
            raise InputError(
                "Only finished runs of a classifier with test or validation rows have a log loss. "
                f"Use {format_option('by', 'error')}."
            )
        return log_loss_metric
    if metric == "cost":
        return select_cost_metric(variants)
    return get_common_error_metric(variants) if metric == "error" else metric
