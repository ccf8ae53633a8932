"""Replays a stored run with a trace recorder. Nothing is stored."""

from dataclasses import dataclass

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.history import POINT
from rasidnet.engine.trace import SAMPLE, TraceRecorder, TraceValue
from rasidnet.execution.trainer import Trainer
from rasidnet.store.database import Database
from rasidnet.store.job_data import load_job_data
from rasidnet.store.records import Job, Run

RESERVED_NAMES = ("iteration", "kind", "arv", "parameters")


@dataclass(frozen=True, kw_only=True)
class RunTrace:
    """What a method recorded during a replay.

    Attributes:
        job: The job's ID.
        variant: The variant's name.
        seed: The run's seed.
        outcome: Why the replay stopped.
        goal: The job's goal ARV, if it has one.
        train_arv: The final network's training ARV; None if it is not finite.
        architecture: The final network's layer widths.
        iterations: The replay's iteration count.
        matches: Whether the replay's fingerprint equals the stored one.
        stored: The stored fingerprint.
        recomputed: The replay's fingerprint.
        records: One dict per record, in order, with `iteration`, `kind` and the method's own values. The
            kind "sample" is the optimiser's state; any other is a decision, such as "unit_rejected".
    """

    job: str
    variant: str
    seed: int
    outcome: str
    goal: float | None
    train_arv: float | None
    architecture: str
    iterations: int
    matches: bool
    stored: str | None
    recomputed: str
    records: list[dict[str, TraceValue]]

    @property
    def decisions(self) -> list[dict[str, TraceValue]]:
        """The records that are not samples."""
        return [record for record in self.records if record["kind"] != SAMPLE]

    def list_sample_names(self) -> list[str]:
        """Return the names of the method's own sampled values, in order of first appearance."""
        names = dict.fromkeys(name for record in self.records if record["kind"] == SAMPLE for name in record)
        return [name for name in names if name not in RESERVED_NAMES]

    def get_series(self, name: str) -> tuple[FloatArray, np.ndarray]:
        """Return the iterations of the samples that have the value `name`, and those values."""
        samples = [record for record in self.records if record["kind"] == SAMPLE and name in record]
        return np.array([s["iteration"] for s in samples], float), np.array([s[name] for s in samples])


def replay_run(db: Database, job: Job, run: Run) -> RunTrace:
    """Train `run` again with tracing on, and compare the result with the stored fingerprint.

    Raises:
        RasidnetError: The job needs another engine version or another version of a plugin.
    """
    variant, recorder = job.find_variant(run.variant), TraceRecorder()
    output, _ = Trainer(job, load_job_data(db, job)).train(variant, run.seed, recorder=recorder)
    records = recorder.records
    if not any(record["kind"] == SAMPLE and "arv" in record for record in records):
        points = np.frombuffer(output.history, POINT)[["iteration", "arv", "parameters"]].tolist()
        curve = [
            {"iteration": i, "kind": SAMPLE, "arv": arv, "parameters": count} for i, arv, count in points
        ]
        records = sorted([*curve, *records], key=lambda record: record["iteration"])
    return RunTrace(
        job=job.id,
        variant=variant.name,
        seed=run.seed,
        outcome=output.outcome,
        goal=job.goal,
        train_arv=output.train_arv,
        architecture=output.architecture,
        iterations=output.iterations,
        matches=output.fingerprint == run.fingerprint,
        stored=run.fingerprint,
        recomputed=output.fingerprint,
        records=records,
    )
