"""Puts the rows of a time series in chronological order."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.column_filters import count_distinct_values, has_group_name
from rasidnet.tabular.dates import are_dates, parse_timestamps
from rasidnet.tabular.readers.number_parsing import is_non_numeric, to_numbers, to_trimmed_strings
from rasidnet.tabular.readers.raw_table import RawTable, RowBatch, check_table_size
from rasidnet.tabular.row_keys import hash_rows
from rasidnet.tabular.table import Column

_TIME_TERMS = "date|datetime|time|timestamp|year|period|step"
_TIME_NAME_PATTERN = re.compile(rf"t|unix|epoch|({_TIME_TERMS})([ _]?[(\[].*|_(s|ms|h))?", re.IGNORECASE)
_QUALIFIED_TIME_NAME_PATTERN = re.compile(rf".*[ _.-]({_TIME_TERMS})", re.IGNORECASE)
_CALENDAR_NAME_PATTERN = re.compile("date|datetime|timestamp|year", re.IGNORECASE)  # never cyclic
_CLOCK_TIME_PATTERN = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?")
# A year, YYYYMM or YYYYMMDD.
_CALENDAR_NUMBER_PATTERN = re.compile(r"(1[6-9]|20)\d\d((0[1-9]|1[0-2])([0-2]\d|3[01])?)?")
_CYCLIC_NAME_PATTERN = re.compile("hour|day|week|month|quarter", re.IGNORECASE)
# The name or the value of a period within the time column's unit, such as a quarter or a time of day.
_SUBPERIOD_PATTERN = re.compile(
    r"time|period|shift|season|hour|day|week|month|quarter|[QMWH]\d\d?|\d\d?[:.]\d\d.*"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[^\W\d]*\.?|\w+day",
    re.IGNORECASE,
)
_MAX_PARSED_DATES = 500  # per batch, where the notation is not ISO 8601
_PROBE_ROW_COUNT = 100
_MIN_SEQUENCE_LENGTH = 5
_DAYLIGHT_SAVING_SECONDS = 3600


@dataclass(frozen=True)
class OrderedTable:
    table: RawTable  # oldest row first
    time_columns: list[str]  # the columns that only say when a row was recorded
    is_reversed: bool  # whether the source has its newest row first


class _TimeColumn(NamedTuple):
    direction: int | None  # as `_get_direction` returns it
    is_date: bool = False  # whether it holds dates as text
    is_certain: bool = True  # False if it may count down as time passes, as remaining_time does


def _get_direction(times: FloatArray, tolerance: float = 0.0) -> int | None:
    """Return 1 if `times` increase, −1 if they decrease, 0 if they are constant, and otherwise None."""
    steps = np.diff(times[~np.isnan(times)])
    for direction in 1, -1:
        is_backward = direction * steps < 0
        if (direction * steps >= -tolerance).all() and 100 * is_backward.sum() <= len(steps):
            return direction if steps.any() else 0
    return None


def _get_date_direction(cells: Any) -> int | None:
    text = to_trimmed_strings(cells)
    try:
        seconds = text.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy() / 1e6
        return _get_direction(seconds, _DAYLIGHT_SAVING_SECONDS)
    except pa.ArrowInvalid:
        indices = np.union1d(
            np.arange(min(len(text), _PROBE_ROW_COUNT)),
            np.arange(0, len(text), 1 + len(text) // _MAX_PARSED_DATES),
        )
        sample = text.take(indices).to_pylist()
    # Whichever of month first and day first puts the dates in order is the file's notation.
    directions = (
        _get_direction(parse_timestamps(sample, is_day_first=is_day_first), _DAYLIGHT_SAVING_SECONDS)
        for is_day_first in (False, True)
    )
    return next((direction for direction in directions if direction is not None), None)


def _counts_down(values: FloatArray) -> bool:
    return len(values) > 2 and bool((np.diff(values) < 0).all())


def _is_calendar_sequence(cells: Sequence[str], values: FloatArray) -> bool:
    """Whether numbers are consecutive years, or dates written as numbers, whatever the column's name."""
    if len(cells) < _MIN_SEQUENCE_LENGTH or not all(map(_CALENDAR_NUMBER_PATTERN.fullmatch, cells)):
        return False
    return len(cells[0]) > 4 or np.abs(np.diff(values)).max() == 1


def _find_numeric_time(name: str, cells: Sequence[str], values: FloatArray) -> _TimeColumn | None:
    """Return how a column of numbers orders the rows, or None if it does not. `cells` are its first."""
    direction = _get_direction(values)
    if _CALENDAR_NAME_PATTERN.fullmatch(name):
        return _TimeColumn(direction)
    if _CYCLIC_NAME_PATTERN.fullmatch(name):
        if _counts_down(values):
            return _TimeColumn(-1)
    elif direction is not None and _TIME_NAME_PATTERN.fullmatch(name):  # a time of day has no direction
        return _TimeColumn(direction)
    if direction and _is_calendar_sequence(cells, values):
        return _TimeColumn(direction)
    is_countdown = len(values) >= _MIN_SEQUENCE_LENGTH and bool((np.diff(values) == -1).all())
    if is_countdown or (direction is not None and _QUALIFIED_TIME_NAME_PATTERN.fullmatch(name)):
        return _TimeColumn(direction, is_certain=False)
    return None


