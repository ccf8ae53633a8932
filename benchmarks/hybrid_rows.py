"""One default `rasidnet run` on a large CSV, as a whole process: its time, peak memory and test error.

The table has 20 inputs and Friedman's first function of five of them, with noise; a second target is a random
network of all twenty, which keeps growth going for longer. Run: python -m benchmarks.hybrid_rows
"""

import argparse
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import build_environment, create_temporary_directory, time_cli
from benchmarks.trials import print_header, print_row

INPUTS, NOISE = 20, 0.2


def compute_friedman(x):
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def compute_random_network(x):
    rng = np.random.default_rng(7)
    return rng.normal(size=12) @ np.tanh(rng.normal(size=(12, INPUTS)) @ (x - 0.5))


def write_table(path, function, rows):
    rng = np.random.default_rng(rows)
    x = rng.uniform(size=(INPUTS, rows)).round(5)
    y = function(x)
    y = (y / y.std() + NOISE * rng.normal(size=rows)).round(5)
    pyarrow.csv.write_csv(pa.table([*x, y], [*(f"x{i}" for i in range(INPUTS)), "y"]), path)


def run_benchmark():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    args = parser.parse_args()
    print(f"The noise alone gives a test ARV of {NOISE**2 / (1 + NOISE**2):.4f}.")
    print_header(
        "target", "rows", "seconds", "training CPU s", "largest process, MB", "test ARV", "parameters"
    )
    with create_temporary_directory() as directory:
        table, env = directory / "table.csv", build_environment(directory / "jobs.db")
        time_cli("run", "hwang-radial", "--noise=0.25", "--method=hybrid", "--seeds=1", env=env)  # compiles
        for function in compute_friedman, compute_random_network:
            for rows in args.rows:
                write_table(table, function, rows)
                done = time_cli("run", table, "--target=y", "--seeds=1", "--json", env=env)
                (run,) = json.loads(time_cli("runs", json.loads(done.out)["job"], "--json", env=env).out)
                metrics = done.seconds, run["cpu_seconds"], round(done.megabytes), run["test_arv"]
                print_row(function.__name__, f"{rows:,}", *metrics, run["parameters"])


if __name__ == "__main__":
    run_benchmark()
