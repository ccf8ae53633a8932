"""Finds the header, the first data row and the footer among the rows of a text file or a worksheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.readers.number_parsing import is_non_numeric, is_number
from rasidnet.tabular.readers.read_options import ReadOptions
from rasidnet.tabular.table import normalise_name

SAMPLE_ROWS = 1000
MAX_FOOTER_ROWS = 50
_MAX_METADATA_ROWS = 30
_TYPED_ROW_COUNT = 100
_RULER_PATTERN = re.compile(r"[-–—=_:+ ]*")
_CALCULATION_ERROR_PATTERN = re.compile(r"#[A-Z/0]+[!?]|[-+]?(?i:inf|infinity)")
_SUMMARY_LABEL_PATTERN = re.compile(
    r"((grand )?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median"
    r"|standard deviation|std?\.? ?dev)[.:]?",
    re.IGNORECASE,
)
# These may also be names or codes, so their rows belong to the footer only below one of the labels above.
_AMBIGUOUS_SUMMARY_PATTERN = re.compile(r"(min|minimum|max|maximum|sd|std|count|n)[.:]?", re.IGNORECASE)
_UNIT_PATTERN = re.compile(
    r"[\[(<].*[\])>]|.{0,8}[/%°²³^$€£].{0,8}|[-–—]+|[nµμumcdhkMG]?(m[23]?|g|s|N|Nm|Pa|V|A|W|Wh|J|Hz|[lL]|mol|bar)"
    r"|[KCFh]|(?i:min|sec|hrs?|days?|years?|yrs?|deg\w*|rad|rpm|ppm|ppb|psi|db|ohms?|in|ft|lbs?|mph|usd|eur"
    r"|units?|continuous|discrete|numeric|string|float|int|integer)"
)

type Row = list[str]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The position of a table within the sampled rows."""

    width: int
    header: Row | None  # its length can differ from `width` in a text file
    header_index: int | None
    first_data_row: int
    numeric_columns: Sequence[int]


def _is_mostly_numeric(cells: Sequence[str]) -> bool:
    numeric_majority = 0
    for seen_count, cell in enumerate(cells, 1):
        numeric_majority += 1 if is_number(cell) else -is_non_numeric(cell)
        if abs(numeric_majority) > len(cells) - seen_count:
            break
    return numeric_majority > 0


def _count_cell_types(row: Row, numeric_columns: Sequence[int]) -> tuple[int, int]:
    """Return the counts of numbers and of text in the numeric columns."""
    cells = [row[column] for column in numeric_columns if column < len(row)]
    number_count = sum(map(is_number, cells))
    sodium_count = 0 if number_count else cells.count("Na")  # a name that looks like a missing value
    return number_count, sum(map(is_non_numeric, cells)) + sodium_count


def _count_filled_cells(row: Row) -> int:
    return sum(map(bool, row))


def _is_ruler(row: Row) -> bool:
    return all(map(_RULER_PATTERN.fullmatch, row))


def _has_width(row: Row, width: int) -> bool:
    return len(row) >= width and not any(row[width:])


def _parse_plain_numbers(row: Row) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in row if re.fullmatch(r"-?\d+([.,]\d+)?", cell)]


def _is_monotonic(values: Sequence[float]) -> bool:
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


