"""Restricts which runs of a job are queued: one shard of them, or those that are to be verified."""

from collections.abc import Iterable
from itertools import batched

from sqlalchemy import Connection, update

from rasidnet.store.database import Database
from rasidnet.store.jobs import lock_job, select_variant_ids
from rasidnet.store.records import Job, RunState
from rasidnet.store.run_counts import recount_runs
from rasidnet.store.schema import runs, variants

_INSERT_BATCH_SIZE = 5000


def cancel_other_shards(db: Database, job: Job, shard_index: int, shard_count: int) -> None:
    """Cancel the queued runs of `job` unless their seed offset is `shard_index` modulo `shard_count`."""
    is_other_shard = (runs.c.seed - job.first_seed) % shard_count != shard_index
    statement = update(runs).where(
        runs.c.variant_id.in_(select_variant_ids(job.id)), runs.c.state == RunState.QUEUED, is_other_shard
    )
    with db.begin_write() as connection:
        lock_job(connection, job.id)
        connection.execute(statement.values(state=RunState.CANCELLED))
        recount_runs(connection, job.id)


def queue_seeds(db: Database, connection: Connection, variant_id: int, seeds: Iterable[int]) -> None:
    """Add a queued run for each of `seeds` to a variant that has none of them."""
    for batch in batched(seeds, _INSERT_BATCH_SIZE, strict=False):
        rows = [(variant_id, seed, RunState.QUEUED.value) for seed in batch]
        db.insert_many(connection, runs, ["variant_id", "seed", "state"], rows)
        statement = update(variants).where(variants.c.id == variant_id)
        connection.execute(statement.values(run_count=variants.c.run_count + len(rows)))
