"""What the service adds to training. Start-up is included, and histories and weights are stored.

- instant: runs of about 0.2 ms, queued and local, beside the release that `--baseline` names.
- optuna: Optuna's durable storages with 20 reported values per trial. Its rate falls as a study grows, so it
  gets a short study, the random sampler and no pruner, and its start-up is excluded.
- short: runs of about 10 ms, beside a bare process pool that calls the engine and stores nothing. It also
  compares the fractions of the cores' time spent in runs, which do not drift with the machine's speed.
- grid: 1,000 variants with 3 seeds each, beside one variant with 3,000 seeds.

Run: python -m benchmarks.service_throughput [PART ...]
"""

import argparse
import functools
import json
import multiprocessing
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

from benchmarks.harness import (
    RASIDNET,
    build_environment,
    create_temporary_directory,
    start_servers,
    time_command,
)
from benchmarks.service_load import get_database_cpu_seconds
from rasidnet import Client
from rasidnet.host import SINGLE_THREAD_ENV, get_cpu_count

SHORT_PROBLEM, SHORT_SECONDS = "gabor", 0.010
REPORT_COUNT = 20


class JobTiming(NamedTuple):
    seconds: float
    busy_fraction: float = 0.0  # of the cores' time, spent in runs


def _make_timing(seconds, run_seconds):
    return JobTiming(seconds, run_seconds / seconds / get_cpu_count())


def _read_timing(seconds, db_url, command):
    if command != RASIDNET:  # another release has another schema
        return JobTiming(seconds)
    with Client(db_url) as client:
        return _make_timing(seconds, sum(run.cpu_seconds for run in client.runs(client.jobs()[0].job)))


def time_local_job(options, command=RASIDNET):
    with create_temporary_directory() as directory:
        seconds = time_command([*command, "run", *options], build_environment(directory / "jobs.db")).seconds
        return _read_timing(seconds, directory / "jobs.db", command)


def time_queued_job(servers, options, command=RASIDNET):
    """Time a job from an empty database and no worker until `submit --wait` returns."""
    postgres, redis = servers
    db_url = postgres.new_database()
    env, start_time = build_environment(db_url, redis), time.perf_counter()
    with subprocess.Popen([*command, "worker"], env=env, stderr=subprocess.DEVNULL) as worker:
        try:
            time_command([*command, "submit", *options, "--wait"], env)
            seconds = time.perf_counter() - start_time
        finally:
            worker.terminate()
    return _read_timing(seconds, db_url, command)


def time_alternately(timers, repeats):
    """Return each timer's medians. The timers alternate, because a shared machine's speed drifts."""
    rounds = [{name: time_once() for name, time_once in timers.items()} for _ in range(repeats)]
    return {
        name: JobTiming(*map(statistics.median, zip(*(timings[name] for timings in rounds), strict=True)))
        for name in timers
    }


def measure_instant_runs(servers, args):
    options, timers = ["parity-3", "--seeds", args.instant], {}
    for label, command in {"": RASIDNET, "baseline, ": args.baseline and [args.baseline]}.items():
        if command:
            time_local_job(options, command)  # compiles the kernels, some of which only rare seeds need
            timers[f"{label}queued"] = functools.partial(time_queued_job, servers, options, command)
            timers[f"{label}local"] = functools.partial(time_local_job, options, command)
    medians = time_alternately(timers, args.repeats)
    for name, (seconds, _) in medians.items():
        baseline = medians.get(f"baseline, {name}")
        ratio = f", {baseline.seconds / seconds:.2f}x the baseline" if baseline else ""
        print(f"{args.instant:,} runs, {name}: {seconds:.2f} s, {args.instant / seconds:,.0f}/s{ratio}")


def _evaluate_trial(trial):
    x = trial.suggest_float("x", 0, 1)
    for step in range(REPORT_COUNT):
        trial.report(x / (step + 1), step)
    return x


def _time_study(location, trial_count):
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        storage=location if "://" in location else JournalStorage(JournalFileBackend(location)),
        study_name="s",
        sampler=optuna.samplers.RandomSampler(),
        pruner=optuna.pruners.NopPruner(),
        load_if_exists=True,
    )
    start_time = time.perf_counter()
    study.optimize(_evaluate_trial, n_trials=trial_count)
    return time.perf_counter() - start_time


