"""Streams a table to CSV with the predictions as its last columns, in constant memory."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rasidnet.atomic_files import PathLike, open_atomic
from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import InputError
from rasidnet.export.model import Model, load
from rasidnet.inference.predictor import check_forecast_horizon
from rasidnet.inference.streaming import StreamingPredictor
from rasidnet.tabular.readers.column_builder import find_column_indices, read_columns
from rasidnet.tabular.readers.number_parsing import (
    NUMBER_PATTERNS,
    get_string_buffer,
    to_numbers,
    to_trimmed_strings,
)
from rasidnet.tabular.readers.raw_table import RawTable, RowBatch
from rasidnet.tabular.readers.read_options import parse_read_options
from rasidnet.tabular.readers.sources import open_table
from rasidnet.tabular.readers.time_order import order_by_time
from rasidnet.tabular.table import NULL_TOKENS
from rasidnet.text_formatting import escape_control_characters, escape_spreadsheet_formula

# Matches a cell that needs CSV quoting, starts a spreadsheet formula or holds a control character.
_SPECIAL_CELL_PATTERN = r'[",\x00-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]|^[-=+@]'

log = logging.getLogger(__name__)


def _escape_csv_cell(text: str) -> str:
    text = "\n".join("\t".join(map(escape_control_characters, line.split("\t"))) for line in text.split("\n"))
    text = text if text in NULL_TOKENS else escape_spreadsheet_formula(text)
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in '",\n') else text


def _format_csv_column(cells: Any, decimal: str = ".") -> Any:
    """Return `cells` as CSV fields. A decimal comma becomes a point, as in the predictions."""
    text = to_trimmed_strings(cells)
    if decimal == ",":
        values = to_numbers(text, decimal)
        has_mark = pc.and_(pc.match_substring_regex(text, "[.,]"), pa.array(~np.isnan(values)))
        text = pc.if_else(has_mark, to_trimmed_strings(pa.array(values)), text)
    if not get_string_buffer(text).translate(None, b"0123456789."):
        return text
    is_number = pc.match_substring_regex(text, NUMBER_PATTERNS["."])
    special = pc.match_substring_regex(text, _SPECIAL_CELL_PATTERN)
    special = pc.and_(special, pc.or_(pc.invert(is_number), pc.match_substring(text, ",")))
    changed = [
        f'"{cell}"' if number else _escape_csv_cell(cell)
        for cell, number in zip(
            text.filter(special).to_pylist(), is_number.filter(special).to_pylist(), strict=True
        )
    ]
    return pc.replace_with_mask(text, special, pa.array(changed, pa.string())) if changed else text


def _format_header(model: Model, names: Sequence[str], has_intervals: bool) -> str:
    added = [f"probability_{name}" for name in model.classes or ()]
    prefixes = ["predicted", "lower", "upper"] if has_intervals else ["predicted"]
    header = list(names)
    for name in added + [f"{prefix}_{target}" for prefix in prefixes for target in model.targets]:
        while name in header:  # as when predictions are fed to a second model
            name += "_"
        header.append(name)
    return ",".join(map(_escape_csv_cell, header)) + "\n"


def _format_predictions(model: Model, outputs: FloatArray) -> list[Any]:
    outputs = model.compute_probabilities(outputs) if model.classes else outputs
    columns = [to_trimmed_strings(pa.array(column, from_pandas=True)) for column in outputs.T]
    if model.classes:
        columns.append(_format_csv_column(pa.array(model.classes)).take(outputs.argmax(axis=1)))
    return columns


def _concatenate_batches(first: RowBatch, second: RowBatch) -> RowBatch:
    pairs = zip(first.columns, second.columns, strict=True)
    return RowBatch(np.concatenate([first.rows, second.rows]), [pa.concat_arrays(pair) for pair in pairs])


def _iter_time_series_batches(model: Model, raw_table: RawTable, ahead: int) -> Iterator[RowBatch]:
    """Merge a batch that ends in a missing target with the next: only the table's end is forecast."""
    positions = dict(zip(model.inputs, find_column_indices(raw_table, model.graph.input_schema), strict=True))
    targets = [positions[name] for name in model.targets if name in positions]
    pending = None
    for batch in filter(lambda batch: len(batch.rows), raw_table.batches):
        if pending and any(
            np.isnan(to_numbers(pending.columns[c][-1:], raw_table.decimal)[0]) for c in targets
        ):
            batch = _concatenate_batches(pending, batch)
        elif pending:
            yield pending
        pending = batch
    if pending:
        empty = [pa.nulls(ahead, column.type) for column in pending.columns]
        yield _concatenate_batches(pending, RowBatch(pending.rows[-1] + 1 + np.arange(ahead), empty))


