"""`hybrid` on 90/10 splits of two UCI tables, and with gross outliers in the target.

The splits follow the recipe of Hernández-Lobato and Adams (2015). As outliers, 1% of the training targets
are moved by 10 to 100 standard deviations; the test rows stay clean.

Run: python -m benchmarks.hybrid_regression DATA
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import make_friedman1

from benchmarks.table_data import FIRST_SEED, Dataset, load_datasets, split_dataset
from benchmarks.trials import print_header, print_row
from rasidnet.sklearn import RasidRegressor

OUTLIER_TABLES = ("auto-mpg", "concrete", "abalone", "690_visualizing_galaxy")


def compute_rmse(x, test_x, y, test_y, seed: int, **settings) -> float:
    model = RasidRegressor(settings=settings, random_state=seed).fit(x, y)
    return float(np.sqrt(np.mean((model.predict(test_x) - test_y) ** 2)))


def measure_published_splits(dataset: Dataset, split_count: int) -> None:
    rng, row_count, errors = np.random.RandomState(1), len(dataset.y), []
    for seed in range(split_count):
        train, test = np.split(rng.choice(row_count, row_count, replace=False), [round(0.9 * row_count)])
        errors.append(
            compute_rmse(dataset.x[train], dataset.x[test], dataset.y[train], dataset.y[test], seed)
        )
    print_row(dataset.name, np.mean(errors), np.std(errors, ddof=1) / np.sqrt(split_count))


def measure_outlier_cost(dataset: Dataset, split_count: int) -> None:
    errors = []
    for seed in range(FIRST_SEED, FIRST_SEED + split_count):
        x, test_x, y, test_y = split_dataset(dataset, seed)
        rng, contaminated = np.random.default_rng(seed), y.copy()
        rows = rng.choice(len(y), round(0.01 * len(y)), replace=False)
        contaminated[rows] += y.std() * rng.uniform(10, 100, len(rows)) * rng.choice([-1, 1], len(rows))
        cases = [(targets, robust) for targets in (y, contaminated) for robust in (True, False)]
        errors.append([compute_rmse(x, test_x, t, test_y, seed, robust=robust) for t, robust in cases])
    clean, *others = np.mean(errors, axis=0)
    print_row(dataset.name, clean, *(error / clean for error in others))


def run_benchmark() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--outlier-splits", type=int, default=2)
    args = parser.parse_args()
    datasets = {dataset.name: dataset for dataset in load_datasets(args.directory)}
    print_header("table", "test RMSE", "standard error")
    for name in "concrete", "power-plant":
        measure_published_splits(datasets[name], args.splits)
    print("\nThe last three columns are ratios to the first.")
    print_header("table", "clean RMSE", "clean, robust=false", "outliers", "outliers, robust=false")
    friedman = Dataset("Friedman 1, noise 0.1", *make_friedman1(1000, 5, noise=0.1, random_state=0), False)
    for dataset in friedman, *(datasets[name] for name in OUTLIER_TABLES):
        measure_outlier_cost(dataset, args.outlier_splits)


if __name__ == "__main__":
    run_benchmark()
