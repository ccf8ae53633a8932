"""The stored form of a run's predictions for rows that did not train the network that predicted them."""

import math
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray

MAX_ROW_COUNT = 4000


class RowPredictions(NamedTuple):
    row_indices: IntArray  # into the training rows followed by the validation rows
    values: FloatArray  # (rows, targets), in the targets' units

    def to_bytes(self) -> bytes:
        """Pack up to MAX_ROW_COUNT evenly spaced rows: int32 indices, then float64 values, little-endian."""
        step = math.ceil(len(self.row_indices) / MAX_ROW_COUNT)
        return self.row_indices[::step].astype("<i4").tobytes() + self.values[::step].astype("<f8").tobytes()


def unpack_row_predictions(packed: bytes, target_count: int) -> RowPredictions:
    row_count = len(packed) // (4 + 8 * target_count)
    values = np.frombuffer(packed, "<f8", offset=4 * row_count).reshape(row_count, target_count)
    return RowPredictions(np.frombuffer(packed, "<i4", row_count).astype(np.int64), values.astype(np.float64))