def _write_predictions(
    model: Model, raw_table: RawTable, file: BinaryIO, ahead: int, interval: float | None
) -> int:
    """Write the CSV and return its row count. Nothing is written if the first batch is invalid."""
    if ahead:
        check_forecast_horizon(model.graph, ahead)
    find_column_indices(raw_table, model.graph.input_schema)
    evaluator = (
        model.predictor.evaluate if interval is None else model.build_interval_evaluator(interval, "interval")
    )
    predictor = StreamingPredictor(model.graph, evaluator)
    header, count = _format_header(model, raw_table.names, interval is not None).encode(), 0
    for batch in _iter_time_series_batches(model, raw_table, ahead) if model.lags else raw_table.batches:
        if not len(batch.rows):
            continue
        outputs = predictor.predict_batch(
            read_columns(raw_table, [batch], model.graph.input_schema), batch.rows
        )
        cells = (
            [column.fill_null(raw_table.null_text) for column in batch.columns]
            if raw_table.null_text
            else batch.columns
        )
        columns = [_format_csv_column(column, raw_table.decimal) for column in cells] + _format_predictions(
            model, outputs
        )
        columns[-1] = pc.binary_join_element_wise(columns[-1], "", "\n")
        lines = pc.binary_join_element_wise(*columns, ",")
        file.write(header)
        file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
        header, count = b"", count + len(batch.rows)
    if 0 < count <= model.lags:
        raise InputError(f"The model predicts from the last {model.lags} rows, so give it more than that.")
    file.write(header)
    predictor.warnings.log_warnings()
    return count


def predict_table(
    model: Model | PathLike,
    table: Any,
    output: PathLike | None = None,
    *,
    ahead: int = 0,
    interval: float | None = None,
    force: bool = False,
    **file_options: Any,
) -> int:
    """Write the rows of `table` and their predictions as CSV.

    Args:
        model: A model, or the path of its JSON file.
        table: A path, `-` for standard input, or data in memory.
        output: The file to write. The default is standard output.
        ahead: The number of rows to forecast past the end of a time series.
        interval: The coverage of the prediction intervals to add, as columns lower_TARGET and upper_TARGET.
        force: Whether to replace an existing `output`.
        **file_options: How the table is read: the keywords of `parse_read_options`.

    Returns:
        The number of rows written.

    Raises:
        InputError: The model or the table cannot be read, or `output` exists.
    """
    model = model if isinstance(model, Model) else load(model)
    destination = nullcontext(sys.stdout.buffer) if output is None else open_atomic(output, force=force)
    options = parse_read_options(**file_options, expected_names=list(model.graph.input_schema.columns))
    options = replace(options, durations_in_seconds=model.durations_in_seconds)
    with open_table(table, options) as raw_table, destination as file:
        if model.lags:
            raw_table = order_by_time(
                raw_table, find_column_indices(raw_table, model.graph.input_schema)
            ).table
        row_count = _write_predictions(model, raw_table, file, ahead, interval)
    for note in raw_table.notes:
        log.warning("%s: %s.", escape_control_characters(raw_table.label), note)
    return row_count
