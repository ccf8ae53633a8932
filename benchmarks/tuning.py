"""`tune` beside Optuna's TPE: the success rate that each one's winner has on fresh seeds.

    python -m benchmarks.tuning [--budget 1000] [--repeats 16] [PROBLEM ...]

TPE scores each trial on the same fixed seeds and gets `--budget` runs; it is tried with several seed counts,
and the best is the one to beat. `tune` gets half the budget, which also pays for its confirmation. Runs are
trained in this process, and have the same bits as those of a job.
"""

import argparse
import functools
import statistics
import time

import numpy as np
import optuna

from rasidnet import method_registry
from rasidnet.execution.trainer import Trainer
from rasidnet.experiments.tuning.objectives import RoundResults
from rasidnet.experiments.tuning.search import ROUND_COUNT, Search, split_budget
from rasidnet.experiments.tuning.search_space import NumericDimension, parse_dimension
from rasidnet.planning.planner import plan_job
from rasidnet.store.records import Variant

PROBLEMS = {
    "parity-6": (
        {"method": "rasid", "settings": {"architecture": "6:1:1", "iterations": 40}},
        {
            "spread": "0.01:3:log",
            "beta_min": "0.01:10:log",
            "beta_max": "10:100000:log",
            "alpha": "0.1:0.999",
        },
    ),
    "parity-4": (
        {"method": "mlp", "settings": {"architecture": "4:4:1", "iterations": 300}},
        {"spread": "0.01:5:log", "momentum": "0:0.99", "rate_up": "1.001:1.5", "hidden": "sigmoid,tanh"},
    ),
    "parity-3": (
        {"method": "correlation", "settings": {"max_units": 2, "pool": 1}},
        {
            "spread": "0.1:10:log",
            "rate": "0.01:100:log",
            "ridge": "1e-12:0.01:log",
            "objective": "covariance,s1",
        },
    ),
}
TPE_SEED_COUNTS = (5, 10, 20)
FRESH_SEEDS = range(10**9, 10**9 + 400)


class Problem:
    def __init__(self, name):
        options, search = PROBLEMS[name]
        plan = plan_job(name, options)
        self.default, self.trainer = plan.job.variants[0], Trainer(plan.job, plan.data)
        fields = method_registry.load_method(self.default.method).settings.model_fields
        self.dimensions = [parse_dimension(key, text, fields[key].annotation) for key, text in search.items()]

    def train_runs(self, candidate, seeds):
        overrides = {
            dimension.key: value for dimension, value in zip(self.dimensions, candidate, strict=False)
        }
        variant = Variant(
            name=repr(candidate), method=self.default.method, settings=self.default.settings | overrides
        )
        return [self.trainer.train(variant, seed)[0] for seed in seeds]

    def measure_rate(self, candidate, seeds):
        return statistics.fmean(run.outcome == "goal" for run in self.train_runs(candidate, seeds))


def search_with_tune(problem, budget, repeat):
    search = Search(problem.dimensions, "rate", split_budget(budget)[0], repeat, lambda candidate: True)
    rounds, first_seed = [], repeat * 10**6
    for _ in range(ROUND_COUNT):
        plan = search.plan_round(rounds)
        seeds = range(first_seed, first_seed + plan.seed_count)
        runs = [problem.train_runs(candidate, seeds) for candidate in plan.candidates]
        rounds.append(
            RoundResults(
                candidates=plan.candidates,
                success=np.array([[run.outcome == "goal" for run in row] for row in runs]),
                evaluations=np.array([[run.evaluations for run in row] for row in runs], float),
                error=np.array(
                    [[np.inf if run.train_arv is None else run.train_arv for run in row] for row in runs]
                ),
            )
        )
        first_seed = seeds.stop
    return search.conclude_search(rounds)[0]


def search_with_tpe(problem, budget, repeat, seed_count):
    def suggest_value(trial, dimension):
        if isinstance(dimension, NumericDimension):
            return trial.suggest_float(dimension.key, dimension.low, dimension.high, log=dimension.is_log)
        return trial.suggest_categorical(dimension.key, dimension.choices)

    seeds = range(repeat * 10**6, repeat * 10**6 + seed_count)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=repeat))
    study.optimize(
        lambda trial: problem.measure_rate([suggest_value(trial, d) for d in problem.dimensions], seeds),
        n_trials=budget // seed_count,
    )
    return tuple(study.best_params[dimension.key] for dimension in problem.dimensions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--budget", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=16)
    parser.add_argument("--only", default="", help="run only the searches whose label starts with this")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    searches = {"tune": (search_with_tune, arguments.budget // 2)} | {
        f"TPE, {count} seeds": (functools.partial(search_with_tpe, seed_count=count), arguments.budget)
        for count in TPE_SEED_COUNTS
    }
    for name in arguments.problems:
        problem = Problem(name)
        print(f"{name}: the defaults succeed {problem.measure_rate((), FRESH_SEEDS):.1%}", flush=True)
        for label, (search, budget) in searches.items():
            if not label.startswith(arguments.only):
                continue
            started = time.process_time()
            winners = [search(problem, budget, repeat) for repeat in range(arguments.repeats)]
            rates = [problem.measure_rate(winner, FRESH_SEEDS) for winner in winners]
            standard_error = statistics.stdev(rates) / len(rates) ** 0.5
            print(
                f"  {label:<14}{budget:>6} runs  {statistics.fmean(rates):.1%} ± {standard_error:.1%}"
                f"  worst {min(rates):.1%}  {time.process_time() - started:.0f} CPU s",
                flush=True,
            )


if __name__ == "__main__":
    main()
