"""Reads Weka's ARFF format with SciPy, if it is installed."""

import io
from typing import Any, BinaryIO

from rasidnet.errors import InputError
from rasidnet.tabular.readers.arrow_columns import open_in_memory
from rasidnet.tabular.readers.raw_table import RawTable

MAX_ARFF_BYTES = 1 << 25


def _decode_nominal_values(values: Any) -> list[str]:
    return [value.decode().strip("'\"") for value in values]


def open_arff(file: BinaryIO, label: str) -> RawTable:
    """Read a dense ARFF file of numeric, nominal and date attributes."""
    data = file.read(MAX_ARFF_BYTES + 1)
    try:
        from scipy.io import arff  # type: ignore[import-untyped, unused-ignore]

        if len(data) > MAX_ARFF_BYTES:
            raise ValueError(f"the limit is {MAX_ARFF_BYTES:,} bytes")
        records, metadata = arff.loadarff(io.StringIO(data.decode()))
    except (ImportError, OSError, ValueError, LookupError, NotImplementedError, StopIteration) as error:
        reason = (
            "without the package scipy"
            if isinstance(error, ImportError)
            else f"({' '.join(str(error).split())[:120]})"
        )
        raise InputError(f"ARFF is not supported for {label} {reason}. Convert it to CSV.") from None
    columns = {
        name.strip("'\""): _decode_nominal_values(records[name])
        if kind == "nominal"
        else records[name].copy()
        for name, kind in zip(metadata.names(), metadata.types(), strict=True)
    }
    return open_in_memory(columns, label)
