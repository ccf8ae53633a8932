"""Bootstrap resampling of seeds, at a cost that is nearly independent of their number.

Seeds are assigned to at most MAX_BLOCK_COUNT blocks, and a resample is a column of counts: how often each
block was drawn. The counts depend only on the number of blocks and on `stream`. So every call gives the same
interval, and two variants resampled with the same stream remain paired by seed.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from rasidnet.analysis.binomial import ALPHA, Interval
from rasidnet.engine.arrays import FloatArray, IntArray

RESAMPLE_COUNT = 2000
MAX_BLOCK_COUNT = 250
MIN_SEEDS = 20  # a smaller sample represents its distribution too poorly to be resampled
TAIL_RANK = int(RESAMPLE_COUNT * ALPHA / 2)


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its 95% interval, which is None where the sample cannot support one."""

    value: float
    interval: Interval | None


@functools.lru_cache(maxsize=8)
def _draw_resample_counts(block_count: int, stream: int) -> FloatArray:
    """Return shape (block_count, RESAMPLE_COUNT). Uses raw bits, which are stable across NumPy releases."""
    bits = np.random.PCG64(stream).random_raw((block_count, RESAMPLE_COUNT))
    cells = (bits % np.uint64(block_count)).astype(np.int64) * RESAMPLE_COUNT + np.arange(RESAMPLE_COUNT)
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(float)


def _assign_blocks(seed_count: int) -> IntArray:
    return np.arange(seed_count) % MAX_BLOCK_COUNT


def resample_sums(values: FloatArray, pseudo_value: float, stream: int = 0) -> FloatArray:
    """Return the sum of each resample of `values`, with `pseudo_value` as one more block to draw from."""
    block_sums = np.append(np.bincount(_assign_blocks(len(values)), values), pseudo_value)
    return np.asarray(block_sums @ _draw_resample_counts(len(block_sums), stream))


def resample_medians(values: FloatArray, stream: int = 0) -> FloatArray:
    """Return the median of each resample. Only ranks within 3√n of the sample median are searched."""
    blocks = _assign_blocks(len(values))
    counts = _draw_resample_counts(min(len(values), MAX_BLOCK_COUNT), stream)
    order = np.argsort(values, kind="stable")
    first_rank = max(0, len(values) // 2 - 3 * math.isqrt(len(values)))
    window = order[first_rank : len(values) - first_rank]
    below_window = np.bincount(blocks[order[:first_rank]], minlength=len(counts))
    median_rank = (np.bincount(blocks) / 2 - below_window) @ counts
    # Adding whole rows of small integers is several times faster than `cumsum`.
    cumulative = counts.astype(np.int32)[blocks[window]]
    for rank in range(1, len(window)):
        cumulative[rank] += cumulative[rank - 1]
    lower, upper = (
        values[window[(cumulative[:-1] < rank.astype(np.int32)).sum(axis=0, dtype=np.int32)]]
        for rank in (np.ceil(median_rank), np.floor(median_rank) + 1)
    )
    return np.asarray(lower / 2 + upper / 2)


def compute_percentile_interval(low_resamples: FloatArray, high_resamples: FloatArray) -> Interval:
    """Return the 95% limits of non-negative resamples. A NaN resample, from ∞/∞, widens the interval."""
    low = np.sort(np.where(np.isnan(low_resamples), 0.0, low_resamples))[TAIL_RANK - 1]
    high = np.sort(np.where(np.isnan(high_resamples), np.inf, high_resamples))[-TAIL_RANK]
    return float(low), float(high)


@np.errstate(all="ignore")
def estimate_median_ratio(a: FloatArray, b: FloatArray, paired: bool) -> Estimate:
    """Estimate median(a) / median(b). If `paired`, a[i] and b[i] come from the same seed."""
    value = float(np.median(a) / np.median(b))
    if min(len(a), len(b)) < MIN_SEEDS:
        return Estimate(value, None)
    ratios = resample_medians(a) / resample_medians(b, stream=int(not paired))
    return Estimate(value, compute_percentile_interval(ratios, ratios))