def _find_time_column(table: RawTable, batch: RowBatch, index: int) -> _TimeColumn | None:
    cells = batch.get_text(index, _PROBE_ROW_COUNT)
    if not (texts := list(filter(is_non_numeric, cells))):
        return _find_numeric_time(table.names[index], cells, to_numbers(batch.columns[index], table.decimal))
    if all(map(_CLOCK_TIME_PATTERN.fullmatch, texts)):
        times = parse_timestamps([f"2000-01-01 {text}" for text in texts], is_day_first=False)
        return _TimeColumn(-1) if _counts_down(times) else None
    return _TimeColumn(_get_date_direction(batch.columns[index]), is_date=True) if are_dates(texts) else None


def _make_order_error(name: str, label: str) -> InputError:
    return InputError(
        f"A time series needs its rows in order of time, but {name!r} goes backwards in {label}. Sort the "
        "rows with the oldest row first, or remove that column (in training, with "
        f"{format_option('ignore')})."
    )


def order_by_time(
    table: RawTable, excluded_indices: Collection[int], ignored_indices: Collection[int] = ()
) -> OrderedTable:
    """Find the time columns, and reverse the table if they show that its newest row is first.

    Args:
        table: The source. A reversed table is read into memory; any other remains a stream.
        excluded_indices: The columns that are not to be taken for time.
        ignored_indices: The columns that count only if they hold dates in order, as they do in prediction.

    Raises:
        InputError: The dates are in neither order.
    """
    batches = (batch for batch in table.batches if len(batch.rows))
    first = next(batches, None)
    if first is None:
        return OrderedTable(replace(table, batches=batches), [], False)
    columns = {
        index: column
        for index in range(len(table.names))
        if index not in excluded_indices
        and (column := _find_time_column(table, first, index))
        and (index not in ignored_indices or (column.is_certain and column.direction))
    }
    # Dates outrank numbers, and a column that increases outranks one that decreases.
    has_dates = any(column.is_date and column.direction != 0 for column in columns.values())
    directions = {index: column.direction for index, column in columns.items() if column.is_date == has_dates}
    direction = next((d for d in (1, -1, None) if d in directions.values()), 0)
    key_indices = [index for index in directions if directions[index] == direction]
    key_index = max(key_indices, key=lambda index: columns[index].is_certain, default=None)
    key_name = "" if key_index is None else table.names[key_index]
    if table.has_descending_time_index and not direction:
        direction, key_index, key_name = -1, None, "the index"
    if direction is None or (direction < 0 and key_index is not None and not columns[key_index].is_certain):
        raise _make_order_error(key_name, table.label)

    def iter_checked_batches() -> Iterator[RowBatch]:
        for batch in batches:
            if (
                has_dates
                and key_index not in ignored_indices
                and _get_date_direction(batch.columns[key_index or 0]) not in (0, direction)
            ):
                raise _make_order_error(key_name, table.label)
            yield batch

    ordered: Iterator[RowBatch] = itertools.chain([first], iter_checked_batches())
    if direction < 0:
        loaded, row_count = [], 0
        for batch in ordered:
            row_count += len(batch.rows)
            check_table_size(row_count, len(table.names), table.label)
            loaded.append(batch.take(np.arange(len(batch.rows))[::-1]))
        ordered = reversed(loaded)
        table.notes.append(f"reversed the rows, because {key_name!r} has the newest first")
    names = [table.names[i] for i, c in columns.items() if c.is_date or c.direction in (0, direction)]
    return OrderedTable(replace(table, batches=ordered), names, direction < 0)


def _separates_series(column: Column, times: FloatArray | None) -> bool:
    """Whether `column` has a value per series: in one block of rows each, or once at each repeated time."""
    values, label_count = column.values, count_distinct_values(column)
    if not 1 < label_count <= len(values) / 2:
        return False
    if times is None:
        return has_group_name(column.name) and np.count_nonzero(np.diff(values)) == label_count - 1
    is_label = has_group_name(column.name) or column.categories is not None
    return is_label and len(np.unique(hash_rows([times, values], len(values), ""))) == len(values)


def check_single_series(columns: Sequence[Column], time_names: Collection[str], label: str) -> None:
    """Raise InputError if one of `columns` divides the rows into several series, which lags would mix."""
    times = [column for column in columns if column.name in time_names]
    key = max(times, key=count_distinct_values, default=None)
    if key and 2 * count_distinct_values(key) > len(key.values):
        return
    for column in columns:
        match_count = sum(bool(_SUBPERIOD_PATTERN.fullmatch(text)) for text in column.categories or ())
        is_subperiod = _SUBPERIOD_PATTERN.fullmatch(column.name) or 2 * match_count > len(
            column.categories or ()
        )
        if (
            not is_subperiod
            and column.name not in time_names
            and _separates_series(column, key.values if key else None)
        ):
            raise InputError(
                f"{label} holds one series for each {column.name!r}, and {format_option('lags')} would mix "
                f"them. Give each series its own table or column. If it is one series, give "
                f"{column.name!r} to {format_option('category')} or {format_option('ignore')}."
            )
