"""The database and the broker that a client's operations share."""

import os
from typing import TYPE_CHECKING

from rasidnet.errors import InputError, NotFoundError
from rasidnet.option_names import format_option
from rasidnet.orchestration import references
from rasidnet.store import experiments, jobs, migrate
from rasidnet.store.database import Database
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job

if TYPE_CHECKING:
    from rasidnet.planning.data_source import DataSource

DEFAULT_DATABASE = "rasidnet.db"


class Connection:
    """A database and an optional broker URL. Neither server is contacted until it is used."""

    def __init__(self, db: str | os.PathLike[str] | None, broker: str | None) -> None:
        database_url = db or os.environ.get("RASIDNET_DATABASE_URL")
        self._has_explicit_database = bool(database_url)
        self.db = Database(database_url or DEFAULT_DATABASE)
        self.broker_url = broker or os.environ.get("RASIDNET_BROKER_URL") or None

    def get_cluster_urls(self) -> tuple[str, str]:
        """Return the database URL and the broker URL, with their passwords. Neither may be a default."""
        missing = [] if self._has_explicit_database else [f"{format_option('db')} or RASIDNET_DATABASE_URL"]
        missing += [] if self.broker_url else [f"{format_option('broker')} or RASIDNET_BROKER_URL"]
        if missing:
            raise InputError(
                f"Workers and submitters must share a database and a broker. Give {', and '.join(missing)}. "
                "Neither is needed to train on this machine alone, as `run` does."
            )
        return self.db.address.url_with_password, str(self.broker_url)

    def list_jobs(self) -> list[Job]:
        """Return every job, oldest first. A database that does not exist has none, and is not created."""
        return jobs.list_jobs(self.db) if migrate.is_schema_current(self.db) else []

    def list_experiments(self) -> list[Experiment]:
        """Return every experiment, oldest first."""
        return experiments.list_experiments(self.db) if migrate.is_schema_current(self.db) else []

    def find_record(self, reference: str) -> Job | Experiment:
        """Return the job or experiment that `reference` names."""
        if not isinstance(reference, str):
            raise InputError(
                f"Give a job's ID or name, not a {type(reference).__name__}; a result has it as `.job`."
            )
        if not migrate.is_schema_current(self.db):
            raise NotFoundError(
                f"There is no job {reference!r}: {self.db.address} holds no jobs. "
                f"Check {format_option('db')}."
            )
        return references.find_record(self.db, reference)

    def find_result_record(self, reference: str) -> Job | Experiment:
        """Return what holds the results of `reference`. For a tuning study, that is its confirmation."""
        record = self.find_record(reference)
        if not (isinstance(record, Experiment) and record.kind == "tuning"):
            return record
        if len(record.jobs) < record.spec["job_count"]:
            raise InputError(
                f"Study {record.id} is unfinished, so it has no winner yet. `rasidnet resume {record.id}` "
                f"continues it, and {record.id}/{len(record.jobs)} names its latest round."
            )
        return record.jobs[-1]

    def find_jobs(self, reference: str) -> tuple[Job, ...]:
        """Return the jobs that hold the results of `reference`."""
        return references.get_member_jobs(self.find_result_record(reference))

    def find_job(self, reference: str) -> Job:
        """Return the job that `reference` names. An experiment with several problems is an InputError."""
        return references.require_one_job(self.find_result_record(reference))

    def load_stored_source(self, reference: str) -> DataSource:
        """Return the tables that the job `reference` stored, for use by a new job."""
        from rasidnet.planning.data_source import DataSource
        from rasidnet.store.job_data import load_job_data

        job = self.find_job(reference)
        if job.dataset is None:
            raise InputError(f"Job {job.id} stored no table. Name its problem instead: {job.problem}.")
        data = load_job_data(self.db, job)
        return DataSource(
            label=job.problem,
            table=data.table,
            test=data.test,
            durations_in_seconds=data.protocol.durations_in_seconds,
        )
