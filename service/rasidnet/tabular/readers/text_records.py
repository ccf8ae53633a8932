"""Turns lines of delimited text into well-formed CSV records.

It removes empty lines and comments, and tells a quoted cell that spans lines from a stray quote. The work is
vectorised over lines; only lines with an odd number of quotes are examined one by one.
"""

import re
from dataclasses import dataclass

import numpy as np

from rasidnet.engine.arrays import IntArray
from rasidnet.tabular.readers.number_parsing import is_number
from rasidnet.tabular.readers.read_options import ALIGNING_SEPARATORS, WIDE_SEPARATOR

MAX_QUOTED_CELL_LINES = 1000
_SPREADSHEET_ERROR_PATTERN = re.compile(r"#(N/A|NA|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!)")
_WHITESPACE_CELL_PATTERN = re.compile(rb'"(?:[^"\n]|"")*+"(?![^ \t])|[^ \t]+')
_QUOTED_TEXT_PATTERN = re.compile(rb'(?:[^"]++|"")*+')
_LINE_FEED, _QUOTE, _HASH = b'\n"#'


@dataclass(frozen=True)
class Records:
    data: bytes  # the records, without empty lines
    row_indices: IntArray  # 0-based; empty lines and comments count, and a multi-line record counts once
    row_count: int  # including the removed lines
    comment_count: int
    remainder: bytes  # the lines of a record that may continue in the next chunk


def is_comment(line: str) -> bool:
    """Whether `line` starts with a number sign that is not part of a spreadsheet error."""
    return line.startswith("#") and not _SPREADSHEET_ERROR_PATTERN.match(line)


def convert_whitespace_to_tabs(data: bytes, separator: str) -> bytes:
    """Separate the cells of space-aligned lines by single tabs. Other text is returned as it is."""
    if separator not in ALIGNING_SEPARATORS:
        return data
    if separator == WIDE_SEPARATOR:
        return b"\n".join(re.sub(rb"[ \t]{2,}", b"\t", line.strip(b" \t")) for line in data.split(b"\n"))
    if b'"' in data:
        return b"\n".join(b"\t".join(_WHITESPACE_CELL_PATTERN.findall(line)) for line in data.split(b"\n"))
    characters = np.frombuffer(data.replace(b" ", b"\t"), np.uint8)
    is_tab = characters == ord("\t")
    is_redundant = is_tab & np.concatenate([[True], is_tab[:-1] | (characters[:-1] == _LINE_FEED)])
    separated: bytes = characters[~is_redundant].tobytes()
    return separated.replace(b"\t\n", b"\n")


