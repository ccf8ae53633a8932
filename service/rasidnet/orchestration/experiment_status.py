"""The status of an experiment: the sum of its jobs' statuses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rasidnet.cluster.status import JobStatus, JobSummary, get_job_status
from rasidnet.orchestration.connection import Connection
from rasidnet.store import leases
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job, RunCounts, RunState
from rasidnet.text_formatting import format_count


@dataclass(frozen=True, kw_only=True)
class ExperimentSummary(JobSummary):
    """The totals over an experiment's jobs. `job` and `experiment` are both the experiment's ID."""

    kind: str  # "problems" or "tuning"
    jobs: Sequence[JobSummary]


@dataclass(frozen=True, kw_only=True)
class ExperimentStatus(ExperimentSummary, JobStatus):
    """An experiment's totals, with its errors, its throughput, and the cause if it is stalled."""


def summarise_experiment(experiment: Experiment, members: Sequence[JobSummary]) -> ExperimentSummary:
    """Add up `members`, the summaries of the experiment's jobs."""
    counts: dict[str, Any] = {
        state.value: sum(getattr(job, state.value) for job in members) for state in RunState
    }
    problem = format_count(len(members), "problem")
    if experiment.kind == "tuning":
        problem = members[0].problem
        if len(members) < experiment.spec["job_count"]:  # the later rounds are not planned yet
            unplanned_count = max(1, experiment.spec["budget"] - sum(counts.values()))
            counts["cancelled" if counts["cancelled"] or counts["error"] else "queued"] += unplanned_count
    return ExperimentSummary(
        job=experiment.id,
        experiment=experiment.id,
        name=experiment.name,
        owner=experiment.owner,
        created=members[0].created,
        problem=problem,
        methods=list(dict.fromkeys(method for job in members for method in job.methods)),
        mode=members[-1].mode,
        state=RunCounts(**counts).state,
        runs=sum(counts.values()),
        kind=experiment.kind,
        jobs=members,
        **counts,
    )


def get_status(connection: Connection, record: Job | Experiment) -> JobStatus:
    """Return the status of a job, or an `ExperimentStatus`."""
    db, broker_url = connection.db, connection.broker_url
    if isinstance(record, Job):
        return get_job_status(db, record, broker_url)
    members = [replace(get_job_status(db, job, broker_url), experiment=record.id) for job in record.jobs]
    errors = sum((Counter(member.errors) for member in members), Counter[str]())
    status = ExperimentStatus(**vars(summarise_experiment(record, members)), errors=dict(errors))
    unfinished = [member for member in members if not member.finished]
    if any(leases.has_active_lease(db, member.job) for member in unfinished):
        rate = sum(member.runs_per_second or 0.0 for member in unfinished) or None
        return replace(
            status, runs_per_second=rate, seconds_left=rate and (status.queued + status.running) / rate
        )
    advice = next((m.advice.replace(m.job, record.id) for m in unfinished or members if m.advice), None)
    if not unfinished and not status.finished:
        advice = (
            f"The study is between rounds. If it has stopped, `rasidnet resume {record.id}` continues it."
        )
    return replace(status, advice=advice)
