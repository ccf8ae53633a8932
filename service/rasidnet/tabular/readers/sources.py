"""Opens any supported source: a path, standard input, or data in memory."""

import gzip
import io
import itertools
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from rasidnet.errors import InputError
from rasidnet.tabular.readers.arrow_columns import open_in_memory, open_parquet
from rasidnet.tabular.readers.delimited_text import open_text
from rasidnet.tabular.readers.number_parsing import normalise_marker
from rasidnet.tabular.readers.raw_table import RawTable
from rasidnet.tabular.readers.read_options import DEFAULT_READ_OPTIONS, ReadOptions

MAX_BUFFERED_BYTES = 1 << 28  # of a workbook or Parquet file that is gzipped or on standard input
_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARFF_PATTERN = re.compile(rb"(?:\s++|%[^\n]*+)*+@relation\s", re.IGNORECASE)
_PEEK_BYTES = 1 << 16


def _read_into_memory(file: Any, label: str) -> io.BytesIO:
    buffer = io.BytesIO()
    while data := file.read(1 << 24):
        if buffer.write(data) and buffer.tell() > MAX_BUFFERED_BYTES:
            raise InputError(
                f"{label} is past the limit of {MAX_BUFFERED_BYTES:,} bytes for a compressed or piped file "
                "of its format. Give the path of the uncompressed file."
            )
    buffer.seek(0)
    return buffer


def _open_file(file: Any, label: str, options: ReadOptions) -> RawTable:
    is_compressed = file.peek(2).startswith(_GZIP_MAGIC)
    if is_compressed:
        file = io.BufferedReader(gzip.GzipFile(fileobj=file), _PEEK_BYTES)
    start = file.peek(_PEEK_BYTES)
    if start.startswith(_GZIP_MAGIC):
        raise InputError(f"{label} is gzipped more than once. Decompress it first.")
    if start.startswith((_PARQUET_MAGIC, *_WORKBOOK_MAGIC)) and (is_compressed or not file.seekable()):
        file = _read_into_memory(file, label)
    if start.startswith(_WORKBOOK_MAGIC):
        from rasidnet.tabular.readers.workbook import open_workbook

        options.reject_options(["separator"], f"{label} is a workbook")
        return open_workbook(file, label, options)
    options.reject_options(["sheet"], f"{label} is not a workbook, so it has no sheets")
    if start.startswith(_PARQUET_MAGIC):
        options.reject_options(["separator", "header_row"], f"{label} is a Parquet file")
        return open_parquet(file, label, options)
    if _ARFF_PATTERN.match(start):
        from rasidnet.tabular.readers.arff import open_arff

        options.reject_options(["separator", "header_row"], f"{label} is an ARFF file")
        return open_arff(file, label)
    return open_text(file, label, options)


def _finalise_table(table: RawTable, options: ReadOptions) -> RawTable:
    """Apply the missing-value markers, and number repeated names as pandas does: x, x.1, x.2."""
    names, used_names = list(table.names), set(table.names)
    for index, name in enumerate(table.names):
        if table.names.index(name) < index:
            names[index] = next(new for n in itertools.count(1) if (new := f"{name}.{n}") not in used_names)
            used_names.add(names[index])
    if renamed := [name for name in names if name not in table.names]:
        table.notes.append(f"numbered repeated column names, as in {renamed[0]!r}")
    markers = tuple(normalise_marker(marker, table.decimal) for marker in options.missing)
    return replace(table, names=names, source_names=table.names, missing_markers=markers)


@contextmanager
def open_table(source: Any, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Iterator[RawTable]:
    """Open a table for reading.

    Args:
        source: A path, "-" for standard input, or data in memory. A tuple of two is an (X, y) pair.
        options: Overrides for the detected format.

    Raises:
        InputError: The source cannot be opened, is damaged or is ambiguous.
    """
    if not isinstance(source, str | os.PathLike):
        options.reject_options(["sheet", "separator", "header_row"], "the data is not a file")
        yield _finalise_table(open_in_memory(source, options=options), options)
        return
    label = "standard input" if source == "-" else Path(source).name
    try:
        path = sys.stdin.fileno() if source == "-" else source
        file = open(path, "rb", buffering=_PEEK_BYTES, closefd=source != "-")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot open {os.fspath(source)}: {error.strerror}. Check the path.") from None
    with file:
        with _translate_read_errors(label):
            table = _open_file(file, label, options)

        def iter_batches() -> Iterator[Any]:
            with _translate_read_errors(label):
                yield from table.batches

        yield _finalise_table(replace(table, batches=iter_batches()), options)


@contextmanager
def _translate_read_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, EOFError, OSError, zlib.error) as error:
        raise InputError(f"{label} is damaged or unreadable ({str(error)[:120]}). Save it again.") from None
