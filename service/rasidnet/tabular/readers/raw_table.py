"""The common form of all sources: named columns of untyped cells, in batches of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rasidnet.engine.arrays import IntArray
from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.tabular.input_schema import find_column
from rasidnet.tabular.readers.number_parsing import to_trimmed_strings
from rasidnet.tabular.table import MAX_CELLS, MAX_COLUMNS, MAX_ROWS
from rasidnet.text_formatting import format_count


@dataclass(frozen=True)
class RowBatch:
    rows: IntArray  # the 1-based row numbers, as a spreadsheet shows them
    columns: list[Any]  # Arrow arrays

    def drop_empty_rows(self) -> RowBatch:
        """Return the batch without rows whose cells are all empty; `self` if it has none."""
        is_empty = np.ones(len(self.rows), bool)
        for column in reversed(self.columns):  # the last is usually a target, which is quickest to check
            if pa.types.is_string(column.type):
                is_empty_cell = pc.fill_null(pc.equal(pc.utf8_trim_whitespace(column), ""), False)
            else:
                is_empty_cell = column.is_null()
            is_empty &= is_empty_cell.to_numpy(zero_copy_only=False)
            if not is_empty.any():
                return self
        return self.take(np.flatnonzero(~is_empty))

    def take(self, indices: IntArray) -> RowBatch:
        return RowBatch(self.rows[indices], [column.take(indices) for column in self.columns])

    def get_text(self, column_index: int, count: int | None = None) -> list[str]:
        """Return the first `count` cells of a column as trimmed text."""
        cells: list[str] = to_trimmed_strings(self.columns[column_index][:count]).to_pylist()
        return cells


@dataclass(frozen=True, kw_only=True)
class RawTable:
    label: str  # the source's name in messages
    names: list[str]
    has_header: bool  # False if `names` are generated
    decimal: str
    batches: Iterator[RowBatch]
    source_names: Sequence[str] = ()  # `names` before repeated ones were numbered
    targets: tuple[str, ...] = ()  # set by an (X, y) pair
    missing_markers: tuple[str, ...] = ()  # in addition to the usual ones
    has_descending_time_index: bool = False  # of a data frame, whose index is not among the columns
    null_text: str = ""  # how the source spells the cells that are null in `batches`
    # What the reader skipped or changed, for the user. It grows while `batches` is consumed.
    notes: list[str] = field(default_factory=list)
    # The consumer of `batches` adds the columns that it expects to be plain numbers and whose spelling it
    # does not need. Later batches of a text file may then hold them as floats, which is much faster.
    numeric_column_indices: set[int] = field(default_factory=set)

    def is_unnamed(self, index: int) -> bool:
        """Whether the table has a header, but no name for this column."""
        return self.has_header and self.names[index] == get_default_column_name(index)

    def list_same_named_columns(self, index: int) -> list[str]:
        """Return the names of the other columns that have the name of column `index` in the source."""
        name = self.source_names[index]
        return [self.names[i] for i, other in enumerate(self.source_names) if other == name and i != index]

    def check_name_is_unique(self, index: int, remedy: str) -> None:
        """Raise InputError if the name of column `index` could also mean a later column."""
        if (count := self.source_names.count(self.names[index])) > 1:
            raise InputError(f"{count} columns of {self.label} are called {self.names[index]!r}. {remedy}.")

    def find_column_index(self, column: str) -> int:
        """Return the index of a column, given its name or its 1-based number."""
        index = find_column(self.names, column, self.label)
        if index is not None:
            self.check_name_is_unique(index, "Give the column's number instead")
            return index
        if column.isdecimal() and len(column) < 9 and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        raise make_unknown_name_error(f"column in {self.label}:", column, self.names)


def check_column_count(column_count: int, label: str) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"{label} has {column_count:,} columns; the limit is {MAX_COLUMNS:,}. Remove some.")


def check_table_size(row_count: int, column_count: int, label: str) -> None:
    if row_count > MAX_ROWS or row_count * column_count > MAX_CELLS:
        raise InputError(
            f"{label} is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. "
            "Train on a sample of its rows."
        )


def get_default_column_name(index: int) -> str:
    return f"column {index + 1}"


def make_column_names(header: Sequence[str] | None, width: int, label: str) -> list[str]:
    """Return `width` names with whitespace collapsed, and 'column N' for a column without one."""
    check_column_count(width, label)
    names = [" ".join(name.replace("\0", "").split()) for name in header or []]
    if names and all(len(name) > 2 and name[0] == name[-1] == "'" for name in names):
        names = [name[1:-1] for name in names]
    return [(index < len(names) and names[index]) or get_default_column_name(index) for index in range(width)]


def describe_skipped_rows(rows: Sequence[Sequence[str]], position: str) -> str:
    """Return a note on the non-empty `rows`, which are "above" or "below" the table."""
    texts = [" ".join(filter(None, row)) for row in rows if any(row)]
    return f"skipped {format_count(len(texts), 'row')} {position} the data, from {texts[0][:40]!r}"
