"""Selects and loads the stored runs of a job."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from rasidnet.atomic_files import PathLike
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.network import compute_fingerprint, from_bytes
from rasidnet.errors import InputError, NotFoundError, RasidnetError
from rasidnet.export.formats import Precision
from rasidnet.export.model import Model
from rasidnet.inference.model_data import HeldOutMetrics
from rasidnet.option_names import format_option
from rasidnet.results.histories import HistoryBatch
from rasidnet.results.model_selection import build_model
from rasidnet.results.trained_run import TrainedRun
from rasidnet.store import runs
from rasidnet.store.database import Database
from rasidnet.store.job_data import load_job_data
from rasidnet.store.records import Job, Run, RunState
from rasidnet.tabular.encoding import Encoding

_NO_TEST_METRICS: dict[str, Any] = {name: None for name in Run._fields if name.startswith("test_")}


@dataclass(frozen=True, kw_only=True)
class RunResult(TrainedRun):
    """One finished run: its metrics (`run`), its `network`, its `history` and its `model`."""

    @functools.cached_property
    def model(self) -> Model:
        """The model of this run alone."""
        return build_model([self])

    @property
    def held_out(self) -> HeldOutMetrics:
        """The model's metrics on test rows."""
        return self.model.held_out

    def predict(self, data: Any, *, ahead: int = 0, warn: bool = True) -> NDArray[Any]:
        """Call `Model.predict` on `model`."""
        return self.model.predict(data, ahead=ahead, warn=warn)

    def predict_proba(self, data: Any, *, warn: bool = True) -> FloatArray:
        """Call `Model.predict_proba` on `model`."""
        return self.model.predict_proba(data, warn=warn)

    def predict_interval(
        self, data: Any, coverage: float = 0.9, *, ahead: int = 0, warn: bool = True
    ) -> FloatArray:
        """Call `Model.predict_interval` on `model`."""
        return self.model.predict_interval(data, coverage, ahead=ahead, warn=warn)

    def save(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        precision: Precision = "double",
        force: bool = False,
    ) -> None:
        """Call `Model.save` on `model`."""
        self.model.save(path, format, precision=precision, force=force)


def _get_run_by_seed(db: Database, job: Job, variant: str | None, seed: int) -> Run:
    if variant is None and len(job.variants) > 1:
        names = "  ".join(candidate.name for candidate in job.variants[:40])
        raise InputError(
            f"Job {job.id} has several variants. Choose one with {format_option('variant')}: {names}"
        )
    if seed not in job.seed_range:
        raise NotFoundError(f"Job {job.id} has seeds {job.first_seed} to {job.seed_range[-1]}, not {seed!r}.")
    run = next(
        runs.iter_runs(db, job.find_variant(variant) if variant else job.variants[0], range(seed, seed + 1)),
        None,
    )
    if run is None:
        raise NotFoundError(
            f"Job {job.id} has no run with seed {seed}: the variant stopped earlier, or the job was deleted."
        )
    if run.state != RunState.DONE:
        reason = f"ended in an error: {run.error}" if run.error else f"is {run.state}."
        raise RasidnetError(
            f"Seed {seed} of job {job.id} has no result: it {reason} See `rasidnet status {job.id}`."
        )
    return run


def select_runs(
    db: Database,
    job: Job,
    variant: str | None,
    seed: int | None,
    count: int = 1,
    max_parameters: int | None = None,
) -> list[Run]:
    """Return the run at `seed`, or else the best `count` runs, or all if there are fewer."""
    if seed is not None:
        return [_get_run_by_seed(db, job, variant, seed)]
    best = runs.select_best_runs(
        db, [job.find_variant(variant)] if variant else job.variants, count, max_parameters
    )
    if not best:
        size_limit = f" within {max_parameters} parameters" if max_parameters else ""
        raise RasidnetError(f"Job {job.id} has no trained network{size_limit}. See `rasidnet runs {job.id}`.")
    return best


def load_run_results(
    db: Database, job: Job, selected_runs: Iterable[Run], *, is_selected_by_error: bool
) -> Iterator[RunResult]:
    """Load `selected_runs`. Set `is_selected_by_error` unless they were selected by seed."""
    load_data = functools.cache(lambda: load_job_data(db, job))
    get_split = functools.lru_cache(1)(lambda seed: load_data().get_split(seed))
    resplit = job.protocol["resplit"]
    for run in selected_runs:
        variant = job.find_variant(run.variant)
        artifacts = runs.load_artifacts(db, variant, run.seed)
        if (fingerprint := compute_fingerprint(artifacts.network)) != run.fingerprint:
            raise RasidnetError(
                f"The stored weights of seed {run.seed} of {run.variant} are damaged: their fingerprint is "
                f"{fingerprint}, not {run.fingerprint}. Restore the database from a backup, or train that "
                "seed again in a new job."
            )
        yield RunResult(
            job=job,
            variant=variant,
            # With resplit, this run's test rows are among the validation rows that selected it.
            run=run._replace(**_NO_TEST_METRICS) if is_selected_by_error and resplit else run,
            network=from_bytes(artifacts.network),
            encoding=Encoding.from_dict(artifacts.encoding).apply_overrides(artifacts.encoding_overrides),
            held_out_predictions=artifacts.held_out_predictions,
            history=HistoryBatch.from_bytes([run.seed], [artifacts.history]).points,
            is_selected_by_error=is_selected_by_error,
            get_split=lambda seed: get_split(seed if resplit else job.first_seed),
        )
