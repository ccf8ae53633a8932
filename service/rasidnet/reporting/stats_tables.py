"""A job's statistics as paragraphs and tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rasidnet.analysis import bootstrap
from rasidnet.analysis.binomial import ALPHA
from rasidnet.analysis.job_stats import JobStats, VariantStats
from rasidnet.analysis.main_effects import MainEffect
from rasidnet.analysis.metrics import RATE
from rasidnet.analysis.running_time import NoIntervalReason, get_no_interval_reason
from rasidnet.analysis.variant_results import COST_METRICS
from rasidnet.engine.history import ARV_THRESHOLDS
from rasidnet.reporting.classification_table import build_classification_blocks
from rasidnet.reporting.phrases import (
    METRIC_LABELS,
    format_criterion,
    format_estimate,
    format_point_difference,
    format_setting_value,
    join_names,
)
from rasidnet.reporting.table_renderers import Block, TextTable
from rasidnet.text_formatting import (
    MISSING,
    format_interval,
    format_number,
    format_percent,
    format_percent_interval,
)
from rasidnet.variant_names import abbreviate_names

ACCURACY = "test_accuracy"
PERCENT_METRICS = (ACCURACY, "test_balanced_accuracy")
MAX_ARCHITECTURE_COLUMN_WIDTH = 48
NO_INTERVAL_CONDITIONS = {
    NoIntervalReason.TOO_FEW_SEEDS: f"there are fewer than {bootstrap.MIN_SEEDS} seeds",
    NoIntervalReason.NO_FAILURES: "no run failed",
}

FAIR_COST_NOTE = "Compare methods by CPU seconds: evaluations omit work that differs between methods."

type Variants = Sequence[VariantStats]


def format_heading(stats: JobStats) -> str:
    """Name the job, its problem and its definition of success."""
    job = f"Job {stats.job}" + (f" ({stats.name})" if stats.name else "") + f" on {stats.problem}."
    if not stats.criterion.has_goal:
        return f"{job} It has no goal."
    return f"{job} Success is {format_criterion(stats.criterion)}."


def build_progress_blocks(variants: Variants) -> list[Block]:
    """Return the counts and interim rates of `variants` that have unfinished runs."""
    has_goal = all(variant.successes is not None for variant in variants)
    header = ["variant", "finished", "errors", "cancelled"]
    rows = []
    for variant in variants:
        row = [variant.name, f"{variant.finished:,}/{variant.runs:,}", f"{variant.errors:,}"]
        row.append(f"{variant.cancelled:,}")
        if interim := variant.interim:
            row += [f"{interim.successes:,}/{interim.runs:,}", format_percent_interval(interim.interval)]
        elif variant.interval:
            row += [f"{variant.successes:,}/{variant.runs:,}", format_percent_interval(variant.interval)]
        rows.append(row[: None if has_goal else len(header)])
    note = "Statistics wait until every run is done: the runs that finish first are not typical of the rest."
    if has_goal:
        header += ["interim successes", "95% interval"]
        note = (
            "Successes finish first, so an interim rate counts only the seeds before the first unfinished "
            "one. Its interval is valid however often you look. Other statistics wait for every run."
        )
    return [TextTable(header, rows, name="progress"), note]


def build_rate_table(variants: Variants) -> TextTable:
    """Return the success rates of those `variants` that have one."""
    rows = [
        [
            variant.name,
            f"{variant.successes:,}/{variant.runs:,}",
            format_percent(variant.success_rate or 0),
            format_percent_interval(variant.interval),
        ]
        for variant in variants
        if variant.interval
    ]
    return TextTable(["variant", "successes", "rate", "95% interval"], rows, name="rates")


def _build_error_table(variants: Variants, error_metric: str) -> TextTable:
    """The main table of a job with no goal."""
    has_accuracy = all(ACCURACY in variant.measures for variant in variants)
    header = ["variant", "runs", *["median test accuracy"] * has_accuracy]
    rows = [
        [
            variant.name,
            f"{variant.runs:,}",
            *([format_percent(variant.measures[ACCURACY].median)] if has_accuracy else []),
            format_number(variant.measures[error_metric].median),
            format_interval(variant.measures[error_metric].quartiles),
        ]
        for variant in variants
    ]
    return TextTable([*header, f"median {METRIC_LABELS[error_metric]}", "quartiles"], rows, name="errors")


def _build_cross_validation_table(variants: Variants) -> TextTable:
    rows = []
    for variant in variants:
        for metric, error in (variant.cross_validation or {}).items():
            format_value = format_percent if metric in PERCENT_METRICS else format_number
            label = "test RMSE" if metric == "test_rmse" else METRIC_LABELS[metric]
            values = map(format_value, (error.mean, error.standard_error))
            rows.append([variant.name, label, f"{len(error.folds):,}", *values])
    header = ["variant", "cross-validated", "folds", "mean", "standard error"]
    return remove_repeated_labels(TextTable(header, rows, 2, name="folds"))


def remove_repeated_labels(table: TextTable) -> TextTable:
    """Clear each cell of the first column that equals the cell above it."""
    previous_labels = [None, *(row[0] for row in table.rows)]
    rows = [
        ["" if row[0] == previous_label else row[0], *row[1:]]
        for row, previous_label in zip(table.rows, previous_labels, strict=False)
    ]
    return replace(table, rows=rows)


def _build_threshold_table(variants: Variants, error_metric: str) -> TextTable:
    rows = [
        [
            variant.name,
            f"≤ {format_number(threshold.arv)}",
            f"{threshold.successes:,}/{variant.runs:,}",
            format_percent(threshold.success_rate),
            format_percent_interval(threshold.interval),
        ]
        for variant in variants
        for threshold in variant.ladder
    ]
    header = ["variant", METRIC_LABELS[error_metric], "runs", "rate", "95% interval"]
    return remove_repeated_labels(TextTable(header, rows, 2, name="thresholds"))


def format_requirement(stats: JobStats, rate: float) -> str:
    subject = f"The required {format_percent(rate)}"
    if unfinished := [variant.name for variant in stats.variants if variant.lower_bound is None]:
        return f"{subject} is not shown: not every run of {join_names(unfinished)} is done."
    worst = min(stats.variants, key=lambda variant: variant.lower_bound or 0)
    min_seed_count = math.ceil(math.log(ALPHA) / math.log(rate))
    return (
        f"{subject} is {'met' if stats.met else 'not shown'}: with 95% confidence, "
        f"{worst.name} succeeds at least {format_percent(worst.lower_bound or 0)} of the time."
    ) + (f" Even with no failure it takes {min_seed_count:,} seeds." if worst.runs < min_seed_count else "")


def build_summary_blocks(stats: JobStats) -> list[Block]:
    """Return the success rates (errors if there is no goal) and the progress of unfinished variants."""
    complete = [variant for variant in stats.variants if variant.finished == variant.runs]
    incomplete = [variant for variant in stats.variants if variant.finished < variant.runs]
    blocks: list[Block] = []
    if complete:
        has_goal = stats.criterion.has_goal
        class_blocks = build_classification_blocks(complete)
        if has_goal:
            blocks.append(build_rate_table(complete))
        elif not class_blocks:
            blocks.append(_build_error_table(complete, stats.error))
        blocks += class_blocks
    if any(variant.cross_validation for variant in complete):
        blocks.append(_build_cross_validation_table(complete))
    if incomplete:
        blocks += build_progress_blocks(incomplete)
    if stats.until_width:
        blocks.append(
            f"A variant stops when its interval is at most {100 * stats.until_width:g} points wide."
        )
    if stats.required:
        blocks.append(format_requirement(stats, stats.required))
    return blocks


def _build_cost_table(variants: Variants, cost_metric: str) -> TextTable:
    metrics = dict.fromkeys((cost_metric, *COST_METRICS))  # the fair cost is first
    rows = [
        [
            variant.name,
            *(format_estimate(getattr(variant, f"expected_{metric}")) for metric in metrics),
            format_estimate(variant.seeds_for_99),
        ]
        for variant in variants
    ]
    labels = [f"{METRIC_LABELS[metric]} per success" for metric in metrics]
    return TextTable(["variant", *labels, "seeds for 99%"], rows, name="costs")


def _build_restart_table(variants: Variants) -> TextTable:
    rows = [
        [
            variant.name,
            f"{restart.budget:,}",
            format_estimate(restart.expected_evaluations),
            format_number(restart.without),
        ]
        for variant in variants
        if (restart := variant.restart) and restart.budget
    ]
    return TextTable(
        ["variant", "restart after", "evaluations per success", "never restarting"], rows, name="restarts"
    )


def _build_metric_table(variants: Variants, metrics: Sequence[str]) -> TextTable:
    rows = []
    for metric in metrics:
        format_value = format_percent if metric in PERCENT_METRICS else format_number
        format_range = format_percent_interval if metric in PERCENT_METRICS else format_interval
        rows += [
            [
                METRIC_LABELS[metric],
                variant.name,
                format_value(summary.median),
                format_range(summary.quartiles),
                format_value(summary.iqm),
            ]
            for variant in variants
            if (summary := variant.measures.get(metric))
        ]
    header = ["per run", "variant", "median", "quartiles", "interquartile mean"]
    return remove_repeated_labels(TextTable(header, rows, 2, name="metrics"))


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ×{count:,}" for name, count in counts.items()) or MISSING


def _format_architectures(variant: VariantStats) -> str:
    """List as many as fit the column, omitting those that occur once."""
    counts = {name: count for name, count in variant.architectures.items() if count > 1 or variant.runs == 1}
    while len(counts) > 1 and len(_format_counts(counts)) > MAX_ARCHITECTURE_COLUMN_WIDTH:
        counts.popitem()
    return "none repeats" if variant.architectures and not counts else _format_counts(counts)


def _build_outcome_table(variants: Variants) -> TextTable:
    rows = [
        [variant.name, _format_counts(variant.outcomes), _format_architectures(variant)]
        for variant in variants
    ]
    return TextTable(["variant", "why runs ended", "most frequent architectures"], rows, 3, name="outcomes")


def _drop_variant_column(table: TextTable) -> TextTable:
    index = table.header.index("variant")
    header, *rows = (row[:index] + row[index + 1 :] for row in (table.header, *table.rows))
    return replace(
        table, header=header, rows=rows, label_column_count=table.label_column_count - 1 or len(header)
    )


def _iter_notes(stats: JobStats, rated_variants: Variants) -> Iterator[str]:
    if rated_variants:
        yield "Brackets hold 95% intervals."
    if stats.cost != "evaluations" and any(variant.measures for variant in stats.variants):
        yield FAIR_COST_NOTE
    if not stats.criterion.has_goal and stats.criterion.max_parameters:
        yield f"A run reaches a threshold only with {format_criterion(stats.criterion)}."
    reasons = (get_no_interval_reason(variant.runs, variant.successes or 0) for variant in rated_variants)
    for reason in dict.fromkeys(filter(None, reasons)):
        yield f"A cost has none if {NO_INTERVAL_CONDITIONS[reason]}."
    if any(variant.restart and variant.restart.budget for variant in rated_variants):
        yield "Half of the seeds select the restart budget; the other half evaluate it."
    if names := [
        variant.name for variant in rated_variants if variant.restart and not variant.restart.budget
    ]:
        yield "Restarts show no gain" + (
            f" for {join_names(names)}." if len(names) < len(stats.variants) else "."
        )
    if rated_variants and stats.criterion.test_goal is None:
        yield "Costs are those of first reaching the goal; errors and sizes are the final networks'."
        if stats.from_histories and stats.criterion.goal not in ARV_THRESHOLDS:
            yield "This goal lies between the thresholds that histories record, so it may be detected late."


def build_detail_blocks(stats: JobStats) -> list[Block]:
    """Return the tables of cost, error, size and outcome, and the notes on them."""
    short_names = abbreviate_names([variant.name for variant in stats.variants])
    started = [
        replace(variant, name=short_names[variant.name]) for variant in stats.variants if variant.finished
    ]
    complete = [variant for variant in started if variant.finished == variant.runs]
    rated = [variant for variant in complete if variant.interval]
    # With a goal, the cost per success replaces the cost per run.
    metrics = [metric for metric in METRIC_LABELS if not (rated and metric in COST_METRICS)]
    tables = [
        _build_threshold_table(complete, stats.error),
        _build_cost_table(rated, stats.cost),
        _build_restart_table(rated),
        _build_metric_table(complete, metrics),
        _build_outcome_table(started),
    ]
    blocks: list[Block] = [
        table if len(stats.variants) > 1 else _drop_variant_column(table) for table in tables if table.rows
    ]
    notes = " ".join(_iter_notes(stats, rated))
    return [*blocks, notes] if notes else blocks


def build_main_effect_blocks(effects: Sequence[MainEffect]) -> list[Block]:
    """Return the table of `effects` with its note, or nothing if there are none."""
    if not effects:
        return []
    is_rate, has_several_methods = effects[0].metric == RATE, len({effect.method for effect in effects}) > 1
    rows = [
        [
            f"{effect.method}.{effect.setting}" if has_several_methods else effect.setting,
            format_setting_value(level.value),
            format_percent(level.mean) if is_rate else format_number(level.mean),
            format_point_difference(level.effect) if is_rate else format_estimate(level.effect),
        ]
        for effect in effects
        for level in effect.levels
    ]
    header = ["mean success rate", "effect, points"]
    if not is_rate:
        header = [f"geometric mean {METRIC_LABELS[effects[0].metric]}", "effect, ratio"]
    return [
        remove_repeated_labels(TextTable(["setting", "value", *header], rows, 2, name="effects")),
        "A main effect compares one value with the whole grid, averaged over the other settings. The "
        "setting that matters most is first. Brackets hold 95% intervals.",
    ]


def build_stats_blocks(stats: JobStats) -> list[Block]:
    """Return the whole output of `stats`."""
    return [
        format_heading(stats),
        *build_summary_blocks(stats),
        *build_main_effect_blocks(stats.main_effects),
        *build_detail_blocks(stats),
    ]
