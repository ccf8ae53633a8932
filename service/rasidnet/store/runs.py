"""Reads runs and their results."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Select, case, func, literal, select

from rasidnet.store.database import Database
from rasidnet.store.jobs import select_variant_ids
from rasidnet.store.leases import SHARED_ENCODING_SEED
from rasidnet.store.records import Job, Run, RunArtifacts, RunState, Variant
from rasidnet.store.run_counts import PENDING_COUNT
from rasidnet.store.run_counts import count_runs_by_variant as count_runs_by_variant
from rasidnet.store.run_counts import has_pending_runs as has_pending_runs
from rasidnet.store.schema import encodings, results, runs, variants

PAGE_SIZE = 5000
_THROUGHPUT_SAMPLE_SIZE = 20_000


def _select_seed_range(variant: Variant, first: int, last: int) -> Select[Any]:
    # `runs.state` lags behind the stored counts while a cancel is in progress, or if it was interrupted.
    has_no_pending_runs = (
        select(variants.c.id).where(variants.c.id == variant.id, PENDING_COUNT == 0).exists()
    )
    is_pending = runs.c.state.in_([RunState.QUEUED, RunState.RUNNING])
    state = case((is_pending & has_no_pending_runs, RunState.CANCELLED.value), else_=runs.c.state)
    columns_by_name: dict[str, Any] = {**dict(results.c.items()), **dict(runs.c.items()), "state": state}
    columns = [columns_by_name[name] for name in Run._fields[1:]]
    # Both tables get the seed range, because neither query planner propagates it through an outer join.
    join_condition = (
        (results.c.variant_id == variant.id)
        & (results.c.seed == runs.c.seed)
        & results.c.seed.between(first, last)
    )
    query = select(literal(variant.name), *columns).select_from(runs.outerjoin(results, join_condition))
    return query.where(runs.c.variant_id == variant.id, runs.c.seed.between(first, last)).order_by(
        runs.c.seed
    )


def iter_runs(db: Database, variant: Variant, seeds: range) -> Iterator[Run]:
    """Yield the runs of `seeds` in order. A page is one short transaction, so no writer waits."""
    for first in seeds[::PAGE_SIZE]:
        with db.begin_read() as connection:
            page = connection.execute(
                _select_seed_range(variant, first, min(first + PAGE_SIZE - 1, seeds[-1]))
            ).all()
        yield from map(Run._make, page)


def select_best_runs(
    db: Database, candidates: Sequence[Variant], count: int, max_parameters: int | None
) -> list[Run]:
    """Return the `count` runs with the lowest `Run.selection_metric`."""
    error = func.coalesce(
        results.c.validation_log_loss, results.c.validation_arv, results.c.train_log_loss, results.c.train_arv
    )
    variants_by_id = {variant.id: variant for variant in candidates}
    query = select(results.c.variant_id, results.c.seed).where(
        results.c.variant_id.in_(variants_by_id), results.c.train_arv.is_not(None)
    )
    if max_parameters is not None:
        query = query.where(results.c.parameters <= max_parameters)
    # A run whose validation error overflowed comes last, whatever its training error.
    order = results.c.validation_arv.is_(None), error, results.c.parameters, results.c.variant_id
    with db.begin_read() as connection:
        keys = connection.execute(query.order_by(*order, results.c.seed).limit(count)).all()
        return [
            Run._make(connection.execute(_select_seed_range(variants_by_id[v], seed, seed)).one())
            for v, seed in keys
        ]


def load_artifacts(db: Database, variant: Variant, seed: int) -> RunArtifacts:
    """Return the network, history and encoding of a run that is done."""
    stored = select(*results.c["network", "history", "encoding_overrides", "held_out_predictions"]).where(
        results.c.variant_id == variant.id, results.c.seed == seed
    )
    encoding = select(encodings.c.body).where(
        encodings.c.variant_id == variant.id, encodings.c.seed.in_([seed, SHARED_ENCODING_SEED])
    )
    with db.begin_read() as connection:
        row = connection.execute(stored).one()
        return RunArtifacts(**row._mapping, encoding=connection.execute(encoding).scalar_one())


def count_errors_by_message(db: Database, job_id: str) -> dict[str, int]:
    """Return the number of runs for each of the ten most frequent error messages."""
    failed = runs.c.variant_id.in_(select_variant_ids(job_id)) & (runs.c.state == RunState.ERROR)
    query = select(runs.c.error, func.count()).where(failed).group_by(runs.c.error)
    with db.begin_read() as connection:
        return dict(connection.execute(query.order_by(func.count().desc(), runs.c.error).limit(10)).all())


def list_recent_commits(db: Database, job: Job, seconds: float) -> list[tuple[float, int, float]]:
    """Return the age, run count and CPU seconds of each commit in the last `seconds`, newest first.

    Only the highest seeds are read, so the cost does not grow with the job.
    """
    is_job_variant = variants.c.job_id == job.id
    lowest_done_count = select(func.min(variants.c.done_count)).where(is_job_variant, PENDING_COUNT > 0)
    with db.begin_read() as connection:
        offset = (connection.scalar(lowest_done_count) or 0) - _THROUGHPUT_SAMPLE_SIZE // len(job.variants)
        query = select(db.now - results.c.finished_at, func.count(), func.sum(results.c.cpu_seconds)).where(
            results.c.variant_id.in_(select_variant_ids(job.id)),
            results.c.seed >= job.first_seed + max(0, offset),
            results.c.finished_at > db.now - seconds,
        )
        rows = connection.execute(query.group_by(results.c.finished_at))
        return sorted((age, run_count, cpu_seconds) for age, run_count, cpu_seconds in rows)
