"""Loads a stored job's data."""

from rasidnet.problems.job_data import EvaluationProtocol, JobData
from rasidnet.store import datasets
from rasidnet.store.database import Database
from rasidnet.store.records import Job


def load_job_data(db: Database, job: Job) -> JobData:
    """Return the tables and the evaluation protocol of `job`."""
    table, test = (
        datasets.load_dataset(db, name) if name else None for name in (job.dataset, job.test_dataset)
    )
    return JobData(problem=job.problem, protocol=EvaluationProtocol(**job.protocol), table=table, test=test)
