"""Law recovery with default settings, one run each, beside Operon and a Gaussian process.

Run: python -m benchmarks.laws arithmetic [--seeds 100]
     python -m benchmarks.laws equations FILE [--noise 0.01] [--seed 0] [--peer]
     python -m benchmarks.laws borehole [--seeds 3]
     python -m benchmarks.laws tables DIRECTORY [--seeds 3] [--tables NAME ...]

FILE has the columns name, formula and ranges, as benchmarks/data/physics_formulas.csv does.
"""

import argparse
import csv
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import sympy

import rasidnet
from benchmarks import trials
from rasidnet.inference.evaluator import Evaluator
from rasidnet.inference.graph import build_graph
from rasidnet.inference.streaming import build_input_matrix
from rasidnet.problems.catalogue import BUILTINS, generate

ROW_COUNT, TEST_ROW_COUNT, TRAIN_FRACTION = 1000, 5000, 0.6
OPERON_EVALUATIONS = 80_000
FIRST_ARITHMETIC_SEED = 1000  # the search was tuned on seeds below 100
BOREHOLE_RANGES = {
    "rw": (0.05, 0.15),
    "r": (100, 50_000),
    "Tu": (63_070, 115_600),
    "Hu": (990, 1110),
    "Tl": (63.1, 116),
    "Hl": (700, 820),
    "L": (1120, 1680),
    "Kw": (9855, 12_045),
}


def fit_hybrid(x, y, seed):
    """Return a prediction function and the CPU seconds, without compilation."""
    result = rasidnet.train(x, y, seed=seed)
    return lambda rows: result.model.predict(rows, warn=False), result.run.cpu_seconds


def fit_operon(x, y, seed):
    """Operon with coefficient optimisation and the same functions, on a budget of a few seconds."""
    from pyoperon.sklearn import SymbolicRegressor

    regressor = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,exp,log,sqrt,square,sin,cos,tanh,constant,variable",
        optimizer_iterations=5,
        epsilon=1e-12,
        max_evaluations=OPERON_EVALUATIONS,
        random_state=seed,
    )
    started = time.process_time()
    regressor.fit(np.asfortranarray(x), y)
    return lambda rows: regressor.predict(np.asfortranarray(rows)), time.process_time() - started


def fit_gaussian_process(x, y, seed):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    kernel = kernels.ConstantKernel() * kernels.RBF(np.full(x.shape[1], 3.0)) + kernels.WhiteKernel(
        1e-6, (1e-10, 1)
    )
    pipeline = make_pipeline(
        StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True, random_state=seed)
    )
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        pipeline.fit(x, y)
    return pipeline.predict, time.process_time() - started


def compute_mse(predict, x, y):
    return float(np.nan_to_num(np.mean(np.square(predict(x) - y)), nan=np.inf))


def run_arithmetic(args):
    print("problem, successes, median CPU seconds, median parameters")
    for name, problem in BUILTINS.items():
        if not name.startswith("arithmetic-"):
            continue
        results = []
        for seed in range(FIRST_ARITHMETIC_SEED, FIRST_ARITHMETIC_SEED + args.seeds):
            if args.peer:
                train, test = (
                    (np.column_stack([column.values for column in table.inputs]), table.targets[0].values)
                    for table in generate(name, 0.0, f"0:{seed}")
                )
                predict, seconds = fit_operon(*train, seed)
                results.append((compute_mse(predict, *test), seconds, np.nan))
            else:
                run = rasidnet.train(name, seed=seed).run
                results.append(
                    (np.inf if run.test_mse is None else run.test_mse, run.cpu_seconds, run.parameters)
                )
        errors, seconds, sizes = np.array(results).T
        successes = np.count_nonzero(errors <= problem.test_goal_mse)
        print(
            f"{name}, {successes}/{args.seeds}, {np.median(seconds):.2f}, {np.median(sizes):.0f}", flush=True
        )


def parse_equation(row):
    """Return the function of (rows, inputs), and the inputs' lower and upper limits."""
    ranges = dict(item.split("=") for item in row["ranges"].split())
    symbols = {name: sympy.Symbol(name) for name in ranges}
    expression = sympy.sympify(row["formula"], symbols | {"arcsin": sympy.asin})
    function = sympy.lambdify(list(symbols.values()), expression)
    low, high = np.array([limits.split(":") for limits in ranges.values()], float).T
    return lambda x: function(*x.T), low, high


