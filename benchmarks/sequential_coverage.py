"""Simulates interim intervals, `--until-width` and the verdict across problems, through the code of `stats`.

Exits with 1 if interim intervals cover under 95%, stopped intervals under 92%, or false alarms exceed 5%,
each by more than three standard errors. Run: python -m benchmarks.sequential_coverage
"""

import argparse
import functools
import heapq
import math
import sys
from dataclasses import replace

import numpy as np

from benchmarks.interval_coverage import simulate_variants
from rasidnet.analysis import binomial, cross_problem, sequential
from rasidnet.analysis.job_stats import compute_variant_stats
from rasidnet.store.records import RunCounts

RATES = (0.005, 0.03, 0.1, 0.3, 0.5, 0.9, 0.99)
INTERIM_SEED_COUNT, SLOT_COUNT, FAILURE_DURATION = 500, 32, 30
# (problems, variants, seeds, the correlation between problems' runs with the same seed)
EXPERIMENT_SHAPES = (
    (3, 2, 5, 0),
    (3, 2, 100, 0),
    (10, 2, 30, 0),
    (10, 5, 30, 0),
    (50, 2, 1, 0),
    (50, 5, 20, 0),
    (10, 2, 30, 0.8),
)
STOPPED_WIDTH, STOPPED_MAX_SEED_COUNT, STOPPED_PROBLEM_COUNTS = 0.3, 46, (1, 5, 50)

compute_confidence_sequence = functools.cache(sequential.compute_confidence_sequence)


def simulate_finish_times(rng, success):
    """Slots take seeds in order. A failure takes FAILURE_DURATION times as long as a success."""
    slots, finish_times = [0.0] * SLOT_COUNT, []
    for duration in (rng.exponential(size=len(success)) * np.where(success, 1, FAILURE_DURATION)).tolist():
        finish_times.append(slots[0] + duration)
        heapq.heapreplace(slots, finish_times[-1])
    return np.array(finish_times)


def check_interim_intervals(rng, rate):
    """Look after every finished run. Return whether the interim intervals all cover, and the naive ones."""
    (results,) = simulate_variants(rng, INTERIM_SEED_COUNT, [rate])
    finish_times = simulate_finish_times(rng, results.success)
    looks = np.sort(finish_times)
    prefix_lengths = np.searchsorted(np.maximum.accumulate(finish_times), looks, "right")
    success_counts = np.append(0, np.cumsum(results.success))
    intervals = {
        n: compute_confidence_sequence(int(success_counts[n]), n) for n in set(prefix_lengths.tolist())
    }
    # One look goes through `stats`, to confirm that it reports these intervals.
    look = rng.integers(len(looks) - 1)
    interim = compute_variant_stats(results.select_runs(finish_times <= looks[look])).interim
    assert interim.interval == intervals[prefix_lengths[look]]
    finished_success_counts = np.cumsum(results.success[np.argsort(finish_times)]).tolist()
    naive_intervals = (
        binomial.compute_wilson_interval(k, n) for n, k in enumerate(finished_success_counts, 1)
    )
    return [
        all(low <= rate <= high for low, high in series) for series in (intervals.values(), naive_intervals)
    ]


def simulate_stopped_variant(rng, rate, width):
    """Return whether the final interval covers `rate`, and the number of seeds."""
    outcomes = (rng.random(math.ceil(5 / width**2)) < rate).tolist()
    k = 0
    for n, is_success in enumerate(outcomes, 1):
        k += is_success
        if sequential.is_precise_enough(k, n, width):
            break
    low, high = sequential.compute_stopping_interval(k, n)
    return low <= rate <= high, n


def simulate_experiment(rng, template, rates, correlation):
    """`rates` has shape (problems, variants). Variants share half of their draws, as paired runs do."""
    shape = (*rates.shape, len(template[0].seeds))
    draws = np.where(
        rng.random(shape) < math.sqrt(0.5), rng.random((shape[0], 1, shape[2])), rng.random(shape)
    )
    draws = np.where(rng.random((shape[0], 1, shape[2])) < math.sqrt(correlation), draws[0], draws)
    errors = draws / rates[:, :, None]
    return {
        str(problem): [
            replace(results, success=error < 1, metrics={"train_arv": error, "test_arv": error})
            for results, error in zip(template, problem_errors, strict=True)
        ]
        for problem, problem_errors in enumerate(errors)
    }


