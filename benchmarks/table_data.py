"""The public tables of the `hybrid` benchmarks as numeric arrays, and their seeded splits."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

FIRST_SEED = 20_000
# name: (file, target, ignored columns, arguments of `pandas.read_csv`)
UCI_TABLES = {
    "auto-mpg": ("auto-mpg.csv", "mpg", ["car name"], {"na_values": "?"}),
    "concrete": ("concrete.csv", "strength", [], {}),
    "heating": ("ENB2012_data.csv", "Y1", ["Y2"], {"sep": ";", "decimal": ","}),
    "cooling": ("ENB2012_data.csv", "Y2", ["Y1"], {"sep": ";", "decimal": ","}),
    "airfoil": ("airfoil_self_noise.dat", "Pressure", [], {"sep": "\t"}),
    "abalone": ("abalone.csv", 8, [], {"header": None}),
    "power-plant": ("Folds5x2_pp.csv", "energy", [], {}),
}


class Dataset(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray
    is_classification: bool


def _to_dataset(name: str, frame: pd.DataFrame, target: str | int, is_classification: bool) -> Dataset:
    y = frame.pop(target).to_numpy(float)
    y = np.unique(y, return_inverse=True)[1] if is_classification else y
    return Dataset(name, pd.get_dummies(frame).to_numpy(float), y, is_classification)


def load_datasets(directory: Path) -> Iterator[Dataset]:
    for path in sorted(directory.glob("pmlb/*/*.tsv.gz")):
        is_classification = path.parent.name == "classification"
        yield _to_dataset(path.name.split(".")[0], pd.read_csv(path, sep="\t"), "target", is_classification)
    for name, (file_name, target, ignored, arguments) in UCI_TABLES.items():
        frame = pd.read_csv(directory / file_name, **arguments).drop(columns=ignored).dropna()
        yield _to_dataset(name, frame, target, False)
    yield Dataset("digits", *load_digits(return_X_y=True), True)


def split_dataset(dataset: Dataset, seed: int, test_fraction: float = 0.2) -> list[np.ndarray]:
    """Return x_train, x_test, y_train and y_test. Classes are stratified."""
    strata = dataset.y if dataset.is_classification else None
    return train_test_split(dataset.x, dataset.y, test_size=test_fraction, random_state=seed, stratify=strata)
