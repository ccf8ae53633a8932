"""The summary of a job's data that `inspect` returns, and that is logged before training."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rasidnet.option_names import format_option
from rasidnet.planning.data_source import DataSource
from rasidnet.planning.planner import JobPlan, StoredSourceLoader, build_job_data, parse_job_request
from rasidnet.planning.problem_defaults import get_problem_defaults
from rasidnet.problems.job_data import EvaluationProtocol
from rasidnet.store.records import Job
from rasidnet.tabular.column_summary import ColumnSummary
from rasidnet.tabular.encoding_fit import fit_encoding
from rasidnet.tabular.splits import Split, find_unseen_test_rows
from rasidnet.tabular.table import Column
from rasidnet.text_formatting import escape_control_characters, format_columns, format_count, truncate_text

MAX_LISTED_NAMES = 12
MAX_CELL_LENGTH = 20
_WARNING_LABELS = ("left out", "dropped", "repeated", "groups")

log = logging.getLogger(__name__)


def _join_truncated(names: Sequence[str], max_names: int | None = MAX_LISTED_NAMES) -> str:
    omitted_count = len(names) - len(names[:max_names])
    return ", ".join(names[:max_names]) + (f" and {omitted_count:,} more" if omitted_count else "")


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    problem: str
    task: str | None  # "regression", "classification" or "time series"; None until there is a target
    rows: dict[str, int]  # training, validation and test
    resplit: bool
    inputs: list[str]
    categories: dict[str, tuple[str, ...]]  # of each categorical input
    targets: list[str]
    classes: dict[str, int] | None  # class name: row count
    lags: int
    missing: dict[str, int]  # input name: count of missing values
    left_out: dict[str, str]  # column name: reason
    dropped_rows: int  # rows with a missing target
    repeated_test_rows: int  # rows of the test table that duplicate a training row
    group: str | None  # the column whose values stay together in the split
    group_count: int | None
    weight: str | None
    folds: int | None  # `rows` are then those of the first seed's fold
    columns: list[ColumnSummary]  # every column of the source; empty for a built-in or stored table
    notes: list[str]  # what the reader skipped or changed

    def format_fields(self, max_names: int | None = None) -> dict[str, str]:
        """Return the text of each field by label, with lists truncated to `max_names` entries."""
        task = self.task or ""
        if self.classes:
            classes = [f"{name} ({row_count:,})" for name, row_count in self.classes.items()]
            task += f" into {_join_truncated(classes, max_names)}"
            if len(self.classes) > 2 and all(name.isdecimal() for name in self.classes):
                task += f"; {format_option('task', 'regression')} would treat them as amounts"
        if self.lags:
            task += (
                f", from the last {format_count(self.lags, 'row')} of each column of numbers; split by time"
            )
        inputs = [
            f"{name} ({len(self.categories[name])} categories)" if name in self.categories else name
            for name in self.inputs
        ]
        rows = ", ".join(f"{count:,} {part}" for part, count in self.rows.items() if count)
        rows += (
            f", in each of {self.folds} folds" if self.folds else ", drawn again for each seed" * self.resplit
        )
        missing = _join_truncated([f"{name} ({count:,})" for name, count in self.missing.items()], max_names)
        repeated = format_count(self.repeated_test_rows, "test row")
        lines = {
            "problem": self.problem,
            "inputs": _join_truncated(inputs, max_names),
            "target": _join_truncated(self.targets, max_names)
            or f"none yet; choose one with {format_option('target')}",
            "task": task,
            "rows": rows if self.targets else f"{sum(self.rows.values()):,}",
            "groups": f"{self.group_count:,} values of {self.group}; the rows of each stay together"
            if self.group
            else "",
            "weights": self.weight or "",
            "missing": missing and f"{missing}; filled with the training rows' average",
            "left out": _join_truncated(
                [f"{name} ({reason})" for name, reason in self.left_out.items()], max_names
            ),
            "dropped": f"{format_count(self.dropped_rows, 'row')} with no target" * bool(self.dropped_rows),
            "repeated": f"{repeated} also among the training rows" * bool(self.repeated_test_rows),
        }
        return {label: text for label, text in lines.items() if text}

    def format_column_lines(self) -> list[str]:
        """Return a table of each source column's type, role and first values."""
        rows = [
            [
                escape_control_characters(column.name),
                column.type,
                column.role,
                ", ".join(map(_format_cell, column.first_values)),
            ]
            for column in self.columns
        ]
        return (
            format_columns([["column", "type", "role", "first values"], *rows], [False] * 4) if rows else []
        )

    def __str__(self) -> str:
        fields = [
            f"{label:<9}{escape_control_characters(text)}" for label, text in self.format_fields().items()
        ]
        return "\n".join([*fields, "", *self.format_column_lines()]).rstrip()


def _format_cell(value: float | str | None) -> str:
    if isinstance(value, str):
        return escape_control_characters(truncate_text(value, MAX_CELL_LENGTH))
    return "(empty)" if value is None else f"{value:.10g}"


