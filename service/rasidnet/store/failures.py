"""Decides whether a failed attempt is the run's fault or possibly the machine's.

A failure makes a run an `error` only when no other worker is left to try it, or when it has failed on a
second worker that does train other runs of its variant. Until then the run is queued for the other workers.
"""

import enum
from dataclasses import dataclass

from sqlalchemy import Connection, select, update

from rasidnet.store.database import NOW
from rasidnet.store.records import RunState
from rasidnet.store.schema import jobs, runs, workers
from rasidnet.store.workers import HEARTBEAT_TIMEOUT_SECONDS

MAX_CRASH_COUNT = 3


class FailureKind(enum.Enum):
    INVALID_INPUT = enum.auto()  # the same on every machine, so final at once
    EXCEPTION = enum.auto()
    CRASH = enum.auto()  # the process died or hung; never final before `MAX_CRASH_COUNT` crashes
    INCONCLUSIVE = enum.auto()  # never final


@dataclass(frozen=True)
class RunFailure:
    kind: FailureKind
    message: str
    is_process_verified: bool = False  # the process has trained another run of this variant


def list_eligible_worker_ids(connection: Connection, job_id: str) -> set[str]:
    """Return the live workers that report no fault and serve the job's queue. A local job has none."""
    queue = connection.scalar(select(jobs.c.queue).where(jobs.c.id == job_id))
    query = select(workers.c.id, workers.c.queues).where(
        workers.c.last_seen > NOW - HEARTBEAT_TIMEOUT_SECONDS, workers.c.trouble.is_(None)
    )
    return {worker_id for worker_id, queues in connection.execute(query) if queue in queues}


def record_failure(
    connection: Connection,
    run: tuple[int, int],
    failure: RunFailure,
    *,
    token: str,
    worker_id: str,
    eligible_worker_ids: set[str],
) -> bool:
    """Queue `run` (variant ID, seed) again or make it an `error`. Return True in the second case.

    The caller must hold the lock on the lease `token`, and update the variant's `error_count`.
    """
    is_leased = (runs.c.variant_id == run[0]) & (runs.c.seed == run[1]) & (runs.c.token == token)
    row = connection.execute(select(runs.c.failed_on, runs.c.deaths).where(is_leased)).first()
    if row is None:
        return False
    failed_on = {worker_id, *(row.failed_on or "").split()}
    crash_count = (row.deaths or 0) + (failure.kind is FailureKind.CRASH)
    follows_run = eligible_worker_ids <= failed_on or (failure.is_process_verified and len(failed_on) > 1)
    is_final = {
        FailureKind.INVALID_INPUT: True,
        FailureKind.EXCEPTION: follows_run,
        FailureKind.CRASH: follows_run and crash_count >= MAX_CRASH_COUNT,
        FailureKind.INCONCLUSIVE: False,
    }[failure.kind]
    statement = (
        update(runs)
        .where(is_leased)
        .values(
            state=RunState.ERROR if is_final else RunState.QUEUED,
            error=failure.message if is_final else None,
            token=None,
            failed_on=" ".join(sorted(failed_on)),
            deaths=crash_count or None,
        )
    )
    connection.execute(statement)
    return is_final
