"""Copies a job's rows into another database, merging them with the runs that it already has."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import JSON, Connection, Table, delete, insert, select, update

from rasidnet.errors import InputError, RasidnetError
from rasidnet.store.database import Database
from rasidnet.store.jobs import SeedRule, extend_finished_variants, revoke_leases
from rasidnet.store.records import Job, RunState, Variant
from rasidnet.store.run_counts import recount_runs
from rasidnet.store.schema import dataset_chunks, datasets, encodings, jobs, results, runs, variants

PAGE_SIZE = 500  # runs; this bounds the memory of a copy
# Jobs with the same ID that agree in these, and in their variants, have the same run for the same seed.
_DEFINING_COLUMNS = (
    "problem",
    "goal",
    "first_seed",
    "protocol",
    "dataset",
    "test_dataset",
    "engine_version",
    "plugins",
)
_RUN_COLUMNS = ["seed", "state", "outcome", "error"]
_RESULT_COLUMNS = [column.name for column in results.c if column.name != "variant_id"]


@dataclass
class MergeCounts:
    added: int = 0  # results that the destination lacked
    matched: int = 0  # results that both databases had, with equal fingerprints


def _copy_dataset(source: Database, destination: Database, connection: Connection, content_hash: str) -> None:
    is_dataset, is_chunk = datasets.c.hash == content_hash, dataset_chunks.c.hash == content_hash
    if connection.scalar(select(datasets.c.hash).where(is_dataset).with_for_update(read=True)):
        return
    with source.begin_read() as reader:
        row = reader.execute(select(datasets).where(is_dataset)).mappings().one()
        positions = reader.scalars(select(dataset_chunks.c.position).where(is_chunk)).all()
    statement = destination.build_insert(datasets).values(dict(row)).on_conflict_do_nothing()
    if not connection.scalar(statement.returning(datasets.c.hash)):
        return
    for position in positions:
        with source.begin_read() as reader:
            query = select(dataset_chunks).where(is_chunk, dataset_chunks.c.position == position)
            chunk = tuple(reader.execute(query).one())
        destination.insert_many(connection, dataset_chunks, list(dataset_chunks.c.keys()), [chunk])


def copy_job_definition(
    source: Database, destination: Database, connection: Connection, job: Job
) -> list[int]:
    """Store `job` and its data as a local job, without runs, unless the destination has it already.

    Returns:
        The destination's ID for each of the job's variants.

    Raises:
        InputError: The destination has a different job with the same ID.
    """
    stored = connection.execute(select(jobs).where(jobs.c.id == job.id).with_for_update()).mappings().first()
    definitions = [{"name": v.name, "method": v.method, "settings": v.settings} for v in job.variants]
    if stored is None:
        for content_hash in filter(None, (job.dataset, job.test_dataset)):
            _copy_dataset(source, destination, connection, content_hash)
        values = {name: value for name, value in vars(job).items() if name in jobs.c}
        connection.execute(insert(jobs).values(values | {"queue": None}))
        connection.execute(insert(variants), [definition | {"job_id": job.id} for definition in definitions])
    query = select(variants).where(variants.c.job_id == job.id).order_by(variants.c.id)
    variant_rows = connection.execute(query).mappings().all()
    if stored is not None:
        differences = [name for name in _DEFINING_COLUMNS if stored[name] != getattr(job, name)]
        if [{key: row[key] for key in definitions[0]} for row in variant_rows] != definitions:
            differences.append("variants")
        if differences:
            raise InputError(
                f"{destination.address} has another job with the ID {job.id}, which differs in "
                f"{', '.join(differences)}. Nothing was copied; use another database."
            )
        connection.execute(
            update(jobs).where(jobs.c.id == job.id).values(seeds=max(job.seeds, stored["seeds"]))
        )
    return [row["id"] for row in variant_rows]


def _select_page(
    connection: Connection, table: Table, names: Sequence[str], variant_id: int, seeds: range
) -> Any:
    query = select(*(table.c[name] for name in names)).where(table.c.variant_id == variant_id)
    return connection.execute(query.where(table.c.seed.between(seeds[0], seeds[-1]))).all()


def _insert_results(db: Database, connection: Connection, variant_id: int, rows: list[Any]) -> None:
    rows = [[variant_id, *row] for row in rows]
    for index, name in enumerate(_RESULT_COLUMNS, 1):
        if db.is_sqlite and isinstance(results.c[name].type, JSON):  # PostgreSQL's driver serialises JSON
            for row in rows:
                row[index] = None if row[index] is None else json.dumps(row[index])
    db.insert_many(connection, results, ["variant_id", *_RESULT_COLUMNS], list(map(tuple, rows)))


def _iter_seed_pages(db: Database, job: Job, variant: Variant) -> Iterator[range]:
    with db.begin_read() as connection:
        run_count = connection.scalar(select(variants.c.run_count).where(variants.c.id == variant.id))
    seeds = job.seed_range[: run_count or 0]
    return (seeds[start : start + PAGE_SIZE] for start in range(0, len(seeds), PAGE_SIZE))


def _merge_variant(
    source: Database,
    destination: Database,
    connection: Connection,
    job: Job,
    variant: Variant,
    variant_id: int,
) -> Iterator[MergeCounts]:
    """Merge the runs of `variant` into those of the destination's `variant_id`, one page at a time."""
    for seeds in _iter_seed_pages(source, job, variant):
        with source.begin_read() as reader:
            # A run that is done has a result by the time that the second query runs.
            run_rows = _select_page(reader, runs, _RUN_COLUMNS, variant.id, seeds)
            done_seeds = {seed for seed, state, *_ in run_rows if state == RunState.DONE}
            result_rows = _select_page(reader, results, _RESULT_COLUMNS, variant.id, seeds)
            query = select(encodings.c.seed, encodings.c.body).where(
                encodings.c.variant_id == variant.id,
                encodings.c.seed.between(seeds[0], seeds[-1]) | (encodings.c.seed < 0),
            )
            encoding_rows = reader.execute(query).all()
        if len(run_rows) < len(seeds):
            raise RasidnetError(f"Job {job.id} was deleted while it was being copied. Nothing was copied.")

        stored_seeds = {seed for (seed,) in _select_page(connection, runs, ["seed"], variant_id, seeds)}
        fingerprints = dict(_select_page(connection, results, ["seed", "fingerprint"], variant_id, seeds))
        for row in result_rows if fingerprints else []:
            if fingerprints.get(row.seed, row.fingerprint) != row.fingerprint:
                raise InputError(
                    f"Seed {row.seed} of {variant.name} in job {job.id} has the fingerprint "
                    f"{row.fingerprint} here, but {fingerprints[row.seed]} in {destination.address}. "
                    "Nothing was copied. Verify that run in both databases to see which is wrong."
                )
        added_seeds = done_seeds - fingerprints.keys()
        if replaced_seeds := added_seeds & stored_seeds:
            connection.execute(
                delete(runs).where(runs.c.variant_id == variant_id, runs.c.seed.in_(replaced_seeds))
            )
        new_runs = [
            (variant_id, seed, RunState.QUEUED.value if state == RunState.RUNNING else state, outcome, error)
            for seed, state, outcome, error in run_rows
            if seed in added_seeds or seed not in stored_seeds
        ]
        if new_runs:
            destination.insert_many(connection, runs, ["variant_id", *_RUN_COLUMNS], new_runs)
        if added_seeds:
            _insert_results(
                destination, connection, variant_id, [r for r in result_rows if r.seed in added_seeds]
            )
        if added_seeds and encoding_rows:
            rows = [{"variant_id": variant_id, "seed": seed, "body": body} for seed, body in encoding_rows]
            connection.execute(destination.build_insert(encodings).on_conflict_do_nothing(), rows)
        yield MergeCounts(len(added_seeds), len(done_seeds) - len(added_seeds))


def merge_job(
    source: Database, destination: Database, connection: Connection, job: Job, seed_rule: SeedRule | None
) -> MergeCounts:
    """Copy `job` within the transaction `connection` on `destination`. A result replaces any other state.

    Raises:
        InputError: The two databases disagree about the job, or about the fingerprint of a run.
    """
    variant_ids = copy_job_definition(source, destination, connection, job)
    revoke_leases(connection, job.id)  # their owners must not store a result that is copied here
    total = MergeCounts()
    for variant, variant_id in zip(job.variants, variant_ids, strict=True):
        for counts in _merge_variant(source, destination, connection, job, variant, variant_id):
            total.added, total.matched = total.added + counts.added, total.matched + counts.matched
    is_leased = runs.c.variant_id.in_(variant_ids) & (runs.c.state == RunState.RUNNING)
    connection.execute(update(runs).where(is_leased).values(state=RunState.QUEUED, token=None))
    recount_runs(connection, job.id)
    if seed_rule:
        extend_finished_variants(connection, variants.c.job_id == job.id, seed_rule)
    return total
