"""Times whole `stats`, `compare` and `report` commands on a large job and on a large experiment.

The job is `rasid` on parity-6 in two variants: 500 seeds are trained, and their rows are stored again under
further seeds. The experiment trains 5 variants × 100 seeds on each of 50 generated tables.
Run: python -m benchmarks.analysis_speed job|experiment
"""

import argparse
import resource
import statistics
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from sqlalchemy import text

from benchmarks.harness import build_environment, create_temporary_directory, time_cli
from rasidnet import Client, InputError
from rasidnet.store import run_counts, schema
from rasidnet.store.database import Database

TRAINED_SEED_COUNT = 500
PROBLEM_COUNT = 50


def repeat_runs(url, job_id, trained_seed_count, seed_count):
    """Extend the job to `seed_count` seeds, by storing its trained runs again under further seeds."""
    is_trained = (
        f"variant_id IN (SELECT id FROM variants WHERE job_id = :job) AND seed < {trained_seed_count}"
    )
    with closing(Database(url)) as db, db.begin_write() as connection:
        for table in schema.runs, schema.results:
            names = table.c.keys()
            values = ", ".join("seed + :offset" if name == "seed" else name for name in names)
            query = f"SELECT {values} FROM {table.name} WHERE {is_trained}"
            offsets = range(trained_seed_count, seed_count, trained_seed_count)
            connection.execute(
                text(f"INSERT INTO {table.name} ({', '.join(names)}) {query}"),
                [{"job": job_id, "offset": offset} for offset in offsets],
            )
        connection.execute(schema.jobs.update().where(schema.jobs.c.id == job_id).values(seeds=seed_count))
        run_counts.recount_runs(connection, job_id)


def store_job(client, url, name, run_count):
    settings = {"iterations": 600, "spread": [0.5, 1]}
    job_id = client.run("parity-6", seeds=TRAINED_SEED_COUNT, settings=settings, name=name, processes=1).job
    repeat_runs(url, job_id, TRAINED_SEED_COUNT, run_count // 2)


def store_experiment(client, directory, name):
    rng, paths = np.random.default_rng(0), []
    for index in range(PROBLEM_COUNT):
        x = rng.uniform(-1, 1, (40, 2))
        y = np.tanh(x @ rng.normal(size=2)) + rng.uniform(0, 1) * x.prod(axis=1)
        paths.append(directory / f"problem{index}.csv")
        np.savetxt(paths[-1], np.column_stack([x, y]), delimiter=",", header="a,b,y", comments="")
    settings = {"iterations": 400, "spread": [0.1, 0.3, 0.5, 1, 2]}
    client.run(
        paths, target="y", method="rasid", goal=0.3, seeds=100, settings=settings, name=name, processes=1
    )


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def print_command_timing(label, arguments, env, repeat_count=3):
    start = get_child_cpu_seconds()
    timings = [time_cli(*arguments, env=env, keep=False) for _ in range(repeat_count)]
    cpu_seconds = (get_child_cpu_seconds() - start) / repeat_count
    seconds, megabytes = statistics.median(t.seconds for t in timings), max(t.megabytes for t in timings)
    print(f"{label:<22}{seconds:6.2f} s {cpu_seconds:6.2f} CPU s {megabytes:6.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subject", choices=["job", "experiment"])
    parser.add_argument("--runs", type=int, default=1_000_000, help="of the job; a multiple of 1,000")
    parser.add_argument(
        "--db", help="a database that keeps the runs for later calls [a temporary SQLite file]"
    )
    args = parser.parse_args()
    with create_temporary_directory() as directory, Client(url := args.db or directory / "jobs.db") as client:
        name, env, page = f"speed-{args.subject}", build_environment(url), Path(directory, "report.html")
        try:
            client.status(name)
        except InputError:
            if args.subject == "job":
                store_job(client, url, name, args.runs)
            else:
                store_experiment(client, directory, name)
        with closing(Database(url)) as db, db.begin_write() as connection:
            connection.execute(schema.result_blocks.delete())
        print_command_timing("stats, empty cache", ["stats", name], env, repeat_count=1)
        print_command_timing("stats", ["stats", name], env)
        print_command_timing("compare", ["compare", name], env)
        print_command_timing("report", ["report", name, "-o", page, "--force"], env)
        client.stats(name)
        start, cpu_start = time.perf_counter(), time.process_time()
        client.stats(name)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        print(f"{'Client.stats':<22}{seconds:6.2f} s {cpu_seconds:6.2f} CPU s")
        print(f"The report takes {page.stat().st_size / 1e6:.2f} MB.")


if __name__ == "__main__":
    main()
