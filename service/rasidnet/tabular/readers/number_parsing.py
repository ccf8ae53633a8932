"""Parses cells as numbers, in the notations of programs, spreadsheets and accounts."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.table import NULL_TOKENS

# In a numeric column, all of these are missing values.
NUMERIC_NULL_TOKENS = (*NULL_TOKENS, "none", "*", "***", "---")
COMMON_NULL_TOKENS = ("", "?", "N/A", "NULL", "null", "NA")
MAX_MAGNITUDE = 1e150  # above this, a sum of squares overflows
_PROBE_ROW_COUNT = 50

_CURRENCY = "[$€£¥]"
_GROUP_SEPARATORS = " \u00a0\u202f'’"
_NUMERIC_NULL_TOKEN_SET = frozenset(NUMERIC_NULL_TOKENS)


def _build_number_pattern(decimal: str) -> str:
    point, grouping = ("[.]", ",") if decimal == "." else (",", ".")
    integer = f"(?:[1-9][0-9]{{0,2}}(?:[{grouping}{_GROUP_SEPARATORS}][0-9]{{3}})+|[0-9]+)"
    digits = f"(?:{integer}(?:{point}[0-9]*)?|{point}[0-9]+)"
    space = f"[{_GROUP_SEPARATORS}]?"
    sign = f"(?:[-+−–]?(?:{_CURRENCY}{space})?|{_CURRENCY}{space}[-−–])"
    exponent = "(?:[eE][-+]?|[dD][-+])[0-9]+"  # Fortran writes 1.5D+03
    amount = f"{sign}{digits}(?:{exponent}|{space}(?:%|{_CURRENCY}))?"
    accounting = f"(?:{_CURRENCY}{space})?{digits}"  # accounts write −5 as (5) or as 5-
    return f"^(?:{amount}|[(]{accounting}[)]|{accounting}-)$"


NUMBER_PATTERNS = {decimal: _build_number_pattern(decimal) for decimal in ".,"}
_POINT_PATTERN, _COMMA_PATTERN = re.compile(NUMBER_PATTERNS["."]), re.compile(NUMBER_PATTERNS[","])


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal separator."""
    return bool(_POINT_PATTERN.match(cell) or _COMMA_PATTERN.match(cell))


def is_non_numeric(cell: str) -> bool:
    """Whether `cell` is neither a number nor a missing value."""
    return cell.casefold() not in _NUMERIC_NULL_TOKEN_SET and not is_number(cell)


def detect_decimal_separator(rows: Sequence[Sequence[str]], label: str, separator: str | None = None) -> str:
    """Return the decimal separator that more cells of `rows` require.

    Raises:
        InputError: The only evidence is a cell such as 1,234, or 1.234 in a column that also has 508.
    """
    point_count = comma_count = 0
    ambiguous_cells = []
    has_commas = any("," in "".join(row) for row in rows)
    for column in itertools.zip_longest(*rows, fillvalue=""):
        has_integers = any(cell.isdecimal() and len(cell) in (2, 3) for cell in column)
        for cell in column:
            if "." not in cell and "," not in cell:
                continue
            fits_point, fits_comma = bool(_POINT_PATTERN.match(cell)), bool(_COMMA_PATTERN.match(cell))
            point_count += fits_point and not fits_comma
            comma_count += fits_comma and not fits_point
            if point_count and not has_commas:
                return "."
            # Locales with a decimal comma do not separate cells by commas.
            if "," in cell:
                is_ambiguous = not (separator == "," and (has_integers or "$" in cell or "£" in cell))
            else:
                is_ambiguous = has_integers and separator not in (",", " ")
            if fits_point and fits_comma and is_ambiguous:
                ambiguous_cells.append(cell)
    if ambiguous_cells and not point_count and not comma_count:
        raise InputError(
            f"{ambiguous_cells[0]!r} in {label} could have a decimal separator or a thousands separator. Say "
            f"which character marks decimals: {format_option('decimal', ',')} or "
            f"{format_option('decimal', '.')}"
        )
    return "," if comma_count > point_count else "."


