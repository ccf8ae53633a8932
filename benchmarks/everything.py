"""Time and peak memory of every command, Python method and HTTP route, at several sizes.

A command is timed as a whole process, a method in this process after its command has run, and a route against
a running server. `rasid` and `mlp` get a fixed budget, so that their cost is comparable between sizes.
Run: python -m benchmarks.everything
"""

import argparse
import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import rasidnet
from benchmarks.dashboard import start_dashboard
from benchmarks.harness import (
    build_environment,
    create_temporary_directory,
    start_servers,
    start_worker,
    time_cli,
)
from rasidnet.sklearn import RasidClassifier, RasidRegressor

METHODS = {"hybrid": {}, "correlation": {}, "rasid": {"iterations": 2000}, "mlp": {"iterations": 200}}
ROUTES = ["/", "/workers", "/jobs/hybrid", "/jobs/suite", "/jobs/hybrid/runs/0", "/compare?job=rasid&job=mlp"]
ROUTES += ["/metrics", "/openapi.json", "/api/jobs", "/api/experiments", "/api/workers"]
ROUTES += [
    f"/api/jobs/hybrid{path}" for path in ("", "/stats", "/runs", "/runs/0", "/runs/0/history", "/model")
]
ROUTES += ["/api/compare?job=rasid&job=mlp", "/figures/network.svg?job=hybrid"]


class Size(NamedTuple):
    rows: int = 1000
    inputs: int = 8
    seeds: int = 4  # of each job on the table; jobs on parity problems have ten times as many
    jobs: int = 20


SIZES = {
    "small": Size(100, 2, 2, 2),
    "usual": Size(),
    "10x rows": Size(rows=10_000),
    "10x inputs": Size(inputs=80),
    "10x seeds and jobs": Size(seeds=40, jobs=200),
}


class Case(NamedTuple):
    name: str
    command: str | None
    call: Callable[[], object]


def write_table(size):
    rng = np.random.default_rng(2027)
    x = rng.uniform(-1, 1, (size.rows, size.inputs))
    y = np.sin(3 * x[:, 0]) * np.abs(x[:, 1]) + x[:, -1] ** 2 + 0.1 * rng.normal(size=size.rows)
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv("table.csv", index=False, float_format="%.5f")


