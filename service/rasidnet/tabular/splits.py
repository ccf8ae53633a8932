"""Splits a table into training, validation and test rows.

A job stores its rows and the version of the splitting rule, and recomputes the split from them. A released
version must therefore never change:

1. Rows with equal inputs stay in one partition.
2. Only groups and duplicate rows do, and every level and replicated design point reaches training.

Both give the same split if no inputs repeat and no level is rare.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import IntArray
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.row_keys import (
    Keys,
    compute_unit_keys,
    has_chance_duplicates,
    hash_rows,
    iter_level_codes,
)
from rasidnet.tabular.table import Table, recode_categories
from rasidnet.text_formatting import format_count

SPLIT_VERSION = 2
MIN_TRAINING_ROWS = 3
MIN_ROWS_TO_SPLIT = 10


@dataclass(frozen=True)
class Split:
    train: Table
    validation: Table | None
    test: Table | None
    has_explicit_test_set: bool = False  # the test rows come from a table of their own
    version: int = SPLIT_VERSION


@dataclass(frozen=True)
class Fold:
    """One of the `count` test sets of a cross-validation."""

    index: int
    count: int


def _partition_rows(
    keys: Keys, rows: IntArray, is_pinned: NDArray[np.bool_], test_fraction: float, validation_fraction: float
) -> list[IntArray]:
    """Take the test rows, then the validation rows, in order of key. Equal keys stay together.

    Pinned rows, and those with the largest key, always train.
    """
    row_count, pinned_rows = len(rows), rows[is_pinned[rows]]
    limit_key = keys[rows].max()
    rows = rows[~is_pinned[rows]]
    rows = rows[np.argsort(keys[rows])]
    keys = keys[rows]
    limit = int(np.searchsorted(keys, limit_key))

    def find_boundary(start: int, fraction: float) -> int:
        if not fraction or start == limit:
            return start
        last = min(limit, start + max(1, round(fraction * (row_count - start)))) - 1
        return min(limit, int(np.searchsorted(keys, keys[last], side="right")))

    test_end = find_boundary(0, test_fraction)
    validation_end = find_boundary(test_end, validation_fraction)
    return [
        np.concatenate([rows[validation_end:], pinned_rows]),
        rows[test_end:validation_end],
        rows[:test_end],
    ]


def _get_strata(table: Table, keys: Keys) -> NDArray[np.float64]:
    """Return each row's stratum: the class of the first row with its key."""
    if not table.classes:
        return np.zeros(len(table))
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    classes = table.targets[0].values
    strata = classes[first_indices][inverse]
    return np.zeros(len(table)) if table.groups and (strata != classes).any() else strata


