"""Splits the first lines of a text file into cells, and detects the separator."""

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass

from rasidnet.tabular.readers.number_parsing import is_number
from rasidnet.tabular.readers.read_options import ALIGNING_SEPARATORS, WHITESPACE_SEPARATOR, WIDE_SEPARATOR
from rasidnet.tabular.readers.text_records import RecordScanner, convert_whitespace_to_tabs, is_comment

# On a tie the first wins, because a comma may be a decimal separator.
_SEPARATORS = ("\t", ";", "|", WHITESPACE_SEPARATOR, ",", WIDE_SEPARATOR)
_SCORED_CELL_COUNT = 30
_SCORED_ROW_COUNT = 30


@dataclass(frozen=True, kw_only=True)
class TextSample:
    """Lines split by one separator. Empty lines are rows without cells, and comments are rows of one cell."""

    separator: str
    rows: list[list[str]]
    line_offsets: list[int]  # the index of each row's first line, and the line count
    is_malformed: list[bool]  # text follows a closing quote
    quoted_cells: frozenset[str]
    width: int
    has_comments: bool  # False if a leading number sign is part of a cell
    comment_rows: frozenset[int]


def get_delimiter(separator: str) -> str:
    """Return the character that separates cells once space-aligned text is converted."""
    return "\t" if separator in ALIGNING_SEPARATORS else separator


def _get_numeric_fraction(row: list[str]) -> float:
    cells = row[:_SCORED_CELL_COUNT] + row[_SCORED_CELL_COUNT:][-1:]
    return sum(map(is_number, cells)) / len(cells)


def _find_width(rows: list[list[str]]) -> int:
    """Return the cell count of the table's rows. Numeric rows outweigh the lines of a long preamble."""
    weights: Counter[int] = Counter()
    for width, run in itertools.groupby(reversed(rows), len):
        members = list(run)
        weight = (0.05 + _get_numeric_fraction(members[0])) * (len(members) - 0.5)
        weights[width] += weight  # type: ignore[assignment]
    return max(weights, key=weights.__getitem__, default=1)


def _has_comments(lines: list[str], separator: str) -> bool:
    """Whether a leading number sign marks a comment, and is not part of a label such as #3 or #FF0000."""
    marked_rows: list[list[str]] = []
    plain_rows: list[list[str]] = []
    for line in filter(str.strip, lines):
        cells = line.split(None if separator in ALIGNING_SEPARATORS else separator)
        (marked_rows if is_comment(line) else plain_rows).append(cells)
    if not marked_rows:
        return True
    width = len((plain_rows or marked_rows)[-1])
    labels = [row[0] for row in marked_rows if len(row) == width > 1 and re.match(r"#\w", row[0])]
    plain_labels = {row[0].strip() for row in plain_rows if any(map(is_number, row[:_SCORED_CELL_COUNT]))}
    if not plain_labels and len(plain_rows) <= 2:
        return len(labels) < 2
    if any(map(is_number, plain_labels)):
        return True
    # A row that was commented out has a label like those of the other rows.
    labels = [label for label in labels if label[1:] not in plain_labels]
    is_numbered = any(label[1].isdecimal() for label in labels) and not any(
        label[:1].isdecimal() for label in plain_labels
    )
    return not is_numbered and len(set(labels)) == len(labels)