def measure_verdicts(rng, shape, trial_count):
    """Return the false alarms (by rate, by error, with opposed problems), the coverage, and the power."""
    problem_count, variant_count, seed_count, correlation = shape
    template = [
        replace(results, counts=RunCounts(done=seed_count))
        for results in simulate_variants(rng, seed_count, [0.5] * variant_count)
    ]
    outcomes = []
    for _ in range(trial_count):
        rates = np.repeat(rng.uniform(0.15, 0.85, (problem_count, 1)), variant_count, axis=1)
        shifts = rng.uniform(-0.07, 0.07, rates.shape)
        opposed = rates + shifts - shifts.mean(axis=0)  # variants differ on each problem, but not on average
        improved = rates + 0.1 * (np.arange(variant_count) == 0)
        comparisons = [
            cross_problem.compare_across_problems(
                simulate_experiment(rng, template, true_rates, correlation), by=by
            )
            for true_rates, by in ((rates, "rate"), (rates, "error"), (opposed, "rate"), (improved, "rate"))
        ]
        has_winner = [any(pair.better for pair in comparison.pairs) for comparison in comparisons]
        low, high = next(variant.interval for variant in comparisons[0].summary if variant.name == "v0")
        outcomes.append([*has_winner[:3], low <= rates.mean() <= high, has_winner[3]])
    return np.mean(outcomes, axis=0)


@functools.cache
def get_stopping_table():
    """Return whether a variant stops, by seed count and success count."""
    counts = range(STOPPED_MAX_SEED_COUNT + 1)
    return np.array(
        [[k <= n > 0 and sequential.is_precise_enough(k, n, STOPPED_WIDTH) for k in counts] for n in counts]
    )


def stop_variant(results):
    """Return the runs of `results` that `--until-width` would have trained."""
    seed_counts = np.arange(1, len(results.seeds) + 1)
    seed_count = int(get_stopping_table()[seed_counts, np.cumsum(results.success)].argmax()) + 1
    job = replace(results.job, spec={"until_width": STOPPED_WIDTH})
    return replace(results.select_runs(seed_counts <= seed_count), job=job, counts=RunCounts(done=seed_count))


def measure_stopped_verdicts(rng, problem_count, trial_count):
    """Return the false alarms and the coverage at a rate of 0.85, where stopping biases a rate most."""
    template, outcomes = simulate_variants(rng, STOPPED_MAX_SEED_COUNT, [0.5] * 2), []
    rates = np.full((problem_count, 2), 0.85)
    rates[: problem_count // 2 * 2, 1] = [0.701, 0.999] * (problem_count // 2)
    for _ in range(trial_count):
        problems = simulate_experiment(rng, template, rates, 0)
        problems = {problem: list(map(stop_variant, variants)) for problem, variants in problems.items()}
        comparison = cross_problem.compare_across_problems(problems)
        low, high = next(variant.interval for variant in comparison.summary if variant.name == "v0")
        outcomes.append([comparison.pairs[0].better is not None, low <= 0.85 <= high])
    return np.mean(outcomes, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="per row; half as many for experiments")
    parser.add_argument("--random-seed", type=int, default=2027)
    args = parser.parse_args()
    rng, shortfalls = np.random.default_rng(args.random_seed), []

    def record_shortfall(observed, target, trial_count):
        shortfalls.append((target - observed) / math.sqrt(target * (1 - target) / trial_count))

    print("rate    interim intervals all cover    Wilson intervals of finished runs all cover")
    for rate in RATES:
        coverage, naive = np.mean([check_interim_intervals(rng, rate) for _ in range(args.trials)], axis=0)
        record_shortfall(coverage, 0.95, args.trials)
        print(f"{rate:<8}{coverage:<31.1%}{naive:.1%}", flush=True)
    print(f"\n--until-width: coverage (mean seeds) at rates {RATES}")
    for width in 0.3, 0.2, 0.1:
        cells = [
            np.mean([simulate_stopped_variant(rng, rate, width) for _ in range(args.trials)], axis=0)
            for rate in RATES
        ]
        record_shortfall(min(coverage for coverage, _ in cells), 0.92, args.trials)
        print(
            f"{width:<6}",
            *(f"{coverage:.1%} ({seed_count:.0f})" for coverage, seed_count in cells),
            flush=True,
        )
    print(
        "\n(problems, variants, seeds, correlation): false alarms by rate, by error, with opposed problems;"
    )
    print("coverage of the mean rate; power against 10 points")
    for shape in EXPERIMENT_SHAPES:
        rates = measure_verdicts(rng, shape, args.trials // 2)
        record_shortfall(1 - max(rates[:3]), 0.95, args.trials // 2)
        print(f"{shape!s:<20}", *(f"{rate:7.1%}" for rate in rates), flush=True)
    print(f"\nproblems with --until-width {STOPPED_WIDTH}: false alarms; coverage of the mean rate")
    for problem_count in STOPPED_PROBLEM_COUNTS:
        false_alarms, coverage = measure_stopped_verdicts(rng, problem_count, args.trials // 2)
        record_shortfall(1 - false_alarms, 0.95, args.trials // 2)
        print(f"{problem_count:<6}{false_alarms:7.1%}{coverage:7.1%}", flush=True)
    return int(max(shortfalls) > 3)


if __name__ == "__main__":
    sys.exit(main())