def _pin_rows(table: Table, input_keys: Keys, keys: Keys, is_test: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the rows that must train: one unit of each level and of each replicated design point.

    A unit is a set of rows with equal `keys`. The one with the largest key outside `is_test` is pinned, since
    it is the likeliest to train anyway.
    """
    unit_keys, units = np.unique(keys, return_inverse=True)
    ranks = units - len(unit_keys) * is_test
    is_pinned_unit = np.zeros(len(unit_keys), bool)

    def find_last_ranks(codes: IntArray) -> IntArray:
        last_ranks = np.full(codes.max() + 1, -len(unit_keys))
        np.maximum.at(last_ranks, codes, ranks)
        return last_ranks

    for codes in iter_level_codes(table):
        is_pinned_unit[find_last_ranks(codes)] = True  # a negative rank also indexes its unit
    if keys is not input_keys:
        design_points = np.unique(input_keys, return_inverse=True)[1]
        last_ranks = find_last_ranks(design_points)
        is_pinned_unit[last_ranks[design_points[ranks != last_ranks[design_points]]]] = True
    is_pinned: NDArray[np.bool_] = is_pinned_unit[units]
    return is_pinned


def _assign_folds(table: Table, input_keys: Keys, keys: Keys, fold_count: int) -> IntArray:
    """Return each row's fold. Round-robin assignment spreads classes and replicates over the folds."""
    unit_keys, first_indices, units = np.unique(keys, return_index=True, return_inverse=True)
    if len(unit_keys) < fold_count:
        unit_name = f"groups of {table.groups.name!r}" if table.groups else "distinct rows"
        raise InputError(
            f"{format_option('folds', fold_count)} needs {fold_count} {unit_name}, but there are "
            f"{len(unit_keys)}."
        )
    design_points = unit_keys if table.groups else input_keys[first_indices]
    order = np.lexsort((unit_keys, design_points, _get_strata(table, keys)[first_indices]))
    folds: IntArray = (np.argsort(order) % fold_count)[units]
    return folds


def _split_time_series(
    row_count: int, test_fraction: float, validation_fraction: float, fold: Fold | None
) -> list[IntArray]:
    """The oldest rows train and the newest test. The folds are consecutive blocks of the second half."""
    test_rows = None
    if fold:
        if row_count // 2 < fold.count:
            raise InputError(f"{format_option('folds', fold.count)} needs a series of {2 * fold.count} rows.")
        test_rows = np.array_split(np.arange(row_count - row_count // 2, row_count), fold.count)[fold.index]
        row_count, test_fraction = int(test_rows[0]), 0.0
    keys, is_pinned = np.arange(row_count, dtype=np.uint64)[::-1], np.zeros(row_count, bool)
    partitions = _partition_rows(keys, np.arange(row_count), is_pinned, test_fraction, validation_fraction)
    return [np.sort(rows) for rows in (partitions if test_rows is None else [*partitions[:2], test_rows])]


def split_rows(
    table: Table,
    test_fraction: float,
    validation_fraction: float,
    split_key: str,
    *,
    version: int = SPLIT_VERSION,
    fold: Fold | None = None,
) -> list[IntArray]:
    """Return the indices of the training, validation and test rows, each in ascending order.

    Rows are shuffled by a hash of their inputs, and each class is split separately.

    Args:
        table: The rows to split.
        test_fraction: The fraction of all rows that test. It is ignored if `fold` is given.
        validation_fraction: The fraction of the remaining rows that validate.
        split_key: Seeds the shuffle.
        version: The splitting rule; see the module's docstring.
        fold: The fold whose rows test, in a cross-validation.
    """
    if table.lags:
        return _split_time_series(len(table), test_fraction, validation_fraction, fold)
    is_test = is_pinned = np.zeros(len(table), bool)
    if not (test_fraction or validation_fraction or fold):
        return [np.arange(len(table)), np.arange(0), np.arange(0)]
    keys = input_keys = hash_rows((column.values for column in table.inputs), len(table), split_key)
    if version > 1:
        keys = compute_unit_keys(table, input_keys, split_key)
        if fold:
            is_test, test_fraction = _assign_folds(table, input_keys, keys, fold.count) == fold.index, 0.0
        is_pinned = _pin_rows(table, input_keys, keys, is_test)
        if fold and (table.groups or is_pinned[is_test].all()):
            is_pinned &= ~is_test  # every group is tested, and no fold is empty
        elif is_pinned.all():
            is_pinned = is_test  # each unit has a level of its own, so some levels cannot train
        is_test = is_test & ~is_pinned
    strata = _get_strata(table, keys)
    partitions = [
        _partition_rows(
            keys,
            np.flatnonzero((strata == stratum) & ~is_test),
            is_pinned,
            test_fraction,
            validation_fraction,
        )
        for stratum in np.unique(strata[~is_test])
    ]
    partitions.append([np.arange(0), np.arange(0), np.flatnonzero(is_test)])
    return [np.sort(np.concatenate(rows)) for rows in zip(*partitions, strict=True)]


def find_unseen_test_rows(split: Split) -> IntArray:
    """Return the test rows that duplicate no training or validation row. Only a separate table has others."""
    if split.test is None or not split.has_explicit_test_set:
        return np.arange(len(split.test or ()))

    def hash_table(table: Table) -> Keys:
        column_count = len(table.inputs) + (split.version > 1) * len(table.targets)
        pairs = zip(table.columns[:column_count], split.train.columns, strict=False)
        columns = (
            recode_categories(column, reference.categories) if reference.categories else column.values
            for column, reference in pairs
        )
        return hash_rows(columns, len(table), "")

    seen_keys = np.concatenate([hash_table(table) for table in (split.train, split.validation) if table])
    is_seen = np.isin(hash_table(split.test), seen_keys)
    if split.version > 1 and is_seen.any() and has_chance_duplicates(split.train):
        return np.arange(len(split.test))
    return np.flatnonzero(~is_seen)


def split_table(
    table: Table,
    test: Table | None,
    test_fraction: float,
    validation_fraction: float,
    split_key: str,
    *,
    version: int = SPLIT_VERSION,
    fold: Fold | None = None,
) -> Split:
    """Split `table` as `split_rows` does. `test` is a separate table of test rows, if there is one.

    Raises:
        InputError: There are too few rows or groups.
    """
    if len(table) < (MIN_ROWS_TO_SPLIT if test_fraction or validation_fraction else MIN_TRAINING_ROWS):
        raise InputError(
            f"Too few rows: the table has {format_count(len(table), 'usable row')}. It needs "
            f"{MIN_ROWS_TO_SPLIT}, or {MIN_TRAINING_ROWS} with {format_option('test_fraction', 0)} "
            f"{format_option('validation_fraction', 0)}."
        )
    train_rows, validation_rows, test_rows = split_rows(
        table, test_fraction, validation_fraction, split_key, version=version, fold=fold
    )
    if table.groups and test_fraction and not len(test_rows):
        raise InputError(
            f"{table.groups.name!r} has too few groups to keep one for testing. Choose another "
            f"{format_option('group')}, give that column to {format_option('ignore')}, or set "
            f"{format_option('test_fraction', 0)}."
        )
    if len(train_rows) < MIN_TRAINING_ROWS:
        raise InputError(
            f"Only {len(train_rows)} of the {len(table)} rows are left for training, since duplicate rows "
            f"and groups stay together. Add rows, or lower {format_option('test_fraction')} and "
            f"{format_option('validation_fraction')}."
        )
    return Split(
        table if len(train_rows) == len(table) else table.take(train_rows),
        table.take(validation_rows) if len(validation_rows) else None,
        table.take(test_rows) if len(test_rows) else test,
        test is not None,
        version,
    )
