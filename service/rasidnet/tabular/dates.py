"""Recognises and parses dates in text cells."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from rasidnet.engine.arrays import FloatArray

# A cell is a date if its year and month do not depend on the default that fills the omitted fields.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 1)
_QUARTER_PATTERN = re.compile(r"(?:(\d{4})[ :-]?Q([1-4])|Q([1-4])[ /-]?(\d{4}))", re.IGNORECASE)
_MONTH_PATTERN = re.compile(r"(\d{4}) ?M(\d\d?)", re.IGNORECASE)
_WEEK_PATTERN = re.compile(r"(\d{4})[ -]?W(\d\d?)", re.IGNORECASE)
_SPREADSHEET_MONTH_PATTERN = re.compile(r"[A-Za-z]{3}-\d\d")
_DATE_LENGTHS = range(6, 50)
_CHECKED_CELL_COUNT = 20


def _convert_period_to_date(text: str) -> str:
    """Rewrite 2023Q2, 2023M04, 2023-W14 and Apr-23, which dateutil rejects or misreads, as a day in them."""
    if quarter := _QUARTER_PATTERN.fullmatch(text):
        return f"{quarter[1] or quarter[4]}-{3 * int(quarter[2] or quarter[3]):02}-01"
    if month := _MONTH_PATTERN.fullmatch(text):
        return f"{month[1]}-{month[2]:0>2}-01"
    if week := _WEEK_PATTERN.fullmatch(text):
        return datetime.strptime(f"{week[1]} {week[2]} 1", "%Y %W %w").isoformat()
    return f"01-{text}" if _SPREADSHEET_MONTH_PATTERN.fullmatch(text) else text


def _parse_date(text: str, default: datetime, is_day_first: bool) -> datetime | None:
    from dateutil import parser  # type: ignore[import-untyped, unused-ignore]

    if len(text) not in _DATE_LENGTHS or text.isdecimal():
        return None
    try:
        date: datetime = parser.parse(
            _convert_period_to_date(text),
            default=default,
            dayfirst=is_day_first and not re.match(r"\d{4}|Q\d", text),
            tzinfos=lambda name, offset: offset or 0,
        )
        return date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
    except ValueError, ArithmeticError:
        return None


def _is_date(text: str) -> bool:
    first, second = (_parse_date(text, default, False) for default in _DEFAULTS)
    return bool(first and second and abs((first - second).days) < 2)


def are_dates(cells: Sequence[str]) -> bool:
    """Whether a sample of the non-empty `cells` are all dates, in any common notation."""
    sample = [cell for cell in cells[:: max(1, len(cells) // _CHECKED_CELL_COUNT)] if cell]
    return bool(sample) and all(re.search(r"\d\d", cell) and _is_date(cell) for cell in sample)


def parse_timestamps(cells: Sequence[str], *, is_day_first: bool) -> FloatArray:
    """Return each cell's POSIX time, or NaN. `is_day_first` decides dates such as 01/02/2024."""
    dates = {cell: _parse_date(cell, _DEFAULTS[0], is_day_first) for cell in set(cells)}
    return np.array([date.timestamp() if (date := dates[cell]) else np.nan for cell in cells])
