"""Estimators for scikit-learn's pipelines, searches and cross-validation. They need no database."""

import logging
import numbers
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import InputError
from rasidnet.inference.evaluator import RowEvaluator
from rasidnet.inference.streaming import StreamingPredictor
from rasidnet.optional_dependencies import import_optional_dependency
from rasidnet.orchestration.in_process import train_seeds
from rasidnet.planning.planner import JobPlan, plan_job
from rasidnet.results.model_selection import build_model
from rasidnet.results.run_result import RunResult
from rasidnet.tabular.column_filters import MAX_CATEGORIES
from rasidnet.tabular.dates import are_dates
from rasidnet.tabular.sample_weights import apply_sample_weights
from rasidnet.tabular.splits import MIN_ROWS_TO_SPLIT, MIN_TRAINING_ROWS
from rasidnet.tabular.table import Column, Table, find_case_sensitive_keys, normalise_category

base = import_optional_dependency("sklearn.base", "sklearn")
joblib = import_optional_dependency("joblib", "sklearn")
multiclass = import_optional_dependency("sklearn.utils.multiclass", "sklearn")
validation = import_optional_dependency("sklearn.utils.validation", "sklearn")

_ANY_TYPE = {"dtype": None, "ensure_all_finite": False}  # each column is converted and checked separately
_CATEGORICAL_DTYPES = ("categor", "str", "enum")  # prefixes of the names in pandas and Polars

log = logging.getLogger(__name__)


def _to_numbers(cells: NDArray[Any]) -> FloatArray:
    """Raises `ValueError` or `TypeError` if a cell is neither a number nor missing."""
    if cells.dtype.kind == "O":
        cells = np.array([np.nan if cell is None or str(cell) == "<NA>" else cell for cell in cells], object)
    values = cells.astype(np.float64)
    return np.where(np.isnan(values), np.nan, values)  # one NaN bit pattern, because rows are hashed


def _convert_temporal_columns(x: Any) -> Any:
    """Return `x` with durations in seconds and dates as text, as a job reads them."""
    if isinstance(x, np.ndarray) and x.dtype.kind in "mM":
        return x / np.timedelta64(1, "s") if x.dtype.kind == "m" else x.astype(str)
    if hasattr(x, "isetitem"):  # a pandas data frame
        x = x.copy(deep=False)
        for index, dtype in enumerate(x.dtypes):
            if dtype.kind in "mM":
                column = x.iloc[:, index]
                x.isetitem(index, column.dt.total_seconds() if dtype.kind == "m" else column.astype(str))
    return x


def _is_numeric_column(cells: NDArray[Any], dtype: Any) -> bool:
    """`dtype` is the column's type in a data frame, or None."""
    if str(dtype).lower().startswith(_CATEGORICAL_DTYPES):
        return False
    try:
        _to_numbers(cells)
    except ValueError, TypeError:
        return False
    return True


def _read_column(name: str, cells: NDArray[Any], is_numeric: bool, is_training: bool) -> Column:
    if is_numeric:
        values = _to_numbers(cells)
        if np.isinf(values).any():
            raise InputError(f"Input X contains infinity in column {name!r}. Use NaN for a missing value.")
        return Column(name, values)
    from rasidnet.tabular.readers.column_builder import ColumnBuilder
    from rasidnet.tabular.readers.sources import open_table

    texts = np.array([None if cell is None else str(cell) for cell in cells], object)
    with open_table({name: texts, f"{name} row": np.arange(len(cells))}) as raw_table:  # no row is all empty
        builder = ColumnBuilder(raw_table, 0, False, merges_spellings=is_training)
        builder.add_batch(next(raw_table.batches))
        column = builder.build_column(name)
    categories = column.categories or ()
    if is_training and (len(categories) > MAX_CATEGORIES or are_dates(categories)):
        log.warning(
            "Column %r is left out, because it has dates or over %d categories.", name, MAX_CATEGORIES
        )
        return Column(name, np.full(len(cells), np.nan))
    return column


