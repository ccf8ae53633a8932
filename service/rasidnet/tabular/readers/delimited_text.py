"""Reads delimited and space-aligned text."""

import contextlib
import csv
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rasidnet.engine.arrays import IntArray
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.readers.header_detection import (
    MAX_FOOTER_ROWS,
    SAMPLE_ROWS,
    Layout,
    detect_layout,
    find_footer,
)
from rasidnet.tabular.readers.number_parsing import (
    COMMON_NULL_TOKENS,
    detect_decimal_separator,
    is_non_numeric,
)
from rasidnet.tabular.readers.raw_table import (
    RawTable,
    RowBatch,
    check_column_count,
    describe_skipped_rows,
    make_column_names,
)
from rasidnet.tabular.readers.read_options import (
    ALIGNING_SEPARATORS,
    WHITESPACE_SEPARATOR,
    ReadOptions,
)
from rasidnet.tabular.readers.separator_detection import (
    TextSample,
    detect_separator,
    get_delimiter,
    split_lines,
)
from rasidnet.tabular.readers.text_chunks import iter_text_chunks
from rasidnet.tabular.readers.text_header import resolve_header
from rasidnet.tabular.readers.text_records import Records, RecordScanner, convert_whitespace_to_tabs
from rasidnet.text_formatting import format_count

