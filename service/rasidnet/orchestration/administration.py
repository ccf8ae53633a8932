"""Operations on the service as a whole: listing its jobs and workers, and upgrading its schema."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

from rasidnet.cluster.status import JobSummary, summarise_job
from rasidnet.orchestration.connection import Connection
from rasidnet.orchestration.experiment_status import ExperimentSummary, summarise_experiment
from rasidnet.store import experiments, jobs, migrate, workers
from rasidnet.store.database import Database
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import RunCounts, Worker
from rasidnet.store.run_counts import count_runs_by_variant

WORKER_LIST_WINDOW_SECONDS = 3600.0

log = logging.getLogger(__name__)


def _summarise_experiments(
    records: Sequence[Experiment], run_counts: Mapping[int, RunCounts]
) -> list[ExperimentSummary]:
    return [
        summarise_experiment(
            record, [replace(summarise_job(job, run_counts), experiment=record.id) for job in record.jobs]
        )
        for record in records
    ]


def list_job_summaries(connection: Connection, *, rounds: bool) -> list[JobSummary]:
    """Return a summary of every job, oldest first. Unless `rounds` is set, a tuning study is one entry."""
    if not (records := connection.list_jobs()):
        return []
    run_counts = count_runs_by_variant(connection.db)
    experiment_ids = experiments.get_experiment_ids_by_job(connection.db)
    studies = (
        [] if rounds else [record for record in connection.list_experiments() if record.kind == "tuning"]
    )
    summaries_by_round_id = {
        job.job: JobSummary(**{field.name: getattr(study, field.name) for field in fields(JobSummary)})
        for study in _summarise_experiments(studies, run_counts)
        for job in study.jobs
    }
    summaries = (
        summaries_by_round_id.get(job.id)
        or replace(summarise_job(job, run_counts), experiment=experiment_ids.get(job.id))
        for job in records
    )
    return list({summary.job: summary for summary in summaries}.values())


def list_experiment_summaries(connection: Connection) -> list[ExperimentSummary]:
    """Return a summary of every experiment, oldest first."""
    records = connection.list_experiments()
    return _summarise_experiments(records, count_runs_by_variant(connection.db)) if records else []


def list_workers(db: Database) -> list[Worker]:
    """Return the workers whose last heartbeat is within `WORKER_LIST_WINDOW_SECONDS`."""
    return (
        workers.list_recent_workers(db, WORKER_LIST_WINDOW_SECONDS) if migrate.is_schema_current(db) else []
    )


def upgrade_database(db: Database) -> str:
    """Migrate `db` to this release's schema, and return that schema's revision."""
    from rasidnet.results.column_cache import prefill_cache

    if unfinished_ids := migrate.list_unfinished_job_ids(db):
        log.warning(
            "Unfinished jobs, which only their own engine version can train: %s. "
            "`rasidnet status JOB` says how to continue each.",
            " ".join(unfinished_ids),
        )
    previous_revision = migrate.upgrade_schema(db)
    change = "was already at" if previous_revision == migrate.HEAD else "is now at"
    log.info("%s %s schema %s", db.address, change, migrate.HEAD)
    for job in jobs.list_jobs(db):
        prefill_cache(db, job.id)
    return migrate.HEAD
