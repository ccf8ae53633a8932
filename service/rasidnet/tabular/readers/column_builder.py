"""Converts cells into typed columns, and reports an invalid cell by row and column."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.column_filters import MAX_CATEGORIES
from rasidnet.tabular.input_schema import InputSchema, parse_numeric_markers
from rasidnet.tabular.readers.category_merging import group_spellings, normalise_spelling
from rasidnet.tabular.readers.number_parsing import (
    MAX_MAGNITUDE,
    is_number,
    parse_formatted_numbers,
    to_trimmed_strings,
    try_cast_to_float,
)
from rasidnet.tabular.readers.raw_table import RawTable, RowBatch
from rasidnet.tabular.table import TEXT_NULL_TOKENS, Column, normalise_category

MAX_NORMALISED_VALUES = 10_000  # a column with more distinct values is free text, and is kept as it is
_MAX_MIXED_LEVELS = 12


class ColumnBuilder:
    """Accumulates one column over the batches of a table.

    Args:
        table: The source.
        index: The column's index in `table.names`.
        is_numeric: The column's type, or None to infer it from the cells.
        allows_mixed_cells: Whether numbers mixed with text make a categorical column instead of an error.
        merges_spellings: False if a model's categories will decide which spellings are distinct.
    """

    def __init__(
        self,
        table: RawTable,
        index: int,
        is_numeric: bool | None = None,
        *,
        allows_mixed_cells: bool = False,
        merges_spellings: bool = True,
    ) -> None:
        self._table, self._index, self._is_numeric = table, index, is_numeric
        self._allows_mixed_cells, self._merges_spellings = allows_mixed_cells, merges_spellings
        self._numbers = array("d")  # grows in place, whereas a list of batches would be copied once more
        self._texts: list[Any] = []  # per batch: Arrow strings, or a slice of `_numbers` if it had no text
        self._text_count = 0
        self._first_text_cell: tuple[int, str] | None = None
        self._first_out_of_range_cell: tuple[int, float] | None = None
        self._missing_numbers = parse_numeric_markers(table.missing_markers)

    def _to_strings(self, cells: Any) -> Any:
        """Return trimmed strings, with '' for the user's markers of a missing value."""
        text = to_trimmed_strings(cells)
        if not self._table.missing_markers:
            return text
        return pc.if_else(pc.is_in(text, pa.array(self._table.missing_markers)), "", text)

    def add_batch(self, batch: RowBatch) -> bool:
        """Append the column's cells in `batch`. Return whether all were plain numbers."""
        cells = batch.columns[self._index]
        if self._is_numeric is None and (
            pa.types.is_boolean(cells.type) or pa.types.is_dictionary(cells.type)
        ):
            self._is_numeric = False
        if self._is_numeric is False:
            self._texts.append(self._to_strings(cells))
            return False
        values = try_cast_to_float(cells, self._table.decimal)
        text: Any = slice(len(self._numbers), len(self._numbers) + len(cells))
        is_plain = values is not None
        if values is None:
            text = self._to_strings(cells)
            values, is_text = parse_formatted_numbers(text, self._table.decimal)
            self._text_count += int(np.count_nonzero(is_text))
            if self._first_text_cell is None and is_text.any():
                first = int(is_text.argmax())
                self._first_text_cell = int(batch.rows[first]), text[first].as_py()
        elif pa.types.is_string(cells.type) and np.isnan(values).all():
            text, is_plain = self._to_strings(cells), False  # NA may yet turn out to be a category
        if self._missing_numbers:
            values[np.isin(values, self._missing_numbers)] = np.nan
        is_out_of_range = np.abs(values) > MAX_MAGNITUDE
        if self._first_out_of_range_cell is None and is_out_of_range.any():
            first = int(is_out_of_range.argmax())
            self._first_out_of_range_cell = int(batch.rows[first]), values[first]
        self._numbers.frombytes(values.view(np.uint8).data)
        self._texts.append(text)
        return is_plain

    def _format_location(self, row: int) -> str:
        return f"Row {row}, column {self._table.names[self._index]!r} of {self._table.label}"

    def _check_decimal_separator(self) -> None:
        if self._first_text_cell and is_number(self._first_text_cell[1]) and not self._allows_mixed_cells:
            row, text = self._first_text_cell
            raise InputError(
                f"{self._format_location(row)} is {text!r}, but the table's decimal separator is "
                f"{self._table.decimal!r}. Use one separator throughout, or set {format_option('decimal')}."
            )

    def _is_coded_text(self, values: FloatArray, column: Column) -> bool:
        """Whether whole numbers and text are both labels: levels such as 2, 3, 4, "5more", or codes."""
        numbers = values[~np.isnan(values)]
        if (numbers != np.rint(numbers)).any() or self._text_count < max(3, len(values) / 50):
            return False
        text_codes = column.values[np.isnan(values) & ~np.isnan(column.values)]
        codes, counts = np.unique(text_codes, return_counts=True)
        categories = column.categories or ()
        if len(categories) <= _MAX_MIXED_LEVELS:
            return bool(counts.min() > 1) and not any(categories[int(code)][0] == "#" for code in codes)
        return len(codes) > max(_MAX_MIXED_LEVELS, len(categories) / 10)

    def build_column(self, name: str) -> Column:
        """Return the column.

        Raises:
            InputError: A numeric column has text, or a number that is infinite or above `MAX_MAGNITUDE`.
        """
        values = np.frombuffer(self._numbers)
        self._check_decimal_separator()
        if self._is_numeric is False:
            return self._build_categorical_column(name, values)
        if self._first_text_cell and self._is_numeric is None:
            column = self._build_categorical_column(name, values)
            is_mostly_text = self._text_count > np.count_nonzero(~np.isnan(values))
            if is_mostly_text or self._allows_mixed_cells or self._is_coded_text(values, column):
                return column
        if self._first_text_cell:
            row, text = self._first_text_cell
            others = f" (and {self._text_count - 1:,} more cells)" if self._text_count > 1 else ""
            remedy = f"Correct or empty it, or give the text to {format_option('missing')}"
            if self._is_numeric is None:
                remedy += f", or the column to {format_option('ignore')} or {format_option('category')}"
            raise InputError(
                f"{self._format_location(row)} is {text[:40]!r}{others} in a column of numbers. {remedy}."
            )
        if self._first_out_of_range_cell:
            row, value = self._first_out_of_range_cell
            size = "infinite" if np.isinf(value) else f"{value:g}, past the limit of ±{MAX_MAGNITUDE:g}"
            raise InputError(f"{self._format_location(row)} is {size}. Correct the cell or empty it.")
        return Column(name, values)

    def _build_categorical_column(self, name: str, numbers: FloatArray) -> Column:
        texts = [
            to_trimmed_strings(pa.array(numbers[text], from_pandas=True)) if isinstance(text, slice) else text
            for text in self._texts
        ]
        encoded = pc.dictionary_encode(
            pa.chunked_array(texts, pa.string()).cast(pa.large_string()).combine_chunks()
        )
        distinct_values, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        if len(distinct_values) > MAX_NORMALISED_VALUES:
            is_empty = codes == pc.index(encoded.dictionary, "").as_py()
            return Column(name, np.where(is_empty, np.nan, codes), tuple(distinct_values))
        spellings, row_counts = list(map(normalise_spelling, distinct_values)), Counter[str]()
        for spelling, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
            row_counts[spelling] += count
        if self._merges_spellings:
            groups = group_spellings(row_counts)
            self._note_merged_spellings(name, groups)
        else:
            groups = [[s] for s in sorted(row_counts) if normalise_category(s) not in TEXT_NULL_TOKENS]
        indices = {spelling: float(index) for index, group in enumerate(groups) for spelling in group}
        new_codes = np.array([indices.get(spelling, np.nan) for spelling in spellings])
        return Column(name, new_codes[codes], tuple(group[0] for group in groups))

    def _note_merged_spellings(self, name: str, groups: list[list[str]]) -> None:
        merged = next((spellings for spellings in groups if len(spellings) > 1), None)
        if merged and len(groups) <= MAX_CATEGORIES:
            spellings = ", ".join(repr(spelling[:40]) for spelling in sorted(merged)[:5])
            self._table.notes.append(f"merged {spellings} in {name!r} into one category")


def find_column_indices(table: RawTable, schema: InputSchema) -> list[int]:
    """Return the index in `table` of each column of `schema`."""
    if table.has_header:
        indices = schema.match_by_name(table.names, table.label)
        for index in indices:
            if not set(table.list_same_named_columns(index)) <= set(schema.layout):
                table.check_name_is_unique(index, "Rename all but one")
        return indices
    return schema.match_by_position(len(table.names), table.label)


def read_columns(table: RawTable, batches: Iterable[RowBatch], schema: InputSchema) -> list[Column]:
    """Return the columns of `schema`, with the types that it states."""
    table = replace(table, missing_markers=table.missing_markers + schema.missing_markers)
    pairs = zip(find_column_indices(table, schema), schema.columns.values(), strict=True)
    builders = [
        ColumnBuilder(table, index, is_numeric, merges_spellings=False) for index, is_numeric in pairs
    ]
    for batch in batches:
        for builder in builders:
            builder.add_batch(batch)
    return [builder.build_column(name) for builder, name in zip(builders, schema.columns, strict=True)]
