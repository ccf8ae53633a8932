"""Finds the columns that should not be inputs, and rows that are not samples."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.dates import are_dates
from rasidnet.tabular.table import Column, Table

MAX_CATEGORIES = 100
MIN_DEFAULT_GROUPS = 5  # an identifier with fewer values is used as an input
IDENTIFIER = "identifier"
_MAX_UNIT_SUFFIX_CATEGORIES = 12  # up to this many values such as '36 kg' are categories
_SUBJECTS = "subject|subj|patient|participant|person|individual|specimen|animal|respondent"
_ENTITIES = "sample|serial|user|customer|client|student|employee|household"
_ROWS = "sample|row|record|case|obs|observation|serial|run|trial|test|experiment|item|entry|seq|sr|sl|s"
_NUMBER_SUFFIX = r"[ _.-]*(number|num|no|nr|code|index|id|#)\.?"
# The name of an identifier of something that several rows may describe.
_GROUP_NAME_PATTERN = re.compile(
    rf"(?i:(.*[ _.-])?(id|identifier|uuid|guid)|id[ _.-].*"
    rf"|({_SUBJECTS})({_NUMBER_SUFFIX})?|({_ENTITIES}){_NUMBER_SUFFIX})"
    r"|.*[a-z]I[dD]"
)
_ROW_NAME_PATTERN = re.compile(
    rf"#|no\.?|nr\.?|idx|index|row[ _.]?names?|row|obs|unnamed: ?0(\.\d)?|__index_level_\d__|level_0"
    rf"|({_ROWS})({_NUMBER_SUFFIX})+",
    re.IGNORECASE,
)
# These names mark a row number only if the values count the rows.
_COUNTER_NAME_PATTERN = re.compile(rf"{_ROWS}|n|i|num|number|order|column 1|\.\.\.1|X", re.IGNORECASE)
_DATE_NAME_PATTERN = re.compile(r"(.*[ _.-])?(date|datetime|timestamp)", re.IGNORECASE)
_UNIT_SUFFIX_PATTERN = re.compile(r"[-+]?\d+(?:[.,]\d+)? ?(°?[^\W\d_]{1,4}(?:/[^\W_]{1,3})?)")


def has_group_name(name: str) -> bool:
    """Whether `name`, such as patient_id, suggests an identifier that may repeat over rows."""
    return bool(_GROUP_NAME_PATTERN.fullmatch(name))


def count_distinct_values(column: Column) -> int:
    if column.categories is not None:
        return len(column.categories)
    return len(np.unique(column.values[~np.isnan(column.values)]))


def _describe_text(categories: Sequence[str]) -> str:
    return "dates" if are_dates(categories) else "free text"


def _get_unusable_reason(column: Column, rows: NDArray[np.bool_]) -> str | None:
    """Return why the column cannot be encoded as an input, judging by the selected `rows`."""
    values = column.values if rows.all() else column.values[rows]
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isnan(low):
        return "empty"
    if low == high and not (column.is_flag and 1 < np.isnan(values).sum() < len(values) - 1):
        return "constant"
    if column.categories is not None and len(column.categories) > MAX_CATEGORIES:
        return IDENTIFIER if has_group_name(column.name) else _describe_text(column.categories)
    return None


def _is_identifier(column: Column, table: Table, has_header: bool) -> bool:
    values, name = column.values, column.name
    is_index = has_header and name == "column 1" == table.layout[0]  # as pandas and R write it
    if not is_index and not has_group_name(name) and not _ROW_NAME_PATTERN.fullmatch(name):
        if column.categories is not None or len(values) < 10 or values[0] not in (0, 1):
            return False
        # A counter may be a swept quantity. Beside classes, which are often sorted, it would leak them.
        is_counter_name = _COUNTER_NAME_PATTERN.fullmatch(name) and name != "x"
        return bool(
            (is_counter_name or table.classes) and values[1] - values[0] == 1 and (np.diff(values) == 1).all()
        )
    if column.categories is None and (values != np.rint(values))[~np.isnan(values)].any():
        return False
    distinct_count = count_distinct_values(column)
    if has_group_name(name) or (is_index and column.categories is None):
        return distinct_count >= MIN_DEFAULT_GROUPS or distinct_count == len(values)
    # A row number is unique or sorted, unlike a measurement with the name NO or index.
    is_sorted = column.categories is None and bool((np.diff(values) >= 0).all())
    is_unique = distinct_count == np.count_nonzero(~np.isnan(values))
    return (is_sorted or is_unique or name.casefold() not in ("no", "index")) and 2 * distinct_count > len(
        values
    )


def _get_default_exclusion_reason(
    column: Column, table: Table, has_header: bool, is_only_input: bool
) -> str | None:
    """Return why a usable column is excluded unless the user selects it."""
    is_unnamed = has_header and re.fullmatch(r"column \d+", column.name)
    if is_unnamed and 2 * np.isnan(column.values).sum() > len(column.values):
        return "notes beside the table"
    if not is_only_input and _is_identifier(column, table, has_header):
        return IDENTIFIER
    if column.categories is not None:
        kind = _describe_text(column.categories)
        value_count = int(np.count_nonzero(~np.isnan(column.values)))
        is_remarks = len(column.categories) == value_count < len(column.values) / 2
        is_mostly_unique = 2 * len(column.categories) > max(value_count, 10)
        return kind if kind == "dates" or is_remarks or is_mostly_unique else None
    is_serial_date = not is_only_input and _DATE_NAME_PATTERN.fullmatch(column.name)
    return "dates" if is_serial_date else None


def _is_evenly_increasing(column: Column) -> bool:
    steps = np.diff(column.values)
    is_increasing = column.categories is None and len(steps) > 1 and steps[0] > 0
    return bool(is_increasing and np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def find_excluded_columns(
    table: Table,
    usable_rows: NDArray[np.bool_],
    *,
    explicit_names: Collection[str],
    time_columns: Collection[str] | None,
    has_header: bool,
    label: str,
) -> dict[str, str]:
    """Return the reason for each input of `table` that is excluded.

    Args:
        table: All candidate inputs, and the targets.
        usable_rows: A mask of the rows that have every target.
        explicit_names: The columns that the user selected. They are excluded only if they cannot be encoded.
        time_columns: For a time series, the columns that hold each row's time; otherwise None.
        has_header: Whether the names come from the source.
        label: The source's name, for messages.

    Raises:
        InputError: A column holds numbers with units.
    """
    excluded = {}
    for column in table.inputs:
        is_explicit = column.name in explicit_names
        if not is_explicit and not has_group_name(column.name):
            _check_no_unit_suffixes(column, label)
        is_series = time_columns is not None and not is_explicit
        if is_series and (column.name in (time_columns or ()) or _is_evenly_increasing(column)):
            excluded[column.name] = "time"
        elif reason := _get_unusable_reason(column, usable_rows):
            excluded[column.name] = reason
    usable = [column for column in table.inputs if column.name not in excluded]
    is_only_input = len(usable) == 1 and time_columns is None
    for column in usable:
        if column.name not in explicit_names and (
            reason := _get_default_exclusion_reason(column, table, has_header, is_only_input)
        ):
            excluded[column.name] = reason
    return excluded


def _check_no_unit_suffixes(column: Column, label: str) -> None:
    """Such a column would otherwise be excluded as free text."""
    matches = [
        _UNIT_SUFFIX_PATTERN.fullmatch(text) for text in (column.categories or ())[: 2 * MAX_CATEGORIES]
    ]
    units = {match[1] for match in matches if match}
    if len(matches) > _MAX_UNIT_SUFFIX_CATEGORIES and all(matches) and len(units) <= 3:
        raise InputError(
            f"The column {column.name!r} of {label} holds numbers with units, such as "
            f"{min(column.categories or ())!r}. Move the unit to its name, or give the column to "
            f"{format_option('ignore')} or {format_option('category')}."
        )


def _ends_in_sum(values: NDArray[np.float64], tolerance: float) -> bool:
    return bool(abs(np.nansum(values[:-1]) - values[-1]) < tolerance * abs(values[-1]))


def check_no_totals_row(table: Table, label: str) -> None:
    """Raise InputError if the last row holds the sums of the others."""

    def find_totals(columns: Sequence[Column]) -> list[bool]:
        # In a doubling series, every value is close to the sum of those before it.
        return [
            _ends_in_sum(column.values, 1e-4) and not _ends_in_sum(column.values[:-1], 0.05)
            for column in columns
            if column.categories is None and not np.isnan(column.values[-1])
        ]

    if len(table) < 10 or not (target_totals := find_totals(table.targets)) or not all(target_totals):
        return
    input_totals = find_totals(table.inputs)
    if 2 * sum(input_totals) >= len(input_totals):
        raise InputError(f"The last row of {label} holds the totals of the others. Delete it.")