def _count_class_rows(column: Column) -> dict[str, int] | None:
    if column.categories is None:
        return None
    row_counts = np.bincount(column.values.astype(np.int64), minlength=len(column.categories))
    return dict(zip(column.categories, row_counts.tolist(), strict=True))


def _build_data_summary(source: DataSource, split: Split, protocol: EvaluationProtocol | None) -> DataSummary:
    table = source.table or split.train
    parts = {"training": split.train, "validation": split.validation, "test": split.test}
    # A lagged column is listed once, at its smallest lag.
    columns = [
        column
        for index, column in enumerate(table.inputs)
        if not index or column.name != table.inputs[index - 1].name
    ]
    task = "classification" if table.classes else "time series" if table.lags else "regression"
    return DataSummary(
        problem=source.label,
        task=task if table.targets else None,
        rows={name: len(part or ()) for name, part in parts.items()},
        resplit=bool(protocol and protocol.resplit),
        inputs=[column.name for column in columns],
        # The second level of a flag is the empty cell.
        categories={
            column.name: column.categories + ("",) * column.is_flag for column in columns if column.categories
        },
        targets=[column.name for column in table.targets],
        classes=_count_class_rows(table.targets[0]) if table.targets else None,
        lags=table.lags,
        missing={
            column.name: count
            for column in columns
            if not column.is_flag and (count := int(np.isnan(column.values).sum()))
        },
        left_out=source.excluded_columns,
        dropped_rows=source.dropped_rows,
        repeated_test_rows=len(source.test) - len(find_unseen_test_rows(split)) if source.test else 0,
        group=table.groups.name if table.groups else None,
        group_count=len(np.unique(table.groups.values)) if table.groups else None,
        weight=table.weights.name if table.weights else None,
        folds=protocol.folds if protocol else None,
        columns=source.columns,
        notes=source.notes,
    )


def _log_notes(source: DataSource) -> None:
    for note in source.notes:
        log.warning("%s: %s.", source.label, escape_control_characters(note))


def inspect_data(
    problem: Any, options: Mapping[str, Any], load_stored_source: StoredSourceLoader
) -> DataSummary:
    """Summarise the data of a request. Raises InputError for any data that a job would reject."""
    spec, source = parse_job_request(problem, options, load_stored_source, is_target_optional=True)
    _log_notes(source)
    if source.table and not source.table.targets:
        return _build_data_summary(source, Split(source.table, None, source.test, True), None)
    data = build_job_data(spec, source)
    split = data.get_split(spec.first_seed)
    fit_encoding(split.train, "linear")
    return _build_data_summary(source, split, data.protocol)


def _describe_run_count(job: Job, problem_count: int) -> str:
    factors = [format_count(problem_count, "problem")] * (problem_count > 1)
    factors += [format_count(len(job.variants), "variant"), format_count(job.seeds, "seed")]
    text = f"{' × '.join(factors)} = {format_count(problem_count * len(job.variants) * job.seeds, 'run')}"
    if width := job.spec.get("until_width"):
        return f"at most {text}; a variant stops once its 95% interval is {width:g} wide"
    return text


def _describe_methods(job: Job) -> str:
    methods, defaults = _join_truncated(job.spec["method"]), get_problem_defaults(job)
    assignments = ", ".join(f"{key}={value}" for key, value in defaults.items())
    return f"{methods}; {job.problem} sets {assignments}" if defaults else methods


def _describe_job(plan: JobPlan) -> dict[str, str]:
    job = plan.job
    stop_conditions = [f"at training ARV ≤ {job.goal:.4g} (success)"] if job.goal else []
    stop_conditions += ["when validation error stops improving"] if plan.split.validation else []
    return _build_data_summary(plan.source, plan.split, plan.data.protocol).format_fields(
        MAX_LISTED_NAMES
    ) | {
        "method": _describe_methods(job),
        "stops": ", or ".join([*stop_conditions, "at the method's budget"]),
        "runs": _describe_run_count(job, 1),
    }


def log_plan(*plans: JobPlan, include_runs: bool = True) -> None:
    """Log what will be trained. Excluded data is a warning, so that it shows with logging unconfigured."""
    for plan in plans:
        _log_notes(plan.source)
    fields = list(_describe_job(plans[0]).items())
    if len(plans) > 1:
        fields = [
            ("problems", _join_truncated([plan.job.problem for plan in plans])),
            *(
                (label, f"{plan.job.problem}: {text}")
                for plan in plans
                for label, text in _describe_job(plan).items()
                if label in _WARNING_LABELS
            ),
            ("method", _join_truncated(plans[0].job.spec["method"])),
            *(
                ("defaults", f"{plan.job.problem}: {key}={value}")
                for plan in plans
                for key, value in get_problem_defaults(plan.job).items()
            ),
            ("runs", _describe_run_count(plans[0].job, len(plans))),
        ]
    for label, text in fields:
        if include_runs or label != "runs":
            log.log(logging.WARNING if label in _WARNING_LABELS else logging.INFO, "%-9s%s", label, text)
