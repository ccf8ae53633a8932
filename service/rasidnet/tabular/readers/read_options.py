"""Overrides for what the readers otherwise detect."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from rasidnet.errors import InputError
from rasidnet.option_names import format_option

WHITESPACE_SEPARATOR = " "  # stands for any run of spaces and tabs
WIDE_SEPARATOR = "  "  # stands for a tab or at least two spaces, so that a cell can contain single spaces
ALIGNING_SEPARATORS = (WHITESPACE_SEPARATOR, WIDE_SEPARATOR)
_SEPARATORS_BY_NAME = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read one source. None means that the reader detects the value."""

    sheet: str | None = None
    decimal: str | None = None
    separator: str | None = None
    header_row: int | Literal["none"] | None = None  # 1-based, counting empty lines and comments
    missing: tuple[str, ...] = ()  # additional markers of a missing value
    # Names that the caller will look up. They identify the header where several rows could be one.
    expected_names: Collection[str] = field(default=(), compare=False)
    is_test_table: bool = False  # its sheet is selected by `test_sheet`
    preferred_sheet: str | None = None  # used if `sheet` is None and several sheets hold a table
    # If False, a duration is its source's text: the count of a typed column's unit, or H:MM:SS in a workbook.
    durations_in_seconds: bool = True

    def reject_options(self, keywords: Iterable[str], reason: str) -> None:
        """Raise InputError if one of the options is set. A test table may have another format."""
        for keyword in keywords:
            if getattr(self, keyword) is not None and (keyword == "sheet" or not self.is_test_table):
                name = self.sheet_keyword if keyword == "sheet" else keyword
                raise InputError(f"{format_option(name)} does not apply: {reason}. Leave it out.")

    @property
    def sheet_keyword(self) -> str:
        return "test_sheet" if self.is_test_table else "sheet"


DEFAULT_READ_OPTIONS = ReadOptions()


def parse_separator(value: Any) -> str | None:
    """Return the separator that `value` is or names. Raises ValueError for any other value."""
    if value is None:
        return None
    separator = _SEPARATORS_BY_NAME.get(str(value).lower(), str(value))
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0':
        raise ValueError("it should be one punctuation character, 'tab' or 'space'")
    return separator


def parse_header_row(value: Any) -> int | Literal["none"] | None:
    """Return a row number or "none". Raises ValueError for any other value."""
    if value is None:
        return None
    text = str(value).strip().lower()
    if text == "none":
        return "none"
    if not text.isdecimal() or len(text) > 9 or not int(text):
        raise ValueError("it should be a row number from 1, or 'none'")
    return int(text)


def _parse_decimal(value: Any) -> str | None:
    if value not in (None, ".", ","):
        raise ValueError("it should be '.' or ','")
    return None if value is None else str(value)


def parse_read_options(
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    header_row: int | str | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    expected_names: Collection[str] = (),
) -> ReadOptions:
    """Validate the file options of a job or a prediction.

    Raises:
        InputError: An option has an invalid value.
    """
    parsed: dict[str, Any] = {}
    for keyword, value, parse in (
        ("decimal", decimal, _parse_decimal),
        ("separator", separator, parse_separator),
        ("header_row", header_row, parse_header_row),
    ):
        try:
            parsed[keyword] = parse(value)
        except ValueError as error:
            raise InputError(f"{format_option(keyword)} cannot be {value!r}: {error}.") from None
    markers = [missing] if isinstance(missing, str | int | float) else () if missing is None else missing
    return ReadOptions(
        sheet=sheet,
        missing=tuple(str(marker).strip() for marker in markers),
        expected_names=expected_names,
        **parsed,
    )
