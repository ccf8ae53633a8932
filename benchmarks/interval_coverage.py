"""Do the 95% intervals cover the truth, and how often does `compare` find a difference that is not there?

Simulated jobs go through the code behind `stats` and `compare`. For each number of seeds and success rate,
it prints each interval's coverage among the trials that showed it, its median width, and the share withheld.
The truth comes from two million simulated runs. Exits with 1 if a coverage is under 90%, or if false alarms
exceed 5% by more than three standard errors. Run: python -m benchmarks.interval_coverage
"""

import argparse
import math
import sys
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from rasidnet.analysis import binomial, comparison
from rasidnet.analysis.criterion import SuccessCriterion
from rasidnet.analysis.job_stats import compute_job_stats, compute_variant_stats
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.store.records import Job, RunCounts, Variant

POPULATION = 2_000_000
MIN_INTERVAL_COUNT = 50  # fewer intervals than this say nothing about coverage
# The cost of a success and of a failure, from a standard normal draw. Failures use up a budget, or stall at
# widely varying cost, or give up early.
COSTS = {
    "budget": (lambda z: np.minimum(1e3 * np.exp(z), 3e4), lambda z: np.full_like(z, 3e4)),
    "stall": (lambda z: 1e3 * np.exp(z), lambda z: 2e4 * np.exp(z)),
    "early": (lambda z: 1e3 * np.exp(z), lambda z: 200 * np.exp(z / 2)),
}
PROTOCOL = {"test_fraction": 0, "validation_fraction": 0, "split_seed": 0, "resplit": False, "noise": 0}


def make_job(seeds, first_seed):
    empty_fields = dict.fromkeys(Job.__dataclass_fields__)
    return Job(
        **empty_fields
        | {"id": "j", "goal": 0.1, "seeds": seeds, "first_seed": first_seed, "protocol": PROTOCOL, "spec": {}}
    )


def simulate_variants(rng, seeds, rates, model="budget", paired=True):
    """A variant per rate. Paired ones share their random draws on half of the seeds."""
    shared_u, shared_z = rng.random(seeds), rng.standard_normal((2, seeds))
    variants = []
    for index, rate in enumerate(rates):
        same = rng.random(seeds) < (math.sqrt(0.5) if paired else 0)
        success = np.where(same, shared_u, rng.random(seeds)) < rate
        z_cost, z_error = np.where(same, shared_z, rng.standard_normal((2, seeds)))
        cost = np.ceil(np.where(success, *(distribution(z_cost) for distribution in COSTS[model])))
        error = np.where(success, 0.01, 0.2) * np.exp(z_error / 2)
        results = VariantResults(
            job=make_job(seeds, 0 if paired else index * seeds),
            variant=Variant(name=f"v{index}", method="simulated", settings={}),
            counts=RunCounts(done=seeds),
            criterion=SuccessCriterion(goal=0.1),
            seeds=np.arange(seeds),
            outcome_counts=Counter(),
            architecture_counts=Counter(),
            metrics={"train_arv": error, "test_arv": error},
            costs={"evaluations": cost, "cpu_seconds": cost / 1e6},
            success=success,
        )
        variants.append(results)
    return variants


