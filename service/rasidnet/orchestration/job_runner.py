"""Storing and training jobs, either on this machine or on the workers, behind one interface."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from rasidnet import method_registry
from rasidnet.cluster import submission
from rasidnet.errors import InputError
from rasidnet.execution.local_pool import LocalPool, ProgressCallback
from rasidnet.option_names import format_option
from rasidnet.orchestration.connection import Connection
from rasidnet.orchestration.waiting import wait_for_job
from rasidnet.store import experiments, jobs, migrate
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job
from rasidnet.store.run_counts import count_runs_by_variant

if TYPE_CHECKING:
    from rasidnet.planning.planner import JobPlan

log = logging.getLogger(__name__)


class JobRunner:
    """A context manager. For local training, entering it starts a process while the caller reads the data.

    Raises:
        InputError: `queue` is set but a server's URL is missing, or `processes` is invalid.
    """

    def __init__(self, connection: Connection, *, queue: bool, processes: int | None = None) -> None:
        if queue and processes is not None:
            raise InputError(
                f"{format_option('processes')} does not apply: workers train the runs. Leave it out."
            )
        self._connection, self._db = connection, connection.db
        self._broker_url = connection.get_cluster_urls()[1] if queue else None
        self._pool = None if queue else LocalPool(self._db, processes)
        self._queued_job_ids: set[str] = set()  # those that this runner has stored or requeued

    def __enter__(self) -> Self:
        if self._pool:
            self._pool.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.__exit__(*exception)

    def _publish_on_exit(self) -> contextlib.AbstractContextManager[None]:
        if self._broker_url is None:
            return contextlib.nullcontext()
        return submission.publish_on_exit(self._db, self._broker_url)

    def _get_queue_name(self, job: Job) -> str | None:
        return None if self._pool else submission.get_job_queue_name(self._db, job)

    def store_jobs(
        self, plans: Sequence[JobPlan], experiment: Experiment | None = None, first_position: int = 0
    ) -> list[Job]:
        """Store the jobs of `plans` in one transaction, as members of `experiment`, and return them."""
        from rasidnet.execution.seed_rule import get_seed_rule
        from rasidnet.planning.data_summary import log_plan

        with self._publish_on_exit():
            migrate.initialise_schema(self._db)
            if not first_position:
                log_plan(*plans, include_runs=experiment is None or experiment.kind != "tuning")
            records = [replace(plan.job, queue=self._get_queue_name(plan.job)) for plan in plans]
            job_ids = [job.id for job in records]
            with self._db.begin_write() as transaction:
                for job, plan in zip(records, plans, strict=True):
                    rule = get_seed_rule(job)
                    seed_count = rule.compute_run_count(0, 0, job.seeds) if rule else job.seeds
                    jobs.insert_job_rows(self._db, transaction, job, plan.source.tables, seed_count)
                if experiment:
                    positions = {job_id: index for index, job_id in enumerate(job_ids, first_position)}
                    experiments.link_jobs(self._db, transaction, experiment, positions)
            if not first_position:
                label, new_id = ("experiment", experiment.id) if experiment else ("job", job_ids[0])
                log.info("%-8s %s in %s", label, new_id, self._db.address)
        self._queued_job_ids.update(job_ids)
        return [jobs.get_job(self._db, job.id) or job for job in records]

    def requeue_jobs(self, records: Sequence[Job], seeds: int | None = None) -> None:
        """Queue the runs of `records` that have no result, after extending each job to `seeds`."""
        from rasidnet.execution.seed_rule import get_seed_rule

        for job in records if self._pool else []:
            method_registry.check_code_version(job)
        with self._publish_on_exit():
            for job in records:
                queue, rule = self._get_queue_name(job), get_seed_rule(job)
                jobs.requeue_job(self._db, job, seeds=seeds or job.seeds, queue=queue, seed_rule=rule)
                self._queued_job_ids.add(job.id)

    def train_locally(self, records: Sequence[Job], progress: ProgressCallback | None) -> None:
        """Train the queued runs of `records`, unless workers are to train them."""
        if self._pool:
            self._pool.train([job.id for job in records], progress)

    def finish_job(self, job: Job, progress: ProgressCallback | None) -> None:
        """Return once every run of `job` has had an attempt, wherever it is trained."""
        if all(counts.done == counts.total for counts in count_runs_by_variant(self._db, job.id).values()):
            return
        if job.id not in self._queued_job_ids:
            self.requeue_jobs([job])
        if self._pool:
            self.train_locally([job], progress)
        else:
            wait_for_job(self._connection, job, None, progress)
