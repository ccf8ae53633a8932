"""How often `hybrid` reaches a goal, and its CPU per success against other trainers, on one core.

On gabor trainers stop at a training ARV of 2.2e-3. A success has a test MSE of at most 2.78e-4 and at most
35 parameters; `hybrid` is not given that limit. CPU per success is the CPU of all runs over the successes.
A peer gets the best settings of a small search, and `hybrid` runs between its runs so that both meet the same
load. FANN takes part if its C library is installed. Run: python -m benchmarks.hybrid_goals
"""

import argparse
import itertools
import math
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import trials
from benchmarks.goal_peers import PEERS
from benchmarks.trials import FIRST_SEED, Trial, compute_medians, run_hybrid, to_arrays
from rasidnet.engine.methods.hybrid import HybridSettings
from rasidnet.problems.catalogue import TABLE_2_MSE

GOAL, MAX_PARAMETERS = 2.2e-3, 35
GABOR = trials.make_goal_problem("gabor", GOAL)
TRAIN, TEST = to_arrays(GABOR.task.train), to_arrays(GABOR.test)
TEST_GOAL = TABLE_2_MSE / (TEST[1].var() * GABOR.encoding.targets[0].scale ** 2)
RUNS_PER_PEER_RUN = 10


def run_peer(train, seed: int, settings: dict) -> Trial:
    started = time.process_time()
    parameters, predict = train(*TRAIN, GOAL * TRAIN[1].var(), seed, **settings)
    seconds = time.process_time() - started
    return Trial(float(np.mean(np.square(predict(TEST[0]) - TEST[1])) / TEST[1].var()), parameters, seconds)


def count_successes(runs: list[Trial], limit: float = MAX_PARAMETERS) -> int:
    return sum(run.test_arv <= TEST_GOAL and run.parameters <= limit for run in runs)


def compute_cost_per_success(runs: list[Trial], limit: float = MAX_PARAMETERS) -> float:
    success_count = count_successes(runs, limit)
    return 1000 * sum(run.seconds for run in runs) / success_count if success_count else math.inf


def iter_seeds_for_duration(seconds: float, first: int):
    """As many seeds as there is time for, and at least two."""
    end = time.process_time() + seconds
    return itertools.takewhile(
        lambda seed: seed < first + 2 or time.process_time() < end, itertools.count(first)
    )


def compare_with_peer(name: str, seconds: float) -> None:
    train, grid = PEERS[name]

    def rank_settings(settings: dict, time_fraction: float) -> tuple[float, float, float]:
        runs = [
            run_peer(train, seed, settings) for seed in iter_seeds_for_duration(seconds * time_fraction, 0)
        ]
        return (
            compute_cost_per_success(runs),
            compute_cost_per_success(runs, math.inf),
            compute_medians(runs).test_arv,
        )

    finalists = sorted(grid, key=lambda settings: rank_settings(settings, 1 / len(grid)))[
        : 1 + len(grid) // 8
    ]
    best = (
        min(finalists, key=lambda settings: rank_settings(settings, 1 / len(finalists)))
        if finalists[1:]
        else finalists[0]
    )
    peer_runs, own_runs, settings = [], [], HybridSettings()
    for seed in iter_seeds_for_duration(seconds, FIRST_SEED):
        peer_runs.append(run_peer(train, seed, best))
        own_runs += [
            run_hybrid(GABOR, RUNS_PER_PEER_RUN * seed + index, settings)
            for index in range(RUNS_PER_PEER_RUN)
        ]
    trials.print_row(
        *(
            name,
            f"{count_successes(peer_runs)} of {len(peer_runs)}",
            compute_cost_per_success(peer_runs),
            compute_cost_per_success(own_runs),
            compute_cost_per_success(peer_runs) / compute_cost_per_success(own_runs),
        ),
        *(compute_cost_per_success(peer_runs, math.inf), best),
    )


def measure_success_rates(seeds: range) -> None:
    trials.print_header(
        "problem", "settings", "at the goal", "test MSE too", "and small", "parameters", "CPU ms"
    )
    cases = [("gabor", GABOR, units) for units in ("mixed", "sigmoid", "product")]
    cases += [
        (f"parity-{bits}", trials.make_goal_problem(f"parity-{bits}"), "mixed") for bits in range(5, 13)
    ]
    for name, problem, units in cases:
        settings = HybridSettings(units=units)
        runs = [run_hybrid(problem, seed, settings) for seed in seeds]
        if name == "gabor":
            counts = count_successes(runs, math.inf), count_successes(runs)
        else:
            counts = "", sum(run.reached and run.hidden == 1 for run in runs)
        size, mean = (
            f"{compute_medians(runs).parameters:.0f}",
            1000 * sum(run.seconds for run in runs) / len(runs),
        )
        trials.print_row(name, f"units={units}", sum(run.reached for run in runs), *counts, size, mean)


def run_benchmark() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=8.0, help="for each stage of each peer")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    args = parser.parse_args()
    threadpool_limits(1)
    warnings.simplefilter("ignore")
    trials.warm_up()
    print(f"Of {args.seeds} seeds; small is at most {MAX_PARAMETERS} parameters, or for parity one unit.")
    measure_success_rates(range(FIRST_SEED, FIRST_SEED + args.seeds))
    print("\nCPU ms per success on gabor.")
    trials.print_header(
        "peer", "successes", "peer", "hybrid", "ratio", "peer, at any size", "peer's settings"
    )
    for name in args.peers:
        compare_with_peer(name, args.seconds)


if __name__ == "__main__":
    run_benchmark()
