"""The options that repeat a stored job or experiment."""

import os
from typing import Any

from rasidnet.planning.problem_defaults import get_problem_defaults
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job

STORED_DATASET_PREFIX = "job:"  # job:ID is the table that another job stored


def detach_spec_from_files(job: Job) -> dict[str, Any]:
    """Return the spec of `job` with its stored tables in place of the files that they were read from."""
    from rasidnet.planning.data_source import COLUMN_OPTIONS

    if job.dataset is None or "formula" in job.spec:
        return job.spec
    options = {name: value for name, value in job.spec.items() if name not in COLUMN_OPTIONS}
    return options | {"problem": STORED_DATASET_PREFIX + job.id}


def _build_job_spec(job: Job) -> dict[str, Any]:
    paths = [job.spec[name] for name in ("problem", "test") if name in job.spec]
    spec = job.spec if all(map(os.path.isfile, paths)) else detach_spec_from_files(job)
    return {name: spec[name] for name in ("problem", "formula") if name in spec} | spec | {"seeds": job.seeds}


def build_spec(record: Job | Experiment) -> dict[str, Any]:
    """Return the options that repeat `record` at its current seed count. A missing file becomes job:ID."""
    if isinstance(record, Job):
        spec = _build_job_spec(record)
        defaults = {key: [value] for key, value in get_problem_defaults(record).items()}
        return spec | {"settings": defaults | spec.get("settings", {})} if defaults else spec
    specs = [_build_job_spec(job) for job in record.jobs]
    if len({frozenset(spec) for spec in specs}) > 1:  # column options cannot apply to only some problems
        specs = [detach_spec_from_files(job) | {"seeds": job.seeds} for job in record.jobs]
    name = {"name": record.name} if record.name else {}
    return specs[0] | {"problem": [spec["problem"] for spec in specs]} | name