def measure_optuna(servers, args):
    for process_count in sorted({1, get_cpu_count()}):
        with (
            create_temporary_directory() as directory,
            multiprocessing.get_context("spawn").Pool(process_count) as pool,
        ):
            storages = {
                "journal file": (str(directory / "journal"), 600),
                "SQLite": (f"sqlite:///{directory}/study.db", 30),
                "PostgreSQL": (servers[0].new_database().replace("postgresql", "postgresql+psycopg", 1), 30),
            }
            for name, (location, trial_count) in storages.items():
                pool.apply(_time_study, (location, 1))
                tasks = [(location, trial_count // process_count)] * process_count
                rate = trial_count / max(pool.starmap(_time_study, tasks, chunksize=1))
                print(f"Optuna, {name}, {process_count} processes: {rate:,.0f} trials/s", flush=True)


def _build_short_settings(iterations):
    return {"architecture": "2:6:2:1", "iterations": iterations}


@functools.cache
def _get_trainer(iterations):
    from rasidnet.execution.trainer import Trainer
    from rasidnet.planning.planner import plan_job

    plan = plan_job(SHORT_PROBLEM, {"settings": _build_short_settings(iterations)})
    return Trainer(plan.job, plan.data), plan.job.variants[0]


def _train_seed(iterations, seed):
    trainer, variant = _get_trainer(iterations)
    return trainer.train(variant, seed)[0].cpu_seconds


def run_bare_pool(iterations, seed_count):
    with multiprocessing.get_context("fork").Pool(get_cpu_count()) as pool:
        train_seed = functools.partial(_train_seed, iterations)
        print(sum(pool.imap_unordered(train_seed, range(seed_count), chunksize=10)))


def _time_bare_pool(iterations, seed_count):
    command = [sys.executable, "-m", __spec__.name, "--bare-pool", iterations, seed_count]
    timing = time_command(command, build_environment("") | SINGLE_THREAD_ENV)
    return _make_timing(timing.seconds, json.loads(timing.out))


def measure_short_runs(servers, args):
    seconds, busy_fraction = _time_bare_pool(7500, 100)
    iterations = round(7500 * SHORT_SECONDS / (seconds * busy_fraction * get_cpu_count() / 100))
    settings = _build_short_settings(iterations)
    options = [
        SHORT_PROBLEM,
        "--seeds",
        args.short,
        *(f"--set={key}={value}" for key, value in settings.items()),
    ]
    cpu_seconds = get_database_cpu_seconds(servers[0])
    timers = {
        "bare pool": lambda: _time_bare_pool(iterations, args.short),
        "queued": lambda: time_queued_job(servers, options),
        "local": lambda: time_local_job(options),
    }
    medians = time_alternately(timers, args.repeats)
    bare = medians["bare pool"]
    for name, (seconds, busy_fraction) in medians.items():
        print(
            f"{args.short:,} runs of {iterations:,} iterations, {name}: {seconds:.2f} s, "
            f"{bare.seconds / seconds:.1%} of the bare pool's throughput; {busy_fraction:.1%} of the cores' "
            f"time in runs, {busy_fraction / bare.busy_fraction:.1%} of the bare pool's fraction"
        )
    cpu_seconds = (get_database_cpu_seconds(servers[0]) - cpu_seconds) / args.repeats
    load = cpu_seconds / medians["queued"].seconds / get_cpu_count()
    print(f"PostgreSQL used {load:.1%} of a core per busy slot")


def measure_grid(servers, args):
    single = ["parity-3", "--seeds", 3000, "--set=iterations=1500"]
    grid = ["parity-3", "--seeds", 3, f"--set=iterations={','.join(map(str, range(1000, 2000)))}"]
    for mode, time_job in {
        "local": time_local_job,
        "queued": functools.partial(time_queued_job, servers),
    }.items():
        timers = {"single": functools.partial(time_job, single), "grid": functools.partial(time_job, grid)}
        (single_seconds, _), (grid_seconds, _) = time_alternately(timers, args.repeats).values()
        ratio = grid_seconds / single_seconds
        print(f"{mode}: 1 x 3,000 in {single_seconds:.2f} s, 1,000 x 3 in {grid_seconds:.2f} s, {ratio:.2f}x")


PARTS = {
    "instant": measure_instant_runs,
    "optuna": measure_optuna,
    "short": measure_short_runs,
    "grid": measure_grid,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--baseline", help="the `rasidnet` command of another release")
    parser.add_argument("--instant", type=int, default=20_000, help="the number of instant runs")
    parser.add_argument("--short", type=int, default=8000, help="the number of short runs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--bare-pool", type=int, nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.bare_pool:
        run_bare_pool(*args.bare_pool)
        return
    with start_servers() as servers:
        time_queued_job(servers, ["parity-3", "--seeds", 2])  # compiles the kernels if necessary
        for part in args.parts:
            PARTS[part](servers, args)


if __name__ == "__main__":
    main()
