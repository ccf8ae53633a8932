"""Writes the histories of all finished runs as CSV, Parquet or IOHanalyzer data, one page at a time."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from rasidnet.atomic_files import PathLike, open_atomic
from rasidnet.engine.history import POINT, Event
from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option
from rasidnet.results import iohanalyzer
from rasidnet.results.experiment_runs import index_by_problem
from rasidnet.results.histories import HistoryBatch, read_histories
from rasidnet.store.database import Database
from rasidnet.store.records import Job
from rasidnet.text_formatting import escape_spreadsheet_formula

FORMATS_BY_SUFFIX = {".csv": "csv", ".parquet": "parquet", ".zip": "iohanalyzer"}
_EVENT_NAMES = [event.name.lower() for event in Event if event]


def check_arguments(is_all: bool, seed: int | None, output: object, format: str | None) -> None:
    """Raise InputError unless the arguments of `Client.history` select either one run or all of them."""
    all_option = format_option("all", True)
    if is_all and seed is not None:
        raise InputError(f"Give {all_option} or {format_option('seed', seed)}, not both.")
    if is_all and output is None:
        raise InputError(f"{all_option} needs {format_option('output')}, the file to write.")
    if not is_all and (output is not None or format is not None):
        raise InputError(
            f"{format_option('output')} and {format_option('format')} apply only with {all_option}."
        )


def select_jobs(jobs: Sequence[Job], variant: str | None) -> dict[str, Job]:
    """Key `jobs` by problem, with only the variant `variant` if it is given."""
    return index_by_problem(
        [replace(job, variants=(job.find_variant(variant),)) if variant else job for job in jobs]
    )


def _encode_repeated(name: str, names: list[str], count: int) -> Any:
    return pa.DictionaryArray.from_arrays(np.full(count, names.index(name), np.int32), names)


def iter_history_batches(
    db: Database, jobs: Mapping[str, Job], *, escape_formulas: bool = False
) -> Iterator[Any]:
    """Yield Arrow record batches with one row per history point. The first is empty, and gives the schema.

    Args:
        db: The database of `jobs`.
        jobs: Jobs by problem name. With several, there is a column `problem`.
        escape_formulas: Keep a spreadsheet from evaluating names.
    """
    escape = escape_spreadsheet_formula if escape_formulas else str
    problems = list(map(escape, jobs))
    variants = list(dict.fromkeys(escape(variant.name) for job in jobs.values() for variant in job.variants))

    def build_batch(problem: str, variant: str, histories: HistoryBatch) -> Any:
        points = histories.points
        columns = {"problem": _encode_repeated(problem, problems, len(points))} if len(jobs) > 1 else {}
        columns["variant"] = _encode_repeated(variant, variants, len(points))
        columns["seed"] = np.repeat(histories.seeds, histories.lengths)
        columns |= {
            name: points[name].astype(np.int64 if points[name].dtype.kind == "u" else points[name].dtype)
            for name in POINT.names or ()
        }
        event_codes = pa.array(points["event"].astype(np.int8) - 1, mask=points["event"] == Event.NONE)
        columns["event"] = pa.DictionaryArray.from_arrays(event_codes, _EVENT_NAMES)
        return pa.record_batch(columns)

    yield build_batch(problems[0], variants[0], HistoryBatch.from_bytes([], []))
    for problem, job in zip(problems, jobs.values(), strict=True):
        names_by_id = {variant.id: escape(variant.name) for variant in job.variants}
        for variant_id, histories in read_histories(db, job.variants, job.seed_range):
            yield build_batch(problem, names_by_id[variant_id], histories)


def _write_table(db: Database, jobs: Mapping[str, Job], format: str, file: BinaryIO) -> None:
    from pyarrow.csv import CSVWriter, WriteOptions
    from pyarrow.parquet import ParquetWriter

    batches = iter_history_batches(db, jobs, escape_formulas=format == "csv")
    schema = next(batches).schema
    if format == "csv":
        writer = CSVWriter(file, schema, write_options=WriteOptions(quoting_header="none"))
    else:
        writer = ParquetWriter(file, schema, compression="zstd")
    with writer:
        for batch in batches:
            writer.write_batch(batch)


def export_histories(
    db: Database, jobs: Mapping[str, Job], output: PathLike | BinaryIO, format: str | None, force: bool
) -> None:
    """Write the histories of `jobs`, keyed by problem name, to a path or a binary file.

    Raises:
        InputError: `format` is unknown, or `output` cannot be written.
    """
    path = Path(output) if isinstance(output, str | os.PathLike) else None
    format = format or (FORMATS_BY_SUFFIX.get(path.suffix.lower()) if path else "csv")
    if format is None:
        raise InputError(
            f"{path} does not end in {', '.join(FORMATS_BY_SUFFIX)}. Give {format_option('format')}."
        )
    if format not in FORMATS_BY_SUFFIX.values():
        raise make_unknown_name_error("format", format, FORMATS_BY_SUFFIX.values())
    if format == "iohanalyzer" and path and path.suffix.lower() != ".zip":
        iohanalyzer.write_directory(db, jobs, path)
        return
    with open_atomic(path, force=force) if path else nullcontext(cast(BinaryIO, output)) as file:
        if format == "iohanalyzer":
            iohanalyzer.write_archive(db, jobs, file)
        else:
            _write_table(db, jobs, format, file)
