"""The data of the figures of one run: its predictions, confusion matrix and surfaces."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.tiled_data import split_into_tiles
from rasidnet.engine.outputs import compute_activations
from rasidnet.inference.decoding import compute_probabilities
from rasidnet.inference.evaluator import Evaluator
from rasidnet.inference.extrapolation import encode_unscaled
from rasidnet.inference.graph import build_graph
from rasidnet.inference.streaming import build_input_matrix
from rasidnet.reporting.figures import FigureNotApplicableError
from rasidnet.reporting.phrases import METRIC_LABELS
from rasidnet.results.run_result import RunResult, load_run_results
from rasidnet.store import runs
from rasidnet.store.database import Database
from rasidnet.store.records import Job
from rasidnet.tabular.encoding import NumberInput
from rasidnet.tabular.table import Column, Table, recode_categories
from rasidnet.text_formatting import format_number

MAX_ROW_COUNT = 10_000
SURFACE_GRID_SIZE = 33  # points along each axis


class Surfaces(NamedTuple):
    """Arrays have shape (SURFACE_GRID_SIZE, SURFACE_GRID_SIZE), with NaN outside the rows' convex hull."""

    names: list[str]  # of the two inputs
    x: FloatArray
    y: FloatArray
    target: FloatArray
    fit: FloatArray
    residual: FloatArray
    units: FloatArray  # with a leading axis of hidden units


