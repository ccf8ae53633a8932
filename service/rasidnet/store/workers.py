"""Worker heartbeats, the maintenance lock, and the demand of queued jobs."""

from sqlalchemy import delete, func, select, update

from rasidnet.store.database import Database
from rasidnet.store.records import QueueDemand, Worker
from rasidnet.store.run_counts import PENDING_COUNT
from rasidnet.store.schema import jobs, leases, service, variants, workers

HEARTBEAT_TIMEOUT_SECONDS = 15.0
WORKER_RETENTION_SECONDS = 86_400.0


def update_heartbeat(db: Database, worker: Worker) -> None:
    """Register `worker`, or update its last-seen time and its fault."""
    values = {name: value for name, value in vars(worker).items() if name in workers.c}
    upsert = (
        db.build_insert(workers)
        .values(**values, last_seen=db.now)
        .on_conflict_do_update(index_elements=["id"], set_={"last_seen": db.now, "trouble": worker.trouble})
    )
    with db.begin_write(is_durable=False) as connection:
        connection.execute(upsert)


def unregister_worker(db: Database, worker_id: str) -> None:
    """Delete the row of `worker_id`, and the rows older than `WORKER_RETENTION_SECONDS`."""
    with db.begin_write() as connection:
        obsolete = (workers.c.id == worker_id) | (workers.c.last_seen < db.now - WORKER_RETENTION_SECONDS)
        connection.execute(delete(workers).where(obsolete))


def list_recent_workers(db: Database, seconds: float = HEARTBEAT_TIMEOUT_SECONDS) -> list[Worker]:
    """Return the workers that have sent a heartbeat in the last `seconds`."""
    heartbeat_age = (db.now - workers.c.last_seen).label("seconds_since_seen")
    query = select(*(c for c in workers.c if c is not workers.c.last_seen), heartbeat_age).where(
        heartbeat_age < seconds
    )
    with db.begin_read() as connection:
        return [
            Worker(**row, live=row[heartbeat_age.name] < HEARTBEAT_TIMEOUT_SECONDS)
            for row in connection.execute(query.order_by(workers.c.host, workers.c.pid)).mappings()
        ]


def try_acquire_maintenance_lock(db: Database, interval: float) -> bool:
    """Return True for one caller per `interval` seconds, even if the clock is set back."""
    due = select(service.c.identity).where(func.abs(db.now - service.c.swept_at) >= interval)
    statement = update(service).where(service.c.identity.in_(due.with_for_update(skip_locked=True)))
    with db.begin_write(is_durable=False) as connection:
        return connection.execute(statement.values(swept_at=db.now)).rowcount == 1


def list_queue_demands(db: Database) -> list[QueueDemand]:
    """Return the unfinished jobs that have a queue, oldest first."""
    job_leases = select(func.count()).where(leases.c.job_id == jobs.c.id)
    leased_runs = job_leases.with_only_columns(func.coalesce(func.sum(leases.c.run_count), 0))
    queued_count = func.sum(PENDING_COUNT) - leased_runs.scalar_subquery()
    query = select(jobs.c.id, jobs.c.queue, queued_count, job_leases.scalar_subquery()).select_from(jobs)
    query = query.join(variants).where(jobs.c.queue.is_not(None), PENDING_COUNT > 0)
    with db.begin_read() as connection:
        rows = connection.execute(query.group_by(jobs.c.id).order_by(jobs.c.created_at)).all()
    return [
        QueueDemand(job_id=job_id, queue=queue, queued_run_count=int(queued), lease_count=lease_count)
        for job_id, queue, queued, lease_count in rows
    ]