class _LayoutDetector:
    def __init__(self, rows: Sequence[Row], width: int, options: ReadOptions) -> None:
        self._rows, self._width = rows, width
        self._expected_names = {
            normalise_name(name) for name in options.expected_names if not is_number(name)
        }
        self._filled = [index for index, row in enumerate(rows) if any(row)]
        table = [rows[index] for index in self._filled if _has_width(rows[index], width)]
        self._table = table
        self._body = table[len(table) // 2 :]
        self._used_columns = [column for column in range(width) if any(row[column] for row in self._body)]
        spaced_rows = self._body[:: 1 + len(self._body) // _TYPED_ROW_COUNT]
        self.numeric_columns = [
            column
            for column in self._used_columns
            if _is_mostly_numeric([row[column] for row in spaced_rows])
        ]

    @property
    def is_empty(self) -> bool:
        return not self._table

    def _count_types(self, row: Row) -> tuple[int, int]:
        return _count_cell_types(row, self.numeric_columns)

    def _spans_table(self, row: Row) -> bool:
        filled_count = sum(bool(row[column]) for column in self._used_columns if column < len(row))
        return 2 * filled_count > len(self._used_columns) or (
            _has_width(row, self._width) and filled_count == 1 and not row[0] and self._width == 2
        )

    def _is_data(self, row: Row) -> bool:
        number_count, text_count = self._count_types(row)
        return _has_width(row, self._width) and number_count > 0 and not text_count

    def _count_expected_names(self, row: Row) -> int:
        return len(self._expected_names.intersection(map(normalise_name, row))) if self._expected_names else 0

    def _count_recurring_cells(self, row: Row) -> int:
        """Count the text cells whose value occurs again in their column."""
        return sum(
            is_non_numeric(row[column])
            and any(
                other is not row and other != row and other[column] == row[column] for other in self._table
            )
            for column in self._used_columns
            if column < len(row) and column not in self.numeric_columns
        )

    def _resembles_data(self, row: Row) -> bool:
        """Whether a row has a recurring category, a date or code like the others, or a failed calculation."""
        shapes = [[re.sub(r"\d+", "0", cell) for cell in cells] for cells in (row, self._body[-1])]
        has_same_shape = any(
            shape == other and shape.count("0") > 1 for shape, other in zip(*shapes, strict=False)
        )
        has_error = any(map(_CALCULATION_ERROR_PATTERN.fullmatch, row))
        return has_same_shape or has_error or bool(self._count_recurring_cells(row))

    def _is_numeric_header(self, row: Row) -> bool:
        """Whether the first row holds numbers that name columns: years, wavelengths or pandas' 0, 1, 2."""
        if self._count_expected_names(row) and not self._count_recurring_cells(row):
            return True
        values = _parse_plain_numbers(row)
        others = [other for other in self._body[-30:] if other is not row]
        if not others or len(values) < max(2, self._count_types(row)[0]) or not _is_monotonic(values):
            return False
        is_integer = all(cell.isdecimal() for cell in row if is_number(cell))
        if is_integer and all(1800 <= value <= 2100 for value in values):
            return not any(
                1800 <= value <= 2100 for other in others[:3] for value in _parse_plain_numbers(other)
            )
        other_values = list(map(_parse_plain_numbers, others))
        is_range = is_integer and values == list(range(len(values)))
        if is_range and all(not all(map(float.is_integer, numbers)) for numbers in other_values[:3]):
            return True
        if 5 * sum(map(_is_monotonic, other_values)) > len(others):
            return False
        is_evenly_spaced = len({round(second - first, 6) for first, second in pairwise(values)}) == 1
        return len(values) > (4 if is_evenly_spaced else 9)

    def _find_first_data_row(self) -> int:
        """Return the first row of numbers that does not belong to a block of metadata above a header."""
        rows, first = self._rows, None
        has_header = False
        data_count = 0
        for previous, index in pairwise([-1, *self._filled]):
            row = rows[index]
            if self._is_data(row):
                first, data_count = index if first is None else first, data_count + 1
                if data_count > (2 if has_header else _MAX_METADATA_ROWS):
                    break
                continue
            number_count, text_count = self._count_types(row)
            is_header = text_count > 0 and not number_count and self._spans_table(row)
            if first is None:
                has_header = is_header
            elif is_header and row not in self._body and not self._count_recurring_cells(row):
                is_separated = previous + 1 < index or not self._is_data(rows[previous])
                if is_separated or self._count_expected_names(row):
                    first, data_count, has_header = None, 0, True
        if first is None:  # every row has an invalid cell
            first = next(index for index in self._filled if self._count_types(rows[index])[0])
        return first

    def _is_units_row(self, row: Row, above: Row) -> bool:
        """Whether `row`, rather than being the header, annotates the row above it."""
        if not self._spans_table(above) or (len(above) != len(row) and _has_width(row, self._width)):
            return False
        if self._count_expected_names(above) != self._count_expected_names(row):
            return self._count_expected_names(above) > self._count_expected_names(row)
        if self._count_types(above)[0] and not self._is_numeric_header(above):
            return False  # metadata such as "Gain,2"
        cells, cells_above = list(filter(None, row)), list(filter(None, above))
        if len(cells) != len(cells_above):
            return len(cells) < len(cells_above)
        if len(set(cells_above)) < len(cells_above):
            return False
        unit_count = sum(bool(_UNIT_PATTERN.fullmatch(cell)) for cell in cells)
        return 2 * unit_count >= len(cells) or not any(" " in cell for cell in above)

    def _is_invalid_data(self, row: Row, has_row_above: bool) -> bool:
        """Whether a row above the first valid one is data with invalid, missing or too few cells."""
        number_count, text_count = self._count_types(row)
        if not has_row_above:
            if not _has_width(row, self._width) or self._is_numeric_header(row):
                return False
            return number_count > text_count or (not text_count and bool(self._count_recurring_cells(row)))
        if _is_ruler(row):
            return False
        if not _has_width(row, self._width):
            return 2 * sum(map(is_number, row)) >= len(row)
        return number_count >= text_count or self._resembles_data(row)

    def skip_annotations(self, header_index: int) -> int:
        """Return the first data row below a known header: rulers and one row of units are skipped."""
        first, has_units = header_index + 1, False
        for index in (index for index in self._filled if index > header_index):
            row = self._rows[index]
            if not _is_ruler(row):
                if has_units or not self.numeric_columns or self._is_invalid_data(row, True):
                    break
                has_units = True
            first = index + 1
        return first

    def _find_text_header(self) -> tuple[int | None, int]:
        candidates = [index for index in self._filled if self._spans_table(self._rows[index])] or self._filled
        named = [
            index
            for index in candidates[:_MAX_METADATA_ROWS]
            if self._count_expected_names(self._rows[index])
        ]
        index = next(
            iter(named or [i for i in candidates if len(self._rows[i]) >= self._width - 1] or candidates)
        )
        row = self._rows[index]
        is_repeated = self._width == 1 and sum(other == row for other in self._table) > 1
        if not named and (is_repeated or 2 * self._count_recurring_cells(row) >= len(self._used_columns)):
            return None, index
        return index, self.skip_annotations(index)

    def find_header(self) -> tuple[int | None, int]:
        """Return the indices of the header, if there is one, and of the first data row."""
        if not self.numeric_columns:
            return self._find_text_header()
        rows, first = self._rows, self._find_first_data_row()
        above = [index for index in self._filled if index < first and not _is_ruler(rows[index])]
        above = [index for index in above if not rows[index][0].lower().startswith("sep=")]

        def has_header_above(position: int) -> bool:
            return any(
                self._spans_table(rows[index]) and self._count_types(rows[index])[1]
                for index in above[max(0, position - _MAX_METADATA_ROWS) : position]
            )

        while above and self._is_invalid_data(rows[above[-1]], has_header_above(len(above) - 1)):
            first = above.pop()
        while (
            len(above) > 1
            and above[-2] + 1 == above[-1]
            and self._is_units_row(rows[above[-1]], rows[above[-2]])
        ):
            above.pop()
        # A remark in one cell may stand between the header and the data.
        for index in reversed(above[-2:]):
            row = rows[index]
            if self._spans_table(row) and (self._count_types(row)[1] or len(row) != self._width):
                return index, first
            if self._spans_table(row) and self._is_numeric_header(row):
                return index, first
        if self._is_numeric_header(rows[first]):
            return first, self.skip_annotations(first)
        return None, first

    def find_first_table_row(self) -> int:
        return next(
            (
                i
                for i in self._filled
                if _has_width(self._rows[i], self._width) and self._spans_table(self._rows[i])
            ),
            self._filled[0],
        )


def _qualify_names(header: Row, above: Row) -> Row:
    """Complete the empty and repeated names of a two-row header from the group names above it."""
    names, group = [], ""
    for name, name_above in zip(header, above, strict=True):
        group = name_above or group
        names.append(f"{group} {name}".strip() if name and header.count(name) > 1 else name or name_above)
    return names


def detect_layout(rows: Sequence[Row], width: int, label: str, options: ReadOptions) -> Layout:
    """Locate the table in `rows`.

    Args:
        rows: The first rows as trimmed cells. With a numeric `options.header_row`, they start at that row.
        width: The cell count of the table's rows.
        label: The source's name, for messages.
        options: The overrides and the expected column names.

    Raises:
        InputError: There is no table, or `options.header_row` is an empty row.
    """
    detector = _LayoutDetector(rows, width, options)
    header_index: int | None
    if isinstance(options.header_row, int):
        if not rows or not any(rows[0]):
            raise InputError(
                f"{format_option('header_row', options.header_row)} is an empty row of {label}, or is past "
                "its end. Count from 1, including empty rows."
            )
        header_index, first = 0, detector.skip_annotations(0)
    elif detector.is_empty:
        raise InputError(f"{label} holds no table. It needs one row per sample and one column per variable.")
    elif options.header_row == "none":
        header_index, first = None, detector.find_first_table_row()
    else:
        header_index, first = detector.find_header()
    header = None if header_index is None else rows[header_index]
    if header and header_index and len(rows[header_index - 1]) == len(header):
        above = rows[header_index - 1]
        header = _qualify_names(header, above) if _count_filled_cells(above) > 1 else header
    return Layout(
        width=width,
        header=header,
        header_index=header_index,
        first_data_row=first,
        numeric_columns=detector.numeric_columns,
    )


def find_footer(rows: Sequence[Row], layout: Layout) -> int:
    """Return the index in `rows`, the last rows of a table, at which notes or labelled totals begin."""
    footer = len(rows)
    filled = [index for index, row in enumerate(rows) if any(row)]
    for position in range(len(filled) - 1, max(0, len(filled) - MAX_FOOTER_ROWS - 1), -1):
        index = filled[position]
        row, follows_empty_row = rows[index], filled[position - 1] + 1 < index
        number_count, text_count = _count_cell_types(row, layout.numeric_columns)
        first_cell = next(filter(None, row))
        is_ragged = not _has_width(row, layout.width)
        is_remark = _count_filled_cells(row) == 1 < layout.width and is_non_numeric(first_cell)
        if _SUMMARY_LABEL_PATTERN.fullmatch(first_cell) and layout.width > 1:
            if any(first_cell in rows[other] for other in filled[:position]):
                break  # a category
            footer = index
        elif _AMBIGUOUS_SUMMARY_PATTERN.fullmatch(first_cell) and not follows_empty_row:
            continue
        elif _is_ruler(row) and (is_ragged or min(map(len, row)) > 1):
            footer = index
        elif not is_ragged and not is_remark and number_count >= text_count:
            break
        elif is_ragged and not is_non_numeric(first_cell):
            break  # a truncated row
        elif (
            follows_empty_row
            or (is_remark and text_count)
            or (is_ragged and not any(map(is_number, row[1:])))
        ):
            footer = index
    return footer
