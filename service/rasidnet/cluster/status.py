"""A job's progress and, if it makes none, the cause."""

import contextlib
import itertools
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from rasidnet import method_registry
from rasidnet.engine import ENGINE_VERSION
from rasidnet.errors import RasidnetError
from rasidnet.store import leases, migrate, runs, workers
from rasidnet.store.database import Database
from rasidnet.store.records import Job, RunCounts, RunState

THROUGHPUT_WINDOWS_SECONDS = (10.0, 300.0, 86_400.0)  # the first with enough runs is used
MIN_THROUGHPUT_SAMPLE_SIZE = 10
# An interval between commits is a pause if it is this many times both the median and the batch's CPU time.
PAUSE_FACTOR = 5
MIN_PAUSE_SECONDS = 2.0


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    job: str
    experiment: str | None = None  # the ID of the experiment that the job belongs to
    name: str | None
    owner: str
    created: str
    problem: str
    methods: list[str]
    mode: str  # local or queued
    state: RunState
    runs: int
    queued: int
    running: int
    done: int
    error: int
    cancelled: int


@dataclass(frozen=True, kw_only=True)
class JobStatus(JobSummary):
    errors: dict[str, int]  # message: runs
    runs_per_second: float | None = None
    seconds_left: float | None = None
    advice: str | None = None  # why the job makes no progress, and the remedy

    @property
    def finished(self) -> bool:
        return not self.queued and not self.running


def summarise_job(job: Job, counts_by_variant: Mapping[int, RunCounts]) -> JobSummary:
    counts = sum((counts_by_variant[variant.id] for variant in job.variants), RunCounts())
    return JobSummary(
        job=job.id,
        name=job.name,
        owner=job.owner,
        created=datetime.fromtimestamp(job.created_at, UTC).isoformat(timespec="seconds"),
        problem=job.problem,
        methods=list(dict.fromkeys(variant.method for variant in job.variants)),
        mode="queued" if job.queue else "local",
        state=counts.state,
        runs=counts.total,
        **{state.value: getattr(counts, state.value) for state in RunState},
    )


def detect_database_mismatch(db: Database, broker_url: str | None) -> str | None:
    """Return a diagnosis if the broker has workers and they all use other databases."""
    if broker_url is None:
        return None
    from rasidnet.cluster.broker import Broker

    with contextlib.suppress(RasidnetError), contextlib.closing(Broker(broker_url)) as broker:
        databases = broker.list_registered_databases("worker", workers.HEARTBEAT_TIMEOUT_SECONDS)
        if databases and migrate.get_instance_id(db) not in databases:
            database_names = ", ".join(sorted(databases.values()))
            return (
                f"The broker's workers use another database ({database_names}). "
                f"Give them this one: {db.address}."
            )
    return None


def _format_resume_hint(job: Job) -> str:
    is_trainable = (
        job.engine_version >= ENGINE_VERSION if job.queue else method_registry.has_matching_code(job)
    )
    if is_trainable:
        return f"`rasidnet resume {job.id}` trains the runs that have no result."
    return method_registry.format_code_mismatch(job)


def diagnose_stalled_job(db: Database, job: Job, broker_url: str | None) -> str | None:
    """Return why no process is training a job that has pending runs, or None if nothing is wrong."""
    if leases.has_active_lease(db, job.id):
        return None
    if job.queue is None:
        return f"No process is training this local job. {_format_resume_hint(job)}"
    live_workers = workers.list_recent_workers(db)
    matching_workers = [worker for worker in live_workers if job.queue in worker.queues]
    if not matching_workers and job.engine_version < ENGINE_VERSION:
        return method_registry.format_code_mismatch(job)
    if not live_workers:
        return (
            detect_database_mismatch(db, broker_url)
            or "No worker is running. Start one with `rasidnet worker`."
        )
    if not matching_workers:
        requirements = method_registry.format_requirements(job)
        return f"None of the running workers has this job's code. Start one that has {requirements}."
    if all(worker.trouble for worker in matching_workers):
        return f"The workers report: {matching_workers[0].trouble}"
    return None


def _drop_commits_before_pause(commits: list[tuple[float, int, float]]) -> list[tuple[float, int, float]]:
    """Keep the `commits` (newest first) since training last paused, as it does before a `resume`."""
    ages = [0.0, *(age for age, _, _ in commits)]
    intervals = [older - newer for newer, older in itertools.pairwise(ages)]
    median_interval = statistics.median_low(intervals[1:]) if len(intervals) > 2 else 0.0
    for index, interval in enumerate(intervals):
        cpu_seconds = commits[max(0, index - 1)][2]  # of the commit that ended the interval, or the newest
        if interval > max(MIN_PAUSE_SECONDS, PAUSE_FACTOR * max(cpu_seconds, median_interval)):
            return commits[:index]
    return commits


def _estimate_throughput(db: Database, job: Job) -> float | None:
    for window_seconds in THROUGHPUT_WINDOWS_SECONDS:
        commits = _drop_commits_before_pause(runs.list_recent_commits(db, job, window_seconds))
        count = sum(run_count for _, run_count, _ in commits[:-1])  # the oldest commit starts the clock
        if count >= MIN_THROUGHPUT_SAMPLE_SIZE:
            break
    return count / commits[-1][0] if count and commits[-1][0] > 0 else None


def get_job_status(db: Database, job: Job, broker_url: str | None) -> JobStatus:
    """Return the job's counts, errors and throughput.

    Raises:
        RasidnetError: If the job has been deleted.
    """
    summary = summarise_job(job, runs.count_runs_by_variant(db, job.id))
    if not summary.runs:
        raise RasidnetError(f"Job {job.id} has been deleted.")
    status = JobStatus(
        **vars(summary), errors=runs.count_errors_by_message(db, job.id) if summary.error else {}
    )
    if status.finished:
        return status if status.state is RunState.DONE else replace(status, advice=_format_resume_hint(job))
    if advice := diagnose_stalled_job(db, job, broker_url):
        return replace(status, advice=advice)
    rate = _estimate_throughput(db, job)
    return replace(
        status, runs_per_second=rate, seconds_left=(status.queued + status.running) / rate if rate else None
    )