def to_trimmed_strings(cells: Any) -> Any:
    """Return an Arrow array as trimmed strings, with '' for nulls."""
    return pc.utf8_trim_whitespace(pc.fill_null(pc.cast(cells, pa.string()), ""))


def get_string_buffer(text: Any) -> bytes:
    """Return the concatenated cells of an Arrow array of strings."""
    return bytes(text.buffers()[2] or b"")


def _to_canonical_floats(values: Any) -> FloatArray:
    """Return the values with one bit pattern for NaN and one for zero, since the bits are hashed."""
    floats: FloatArray = values.to_numpy(zero_copy_only=False) + 0.0
    floats[np.isnan(floats)] = np.nan
    return floats


def try_cast_to_float(cells: Any, decimal: str) -> FloatArray | None:
    """Return an Arrow array's values if each cell is a plain number or a common null token; else None."""
    if pa.types.is_string(cells.type):
        if len(cells) > _PROBE_ROW_COUNT and try_cast_to_float(cells[:_PROBE_ROW_COUNT], decimal) is None:
            return None  # a failing cast is slow, because it visits every cell
        if decimal == ",":
            if b"." in get_string_buffer(cells):
                return None
            cells = pc.replace_substring(cells, ",", ".")
        cells = pc.if_else(pc.is_in(cells, pa.array(COMMON_NULL_TOKENS)), None, cells)
    try:
        return _to_canonical_floats(
            cells if cells.type == pa.float64() else pc.cast(cells, pa.float64(), safe=False)
        )
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def _cast_formatted_numbers(text: Any, decimal: str) -> Any:
    grouping = "," if decimal == "." else "."
    plain = pc.replace_substring_regex(text, f"{_CURRENCY}|[{_GROUP_SEPARATORS}{grouping}]", "")
    plain = pc.replace_substring_regex(plain, r"^[(](.*)[)]$|^(.*)-$", r"-\1\2")
    for old, new in (",", "."), ("−", "-"), ("–", "-"), ("%", "e-2"), ("D", "e"), ("d", "e"):
        plain = pc.replace_substring(plain, old, new)
    return pc.cast(plain, pa.float64())


def parse_formatted_numbers(trimmed: Any, decimal: str) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Parse trimmed strings.

    Returns:
        The values, with NaN for missing values and text, and a mask of the cells that hold text.
    """
    encoded = pc.dictionary_encode(trimmed)
    text, codes = encoded.dictionary, encoded.indices.to_numpy()
    is_valid = pc.match_substring_regex(text, f"{NUMBER_PATTERNS[decimal]}|^[-+]?(?i:inf|infinity)$")
    is_text = pc.invert(pc.or_(is_valid, pc.is_in(pc.utf8_lower(text), pa.array(NUMERIC_NULL_TOKENS))))
    values = np.full(len(text), np.nan)
    if is_valid.true_count:
        values = _to_canonical_floats(_cast_formatted_numbers(pc.if_else(is_valid, text, None), decimal))
    return values.take(codes), is_text.to_numpy(zero_copy_only=False).take(codes)


def normalise_marker(marker: str, decimal: str) -> str:
    """Return a missing-value marker that is a formatted number in plain notation, and any other as it is."""
    if not is_number(marker) or marker.lstrip("-+").isdecimal():
        return marker
    values = (to_numbers(pa.array([marker]), separator).item() for separator in (decimal, ".", ","))
    return repr(next(value for value in values if not np.isnan(value)))


def to_numbers(cells: Any, decimal: str) -> FloatArray:
    """Return an Arrow array's values, with NaN for missing values and text."""
    values = try_cast_to_float(cells, decimal)
    return parse_formatted_numbers(to_trimmed_strings(cells), decimal)[0] if values is None else values