def run_equations(args):
    print("name, ARV on the whole range, ARV inside the training range, CPU seconds")
    results = []
    for index, row in enumerate(csv.DictReader(args.path.read_text().splitlines())):
        function, low, high = parse_equation(row)
        rng, train_high = np.random.default_rng([args.seed, index]), low + TRAIN_FRACTION * (high - low)
        x = rng.uniform(low, train_high, (ROW_COUNT, len(low)))
        y = function(x)
        y = y + args.noise * np.sqrt(np.mean(y * y)) * rng.standard_normal(len(y))
        predict, seconds = (fit_operon if args.peer else fit_hybrid)(x, y, args.seed)
        tests = [rng.uniform(low, limit, (TEST_ROW_COUNT, len(low))) for limit in (high, train_high)]
        whole, inside = (compute_mse(predict, test, function(test)) / function(test).var() for test in tests)
        print(f"{row['name']}, {whole:.1e}, {inside:.1e}, {seconds:.2f}", flush=True)
        results.append((whole, inside, seconds))
    whole, inside, seconds = np.array(results).T
    print(
        f"Of {len(results)}: ARV <= 1e-8 on {np.count_nonzero(whole <= 1e-8)}, <= 1e-3 on "
        f"{np.count_nonzero(whole <= 1e-3)}; R² > 0.999 inside on {np.count_nonzero(inside < 1e-3)}; "
        f"CPU seconds: median {np.median(seconds):.2f}, maximum {seconds.max():.1f}"
    )


def compute_borehole(x):
    rw, r, tu, hu, tl, hl, length, kw = x.T
    logarithm = np.log(r / rw)
    return (
        2 * np.pi * tu * (hu - hl) / (logarithm * (1 + 2 * length * tu / (logarithm * rw**2 * kw) + tu / tl))
    )


def run_borehole(args):
    """Each input in turn is put 20% of its range above its upper limit."""
    print(
        "seed, learner, CPU seconds, RMSE inside, " + ", ".join(f"beyond {name}" for name in BOREHOLE_RANGES)
    )
    low, high = np.array(list(BOREHOLE_RANGES.values()), float).T
    for seed in range(args.seeds):
        rng = np.random.default_rng(seed)
        x, inside = (rng.uniform(low, high, (count, len(low))) for count in (200, TEST_ROW_COUNT))
        tests = [inside, *(np.where(mask, high + 0.2 * (high - low), inside) for mask in np.eye(len(low)))]
        for fit in fit_hybrid, fit_gaussian_process:
            predict, seconds = fit(x, compute_borehole(x), seed)
            errors = ", ".join(
                f"{compute_mse(predict, test, compute_borehole(test)) ** 0.5:.3g}" for test in tests
            )
            print(f"{seed}, {fit.__name__.removeprefix('fit_')}, {seconds:.1f}, {errors}", flush=True)


def run_tables(args):
    """Compare with clipping on real tables. `stress` holds out each input's two most extreme rows."""
    print("table, split, laws returned, test RMSE: with trends, clipped")
    for name in args.tables:
        table = trials.read_table(args.path, name)
        values = np.array([column.values for column in table.inputs])
        is_extreme = np.zeros(len(table), bool)
        is_extreme[np.argsort(np.nan_to_num(values))[:, [0, 1, -2, -1]]] = True
        for split in "random", "stress":
            errors, law_count = [], 0
            for seed in range(args.seeds):
                is_test = np.random.default_rng(seed).random(len(table)) < 0.2
                is_test |= is_extreme & (split == "stress")
                train, test = (table.take(np.flatnonzero(mask)) for mask in (~is_test, is_test))
                result = rasidnet.train(train, test_fraction=0, seed=seed)
                law_count += result.network.is_law
                graphs = [build_graph([m]) for m in (result.member, replace(result.member, trends=None))]
                predictions = [Evaluator(g)(build_input_matrix(g, test.inputs))[0][:, 0] for g in graphs]
                errors.append(np.sqrt(np.mean(np.square(predictions - test.targets[0].values), axis=1)))
            with_trends, clipped = np.mean(errors, axis=0)
            print(f"{name}, {split}, {law_count}, {with_trends:.4g}, {clipped:.4g}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    benchmarks = {
        "arithmetic": run_arithmetic,
        "equations": run_equations,
        "borehole": run_borehole,
        "tables": run_tables,
    }
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument(
        "path", type=Path, nargs="?", default=Path(__file__).parent / "data/physics_formulas.csv"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=trials.TABLES, default=trials.TABLES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--noise", type=float, default=0.0, help="its SD, as a fraction of the target's RMS")
    parser.add_argument("--peer", action="store_true", help="run Operon instead")
    args = parser.parse_args()
    with np.errstate(all="ignore"):
        benchmarks[args.benchmark](args)


if __name__ == "__main__":
    main()
