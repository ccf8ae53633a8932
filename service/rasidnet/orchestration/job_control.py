"""Starting, resuming, cancelling and deleting jobs and experiments."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from rasidnet import host
from rasidnet.errors import InputError
from rasidnet.execution.local_pool import ProgressCallback
from rasidnet.option_names import format_option
from rasidnet.orchestration.connection import Connection
from rasidnet.orchestration.job_runner import JobRunner
from rasidnet.orchestration.references import get_member_jobs
from rasidnet.store import experiments, jobs
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job
from rasidnet.store.run_selection import cancel_other_shards

log = logging.getLogger(__name__)


def _report_as(record_id: str, progress: ProgressCallback | None) -> ProgressCallback | None:
    """Return a callback that reports `record_id` in place of the ID of one of its jobs."""
    return progress and (lambda _, finished_count, run_count: progress(record_id, finished_count, run_count))


def start_request(
    connection: Connection,
    problem: Any,
    options: Mapping[str, Any],
    *,
    queue: bool,
    processes: int | None = None,
    progress: ProgressCallback | None = None,
) -> str:
    """Store a new job or experiment, train it here unless `queue` is set, and return its ID."""
    with JobRunner(connection, queue=queue, processes=processes) as runner:
        from rasidnet.planning.experiment_planner import plan_request

        request = plan_request(problem, options, connection.load_stored_source)
        members = runner.store_jobs(request.plans, request.experiment)
        record_id = (request.experiment or members[0]).id
        runner.train_locally(members, _report_as(record_id, progress))
    return record_id


def _parse_shard(shard: str | tuple[int, int]) -> tuple[int, int]:
    """Return the 0-based index and the count. Shard 0 of N is shard N, so numbering may start at 0 or 1."""
    text = shard if isinstance(shard, str) else "/".join(map(str, shard))
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    number, count = map(int, match.groups()) if match else (0, 0)
    if not count or number > count:
        raise InputError(
            f"{format_option('shard')} must be I/N with I from 1 to N, such as 2/8; got {text!r}."
        )
    return (number - 1) % count, count


def should_queue(record: Job | Experiment, local: bool | None) -> bool:
    """Return whether workers train `record`: as `local` says, or else as they did last."""
    return get_member_jobs(record)[-1].queue is not None if local is None else not local


def resume_job(
    connection: Connection,
    record: Job | Experiment,
    *,
    seeds: int | None,
    local: bool | None,
    processes: int | None,
    progress: ProgressCallback | None,
    shard: str | tuple[int, int] | None = None,
) -> None:
    """Extend each job of `record` to `seeds`, then train or queue the runs that have no result."""
    from rasidnet.planning.job_spec import check_seeds

    members, shard_selection = get_member_jobs(record), None if shard is None else _parse_shard(shard)
    for job in members:
        if seeds is not None and seeds < job.seeds:
            raise InputError(
                f"Job {job.id} already has {job.seeds:,} seeds. "
                f"{format_option('seeds')} is the new total, so it cannot be {seeds}."
            )
        check_seeds(job.first_seed, seeds or job.seeds, len(job.variants))
        if shard_selection and "until_width" in job.spec:
            raise InputError(f"Job {job.id} decides its seed count in seed order, so it cannot be sharded.")
    queue = should_queue(record, local)
    if shard_selection and queue:
        raise InputError(
            f"{format_option('shard')} is for a local job in a copy of the database. Copy it first."
        )
    with JobRunner(connection, queue=queue, processes=None if queue else processes) as runner:
        log.info("Resuming job %s in %s", record.id, connection.db.address)
        runner.requeue_jobs(members, seeds)
        if shard_selection:
            for job in members:
                cancel_other_shards(connection.db, job, *shard_selection)
        runner.train_locally(members, _report_as(record.id, progress))


def cancel_job(connection: Connection, record: Job | Experiment) -> int:
    """Cancel the runs of `record` that have no result, and return their count."""
    log.info("Cancelling job %s in %s", record.id, connection.db.address)
    return sum(jobs.cancel_job(connection.db, job.id) for job in get_member_jobs(record))


def delete_job(connection: Connection, record: Job | Experiment, *, force: bool) -> None:
    """Delete `record` with its results and data. Another user's needs `force`."""
    db = connection.db
    if record.owner != host.get_username() and not force:
        raise InputError(
            f"Job {record.id} belongs to {record.owner}. "
            f"Give {format_option('force', True)} to delete it anyway."
        )
    for parent_id in experiments.get_experiment_ids_by_job(db, record.id).values():
        if any(parent.kind == "tuning" for parent in experiments.find_experiments(db, parent_id)):
            raise InputError(
                f"Job {record.id} is a round of the tuning study {parent_id}. Delete the whole study."
            )
    for job in reversed(get_member_jobs(record)):  # if this is interrupted, a study keeps its first rounds
        jobs.delete_job(db, job)
    experiments.delete_empty_experiments(db)
    log.info("Deleted job %s from %s", record.id, db.address)