class CoverageCounter:
    def __init__(self):
        self._records = defaultdict(list)

    def record_interval(self, name, interval, truth, relative=True):
        """Widths of costs and ratios are upper ÷ lower; those of rates are upper − lower."""
        if interval is None:
            self._records[name].append((np.nan, np.nan))
            return
        low, high = interval
        width = (high / low if low else math.inf) if relative else high - low
        self._records[name].append((low <= truth <= high, width))

    def iter_rows(self):
        for name, records in self._records.items():
            covered, widths = (
                np.array([record for record in records if not np.isnan(record[0])]).reshape(-1, 2).T
            )
            enough = len(covered) >= MIN_INTERVAL_COUNT
            coverage, width = (
                (covered.mean(), np.sort(widths)[len(widths) // 2]) if enough else (np.nan, np.nan)
            )
            yield name, coverage, width, 1 - len(covered) / len(records)


def build_running_time_function(population):
    """As a function of the restart budget."""
    cost = np.sort(population.costs["evaluations"])
    wins, spent = np.sort(population.costs["evaluations"][population.success]), np.cumsum(cost)

    def get_running_time(budget):
        budget = budget or cost[-1]
        ended = np.searchsorted(cost, budget, "right")
        return (spent[ended - 1] + budget * (len(cost) - ended)) / np.searchsorted(wins, budget, "right")

    return get_running_time


def simulate_single_variant(rng, counter, seeds, rate, trials):
    for model in COSTS:
        population = simulate_variants(rng, POPULATION, [rate], model)[0]
        truth, errors = build_running_time_function(population), np.sort(population.metrics["test_arv"])
        for _ in range(trials):
            results = simulate_variants(rng, seeds, [rate], model)[0]
            stats = compute_variant_stats(results)
            counter.record_interval("success rate", stats.interval, rate, relative=False)
            counter.record_interval(
                "seeds for 99%", stats.seeds_for_99.interval, binomial.compute_required_seed_count(rate)
            )
            counter.record_interval(
                f"cost per success, {model}", stats.expected_evaluations.interval, truth(None)
            )
            restart_interval = stats.restart and stats.restart.expected_evaluations.interval
            counter.record_interval(
                f"with restarts, {model}", restart_interval, restart_interval and truth(stats.restart.budget)
            )
            if model == "budget":
                counter.record_interval(
                    "--require",
                    (binomial.compute_clopper_pearson_lower_bound(stats.successes, seeds), 1),
                    rate,
                    relative=False,
                )
                without_goal = replace(results, criterion=SuccessCriterion(), success=np.ones(seeds, bool))
                for threshold in compute_job_stats([without_goal]).variants[0].ladder:
                    true_rate = np.searchsorted(errors, threshold.arv) / POPULATION
                    counter.record_interval("ladder", threshold.interval, true_rate, relative=False)


def simulate_variant_pairs(rng, counter, seeds, rate, trials):
    """Against one with half the odds of success."""
    rates = [rate, rate / (2 - rate)]
    for design, model in ("paired", "budget"), ("unpaired", "stall"):
        a, b = simulate_variants(rng, POPULATION, rates, model)
        truths = {
            "expected_evaluations": build_running_time_function(a)(None)
            / build_running_time_function(b)(None),
            "median_evaluations": np.median(a.costs["evaluations"]) / np.median(b.costs["evaluations"]),
            "median_test_arv": np.median(a.metrics["test_arv"]) / np.median(b.metrics["test_arv"]),
        }
        for _ in range(trials):
            (pair,) = comparison.compare_variants(
                simulate_variants(rng, seeds, rates, model, design == "paired"), baseline="v1"
            ).pairs
            counter.record_interval(
                f"rate difference, {design}", pair.rate_difference.interval, rates[0] - rates[1], False
            )
            for name, truth in truths.items():
                counter.record_interval(f"ratio of {name}, {design}", pair.ratios[name].interval, truth)


def measure_rejection_rate(rng, seeds, rates, paired, measure, trials):
    """The share of trials in which any listed pair is called different."""
    rejection_count = 0
    for _ in range(trials):
        results_by_name = comparison.index_by_name(simulate_variants(rng, seeds, rates, paired=paired))
        ranked = comparison.rank_variants(results_by_name, measure)
        rejection_count += any(
            pair.better for pair in comparison.run_pairwise_tests(ranked, measure, None)[0]
        )
    return rejection_count / trials


def iter_rejection_rates(rng, seeds, rate, trials):
    """Power is against a variant with a third of the odds of success."""
    for design in "paired", "unpaired":
        for measure in "rate", "test_arv", "evaluations":
            two, six, power = (
                measure_rejection_rate(rng, seeds, rates, design == "paired", measure, trials)
                for rates in ([rate] * 2, [rate] * 6, [rate, rate / (3 - 2 * rate)])
            )
            yield f"by {measure}, {design}", two, six, power


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[30, 100, 1000])
    parser.add_argument("--rates", type=float, nargs="+", default=[0.03, 0.1, 0.5, 0.9, 0.97])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--random-seed", type=int, default=2027)
    parser.add_argument("--stall-spread", type=float, default=1.0, help="of the log of a stall's cost")
    parser.add_argument("--tests-only", action="store_true", help="skip the intervals")
    args = parser.parse_args()
    COSTS["stall"] = COSTS["stall"][0], lambda z: 2e4 * np.exp(args.stall_spread * z)
    min_coverage, max_false_alarm_rate = math.nan, 0.0
    for seeds in args.seeds:
        for rate in args.rates:
            rng, counter = (
                np.random.default_rng([args.random_seed, seeds, round(1000 * rate)]),
                CoverageCounter(),
            )
            if not args.tests_only:
                simulate_single_variant(rng, counter, seeds, rate, args.trials)
                simulate_variant_pairs(rng, counter, seeds, rate, args.trials)
            print(f"\n{f'{seeds:,} seeds at {rate:.0%}':<44}coverage     width  withheld")
            for name, coverage, width, withheld in counter.iter_rows():
                print(
                    f"  {name:<42}{coverage:8.1%}{width:10.3g}{withheld:10.1%}".replace(
                        "nan%", "   -"
                    ).replace("nan", "  -")
                )
                min_coverage = np.fmin(min_coverage, coverage)
            print(f"  {'false alarms':<42}  of two    of six     power")
            for name, two, six, power in iter_rejection_rates(rng, seeds, rate, args.trials):
                print(f"  {name:<42}{two:8.1%}{six:10.1%}{power:10.1%}", flush=True)
                max_false_alarm_rate = max(max_false_alarm_rate, two, six)
    error = math.sqrt(0.05 * 0.95 / args.trials)
    print(
        f"\nLeast coverage {min_coverage:.1%}. Most false alarms {max_false_alarm_rate:.1%}; "
        f"one standard error is {error:.1%}."
    )
    return int(min_coverage < 0.9 or max_false_alarm_rate > 0.05 + 3 * error)


if __name__ == "__main__":
    sys.exit(main())
