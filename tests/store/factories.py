"""Synthetic jobs and results."""

import secrets
from collections import defaultdict

from rasidnet.store import jobs, leases, migrate, runs
from rasidnet.store.leases import LeaseOwner, VariantResults
from rasidnet.store.records import Job, RunOutput, Variant


def store_job(db, job, tables=()):
    """Store `job` as it is, with all its runs queued, and return it with its variants' IDs."""
    migrate.initialise_schema(db)
    with db.begin_write() as connection:
        jobs.insert_job_rows(db, connection, job, tables, job.seeds)
    return jobs.get_job(db, job.id)


def add_job(db, seeds, *, variants=1, goal=0.01, first_seed=0, table=None, **fields):
    job = Job(
        **{"name": None, "owner": "lab", "problem": "p", "queue": None, "release": "0", **fields},
        id=f"j{secrets.token_hex(3)}",
        goal=goal,
        first_seed=first_seed,
        seeds=seeds,
        spec={},
        protocol={},
        dataset=table.hash if table else None,
        test_dataset=None,
        engine_version=1,
        plugins={},
        variants=tuple(Variant(name=f"v{v}", method="rasid", settings={}) for v in range(variants)),
    )
    return store_job(db, job, [table] if table else [])


def make_lease_owner(name="w", seconds=60.0, pid=1, queues=None):
    return LeaseOwner(worker_id=name, pid=pid, lease_seconds=seconds, queues=queues)


def make_run_output(seed, outcome="goal", **fields):
    required = dict.fromkeys(["parameters", "product_units", "iterations", "evaluations", "cpu_seconds"], 1)
    required |= {"architecture": "1:1", "fingerprint": f"f{seed}", "network": b"\0", "history": b""}
    return RunOutput(
        **dict.fromkeys(RunOutput._fields) | required | {"seed": seed, "outcome": outcome} | fields
    )


def list_leased_runs(lease):
    return [(variant_id, seed) for variant_id, seeds in lease.seeds_by_variant.items() for seed in seeds]


def commit_results(db, lease, run_count=None, seconds=None, **fields):
    """Commit the first `run_count` runs of `lease` as done."""
    batch = defaultdict(lambda: VariantResults(seconds_per_run=seconds))
    for variant_id, seed in list_leased_runs(lease)[:run_count]:
        batch[variant_id].trained.append(make_run_output(seed, **fields))
    return leases.commit_batch(db, lease, batch)


def list_runs(db, job):
    return [run for variant in job.variants for run in runs.iter_runs(db, variant, job.seed_range)]
