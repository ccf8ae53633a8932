"""Describes a source's columns as they were read, for `inspect`."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from rasidnet.tabular.table import Column

PREVIEW_ROW_COUNT = 5
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


@dataclass(frozen=True, kw_only=True)
class ColumnSummary:
    name: str
    role: str  # "input", "target", "group", "weight", "left out" or "ignored"
    type: str  # "number", "category", "flag", "date", "text" or "empty"; "not read" for an ignored column
    first_values: list[float | str | None]  # None is a missing value


def _format_serial_date(days: float) -> str:
    return (_SPREADSHEET_EPOCH + timedelta(days)).isoformat(" ", "seconds").removesuffix(" 00:00:00")


def summarise_column(column: Column, role: str, exclusion_reason: str | None = None) -> ColumnSummary:
    """Return the type and the first parsed values of `column`."""
    categories = column.categories
    column_type = "number" if categories is None else "category"
    if exclusion_reason == "empty":
        column_type = "empty"
    elif categories is not None and exclusion_reason in ("dates", "time"):
        column_type = "date"
    elif categories is not None and exclusion_reason:
        column_type = "text"
    elif column.is_flag:
        column_type = "flag"
    first_values: list[float | str | None] = [
        None if math.isnan(value) else value if categories is None else categories[int(value)][:100]
        for value in column.values[:PREVIEW_ROW_COUNT].tolist()
    ]
    numbers = [value for value in first_values if isinstance(value, float)]
    if exclusion_reason == "dates" and numbers and all(10_000 < number < 100_000 for number in numbers):
        column_type = "date"
        first_values = [
            _format_serial_date(value) if isinstance(value, float) else value for value in first_values
        ]
    return ColumnSummary(name=column.name, role=role, type=column_type, first_values=first_values)
