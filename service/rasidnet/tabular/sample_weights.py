"""Applies sample weights as scikit-learn defines them: weight 2 is equivalent to two copies of the row."""

from dataclasses import replace

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.tabular.row_keys import find_original_rows, hash_rows
from rasidnet.tabular.table import Column, Table

WEIGHT_COLUMN_NAME = "sample_weight"


def apply_sample_weights(table: Table, weights: FloatArray) -> Table:
    """Return `table` without its rows of weight 0, and with the copies of a row merged into one weighted row.

    Rows that are equal by chance, as with a few discrete columns, are separate observations and stay apart.
    A weighted table is sorted by a hash of its rows, so that their order has no effect.
    """
    table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
    rows, inverse = np.unique(find_original_rows(table), return_inverse=True)
    if len(rows) < len(table) or weights.min() < weights.max():
        table, weights = table.take(rows), np.bincount(inverse, weights)
        keys = hash_rows((column.values for column in table.inputs + table.targets), len(table), "")
        order = np.lexsort((weights, keys))
        table, weights = table.take(order), weights[order]
    is_uniform = weights.min() == weights.max()
    return table if is_uniform else replace(table, weights=Column(WEIGHT_COLUMN_NAME, weights))