SAMPLE_BYTES = 1 << 18
MAX_EMPTY_ROWS = 1_100_000  # a spreadsheet may export all of its 1,048,576 rows
MAX_EMPTY_BYTES = 1 << 26
_MAX_LINES_PER_ROW = 3
_MAX_PADDING_FACTOR = 30
_MAX_LEADING_LINES = 20_000
_ARROW_BLOCK_BYTES_PER_COLUMN = 1 << 14
_DECIMAL_MARK_PATTERN = re.compile(rb"[.,](?<=\d.)\d")
_UNSUPPORTED_FORMAT_PATTERNS = {
    "JSON": re.compile(rb'\s*(\[\s*[{\[]|\{\s*")'),
    "in the sparse format of LIBSVM": re.compile(rb"[-+.\d]+( 1:[-+.\deE]+ 2:| \d+:[-+\d]*\.\d+ \d+:)"),
    "HTML or XML": re.compile(rb"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE),
}


def _count_lines(data: bytes) -> int:
    """Count the line feeds in slices that fit the CPU cache, which is faster than `bytes.count`."""
    characters, size = np.frombuffer(data, np.uint8), 1 << 16
    return sum(
        int(np.count_nonzero(characters[i : i + size] == ord("\n"))) for i in range(0, len(data), size)
    )


@dataclass(kw_only=True)
class _TextParser:
    """Parses the lines below the header."""

    label: str
    sample: TextSample
    layout: Layout
    column_count: int  # `layout.width` without trailing columns that have no name and no values
    min_cell_count: int
    decimal: str
    has_r_quoting: bool
    notes: list[str]
    numeric_column_indices: set[int] = field(default_factory=set)

    def _parse_ragged_row(self, text: str, row_number: int) -> list[str]:
        """Return the cells of a row that differs from the others only in empty cells at its end."""
        try:
            cells = next(csv.reader([text], delimiter=get_delimiter(self.sample.separator)))
        except csv.Error:
            cells = [text]
        if len(cells) < self.min_cell_count or any(map(str.strip, cells[self.column_count :])):
            raise InputError(
                f"Row {row_number} of {self.label} has {format_count(len(cells), 'cell')} where the others "
                f"have {self.column_count}: {text[:60]!r}. Correct or delete that row."
            )
        return (cells + [""] * self.column_count)[: self.column_count]

    def _parse_records(self, data: bytes, rows: IntArray, float_columns: Collection[int]) -> RowBatch:
        ragged_rows: dict[int, list[str]] = {}
        errors: list[InputError] = []

        def on_invalid_row(row: Any) -> str:
            if float_columns:
                return "error"
            try:
                ragged_rows[row.number - 1] = self._parse_ragged_row(row.text, rows[row.number - 1])
            except InputError as error:
                errors.append(error)
            return "error" if errors else "skip"

        width, has_quotes = self.layout.width, b'"' in data
        types = {str(c): pa.float64() if c in float_columns else pa.string() for c in range(width)}
        # Arrow passes over a block once per column, so a small block stays in the CPU cache. A row longer
        # than the block is an error, after which the caller parses the chunk again as text, in one block.
        block_size = _ARROW_BLOCK_BYTES_PER_COLUMN * width if float_columns else len(data) + 1
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=get_delimiter(self.sample.separator),
                    newlines_in_values=has_quotes,
                    invalid_row_handler=on_invalid_row,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    check_utf8=False,
                    null_values=["NA"] if self.has_r_quoting else COMMON_NULL_TOKENS,
                    strings_can_be_null=self.has_r_quoting,
                    quoted_strings_can_be_null=not self.has_r_quoting,
                    decimal_point=self.decimal,
                ),
            )
        except pa.ArrowInvalid as error:
            raise (errors[0] if errors else error) from None
        if table.num_rows + len(ragged_rows) != len(rows):
            raise InputError(
                f"{self.label} has an unmatched quote between rows {rows[0]} and {rows[-1]}. "
                "Correct that cell."
            )
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        self._check_trailing_columns(
            columns[self.column_count :], np.delete(rows, list(ragged_rows)) if ragged_rows else rows
        )
        columns = columns[: self.column_count]
        if ragged_rows:
            is_ragged = np.isin(np.arange(len(rows)), list(ragged_rows))
            order = np.argsort(np.argsort(is_ragged, kind="stable"))
            columns = [
                pa.concat_arrays([column, pa.array(cells, pa.string())]).take(order)
                for column, cells in zip(columns, zip(*ragged_rows.values(), strict=True), strict=True)
            ]
        return RowBatch(rows, columns)

    def _check_trailing_columns(self, columns: list[Any], rows: IntArray) -> None:
        for column in columns:
            index = pc.index(pc.not_equal(pc.utf8_trim_whitespace(column), ""), True).as_py()
            if index >= 0:
                raise InputError(
                    f"Row {rows[index]} of {self.label} has {column[index].as_py()[:40]!r} after its last "
                    "named column. Name that column, or delete the cell."
                )

    def _parse_chunk(self, data: bytes, rows: IntArray) -> RowBatch:
        if self.numeric_column_indices:
            with contextlib.suppress(pa.ArrowInvalid):
                batch = self._parse_records(data, rows, self.numeric_column_indices)
                if batch.drop_empty_rows() is batch:  # only text tells an empty row from a row of NA
                    return batch
        return self._parse_records(data, rows, ()).drop_empty_rows()

    def _try_parse_regular_chunk(self, data: bytes, row_count: int, line_count: int) -> RowBatch | None:
        """Parse a chunk without scanning its lines, if each turns out to be one row with plain numbers."""
        if not self.numeric_column_indices or b"#" in data:
            return None
        if b'"' in data:
            has_open_quote = data.count(b'"', data.rfind(b"\n", 0, -1) + 1) % 2
            if has_open_quote or (b" " in data and self.sample.separator.encode() + b' "' in data):
                return None
        with contextlib.suppress(pa.ArrowInvalid, InputError):
            batch = self._parse_records(
                data, np.arange(line_count) + row_count + 1, self.numeric_column_indices
            )
            return batch if batch.drop_empty_rows() is batch else None
        return None

    def _remove_footer(self, data: bytes) -> bytes:
        end = len(data.rstrip(b" \t\n" + self.sample.separator.encode()))
        data = data[: data.find(b"\n", end) + 1]
        lines = data[-SAMPLE_BYTES:].split(b"\n")[:-1][len(data) > SAMPLE_BYTES :][-4 * MAX_FOOTER_ROWS :]
        tail = split_lines(
            b"".join(line + b"\n" for line in lines) or b"\n",
            self.sample.separator,
            has_comments=self.sample.has_comments,
        )
        rows = [[] if index in tail.comment_rows else row for index, row in enumerate(tail.rows)]
        rows = [
            row + [""] * (self.layout.width - len(row)) if len(row) >= self.min_cell_count else row
            for row in rows
        ]
        footer = find_footer(rows, self.layout)
        footer_size = sum(len(line) + 1 for line in lines[tail.line_offsets[footer] :])
        # With an odd number of quotes, the lines may be the end of a cell that starts above them.
        if footer == len(rows) or data.count(b'"', len(data) - footer_size) % 2:
            return data
        self.notes.append(describe_skipped_rows(rows[footer:], "below"))
        return data[: len(data) - footer_size]

    def _make_empty_rows_error(self, row_count: int) -> InputError:
        return InputError(
            f"{self.label} has too many empty rows and comments in its first {row_count:,} rows: the "
            f"limit is {MAX_EMPTY_ROWS:,}, or {MAX_EMPTY_BYTES:,} bytes. Delete them."
        )

    def iter_batches(self, chunks: Iterator[tuple[bytes, bool]], row_count: int) -> Iterator[RowBatch]:
        """Yield the rows in `chunks`, which follow `row_count` other rows of the file."""
        scanner = RecordScanner(
            get_delimiter(self.sample.separator), self.layout.width, has_comments=self.sample.has_comments
        )
        remainder, comment_count = b"", 0
        empty_row_budget, empty_byte_budget = MAX_EMPTY_ROWS, MAX_EMPTY_BYTES
        for chunk, is_last in chunks:
            empty_byte_budget -= len(chunk)
            if is_last and (chunk or remainder):
                chunk, remainder = self._remove_footer(remainder + chunk), b""
            if not chunk:
                continue
            chunk = convert_whitespace_to_tabs(chunk, self.sample.separator)
            line_count = _count_lines(chunk)
            if line_count - _MAX_LINES_PER_ROW * (len(chunk) - line_count) > empty_row_budget:
                raise self._make_empty_rows_error(row_count + line_count)
            batch = None if remainder else self._try_parse_regular_chunk(chunk, row_count, line_count)
            if batch:
                records = Records(chunk, batch.rows - row_count - 1, len(batch.rows), 0, b"")
            else:
                records = scanner.scan_chunk(remainder + chunk, is_last=is_last)
                if len(records.row_indices):
                    batch = self._parse_chunk(records.data, records.row_indices + row_count + 1)
            empty_row_budget -= records.row_count
            if batch and len(batch.rows):
                # Each row of data allows for some spacing and padding around it.
                empty_row_budget += _MAX_LINES_PER_ROW * len(batch.rows)
                empty_byte_budget += _MAX_PADDING_FACTOR * len(records.data)
                yield batch
            remainder, row_count = records.remainder, row_count + records.row_count
            comment_count += records.comment_count
            if min(empty_row_budget, empty_byte_budget) < 0:
                raise self._make_empty_rows_error(row_count)
        if comment_count:
            self.notes.append(
                f"skipped {format_count(comment_count, 'row')} starting with # inside the table"
            )


