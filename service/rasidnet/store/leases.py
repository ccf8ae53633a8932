"""Claims batches of runs, and stores exactly one outcome for each run.

A lease's row is the lock on its runs: a transaction that changes them first updates or deletes that row. A
writer whose lease was revoked finds no row and changes nothing, so a late or repeated commit is harmless.
Locks are taken in the order job, lease, runs, variants. The statements of a claim and of a commit are built
once, because building them costs more than executing them.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Update,
    bindparam,
    case,
    delete,
    func,
    insert,
    select,
    update,
)

from rasidnet.store.batch_planning import TARGET_BATCH_SECONDS, VariantProgress, plan_batches
from rasidnet.store.database import NOW, Database
from rasidnet.store.failures import RunFailure, list_eligible_worker_ids, record_failure
from rasidnet.store.jobs import SeedRule, extend_finished_variants
from rasidnet.store.records import Lease, RunOutput, RunState
from rasidnet.store.run_counts import PENDING_COUNT
from rasidnet.store.schema import encodings, jobs, leases, results, runs, variants

SHARED_ENCODING_SEED = -1  # the `seed` of an encoding that every seed uses
_MAX_RETRY_CANDIDATES = 100


@dataclass(frozen=True, kw_only=True)
class LeaseOwner:
    worker_id: str
    pid: int
    lease_seconds: float
    queues: tuple[str, ...] | None  # the queues whose jobs it may claim; None for a local pool


@dataclass(kw_only=True)
class VariantResults:
    """What a batch has to store for one variant. `failures` and `encodings` are keyed by seed."""

    trained: list[RunOutput] = field(default_factory=list)
    failures: dict[int, RunFailure] = field(default_factory=dict)
    encodings: dict[int, dict[str, Any]] = field(default_factory=dict)
    seconds_per_run: float | None = None


@dataclass(frozen=True)
class BatchCommit:
    """The numbers of runs that a commit made `done` and `error`."""

    done_count: int
    error_count: int


_is_job_variant = variants.c.job_id == bindparam("job")
_is_queued = runs.c.state == RunState.QUEUED
_is_leased = (runs.c.state == RunState.RUNNING) & (runs.c.token == bindparam("lease"))
_in_variants = runs.c.variant_id.in_(bindparam("variant_ids", expanding=True))
_has_failed_on_worker = runs.c.failed_on.contains(bindparam("worker"))
_is_lease = leases.c.token == bindparam("lease")

# A cancelled job is filtered out before it is locked, so a claim never waits for its deletion.
_LOCK_JOB = (
    select(jobs.c.queue)
    .where(
        jobs.c.id == bindparam("job"),
        select(variants.c.id).where(_is_job_variant, PENDING_COUNT > 0).exists(),
    )
    .with_for_update(read=True)
)
_SUMMARISE_LEASES = select(
    func.count(),
    func.coalesce(func.sum(leases.c.run_count), 0),
    func.count(case((leases.c.expires_at < NOW, 1))),
).where(leases.c.job_id == bindparam("job"))
_next_seed = select(func.min(runs.c.seed)).where(runs.c.variant_id == variants.c.id, _is_queued)
_SELECT_PROGRESS = (
    select(
        variants.c.id,
        variants.c.method,
        variants.c.seconds_per_run,
        variants.c.done_count,
        PENDING_COUNT,
        case((PENDING_COUNT > 0, _next_seed.scalar_subquery())),
    )
    .where(_is_job_variant)
    .order_by(variants.c.id)
)
_LOCK_QUEUED_RUNS = (
    select(runs.c.variant_id, runs.c.seed)
    .where(_in_variants, _is_queued, runs.c.failed_on.is_(None) | ~_has_failed_on_worker)
    .order_by(runs.c.variant_id, runs.c.seed)
    .limit(bindparam("size"))
    .with_for_update(skip_locked=True)
)
_INSERT_LEASE = insert(leases).values(expires_at=NOW + bindparam("seconds", type_=Double))
_DELETE_LEASE = delete(leases).where(_is_lease).returning(NOW)
_SHRINK_LEASE = update(leases).where(_is_lease).values(run_count=1).returning(NOW)
_SELECT_TOKENS = select(leases.c.token).where(leases.c.token.in_(bindparam("tokens", expanding=True)))
# Most batches end within a tenth of their lease, and so cause no write.
_is_due = leases.c.expires_at < NOW + 0.9 * bindparam("seconds", type_=Double)
# A locked lease is being committed or revoked, and waiting for it could deadlock.
_RENEW_LEASES = (
    update(leases)
    .where(leases.c.token.in_(_SELECT_TOKENS.where(_is_due).with_for_update(skip_locked=True)))
    .values(expires_at=NOW + bindparam("seconds", type_=Double))
)
_RELEASE_RUNS = (
    update(runs)
    .where(runs.c.variant_id.in_(select(variants.c.id).where(_is_job_variant)), _is_leased)
    .values(state=RunState.QUEUED, token=None)
)
_measured: ColumnElement[float] = func.coalesce(
    bindparam("seconds", type_=Double), variants.c.seconds_per_run
)
_previous = func.coalesce(variants.c.seconds_per_run, _measured)
_UPDATE_VARIANT = (
    update(variants)
    .where(variants.c.id == bindparam("variant"))
    .values(
        done_count=variants.c.done_count + bindparam("done"),
        success_count=variants.c.success_count + bindparam("successes"),
        error_count=variants.c.error_count + bindparam("errors"),
        # A moving average. A previous value over 8 times the new one is capped: it included start-up.
        seconds_per_run=(case((_previous > 8 * _measured, 8 * _measured), else_=_previous) + _measured) / 2,
    )
)


class _RunUpdate:
    """An UPDATE of given runs, in as few statements as their seeds allow."""

    def __init__(self, statement: Update) -> None:
        bounds = bindparam("first", type_=BigInteger), bindparam("last", type_=BigInteger)
        self._by_range = statement.where(_in_variants, runs.c.seed.between(*bounds))
        self._by_list = statement.where(_in_variants, runs.c.seed.in_(bindparam("seeds", expanding=True)))

    def update_runs(
        self, connection: Connection, seeds_by_variant: Mapping[int, Sequence[int]], **parameters: Any
    ) -> int:
        """Update the runs, whose seeds must be sorted, and return how many matched."""
        variant_ids_by_seeds = defaultdict(list)
        for variant_id, seeds in seeds_by_variant.items():
            if seeds:
                variant_ids_by_seeds[tuple(seeds)].append(variant_id)
        row_count = 0
        for seeds, variant_ids in variant_ids_by_seeds.items():
            selection = {"variant_ids": variant_ids, "first": seeds[0], "last": seeds[-1], "seeds": seeds}
            statement = self._by_range if seeds[-1] - seeds[0] == len(seeds) - 1 else self._by_list
            row_count += connection.execute(statement, selection | parameters).rowcount
        return row_count


_MARK_RUNNING = _RunUpdate(update(runs).values(state=RunState.RUNNING, token=bindparam("lease")))
_MARK_DONE = _RunUpdate(
    update(runs).where(_is_leased).values(state=RunState.DONE, token=None, outcome=bindparam("run_outcome"))
)


def generate_token() -> str:
    """Return a new lease token of 16 characters."""
    return secrets.token_hex(8)


def _release_leases(connection: Connection, condition: ColumnElement[bool], *, wait: bool = False) -> int:
    """Delete the matching leases and queue their runs. Unless `wait` is set, skip the locked ones."""
    tokens = select(leases.c.token).where(condition).with_for_update(skip_locked=not wait)
    statement = delete(leases).where(leases.c.token.in_(tokens)).returning(leases.c.job_id, leases.c.token)
    return sum(
        connection.execute(_RELEASE_RUNS, {"job": job_id, "lease": token}).rowcount
        for job_id, token in connection.execute(statement).all()
    )


def _lock_run_to_retry(
    connection: Connection, job_id: str, worker_id: str, variant_ids: list[int]
) -> list[tuple[int, int]]:
    """Lock at most one run that has failed on `worker_id` and on every other eligible worker."""
    query = select(runs.c.variant_id, runs.c.seed, runs.c.failed_on).where(
        _in_variants, _is_queued, _has_failed_on_worker
    )
    query = query.order_by(runs.c.variant_id, runs.c.seed).limit(_MAX_RETRY_CANDIDATES)
    candidates = connection.execute(
        query.with_for_update(skip_locked=True), {"variant_ids": variant_ids, "worker": worker_id}
    ).all()
    eligible_ids = list_eligible_worker_ids(connection, job_id) if candidates else set()
    return [(run[0], run[1]) for run in candidates if eligible_ids <= set(run.failed_on.split())][:1]


def claim_batch(db: Database, job_id: str, owner: LeaseOwner, token: str | None = None) -> Lease | None:
    """Lease the next batch of the job's runs. Runs that have failed on the owner's worker come last.

    Args:
        token: The lease's token, if the caller must know it before the claim is committed.

    Returns:
        None if the job has no run for `owner`.
    """
    with db.begin_write(is_durable=False) as connection:  # a lost claim is like a revoked lease
        job = connection.execute(_LOCK_JOB, {"job": job_id}).first()
        if job is None or job.queue not in ((None,) if owner.queues is None else owner.queues):
            return None
        lease_count, leased_count, expired_count = connection.execute(
            _SUMMARISE_LEASES, {"job": job_id}
        ).one()
        if expired_count:
            _release_leases(connection, (leases.c.job_id == job_id) & (leases.c.expires_at < NOW))
        progress = list(map(VariantProgress._make, connection.execute(_SELECT_PROGRESS, {"job": job_id})))
        variant_ids = [variant.id for variant in progress if variant.next_seed is not None]
        if not variant_ids:
            return None
        keys: Sequence[Any]
        for plan in plan_batches(progress, lease_count, leased_count):
            parameters = {"variant_ids": plan.variant_ids, "worker": owner.worker_id, "size": plan.size}
            if keys := connection.execute(_LOCK_QUEUED_RUNS, parameters).all():
                target_seconds, is_retry = plan.seconds, False
                break
        else:
            keys = _lock_run_to_retry(connection, job_id, owner.worker_id, variant_ids)
            target_seconds, is_retry = TARGET_BATCH_SECONDS, True
        if not keys:
            return None
        seeds_by_variant = defaultdict(list)
        for variant_id, seed in keys:
            seeds_by_variant[variant_id].append(seed)
        token = token or generate_token()
        row = {"token": token, "job_id": job_id, "worker_id": owner.worker_id, "pid": owner.pid}
        connection.execute(_INSERT_LEASE, row | {"run_count": len(keys), "seconds": owner.lease_seconds})
        _MARK_RUNNING.update_runs(connection, seeds_by_variant, lease=token)
    return Lease(
        token=token,
        job_id=job_id,
        worker_id=owner.worker_id,
        seeds_by_variant=dict(seeds_by_variant),
        target_seconds=target_seconds,
        is_retry=is_retry,
        trainable_variant_ids=frozenset(variant.id for variant in progress if variant.done_count),
    )


def _mark_runs_done(connection: Connection, token: str, batch: Mapping[int, VariantResults]) -> int:
    seeds_by_outcome: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for variant_id, variant_results in batch.items():
        for run in variant_results.trained:
            seeds_by_outcome[run.outcome][variant_id].append(run.seed)
    outcomes = sorted(seeds_by_outcome, key=lambda outcome: sum(map(len, seeds_by_outcome[outcome].values())))
    if outcomes:
        # The most frequent outcome goes last and takes all remaining runs, whose seeds form a range.
        seeds_by_outcome[outcomes[-1]] = {key: [run.seed for run in r.trained] for key, r in batch.items()}
    return sum(
        _MARK_DONE.update_runs(connection, seeds_by_outcome[outcome], lease=token, run_outcome=outcome)
        for outcome in outcomes
    )


def _store_results(
    db: Database, connection: Connection, token: str, batch: Mapping[int, VariantResults], now: float
) -> bool:
    """Return False if no run was stored, as when an earlier attempt of this commit succeeded."""
    if not _mark_runs_done(connection, token, batch):
        return False
    names = ["variant_id", "finished_at", *RunOutput._fields[1:]]
    rows = [(variant_id, now, *run[1:]) for variant_id, r in batch.items() for run in r.trained]
    db.insert_many(connection, results, names, rows)
    encoding_rows = [
        {"variant_id": variant_id, "seed": seed, "body": body}
        for variant_id, variant_results in batch.items()
        for seed, body in variant_results.encodings.items()
    ]
    if encoding_rows:
        connection.execute(db.build_insert(encodings).on_conflict_do_nothing(), encoding_rows)
    return True


def commit_batch(
    db: Database,
    lease: Lease,
    batch: Mapping[int, VariantResults],
    keep: tuple[int, int] | None = None,
    seed_rule: SeedRule | None = None,
) -> BatchCommit | None:
    """Store results and failures, and queue the lease's other runs again, in one transaction.

    Args:
        batch: The results by variant ID.
        keep: A run (variant ID, seed) that stays leased. Without it the lease ends.
        seed_rule: Decides whether a variant whose runs are now all done gets more seeds.

    Returns:
        None if the lease no longer exists; nothing is stored then.
    """
    with db.begin_write() as connection:
        now = connection.scalar(_DELETE_LEASE if keep is None else _SHRINK_LEASE, {"lease": lease.token})
        if now is None:
            return None
        is_stored = _store_results(db, connection, lease.token, batch, now)
        has_failures = any(variant_results.failures for variant_results in batch.values())
        eligible_ids = list_eligible_worker_ids(connection, lease.job_id) if has_failures else set()
        updates: list[dict[str, Any]] = []
        for variant_id, variant_results in sorted(batch.items()):
            trained = variant_results.trained if is_stored else []
            error_count = sum(
                record_failure(
                    connection,
                    (variant_id, seed),
                    failure,
                    token=lease.token,
                    worker_id=lease.worker_id,
                    eligible_worker_ids=eligible_ids,
                )
                for seed, failure in variant_results.failures.items()
            )
            success_count = sum(run.outcome == "goal" for run in trained)
            counts = {"done": len(trained), "successes": success_count, "errors": error_count}
            updates.append(counts | {"variant": variant_id, "seconds": variant_results.seconds_per_run})
        if keep is not None:
            statement = _RELEASE_RUNS.where((runs.c.variant_id != keep[0]) | (runs.c.seed != keep[1]))
            connection.execute(statement, {"job": lease.job_id, "lease": lease.token})
        elif sum(len(r.trained) for r in batch.values()) < lease.run_count or not is_stored:
            connection.execute(_RELEASE_RUNS, {"job": lease.job_id, "lease": lease.token})
        if updates:
            connection.execute(_UPDATE_VARIANT, updates)
        if seed_rule:
            extend_finished_variants(connection, variants.c.id.in_(list(batch)), seed_rule)
    return BatchCommit(sum(row["done"] for row in updates), sum(row["errors"] for row in updates))


def record_crash(db: Database, token: str, run: tuple[int, int] | None, failure: RunFailure) -> None:
    """End the lease of a dead process. `run` (variant ID, seed) is the run that it was training, if any."""
    with db.begin_read() as connection:
        row = connection.execute(select(leases).where(_is_lease), {"lease": token}).first()
    if row is not None:
        lease = Lease(token=token, job_id=row.job_id, worker_id=row.worker_id, seeds_by_variant={})
        commit_batch(db, lease, {run[0]: VariantResults(failures={run[1]: failure})} if run else {})


def renew_leases(db: Database, tokens: Iterable[str], seconds: float) -> set[str]:
    """Extend the leases `tokens` to about `seconds` from now, and return those that still exist."""
    parameters: dict[str, Any] = {"tokens": list(tokens)}
    with db.begin_write(is_durable=False) as connection:
        connection.execute(_RENEW_LEASES, parameters | {"seconds": seconds})
        return set(connection.scalars(_SELECT_TOKENS, parameters))


def release_expired_leases(db: Database) -> int:
    """Queue the runs of expired leases and return their number. Expiry does not count as a failure."""
    with db.begin_write() as connection:
        return _release_leases(connection, leases.c.expires_at < NOW)


def release_worker_leases(db: Database, worker_id: str) -> int:
    """Queue all runs that `worker_id` has leased, and return their number."""
    with db.begin_write() as connection:
        return _release_leases(connection, leases.c.worker_id == worker_id, wait=True)


def has_active_lease(db: Database, job_id: str) -> bool:
    """Return whether any process is training the job."""
    query = select(leases.c.token).where(leases.c.job_id == job_id, leases.c.expires_at >= NOW)
    with db.begin_read() as connection:
        return connection.scalar(query.limit(1)) is not None