def split_lines(data: bytes, separator: str, *, has_comments: bool | None = None) -> TextSample:
    """Split `data`, which ends in a line feed, into rows of trimmed cells."""
    lines = data.decode().split("\n")[:-1]
    has_comments = _has_comments(lines, separator) if has_comments is None else has_comments
    comments = {index: line for index, line in enumerate(lines) if has_comments and is_comment(line)}
    delimiter = get_delimiter(separator)
    data = "".join("\n" if index in comments else line + "\n" for index, line in enumerate(lines)).encode()
    data = convert_whitespace_to_tabs(data, separator)
    delimiter_counts = Counter(line.count(delimiter.encode()) for line in data.split(b"\n") if line)
    scanner = RecordScanner(
        delimiter, max(delimiter_counts, key=delimiter_counts.__getitem__, default=0) + 1, has_comments=False
    )
    records = scanner.scan_chunk(data, is_last=True)

    text = records.data.decode()
    record_lines = text.split("\n")
    malformed_pattern = re.compile(rf'"[^"]*" *[^" {re.escape(delimiter)}]')
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows: list[list[str]] = []
    line_offsets, is_malformed = [0], []
    has_record = set(records.row_indices.tolist())
    for row_index in range(records.row_count):
        first_line, comment = reader.line_num, comments.get(line_offsets[-1])
        try:
            cells = next(reader, []) if row_index in has_record else [] if comment is None else [comment]
        except csv.Error:  # a cell exceeds the csv module's size limit
            cells = ["…"]
        rows.append([cell.strip() for cell in cells])
        line_offsets.append(line_offsets[-1] + max(1, reader.line_num - first_line))
        is_malformed.append(
            row_index in has_record and bool(malformed_pattern.match(record_lines[first_line]))
        )
    table_rows = [rows[index] for index in records.row_indices.tolist() if rows[index]]
    quoted_cells = frozenset(re.findall(r'"([^"\n]*)"', text))
    return TextSample(
        separator=separator,
        rows=rows,
        line_offsets=line_offsets,
        is_malformed=is_malformed,
        quoted_cells=quoted_cells,
        width=_find_width(table_rows),
        has_comments=has_comments,
        comment_rows=frozenset(index for index in range(len(rows)) if line_offsets[index] in comments),
    )


def _score_sample(sample: TextSample) -> float:
    """Return the number of rows that the separator explains, reduced where their cells are implausible."""
    rows = [
        row
        for index, row in enumerate(sample.rows)
        if any(row) and index not in sample.comment_rows and not sample.is_malformed[index]
    ]
    runs = [list(run) for width, run in itertools.groupby(rows, len) if width == sample.width]
    table = [row for run in runs if len(run) > 1 or len(rows) < 4 for row in run]
    if sample.width == 1 or not table:
        return 0.0
    last_rows = table[-_SCORED_ROW_COUNT:]
    has_numbers = 2 * sum(_get_numeric_fraction(row) > 0 for row in last_rows) >= len(last_rows)
    if sample.separator in ALIGNING_SEPARATORS:
        # Dates, free text and the spaces after commas also produce a constant number of cells.
        unsplit_count = sum(
            any(
                cell.endswith(",") or (re.search("[,;|]", cell) and not is_number(cell))
                for cell in row[:_SCORED_CELL_COUNT]
                if cell not in sample.quoted_cells
            )
            for row in last_rows
        )
        score = len(table) * (0.85 if sample.separator == WIDE_SEPARATOR else 1.0)
        return score * (0.1 if 2 * unsplit_count > len(last_rows) else 1.0 if has_numbers else 0.3)
    return len(table) * (1.0 if has_numbers else 0.6)


def _score_single_column(lines: list[str]) -> float:
    """Count the lines that are one number, and a header. A tie goes to a separator."""
    is_numeric = [is_number(line.strip().strip('"')) for line in lines]
    return sum(is_numeric) + (not is_numeric[0]) - 0.5 if any(is_numeric) else 0.2 * len(lines)


def detect_separator(data: bytes) -> TextSample:
    """Return `data` split by the separator that explains the most rows."""
    lines = [line for line in data.decode().split("\n") if line.strip() and not is_comment(line)]
    samples = [
        split_lines(data, separator)
        for separator in _SEPARATORS
        if separator.encode() in data or (separator == WHITESPACE_SEPARATOR and b"\t" in data)
    ]
    best = max(samples, key=_score_sample, default=None)
    if (
        best is None
        or not _score_sample(best)
        or (lines and _score_sample(best) < _score_single_column(lines))
    ):
        single_column = split_lines(data, "\t")
        if best is None or single_column.width == 1:
            return single_column
    return best
