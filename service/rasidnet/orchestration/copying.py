"""Copying a job or an experiment, with its data and results, into another database."""

import contextlib
import os
from dataclasses import dataclass, replace

from rasidnet.errors import InputError
from rasidnet.execution.seed_rule import get_seed_rule
from rasidnet.option_names import format_option
from rasidnet.orchestration.references import get_member_jobs
from rasidnet.planning.stored_spec import detach_spec_from_files
from rasidnet.results.column_cache import prefill_cache
from rasidnet.store import experiments, migrate, transfer
from rasidnet.store.database import Database
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job


@dataclass(frozen=True, kw_only=True)
class CopyResult:
    job: str  # the ID of the job or experiment, which is the same in both databases
    destination: str  # without a password
    jobs: int
    added: int  # results that the destination lacked
    matched: int  # results that it already had, with equal fingerprints


def copy_record(source: Database, record: Job | Experiment, url: str | os.PathLike[str]) -> CopyResult:
    """Copy or merge `record` into the database at `url`, in one transaction."""
    if not url:
        raise InputError(f"{format_option('to')} is empty. Give a SQLite path or a PostgreSQL URL.")
    with contextlib.closing(Database(url)) as destination:
        if destination.address.url == source.address.url:
            raise InputError(
                f"{format_option('to')} names the source database, {source.address}. Give another."
            )
        migrate.initialise_schema(destination)
        with destination.begin_write() as transaction:
            counts = [
                # A path in the spec would name a file on the source's machine.
                transfer.merge_job(
                    source,
                    destination,
                    transaction,
                    replace(job, spec=detach_spec_from_files(job)),
                    get_seed_rule(job),
                )
                for job in get_member_jobs(record)
            ]
            if isinstance(record, Experiment):
                positions = experiments.get_job_positions(source, record.id)
                experiments.link_jobs(
                    destination, transaction, record, {job.id: positions[job.id] for job in record.jobs}
                )
        for job, count in zip(get_member_jobs(record), counts, strict=True):
            if count.added:
                prefill_cache(destination, job.id)
        return CopyResult(
            job=record.id,
            destination=str(destination.address),
            jobs=len(counts),
            added=sum(count.added for count in counts),
            matched=sum(count.matched for count in counts),
        )
