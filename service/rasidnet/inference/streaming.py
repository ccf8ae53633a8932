"""Evaluates a graph on a table's raw columns, one batch of rows at a time."""

from collections.abc import Sequence

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.inference.evaluator import RowEvaluator
from rasidnet.inference.graph import InferenceGraph
from rasidnet.inference.input_warnings import InputWarningCollector
from rasidnet.tabular.table import Column, recode_categories


def _get_input_values(column: Column, categories: Sequence[str] | None) -> FloatArray:
    return recode_categories(column, categories) if categories else column.values


def build_input_matrix(graph: InferenceGraph, columns: Sequence[Column]) -> FloatArray:
    """Return the evaluator's (rows, inputs) array. `columns` has one column per input and lag."""
    by_key = {(column.name, column.lag): column for column in columns}
    return np.array([_get_input_values(by_key[i.name, i.lag], i.categories) for i in graph.inputs]).T


class StreamingPredictor:
    """Keeps the state between batches: the last rows of a time series, and the input warnings."""

    def __init__(self, graph: InferenceGraph, evaluator: RowEvaluator) -> None:
        self.warnings = InputWarningCollector(graph)
        self._graph, self._evaluate = graph, evaluator
        self._lag_buffer = {name: np.empty(0) for name in graph.input_schema.columns}

    def predict_batch(self, columns: Sequence[Column], row_numbers: IntArray) -> FloatArray:
        """Return the outputs, of shape (rows, outputs). `row_numbers` identify the rows in warnings."""
        if self._graph.lags:
            return self._predict_time_series(columns, row_numbers)
        outputs, anomalies = self._evaluate(build_input_matrix(self._graph, columns))
        self.warnings.add_anomalies(anomalies, row_numbers, columns)
        return outputs

    def _predict_time_series(self, columns: Sequence[Column], row_numbers: IntArray) -> FloatArray:
        """Return NaN for the first `lags` rows, and forecast recursively after the last known target."""
        graph, lags = self._graph, self._graph.lags
        categories = {item.name: item.categories for item in graph.inputs}
        series = {
            column.name: np.concatenate(
                [self._lag_buffer[column.name], _get_input_values(column, categories[column.name])]
            )
            for column in columns
        }
        end = len(series[columns[0].name])
        buffered_count = end - len(row_numbers)
        outputs = np.full((len(row_numbers), self._evaluate.output_count), np.nan)

        def predict_range(start: int, stop: int) -> None:
            x = np.array([series[item.name][start - item.lag : stop - item.lag] for item in graph.inputs]).T
            outputs[start - buffered_count : stop - buffered_count], anomalies = self._evaluate(x)
            self.warnings.add_anomalies(anomalies, row_numbers[start - buffered_count :], columns)

        lagged_targets = {index: series[name] for index, name in enumerate(graph.targets) if name in series}
        known_counts = {
            index: int(np.flatnonzero(~np.isnan(values)).max(initial=-1)) + 1
            for index, values in lagged_targets.items()
        }
        forecast_start = max(lags, buffered_count, min(known_counts.values(), default=end))
        if end > lags:
            predict_range(lags, forecast_start)
        for row in range(forecast_start, end):
            predict_range(row, row + 1)
            for index, values in lagged_targets.items():
                if row >= known_counts[index]:
                    values[row] = outputs[row - buffered_count, index]
        if outputs.shape[1] > len(
            graph.targets
        ):  # the interval bounds of a forecast widen as in a random walk
            forecast = outputs[forecast_start - buffered_count :].reshape(-1, 3, len(graph.targets))
            factors = np.sqrt(np.arange(len(forecast)) + 1.0)[:, None, None]
            bounds = forecast[:, :1] + (forecast[:, 1:] - forecast[:, :1]) * factors
            forecast[:, 1:] = np.maximum(bounds, graph.lower_bounds)
        self._lag_buffer = {name: values[-lags:] for name, values in series.items()}
        return outputs
