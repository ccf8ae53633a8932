"""Resolving what a user typed into a job or an experiment: an ID, a name, or EXPERIMENT/PROBLEM."""

from rasidnet.errors import InputError, NotFoundError, make_unknown_name_error
from rasidnet.store import experiments, jobs
from rasidnet.store.database import Database
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job

_MAX_LISTED_REFERENCES = 8


def _find_member(experiment: Experiment, member: str) -> Job:
    """Return the job whose problem, or whose 1-based position, is `member`."""
    matches = [job for job in experiment.jobs if job.problem.casefold() == member.casefold()]
    matches = matches or [job for number, job in enumerate(experiment.jobs, 1) if str(number) == member]
    if not matches:
        problems = dict.fromkeys(job.problem for job in experiment.jobs)
        raise make_unknown_name_error(f"problem of experiment {experiment.id}:", member, problems)
    if len(matches) > 1:
        raise InputError(
            f"{len(matches)} jobs of experiment {experiment.id} have the problem {member!r}. "
            f"Give an ID: {', '.join(job.id for job in matches)}."
        )
    return matches[0]


def find_record(db: Database, reference: str) -> Job | Experiment:
    """Return what `reference` names. An ID takes precedence over a name, which must be unique."""
    text = reference.replace("\0", "").encode(errors="replace").decode().strip()
    matches: list[Job | Experiment] = [*jobs.find_jobs(db, text), *experiments.find_experiments(db, text)]
    matches = [match for match in matches if match.id == text.lower()] or matches
    if len(matches) > 1:
        raise InputError(
            f"{len(matches)} jobs are named {text!r}. Give an ID: {', '.join(match.id for match in matches)}."
        )
    if matches:
        return matches[0]
    prefix, separator, member = text.partition("/")
    if separator and experiments.find_experiments(db, prefix):
        experiment = find_record(db, prefix)
        if isinstance(experiment, Experiment):
            return _find_member(experiment, member)
    raise NotFoundError(f"There is no job {text!r} in {db.address}. `rasidnet jobs` lists them.")


def reload_record(db: Database, record: Job | Experiment) -> Job | Experiment:
    """Return the current state of `record`, or `record` itself if it has been deleted."""
    if isinstance(record, Job):
        return jobs.get_job(db, record.id) or record
    return next(
        (stored for stored in experiments.find_experiments(db, record.id) if stored.id == record.id), record
    )


def get_member_jobs(record: Job | Experiment) -> tuple[Job, ...]:
    """Return the jobs of an experiment, or a job alone."""
    return (record,) if isinstance(record, Job) else record.jobs


def require_one_job(record: Job | Experiment) -> Job:
    """Return the only job of `record`. Raises InputError, listing the choices, if it has several."""
    members = get_member_jobs(record)
    if len(members) > 1:
        choices = [f"{record.id}/{job.problem}" for job in members[:_MAX_LISTED_REFERENCES]]
        raise InputError(
            f"Experiment {record.id} has {len(members)} problems, and this needs one. "
            f"Choose it as EXPERIMENT/PROBLEM: {', '.join(choices)}."
        )
    return members[0]
