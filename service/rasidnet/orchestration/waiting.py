"""Polling a job or an experiment until it has finished."""

import logging
import math
import time

from rasidnet.cluster.status import JobStatus
from rasidnet.errors import Unavailable
from rasidnet.execution.local_pool import ProgressCallback
from rasidnet.orchestration.connection import Connection
from rasidnet.orchestration.experiment_status import get_status
from rasidnet.orchestration.references import get_member_jobs, reload_record
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job
from rasidnet.store.run_counts import count_runs_by_job

MIN_POLL_INTERVAL_SECONDS = 0.03
MAX_POLL_INTERVAL_SECONDS = 1.0
STATUS_REFRESH_INTERVAL_SECONDS = 1.5  # without progress; a status costs ten times more than the counts
STALL_WARNING_DELAY_SECONDS = 3.0  # how long a job may be stalled before the cause is logged

log = logging.getLogger(__name__)


class _PollSchedule:
    """The poll interval is proportional to the time until, or since, the estimated end of the job."""

    def __init__(self) -> None:
        self._first_sample: tuple[float, int] | None = None  # the time and the finished count
        self._end_time = time.monotonic()

    def record_progress(self, finished_count: int, pending_count: int) -> None:
        now = time.monotonic()
        start_time, start_count = self._first_sample = self._first_sample or (now, finished_count)
        if finished_count > start_count:
            self._end_time = now + pending_count * (now - start_time) / (finished_count - start_count)

    def get_interval(self) -> float:
        distance = abs(self._end_time - time.monotonic())
        return min(MAX_POLL_INTERVAL_SECONDS, max(MIN_POLL_INTERVAL_SECONDS, distance / 8))


def wait_for_job(
    connection: Connection, record: Job | Experiment, timeout: float | None, progress: ProgressCallback | None
) -> JobStatus:
    """Return the status of `record` once no run is queued or running, or after `timeout` seconds."""
    db, status, schedule = connection.db, get_status(connection, record), _PollSchedule()
    finished_count, run_count = status.runs - status.queued - status.running, status.runs
    unstalled_at = refreshed_at = time.monotonic()
    deadline = math.inf if timeout is None else refreshed_at + timeout
    logged_warnings: set[str] = set()
    while True:
        if progress:
            progress(record.id, finished_count, run_count)
        if status.finished or refreshed_at >= deadline:
            return status
        time.sleep(max(0.0, min(schedule.get_interval(), deadline - time.monotonic())))
        try:
            counts = count_runs_by_job(db, [job.id for job in get_member_jobs(record)]).values()
            pending_count, stored_count = sum(count for count, _ in counts), sum(count for _, count in counts)
            now = time.monotonic()
            if stored_count - pending_count > finished_count:
                finished_count, run_count = stored_count - pending_count, max(run_count, stored_count)
                schedule.record_progress(finished_count, pending_count)
                unstalled_at = now
            is_status_due = now - max(refreshed_at, unstalled_at) >= STATUS_REFRESH_INTERVAL_SECONDS
            if pending_count and now < deadline and not is_status_due:
                continue
            record = reload_record(db, record)
            status = get_status(connection, record)
            finished_count, run_count = status.runs - status.queued - status.running, status.runs
            warning = None if status.finished else status.advice
        except Unavailable as error:
            warning = f"{error} Still waiting."
        refreshed_at = time.monotonic()
        if warning is None:
            unstalled_at = refreshed_at
        elif refreshed_at - unstalled_at >= STALL_WARNING_DELAY_SECONDS and warning not in logged_warnings:
            logged_warnings.add(warning)
            log.warning("%s", warning)
