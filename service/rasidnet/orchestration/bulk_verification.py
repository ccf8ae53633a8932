"""Training stored runs again, in parallel, and comparing every stored value.

The runs are trained as a local job in a temporary database, so a crash or an error is handled as in any job.
"""

import contextlib
import itertools
import random
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rasidnet import method_registry
from rasidnet.errors import InputError, RasidnetError
from rasidnet.execution.local_pool import LocalPool, ProgressCallback
from rasidnet.option_names import format_option
from rasidnet.orchestration.references import get_member_jobs
from rasidnet.results.run_result import select_runs
from rasidnet.results.verification import VerificationResult, compare_run_values, iter_run_values, verify_run
from rasidnet.store import migrate, runs, transfer
from rasidnet.store.database import Database
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job, RunCounts, RunState, Variant
from rasidnet.store.run_counts import count_runs_by_variant
from rasidnet.store.run_selection import queue_seeds

MAX_LISTED_MISMATCHES = 100


@dataclass(frozen=True, kw_only=True)
class VerificationSummary:
    """The outcome of verifying several runs."""

    job: str  # the ID of the job or experiment
    matches: bool  # whether every checked run matches
    checked: int
    done: int  # the runs that have a result
    mismatched: int
    mismatches: list[VerificationResult]  # the first MAX_LISTED_MISMATCHES


def _iter_selected_seeds(
    db: Database, variants: Sequence[tuple[Job, Variant]], sample_indices: set[int] | None
) -> Iterator[Iterator[int]]:
    """Yield each variant's done seeds whose index among all done runs is in `sample_indices`."""
    indices = itertools.count()
    for job, variant in variants:
        done_seeds = (
            run.seed for run in runs.iter_runs(db, variant, job.seed_range) if run.state == RunState.DONE
        )
        yield (seed for seed in done_seeds if sample_indices is None or next(indices) in sample_indices)


def _queue_runs(
    db: Database,
    scratch: Database,
    jobs: Sequence[Job],
    variants: Sequence[tuple[Job, Variant]],
    sample_indices: set[int] | None,
) -> list[int]:
    """Store `jobs` in `scratch` with the selected runs queued, and return its ID for each of `variants`."""
    migrate.initialise_schema(scratch)
    with scratch.begin_write() as transaction:
        scratch_ids: dict[int, int] = {}
        for job in jobs:
            # With an empty spec, no stopping rule adds seeds.
            variant_ids = transfer.copy_job_definition(db, scratch, transaction, replace(job, spec={}))
            scratch_ids |= dict(zip((variant.id for variant in job.variants), variant_ids, strict=True))
        selections = _iter_selected_seeds(db, variants, sample_indices)
        for (_, variant), seeds in zip(variants, selections, strict=True):
            queue_seeds(scratch, transaction, scratch_ids[variant.id], seeds)
    return [scratch_ids[variant.id] for _, variant in variants]


def _compare_variant(
    db: Database, scratch: Database, job: Job, variant: Variant, scratch_id: int
) -> Iterator[VerificationResult]:
    for page in iter_run_values(scratch, replace(variant, id=scratch_id), job.seed_range):
        for stored_page in iter_run_values(db, variant, range(min(page), max(page) + 1)):
            for seed in sorted(stored_page.keys() & page.keys()):
                yield compare_run_values(job, variant, stored_page[seed], page[seed])


def _verify_in_parallel(
    db: Database,
    record_id: str,
    jobs: Sequence[Job],
    *,
    variant_name: str | None,
    sample: int | None,
    processes: int | None,
    progress: ProgressCallback | None,
) -> VerificationSummary:
    """Verify every done run of `jobs`, or a random `sample` of them, which depends only on `record_id`."""
    if sample is not None and sample < 1:
        raise InputError(f"{format_option('sample')} must be at least 1, got {sample}.")
    variants = [
        (job, v) for job in jobs for v in ([job.find_variant(variant_name)] if variant_name else job.variants)
    ]
    run_counts: dict[int, RunCounts] = {}
    for job in jobs:
        method_registry.check_code_version(job)
        run_counts |= count_runs_by_variant(db, job.id)
    if not (done_count := sum(run_counts[variant.id].done for _, variant in variants)):
        raise RasidnetError(f"Job {record_id} has no finished run to verify. See its status.")
    is_sampled = sample is not None and sample < done_count
    sample_indices = (
        set(random.Random(record_id).sample(range(done_count), sample)) if sample and is_sampled else None
    )

    checked_count = mismatch_count = 0
    mismatches: list[VerificationResult] = []
    with (
        tempfile.TemporaryDirectory(prefix="rasidnet-verify-") as directory,
        contextlib.closing(Database(Path(directory, "runs.db"))) as scratch,
    ):
        with LocalPool(scratch, processes) as pool:
            scratch_ids = _queue_runs(db, scratch, jobs, variants, sample_indices)
            pool.train([job.id for job in jobs], progress)
        for job in jobs:
            if errors := runs.count_errors_by_message(scratch, job.id):
                raise RasidnetError(
                    f"Runs of job {job.id} cannot be trained again here: {next(iter(errors))}"
                )
        for (job, variant), scratch_id in zip(variants, scratch_ids, strict=True):
            for result in _compare_variant(db, scratch, job, variant, scratch_id):
                checked_count += 1
                mismatch_count += not result.matches
                if not result.matches and len(mismatches) < MAX_LISTED_MISMATCHES:
                    mismatches.append(result)
    return VerificationSummary(
        job=record_id,
        matches=not mismatch_count,
        checked=checked_count,
        done=done_count,
        mismatched=mismatch_count,
        mismatches=mismatches,
    )


def verify_record(
    db: Database,
    record: Job | Experiment,
    *,
    seed: int | None,
    variant_name: str | None,
    check_all: bool,
    sample: int | None,
    processes: int | None,
    progress: ProgressCallback | None,
) -> VerificationResult | VerificationSummary:
    """Verify all runs of `record`, a sample of them, or else one run of each of its jobs."""
    jobs = get_member_jobs(record)
    if check_all + (sample is not None) + (seed is not None) > 1:
        names = ", ".join(map(format_option, ("seed", "all", "sample")))
        raise InputError(f"Give only one of {names}.")
    if check_all or sample is not None:
        return _verify_in_parallel(
            db,
            record.id,
            jobs,
            variant_name=variant_name,
            sample=sample,
            processes=processes,
            progress=progress,
        )
    results = [verify_run(db, job, select_runs(db, job, variant_name, seed)[0]) for job in jobs]
    if isinstance(record, Job):
        return results[0]
    mismatches = [result for result in results if not result.matches]
    return VerificationSummary(
        job=record.id,
        matches=not mismatches,
        checked=len(results),
        done=sum(counts.done for job in jobs for counts in count_runs_by_variant(db, job.id).values()),
        mismatched=len(mismatches),
        mismatches=mismatches,
    )
