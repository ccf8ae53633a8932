"""Recomputes a stored run and compares the result bit for bit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rasidnet.engine.history import POINT
from rasidnet.engine.network import compute_fingerprint
from rasidnet.errors import RasidnetError
from rasidnet.store import run_arrays
from rasidnet.store.database import Database
from rasidnet.store.job_data import load_job_data
from rasidnet.store.records import Job, Run, RunOutput, Variant

type RunValues = Mapping[str, Any]  # the fields of RunOutput


@dataclass(frozen=True, kw_only=True)
class VerificationResult:
    """The outcome of verifying one run."""

    job: str
    variant: str
    seed: int
    matches: bool
    stored: str | None  # the fingerprints
    recomputed: str
    differences: list[str]  # the names of the fields that differ
    values: dict[str, dict[str, Any]]  # for each of those, {"stored": …, "recomputed": …}


def iter_run_values(db: Database, variant: Variant, seeds: range) -> Iterator[dict[int, RunValues]]:
    """Yield pages of the done runs among `seeds`, keyed by seed in ascending order."""
    for _, columns in run_arrays.iter_result_pages(db, [variant], seeds, RunOutput._fields):
        rows = (dict(zip(RunOutput._fields, row, strict=True)) for row in zip(*columns, strict=True))
        yield {row["seed"]: row for row in rows}


def _summarise_values(values: RunValues) -> dict[str, Any]:
    """Leave out the timings, and replace each byte string with its hash."""
    history = values["history"]
    if len(history) % POINT.itemsize == 0:
        points = np.frombuffer(history, POINT).copy()
        points["cpu_seconds"] = 0
        history = points.tobytes()
    summary = {**values, "history": history, "cpu_seconds": None}
    return {name: compute_fingerprint(v) if isinstance(v, bytes) else v for name, v in summary.items()}


def compare_run_values(
    job: Job, variant: Variant, stored: RunValues, recomputed: RunValues
) -> VerificationResult:
    """Compare every value of a run except its timings."""
    stored, recomputed = _summarise_values(stored), _summarise_values(recomputed)
    differences = [name for name in stored if stored[name] != recomputed[name]]
    return VerificationResult(
        job=job.id,
        variant=variant.name,
        seed=stored["seed"],
        matches=not differences,
        stored=stored["fingerprint"],
        recomputed=recomputed["fingerprint"],
        differences=differences,
        values={name: {"stored": stored[name], "recomputed": recomputed[name]} for name in differences},
    )


def verify_run(db: Database, job: Job, run: Run) -> VerificationResult:
    """Train `run` again in this process, and compare."""
    from rasidnet.execution.trainer import Trainer

    variant = job.find_variant(run.variant)
    recomputed, _ = Trainer(job, load_job_data(db, job)).train(variant, run.seed)
    stored = next(iter_run_values(db, variant, range(run.seed, run.seed + 1)), {}).get(run.seed)
    if stored is None:
        raise RasidnetError(f"Job {job.id} has been deleted.")
    return compare_run_values(job, variant, stored, recomputed._asdict())
