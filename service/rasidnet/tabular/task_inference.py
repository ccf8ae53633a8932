"""Decides between regression and classification, and builds the lagged inputs of a time series."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.table import MAX_CELLS, MAX_COLUMNS, Column, Table, shift_values

MAX_CLASSES = 100
MAX_AMBIGUOUS_VALUES = 10  # up to this many whole numbers from 0 or 1 may be class codes or amounts
_CLASS_TERM_PATTERN = re.compile(
    "class|classes|classification|label|labels|category|cat|type|kind|species|variety|cultivar|genre|"
    "digit|cluster|group|diagnosis"
)
_AMOUNT_TERM_PATTERN = re.compile(
    "count|counts|number|num|n|total|amount|quantity|qty|frequency|times|hours|days|weeks|months|years|"
    "age|visits|children|defects|errors|failures|faults|events|claims|accidents|goals"
)


def _infer_task_from_name(name: str) -> str | None:
    tokens = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if not tokens:
        return None
    if tokens[0] in ("n", "num", "number", "count", "total", "no") and len(tokens) > 1:
        return "regression"  # number_of_types
    is_class_term = [bool(_CLASS_TERM_PATTERN.fullmatch(token)) for token in tokens]
    if is_class_term[-1] or (is_class_term[0] and tokens[1:] in (["id"], ["code"])):
        return "classification"
    return "regression" if _AMOUNT_TERM_PATTERN.fullmatch(tokens[-1]) and not any(is_class_term) else None


def _infer_task(name: str, distinct_values: FloatArray, row_count: int) -> str:
    """Return the task for a numeric target."""
    count = len(distinct_values)
    if count == 2:
        return "classification"
    if (
        not 2 < count <= min(MAX_CLASSES, row_count / 2)
        or (distinct_values != np.rint(distinct_values)).any()
    ):
        return "regression"
    task = _infer_task_from_name(name)
    if task is None and count <= MAX_AMBIGUOUS_VALUES and distinct_values[0] in (0, 1):
        values = ", ".join(f"{value:.0f}" for value in distinct_values)
        raise InputError(
            f"The target {name!r} has the values {values}, which could be amounts or class codes. Set "
            f"{format_option('task', 'regression')} or {format_option('task', 'classification')}."
        )
    return task or "regression"


def infer_target_types(targets: Sequence[Column], task: str | None) -> tuple[Column, ...]:
    """Return the targets as numbers, or as one column of classes.

    Args:
        targets: The columns as they were read.
        task: "regression", "classification", or None to infer it from the values and the name.

    Raises:
        InputError: The targets do not fit `task`, or the task is ambiguous.
    """
    for column in targets:
        if column.categories is not None and (task == "regression" or len(targets) > 1):
            raise InputError(
                f"The target {column.name!r} holds text, so it can be predicted only as classes: as the only "
                f"target, and without {format_option('lags')}, {format_option('goal_rmse')} or "
                f"{format_option('task', 'regression')}."
            )
    if task == "classification" and len(targets) > 1:
        raise InputError(
            f"{format_option('task', task)} takes one target, not {len(targets)}. Make one job for each."
        )
    if task == "regression" or len(targets) != 1:
        return tuple(targets)

    column = targets[0]
    is_known = ~np.isnan(column.values)
    row_count = int(is_known.sum())
    if column.categories is None:
        values = np.unique(column.values[is_known] + 0.0)
        if (task or _infer_task(column.name, values, row_count)) == "regression":
            return (column,)
        codes = np.where(is_known, np.searchsorted(values, column.values), np.nan)
        column = Column(
            column.name, codes, tuple(repr(value).removesuffix(".0") for value in values.tolist())
        )
    classes = column.categories or ()
    if len(classes) == 1:
        remedy = (
            "Fill its empty cells with the other class" if row_count < len(is_known) else "Choose another"
        )
        raise InputError(
            f"The target {column.name!r} has one class, {classes[0]!r}, so there is nothing to learn. "
            f"{remedy}."
        )
    if len(classes) > min(MAX_CLASSES, max(2, row_count / 2)):
        raise InputError(
            f"The target {column.name!r} has {len(classes):,} distinct values in {row_count:,} rows: too "
            f"many for classes (the limit is {MAX_CLASSES}, with two rows each). Choose another "
            f"{format_option('target')}."
        )
    return (column,)


def add_lag_features(table: Table, lags: int) -> Table:
    """Add the last `lags` values of every numeric column as inputs, and drop the first `lags` rows."""
    if len(table) <= lags:
        raise InputError(
            f"Too few rows: {format_option('lags', lags)} needs more than the {len(table)} there are."
        )
    sources = [(column, range(1 if column.categories else lags + 1)) for column in table.inputs]
    sources += [(column, range(1, lags + 1)) for column in table.targets]
    input_count = sum(len(column_lags) for _, column_lags in sources)
    if input_count > MAX_COLUMNS or input_count * len(table) > MAX_CELLS:
        raise InputError(
            f"{format_option('lags', lags)} makes {input_count:,} inputs; the limit is {MAX_COLUMNS:,}, and "
            f"{MAX_CELLS:,} cells. Lower it, or choose fewer columns with {format_option('input')}."
        )
    inputs = tuple(
        replace(column, values=shift_values(column.values, lag), lag=lag)
        for column, column_lags in sources
        for lag in column_lags
    )
    return replace(table, inputs=inputs).take(np.arange(lags, len(table)))
