"""Hashes rows, and finds the sets of rows that a split keeps together or must cover."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.tabular.table import Column, Table

type Keys = NDArray[np.uint64]

MAX_NUMERIC_LEVELS = 10  # a numeric input with up to this many distinct values is a factor
_MIN_ROWS_PER_NUMERIC_LEVEL = 4
_MAX_DISCRETE_TARGET_VALUES = 20
_MIN_REPEATED_TABLE_ROWS = 20
_PROBE_ROW_COUNT = 1000


def hash_rows(columns: Iterable[FloatArray], row_count: int, split_key: str) -> Keys:
    """Return a pseudo-random key per row, which is equal for rows with equal values in `columns`."""
    return extend_keys(np.repeat(streams.stream(0, f"split:{split_key}"), row_count), columns)


def extend_keys(keys: Keys, columns: Iterable[FloatArray]) -> Keys:
    for values in columns:
        keys = streams.hash_splitmix64(keys ^ (values + 0.0).view(np.uint64)) + streams.GAMMA
    return keys


def _count_equal_rows(keys: NDArray[np.generic]) -> IntArray:
    """Return, for each row, the number of rows with its key."""
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    row_counts: IntArray = counts[inverse]
    return row_counts


def _compute_match_probability(keys: NDArray[np.generic]) -> float:
    """Return the probability that two rows, drawn with replacement, have the same key."""
    return int(_count_equal_rows(keys).sum()) / len(keys) ** 2


def has_chance_duplicates(table: Table) -> bool:
    """Whether identical rows are separate observations, and not copies of one record.

    That is so if the targets are discrete, and either the inputs are so coarse that independent rows would
    coincide, or most rows share their inputs with a row that has another target.
    """
    row_count = len(table)
    target_keys = hash_rows((column.values for column in table.targets), row_count, "")
    target_probability = _compute_match_probability(target_keys)
    if target_probability * _MAX_DISCRETE_TARGET_VALUES < 1:
        return False
    expected_matches = row_count * target_probability
    for column in table.inputs:
        expected_matches *= _compute_match_probability(column.values) if expected_matches >= 2 else 0
    input_keys = hash_rows((column.values for column in table.inputs), row_count, "")
    duplicate_counts = _count_equal_rows(extend_keys(input_keys, (column.values for column in table.targets)))
    has_other_target = _count_equal_rows(input_keys) > duplicate_counts
    return expected_matches >= 2 or (
        2 * int(has_other_target.sum()) > row_count and int(duplicate_counts.sum()) > 2 * row_count
    )


def _is_full_factorial(table: Table) -> bool:
    """Whether `table` has one row for each combination of the levels of its inputs."""
    level_counts = (len(np.unique(column.values)) for column in table.inputs)
    return all(map(_is_factor, table.inputs)) and math.prod(level_counts) == len(table)


def find_original_rows(table: Table) -> IntArray:
    """Return, for each row, the index of the row that it is a copy of, or else its own index."""
    keys = hash_rows((column.values for column in table.inputs + table.targets), len(table), "")
    _, first_rows, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    original_rows: IntArray = first_rows[inverse]
    if len(counts) == len(table):
        return original_rows
    # If the counts of many distinct rows share a factor, the whole table was repeated that many times.
    copy_count = int(np.gcd.reduce(counts)) if len(counts) >= _MIN_REPEATED_TABLE_ROWS else 1
    if copy_count > 1 and _is_full_factorial(table.take(first_rows)):
        copy_count = 1  # a balanced design without noise
    order = np.argsort(inverse, kind="stable")
    if has_chance_duplicates(table.take(order[::copy_count])):
        original_rows[order] = order[::copy_count].repeat(copy_count)
    return original_rows


def compute_unit_keys(table: Table, input_keys: Keys, split_key: str) -> Keys:
    """Return keys that are equal for the rows that must stay in one partition: a group, or duplicates.

    A row whose inputs are unique keeps its key from `input_keys`, so that its target has no influence.
    """
    is_repeated = _count_equal_rows(input_keys) > 1
    if table.groups:
        groups = table.groups.values
        if is_repeated.any():  # a copy that has an identifier of its own joins its original
            groups = np.where(_count_equal_rows(groups) == 1, groups[find_original_rows(table)], groups)
        return hash_rows([groups], len(table), split_key)
    if not is_repeated.any():
        return input_keys
    original_rows = find_original_rows(table).astype(np.float64)
    return np.where(is_repeated, extend_keys(input_keys, [original_rows]), input_keys)


def _is_factor(column: Column) -> bool:
    if column.categories is not None:
        return True
    limit = min(MAX_NUMERIC_LEVELS, max(2, len(column.values) // _MIN_ROWS_PER_NUMERIC_LEVEL))
    return all(
        len(np.unique(values)) <= limit for values in (column.values[:_PROBE_ROW_COUNT], column.values)
    )


def iter_level_codes(table: Table) -> Iterator[IntArray]:
    """Yield each row's level in the classes, in each categorical input and in each numeric factor."""
    for column in table.inputs + (table.targets if table.classes else ()):
        if _is_factor(column):
            yield np.unique(column.values, return_inverse=True)[1]
