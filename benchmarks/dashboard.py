"""The dashboard's response times with a million runs stored, and its cost to a running job.

Run: python -m benchmarks.dashboard latency|load
"""

import argparse
import json
import statistics
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx
import psutil

from benchmarks.harness import (
    RASIDNET,
    build_environment,
    create_temporary_directory,
    start_servers,
    start_worker,
    time_cli,
)
from benchmarks.service_scale import fill_database
from rasidnet import Client

TOKEN = "benchmark"


@contextmanager
def start_dashboard(env):
    """Yield the server's process and an HTTP client."""
    command, env = [*RASIDNET, "serve", "--port", "0"], env | {"RASIDNET_SERVE_TOKEN": TOKEN}
    with psutil.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, headers = process.stdout.readline().partition("/?")[0], {"Authorization": f"Bearer {TOKEN}"}
            with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as http:
                yield process, http
        finally:
            process.terminate()


def measure_latency(env, run_count):
    """Print the time to each page's first response on a new server, and to its last section."""
    (large,) = fill_database(env, 1, run_count)
    small = json.loads(time_cli("run", "parity-2", "--set=alpha=0.9", "--json", env=env).out)["job"]
    paths = ["/", "/workers", f"/jobs/{large}", f"/jobs/{large}?sort=test_arv&page=100"]
    paths += [
        f"/jobs/{large}/runs/{run_count - 1}",
        f"/compare?job={large}&job={small}",
        "/metrics",
        "/api/jobs",
    ]
    paths += [f"/api/jobs/{large}/{route}" for route in ("stats", "runs", "model")]
    with start_dashboard(env) as (process, http):
        for path in paths:
            start_time = time.perf_counter()
            page = http.get(path).raise_for_status().text
            first_seconds = time.perf_counter() - start_time
            while 'class="pending"' in page:
                time.sleep(0.2)
                page = http.get(path).text
            label = path.replace(large, "LARGE").replace(small, "SMALL")
            print(f"  {label:<40}{first_seconds:6.2f} s{time.perf_counter() - start_time:7.2f} s", flush=True)
        print(f"  server memory {process.memory_info().rss / 2**20:.0f} MB")


def poll_page(http, path, stop):
    """Load a page as often as its script would."""
    while True:
        interval = (
            http.get(path).raise_for_status().text.partition('data-refresh-interval="')[2].partition('"')[0]
        )
        if stop.wait(float(interval) or 3.0):
            return


def get_cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure_load(env, page_count, round_count, round_seconds):
    """Alternate periods with and without open pages during one job, and compare the CPU time of its slots.

    Unlike runs per second, that does not vary with the machine's speed.
    """
    client = Client(env["RASIDNET_DATABASE_URL"], env["RASIDNET_BROKER_URL"])
    job = client.submit("gabor", method="mlp", settings={"iterations": 1000}, seeds=1_000_000)
    views = ["/", f"/jobs/{job}", f"/jobs/{job}?sort=test_arv", f"/jobs/{job}", "/workers"]
    training_core_counts = {0: [], page_count: []}
    with start_worker(env, slots=psutil.cpu_count()) as worker, start_dashboard(env) as (server, http):
        while not client.status(job).done:
            time.sleep(0.5)
        groups = psutil.Process(worker.pid).children(recursive=True), [server]
        for open_count in [page_count] + [0, page_count] * round_count:
            stop = threading.Event()
            pages = [
                threading.Timer(index * 3 / page_count, poll_page, (http, views[index % len(views)], stop))
                for index in range(open_count)
            ]
            start_time, start_seconds = time.perf_counter(), list(map(get_cpu_seconds, groups))
            for page in pages:
                page.start()
            time.sleep(round_seconds)
            training_cores, server_cores = (
                (get_cpu_seconds(group) - seconds) / (time.perf_counter() - start_time)
                for group, seconds in zip(groups, start_seconds, strict=True)
            )
            stop.set()
            for page in pages:
                page.join()
            training_core_counts[open_count].append(training_cores)
            print(
                f"  {open_count:2} pages: training {training_cores:.2f} cores, server {server_cores:.2f}, "
                f"{server.memory_info().rss / 2**20:.0f} MB",
                flush=True,
            )
    # The first period, which imports Matplotlib and draws the first figures, is left out.
    ratio = statistics.mean(training_core_counts[page_count][1:]) / statistics.mean(training_core_counts[0])
    print(f"  slowdown {1 - ratio:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["latency", "load"])
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="postgresql")
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--pages", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=15.0)
    args = parser.parse_args()
    with start_servers() as (postgres, redis), create_temporary_directory() as directory:
        db_url = directory / "jobs.db" if args.database == "sqlite" else postgres.new_database()
        if args.measurement == "latency":
            measure_latency(build_environment(db_url, redis), args.runs)
        else:
            measure_load(build_environment(db_url, redis), args.pages, args.rounds, args.seconds)


if __name__ == "__main__":
    main()
