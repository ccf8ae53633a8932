"""What each part of `hybrid` contributes, on problems that its constants were not tuned on.

Each row disables one part. It gives the geometric mean, over the problems and seeds, of the test loss, the
CPU time and the size relative to the defaults, and the problem whose loss rises most. Laws are not sought.

Run: python -m benchmarks.hybrid_ablations
"""

import argparse
import math
from dataclasses import replace
from unittest import mock

import numpy as np
from sklearn import datasets

from benchmarks.hybrid_tables import create_hybrid, measure_learner
from benchmarks.table_data import FIRST_SEED, Dataset
from benchmarks.trials import print_header, print_row
from rasidnet.engine.hybrid import config, trainer


def make_problems() -> list[Dataset]:
    rng = np.random.default_rng(0)
    x, wide_x = rng.normal(size=(500, 6)), rng.normal(size=(200, 60))
    noise = rng.normal(size=500)
    regression = {
        "diabetes": datasets.load_diabetes(return_X_y=True),
        "Friedman 3": datasets.make_friedman3(400, noise=0.03, random_state=0),
        "product": (x, x[:, 0] * x[:, 1] * x[:, 2] + 0.2 * noise),
        "steps": (x, np.floor(2 * x[:, 0]) % 3 + (x[:, 1] > 0.5) * x[:, 2] + 0.2 * noise),
        "idle inputs": (wide_x, np.abs(wide_x[:, 0]) + np.cos(2 * wide_x[:, 1]) + 0.1 * noise[:200]),
        "wide linear": (wide_x, wide_x @ rng.normal(size=60) + 3 * noise[:200]),
    }
    classification = {
        "spheres": datasets.make_gaussian_quantiles(n_samples=400, n_features=5, random_state=0),
        "moons": datasets.make_moons(500, noise=0.3, random_state=0),
        "clusters": datasets.make_classification(600, 16, n_informative=10, n_classes=3, random_state=0),
    }
    return [
        Dataset(name, *data, name in classification) for name, data in (regression | classification).items()
    ]


def disable_stage(name: str) -> dict:
    """A stage that aims at a goal does nothing here, and keeps the other stages' streams unchanged."""
    stages = [replace(s, model=config.Model.GOAL_SEARCH) if s.name == name else s for s in config.STAGES]
    return {"stages": stages}


def change_config(**changes) -> dict:
    return {"constants": replace(config.CONFIG, **changes)}


ABLATIONS = {
    **{
        f"no {name} stage": disable_stage(name)
        for name in ("sparse", "dense", "rules", "formula", "linear_rules")
    },
    "dense=false": {"settings": {"dense": False}},
    "members=1": {"settings": {"members": 1}},
    **{f"{key}=false": {"settings": {key: False}} for key in ("connections", "deep", "prune", "decay")},
    "no price on inputs, no screening": change_config(free_input_count=math.inf),
    "no price on size": change_config(size_price=0.0),
    "no price on concentration": change_config(concentration_prices=(0.0, 0.0)),
    "no price on calibration": change_config(calibration_price=0.0),
    "no credit for averaging": change_config(variance_fraction=0.0),
    "no continued refits": change_config(continue_ratio=0.0),
    "no extra trees": change_config(final_tree_factor=1),
}


def measure_variant(
    problems, seeds, settings=None, stages=config.STAGES, constants=config.CONFIG
) -> np.ndarray:
    """Return the logarithms of the loss, the CPU time and the size, of shape (problems, seeds, 3)."""

    def create_learner(is_classification, seed):
        return create_hybrid(is_classification, seed).set_params(settings={"laws": False} | (settings or {}))

    with mock.patch.object(trainer, "STAGES", stages), mock.patch.object(config, "CONFIG", constants):
        results = [[measure_learner(create_learner, problem, seed) for seed in seeds] for problem in problems]
    return np.log(
        [[(result["loss"], result["seconds"], result["parameters"]) for result in row] for row in results]
    )


def run_benchmark() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    problems, seeds = make_problems(), range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    measure_variant(problems, [0])  # loads the kernels
    default = measure_variant(problems, seeds)
    print_header("ablation", "loss", "CPU", "parameters", "worst problem", "its loss")
    for name, changes in ABLATIONS.items():
        differences = (measure_variant(problems, seeds, **changes) - default).mean(axis=1)
        worst = differences[:, 0].argmax()
        print_row(
            name, *np.exp(differences.mean(axis=0)), problems[worst].name, np.exp(differences[worst, 0])
        )


if __name__ == "__main__":
    run_benchmark()
