"""`hybrid` against CatBoost, tuned linear models, an MLP and a Gaussian process, on public tables.

Every learner gets the same 80/20 splits and one core. The loss is the log loss for classes and the ARV for
numbers, averaged over the splits. Peers' results are appended to the cache file and reused. `--baseline`
names the Python interpreter of another version of rasidnet, which is then timed in turns with this one.

Run: python -m benchmarks.hybrid_tables DATA --cache FILE [--baseline PYTHON]
"""

import argparse
import contextlib
import gc
import json
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.table_data import FIRST_SEED, Dataset, load_datasets, split_dataset
from benchmarks.table_peers import PEERS
from rasidnet.sklearn import RasidClassifier, RasidRegressor

# The first splits that no tuning has seen. The slowest tables were tuned on fewer, and get only one split.
FIRST_UNTUNED_SEED, SLOW_TABLE_SEED = FIRST_SEED + 4, FIRST_SEED + 2
SLOW_TABLES = ("analcatdata_authorship", "dna", "mfeat_zernike", "movement_libras", "spambase", "197_cpu_act")
WARM_UP_TABLES = ("heart_statlog", "auto-mpg", "heating")  # together they load every kernel


def create_hybrid(is_classification: bool, seed: int):
    return (RasidClassifier if is_classification else RasidRegressor)(random_state=seed)


def measure_learner(create_learner, dataset: Dataset, seed: int) -> dict[str, float]:
    x, test_x, y, test_y = split_dataset(dataset, seed)
    gc.collect()  # so that no learner pays for the garbage of another
    start = time.process_time()
    model = create_learner(dataset.is_classification, seed).fit(x, y)
    result = {"seconds": time.process_time() - start}
    if hasattr(model, "runs_"):
        result["parameters"] = model.runs_[0].parameters
    if not dataset.is_classification:
        return result | {"loss": np.mean((model.predict(test_x) - test_y) ** 2) / test_y.var()}
    probabilities = model.predict_proba(test_x)
    loss = -np.log(np.clip(probabilities[np.arange(len(test_y)), test_y], 1e-15, 1.0)).mean()
    return result | {"loss": loss, "accuracy": np.mean(probabilities.argmax(axis=1) == test_y)}


class ResultCache:
    """One JSON object per line, identified by its table, seed and learner."""

    def __init__(self, path: Path) -> None:
        self._path = path
        records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        self.records = {(record["table"], record["seed"], record["learner"]): record for record in records}

    def get_result(self, name: str, create_learner, dataset: Dataset, seed: int) -> dict[str, float]:
        key = dataset.name, seed, name
        if key not in self.records:
            result = measure_learner(create_learner, dataset, seed)
            self.records[key] = {"table": dataset.name, "seed": seed, "learner": name} | result
            with self._path.open("a") as file:
                print(json.dumps(self.records[key]), file=file)
        return self.records[key]


def compute_mean(results: list[dict[str, float]], field: str) -> float:
    return statistics.fmean(result[field] for result in results)


class Baseline:
    """Another version of rasidnet, in a process that runs `serve_baseline`."""

    def __init__(self, process: subprocess.Popen) -> None:
        self._process = process

    def measure_hybrid(self, dataset: Dataset, seed: int) -> dict[str, float]:
        print(dataset.name, seed, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def serve_baseline(datasets: dict[str, Dataset]) -> None:
    for name, seed in map(str.split, sys.stdin):
        print(json.dumps(measure_learner(create_hybrid, datasets[name], int(seed))), flush=True)


def compare_on_dataset(
    dataset: Dataset, seeds: range, cache: ResultCache, baseline: Baseline | None
) -> dict[str, float]:
    """Print the table's row, and return `hybrid`'s ratios to the other learners."""
    own, previous = [], []
    for seed in seeds:
        own.append(measure_learner(create_hybrid, dataset, seed))
        previous += [baseline.measure_hybrid(dataset, seed)] if baseline else []
    peers = {name: [cache.get_result(name, PEERS[name], dataset, seed) for seed in seeds] for name in PEERS}
    losses = [compute_mean(learner, "loss") for learner in (own, *peers.values())]
    seconds = [compute_mean(learner, "seconds") for learner in (own, peers["CatBoost"])]
    ratios = {"loss / best peer": losses[0] / min(losses[1:]), "CPU / CatBoost": seconds[0] / seconds[1]}
    if baseline:
        for title, field in ("loss / baseline", "loss"), ("CPU / baseline", "seconds"):
            ratios[title] = compute_mean(own, field) / compute_mean(previous, field)
    cells = [dataset.name, len(seeds), *(f"{loss:.3g}" for loss in losses), f"{seconds[0]:.2f}"]
    cells += [f"{ratio:.2f}" for ratio in ratios.values()] + [f"{compute_mean(own, 'parameters'):,.0f}"]
    if dataset.is_classification:
        cells.append(f"{compute_mean(own, 'accuracy'):.1%}")
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return ratios


def compare_on_datasets(
    datasets: list[Dataset], split_count: int, cache: ResultCache, baseline: Baseline | None
) -> None:
    """Compare on tables of one kind, and print the summary."""
    print(
        f"\nTable, splits, loss of hybrid, {', '.join(PEERS)}, CPU s, the ratios below, parameters, accuracy"
    )
    seeds, one_seed = (
        range(FIRST_UNTUNED_SEED, FIRST_UNTUNED_SEED + split_count),
        range(SLOW_TABLE_SEED, SLOW_TABLE_SEED + 1),
    )
    rows = [
        compare_on_dataset(dataset, one_seed if dataset.name in SLOW_TABLES else seeds, cache, baseline)
        for dataset in datasets
    ]
    for title in rows[0]:
        values = [row[title] for row in rows]
        mean, median = statistics.geometric_mean(values), statistics.median(values)
        print(f"{title}: geometric mean {mean:.3f}, median {median:.3f}, maximum {max(values):.2f}")


def run_benchmark() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cache", type=Path, help="without it, this process serves as a baseline")
    parser.add_argument("--splits", type=int, default=2)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--baseline")
    args = parser.parse_args()
    threadpool_limits(1)
    warnings.simplefilter("ignore")
    datasets = {dataset.name: dataset for dataset in load_datasets(args.directory)}
    for name in WARM_UP_TABLES:
        measure_learner(create_hybrid, datasets[name], 0)
    if not args.cache:
        serve_baseline(datasets)
        return
    with contextlib.ExitStack() as stack:
        baseline = None
        if args.baseline:
            command = [args.baseline, "-m", __spec__.name, args.directory]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            baseline = Baseline(stack.enter_context(process))
        for is_classification in True, False:
            names = [
                name
                for name in args.tables or datasets
                if datasets[name].is_classification == is_classification
            ]
            if names:
                compare_on_datasets(
                    [datasets[name] for name in names], args.splits, ResultCache(args.cache), baseline
                )


if __name__ == "__main__":
    run_benchmark()