class RunView:
    """The input of a run's plot functions. `subject` is how captions refer to its network."""

    def __init__(self, result: RunResult, *, names_job: bool = False) -> None:
        self.result, self._names_job = result, names_job
        self.subject = "the best network" if result.is_selected_by_error else "the network"
        self.target_name = result.encoding.get_output_names()[0]

    def describe_run(self) -> str:
        """Return two sentences on which run this is, and its size and errors."""
        run = self.result.run
        metric = run.selection_metric
        job = f" in job {self.result.job.id}" if self._names_job else ""
        label, value = METRIC_LABELS[metric], format_number(getattr(run, metric))
        error = (
            f"the lowest {label}, {value}" if self.result.is_selected_by_error else f"a {label} of {value}"
        )
        test_error = "" if run.test_arv is None else f" and a test ARV of {format_number(run.test_arv)}"
        return (
            f"Seed {run.seed} of {run.variant}{job} has {error}. "
            f"It is {run.architecture}, with {run.parameters:,} parameters{test_error}."
        )

    @functools.cached_property
    def rows(self) -> dict[str, Table]:
        """At most MAX_ROW_COUNT evenly spaced rows of each part of the split."""
        split = self.result.get_split(self.result.run.seed)
        parts = {"training": split.train, "validation": split.validation, "test": split.test}
        return {
            name: part.take(np.arange(0, len(part), math.ceil(len(part) / MAX_ROW_COUNT)))
            for name, part in parts.items()
            if part
        }

    def _compute_hidden_activations(self, inputs: Sequence[Column]) -> FloatArray:
        """Return the activations, of shape (hidden units, rows)."""
        network, encoding = self.result.network, self.result.encoding
        x = encode_unscaled(encoding, inputs) if network.is_law else encoding.encode(inputs)
        values = compute_activations(network, split_into_tiles(x), network.inputs)[:, : len(x)]
        return np.where(np.isfinite(values), values, np.nan)[: network.hidden]

    def _predict_rows(self, inputs: Sequence[Column]) -> FloatArray:
        """Return the targets, or the classes' probabilities. Overflow gives NaN."""
        graph = build_graph([self.result.member])
        outputs, _ = Evaluator(graph)(build_input_matrix(graph, inputs))
        outputs = np.where(np.isfinite(outputs), outputs, np.nan)
        return compute_probabilities(outputs, graph.probability_link) if graph.classes else outputs

    def _predict_first_output(self, inputs: Sequence[Column]) -> FloatArray:
        return self._predict_rows(inputs)[:, -self.result.network.outputs]

    def compute_fit(self, rows: Table) -> tuple[FloatArray, FloatArray]:
        """Return the actual and the predicted values of the first target."""
        return self.result.encoding.list_target_values(rows.targets)[0], self._predict_first_output(
            rows.inputs
        )

    def compute_confusion_matrix(self, rows: Table, classes: tuple[str, ...]) -> IntArray:
        """Return counts of shape (actual, predicted), over the rows whose class is among `classes`."""
        actual = recode_categories(rows.targets[0], classes)
        predicted = self._predict_rows(rows.inputs).argmax(axis=1)
        cells = actual[actual >= 0].astype(np.int64) * len(classes) + predicted[actual >= 0]
        return np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1)

    @functools.cached_property
    def surfaces(self) -> Surfaces:
        """The target is interpolated linearly between rows; the network is evaluated at every grid point."""
        from matplotlib.tri import LinearTriInterpolator, Triangulation

        encoding = self.result.encoding
        inputs = [item for item in encoding.inputs if isinstance(item, NumberInput)]
        if len(inputs) != 2 or len(encoding.inputs) != 2:
            raise FigureNotApplicableError("Surfaces need exactly two numeric inputs. Use the figure `fit`.")
        names = [item.features[0] for item in inputs]
        # A built-in problem's test rows are a noise-free grid; a table needs all of its rows.
        parts = list(self.rows.values()) if self.result.job.dataset else [self.rows["test"]]
        part_columns = [{column.label: column.values for column in part.inputs} for part in parts]
        points = np.array([np.concatenate([columns[name] for columns in part_columns]) for name in names])
        actual, predicted = np.concatenate([self.compute_fit(part) for part in parts], axis=1)
        is_finite = np.isfinite(points).all(axis=0) & np.isfinite(predicted)
        origin = np.nanmin(points, axis=1, keepdims=True)
        extent = np.nanmax(points, axis=1, keepdims=True) - origin
        try:
            mesh = Triangulation(*((points[:, is_finite] - origin) / np.where(extent > 0, extent, 1)))
            triangle_finder = mesh.get_trifinder()
        except ValueError, RuntimeError:
            raise FigureNotApplicableError("The rows' inputs are collinear. Use the figure `fit`.") from None
        unit_grid = np.array(np.meshgrid(*[np.linspace(1e-9, 1 - 1e-9, SURFACE_GRID_SIZE)] * 2)).reshape(
            2, -1
        )
        x, y = origin + extent * unit_grid
        grid = [Column(item.name, values, lag=item.lag) for item, values in zip(inputs, (x, y), strict=True)]
        hidden, fit = self._compute_hidden_activations(grid), self._predict_first_output(grid)
        target, residual = (
            LinearTriInterpolator(mesh, values[is_finite], triangle_finder)(*unit_grid).filled(np.nan)
            for values in (actual, actual - predicted)
        )
        planes = np.vstack([x, y, target, np.where(np.isnan(target), np.nan, fit), residual, hidden])
        planes = planes.reshape(-1, SURFACE_GRID_SIZE, SURFACE_GRID_SIZE)
        return Surfaces(names, planes[0], planes[1], planes[2], planes[3], planes[4], planes[5:])


def select_best_run(db: Database, jobs: Sequence[Job], max_parameters: int | None) -> RunView:
    """Return the run of `jobs` with the lowest validation error, or else the lowest training error."""
    candidates = [
        (job, run) for job in jobs for run in runs.select_best_runs(db, job.variants, 1, max_parameters)
    ]
    if not candidates:
        raise FigureNotApplicableError("No run has a trained network to draw. See `runs`.")
    job, run = min(candidates, key=lambda candidate: candidate[1].sort_key)
    (result,) = load_run_results(db, job, [run], is_selected_by_error=True)
    return RunView(result, names_job=len(jobs) > 1)
