"""Coverage and width of 90% prediction intervals, against split conformal intervals around CatBoost.

Both sides get the same splits of every regression table with 500 rows or more, and are scored on the same
test rows. rasidnet trains one run with default settings. CatBoost, with its defaults, trains on the training
rows; the half-width of its intervals is the conformal quantile of its errors on the validation rows.
Coverage and width are means over the splits. The exit status is 1 if a coverage is outside 87% to 94%, or if
the geometric mean of the width ratios exceeds 1.

Run: python -m benchmarks.prediction_intervals DATA_DIRECTORY
"""

import argparse
import json
import logging
import math
import statistics
import sys
from pathlib import Path

import numpy as np

import rasidnet
from rasidnet.inference.streaming import build_input_matrix
from rasidnet.planning.planner import plan_job

COVERAGE, MIN_COVERAGE, MAX_COVERAGE = 0.9, 0.87, 0.94
PMLB_TABLES = "547_no2 1028_SWD 1030_ERA 588_fri_c4_1000_100 529_pollen 503_wind 197_cpu_act"
TABLES = {
    "concrete": ("concrete.csv", {"target": "strength"}),
    "ENB2012-Y1": ("ENB2012_data.csv", {"target": "Y1", "ignore": "Y2"}),
    "ENB2012-Y2": ("ENB2012_data.csv", {"target": "Y2", "ignore": "Y1"}),
    "airfoil": ("airfoil_self_noise.dat", {"target": "Pressure"}),
    "abalone": ("abalone.csv", {"target": "9"}),
    "power plant": ("Folds5x2_pp.csv", {"target": "energy"}),
} | {name: (f"pmlb/regression/{name}.tsv.gz", {"target": "target"}) for name in PMLB_TABLES.split()}


def score_bounds(lower, upper, actual):
    """Return the coverage and the mean width."""
    return float(np.mean((lower <= actual) & (actual <= upper))), float(np.mean(upper - lower))


def measure_catboost(path, options):
    from catboost import CatBoostRegressor

    plan = plan_job(path, options)
    (x, y), (calibration_x, calibration_y), (test_x, test_y) = (
        (plan.encoding.encode(table.inputs, clip=False), table.targets[0].values)
        for table in (plan.split.train, plan.split.validation, plan.split.test)
    )
    peer = CatBoostRegressor(verbose=False, thread_count=1, allow_writing_files=False).fit(x, y)
    errors = np.sort(np.abs(peer.predict(calibration_x) - calibration_y))
    half_width, predicted = errors[math.ceil(COVERAGE * (len(errors) + 1)) - 1], peer.predict(test_x)
    return score_bounds(predicted - half_width, predicted + half_width, test_y)


def measure_rasidnet(path, options):
    result = rasidnet.train(path, seed=options["split_seed"], **options)
    test, model = result.get_split(result.run.seed).test, result.model
    outputs, _ = model.build_interval_evaluator(COVERAGE)(build_input_matrix(model.graph, test.inputs))
    return score_bounds(outputs[:, 1], outputs[:, 2], test.targets[0].values)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--splits", type=int, nargs="+", default=range(301, 321))
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps CatBoost's results between runs")
    args = parser.parse_args()
    logging.getLogger("rasidnet").addHandler(logging.NullHandler())
    cache = json.loads(args.cache.read_text()) if args.cache and args.cache.exists() else {}
    print(f"{'table':<22}{'coverage':>10}{'CatBoost':>10}{'width':>10}{'CatBoost':>10}{'ratio':>8}")
    coverages, ratios = [], []
    for name in args.tables:
        rows = []
        for split_seed in args.splits:
            path, key = args.directory / TABLES[name][0], f"{name}:{split_seed}"
            options = TABLES[name][1] | {"task": "regression", "split_seed": split_seed}
            cache[key] = cache.get(key) or measure_catboost(path, options)
            if args.cache:
                args.cache.write_text(json.dumps(cache))
            rows.append([*measure_rasidnet(path, options), *cache[key]])
        coverage, width, peer_coverage, peer_width = np.mean(rows, axis=0)
        coverages.append(coverage)
        ratios.append(width / peer_width)
        widths = f"{width:>10.4g}{peer_width:>10.4g}{ratios[-1]:>8.2f}"
        print(f"{name:<22}{coverage:>10.1%}{peer_coverage:>10.1%}{widths}", flush=True)
    ratio = statistics.geometric_mean(ratios)
    print(f"coverage {min(coverages):.1%} to {max(coverages):.1%}; geometric mean width ratio {ratio:.2f}")
    return int(ratio > 1 or min(coverages) < MIN_COVERAGE or max(coverages) > MAX_COVERAGE)


if __name__ == "__main__":
    sys.exit(main())
