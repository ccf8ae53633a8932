"""What each ingredient of `correlation` is worth: error scaling, each pruning, the objective, the optimiser.

Every variant changes one setting from the defaults, and trains on the same seeds and splits of the five noisy
Hwang functions and, given their directory, of the tables. Each figure is the geometric mean, over those pairs
of runs, of the variant's result over the defaults', with a 95% t interval on the logarithms.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.trials import (
    FIRST_SEED,
    HWANG,
    TABLES,
    make_no_goal_problem,
    print_header,
    print_row,
    read_table,
    table_split,
)
from rasidnet.engine.kernels import propagation
from rasidnet.engine.kernels.compilation import get_cpu_seconds
from rasidnet.engine.methods.correlation import CorrelationSettings, train
from rasidnet.engine.training import Training

NOISE = 0.25
VARIANTS = {
    "error_scaling=false": {"error_scaling": False},
    "pruning=threshold": {"pruning": "threshold"},
    "pruning=stepwise": {"pruning": "stepwise"},
    "objective=s1": {"objective": "s1"},
    "objective=s1, error_scaling=false": {"objective": "s1", "error_scaling": False},
    "optimiser=rasid": {"optimiser": "rasid"},
}


@np.errstate(all="ignore")
def measure_run(problem, seed, settings):
    """Test ARV, parameters, inputs per hidden unit, and CPU seconds."""
    started, training = get_cpu_seconds(), Training(problem.task, seed)
    network = training.build_result(*train(training, CorrelationSettings(**settings))).network
    fan_in = np.mean([len(unit.sources) for unit in network.units()[: network.hidden]])
    return (
        propagation.compute_arv(network, problem.test),
        network.parameters,
        fan_in,
        get_cpu_seconds() - started,
    )


def format_ratio(logs):
    low, high = np.exp(stats.t.interval(0.95, len(logs) - 1, logs.mean(), stats.sem(logs) or 1e-12))
    return f"{np.exp(logs.mean()):.2f} ({low:.2f}–{high:.2f})"


def compare_variants(title, cases):
    """`cases` are pairs of a problem and a seed."""
    logs = np.log([[measure_run(*case, settings) for settings in ({}, *VARIANTS.values())] for case in cases])
    print_header(title, "test ARV", "parameters", "inputs per unit", "CPU")
    print_row("the defaults, as absolute values", *np.exp(logs[:, 0].mean(axis=0)).tolist())
    for v, name in enumerate(VARIANTS, 1):
        print_row(f"`{name}`", *map(format_ratio, (logs[:, v] - logs[:, 0]).T))
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the directory of tables")
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()

    seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
    compare_variants(
        "noisy Hwang", ((make_no_goal_problem(name, NOISE, seed), seed) for name in HWANG for seed in seeds)
    )
    if args.data:
        tables = (read_table(args.data, name) for name in TABLES)
        compare_variants("tables", ((table_split(table, seed), seed) for table in tables for seed in seeds))


if __name__ == "__main__":
    main()
