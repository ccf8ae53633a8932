"""Measured results beside those that the 2003 paper publishes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rasidnet.analysis import bootstrap
from rasidnet.analysis.binomial import Interval, compute_wilson_interval
from rasidnet.analysis.bootstrap import Estimate
from rasidnet.experiments.published_results import PAPER_SHAPE_PARAMETERS, PaperExperiment
from rasidnet.reporting.phrases import format_estimate
from rasidnet.reporting.table_renderers import Block, Renderable, TextTable
from rasidnet.store.records import Run, RunState
from rasidnet.text_formatting import MISSING, format_number, format_percent, format_percent_interval

TITLES = {1: "Table 1: parity", 2: "Table 2: function approximation (gabor)"}
NOTES = {
    1: "CNN is one multiplication unit trained by RasID, and MLP the method mlp, for the paper's epochs.",
    2: "A CNN's hidden units follow eq. 5 as printed, unless its label gives another value of the setting "
    "layers: tanh-product applies tanh to each product, and tanh:product has a first layer of tanh summation "
    "units. The paper counts one parameter fewer per multiplication unit. A grown CNN stops at the paper's "
    "MSE on the training grid, so its test MSE falls on either side. One that is kept small has at most the "
    f"{PAPER_SHAPE_PARAMETERS} parameters of 2:6:2:1. Scaled steps are not in the paper.",
}


@dataclass(frozen=True, kw_only=True)
class ReproductionRow:
    """One entry of a table. What follows `finished` is None unless every run is done."""

    table: int
    label: str
    job: str
    published_architecture: str
    published_mse: float
    published_weights: int | None
    runs: int
    finished: int
    successes: int | None = None  # runs whose test MSE is at or below the published one
    success_rate: float | None = None
    interval: Interval | None = None
    training_successes: int | None = None  # runs whose training MSE is at or below the published one
    compact_successes: int | None = None  # of those, the ones within the published number of weights
    test_mse: Estimate | None = None  # the median
    best_test_mse: float | None = None
    architecture: str | None = None  # the most frequent
    # Medians:
    parameters: float | None = None
    parameters_as_published: float | None = None
    iterations: float | None = None


def summarise_entry(entry: PaperExperiment, job: str, runs: Sequence[Run]) -> ReproductionRow:
    done = [run for run in runs if run.state == RunState.DONE]
    row = ReproductionRow(
        table=entry.table,
        label=entry.label,
        job=job,
        published_architecture=entry.architecture,
        published_mse=entry.mse,
        published_weights=entry.weights,
        runs=len(runs),
        finished=len(done),
    )
    if len(done) < len(runs):
        return row

    def get_column(name: str) -> np.ndarray:
        return np.array([getattr(run, name) for run in done], float)

    errors = np.nan_to_num(get_column("test_mse"), nan=np.inf, posinf=np.inf)  # a run that diverged has none
    medians = bootstrap.resample_medians(errors) if len(done) >= bootstrap.MIN_SEEDS else None
    successes = int((errors <= entry.mse).sum())
    is_fitted = get_column("train_mse") <= entry.mse
    weight_counts = get_column("parameters") - get_column("product_units")
    return replace(
        row,
        successes=successes,
        training_successes=int(is_fitted.sum()),
        compact_successes=entry.weights and int((is_fitted & (weight_counts <= entry.weights)).sum()),
        success_rate=successes / len(done),
        interval=compute_wilson_interval(successes, len(done)),
        test_mse=Estimate(
            float(np.median(errors)),
            None if medians is None else bootstrap.compute_percentile_interval(medians, medians),
        ),
        best_test_mse=float(errors.min()),
        architecture=Counter(run.architecture for run in done).most_common(1)[0][0],
        parameters=float(np.median(get_column("parameters"))),
        parameters_as_published=float(np.median(weight_counts)),
        iterations=float(np.median(get_column("iterations"))),
    )


def _build_error_table(rows: Sequence[ReproductionRow]) -> TextTable:
    def format_success_cells(row: ReproductionRow) -> list[str]:
        if row.success_rate is None or row.interval is None:
            return [f"only {row.finished:,} of {row.runs:,} done", MISSING]
        return [
            f"{row.successes:,}/{row.runs:,}",
            f"{format_percent(row.success_rate)} ({format_percent_interval(row.interval)})",
        ]

    return TextTable(
        ["network", "paper's MSE", "median test MSE", "best", "reach the paper's", "rate"],
        [
            [
                row.label,
                format_number(row.published_mse),
                format_estimate(row.test_mse),
                format_number(row.best_test_mse),
                *format_success_cells(row),
            ]
            for row in rows
        ],
    )


def _build_training_table(rows: Sequence[ReproductionRow]) -> TextTable:
    def format_fraction(count: int | None, row: ReproductionRow) -> str:
        return MISSING if count is None else f"{count:,}/{row.runs:,}"

    return TextTable(
        ["network", "reach it in training", "and within the paper's weights"],
        [
            [
                row.label,
                format_fraction(row.training_successes, row),
                format_fraction(row.compact_successes, row),
            ]
            for row in rows
        ],
    )


def _build_size_table(rows: Sequence[ReproductionRow]) -> TextTable:
    return TextTable(
        [
            "network",
            "job",
            "paper's shape",
            "usual shape",
            "paper's weights",
            "as counted",
            "all",
            "iterations",
        ],
        [
            [
                row.label,
                row.job,
                row.published_architecture,
                row.architecture or MISSING,
                *map(
                    format_number,
                    (row.published_weights, row.parameters_as_published, row.parameters, row.iterations),
                ),
            ]
            for row in rows
        ],
        label_column_count=4,
    )


@dataclass(frozen=True, kw_only=True)
class Reproduction(Renderable):
    entries: list[ReproductionRow]

    @property
    def complete(self) -> bool:
        return all(row.finished == row.runs for row in self.entries)

    def build_blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for table, title in TITLES.items():
            if rows := [row for row in self.entries if row.table == table]:
                blocks += [f"{title}. {NOTES[table]}", _build_error_table(rows)]
                blocks += [_build_training_table(rows)] if table == 2 else []
                blocks.append(_build_size_table(rows))
        return [
            *blocks,
            f"Intervals are 95%; a median has one from {bootstrap.MIN_SEEDS} seeds up. Sizes and iterations "
            'are medians: "as counted" follows the paper, and "all" counts every trained number.',
        ]

    def get_csv_records(self) -> Sequence[ReproductionRow]:
        return self.entries
