"""Loads a job's run columns through the table `result_blocks`.

Reading a run from `results` takes microseconds, so a million take seconds. Results never change once they are
stored, so they are cached as packed arrays. A variant's seeds are divided into ranges of BLOCK_SIZE, and a
block holds the consecutive finished runs at the start of its range.
"""

import contextlib
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rasidnet.analysis.variant_results import count_consecutive_seeds
from rasidnet.errors import RasidnetError
from rasidnet.results.run_columns import COLUMN_DTYPES, RunColumns, concatenate_columns, read_run_columns
from rasidnet.store import jobs, result_blocks, run_counts
from rasidnet.store.database import Database
from rasidnet.store.records import Job, RunCounts, Variant
from rasidnet.store.result_blocks import ResultBlock

BLOCK_SIZE = 16_384
MIN_NEW_RUN_COUNT = 10_000  # fewer uncached runs are read in a tenth of a second, so nothing is written
MIN_PREFILLED_RUN_COUNT = 150_000  # fewer are read in about two seconds when they are first needed


def _pack_columns(columns: RunColumns) -> bytes:
    """Return a line of JSON and then each array's bytes. A constant array is stored as one element."""
    arrays = {name: columns.arrays[name] for name in COLUMN_DTYPES}
    for name, array in arrays.items():
        if array.tobytes() == array[:1].tobytes() * len(array):
            arrays[name] = array[:1]
    header = {
        "dtypes": COLUMN_DTYPES,
        "lengths": {name: len(array) for name, array in arrays.items()},
        "outcomes": columns.outcome_counts,
        "architectures": columns.architecture_counts,
    }
    return b"".join([json.dumps(header).encode(), b"\n", *(array.tobytes() for array in arrays.values())])


def _unpack_columns(payload: bytes) -> RunColumns | None:
    """Return None for a block of a release that has other columns."""
    offset = payload.index(b"\n") + 1
    header = json.loads(payload[:offset])
    if header["dtypes"] != COLUMN_DTYPES:
        return None
    arrays = {}
    for name, length in header["lengths"].items():
        array = np.frombuffer(payload, COLUMN_DTYPES[name], length, offset)
        arrays[name] = np.broadcast_to(array, header["lengths"]["seed"])
        offset += array.nbytes
    return RunColumns(arrays, Counter(header["outcomes"]), Counter(header["architectures"]))


def _count_runs(pages: list[RunColumns]) -> int:
    return sum(len(page.arrays["seed"]) for page in pages)


def _select_consecutive_pages(pages: list[RunColumns], first_seed: int) -> list[RunColumns]:
    """Return the leading `pages` whose seeds count up from `first_seed` with no gap."""
    for index, page in enumerate(pages):
        seeds = page.arrays["seed"]
        if count_consecutive_seeds(seeds, first_seed) < len(seeds):
            return pages[:index]
        first_seed += len(seeds)
    return pages


def _read_cached_blocks(db: Database, variants: Sequence[Variant], first_seed: int) -> dict[int, RunColumns]:
    blocks = result_blocks.select_blocks(db, variants, first_seed)
    return {block.variant_id: columns for block in blocks if (columns := _unpack_columns(block.payload))}


def _iter_pages(
    db: Database, job: Job, counts: Mapping[int, RunCounts]
) -> Iterator[tuple[int, list[RunColumns]]]:
    """Yield a variant's ID and its finished runs in one block's range, and cache those that were missing.

    The memory that this uses, and the length of its write transactions, do not depend on the job's size.
    """
    unread_counts = {variant.id: counts[variant.id].done for variant in job.variants}
    may_have_blocks = sum(unread_counts.values()) >= MIN_NEW_RUN_COUNT
    all_seeds = job.seed_range[: max(counts[variant.id].total for variant in job.variants)]
    new_blocks, new_run_count = [], 0
    for start in range(0, len(all_seeds), BLOCK_SIZE):
        seeds = all_seeds[start : start + BLOCK_SIZE]
        for group in itertools.batched(job.variants, BLOCK_SIZE // len(seeds), strict=False):
            cached = _read_cached_blocks(db, group, seeds.start) if may_have_blocks else {}
            pages = {variant.id: [cached[variant.id]] if variant.id in cached else [] for variant in group}
            variants_by_cached_count = defaultdict(list)
            for variant in group:
                if (count := _count_runs(pages[variant.id])) < min(len(seeds), unread_counts[variant.id]):
                    variants_by_cached_count[count].append(variant)
            for count, variants in variants_by_cached_count.items():
                for variant_id, new_pages in read_run_columns(db, job, variants, seeds[count:]).items():
                    if consecutive_pages := _select_consecutive_pages(new_pages, seeds[count]):
                        new_run_count += _count_runs(consecutive_pages)
                        if may_have_blocks:
                            payload = _pack_columns(
                                concatenate_columns(pages[variant_id] + consecutive_pages)
                            )
                            new_blocks.append(ResultBlock(variant_id, seeds.start, payload))
                    pages[variant_id] += new_pages
            for variant_id, variant_pages in pages.items():
                unread_counts[variant_id] -= _count_runs(variant_pages)
                yield variant_id, variant_pages
            if new_blocks and new_run_count >= MIN_NEW_RUN_COUNT:
                with contextlib.suppress(RasidnetError):  # read-only or full, or the job was deleted
                    result_blocks.save_blocks(db, new_blocks)
                new_blocks = []


def load_run_columns(db: Database, job: Job, counts: Mapping[int, RunCounts]) -> dict[int, RunColumns]:
    """Return the finished runs of each variant, by ID, and add them to the cache if many were missing."""
    pages: dict[int, list[RunColumns]] = {variant.id: [] for variant in job.variants}
    for variant_id, block_pages in _iter_pages(db, job, counts):
        pages[variant_id] += block_pages
    return {variant_id: concatenate_columns(variant_pages) for variant_id, variant_pages in pages.items()}


def prefill_cache(db: Database, job_id: str) -> None:
    """Cache a large job that has no pending runs, so that its first statistics are fast as well."""
    with contextlib.suppress(RasidnetError):
        counts = run_counts.count_runs_by_variant(db, job_id)
        total = sum(counts.values(), RunCounts())
        if not total.pending and total.done >= MIN_PREFILLED_RUN_COUNT and (job := jobs.get_job(db, job_id)):
            for _ in _iter_pages(db, job, counts):
                pass
