"""Whole commands on a database that holds a million runs, on SQLite and on PostgreSQL.

One job is trained; the others are copies of its rows under new seeds. Each figure is the median of three.
Run: python -m benchmarks.service_scale
"""

import argparse
import contextlib
import json
import statistics
from dataclasses import replace

from sqlalchemy import insert, literal, select, update

from benchmarks.harness import build_environment, create_temporary_directory, start_servers, time_cli
from rasidnet.store import jobs, run_counts, schema
from rasidnet.store.database import Database


def measure_command(label, *arguments, env):
    timings = [time_cli(*arguments, env=env, keep=False) for _ in range(3)]
    seconds = statistics.median(timing.seconds for timing in timings)
    print(f"  {label:<32}{seconds:6.2f} s {max(timing.megabytes for timing in timings):6.0f} MB", flush=True)


def replicate_job(db, source, job_id, copy_count):
    """Store a finished job that has `copy_count` copies of each run of `source`."""
    with db.begin_write() as connection:
        jobs.insert_job_rows(db, connection, replace(source, id=job_id), [], 0)
        variant_id = connection.scalar(jobs.select_variant_ids(job_id))
        for table, count in (schema.runs, copy_count), (schema.results, copy_count), (schema.encodings, 1):
            for index in range(count):
                keys = {"variant_id": literal(variant_id), "seed": table.c.seed + index * source.seeds}
                rows = select(*(keys.get(column.name, column) for column in table.c))
                rows = rows.where(table.c.variant_id == source.variants[0].id)
                connection.execute(insert(table).from_select(list(table.c), rows))
        statement = update(schema.jobs).where(schema.jobs.c.id == job_id)
        connection.execute(statement.values(seeds=copy_count * source.seeds))
        run_counts.recount_runs(connection, job_id)


def compare_with_empty_database(env, empty_url):
    """Print the ratio of the shortest times of `jobs`. The databases alternate, because speed drifts."""
    envs = [env, env | {"RASIDNET_DATABASE_URL": str(empty_url)}]
    time_cli("db", "upgrade", env=envs[1])
    rounds = [[time_cli("jobs", env=job_env).seconds for job_env in envs] for _ in range(7)]
    seconds, empty_seconds = map(min, zip(*rounds, strict=True))
    print(f"  jobs: {seconds:.2f} s, {seconds / empty_seconds:.2f} times an empty database's", flush=True)


def fill_database(env, job_count, seed_count):
    """Return the IDs of `job_count` finished jobs with `seed_count` runs each."""
    source_id = json.loads(time_cli("run", "parity-2", "--seeds", seed_count // 50, "--json", env=env).out)[
        "job"
    ]
    job_ids = [f"copy{index}" for index in range(job_count)]
    with contextlib.closing(Database(env["RASIDNET_DATABASE_URL"])) as db:
        for job_id in job_ids:
            replicate_job(db, jobs.get_job(db, source_id), job_id, 50)
    return job_ids


def measure_commands(env, job_id, seed_count):
    measure_command("status", "status", job_id, env=env)
    measure_command(f"runs --csv, {seed_count:,} runs", "runs", job_id, "--csv", env=env)
    measure_command(f"submit, {seed_count:,} runs", "submit", "gabor", "--seeds", seed_count, env=env)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=100_000)
    args = parser.parse_args()
    with start_servers() as (postgres, redis), create_temporary_directory() as directory:
        urls_by_name = {
            "SQLite": (directory / "jobs.db", directory / "empty.db"),
            "PostgreSQL": (postgres.new_database(), postgres.new_database()),
        }
        for name, (db_url, empty_url) in urls_by_name.items():
            print(name)
            env = build_environment(db_url, redis)
            job_ids = fill_database(env, args.jobs, args.seeds)
            compare_with_empty_database(env, empty_url)
            measure_commands(env, job_ids[-1], args.seeds)


if __name__ == "__main__":
    main()
