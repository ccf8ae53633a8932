"""The CPU time of `predict`, against that of a scikit-learn MLP of similar accuracy.

For each table, rasidnet trains one `hybrid` run with default settings, and one without boosted rules. The
peer is the smallest one-layer MLPRegressor (ReLU or tanh, L-BFGS, three starts each) whose test error is
within 5% of the run's, or else the most accurate one. The peer gets scaled inputs; rasidnet gets raw ones,
scales them and checks their range. Each time is the minimum of five repeats, on one thread. The exit status
is 1 if rasidnet is less than twice as fast in any case.

With --n-jobs it instead measures the wall-clock time of an estimator's `fit` in one and in two processes.

Run: python -m benchmarks.predicting DATA_DIRECTORY [--cache DIRECTORY] [--n-jobs]
"""

import argparse
import functools
import itertools
import logging
import sys
import time
import timeit
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import rasidnet
from rasidnet.sklearn import RasidRegressor

TABLES = {"concrete.csv": "strength", "airfoil_self_noise.dat": "Pressure", "Folds5x2_pp.csv": "energy"}
WIDTHS = (2, 4, 8, 12, 16, 24, 32, 48, 64)
SEED = 500


def fit_mlp(x, y, width, activation, seed):
    options = {"activation": activation, "solver": "lbfgs", "max_iter": 500, "random_state": seed}
    return MLPRegressor(hidden_layer_sizes=[width], **options).fit(x, y.ravel())


def select_peer(result, memory):
    """Return the MLP and its test ARV. It trains on the validation rows too."""
    split, encoding = result.get_split(SEED), result.encoding
    x = np.vstack([encoding.encode(table.inputs) for table in (split.train, split.validation)])
    y = np.vstack([encoding.encode_targets(table.targets) for table in (split.train, split.validation)])
    test_x, test_y = encoding.encode(split.test.inputs), encoding.encode_targets(split.test.targets)
    candidates = []
    for width, activation, seed in itertools.product(WIDTHS, ["relu", "tanh"], range(3)):
        mlp = memory.cache(fit_mlp)(x, y, width, activation, seed)
        candidates.append((mlp, 1 - mlp.score(test_x, test_y)))
        if candidates[-1][1] <= 1.05 * result.run.test_arv:
            break
    return min(candidates, key=lambda pair: pair[1])


def measure_microseconds_per_row(predict, x):
    call_count = max(1, 500 // len(x))
    seconds = timeit.repeat(
        functools.partial(predict, x), timer=time.process_time, number=call_count, repeat=5
    )
    return 1e6 * min(seconds) / call_count / len(x)


def compare_with_peer(result, memory, row_count):
    """Print the timings, and return the smallest ratio of the peer's to rasidnet's."""
    mlp, arv = select_peer(result, memory)
    print(f"{result.run.parameters} parameters, test ARV {result.run.test_arv:.4f};", end=" ")
    print(f"MLP of {mlp.hidden_layer_sizes[0]} {mlp.activation} units, {arv:.4f}")
    test, ratios = result.get_split(SEED).test, []
    for count in 1, row_count:
        inputs = test.take(np.arange(count) % len(test)).inputs
        own = measure_microseconds_per_row(result.model.predict, np.column_stack([c.values for c in inputs]))
        peer = measure_microseconds_per_row(mlp.predict, np.ascontiguousarray(result.encoding.encode(inputs)))
        ratios.append(peer / own)
        print(f"  {count:>9,} rows: {own:.3g} µs per row, MLP {peer:.3g}: {ratios[-1]:.2f}×", flush=True)
    return min(ratios)


def measure_parallel_fit(directory, run_count=16):
    x = pd.read_csv(directory / "concrete.csv")
    y = x.pop("strength")
    RasidRegressor().fit(x, y)  # loads the kernels
    for n_jobs, label in (1, "1 process"), (2, "2 processes"), (2, "2 processes, already started"):
        started = time.perf_counter()
        RasidRegressor(n_runs=run_count, n_jobs=n_jobs).fit(x, y)
        print(f"{run_count} runs, {label}: {time.perf_counter() - started:.1f} s")


def run_benchmark():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--cache", type=Path, help="a directory that keeps the fitted MLPs between runs")
    parser.add_argument("--n-jobs", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    logging.getLogger("rasidnet").addHandler(logging.NullHandler())
    if args.n_jobs:
        measure_parallel_fit(args.directory)
        return 0
    ratios, memory = [], joblib.Memory(args.cache, verbose=0)
    for (file, target), rules in itertools.product(TABLES.items(), [True, False]):
        result = rasidnet.train(args.directory / file, target=target, seed=SEED, settings={"rules": rules})
        print(f"{file}, rules={rules}:", end=" ")
        ratios.append(compare_with_peer(result, memory, args.rows))
    return int(min(ratios) < 2)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(run_benchmark())
