"""Running the experiments of the 2003 paper, reusing the jobs of earlier calls."""

import itertools
from typing import Any

from rasidnet.cluster.status import get_job_status
from rasidnet.errors import InputError
from rasidnet.execution.local_pool import ProgressCallback
from rasidnet.experiments import published_results
from rasidnet.experiments.published_results import PaperExperiment
from rasidnet.experiments.reproduction_summary import Reproduction, summarise_entry
from rasidnet.option_names import format_option
from rasidnet.orchestration.connection import Connection
from rasidnet.orchestration.job_runner import JobRunner
from rasidnet.planning.planner import plan_job
from rasidnet.store import runs
from rasidnet.store.records import Job, RunState


def _get_job_key(job: Job) -> tuple[Any, ...]:
    """Return a key that is equal for jobs that give the same run for the same seed."""
    variants = [(variant.method, variant.settings) for variant in job.variants]
    return (
        job.name,
        job.owner,
        job.problem,
        job.goal,
        job.protocol,
        job.first_seed,
        job.engine_version,
        variants,
    )


def _queue_entry(
    connection: Connection, runner: JobRunner, entry: PaperExperiment, seeds: int, first_seed: int
) -> Job:
    """Return the stored job of `entry`, extended to `seeds`, or else a new job."""
    options = {"name": f"paper-{entry.key}", "method": entry.method, "settings": entry.settings}
    plan = plan_job(entry.problem, {**options, **entry.options, "seeds": seeds, "first_seed": first_seed})
    for job in connection.list_jobs():
        if _get_job_key(job) == _get_job_key(plan.job):
            if job.seeds < seeds or get_job_status(connection.db, job, None).state != RunState.DONE:
                runner.requeue_jobs([job], max(job.seeds, seeds))
            return connection.find_job(job.id)
    return runner.store_jobs([plan])[0]


def reproduce_paper(
    connection: Connection,
    *,
    table: int | None,
    seeds: int,
    first_seed: int,
    queue: bool,
    processes: int | None,
    progress: ProgressCallback | None,
) -> Reproduction:
    """Train the missing runs of each entry of `table` (both tables if None), and summarise the entries."""
    entries = [entry for entry in published_results.PAPER_EXPERIMENTS if table in (None, entry.table)]
    if not entries:
        raise InputError(f"{format_option('table')} must be 1 or 2, or left out for both; got {table!r}.")

    def make_entry_progress(index: int) -> ProgressCallback | None:
        if progress is None:
            return None
        return lambda job, done, _: progress(job, index * seeds + min(done, seeds), len(entries) * seeds)

    with JobRunner(connection, queue=queue, processes=processes) as runner:
        jobs = [_queue_entry(connection, runner, entry, seeds, first_seed) for entry in entries]
        for index, job in enumerate(jobs):
            runner.finish_job(job, make_entry_progress(index))
    rows = []
    for entry, job in zip(entries, jobs, strict=True):
        entry_runs = itertools.islice(runs.iter_runs(connection.db, job.variants[0], job.seed_range), seeds)
        rows.append(summarise_entry(entry, job.id, list(entry_runs)))
    return Reproduction(entries=rows)
