"""The run counts stored in `variants`, which make the cost of a status independent of the number of runs.

Every transaction that adds runs or changes a final state updates them. They decide whether a variant has
pending runs: a cancel sets them first, and updates `runs.state` afterwards in separate transactions.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, or_, select, update

from rasidnet.store.database import Database
from rasidnet.store.records import RunCounts, RunState
from rasidnet.store.schema import jobs, runs, variants

UNFINISHED_COUNT = variants.c.run_count - variants.c.done_count - variants.c.error_count
PENDING_COUNT = UNFINISHED_COUNT - variants.c.cancelled_count  # queued or running


def _count_rows(*conditions: ColumnElement[bool]) -> ColumnElement[int]:
    return select(func.count()).where(runs.c.variant_id == variants.c.id, *conditions).scalar_subquery()


_SELECT_COUNTS = select(
    variants.c.id,
    PENDING_COUNT,
    case((PENDING_COUNT > 0, _count_rows(runs.c.state == RunState.RUNNING)), else_=0),
    variants.c.done_count,
    variants.c.error_count,
    variants.c.cancelled_count,
    variants.c.success_count,
)
_SELECT_JOB_COUNTS = _SELECT_COUNTS.where(variants.c.job_id == bindparam("job_id"))


def _build_actual_counts() -> dict[str, Any]:
    return {
        "run_count": _count_rows(),
        "done_count": _count_rows(runs.c.state == RunState.DONE),
        "success_count": _count_rows(runs.c.state == RunState.DONE, runs.c.outcome == "goal"),
        "error_count": _count_rows(runs.c.state == RunState.ERROR),
    }


def recount_runs(connection: Connection, job_id: str) -> None:
    """Recompute the job's stored counts from `runs`, after writing to that table directly."""
    statement = update(variants).where(variants.c.job_id == job_id)
    cancelled_count = _count_rows(runs.c.state == RunState.CANCELLED)
    connection.execute(statement.values(**_build_actual_counts(), cancelled_count=cancelled_count))


def list_miscounted_job_ids(db: Database) -> list[str]:
    """Return the jobs whose stored counts differ from their rows in `runs`. Reads every run."""
    differs = or_(*(variants.c[name] != count for name, count in _build_actual_counts().items()))
    with db.begin_read() as connection:
        return sorted(connection.scalars(select(variants.c.job_id).where(differs).distinct()))


def count_runs_by_variant(db: Database, job_id: str | None = None) -> dict[int, RunCounts]:
    """Return the counts by variant ID, for `job_id` or for all jobs. An unknown ID gives zero counts."""
    with db.begin_read() as connection:
        rows = connection.execute(_SELECT_JOB_COUNTS if job_id else _SELECT_COUNTS, {"job_id": job_id}).all()
    counts: dict[int, RunCounts] = defaultdict(RunCounts)
    for variant_id, pending, running, done, error, cancelled, successes in rows:
        counts[variant_id] = RunCounts(
            queued=pending - running,
            running=running,
            done=done,
            error=error,
            cancelled=cancelled,
            successes=successes,
        )
    return counts


def count_runs_by_job(
    db: Database, job_ids: Iterable[str], *, local_only: bool = False
) -> dict[str, tuple[int, int]]:
    """Return (pending runs, all runs) by job ID. `local_only` omits jobs that have a queue."""
    query = select(variants.c.job_id, func.sum(PENDING_COUNT), func.sum(variants.c.run_count))
    query = query.where(variants.c.job_id.in_(list(job_ids))).group_by(variants.c.job_id)
    if local_only:
        query = query.join(jobs).where(jobs.c.queue.is_(None))
    with db.begin_read() as connection:
        return {job_id: (pending, total) for job_id, pending, total in connection.execute(query)}


def has_pending_runs(db: Database, job_id: str) -> bool:
    """Return whether any run of the job is queued or running."""
    return count_runs_by_job(db, [job_id]).get(job_id, (0, 0))[0] > 0
