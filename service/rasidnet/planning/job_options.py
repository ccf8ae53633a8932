"""The keyword arguments that `Client` and `train` accept, as types.

A new job option takes one line here, one in `JobSpec`, which validates it, and one in the CLI's
`options.py`; tests/test_client.py checks that the three agree. An option that is None counts as not given.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

type Columns = str | int | Sequence[str | int]  # names, or 1-based numbers
type Ranges = Mapping[str, Sequence[float]] | str | Sequence[str]  # {NAME: (LOW, HIGH)}, or NAME=LOW:HIGH


class FileOptions(TypedDict, total=False):
    """How a table's file is read."""

    sheet: str | None
    decimal: Literal[".", ","] | None
    separator: str | None  # one character, "tab" or "space"
    header_row: int | Literal["none"] | None
    missing: str | float | Sequence[str | float] | None


class TableOptions(FileOptions, total=False):
    """Which columns of a table are used, and how its rows are split. docs/data.md describes each."""

    target: Columns | None
    input: Columns | None
    ignore: Columns | None
    category: Columns | None
    group: str | int | None
    weight: str | int | None
    task: Literal["regression", "classification"] | None
    lags: int | None
    test: Any  # a path, or a table in memory
    test_sheet: str | None
    folds: int | None
    test_fraction: float | None
    validation_fraction: float | None
    split_seed: int | None


class RunOptions(TableOptions, total=False):
    """What defines a run apart from its seed. docs/jobs.md describes each."""

    formula: str | None
    range: Ranges | None
    test_range: Ranges | None
    rows: int | None
    method: str | Sequence[str] | None
    variant: str | Sequence[str] | None  # METHOD,KEY=VALUE,…
    label: Mapping[str, str] | None  # by variant: the text that replaces its name
    settings: Mapping[str, Any] | None  # KEY or METHOD.KEY: one value, or several for a grid
    goal: float | Literal["none"] | None
    goal_rmse: float | None
    max_parameters: int | None
    noise: float | None
    resplit: bool | None
    name: str | None
    spec: str | os.PathLike[str] | None  # a TOML file of options, which the others override


class JobOptions(RunOptions, total=False):
    """All options of a job. docs/jobs.md describes each."""

    seeds: int | None
    first_seed: int | None
    until_width: float | None
    suite: str | None


class CriterionOptions(TypedDict, total=False):
    """What counts as a success when stored runs are evaluated. docs/statistics.md describes each."""

    goal: float | None
    test_goal: float | None
    max_parameters: int | None


class ModelOptions(TypedDict, total=False):
    """Which runs of a job make a model. docs/models.md describes each."""

    variant: str | None
    ensemble: int | None
    max_parameters: int | None
