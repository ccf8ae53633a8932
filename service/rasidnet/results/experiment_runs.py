"""The runs of a job, or of all the jobs of an experiment."""

import itertools
from collections import Counter, namedtuple
from collections.abc import Iterator, Sequence
from typing import cast

from rasidnet.store import runs
from rasidnet.store.database import Database
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job, Run

ExperimentRun = namedtuple("ExperimentRun", ["job", "problem", *Run._fields])  # type: ignore[misc]


def iter_record_runs(db: Database, record: Job | Experiment, variant_name: str | None) -> Iterator[Run]:
    """Return the runs by job, variant and seed. An experiment's runs also have `job` and `problem`."""
    if isinstance(record, Job):
        variants = [record.find_variant(variant_name)] if variant_name else record.variants
        return itertools.chain.from_iterable(runs.iter_runs(db, v, record.seed_range) for v in variants)
    iterators = [(job, iter_record_runs(db, job, variant_name)) for job in record.jobs]
    return (
        cast(Run, ExperimentRun._make((job.id, job.problem, *run)))
        for job, job_runs in iterators
        for run in job_runs
    )


def index_by_problem(jobs: Sequence[Job]) -> dict[str, Job]:
    """Key `jobs` by problem, followed by the job's position if the problem is repeated."""
    counts = Counter(job.problem for job in jobs)
    return {
        job.problem if counts[job.problem] == 1 else f"{job.problem} ({position})": job
        for position, job in enumerate(jobs, 1)
    }
