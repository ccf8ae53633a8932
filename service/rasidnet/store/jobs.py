"""Inserts, finds, cancels, requeues and deletes jobs."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Row,
    Select,
    cast,
    delete,
    func,
    insert,
    literal,
    select,
    true,
    update,
)

from rasidnet.errors import RasidnetError
from rasidnet.store import datasets
from rasidnet.store.database import Database
from rasidnet.store.records import Job, RunState, Variant
from rasidnet.store.run_counts import PENDING_COUNT, UNFINISHED_COUNT
from rasidnet.store.schema import encodings, jobs, leases, results, runs, variants

if TYPE_CHECKING:
    from rasidnet.tabular.table import Table

_ROWS_PER_TRANSACTION = 50_000
_MIN_ANALYZED_RUN_COUNT = 50_000  # ANALYZE takes about 0.15 s
_POSTGRES_WRITER_COUNT = 2  # rewriting rows is limited by one core per connection
_SQLITE_YIELD_SECONDS = 0.11  # a waiting SQLite writer polls for the lock every 0.1 s


class SeedRule(NamedTuple):
    """Decides how many runs a variant gets."""

    compute_run_count: Callable[[int, int, int], int]  # from its successes, its runs and its maximum runs
    test_goal_mse: float | None  # if not None, this limit defines success, in place of the outcome "goal"


def select_variant_ids(job_id: str) -> Select[Any]:
    return select(variants.c.id).where(variants.c.job_id == job_id)


def insert_runs(connection: Connection, condition: ColumnElement[bool], first_seed: int, count: int) -> None:
    """Queue `count` seeds from `first_seed` for each variant that matches `condition`."""
    seeds = select(cast(literal(first_seed), BigInteger).label("seed")).cte("seeds", recursive=True)
    seeds = seeds.union_all(select(seeds.c.seed + 1).where(seeds.c.seed < first_seed + count - 1))
    rows = select(variants.c.id, seeds.c.seed, literal(RunState.QUEUED.value)).join(seeds, true())
    connection.execute(insert(runs).from_select(["variant_id", "seed", "state"], rows.where(condition)))
    statement = update(variants).where(condition).values(run_count=variants.c.run_count + count)
    run_count = count * connection.execute(statement).rowcount
    if run_count >= _MIN_ANALYZED_RUN_COUNT and connection.dialect.name == "postgresql":
        # Until autovacuum's statistics include these rows, every claim would read all of them.
        connection.exec_driver_sql("ANALYZE (SKIP_LOCKED) runs")


def extend_finished_variants(connection: Connection, condition: ColumnElement[bool], rule: SeedRule) -> None:
    """Queue the seeds that `rule` asks for, for each variant that matches `condition` and is wholly done.

    The caller has updated those variants' rows in this transaction. So it holds their locks, and the
    transaction that stores the last result of a stage also queues the next stage.
    """
    query = select(
        variants.c.id, variants.c.success_count, variants.c.run_count, jobs.c.first_seed, jobs.c.seeds
    )
    query = query.join(jobs).where(condition, variants.c.done_count == variants.c.run_count)
    for variant_id, success_count, run_count, first_seed, max_run_count in connection.execute(query).all():
        if rule.test_goal_mse is not None:
            is_success = (results.c.variant_id == variant_id) & (results.c.test_mse <= rule.test_goal_mse)
            success_count = connection.execute(select(func.count()).where(is_success)).scalar_one()
        if (new_count := rule.compute_run_count(success_count, run_count, max_run_count) - run_count) > 0:
            insert_runs(connection, variants.c.id == variant_id, first_seed + run_count, new_count)


def insert_job_rows(
    db: Database, connection: Connection, job: Job, tables: Sequence[Table], seed_count: int
) -> None:
    """Insert `job`, its `tables`, and the first `seed_count` runs of each variant."""
    for table in tables:
        datasets.insert_dataset(db, connection, table)
    values = {name: value for name, value in vars(job).items() if name in jobs.c}
    connection.execute(insert(jobs).values({**values, "created_at": db.now}))
    rows = [
        {"job_id": job.id, "name": variant.name, "method": variant.method, "settings": variant.settings}
        for variant in job.variants
    ]
    connection.execute(insert(variants), rows)
    if seed_count:
        insert_runs(connection, variants.c.job_id == job.id, job.first_seed, seed_count)


def load_jobs(db: Database, statement: Select[Any]) -> list[Job]:
    """Return the jobs that `statement` selects, with their variants, oldest first."""
    with db.begin_read() as connection:
        rows = connection.execute(statement.order_by(jobs.c.created_at, jobs.c.id)).mappings().all()
        job_filter = variants.c.job_id.in_(statement.with_only_columns(jobs.c.id))
        variants_by_job = defaultdict(list)
        for variant in connection.execute(select(variants).where(job_filter).order_by(variants.c.id)):
            variants_by_job[variant.job_id].append(
                Variant(id=variant.id, name=variant.name, method=variant.method, settings=variant.settings)
            )
    return [
        Job(**row, variants=tuple(variants_by_job[row["id"]])) for row in rows if variants_by_job[row["id"]]
    ]


def list_jobs(db: Database) -> list[Job]:
    """Return all jobs, oldest first."""
    return load_jobs(db, select(jobs))


def get_job(db: Database, job_id: str) -> Job | None:
    return next(iter(load_jobs(db, select(jobs).where(jobs.c.id == job_id))), None)


def find_jobs(db: Database, reference: str) -> list[Job]:
    """Return the jobs whose ID or name is `reference`."""
    return load_jobs(db, select(jobs).where((jobs.c.id == reference.lower()) | (jobs.c.name == reference)))


def lock_job(connection: Connection, job_id: str, *, shared: bool = False) -> Row[Any, Any, Any]:
    """Lock the job's row. An exclusive lock waits for claims in progress and blocks new ones."""
    query = select(jobs.c.first_seed, jobs.c.seeds, jobs.c.queue).where(jobs.c.id == job_id)
    if (row := connection.execute(query.with_for_update(read=shared)).first()) is None:
        raise RasidnetError(f"Job {job_id} has been deleted.")
    return row


