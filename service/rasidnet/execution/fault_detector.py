"""Classifies the exceptions of runs, and detects when this machine rather than a run is at fault."""

import time
from collections import defaultdict
from dataclasses import dataclass

from rasidnet.errors import InputError, RasidnetError
from rasidnet.store.failures import FailureKind, RunFailure
from rasidnet.store.records import Lease
from rasidnet.text_formatting import escape_control_characters

# These usually come from the machine: a full disk, a missing library, too little memory.
_ENVIRONMENT_ERRORS = (OSError, ImportError, MemoryError, RasidnetError)
MAX_ENVIRONMENT_FAILURES = 3  # consecutive
MAX_UNCONFIRMED_FAILURES = 10  # consecutive, on variants that only other processes have trained
_MIN_PAUSE_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 60.0
_MAX_MESSAGE_LENGTH = 500


class MachineFaultError(RasidnetError):
    """This process cannot train a job. Its runs have been released, and none counts as an error."""


@dataclass
class _JobHealth:
    environment_failure_count: int = 0
    unconfirmed_failure_count: int = 0
    fault: str | None = None
    pause_seconds: float = 0.0
    resume_time: float = 0.0


def format_exception(error: BaseException) -> str:
    """Return `error` as one line that is safe to store and print."""
    message = str(error) if isinstance(error, RasidnetError) else f"{type(error).__name__}: {error}."
    return escape_control_characters(message)[:_MAX_MESSAGE_LENGTH]


class FaultDetector:
    """One process's record of consecutive failures, by job. A fault pauses the job, with backoff."""

    def __init__(self) -> None:
        self.verified_variant_ids: set[int] = set()  # those of which this process has trained a run
        self._health_by_job: dict[str, _JobHealth] = defaultdict(_JobHealth)

    def reset_job(self, job_id: str) -> None:
        """Forget the job's failures, after a run has succeeded or a failure has proved to be the run's."""
        self._health_by_job.pop(job_id, None)

    def has_failures(self, job_id: str) -> bool:
        return job_id in self._health_by_job

    def get_fault(self, job_id: str) -> str | None:
        """Return the reason for not claiming the job's runs now, if there is one."""
        health = self._health_by_job.get(job_id)
        return health.fault if health and time.monotonic() < health.resume_time else None

    def pause_job(self, job_id: str, fault: str) -> None:
        health = self._health_by_job[job_id]
        health.pause_seconds = min(_MAX_PAUSE_SECONDS, max(_MIN_PAUSE_SECONDS, 2 * health.pause_seconds))
        health.fault, health.resume_time = fault, time.monotonic() + health.pause_seconds

    def classify_failure(self, lease: Lease, variant_id: int, error: Exception) -> RunFailure:
        """Return the failure to store for a run that raised `error`, and pause the job if too many did."""
        message, is_verified = format_exception(error), variant_id in self.verified_variant_ids
        if isinstance(error, InputError):
            return RunFailure(FailureKind.INVALID_INPUT, message)
        health, kind = self._health_by_job[lease.job_id], FailureKind.EXCEPTION
        if isinstance(error, _ENVIRONMENT_ERRORS):
            health.environment_failure_count += not (lease.is_retry and is_verified)
            if health.environment_failure_count >= MAX_ENVIRONMENT_FAILURES:
                self.pause_job(lease.job_id, f"Runs of job {lease.job_id} fail on this machine: {message}")
            if not lease.is_retry or self.get_fault(lease.job_id):
                kind = FailureKind.INCONCLUSIVE
        elif variant_id in lease.trainable_variant_ids and not is_verified:
            health.unconfirmed_failure_count += 1
            if health.unconfirmed_failure_count >= MAX_UNCONFIRMED_FAILURES:
                self.pause_job(
                    lease.job_id, f"Runs of job {lease.job_id} fail only on this machine: {message}"
                )
        return RunFailure(kind, message, is_verified)
