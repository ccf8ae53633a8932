"""Inserts, finds and deletes experiments."""

from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, delete, select, true

from rasidnet.errors import RasidnetError
from rasidnet.store import jobs
from rasidnet.store.database import Database
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.schema import experiment_jobs, experiments
from rasidnet.store.schema import jobs as jobs_table


def link_jobs(
    db: Database, connection: Connection, experiment: Experiment, positions: Mapping[str, int]
) -> None:
    """Store `experiment` unless it exists, and add stored jobs to it. `positions` is keyed by job ID.

    Raises:
        RasidnetError: One of those positions holds another job.
    """
    values = {column.name: getattr(experiment, column.name) for column in experiments.c}
    values["created_at"] = experiment.created_at or db.now
    connection.execute(db.build_insert(experiments).values(values).on_conflict_do_nothing())
    rows = [
        {"experiment_id": experiment.id, "position": p, "job_id": job_id} for job_id, p in positions.items()
    ]
    connection.execute(db.build_insert(experiment_jobs).on_conflict_do_nothing(), rows)
    query = select(experiment_jobs.c.job_id).where(experiment_jobs.c.experiment_id == experiment.id)
    if not positions.keys() <= set(connection.scalars(query)):
        raise RasidnetError(
            f"Experiment {experiment.id} in {db.address} has been continued by another process, with other "
            "jobs. Resume it there."
        )


def _load_experiments(db: Database, condition: ColumnElement[bool]) -> list[Experiment]:
    query = select(experiments).where(condition).order_by(experiments.c.created_at, experiments.c.id)
    links = select(experiment_jobs).join(experiments).where(condition)
    with db.begin_read() as connection:
        if not (rows := connection.execute(query).mappings().all()):
            return []
        link_rows = connection.execute(links.order_by(experiment_jobs.c.position)).all()
    is_member = jobs_table.c.id.in_(links.with_only_columns(experiment_jobs.c.job_id))
    jobs_by_id = {job.id: job for job in jobs.load_jobs(db, select(jobs_table).where(is_member))}
    members = defaultdict(list)
    for link in link_rows:
        if link.job_id in jobs_by_id:
            members[link.experiment_id].append(jobs_by_id[link.job_id])
    return [Experiment(**row, jobs=tuple(members[row["id"]])) for row in rows if members[row["id"]]]


def list_experiments(db: Database) -> list[Experiment]:
    """Return all experiments, oldest first."""
    return _load_experiments(db, true())


def find_experiments(db: Database, reference: str) -> list[Experiment]:
    """Return the experiments whose ID or name is `reference`."""
    return _load_experiments(db, (experiments.c.id == reference.lower()) | (experiments.c.name == reference))


def get_job_positions(db: Database, experiment_id: str) -> dict[str, int]:
    """Return the position of each job of the experiment, by job ID."""
    query = select(experiment_jobs.c.job_id, experiment_jobs.c.position)
    with db.begin_read() as connection:
        return dict(connection.execute(query.where(experiment_jobs.c.experiment_id == experiment_id)).all())


def get_experiment_ids_by_job(db: Database, job_id: str | None = None) -> dict[str, str]:
    """Return the experiment's ID for each job that belongs to one, or only for `job_id`."""
    query = select(experiment_jobs.c.job_id, experiment_jobs.c.experiment_id)
    with db.begin_read() as connection:
        rows = connection.execute(
            query if job_id is None else query.where(experiment_jobs.c.job_id == job_id)
        )
        return dict(rows.all())


def delete_empty_experiments(db: Database) -> None:
    """Delete the experiments whose jobs have all been deleted."""
    members = select(experiment_jobs.c.job_id).where(experiment_jobs.c.experiment_id == experiments.c.id)
    with db.begin_write() as connection:
        connection.execute(delete(experiments).where(~members.exists()))
