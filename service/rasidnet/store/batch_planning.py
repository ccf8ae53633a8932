"""Chooses which runs the next batch takes, from the variants' progress and measured durations."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

TARGET_BATCH_SECONDS = 1.0
MIN_BATCH_SECONDS = 0.1  # at the end of a job
MAX_BATCH_SECONDS = 4.0
MAX_BATCH_RATE = 16.0  # per second and job; with more active leases than this allows, batches get longer
MAX_FINAL_BATCH_RATE = 64.0  # the same, at the end of a job
MAX_BATCH_SIZE = 5000


class VariantProgress(NamedTuple):
    id: int
    method: str
    seconds_per_run: float | None  # None until a run has been timed
    done_count: int
    pending_count: int  # queued or running
    next_seed: int | None  # the lowest queued seed


class BatchPlan(NamedTuple):
    """Up to `size` queued runs of `variant_ids`, expected to take at most `seconds`."""

    variant_ids: list[int]
    size: int
    seconds: float


def _estimate_durations(variants: Sequence[VariantProgress]) -> dict[int, float]:
    """Return seconds per run by variant ID. An untimed variant gets the mean of its method's timed ones."""
    durations_by_method = defaultdict(list)
    for variant in variants:
        if variant.seconds_per_run:
            durations_by_method[variant.method].append(variant.seconds_per_run)
    means = {method: statistics.fmean(durations) for method, durations in durations_by_method.items()}
    return {v.id: v.seconds_per_run or means.get(v.method, MAX_BATCH_SECONDS) for v in variants}


def plan_batches(
    variants: Sequence[VariantProgress], lease_count: int, leased_run_count: int
) -> Iterator[BatchPlan]:
    """Yield candidate batches, best first. A batch is a part of one variant, or several whole variants.

    The variant with the lowest queued seed goes first, so that a job that is stopped early can still compare
    its variants. Near the end of a job batches get shorter, so that its slots finish together.

    Args:
        variants: All variants of one job.
        lease_count: The job's active leases.
        leased_run_count: The runs that those leases hold.
    """
    durations = _estimate_durations(variants)
    pending_count = sum(variant.pending_count for variant in variants)
    pending_seconds = sum(variant.pending_count * durations[variant.id] for variant in variants)
    queued_seconds = pending_seconds * (1 - leased_run_count / max(1, pending_count))
    max_seconds = min(MAX_BATCH_SECONDS, max(TARGET_BATCH_SECONDS, lease_count / MAX_BATCH_RATE))
    min_seconds = max(MIN_BATCH_SECONDS, lease_count / MAX_FINAL_BATCH_RATE)
    budget = min(max_seconds, max(min_seconds, queued_seconds / (lease_count + 1)))

    variant_ids: list[int] = []
    size, seconds = 0, 0.0
    for variant in sorted((v for v in variants if v.next_seed is not None), key=lambda v: v.next_seed or 0):
        variant_seconds = variant.pending_count * durations[variant.id]
        if variant_ids and (
            seconds + variant_seconds > budget or size + variant.pending_count > MAX_BATCH_SIZE
        ):
            yield BatchPlan(variant_ids, size, max_seconds)
            variant_ids, size, seconds = [], 0, 0.0
        if variant_seconds > budget or variant.pending_count > MAX_BATCH_SIZE:
            part_size = max(1, min(MAX_BATCH_SIZE, int(budget / durations[variant.id])))
            yield BatchPlan([variant.id], part_size, max_seconds)
        else:
            variant_ids.append(variant.id)
            size, seconds = size + variant.pending_count, seconds + variant_seconds
    if variant_ids:
        yield BatchPlan(variant_ids, size, max_seconds)