class RecordScanner:
    """Scans chunks of a table that has `width` columns."""

    def __init__(self, delimiter: str, width: int, *, has_comments: bool) -> None:
        self._delimiter, self._width, self._has_comments = delimiter.encode(), width, has_comments
        escaped = re.escape(self._delimiter)
        cell = rb'(?:"(?:[^"\n]++|"")*+"[^%b\n]*+|(?!")[^%b\n]*+)' % (escaped, escaped)
        self._open_quote_pattern = re.compile(rb'(?:%b%b)*+(")(?:[^"\n]++|"")*+\n' % (cell, escaped))
        self._cell_end_pattern = re.compile(rb'" *(?:%b|(?=\n))' % escaped)

    def _is_row(self, line: bytes) -> bool:
        return line.count(self._delimiter) + 1 == self._width > 1

    def _count_numbers(self, line: bytes) -> int:
        return sum(is_number(cell.strip().decode()) for cell in line.split(self._delimiter))

    def _find_record_end(self, data: bytes, start: int, quote: int, limit: int) -> int | None:
        """Return the offset of the line feed that ends a multi-line record, or None for a stray quote."""
        while True:
            closing = _QUOTED_TEXT_PATTERN.match(data, quote + 1, limit).end()  # type: ignore[union-attr]
            if not (cell_end := self._cell_end_pattern.match(data, closing, limit)):
                return None
            if not (reopened := self._open_quote_pattern.match(data, cell_end.end(), limit)):
                break
            quote = reopened.start(1)
        end = data.index(b"\n", closing)
        lines = data[start:end].split(b"\n")
        # Two ditto marks also enclose text, but then every line is a complete row like the first.
        has_numbers = bool(self._count_numbers(lines[0]))
        rows = [line for line in lines if line.strip()]
        if all(self._is_row(row) and bool(self._count_numbers(row)) == has_numbers for row in rows):
            return None
        return end

    def _find_empty_lines(self, characters: np.ndarray, starts: IntArray, ends: IntArray) -> np.ndarray:
        is_padding = np.zeros(256, bool)
        is_padding[list(b" \t\n" + self._delimiter)] = True
        is_empty: np.ndarray = is_padding[characters[starts]] & is_padding[characters[ends - 1]]
        if (is_empty & (ends > starts)).any():
            is_empty = np.logical_and.reduceat(is_padding[characters], starts)
        return is_empty

    def scan_chunk(self, data: bytes, *, is_last: bool) -> Records:
        """Return the records in `data`, which ends in a line feed."""
        has_quotes = b'"' in data
        if has_quotes and b" " in data:
            data = data.replace(self._delimiter + b' "', self._delimiter + b'"')
        characters = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(characters == _LINE_FEED)
        starts = np.concatenate([[0], ends[:-1] + 1])
        is_removed = self._find_empty_lines(characters, starts, ends)
        is_comment_line = (characters[starts] == _HASH) & self._has_comments
        if is_comment_line.any():
            for error in re.finditer(b"(?m)^" + _SPREADSHEET_ERROR_PATTERN.pattern.encode(), data):
                is_comment_line[np.searchsorted(starts, error.start())] = False
            is_removed |= is_comment_line

        is_continuation = np.zeros(len(ends), bool)
        stray_quotes, line_count = [], len(ends)
        if has_quotes:
            quote_counts = np.diff(np.searchsorted(np.flatnonzero(characters == _QUOTE), ends), prepend=0)
            for line in np.flatnonzero((quote_counts % 2 == 1) & ~is_removed).tolist():
                start = int(starts[line])
                if is_continuation[line] or not (opened := self._open_quote_pattern.match(data, start)):
                    continue  # such as an inch mark inside a cell
                limit = int(ends[min(line + MAX_QUOTED_CELL_LINES, len(ends) - 1)]) + 1
                if end := self._find_record_end(data, start, opened.start(1), limit):
                    is_continuation[line + 1 : np.searchsorted(ends, end) + 1] = True
                elif limit == len(data) and not is_last:
                    line_count = line
                    break
                else:
                    stray_quotes.append(opened.start(1))
        is_removed, is_continuation = (
            (is_removed & ~is_continuation)[:line_count],
            is_continuation[:line_count],
        )
        size = int(starts[line_count]) if line_count < len(ends) else len(data)

        kept = self._escape_stray_quotes(data, stray_quotes, size) if stray_quotes else data[:size]
        if is_removed.any():
            characters = np.frombuffer(kept, np.uint8)
            lengths = np.diff(np.flatnonzero(characters == _LINE_FEED), prepend=-1)
            kept = characters[np.repeat(~is_removed, lengths)].tobytes()
        return Records(
            data=kept,
            row_indices=np.flatnonzero(~is_removed[~is_continuation]),
            row_count=line_count - int(is_continuation.sum()),
            comment_count=int((is_comment_line[:line_count] & is_removed).sum()),
            remainder=data[size:],
        )

    def _escape_stray_quotes(self, data: bytes, offsets: list[int], size: int) -> bytes:
        """Make each quote a literal character: a parser reads `\"\"\"\"x` as the text `\"x`."""
        bounds = zip([0, *offsets], [*offsets, size], strict=True)
        return b'"""'.join(data[start:end] for start, end in bounds)
