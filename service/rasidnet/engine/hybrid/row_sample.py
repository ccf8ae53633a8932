"""The rows on which a search positions its candidates, and finds the inputs that they should read."""

from functools import cached_property

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.hybrid.dataset import MIN_LOSS
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.outputs import apply_softmax, merge_tiles, sum_last_axis


class RowSample:
    """At most `tile_count` evenly spaced tiles of `rows`."""

    def __init__(self, rows: TiledData, tile_count: int, is_softmax: bool) -> None:
        stride = 1 + len(rows.x) // tile_count
        self.x, self._y = np.ascontiguousarray(rows.x[::stride]), rows.y[::stride]
        self._row_count, self._is_softmax = rows.row_count, is_softmax

    @cached_property
    def _columns(self) -> tuple[FloatArray, FloatArray]:
        """A standardised even function of each input, and the targets, each as (columns, rows)."""
        x, y = (np.ascontiguousarray(merge_tiles(tiles, self._row_count).T) for tiles in (self.x, self._y))
        values = 1.0 / (1.0 + x * x)
        values -= sum_last_axis(values)[:, None] / x.shape[1]
        return values / np.sqrt(sum_last_axis(values * values) + MIN_LOSS)[:, None], y

    def find_curved_input(self, outputs: FloatArray, rng: streams.Stream) -> int:
        """Return the input whose even function best fits the errors of one of `outputs` (outputs, rows).

        The gradient of a connection does not reveal such an input, because it measures a linear trend.
        """
        even_functions, y = self._columns
        outputs, index = outputs[:, : y.shape[1]], int(streams.draw(rng) * len(y)) if len(y) > 1 else 0
        errors = (apply_softmax(outputs.T).T if self._is_softmax else outputs)[index] - y[index]
        return int(np.abs(sum_last_axis(even_functions * errors)).argmax())
