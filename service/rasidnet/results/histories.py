"""Reads the histories of many runs as flat arrays."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import BoolArray, IntArray, RecordArray
from rasidnet.engine.history import POINT
from rasidnet.errors import RasidnetError
from rasidnet.store import run_arrays
from rasidnet.store.database import Database
from rasidnet.store.records import Variant


class HistoryBatch(NamedTuple):
    """The concatenated histories of consecutive finished runs. Every run has at least one point."""

    seeds: IntArray  # (runs,)
    starts: IntArray  # (runs,) the index of each run's first point
    points: RecordArray  # (points,) of dtype POINT

    @classmethod
    def from_bytes(cls, seeds: Sequence[int], histories: Sequence[bytes]) -> HistoryBatch:
        """Decode the stored `histories` of `seeds`."""
        sizes = np.fromiter(map(len, histories), np.int64, len(histories))
        lengths, remainders = np.divmod(sizes, POINT.itemsize)
        if (is_damaged := (lengths == 0) | (remainders > 0)).any():
            index = int(is_damaged.argmax())
            raise RasidnetError(
                f"The stored history of seed {seeds[index]} is damaged: it has {sizes[index]} bytes, not a "
                f"positive multiple of {POINT.itemsize}. Restore the database from a backup, or train that "
                "seed again in a new job."
            )
        points = np.frombuffer(b"".join(histories), POINT)
        return cls(np.array(seeds, np.int64), np.cumsum(lengths) - lengths, points)

    @property
    def lengths(self) -> IntArray:
        """The number of points of each run."""
        return np.diff(self.starts, append=len(self.points))

    def find_first_indices(self, mask: BoolArray) -> IntArray:
        """Return, for each run, the index of its first point where `mask` is true, or else len(points)."""
        point_count = len(self.points)
        return np.minimum.reduceat(np.where(mask, np.arange(point_count), point_count), self.starts)

    def split_by_run(self) -> list[RecordArray]:
        return np.split(self.points, self.starts[1:])


def read_histories(
    db: Database, variants: Sequence[Variant], seeds: range
) -> Iterator[tuple[int, HistoryBatch]]:
    """Yield (variant ID, batch) for the finished runs among `seeds`, in order of variant and seed."""
    for variant_id, page in run_arrays.iter_result_pages(db, variants, seeds, ["seed", "history"]):
        yield variant_id, HistoryBatch.from_bytes(*page)
