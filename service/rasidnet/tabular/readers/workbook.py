"""Reads spreadsheet workbooks: xlsx, xls, xlsb and ods."""

import datetime
import zipfile
import zlib
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import python_calamine

from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option
from rasidnet.tabular.readers.header_detection import MAX_FOOTER_ROWS, SAMPLE_ROWS, detect_layout, find_footer
from rasidnet.tabular.readers.number_parsing import detect_decimal_separator
from rasidnet.tabular.readers.raw_table import (
    RawTable,
    RowBatch,
    check_column_count,
    describe_skipped_rows,
    make_column_names,
)
from rasidnet.tabular.readers.read_options import ReadOptions
from rasidnet.tabular.readers.workbook_limits import WorkbookArchive
from rasidnet.tabular.table import normalise_name

_READ_ERRORS = (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError)
_PREVIEW_ROWS = 100


class _Workbook:
    def __init__(self, file: BinaryIO, label: str) -> None:
        self._label = label
        self._archive = WorkbookArchive(file, label) if file.read(2) == b"PK" else None
        file.seek(0)
        self._book = python_calamine.load_workbook(file)

    def _load_sheet(self, name: str) -> python_calamine.CalamineSheet:
        if self._archive:
            self._archive.check_sheet(name)
        try:
            return self._book.get_sheet_by_name(name, load_merged_cells=True)
        except python_calamine.MergedCellsNotSupported:
            return self._book.get_sheet_by_name(name, load_merged_cells=False)

    def _find_sheet_name(self, name: str | None) -> str | None:
        matches = (
            other for other in self._book.sheet_names if normalise_name(other) == normalise_name(name or "")
        )
        return next(matches, None)

    def select_sheet(self, options: ReadOptions) -> python_calamine.CalamineSheet:
        """Return the named sheet, or else the only visible sheet that holds a table."""
        if options.sheet is not None:
            if name := self._find_sheet_name(options.sheet):
                return self._load_sheet(name)
            raise make_unknown_name_error(f"sheet in {self._label}:", options.sheet, self._book.sheet_names)
        if name := self._find_sheet_name(options.preferred_sheet):
            return self._load_sheet(name)
        sheets = [
            self._load_sheet(metadata.name)
            for metadata in self._book.sheets_metadata
            if metadata.visible == python_calamine.SheetVisibleEnum.Visible
            and metadata.typ == python_calamine.SheetTypeEnum.WorkSheet
        ]
        if not sheets:
            raise InputError(
                f"{self._label} has no visible worksheet. Name one with {format_option('sheet')}."
            )
        tables = [sheet for sheet in sheets if sheet.height > 1]
        if len(tables) > 1:
            tables = [sheet for sheet in tables if not _is_notes_sheet(sheet)] or tables
        if len(tables) > 1:
            raise InputError(
                f"{self._label} has data on several sheets: {', '.join(sheet.name for sheet in tables)}. "
                f"Choose one with {format_option(options.sheet_keyword)}."
            )
        return (tables or sheets)[0]


def _is_notes_sheet(sheet: python_calamine.CalamineSheet) -> bool:
    """Whether the sheet is a short list of text, such as a description of the columns."""
    if sheet.height > _PREVIEW_ROWS or sheet.width > 3:
        return False
    return not any(isinstance(cell, int | float) for row in sheet.to_python() for cell in row)


def _read_values(sheet: python_calamine.CalamineSheet) -> list[list[Any]]:
    """Return the cells from A1, with the value of a vertically merged range repeated in each of its rows."""
    values: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    try:
        merged_ranges = sheet.merged_cell_ranges
    except python_calamine.CalamineError:  # ods
        return values
    for (first_row, column), (last_row, _) in merged_ranges:
        if first_row < len(values) and column < len(values[first_row]):
            for row in values[first_row + 1 : last_row + 1]:
                row[column] = values[first_row][column]
    return values


def _format_cell(cell: Any, decimal: str, options: ReadOptions) -> str:
    if isinstance(cell, datetime.timedelta) and options.durations_in_seconds:
        cell = cell.total_seconds()
    if type(cell) is float:
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return cell.value if isinstance(cell, python_calamine.CellError) else str(cell).strip()


def open_workbook(file: BinaryIO, label: str, options: ReadOptions) -> RawTable:
    """Read one sheet of a workbook."""
    try:
        sheet = _Workbook(file, label).select_sheet(options)
        check_column_count(sheet.width, label)
        values = _read_values(sheet)
    except _READ_ERRORS as error:
        raise InputError(
            f"{label} cannot be read as a workbook ({error}). "
            "Save it again as xlsx, or extract it if it is a "
            "zip archive."
        ) from None
    skipped_row_count = options.header_row - 1 if isinstance(options.header_row, int) else 0
    values = values[skipped_row_count:]
    # Only numbers that were typed as text can have a decimal comma. Numeric cells are formatted to match.
    text_cells = [
        [cell.strip() if isinstance(cell, str) else "" for cell in row] for row in values[:SAMPLE_ROWS]
    ]
    decimal = options.decimal or detect_decimal_separator(text_cells, label)
    rows = [[_format_cell(cell, decimal, options) for cell in row] for row in values]
    layout = detect_layout(rows[:SAMPLE_ROWS], len(rows[0]) if rows else 0, label, options)

    filled = [index for index in range(layout.first_data_row, len(rows)) if any(rows[index])]
    tail_start = filled[-2 * MAX_FOOTER_ROWS :][0] if filled else len(rows)
    footer = tail_start + find_footer(rows[tail_start:], layout)
    indices = [index for index in filled if index < footer]
    rows_above = [
        row for index, row in enumerate(rows[: layout.first_data_row]) if index != layout.header_index
    ]
    notes = [
        describe_skipped_rows(skipped_rows, position)
        for skipped_rows, position in ((rows_above, "above"), (rows[footer:], "below"))
        if any(map(any, skipped_rows))
    ]
    columns = [
        pa.array([rows[index][column] for index in indices], pa.string()) for column in range(layout.width)
    ]
    return RawTable(
        label=label,
        names=make_column_names(layout.header, layout.width, label),
        has_header=layout.header is not None,
        decimal=decimal,
        batches=iter([RowBatch(np.array(indices, np.int64) + skipped_row_count + 1, columns)]),
        notes=notes,
    )
