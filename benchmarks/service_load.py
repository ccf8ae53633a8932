"""Many slots on one PostgreSQL, with a test method that sleeps, so that a small machine can host them.

- slots: throughput as a fraction of the ideal, with the database's CPU load and connection count.
- limit: `status` and `cancel` while the slots outnumber the server's connections.
- cancel: the longest pause of one job while another job's 2,000,000 runs are cancelled.

Run: python -m benchmarks.service_load [PART ...]
"""

import argparse
import contextlib
import itertools
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import psycopg

from benchmarks.harness import (
    build_environment,
    create_temporary_directory,
    start_servers,
    start_worker,
    time_cli,
)
from deploy.servers import Postgres
from rasidnet import Client

PLUGIN_DIRECTORY = Path(__file__).parents[1] / "tests/plugin"
SLOTS_PER_WORKER = 16


def get_database_cpu_seconds(postgres):
    """Return the CPU seconds of the server and of its connections, both closed and open."""
    server = psutil.Process(postgres.process.pid)
    while True:
        with contextlib.suppress(psutil.NoSuchProcess):
            return sum(server.cpu_times()[:4]) + sum(
                sum(child.cpu_times()[:2]) for child in server.children()
            )


def count_connections(postgres):
    """Count the server's client backends by process title, which needs no connection."""
    titles = []
    for child in psutil.Process(postgres.process.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            titles.append(" ".join(child.cmdline()))
    return sum(postgres.host in title for title in titles)


@contextlib.contextmanager
def start_cluster(db_url, redis, slot_count):
    """Yield the environment of a cluster whose slots have each loaded the kernels."""
    env = build_environment(db_url, redis)
    env["PYTHONPATH"] = os.pathsep.join([str(PLUGIN_DIRECTORY), *filter(None, [env.get("PYTHONPATH")])])
    with contextlib.ExitStack() as stack:
        for first_slot in range(0, slot_count, SLOTS_PER_WORKER):
            stack.enter_context(start_worker(env, min(SLOTS_PER_WORKER, slot_count - first_slot)))
        submit_job(env, 4 * slot_count, 1.0, "--wait")
        yield env


def submit_job(env, run_count, seconds, *options):
    settings = [f"--set=seconds={seconds}", "--set=iterations=10", "--name", f"job-{time.monotonic_ns()}"]
    time_cli("submit", "parity-4", "--method=paced", "--seeds", run_count, *settings, *options, env=env)
    return settings[-1]


def measure_slots(servers, args):
    postgres, redis = servers
    db_url = postgres.new_database()
    with start_cluster(db_url, redis, args.slots) as env, Client(db_url) as client:
        for seconds in args.run_seconds:
            run_count = round(args.slots * args.duration / seconds)
            job = submit_job(env, run_count, seconds)
            cpu_seconds, connection_counts = get_database_cpu_seconds(postgres), []
            while not client.wait(job, timeout=1).finished:
                connection_counts.append(count_connections(postgres))
            cpu_seconds = get_database_cpu_seconds(postgres) - cpu_seconds
            with psycopg.connect(db_url) as connection:
                (elapsed,) = connection.execute(
                    "SELECT max(finished_at - created_at) FROM results "
                    "JOIN variants ON variants.id = variant_id JOIN jobs ON jobs.id = job_id "
                    "WHERE jobs.name = %s",
                    [job],
                ).fetchone()
            print(
                f"{args.slots} slots, {run_count:,} runs of {seconds} s: {elapsed:.1f} s "
                f"from submission to the last result, {args.duration / elapsed:.1%} of ideal; "
                f"PostgreSQL used {cpu_seconds / elapsed:.0%} of a core "
                f"and {max(connection_counts)} connections",
                flush=True,
            )
        time.sleep(7)
        print(f"idle: {count_connections(postgres)} connections, including this client's")


def measure_connection_limit(servers, args):
    with (
        create_temporary_directory() as directory,
        Postgres(directory, ["--max_connections=20", "--superuser_reserved_connections=0"]) as postgres,
        start_cluster(postgres.url(), servers[1], args.slots) as env,
    ):
        job = submit_job(env, 100_000, 0.1)
        time.sleep(3)
        seconds = [time_cli("status", job, env=env).seconds for _ in range(5)]
        cancel_seconds = time_cli("cancel", job, env=env).seconds
        rejected_count = (directory / "log").read_text().count("too many clients")
        print(
            f"{args.slots} slots, 20 connections ({rejected_count:,} attempts rejected): 5 of 5 status "
            f"calls in a median of {statistics.median(seconds):.1f} s, cancel in {cancel_seconds:.1f} s"
        )


def _measure_longest_pause(client, job, is_finished):
    """Return the longest time for which the job's result count is constant, until `is_finished()`."""
    first_seen_times = {}  # by the number of results
    while not is_finished():
        first_seen_times.setdefault(client.status(job).done, time.monotonic())
        time.sleep(0.05)
    return max(b - a for a, b in itertools.pairwise([*first_seen_times.values(), time.monotonic()]))


def _measure_cancel_delay(db_url, redis):
    """Return the duration of the cancel, and the other job's longest pauses before it and during it."""
    with start_cluster(db_url, redis, 2) as env, Client(db_url) as client, ThreadPoolExecutor() as pool:
        large_job, other_job = submit_job(env, 2_000_000, 0.05), submit_job(env, 10_000, 0.05)
        while client.status(other_job).done < 20:
            time.sleep(0.1)
        usual_pause = _measure_longest_pause(client, other_job, pool.submit(time.sleep, 4).done)
        cancel = pool.submit(time_cli, "cancel", large_job, env=env)
        pause = _measure_longest_pause(client, other_job, cancel.done)
        return cancel.result().seconds, usual_pause, pause


def measure_cancel(servers, args):
    with create_temporary_directory() as directory:
        for name, db_url in {
            "PostgreSQL": servers[0].new_database(),
            "SQLite": directory / "jobs.db",
        }.items():
            seconds, usual_pause, pause = _measure_cancel_delay(db_url, servers[1])
            print(
                f"{name}: cancel took {seconds:.1f} s; the other job's longest pause was {pause:.2f} s, "
                f"and {usual_pause:.2f} s before the cancel"
            )


PARTS = {"slots": measure_slots, "limit": measure_connection_limit, "cancel": measure_cancel}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--run-seconds", type=float, nargs="+", default=[1.0, 0.1])
    parser.add_argument("--duration", type=float, default=30.0, help="of each job at the ideal throughput")
    args = parser.parse_args()
    with start_servers() as servers:
        for part in args.parts:
            PARTS[part](servers, args)


if __name__ == "__main__":
    main()