def revoke_leases(connection: Connection, job_id: str) -> None:
    """Lock the job and delete its leases. The caller must change the state of its `running` runs."""
    lock_job(connection, job_id)
    connection.execute(delete(leases).where(leases.c.job_id == job_id))


def _update_cancelled_runs(
    db: Database, job_id: str, states: Sequence[RunState], new_state: RunState
) -> None:
    """Change `states` to `new_state` in the cancelled variants, in short transactions that block no job."""
    is_cancelled = (variants.c.job_id == job_id) & (variants.c.cancelled_count > 0) & (PENDING_COUNT == 0)
    with db.begin_read() as connection:
        job = lock_job(connection, job_id, shared=True)
        variant_count = connection.execute(select(func.count()).where(is_cancelled)).scalar_one()
    if not variant_count:
        return
    statement = (
        update(runs)
        .values(state=new_state, token=None)
        .where(runs.c.variant_id.in_(select(variants.c.id).where(is_cancelled)), runs.c.state.in_(states))
    )
    seeds, step = (
        range(job.first_seed, job.first_seed + job.seeds),
        max(1, _ROWS_PER_TRANSACTION // variant_count),
    )

    def update_seed_range(first: int) -> None:
        if db.is_sqlite and first != seeds[0]:
            time.sleep(_SQLITE_YIELD_SECONDS)
        with db.begin_write() as connection:
            lock_job(connection, job_id, shared=True)
            connection.execute(statement.where(runs.c.seed.between(first, min(first + step - 1, seeds[-1]))))

    with ThreadPoolExecutor(1 if db.is_sqlite else _POSTGRES_WRITER_COUNT) as pool:
        list(pool.map(update_seed_range, seeds[::step]))


def _stop_claims(db: Database, job_id: str) -> int:
    """Revoke the job's leases and count its pending runs as cancelled. Return their number."""
    with db.begin_write() as connection:
        revoke_leases(connection, job_id)
        is_job_variant = variants.c.job_id == job_id
        pending_count = connection.scalar(select(func.sum(PENDING_COUNT)).where(is_job_variant))
        connection.execute(update(variants).where(is_job_variant).values(cancelled_count=UNFINISHED_COUNT))
    return int(pending_count or 0)


def cancel_job(db: Database, job_id: str) -> int:
    """Cancel the job's pending runs and return their number. The first transaction takes full effect."""
    cancelled_count = _stop_claims(db, job_id)
    _update_cancelled_runs(db, job_id, [RunState.QUEUED, RunState.RUNNING], RunState.CANCELLED)
    return cancelled_count


def requeue_job(
    db: Database, job: Job, *, seeds: int, queue: str | None, seed_rule: SeedRule | None = None
) -> None:
    """Queue the runs that have no result, extend the job to `seeds`, and assign it to `queue`.

    With a `seed_rule`, `seeds` is the maximum, and the rule decides how many are queued.

    Raises:
        RasidnetError: If the job has been deleted.
    """
    _update_cancelled_runs(db, job.id, [RunState.CANCELLED, RunState.RUNNING], RunState.QUEUED)
    is_job_variant = variants.c.job_id == job.id
    with db.begin_write() as connection:
        stored = lock_job(connection, job.id)
        job_leases = leases.c.job_id == job.id
        if queue is None or stored.queue is None:
            # A local pool is presumed dead. If it is alive, it finds its leases revoked.
            connection.execute(delete(leases).where(job_leases))
        tokens = list(connection.scalars(select(leases.c.token).where(job_leases).with_for_update()))
        statement = update(runs).where(
            runs.c.variant_id.in_(select_variant_ids(job.id)),
            runs.c.state.in_([RunState.CANCELLED, RunState.ERROR, RunState.RUNNING]),
            runs.c.token.is_(None) | runs.c.token.not_in(tokens),
        )
        connection.execute(
            statement.values(state=RunState.QUEUED, token=None, error=None, deaths=None, failed_on=None)
        )
        connection.execute(update(variants).where(is_job_variant).values(error_count=0, cancelled_count=0))
        if seeds > stored.seeds and seed_rule is None:
            insert_runs(connection, is_job_variant, job.first_seed + stored.seeds, seeds - stored.seeds)
        statement = update(jobs).where(jobs.c.id == job.id)
        connection.execute(statement.values(seeds=max(seeds, stored.seeds), queue=queue))
        if seed_rule:
            extend_finished_variants(connection, is_job_variant, seed_rule)


def delete_job(db: Database, job: Job) -> None:
    """Delete the job with its runs and results, and its data unless another job uses it."""
    _stop_claims(db, job.id)  # so that no worker waits for the long transaction below
    with db.begin_write() as connection:
        revoke_leases(connection, job.id)
        for table in runs, results, encodings:
            connection.execute(delete(table).where(table.c.variant_id.in_(select_variant_ids(job.id))))
        connection.execute(delete(jobs).where(jobs.c.id == job.id))
        datasets.delete_unreferenced_datasets(
            connection, [name for name in (job.dataset, job.test_dataset) if name]
        )
