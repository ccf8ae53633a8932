"""Reads typed sources: Parquet files, data frames, mappings and arrays."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rasidnet.errors import InputError
from rasidnet.tabular.readers.raw_table import RawTable, RowBatch, make_column_names
from rasidnet.tabular.readers.read_options import DEFAULT_READ_OPTIONS, ReadOptions

IN_MEMORY_LABEL = "the data"
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_PARQUET_BATCH_CELLS = 1 << 22


def _format_value(value: Any) -> str | None:
    if not isinstance(value, bytes):
        return None if value is None else str(value)
    text = value.decode(errors="replace")
    return text if text.isprintable() and "\ufffd" not in text else f"0x{value.hex()}"


def _format_intervals(array: Any, description: bytes) -> Any:
    """Format the bins of `pandas.cut` as pandas does, so that they match in a CSV file."""
    closed = json.loads(description)["closed"]
    opening, closing = "(["[closed in ("left", "both")], ")]"[closed in ("right", "both")]
    texts = [
        bounds and f"{opening}{bounds['left']}, {bounds['right']}{closing}" for bounds in array.to_pylist()
    ]
    return pa.array(texts, pa.string())


def _normalise_array(
    array: Any, options: ReadOptions, field_metadata: Mapping[bytes, bytes] | None = None
) -> Any:
    """Convert an Arrow array to numbers, booleans, strings or a dictionary of those."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(array.indices, _normalise_array(array.dictionary, options))
    if getattr(kind, "extension_name", None) == "pandas.interval":
        return _format_intervals(array.storage, kind.__arrow_ext_serialize__())
    # Without pandas loaded, its extension types arrive as their storage type.
    if field_metadata and field_metadata.get(b"ARROW:extension:name") == b"pandas.interval":
        return _format_intervals(array, field_metadata[b"ARROW:extension:metadata"])
    if getattr(kind, "extension_name", None) == "pandas.period":
        return pa.array(array.to_pandas().map(str, na_action="ignore"), pa.string(), from_pandas=True)
    if pa.types.is_duration(kind) and options.durations_in_seconds:
        return pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), _TICKS_PER_SECOND[kind.unit])
    if pa.types.is_decimal(kind):  # through text, because the direct cast is not correctly rounded
        return array.cast(pa.string()).cast(pa.float64())
    if (
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or kind in (pa.bool_(), pa.null(), pa.string())
    ):
        return array
    if pa.types.is_temporal(kind) or kind in (pa.large_string(), pa.string_view()):
        return array.cast(pa.string())
    return pa.array(map(_format_value, array.to_pylist()), pa.string())


def _make_raw_table(
    label: str, header: list[str] | None, width: int, batches: Iterable[list[Any]]
) -> RawTable:
    def iter_batches() -> Iterator[RowBatch]:
        row_count = 0
        for columns in batches:
            yield RowBatch(np.arange(len(columns[0])) + row_count + 1, columns)
            row_count += len(columns[0])

    names = make_column_names(header, width, label)
    return RawTable(
        label=label, names=names, has_header=header is not None, decimal=".", batches=iter_batches()
    )


def open_parquet(file: BinaryIO, label: str, options: ReadOptions) -> RawTable:
    import pyarrow.parquet

    parquet = pyarrow.parquet.ParquetFile(file)
    fields = list(parquet.schema_arrow)
    batches = (
        [
            _normalise_array(array, options, field.metadata)
            for array, field in zip(batch.columns, fields, strict=True)
        ]
        for batch in parquet.iter_batches(min(1 << 16, _PARQUET_BATCH_CELLS // max(1, len(fields))))
    )
    return _make_raw_table(label, [field.name for field in fields], len(fields), batches)


def _to_arrow_array(values: Any) -> Any:
    if np.ndim(values) > 1:
        raise InputError("A column of the data has more than one dimension. Give each variable its own.")
    values = [values] if np.ndim(values) == 0 else values
    try:
        array = pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:  # such as numbers and text in one column
        array = pa.array(map(_format_value, values), pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _extract_columns(data: Any) -> tuple[list[str] | None, list[Any]]:
    """Return the column names, if `data` has any, and the Arrow arrays."""
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        data = {key: [row.get(key) for row in data] for key in dict.fromkeys(k for row in data for k in row)}
    if isinstance(data, pa.Table):
        return data.column_names, [column.combine_chunks() for column in data.columns]
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        keys = list(data if isinstance(data, Mapping) else data.columns)
        columns = (
            [column for _, column in data.items()] if hasattr(data, "items") else map(data.__getitem__, keys)
        )
        is_unnamed = keys == list(range(len(keys)))  # pandas labels the columns of an array like this
        return None if is_unnamed else list(map(str, keys)), list(map(_to_arrow_array, columns))
    array = np.asarray(data, dtype=None if hasattr(data, "dtype") else object)
    if array.ndim == 1 and not any(np.ndim(cell) for cell in array[:1]):
        name = getattr(data, "name", None)  # of a pandas Series
        column = _to_arrow_array(data if hasattr(data, "dtype") else array)
        return [name] if isinstance(name, str) else None, [column]
    if array.ndim != 2:
        raise InputError(f"The data has shape {array.shape}. Give one row per sample: (rows, columns).")
    if np.ma.isMaskedArray(data):
        array = np.where(np.ma.getmaskarray(data), np.nan, array)
    return None, [_to_arrow_array(column) for column in array.T]


def _open_columns(header: list[str] | None, columns: list[Any], label: str, options: ReadOptions) -> RawTable:
    lengths = sorted({len(column) for column in columns})
    if len(lengths) != 1:
        raise InputError(f"The data needs columns of one length; it has {lengths or 'none'}.")
    return _make_raw_table(
        label, header, len(columns), [[_normalise_array(column, options) for column in columns]]
    )


def open_in_memory(
    data: Any, label: str = IN_MEMORY_LABEL, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> RawTable:
    """Open a data frame, a mapping of columns, a list of records, an array, or an (X, y) tuple."""
    if not isinstance(data, tuple) or len(data) != 2:
        index = getattr(data, "index", None)
        is_descending = (
            getattr(index, "inferred_type", None) in ("datetime64", "period", "date")
            and getattr(index, "is_monotonic_decreasing", False)
            and not getattr(index, "is_monotonic_increasing", False)
        )
        return replace(
            _open_columns(*_extract_columns(data), label, options), has_descending_time_index=is_descending
        )
    (input_names, inputs), (target_names, targets) = map(_extract_columns, data)
    stem = "target" if {"y", "y1"} & set(input_names or ()) else "y"
    default_target_names = [stem] if len(targets) == 1 else [f"{stem}{i + 1}" for i in range(len(targets))]
    header = (input_names or [f"x{index + 1}" for index in range(len(inputs))]) + (
        target_names or default_target_names
    )
    table = _open_columns(header, inputs + targets, label, options)
    return replace(table, has_header=input_names is not None, targets=tuple(table.names[len(inputs) :]))
