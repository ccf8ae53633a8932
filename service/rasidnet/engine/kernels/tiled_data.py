"""Data split into tiles of 32 rows, so that kernels can load each column of a tile as one vector."""

import math
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.reductions import mean, variance
from rasidnet.engine.kernels.simd import VECTOR_WIDTH, allocate_aligned


class TiledData(NamedTuple):
    row_count: int
    x: FloatArray  # (tiles, inputs, VECTOR_WIDTH)
    y: FloatArray  # (tiles, targets, VECTOR_WIDTH)
    # (tiles, targets, VECTOR_WIDTH) the squared weighted errors sum to the ARV (eq. 11); 0 on padding
    weight: FloatArray


def split_into_tiles(values: FloatArray) -> FloatArray:
    """Reshape (rows, columns) to (tiles, columns, VECTOR_WIDTH), padding with copies of the last row."""
    row_count, columns = values.shape
    full_tile_count, remainder = divmod(row_count, VECTOR_WIDTH)
    tiled: FloatArray = allocate_aligned((full_tile_count + bool(remainder)) * columns).reshape(
        full_tile_count + bool(remainder), columns, VECTOR_WIDTH
    )
    tiled[:full_tile_count] = (
        values[: full_tile_count * VECTOR_WIDTH]
        .reshape(full_tile_count, VECTOR_WIDTH, columns)
        .transpose(0, 2, 1)
    )
    if remainder:
        tiled[full_tile_count] = values[
            np.minimum(np.arange(VECTOR_WIDTH) + full_tile_count * VECTOR_WIDTH, row_count - 1)
        ].T
    return tiled


def make_tiled_data(x: FloatArray, y: FloatArray, row_weights: FloatArray | None = None) -> TiledData:
    """Tile x (rows, inputs) and y (rows, targets). A constant target counts as having variance 1.

    With `row_weights` (rows,), the ARV is the weighted mean squared error over the weighted variance.
    """
    row_count, targets = y.shape
    relative_weights = None if row_weights is None else row_weights / mean(row_weights)
    variances = [variance(column, relative_weights) or 1.0 for column in y.T]
    scales = np.broadcast_to([1.0 / math.sqrt(targets * row_count * value) for value in variances], y.shape)
    if relative_weights is not None:
        scales = scales * np.sqrt(relative_weights)[:, None]
    weight = split_into_tiles(scales)
    weight[-1, :, (row_count - 1) % VECTOR_WIDTH + 1 :] = 0.0
    return TiledData(row_count, split_into_tiles(x), split_into_tiles(y), weight)


def _merge_tile_pairs(tiles: FloatArray, padding: FloatArray) -> FloatArray:
    tile_count, column_count, _ = tiles.shape
    pair_count = (tile_count + 1) // 2
    merged: FloatArray = (
        allocate_aligned(pair_count * column_count).view(np.float32).reshape(pair_count, column_count, -1)
    )
    merged[-1, :, VECTOR_WIDTH:] = padding
    merged[:, :, :VECTOR_WIDTH] = tiles[::2]
    merged[: tile_count // 2, :, VECTOR_WIDTH:] = tiles[1::2]
    return merged


def convert_to_single_precision(rows: TiledData) -> TiledData:
    """Round to float32, in tiles of 2 × VECTOR_WIDTH rows."""
    return rows._replace(
        x=_merge_tile_pairs(rows.x, rows.x[-1]),
        y=_merge_tile_pairs(rows.y, rows.y[-1]),
        weight=_merge_tile_pairs(rows.weight, np.zeros(1)),
    )