def _find_line_offset(data: bytes, line_index: int) -> int:
    """Return the offset at which a line starts, or the length of `data` if it has fewer lines."""
    return len(data) - len(rest[0]) if (rest := data.split(b"\n", line_index)[line_index:]) else len(data)


def _take_sample(data: bytes) -> bytes:
    """Return the leading comments and empty lines, and up to `SAMPLE_ROWS` further lines."""
    leading = re.match(rb"(?:(?:#[^\n]*+|[ \t]*+)\n){0,%d}+" % _MAX_LEADING_LINES, data)
    start = leading.end() if leading and leading.end() < len(data) else 0
    end = start + _find_line_offset(data[start : start + 2 * SAMPLE_BYTES], SAMPLE_ROWS)
    end = min(end, max(start + SAMPLE_BYTES, start + _find_line_offset(data[start:], 4)))
    return data[: data.find(b"\n", max(0, end - 1)) + 1] or b"\n"


def _has_r_quoting(sample: TextSample, lines: list[str], layout: Layout) -> bool:
    """Whether all text is quoted, as R writes it. An unquoted NA is then missing in any column."""
    if layout.header_index is None or not lines[sample.line_offsets[layout.header_index]].startswith('"'):
        return False
    if any("" in row for row in sample.rows[layout.first_data_row :]):
        return False
    body = "\n".join(lines[sample.line_offsets[layout.first_data_row] :])
    return '"' in body and not re.search(r"[^\W\d_eE]", re.sub(r'"[^"]*"|NaN|NA|Inf|TRUE|FALSE', "", body))


