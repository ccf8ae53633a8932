"""Converts Python data to a graph's inputs. Numeric arrays and data frames go directly to the kernel."""

from dataclasses import replace
from typing import Any

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.errors import InputError
from rasidnet.inference.evaluator import Evaluator, RowEvaluator
from rasidnet.inference.graph import InferenceGraph
from rasidnet.inference.input_warnings import InputWarningCollector
from rasidnet.inference.streaming import StreamingPredictor
from rasidnet.option_names import format_option

MAX_FORECAST_HORIZON = 100_000
_DATA_LABEL = "the data"


def check_forecast_horizon(graph: InferenceGraph, ahead: int) -> None:
    """Raise `InputError` unless `graph` can forecast `ahead` rows past the end of a series."""
    option = format_option("ahead", ahead)
    if not graph.lags:
        raise InputError(f"{option} needs a time series model, trained with {format_option('lags')}.")
    if not 0 <= ahead <= MAX_FORECAST_HORIZON:
        raise InputError(f"{option} is out of range: it must be between 0 and {MAX_FORECAST_HORIZON:,}.")
    if exogenous := [name for name in graph.input_schema.columns if name not in graph.targets]:
        raise InputError(
            f"A forecast needs the future values of {', '.join(exogenous)}. Instead of {option}, add rows "
            "that hold them and leave the target empty."
        )


class Predictor:
    """Evaluates a graph on any of the data types that `Model.predict` accepts."""

    def __init__(self, graph: InferenceGraph, durations_in_seconds: bool) -> None:
        self.graph = graph
        self._durations_in_seconds = durations_in_seconds
        self.evaluate = Evaluator(graph)
        schema = graph.input_schema
        self._is_numeric_only = not (graph.lags or schema.missing_markers) and all(schema.columns.values())
        self._column_index_cache: dict[int | tuple[str, ...], IntArray] = {}

    def compute_outputs(self, data: Any, evaluate: RowEvaluator, ahead: int, warn: bool) -> FloatArray:
        """Apply `evaluate`, giving the shape (rows + ahead, outputs). `warn` logs anomalous inputs."""
        if type(data) is np.ndarray:
            data = data if data.dtype.names else self._ensure_2d(data)
        elif isinstance(data, list | tuple | float | int):
            data = self._convert_list(data)
        elif hasattr(data, "iloc") and data.ndim == 1:  # a pandas Series: one row or one column
            is_row = data.index.inferred_type == "string" and data.name not in self.graph.input_schema.columns
            data = dict(data) if is_row else self._ensure_2d(data.to_numpy())
        if ahead:
            check_forecast_horizon(self.graph, ahead)
        if self._is_numeric_only and (numeric_array := self._try_numeric_array(data)):
            outputs, anomalies = evaluate(*numeric_array)
            if warn and anomalies is not None:
                collector = InputWarningCollector(self.graph)
                collector.add_anomalies(anomalies)
                collector.log_warnings()
            return outputs
        return self._evaluate_table(data, evaluate, ahead, warn)

    def _ensure_2d(self, array: Any) -> Any:
        """Reshape a 1-D array to one column if the model has one input, and otherwise to one row."""
        if array.ndim > 1:
            return array
        return array.reshape(-1, 1) if len(self.graph.input_schema.columns) == 1 else array.reshape(1, -1)

    def _get_column_indices(self, key: int | tuple[str, ...]) -> IntArray:
        """Return each input's column. `key` is an array's column count or a data frame's column names."""
        if key not in self._column_index_cache:
            schema = self.graph.input_schema
            self._column_index_cache[key] = np.array(
                schema.match_by_position(key, _DATA_LABEL)
                if isinstance(key, int)
                else schema.match_by_name(key, _DATA_LABEL)
            )
        return self._column_index_cache[key]

    def _try_numeric_array(self, data: Any) -> tuple[FloatArray, IntArray] | None:
        """Return `data` as floats with the inputs' column indices, or None if it is not all numeric."""
        if type(data) is np.ndarray:
            if data.ndim == 2 and data.dtype.kind in "fiub":
                return data.astype(np.float64, copy=False), self._get_column_indices(data.shape[1])
        elif hasattr(data, "iloc") and data.ndim == 2 and data.iloc[:1].to_numpy().dtype.kind in "fiu":
            names = tuple(data.columns.tolist())
            if all(type(name) is str for name in names) and len(set(names)) == len(names):
                return data.to_numpy(np.float64), self._get_column_indices(names)
        return None

    def _convert_list(self, data: Any) -> Any:
        if isinstance(data, list | tuple) and data and isinstance(data[0], dict):
            return list(data)
        try:
            array = np.array(data)
        except ValueError:
            raise InputError("The rows of the data differ in length. Give each the same columns.") from None
        return self._ensure_2d(array if array.dtype.kind in "fiu" else np.array(data, dtype=object))

    def _evaluate_table(self, data: Any, evaluate: RowEvaluator, ahead: int, warn: bool) -> FloatArray:
        from rasidnet.tabular.readers.column_builder import find_column_indices, read_columns
        from rasidnet.tabular.readers.read_options import ReadOptions
        from rasidnet.tabular.readers.sources import open_table
        from rasidnet.tabular.readers.time_order import order_by_time

        schema, is_reversed = self.graph.input_schema, False
        with open_table(data, ReadOptions(durations_in_seconds=self._durations_in_seconds)) as raw_table:
            if self.graph.lags:
                ordered = order_by_time(raw_table, find_column_indices(raw_table, schema))
                raw_table, is_reversed = ordered.table, ordered.is_reversed
            columns = read_columns(raw_table, raw_table.batches, schema)
        if is_reversed and ahead:
            raise InputError(
                "The data has its newest row first, but forecasts are appended after its last row. "
                "Sort it with the oldest row first."
            )
        if ahead:
            padding = np.full(ahead, np.nan)
            columns = [replace(column, values=np.concatenate([column.values, padding])) for column in columns]
        predictor = StreamingPredictor(self.graph, evaluate)
        order = slice(None, None, -1 if is_reversed else 1)
        outputs = predictor.predict_batch(columns, np.arange(1, len(columns[0].values) + 1)[order])[order]
        if warn:
            predictor.warnings.log_warnings()
        return outputs