def time_call(call, pid="self"):
    """Return the seconds that `call` takes, and the peak memory in MB of the process `pid` meanwhile."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    start_time = time.perf_counter()
    call()
    seconds = time.perf_counter() - start_time
    return seconds, int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def iter_training_cases(client, size):
    for method, settings in METHODS.items():
        command = f"run table.csv --target y --method {method} --seeds {size.seeds} --name {method}"
        command += "".join(f" --set {key}={value}" for key, value in settings.items())
        options = {"target": "y", "method": method, "settings": settings, "seeds": size.seeds}
        yield Case(f"run {method}", command, partial(client.run, "table.csv", **options))
    x = pd.read_csv("table.csv")
    y = x.pop("y")
    yield Case("train", None, partial(rasidnet.train, x, y))
    yield Case("RasidRegressor.fit", None, partial(RasidRegressor(n_runs=1).fit, x, y))
    yield Case("RasidClassifier.fit", None, partial(RasidClassifier(n_runs=1).fit, x, y > y.median()))
    seeds, search = 10 * size.seeds, "alpha=0.8:0.99"
    yield Case(
        "run, experiment",
        f"run parity-4 parity-5 --set alpha=0.9,0.95 --seeds {seeds} --name suite",
        partial(client.run, ["parity-4", "parity-5"], settings={"alpha": [0.9, 0.95]}, seeds=seeds),
    )
    yield Case(
        "run --until-width",
        f"run parity-5 --until-width 0.01 --seeds {seeds}",
        partial(client.run, "parity-5", until_width=0.01, seeds=seeds),
    )
    yield Case(
        "run --formula",
        f"run --formula x*x/z --range x=1:2 --range z=1:2 --rows {size.rows} --seeds {size.seeds}",
        partial(client.run, formula="x*x/z", range=["x=1:2", "z=1:2"], rows=size.rows, seeds=size.seeds),
    )
    yield Case(
        "tune",
        f"tune parity-5 --search {search} --budget {10 * seeds}",
        partial(client.tune, "parity-5", search=search, budget=10 * seeds),
    )
    yield Case(
        "reproduce",
        f"reproduce --table 1 --seeds {size.seeds}",
        partial(client.reproduce, table=1, seeds=size.seeds, first_seed=1000),
    )


def iter_reading_cases(client):
    for name in "jobs", "experiments", "workers", "problems", "methods", "doctor":
        yield Case(name, name, getattr(client, name))
    yield Case("db upgrade", "db upgrade", client.upgrade)
    yield Case("inspect", "inspect table.csv --target y", partial(client.inspect, "table.csv", target="y"))
    for name in "status", "wait", "spec", "stats", "runs", "show", "history", "resume", "cancel":
        yield Case(name, f"{name} hybrid", partial(getattr(client, name), "hybrid"))
    for name in "verify", "trace":
        yield Case(name, f"{name} rasid", partial(getattr(client, name), "rasid"))
    yield Case("verify --all", "verify suite --all", partial(client.verify, "suite", all=True))
    yield Case("stats, experiment", "stats suite", partial(client.stats, "suite"))
    yield Case("compare", f"compare {' '.join(METHODS)}", partial(client.compare, *METHODS))
    yield Case("copy", "copy hybrid --to first.db", partial(client.copy, "hybrid", "second.db"))
    for name in "get_run_page", "runs_frame", "histories_frame":
        yield Case(name, None, partial(getattr(client, name), "hybrid"))
    yield Case(
        "history --all",
        "history suite --all -o history.parquet --force",
        partial(client.history, "suite", all=True, output="history.parquet", force=True),
    )
    for name, path in ("report", "report.html"), ("plot", "figure.pdf"):
        call = partial(getattr(client, name), *METHODS, output=path, force=True)
        yield Case(name, f"{name} {' '.join(METHODS)} -o {path} --force", call)
    for suffix in "json", "onnx", "py", "c", "txt":
        call = partial(client.export, "hybrid", f"model.{suffix}", force=True)
        yield Case(f"export .{suffix}", f"export hybrid -o model.{suffix} --force", call)
    model, rows = rasidnet.load("model.json"), pd.read_csv("table.csv")
    yield Case("predict", "predict model.json table.csv", partial(model.predict, rows))
    yield Case(
        "predict --interval",
        "predict model.json table.csv --interval 0.9",
        partial(model.predict_interval, rows),
    )


def load_page(http, path):
    """Request `path` until no section is pending."""
    while 'class="pending"' in http.get(path).raise_for_status().text:
        time.sleep(0.1)


def measure_size(size, postgres, redis):
    """Return {(name, interface): (seconds, MB)}."""
    db_url = postgres.new_database()
    env, measurements = build_environment(db_url, redis), {}

    def measure_case(case):
        if case.command:
            measurements[case.name, "command"] = time_cli(*case.command.split(), env=env, keep=False)[:2]
        measurements[case.name, "Python"] = time_call(case.call)

    with (
        create_temporary_directory() as directory,
        contextlib.chdir(directory),
        rasidnet.Client(db_url, redis.url) as client,
    ):
        write_table(size)
        for case in iter_training_cases(client, size):
            measure_case(case)
        submit = partial(client.submit, "table.csv", target="y", seeds=size.seeds, name="spare-2")
        measure_case(
            Case("submit", f"submit table.csv --target y --seeds {size.seeds} --name spare-1", submit)
        )
        for job in ["spare-1", "spare-2", *(client.submit("gabor") for _ in range(size.jobs))]:
            client.cancel(job)
        with start_worker(env, 1):
            while not client.workers():
                time.sleep(0.5)
            time.sleep(3)  # for the worker's self-test
            for case in iter_reading_cases(client):
                measure_case(case)
        with start_dashboard(env) as (server, http):
            for path in ROUTES:
                measurements[path, "HTTP"] = time_call(partial(load_page, http, path), server.pid)
        measure_case(Case("delete", "delete spare-1 --yes", partial(client.delete, "spare-2")))
    return measurements


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", default=list(SIZES), choices=SIZES)
    args = parser.parse_args()
    logging.getLogger("rasidnet").addHandler(logging.NullHandler())
    with start_servers() as (postgres, redis):
        # The first size also pays for this process's imports and for any compilation.
        for name in args.sizes:
            measurements = measure_size(SIZES[name], postgres, redis)
            cells = {key: f"{seconds:.3f} s {mb:4.0f} MB" for key, (seconds, mb) in measurements.items()}
            print(pd.DataFrame({name: cells}).to_string(), flush=True)


if __name__ == "__main__":
    main()
