"""Labels and short phrases for statistical records."""

import math

from rasidnet.analysis.bootstrap import Estimate
from rasidnet.analysis.criterion import SuccessCriterion
from rasidnet.analysis.cross_problem import PerformanceProfile
from rasidnet.text_formatting import (
    MISSING,
    format_interval,
    format_number,
    format_percent,
    format_percent_interval,
)

# `stats` lists metrics in this order.
METRIC_LABELS = {
    "train_arv": "training ARV",
    "validation_arv": "validation ARV",
    "test_arv": "test ARV",
    "train_log_loss": "training log loss",
    "validation_log_loss": "validation log loss",
    "test_log_loss": "test log loss",
    "test_auc": "test AUC",
    "test_accuracy": "test accuracy",
    "test_balanced_accuracy": "test balanced accuracy",
    "parameters": "parameters",
    "evaluations": "evaluations",
    "cpu_seconds": "CPU seconds",
}


def format_criterion(criterion: SuccessCriterion) -> str:
    """Format the limits of `criterion` as `training ARV ≤ 0.01 and at most 40 parameters`."""
    limits = [f"training ARV ≤ {criterion.goal:.4g}"] if criterion.goal else []
    limits += [f"test ARV ≤ {criterion.test_goal:.4g}"] if criterion.test_goal else []
    limits += [f"test MSE ≤ {criterion.test_goal_mse:.4g}"] if criterion.test_goal_mse else []
    limits += [f"at most {criterion.max_parameters:,} parameters"] if criterion.max_parameters else []
    return " and ".join(limits) or "no goal"


def format_estimate(estimate: Estimate | None) -> str:
    """Format `estimate` as `1.2 (0.9–1.5)`."""
    if estimate is None or math.isnan(estimate.value):
        return MISSING
    interval = f" ({format_interval(estimate.interval)})" if estimate.interval else ""
    return format_number(estimate.value) + interval


def format_point_difference(difference: Estimate | None) -> str:
    """Format a difference of rates in percentage points, as `+25.0 (+6.1 to +41.5)`."""
    if difference is None or difference.interval is None:
        return MISSING
    value, low, high = (
        f"{round(100 * rate, 1) + 0.0:+.1f}" for rate in (difference.value, *difference.interval)
    )
    return f"{value} ({low} to {high})"


def format_probability(estimate: Estimate | None) -> str:
    """Format `estimate` as `64.0% (55.1–72.9%)`."""
    if estimate is None or estimate.interval is None:
        return MISSING
    return f"{format_percent(estimate.value)} ({format_percent_interval(estimate.interval)})"


def format_profile_metric(profile: PerformanceProfile) -> str:
    label = METRIC_LABELS[profile.metric]
    return f"{label} per success" if profile.per_success else f"median {label}"


def format_setting_value(value: object) -> str:
    """Format `value` as it is typed after `--set KEY=`."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def format_p_value(p_value: float) -> str:
    return "<0.0001" if p_value < 1e-4 else f"{p_value:.2g}" if p_value < 0.01 else f"{p_value:.3f}"


def join_names(names: list[str], limit: int = 3) -> str:
    """Join at most `limit` items for a sentence. Names that contain commas are separated by `and`."""
    remainder = [f"{len(names) - limit + 1:,} others"] if len(names) > limit else []
    *leading, last = names[: limit - len(remainder)] + remainder
    separator = " and " if any("," in name for name in leading) else ", "
    return f"{separator.join(leading)} and {last}" if leading else last
