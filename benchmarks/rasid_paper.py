"""How often `rasid` reaches the errors of the 2003 paper, and at what cost.

A parity run succeeds if a network of one multiplication unit reaches Table 1's MSE within its epochs. A gabor
run succeeds at a training MSE of 2.78e-4. Sizes and iterations are the successes' medians. CPU per success is
the CPU time of all runs, failures included, divided by the number of successes.
Run: python -m benchmarks.rasid_paper [CASE ...] [--seeds N] [--baseline PYTHON]

With --baseline, only `grown` runs, in turns with another installation such as version 0.1.0.
"""

import argparse
import json
import subprocess

import numpy as np
from scipy import stats

import rasidnet

FIRST_SEED = 30_000  # the defaults were tuned on seeds below 1,000
PAPER_WEIGHT_COUNT = 35  # the paper counts one parameter fewer per multiplication unit
ACCEPTED_EVENTS, REJECTED_EVENTS = (1, 2), (3, 4)
FIXED = {"architecture": "2:6:2:1", "iterations": 200_000}
CASES = {
    "parity-5": ("parity-5", {"iterations": 1000}),
    "parity-6": ("parity-6", {"iterations": 1000}),
    "parity-7": ("parity-7", {"iterations": 2000}),
    "parity-7-step": ("parity-7", {"iterations": 2000, "direction": "step"}),
    "parity-7-unscaled": ("parity-7", {"iterations": 2000, "input_scaling": "none"}),
    "fixed": ("gabor", FIXED),
    "fixed-tanh-product": ("gabor", FIXED | {"layers": "tanh-product"}),
    "fixed-tanh": ("gabor", FIXED | {"layers": "tanh:product"}),
    "fixed-tanh-step": ("gabor", FIXED | {"layers": "tanh:product", "direction": "step"}),
    "fixed-tanh-unscaled": ("gabor", FIXED | {"layers": "tanh:product", "input_scaling": "none"}),
    "grown": ("gabor", {}),
    "grown-tanh-product": ("gabor", {"layers": "tanh-product"}),
    "grown-tanh": ("gabor", {"layers": "tanh:product"}),
    "grown-sensitivity": ("gabor", {"scaling": "sensitivity"}),
}
HEADER = (
    *("case", "successes", "95% interval", "within 35 weights", "parameters", "iterations"),
    *("units accepted", "CPU s per success"),
)
BASELINE_SCRIPT = """
import json, sys, rasidnet
rasidnet.train("gabor", method="rasid", settings={"iterations": 20_000})  # compiles the kernels
for seed in sys.stdin:
    run = rasidnet.train("gabor", seed=int(seed), method="rasid").run
    print(json.dumps([run.outcome == "goal", run.parameters, run.cpu_seconds]), flush=True)
"""


def compare_with_baseline(executable, seeds):
    results = {"this version": [], "baseline": []}
    command = [executable, "-I", "-c", BASELINE_SCRIPT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for seed in seeds:
            print(seed, file=process.stdin, flush=True)
            results["baseline"].append(json.loads(process.stdout.readline()))
            run = rasidnet.train("gabor", seed=seed, method="rasid").run
            results["this version"].append([run.outcome == "goal", run.parameters, run.cpu_seconds])
    for name, rows in results.items():
        is_success, parameters, seconds = np.array(rows).T
        count, median = is_success.sum(), np.median(parameters[is_success > 0])
        print(f"{name}: {count:.0f}/{len(rows)} successes, median {median:.0f} parameters", end=", ")
        print(f"{seconds.sum() / count:.2f} CPU s per success")


def measure_case(name, seeds):
    problem, settings = CASES[name]
    results = [rasidnet.train(problem, seed=seed, method="rasid", settings=settings) for seed in seeds]
    runs = [result.run for result in results]
    successes = [
        run for run in runs if run.outcome == "goal" and (problem == "gabor" or run.product_units == 1)
    ]
    events = np.concatenate([result.history["event"] for result in results])
    accepted, rejected = np.isin(events, ACCEPTED_EVENTS).sum(), np.isin(events, REJECTED_EVENTS).sum()
    low, high = stats.binomtest(len(successes), len(runs)).proportion_ci(method="wilson")
    return (
        name,
        f"{len(successes)}/{len(runs)}",
        f"{100 * low:.1f}–{high:.1%}",
        str(sum(run.parameters - run.product_units <= PAPER_WEIGHT_COUNT for run in successes)),
        f"{np.median([run.parameters for run in successes]):.0f}" if successes else "–",
        f"{np.median([run.iterations for run in successes]):,.0f}" if successes else "–",
        f"{accepted / (accepted + rejected):.0%}" if accepted + rejected else "–",
        f"{sum(run.cpu_seconds for run in runs) / len(successes):.2g}" if successes else "–",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES, metavar="CASE", help=f"{', '.join(CASES)} [all]")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument(
        "--baseline", metavar="PYTHON", help="compare `grown` with this interpreter's rasidnet"
    )
    arguments = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    if arguments.baseline:
        compare_with_baseline(arguments.baseline, seeds)
        return
    print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|")
    for name in arguments.cases or CASES:
        cells = measure_case(name, seeds)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