def _include_optional_columns(layout: Layout, rows: list[list[str]], separator: str) -> Layout:
    """Widen `layout` to its header if some rows fill the additional columns with text."""
    width = len(layout.header or ())
    extra_cells = [
        cell for row in rows[layout.first_data_row :] if len(row) == width for cell in row[layout.width :]
    ]
    is_optional = separator not in ALIGNING_SEPARATORS and any(map(is_non_numeric, extra_cells))
    return replace(layout, width=width) if is_optional else layout


def _extend_decimal_sample(rows: list[list[str]], rest: bytes, separator: str) -> list[list[str]]:
    """If no cell of `rows` has a point or a comma after a digit, add the first such rows of `rest`."""
    if separator == "," or any(_DECIMAL_MARK_PATTERN.search(" ".join(row).encode()) for row in rows):
        return rows
    if not (match := _DECIMAL_MARK_PATTERN.search(rest)):
        return rows
    lines = _take_sample(rest[rest.rfind(b"\n", 0, match.start()) + 1 :])
    return rows + [row for row in split_lines(lines, separator).rows if len(row) > 1]


def open_text(file: BinaryIO, label: str, options: ReadOptions) -> RawTable:
    """Detect the format of a text file from its first lines, and return its rows as a stream."""
    chunks = iter_text_chunks(file, label)
    data, is_last = next(chunks)
    for format_name, pattern in _UNSUPPORTED_FORMAT_PATTERNS.items():
        if pattern.match(data[:1000]):
            raise InputError(f"{label} is {format_name}, which is not supported. Save it as CSV or Parquet.")
    skipped_line_count = options.header_row - 1 if isinstance(options.header_row, int) else 0
    data = data[_find_line_offset(data, skipped_line_count) :]
    head = _take_sample(data)
    if options.separator not in (None, WHITESPACE_SEPARATOR) and str(options.separator).encode() not in head:
        raise InputError(f"{label} does not contain {format_option('separator', options.separator)}.")
    sample = detect_separator(head) if options.separator is None else split_lines(head, options.separator)
    check_column_count(sample.width, label)

    lines = head.decode().split("\n")
    rows = [[] if index in sample.comment_rows else row for index, row in enumerate(sample.rows)]
    if isinstance(options.header_row, int):
        rows[0] = sample.rows[0]
    layout = detect_layout(rows, sample.width, label, options)
    layout = _include_optional_columns(layout, rows, sample.separator)
    header = None
    if options.header_row != "none":
        is_explicit = options.header_row is not None
        header = resolve_header(sample, lines, layout, label, skipped_line_count + 1, is_explicit)
    body = [row for row in rows[layout.first_data_row :] if len(row) in (sample.width, layout.width)]
    column_count = layout.width
    while header and column_count > 1 and not any(any(row[column_count - 1 :]) for row in [header, *body]):
        column_count -= 1
    # A row may omit text columns at its end, such as remarks. Any other short row has lost a cell.
    has_optional_cells = header and layout.numeric_columns and sample.separator not in ALIGNING_SEPARATORS
    min_cell_count = max(layout.numeric_columns) + 1 if has_optional_cells else column_count

    skipped_rows = [
        row
        for index, row in enumerate(rows[: layout.first_data_row])
        if (index != layout.header_index or not header) and not "".join(row).lower().startswith("sep=")
    ]
    parser = _TextParser(
        label=label,
        sample=sample,
        layout=layout,
        column_count=column_count,
        min_cell_count=min_cell_count,
        decimal=options.decimal
        or detect_decimal_separator(
            _extend_decimal_sample(body, data[len(head) :], sample.separator), label, sample.separator[0]
        ),
        has_r_quoting=_has_r_quoting(sample, lines, layout),
        notes=[describe_skipped_rows(skipped_rows, "above")] if any(map(any, skipped_rows)) else [],
    )
    first_chunk = data[_find_line_offset(data, sample.line_offsets[layout.first_data_row]) :]
    table = RawTable(
        label=label,
        names=make_column_names(header, column_count, label),
        has_header=header is not None,
        decimal=parser.decimal,
        batches=parser.iter_batches(
            itertools.chain([(first_chunk, is_last)], chunks), skipped_line_count + layout.first_data_row
        ),
        notes=parser.notes,
        numeric_column_indices=parser.numeric_column_indices,
    )
    return replace(table, null_text="NA") if parser.has_r_quoting else table
