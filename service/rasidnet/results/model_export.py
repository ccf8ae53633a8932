"""Choosing runs of a job as a model, and writing every run to its own file."""

import itertools
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rasidnet.analysis.cross_validation import compute_cross_validation
from rasidnet.atomic_files import PathLike, check_output_path
from rasidnet.errors import InputError, RasidnetError
from rasidnet.export import formats
from rasidnet.export.model import Model
from rasidnet.inference.model_data import FoldMean, HeldOutMetrics
from rasidnet.option_names import format_option
from rasidnet.results.model_selection import build_model
from rasidnet.results.run_result import load_run_results, select_runs
from rasidnet.results.variant_results import load_variant_results
from rasidnet.store import runs
from rasidnet.store.database import Database
from rasidnet.store.records import Job, Run
from rasidnet.text_formatting import format_count

MAX_ENSEMBLE_SIZE = 1000
MAX_FILENAME_STEM_LENGTH = 100

log = logging.getLogger(__name__)


def _warn_if_unfinished(db: Database, job: Job) -> None:
    if runs.has_pending_runs(db, job.id):
        log.warning("Job %s is unfinished, so only the runs done so far are considered.", job.id)


def _load_cross_validation(db: Database, job: Job, variant: str) -> HeldOutMetrics | None:
    """Return the cross-validated errors of a variant, or None unless the job has folds and it is complete."""
    if not job.protocol.get("folds"):
        return None
    results = next(results for results in load_variant_results(db, [job]) if results.variant.name == variant)
    errors = {
        name: FoldMean(mean=error.mean, standard_error=error.standard_error)
        for name, error in (compute_cross_validation(results) or {}).items()
        if results.is_complete and math.isfinite(error.mean)
    }
    note = f"cross-validated over {job.protocol['folds']} folds, for single runs of {variant}"
    return HeldOutMetrics(cross_validation=errors, note=note) if errors else None


def load_job_model(
    db: Database,
    job: Job,
    *,
    seed: int | None = None,
    variant: str | None = None,
    ensemble: int | None = None,
    max_parameters: int | None = None,
) -> Model:
    """Return the run at `seed`, or the best run, or the mean of the best `ensemble` runs."""
    if seed is not None and (ensemble is not None or max_parameters is not None):
        raise InputError(
            f"{format_option('seed')} names one run, so it cannot go with {format_option('ensemble')} or "
            f"{format_option('max_parameters')}."
        )
    if ensemble is not None and not 1 <= ensemble <= MAX_ENSEMBLE_SIZE:
        raise InputError(
            f"{format_option('ensemble')} takes between 1 and {MAX_ENSEMBLE_SIZE:,} runs, got {ensemble}."
        )
    selected_runs = select_runs(db, job, variant, seed, ensemble or 1, max_parameters)
    if len(selected_runs) < (ensemble or 1):
        raise InputError(
            f"Job {job.id} has only {format_count(len(selected_runs), 'run')} to choose from. Lower "
            f"{format_option('ensemble')}, or resume the job with more seeds."
        )
    if seed is None:
        _warn_if_unfinished(db, job)
    model = build_model(list(load_run_results(db, job, selected_runs, is_selected_by_error=seed is None)))
    if seed is None and (held_out := _load_cross_validation(db, job, selected_runs[0].variant)):
        model.provenance = replace(model.provenance, held_out=held_out)
    return model


def _build_filename_stem(job: Job, run: Run) -> str:
    """Return an importable ASCII name, which has the variant's number if sanitising could merge two names."""
    sanitised = re.sub(r"\W", "_", run.variant, flags=re.ASCII)
    number = "" if sanitised == run.variant else f"_{job.variants.index(job.find_variant(run.variant)) + 1}"
    return f"{sanitised[:MAX_FILENAME_STEM_LENGTH]}{number}_seed_{run.seed}"


def _build_problem_stem(position: int, job: Job) -> str:
    """Return an importable ASCII name for the job at the 1-based `position` of its experiment."""
    return f"problem_{position}_{re.sub(r'\W', '_', job.problem, flags=re.ASCII)[:MAX_FILENAME_STEM_LENGTH]}"


def _prepare_output_paths(paths: Sequence[Path], force: bool) -> None:
    for directory in dict.fromkeys(path.parent for path in paths):
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RasidnetError(
                f"Cannot create the directory {directory}: {error.strerror}. Choose another."
            ) from None
    for path in paths:
        check_output_path(path, force=force)


def export_all_runs(
    db: Database,
    jobs: Sequence[Job],
    output_directory: PathLike,
    format: str | None,
    *,
    variant: str | None,
    max_parameters: int | None,
    precision: formats.Precision,
    force: bool,
) -> list[Path]:
    """Write each trained run as VARIANT_seed_S, in a subdirectory per job if there are several."""
    format = formats.resolve_format(format)
    formats.check_precision(format, precision)
    suffix = formats.FORMATS[format].suffix
    selections, paths = [], []
    for position, job in enumerate(jobs, 1):
        trained_runs = select_runs(db, job, variant, None, job.seeds * len(job.variants), max_parameters)
        trained_runs.sort(key=lambda run: (run.variant, run.seed))
        directory = Path(output_directory, _build_problem_stem(position, job) if len(jobs) > 1 else "")
        paths += [directory / (_build_filename_stem(job, run) + suffix) for run in trained_runs]
        selections.append(load_run_results(db, job, trained_runs, is_selected_by_error=False))
        _warn_if_unfinished(db, job)
    _prepare_output_paths(paths, force)
    for path, result in zip(paths, itertools.chain(*selections), strict=True):
        result.save(path, format, precision=precision, force=force)
    return paths


def export_best_models(
    db: Database,
    jobs: Sequence[Job],
    output_directory: PathLike,
    format: str | None,
    *,
    precision: formats.Precision,
    force: bool,
    **selection: Any,
) -> list[Path]:
    """Write the model that `selection` picks from each of `jobs`, and return the paths."""
    format = formats.resolve_format(format)
    formats.check_precision(format, precision)
    suffix = formats.FORMATS[format].suffix
    models = [load_job_model(db, job, **selection) for job in jobs]
    paths = [Path(output_directory, _build_problem_stem(*item) + suffix) for item in enumerate(jobs, 1)]
    _prepare_output_paths(paths, force)
    for path, model in zip(paths, models, strict=True):
        model.save(path, format, precision=precision, force=force)
    return paths
