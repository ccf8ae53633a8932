"""Helpers of the `hybrid` benchmarks: problems as the engine gets them, and one timed run on them."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rasidnet.engine import outputs
from rasidnet.engine.elementary import variance
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.methods import hybrid
from rasidnet.engine.training import Training
from rasidnet.execution.preprocessing import PreprocessedData, preprocess_split
from rasidnet.problems.catalogue import BUILTINS, generate
from rasidnet.tabular.readers.sources import open_table
from rasidnet.tabular.readers.table_loader import ColumnSelection, load_table
from rasidnet.tabular.splits import split_table
from rasidnet.tabular.table import Table

FIRST_SEED = 20_000  # the defaults were tuned on seeds and splits below this
TEST, VALIDATION = 0.2, 0.15  # a job's default fractions

TABLES = {  # file, target, ignored columns
    "auto-mpg": ("auto-mpg.csv", "mpg", ()),
    "concrete": ("concrete.csv", "strength", ()),
    "ENB2012-Y1": ("ENB2012_data.csv", "Y1", ("Y2",)),
    "ENB2012-Y2": ("ENB2012_data.csv", "Y2", ("Y1",)),
    "airfoil": ("airfoil_self_noise.dat", "Pressure", ()),
    "abalone": ("abalone.csv", "9", ()),
    "Folds5x2": ("Folds5x2_pp.csv", "energy", ()),
}
HWANG = [name for name in BUILTINS if name.startswith("hwang")]


class Trial(NamedTuple):
    test_arv: float
    parameters: int
    seconds: float
    reached: bool = False  # the training goal
    hidden: int = 0


def read_table(directory: Path, name: str) -> Table:
    file, target, ignore = TABLES[name]
    with open_table(str(directory / file)) as cells:
        return load_table(cells, ColumnSelection(targets=(target,), ignore=ignore)).table


def table_split(table: Table, split_seed: int) -> PreprocessedData:
    return preprocess_split(split_table(table, None, TEST, VALIDATION, str(split_seed)), "linear", None, None)


def make_no_goal_problem(name: str, noise: float, split_seed: int) -> PreprocessedData:
    return preprocess_split(
        split_table(*generate(name, noise, str(split_seed)), 0.0, VALIDATION, str(split_seed)),
        "linear",
        None,
        None,
    )


def make_goal_problem(
    name: str, goal: float | None = None, max_parameters: int | None = None
) -> PreprocessedData:
    """A built-in problem, with its own goal unless one is given."""
    train, test = generate(name, 0.0, "0")
    goal = goal or BUILTINS[name].goal_arv or BUILTINS[name].goal_mse / variance(train.targets[0].values)
    return preprocess_split(split_table(train, test, 0.0, 0.0, "0"), "linear", goal, max_parameters)


def to_arrays(*parts: TiledData | None) -> tuple[np.ndarray, np.ndarray]:
    """The same scaled rows for a peer: x (rows, inputs) and the one target."""
    x, y = (
        np.vstack([np.hstack(getattr(rows, side)).T[: rows.row_count] for rows in parts if rows])
        for side in "xy"
    )
    return x, y[:, 0]


@np.errstate(all="ignore")
def run_hybrid(problem: PreprocessedData, seed: int, settings: hybrid.HybridSettings) -> Trial:
    """Timed like a job's `cpu_seconds`: from the seed to the test error."""
    started = time.process_time()
    training = Training(problem.task, seed)
    result = training.build_result(*hybrid.train(training, settings))
    network = result.network
    scorer = problem.test_scorer
    test_arv = outputs.compute_arv(network, scorer.unscaled_rows if network.is_law else scorer.rows)
    seconds = time.process_time() - started
    return Trial(test_arv, network.parameters, seconds, result.outcome == "goal", network.hidden)


def warm_up() -> None:
    """Compile or load the kernels, before timing starts."""
    for problem in make_goal_problem("gabor"), make_no_goal_problem("hwang-radial", 0.25, 0):
        run_hybrid(problem, 0, hybrid.HybridSettings())


def compute_medians(trials: Sequence[Trial]) -> Trial:
    return Trial(*map(statistics.median, zip(*trials, strict=True)))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))
