"""One real table from end to end: `rasid` on concrete.csv, by two workers on PostgreSQL and Redis.

Checks the fingerprints against `run` on SQLite, sets the median test ARV beside that of linear regression,
and predicts the test rows with the exported model. Run: python -m benchmarks.service_table DATA_DIRECTORY
"""

import argparse
import json
import statistics
from pathlib import Path

import numpy as np

import rasidnet as api
from benchmarks.harness import (
    build_environment,
    create_temporary_directory,
    start_servers,
    start_worker,
    time_cli,
)
from benchmarks.trials import FIRST_SEED, read_table, table_split, to_arrays


def compute_linear_regression_arv(directory):
    prepared = table_split(read_table(directory, "concrete"), 0)  # a job's own split
    (x, y), (test_x, test_y) = (
        to_arrays(prepared.task.train, prepared.task.validation),
        to_arrays(prepared.test),
    )
    weights = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0]
    return np.mean((test_x @ weights[:-1] + weights[-1] - test_y) ** 2) / test_y.var()


def list_runs(env):
    return json.loads(time_cli("runs", "concrete", "--json", env=env).out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, default=200)
    args = parser.parse_args()
    job = [args.directory / "concrete.csv", "--target=strength", "--method=rasid", "--name=concrete"]
    job += ["--seeds", args.seeds, "--first-seed", FIRST_SEED]
    with start_servers() as (postgres, redis), create_temporary_directory() as directory:
        cluster_env, local_env = (
            build_environment(postgres.new_database(), redis),
            build_environment(directory / "jobs.db"),
        )
        with start_worker(cluster_env, 1), start_worker(cluster_env, 1):
            print(f"queued: {time_cli('submit', *job, '--wait', env=cluster_env).seconds:.0f} s", flush=True)
        print(f"local: {time_cli('run', *job, env=local_env).seconds:.0f} s")
        queued, local = list_runs(cluster_env), list_runs(local_env)
        equal_count = sum(a["fingerprint"] == b["fingerprint"] for a, b in zip(queued, local, strict=True))
        median = statistics.median(run["test_arv"] for run in queued)
        print(f"{equal_count} of {len(queued)} fingerprints are equal")
        baseline = compute_linear_regression_arv(args.directory)
        print(f"median test ARV {median:.3f}; linear regression {baseline:.3f}")

        time_cli("export", "concrete", "-o", directory / "model.json", env=cluster_env)
        with api.Client(cluster_env["RASIDNET_DATABASE_URL"]) as client:
            best = client.show("concrete")
        test = best.get_split(best.run.seed).test
        predicted = api.load(directory / "model.json").predict(
            {c.name: c.values for c in test.inputs}, warn=False
        )
        error = np.mean((predicted - test.targets[0].values) ** 2)
        print(f"test MSE of the best run: stored {best.run.test_mse:.12g}, exported model {error:.12g}")


if __name__ == "__main__":
    main()
