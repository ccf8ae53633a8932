"""The values that statistics need from every finished run, as one array per column."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rasidnet.analysis.variant_results import COST_METRICS
from rasidnet.goal import is_goal_reached
from rasidnet.results.histories import HistoryBatch
from rasidnet.store import run_arrays
from rasidnet.store.database import Database
from rasidnet.store.records import Job, Variant

# Columns of `results` that only some jobs fill, each with the value of a run that diverged.
OPTIONAL_METRICS = {
    "validation_log_loss": np.inf,
    "test_log_loss": np.inf,
    "test_auc": 0.5,
    "test_accuracy": 0.0,
    "test_balanced_accuracy": 0.0,
    "baseline_log_loss": np.inf,
    "baseline_accuracy": 0.0,
    "baseline_balanced_accuracy": 0.0,
}
_NUMERIC_COLUMNS = (
    "train_arv",
    "validation_arv",
    "test_arv",
    "test_mse",
    *OPTIONAL_METRICS,
    "parameters",
    *COST_METRICS,
)
# `goal_COST` is the cost at the first history point that reaches the job's goal, or NaN if none does.
COLUMN_DTYPES = (
    {"seed": "<i8", "is_goal_outcome": "?"}
    | dict.fromkeys(_NUMERIC_COLUMNS, "<f8")
    | {f"goal_{name}": "<f8" for name in COST_METRICS}
)


class RunColumns(NamedTuple):
    """Finished runs of one variant, in seed order."""

    arrays: dict[str, NDArray[Any]]  # by the keys of COLUMN_DTYPES; NULL is NaN
    outcome_counts: Counter[str]
    architecture_counts: Counter[str]


def concatenate_columns(parts: Sequence[RunColumns]) -> RunColumns:
    """Join `parts` into newly allocated arrays."""
    outcome_counts, architecture_counts = Counter[str](), Counter[str]()
    for part in parts:
        outcome_counts.update(part.outcome_counts)
        architecture_counts.update(part.architecture_counts)
    arrays, run_count = {}, sum(len(part.arrays["seed"]) for part in parts)
    for name, dtype in COLUMN_DTYPES.items():
        if name in OPTIONAL_METRICS and all(np.isnan(part.arrays[name]).all() for part in parts):
            arrays[name] = np.broadcast_to(np.nan, run_count)  # read-only, and takes no memory
        else:
            arrays[name] = np.concatenate([np.empty(0, dtype), *(part.arrays[name] for part in parts)])
    return RunColumns(arrays, outcome_counts, architecture_counts)


def _convert_page(page: dict[str, list[Any]], goal: float | None) -> RunColumns:
    arrays = {name: np.array(page[name], COLUMN_DTYPES[name]) for name in ("seed", *_NUMERIC_COLUMNS)}
    arrays["is_goal_outcome"] = np.array([outcome == "goal" for outcome in page["outcome"]], bool)
    arrays |= {f"goal_{name}": np.full(len(page["seed"]), np.nan) for name in COST_METRICS}
    if goal is not None:
        batch = HistoryBatch.from_bytes(page["seed"], page["history"])
        point_indices = batch.find_first_indices(is_goal_reached(batch.points["arv"], goal))
        reached = point_indices < len(batch.points)
        for name in COST_METRICS:
            arrays[f"goal_{name}"][reached] = batch.points[name][point_indices[reached]]
    return RunColumns(arrays, Counter(page["outcome"]), Counter(page["architecture"]))


def read_run_columns(
    db: Database, job: Job, variants: Sequence[Variant], seeds: range
) -> dict[int, list[RunColumns]]:
    """Return the pages of finished runs among `seeds`, by variant ID."""
    names = ["seed", "outcome", "architecture", *_NUMERIC_COLUMNS, *["history"] * (job.goal is not None)]
    pages = defaultdict(list)
    for variant_id, page in run_arrays.iter_result_pages(db, variants, seeds, names):
        pages[variant_id].append(_convert_page(dict(zip(names, page, strict=True)), job.goal))
    return pages