def _train_seed_range(plan: JobPlan, seeds: range) -> list[RunResult]:
    job = replace(plan.job, first_seed=seeds.start, seeds=len(seeds))
    return list(train_seeds(replace(plan, job=job), is_selected_by_error=True))


class _BaseRasidEstimator(base.BaseEstimator):  # type: ignore[name-defined, misc]
    def __init__(
        self,
        method: str = "hybrid",
        *,
        settings: dict[str, Any] | None = None,
        n_runs: int = 1,
        ensemble: int = 1,
        goal: float | None = None,
        max_parameters: int | None = None,
        validation_fraction: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.settings = settings
        self.n_runs = n_runs
        self.ensemble = ensemble
        self.goal = goal
        self.max_parameters = max_parameters
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _validate_fit_input(self, x: Any, y: Any, **checks: Any) -> tuple[tuple[Column, ...], Any]:
        """Return the input columns and the validated `y`."""
        for name in "n_runs", "ensemble":
            if not isinstance(getattr(self, name), numbers.Integral) or getattr(self, name) < 1:
                raise InputError(f"{name} must be an integer >= 1, got {getattr(self, name)!r}.")
        x = _convert_temporal_columns(x)
        cells, y = validation.validate_data(
            self, x, y, ensure_min_samples=MIN_TRAINING_ROWS, **_ANY_TYPE, **checks
        )
        names = getattr(self, "feature_names_in_", [f"x{index + 1}" for index in range(cells.shape[1])])
        dtypes = getattr(x, "dtypes", [None] * len(names))
        self._is_numeric = dict(
            zip(names, map(_is_numeric_column, cells.T, dtypes, strict=True), strict=True)
        )
        return self._read_columns(cells, is_training=True), y

    def _read_columns(self, cells: NDArray[Any], *, is_training: bool) -> tuple[Column, ...]:
        pairs = zip(self._is_numeric.items(), cells.T, strict=True)
        return tuple(
            _read_column(name, values, is_numeric, is_training) for (name, is_numeric), values in pairs
        )

    def _resolve_first_seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return int(self.random_state)
        return int(validation.check_random_state(self.random_state).randint(2**31 - 1))

    def _fit_columns(
        self, inputs: tuple[Column, ...], targets: tuple[Column, ...], sample_weight: Any
    ) -> Self:
        weights = validation._check_sample_weight(
            sample_weight, targets[0].values, dtype=np.float64, ensure_non_negative=True
        )
        table = apply_sample_weights(Table(inputs, targets, tuple(self._is_numeric)), weights)
        is_too_small = self.validation_fraction is None and len(table) < MIN_ROWS_TO_SPLIT
        options = {
            "method": self.method,
            "settings": self.settings,
            "seeds": max(self.n_runs, self.ensemble),
            "first_seed": self._resolve_first_seed(),
            "goal": self.goal,
            "max_parameters": self.max_parameters,
            "validation_fraction": 0.0 if is_too_small else self.validation_fraction,
            "test_fraction": 0.0,
        }
        plan = plan_job(table, options)
        seeds = plan.job.seed_range
        count = min(len(seeds), joblib.effective_n_jobs(self.n_jobs))
        seed_ranges = [seeds[len(seeds) * i // count : len(seeds) * (i + 1) // count] for i in range(count)]
        batches = joblib.Parallel(count)(
            joblib.delayed(_train_seed_range)(plan, part) for part in seed_ranges
        )
        results = [result for batch in batches for result in batch]
        self.runs_ = [result.run for result in results]
        results.sort(key=lambda result: result.run.sort_key)
        self.model_ = build_model(results[: self.ensemble])
        return self

    def _validate_predict_input(self, x: Any) -> NDArray[Any]:
        validation.check_is_fitted(self)
        cells: NDArray[Any] = validation.validate_data(
            self, _convert_temporal_columns(x), reset=False, **_ANY_TYPE
        )
        return cells

    def _compute_outputs(self, x: Any, coverage: float | None = None) -> FloatArray:
        """Return the model's outputs, followed by their bounds if there is a `coverage`."""
        columns = self._read_columns(self._validate_predict_input(x), is_training=False)
        model = self.model_
        evaluate: RowEvaluator = (
            model.predictor.evaluate if coverage is None else model.build_interval_evaluator(coverage)
        )
        predictor = StreamingPredictor(model.graph, evaluate)
        outputs = predictor.predict_batch(columns, np.arange(len(columns[0].values)) + 1)
        predictor.warnings.log_warnings()
        return outputs


class RasidRegressor(base.RegressorMixin, _BaseRasidEstimator):  # type: ignore[name-defined, misc]
    """Trains `n_runs` seeds of `method`, and predicts with the mean of the best `ensemble` of them.

    X may have missing values, and text and category columns.

    Args:
        method: The training method.
        settings: The method's settings, as `rasidnet methods NAME` lists them.
        n_runs: The number of seeds to train.
        ensemble: The number of the best runs to average.
        goal: The training ARV at which a run stops.
        max_parameters: The limit on each network's size.
        validation_fraction: The fraction of the rows that selects the best runs.
        random_state: An integer is the first seed.
        n_jobs: The number of processes that train the runs; -1 uses all cores. It does not affect the result.

    Attributes:
        model_: The fitted `Model`, which can be saved in any format.
        runs_: Each run's metrics.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the runs.

        Args:
            X: The inputs, of shape (rows, columns).
            y: The targets, of shape (rows,) or (rows, targets).
            sample_weight: One non-negative weight per row.

        Returns:
            The estimator.

        Raises:
            ValueError: The data or a parameter is invalid.
        """
        inputs, y = self._validate_fit_input(X, y, multi_output=True, y_numeric=True)
        y = validation.check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        self._target_shape = y.shape[1:]
        columns = y.reshape(len(y), -1).T.copy()
        names = ["y"] if len(columns) == 1 else [f"y{index + 1}" for index in range(len(columns))]
        return self._fit_columns(inputs, tuple(map(Column, names, columns, strict=True)), sample_weight)

    def predict(self, X: Any) -> FloatArray:
        """Return the predictions for `X`, in the shape that `y` had."""
        return self._compute_outputs(X).reshape(-1, *self._target_shape)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> FloatArray:
        """Predict an interval for each row's target.

        Args:
            X: The inputs.
            coverage: The probability that the interval contains the target.

        Returns:
            The lower and upper bounds, of shape (rows, 2), or (rows, targets, 2) if `y` had two dimensions.

        Raises:
            ValueError: `coverage` is not between 0 and 1, or too few rows were held out for calibration.
        """
        return np.moveaxis(
            self._compute_outputs(X, coverage).reshape(-1, 3, *self._target_shape)[:, 1:], 1, -1
        )


class RasidClassifier(base.ClassifierMixin, _BaseRasidEstimator):  # type: ignore[name-defined, misc]
    """The classifier, with the parameters and attributes of `RasidRegressor`.

    If `y` has only one class, nothing is trained and there is no `model_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the runs. `y` holds one class label per row; the rest is as in `RasidRegressor.fit`."""
        inputs, y = self._validate_fit_input(X, y)
        multiclass.check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            self.__dict__.pop("model_", None)
            self.runs_ = []
            return self
        names = tuple(map(str, self.classes_.tolist()))
        case_sensitive_keys = find_case_sensitive_keys(names)
        if len({normalise_category(name, case_sensitive_keys) for name in names}) < len(names):  # 'a', 'a '
            names = tuple(f"{code}: {name}" for code, name in enumerate(names))
        return self._fit_columns(inputs, (Column("y", codes.astype(np.float64), names),), sample_weight)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the probabilities for `X`, of shape (rows, classes), in the order of `classes_`."""
        if len(getattr(self, "classes_", ())) == 1:
            return np.ones((len(self._validate_predict_input(X)), 1))
        scores = self._compute_outputs(X)
        return self.model_.compute_probabilities(scores)

    def predict(self, X: Any) -> Any:
        """Return the most probable class of each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]
