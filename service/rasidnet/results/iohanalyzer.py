"""Writes histories in the IOHprofiler format, which IOHanalyzer and iohinspector read.

Each variant is an algorithm with its own directory, each problem a function to minimise, and the training ARV
the objective value. A JSON file per function lists the runs of its data file.
"""

import json
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rasidnet.atomic_files import check_output_path
from rasidnet.engine.arrays import RecordArray
from rasidnet.errors import InputError, RasidnetError
from rasidnet.results.histories import read_histories
from rasidnet.store import runs
from rasidnet.store.database import Database
from rasidnet.store.records import Job, Variant

FORMAT_VERSION = "0.3.22"  # of IOHexperimenter, whose layout this follows
MAX_ARV = 1e300  # replaces a diverged ARV, since JSON has no infinity
COLUMNS = ("evaluations", "raw_y", "cpu_seconds", "parameters")

type File = tuple[str, Iterable[str]]  # a relative path, and its content in chunks


def _select_rows(history: RecordArray) -> list[tuple[Any, ...]]:
    """Return the improvements and the last point, with distinct evaluation counts that start at 1."""
    evaluations = np.maximum(history["evaluations"], 1)
    arvs = np.fmin.accumulate(np.fmin(history["arv"], MAX_ARV))
    indices = np.flatnonzero(np.diff(evaluations, append=np.inf) > 0)  # the last point of each count
    is_improvement = np.diff(arvs[indices], prepend=np.inf) < 0
    is_improvement[-1] = True
    columns = evaluations, arvs, history["cpu_seconds"], history["parameters"]
    rows = list(zip(*(column[indices[is_improvement]].tolist() for column in columns), strict=True))
    # Readers detect the start of a run by evaluation 1. An ARV of 1 is that of predicting the mean.
    return rows if rows[0][0] == 1 else [(1, max(1.0, rows[0][1]), 0.0, 0), *rows]


def _iter_data_chunks(db: Database, job: Job, variant: Variant, run_records: list[Any]) -> Iterator[str]:
    """Yield the data file's text, and append each run's metadata to `run_records`."""
    for _, batch in read_histories(db, [variant], job.seed_range):
        lines = []
        for seed, history in zip(batch.seeds.tolist(), batch.split_by_run(), strict=True):
            rows = _select_rows(history)
            best_evaluations, best_arv, *_ = min(rows, key=lambda row: row[1])
            best = {"evals": best_evaluations, "y": best_arv, "x": []}
            run_records.append({"instance": 1, "evals": rows[-1][0], "best": best, "seed": seed})
            lines += [" ".join(COLUMNS), *("{} {!r} {:.6g} {}".format(*row) for row in rows)]
        yield "\n".join(lines) + "\n"


def _make_file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9=+-]+", "_", name)[:60]


def _iter_files(db: Database, jobs: Mapping[str, Job]) -> Iterator[File]:
    """Each file's chunks must be consumed before the next file is requested."""
    names = list(dict.fromkeys(variant.name for job in jobs.values() for variant in job.variants))
    for function_id, (problem, job) in enumerate(jobs.items(), 1):
        for variant in job.variants:
            if not (best_runs := runs.select_best_runs(db, [variant], 1, None)):
                continue
            dimension = len(runs.load_artifacts(db, variant, best_runs[0].seed).encoding["inputs"])
            directory = f"{names.index(variant.name) + 1}_{_make_file_name(variant.name)}"
            function = f"f{function_id}_{_make_file_name(problem)}"
            data_path = f"data_{function}/IOHprofiler_f{function_id}_DIM{dimension}.dat"
            run_records: list[Any] = []
            yield f"{directory}/{data_path}", _iter_data_chunks(db, job, variant, run_records)
            metadata = {
                "version": FORMAT_VERSION,
                "suite": "rasidnet",
                "function_id": function_id,
                "function_name": problem,
                "maximization": False,
                "algorithm": {"name": variant.name, "info": f"rasidnet {variant.method}"},
                "run_attributes": ["seed"],
                "attributes": COLUMNS,
                "scenarios": [{"dimension": dimension, "path": data_path, "runs": run_records}],
            }
            yield f"{directory}/IOHprofiler_{function}.json", [json.dumps(metadata)]


def write_archive(db: Database, jobs: Mapping[str, Job], file: BinaryIO) -> None:
    """Write the histories of `jobs`, keyed by problem name, as the ZIP file that IOHanalyzer uploads."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, chunks in _iter_files(db, jobs):
            with archive.open(path, "w", force_zip64=True) as member:
                for chunk in chunks:
                    member.write(chunk.encode())


def write_directory(db: Database, jobs: Mapping[str, Job], directory: Path) -> None:
    """Write the files of `write_archive` into the new `directory`, atomically.

    Raises:
        InputError: `directory` exists, or its parent does not.
        RasidnetError: It cannot be written.
    """
    if directory.exists():
        raise InputError(f"{directory} already exists. Name a new directory, or a file that ends in .zip.")
    check_output_path(directory)
    try:
        with tempfile.TemporaryDirectory(prefix=".rasidnet-", dir=directory.parent) as temporary_directory:
            root = Path(temporary_directory, "data")
            root.mkdir()
            for path, chunks in _iter_files(db, jobs):
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                with (root / path).open("w", encoding="utf-8") as file:
                    file.writelines(chunks)
            root.rename(directory)
    except OSError as error:
        raise RasidnetError(
            f"Cannot write {directory}: {error.strerror or error}. Choose another path."
        ) from None
