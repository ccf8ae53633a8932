"""The Python interface: one method for each command. Each delegates to the layers below.

Modules that need NumPy, Numba or pydantic are imported inside the methods, so that `status` starts quickly.
"""

from __future__ import annotations  # `inspect.signature` must not evaluate names that are imported lazily

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self, Unpack, overload

from rasidnet.analysis.criterion import SuccessCriterion
from rasidnet.atomic_files import PathLike, check_output_path, write_file_atomically
from rasidnet.cluster.health_checks import HealthCheck, run_health_checks
from rasidnet.cluster.status import JobStatus, JobSummary
from rasidnet.execution.local_pool import ProgressCallback
from rasidnet.export import formats
from rasidnet.optional_dependencies import import_optional_dependency
from rasidnet.orchestration import administration, job_control, waiting
from rasidnet.orchestration.connection import Connection
from rasidnet.orchestration.experiment_status import ExperimentSummary, get_status
from rasidnet.orchestration.job_runner import JobRunner
from rasidnet.planning import method_listing
from rasidnet.planning.job_options import (
    CriterionOptions,
    FileOptions,
    JobOptions,
    ModelOptions,
    RunOptions,
    TableOptions,
)
from rasidnet.planning.stored_spec import build_spec
from rasidnet.results.experiment_runs import iter_record_runs
from rasidnet.store import run_pages
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job, Run, Worker

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rasidnet.engine.arrays import RecordArray
    from rasidnet.experiments.reproduction_summary import Reproduction
    from rasidnet.experiments.tuning.result import TuningResult
    from rasidnet.export.model import Model
    from rasidnet.orchestration.bulk_verification import VerificationSummary
    from rasidnet.orchestration.copying import CopyResult
    from rasidnet.planning.data_summary import DataSummary
    from rasidnet.reporting.figures.registry import RenderedChart
    from rasidnet.reporting.subjects import Subject
    from rasidnet.reporting.summaries import Comparison, ExperimentComparison, ExperimentStats, Stats
    from rasidnet.reporting.trace_summary import Trace
    from rasidnet.results.run_result import RunResult
    from rasidnet.results.verification import VerificationResult


class Client:
    """Trains jobs, and reads their results.

    A `job` argument is the ID or name of a job or an experiment; EXPERIMENT/PROBLEM names one job of an
    experiment, which the methods that load one run or model need. Every method raises `InputError` for a
    job that does not exist, and `Unavailable` if a server does not answer. Hints and warnings go to the
    logger "rasidnet".

    Args:
        db: A SQLite path or a PostgreSQL URL. Defaults to RASIDNET_DATABASE_URL, then to ./rasidnet.db.
        broker: A Redis URL, needed only for queued jobs. Defaults to RASIDNET_BROKER_URL.
    """

    def __init__(self, db: str | os.PathLike[str] | None = None, broker: str | None = None) -> None:
        self._connection = Connection(db, broker)
        self._db = self._connection.db

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self._db.address)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database connections."""
        self._db.close()

    def get_cluster_urls(self) -> tuple[str, str]:
        """Return the database URL and the broker URL, with their passwords.

        Raises:
            InputError: Either was left to its default.
        """
        return self._connection.get_cluster_urls()

    def _find_job(self, job: str) -> Job:
        return self._connection.find_job(job)

    # Training

    def run(
        self,
        problem: Any = None,
        *,
        processes: int | None = None,
        progress: ProgressCallback | None = None,
        **options: Unpack[JobOptions],
    ) -> Stats | ExperimentStats:
        """Train a job on this machine, and store it.

        Args:
            problem: A built-in problem's name, a table's path, a table in memory, or "job:ID". A list of
                names and paths, like the option `suite`, makes an experiment with one job for each.
            processes: How many runs to train at once. Defaults to the number of cores.
            progress: Called periodically with the job's ID, its finished runs and its total runs.
            **options: The job options, with `settings={"alpha": [0.9, 0.95]}` for a grid.

        Returns:
            The job's statistics, with its ID as `.job`.

        Raises:
            InputError: The options or the data are invalid. Nothing is stored.
        """
        return self.stats(
            job_control.start_request(
                self._connection, problem, options, queue=False, processes=processes, progress=progress
            )
        )

    def submit(self, problem: Any = None, **options: Unpack[JobOptions]) -> str:
        """Queue a job for workers.

        Args:
            problem: As for `run`.
            **options: As for `run`.

        Returns:
            The ID of the job or experiment.

        Raises:
            InputError: The options or the data are invalid, or the client has no database or broker URL.
        """
        return job_control.start_request(self._connection, problem, options, queue=True)

    def wait(
        self, job: str, *, timeout: float | None = None, progress: ProgressCallback | None = None
    ) -> JobStatus:
        """Block until no run of `job` is queued or running.

        Args:
            job: The job's ID or name.
            timeout: Return after this many seconds even if the job is unfinished.
            progress: As for `run`.

        Returns:
            The last status. Its `finished` is False after a timeout.
        """
        return waiting.wait_for_job(self._connection, self._connection.find_record(job), timeout, progress)

    def resume(
        self,
        job: str,
        *,
        seeds: int | None = None,
        shard: str | tuple[int, int] | None = None,
        local: bool | None = None,
        processes: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> JobStatus:
        """Train the runs that have no result: before returning if the job is local, else on the workers.

        Args:
            job: The job's ID or name.
            seeds: Extend the job to this many seeds in total.
            shard: "I/N" trains only every Nth seed, starting with the Ith, and cancels the other runs.
                Give each shard its own `copy` of the job, and copy the results back.
            local: True trains here and False queues the runs. Defaults to how the job was started.
            processes: As for `run`.
            progress: As for `run`.

        Returns:
            The job's status.

        Raises:
            InputError: `seeds` is below the job's seed count.
            RasidnetError: The job needs another engine version or plugin code.
        """
        record = self._connection.find_record(job)
        if isinstance(record, Experiment) and record.kind == "tuning":
            resume_study = import_optional_dependency(
                "rasidnet.experiments.tuning.study", "tune"
            ).resume_study
            resume_study(
                self._connection,
                record,
                seeds=seeds,
                shard=shard,
                local=local,
                processes=processes,
                progress=progress,
            )
        else:
            job_control.resume_job(
                self._connection,
                record,
                seeds=seeds,
                shard=shard,
                local=local,
                processes=processes,
                progress=progress,
            )
        return self.status(record.id)

    def tune(
        self,
        problem: Any = None,
        *,
        search: Mapping[str, Any] | Sequence[str] | str,
        budget: int = 1000,
        objective: Literal["rate", "cost", "error"] | None = None,
        queue: bool = False,
        first_seed: int | None = None,
        processes: int | None = None,
        progress: ProgressCallback | None = None,
        **options: Unpack[RunOptions],
    ) -> TuningResult:
        """Search for the best settings of one method, and confirm them against its defaults on fresh seeds.

        Calling it again with the same arguments continues the stored study, or returns its result.

        Args:
            problem: One problem, as for `run`.
            search: By setting: a tuple `(low, high)` or `(low, high, "log")`, a list of choices, or the
                text that the command line takes, such as "0.01:1:log".
            budget: The total number of runs, including the confirmation.
            objective: The success rate, the evaluations per success, or the validation error. Defaults to
                "rate", or to "error" if there is no goal.
            queue: Train each round on the workers, and wait for it.
            first_seed: The lowest seed, which also seeds the sampler.
            processes: As for `run`.
            progress: As for `run`.
            **options: As for `run`, with one method. `settings` holds those that stay fixed.

        Returns:
            The best values, whether they are a gain, and each setting's importance. Print it to read it.

        Raises:
            InputError: An argument or the data is invalid. Nothing is stored.
        """
        with JobRunner(self._connection, queue=queue, processes=processes) as runner:
            study = import_optional_dependency("rasidnet.experiments.tuning.study", "tune")
            result: TuningResult = study.start_study(
                self._connection,
                problem,
                {**options, "first_seed": first_seed},
                search=search,
                budget=budget,
                objective=objective,
                runner=runner,
                progress=progress,
            )
        return result

    def reproduce(
        self,
        *,
        table: int | None = None,
        seeds: int = 20,
        first_seed: int = 0,
        queue: bool = False,
        processes: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> Reproduction:
        """Rerun the tables of Li et al. (2003), one job per entry. A later call trains only missing runs.

        Args:
            table: 1 or 2. Defaults to both.
            seeds: The number of runs of each entry.
            first_seed: The lowest seed.
            queue: Train on the workers, and wait for them.
            processes: As for `run`.
            progress: As for `run`.

        Returns:
            The measured figures beside the published ones. Print it to read the tables.

        Raises:
            InputError: `table` is neither 1 nor 2, or both `queue` and `processes` are given.
        """
        from rasidnet.experiments.reproduction import reproduce_paper

        return reproduce_paper(
            self._connection,
            table=table,
            seeds=seeds,
            first_seed=first_seed,
            queue=queue,
            processes=processes,
            progress=progress,
        )

    # Statistics and figures

    def _load_subject(
        self, jobs: Iterable[str], criterion: CriterionOptions, label: Mapping[str, str] | None = None
    ) -> Subject:
        from rasidnet.reporting.subjects import load_subject

        return load_subject(
            self._db,
            list(map(self._connection.find_result_record, jobs)),
            SuccessCriterion(**criterion),
            label,
        )

    def stats(
        self,
        job: str,
        *,
        require: float | None = None,
        label: Mapping[str, str] | None = None,
        **criterion: Unpack[CriterionOptions],
    ) -> Stats | ExperimentStats:
        """Compute how reliably each variant succeeds, and at what cost.

        Args:
            job: The ID or name of a job or an experiment.
            require: A success rate. The result's `met` is True if every variant's lower bound reaches it.
            label: The text to show in place of each variant's name.
            **criterion: `goal`, `test_goal` and `max_parameters`, which replace the job's own goal.

        Returns:
            The statistics. Print them to read the tables. An experiment's have `jobs` and `summary`.

        Raises:
            InputError: The stored runs cannot be evaluated against `criterion`.
        """
        from rasidnet.reporting.summaries import build_stats

        return build_stats(self._load_subject([job], criterion, label), require=require)

    def compare(
        self,
        *jobs: str,
        by: str | None = None,
        baseline: str | None = None,
        force: bool = False,
        label: Mapping[str, str] | None = None,
        **criterion: Unpack[CriterionOptions],
    ) -> Comparison | ExperimentComparison:
        """Test every variant of `jobs` against the others.

        Args:
            *jobs: The IDs or names of jobs, or of experiments to compare across their shared problems.
            by: "rate", "error", "log_loss", "cost", "evaluations", "cpu_seconds" or "parameters".
            baseline: Test each variant against this one only.
            force: Compare jobs whose data or goals differ.
            label: As for `stats`.
            **criterion: As for `stats`.

        Returns:
            The ranking and the pairwise tests. Print it to read the tables.

        Raises:
            InputError: The jobs' data or goals differ and `force` is False.
        """
        from rasidnet.reporting.summaries import build_comparison

        return build_comparison(
            self._load_subject(jobs, criterion, label), by=by, baseline=baseline, force=force
        )

    def report(
        self,
        *jobs: str,
        output: PathLike,
        cost: str | None = None,
        force: bool = False,
        label: Mapping[str, str] | None = None,
        **criterion: Unpack[CriterionOptions],
    ) -> None:
        """Write one self-contained HTML file with the verdict, the figures and the tables.

        Args:
            *jobs: The IDs or names of jobs, or of experiments.
            output: The file to write.
            cost: As for `plot`.
            force: Replace an existing file.
            label: As for `stats`.
            **criterion: As for `stats`.

        Raises:
            InputError: `output` exists and `force` is False.
        """
        import_optional_dependency("matplotlib", "plots")
        from rasidnet.reporting.html_report import render_report

        check_output_path(output, force=force)
        page = render_report(self._load_subject(jobs, criterion, label), cost)
        write_file_atomically(output, page, force=force)

    def plot(
        self,
        *jobs: str,
        output: PathLike | None = None,
        figure: str | None = None,
        size: tuple[float, float] | str | None = None,
        cost: str | None = None,
        force: bool = False,
        label: Mapping[str, str] | None = None,
        **criterion: Unpack[CriterionOptions],
    ) -> Figure:
        """Draw one of the report's figures.

        Args:
            *jobs: The IDs or names of jobs, or of experiments.
            output: A file to write; it ends in .png, .svg or .pdf.
            figure: The figure's name. Defaults to "cost", to "goals" for a job with no goal, and to "profile"
                for an experiment.
            size: The width and height in inches.
            cost: "evaluations" or "cpu_seconds", for a cost axis. Defaults to evaluations within one method,
                and to CPU seconds across methods.
            force: Replace an existing file.
            label: As for `stats`.
            **criterion: As for `stats`.

        Returns:
            The matplotlib figure.

        Raises:
            InputError: `output` exists and `force` is False, or the figure does not apply to the jobs.
        """
        import_optional_dependency("matplotlib", "plots")
        from rasidnet.reporting.plotting import plot_subject

        return plot_subject(self._load_subject(jobs, criterion, label), figure, size, cost, output, force)

    def render_charts(self, *jobs: str, **criterion: Unpack[CriterionOptions]) -> list[RenderedChart]:
        """Return every figure of `report` as SVG with its title and caption; none for mismatched jobs."""
        import_optional_dependency("matplotlib", "plots")
        from rasidnet.reporting.plotting import render_subject_charts

        return render_subject_charts(self._load_subject(jobs, criterion))

    def render_run_charts(
        self, job: str, seed: int | None = None, *, variant: str | None = None
    ) -> list[RenderedChart]:
        """Return the figures of the run that `show` selects, in the form of `render_charts`."""
        import_optional_dependency("matplotlib", "plots")
        from rasidnet.reporting.plotting import render_run_charts

        return render_run_charts(self.show(job, seed, variant=variant))

    # Runs

    def iter_runs(self, job: str, *, variant: str | None = None) -> Iterator[Run]:
        """Iterate over a job's runs in constant memory.

        Args:
            job: The job's ID or name.
            variant: Only this variant's runs.

        Returns:
            The runs, by variant and then by seed. An experiment's runs also have `job` and `problem`.
        """
        return iter_record_runs(self._db, self._connection.find_result_record(job), variant)

    def runs(self, job: str, *, variant: str | None = None) -> list[Run]:
        """Return the runs of `iter_runs` as a list."""
        return list(self.iter_runs(job, variant=variant))

    def get_run_page(
        self,
        job: str,
        *,
        variant: str | None = None,
        sort: str = "seed",
        descending: bool = False,
        offset: int = 0,
        limit: int = 100,
    ) -> list[Run]:
        """Return one page of a job's runs, sorted by the database.

        Args:
            job: The job's ID or name.
            variant: Only this variant's runs.
            sort: A field of the runs. "seed" sorts by variant and then by seed. A field that only finished
                runs have, such as "test_arv", leaves out the other runs.
            descending: Reverse the order. Missing values come last either way.
            offset: How many runs to skip.
            limit: The maximum number of runs to return.

        Returns:
            The runs.

        Raises:
            InputError: `sort` is unknown, or `offset` or `limit` is negative.
        """
        record = self._find_job(job)
        variants = [record.find_variant(variant)] if variant else record.variants
        return run_pages.select_run_page(self._db, variants, sort, descending, offset, limit)

    def runs_frame(self, job: str, *, variant: str | None = None) -> Any:
        """Return the runs of `iter_runs` as a pandas DataFrame with one row per run."""
        from rasidnet.results.dataframes import build_runs_frame

        return build_runs_frame(self.iter_runs(job, variant=variant))

    def histories_frame(self, job: str, *, variant: str | None = None) -> Any:
        """Return a pandas DataFrame with one row per history point of every finished run."""
        from rasidnet.results.dataframes import build_histories_frame
        from rasidnet.results.history_export import select_jobs

        return build_histories_frame(self._db, select_jobs(self._connection.find_jobs(job), variant))

    def show(self, job: str, seed: int | None = None, *, variant: str | None = None) -> RunResult:
        """Load one run with its network and its history.

        Args:
            job: The job's ID or name.
            seed: The run's seed. Defaults to the run with the least validation (or else training) error.
            variant: The run's variant; required with `seed` if the job has several.

        Returns:
            The run, which can also predict and be saved.

        Raises:
            RasidnetError: The run has no result.
        """
        from rasidnet.results.run_result import load_run_results, select_runs

        record = self._find_job(job)
        selected_runs = select_runs(self._db, record, variant, seed)
        return next(load_run_results(self._db, record, selected_runs, is_selected_by_error=seed is None))

    @overload
    def history(self, job: str, seed: int | None = None, *, variant: str | None = None) -> RecordArray: ...
    @overload
    def history(
        self,
        job: str,
        *,
        all: Literal[True],
        output: PathLike | BinaryIO,
        variant: str | None = None,
        format: str | None = None,
        force: bool = False,
    ) -> None: ...
    def history(
        self,
        job: str,
        seed: int | None = None,
        *,
        variant: str | None = None,
        all: bool = False,
        output: PathLike | BinaryIO | None = None,
        format: str | None = None,
        force: bool = False,
    ) -> RecordArray | None:
        """Return one run's history, or write the histories of all finished runs.

        Args:
            job: The ID or name of a job or, with `all`, of an experiment.
            seed: As for `show`.
            variant: As for `show`; with `all`, only this variant's runs.
            all: Write every history to `output`.
            output: A path or a binary file.
            format: "csv", "parquet" or "iohanalyzer". Defaults to what the suffix of `output` implies.
            force: Replace an existing file.

        Returns:
            The history as a NumPy structured array; None with `all`.

        Raises:
            InputError: `output` exists and `force` is False, or the arguments do not agree with `all`.
        """
        from rasidnet.results import history_export

        history_export.check_arguments(all, seed, output, format)
        if output is None:
            return self.show(job, seed, variant=variant).history
        jobs = history_export.select_jobs(self._connection.find_jobs(job), variant)
        history_export.export_histories(self._db, jobs, output, format, force)
        return None

    def verify(
        self,
        job: str,
        seed: int | None = None,
        *,
        variant: str | None = None,
        all: bool = False,
        sample: int | None = None,
        processes: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> VerificationResult | VerificationSummary:
        """Train stored runs again on this machine, and compare the results bit for bit.

        Args:
            job: The ID or name. Of an experiment, one run of each job is checked by default.
            seed: As for `show`.
            variant: As for `show`.
            all: Check every run that has a result, in parallel.
            sample: Check this many runs, chosen at random, in parallel.
            processes: As for `run`.
            progress: As for `run`.

        Returns:
            `matches`, and the values that differ: for one run, or as a summary of several.

        Raises:
            RasidnetError: The run has no result, or the job needs another engine version.
        """
        from rasidnet.orchestration.bulk_verification import verify_record

        record = self._connection.find_record(job)
        return verify_record(
            self._db,
            record,
            seed=seed,
            variant_name=variant,
            check_all=all,
            sample=sample,
            processes=processes,
            progress=progress,
        )

    def trace(
        self,
        job: str,
        seed: int | None = None,
        *,
        variant: str | None = None,
        output: PathLike | None = None,
        force: bool = False,
    ) -> Trace:
        """Replay a stored run, and record its optimiser's state and its growth decisions. Nothing is stored.

        Args:
            job: The job's ID or name.
            seed: As for `show`.
            variant: As for `show`.
            output: A file for the figure; it ends in .png, .svg or .pdf.
            force: Replace an existing file.

        Returns:
            The records, and whether the replay matches the stored fingerprint. It prints as a summary.

        Raises:
            RasidnetError: The run has no result, or the job needs another engine version.
            InputError: `output` exists and `force` is False.
        """
        from rasidnet.orchestration.tracing import trace_run

        return trace_run(self._db, self._find_job(job), seed, variant, output, force)

    # Tables and models

    def inspect(self, problem: Any, **options: Unpack[TableOptions]) -> DataSummary:
        """Read a table as a job would, without training or storing anything.

        Args:
            problem: As for `run`.
            **options: The table options of `run`.

        Returns:
            The task, the columns and the row counts.

        Raises:
            InputError: A job would reject the data.
        """
        from rasidnet.planning.data_summary import inspect_data

        return inspect_data(problem, options, self._connection.load_stored_source)

    def model(self, job: str, seed: int | None = None, **selection: Unpack[ModelOptions]) -> Model:
        """Load a trained model. The best runs have the least validation (or else training) error.

        Args:
            job: The job's ID or name.
            seed: The run's seed. Defaults to the best run.
            **selection: `variant`; `ensemble`, to average that many of the best runs; and
                `max_parameters`, to consider only runs of at most that size.

        Returns:
            The model.

        Raises:
            InputError: `seed` is combined with `ensemble` or `max_parameters`, or too few runs qualify.
        """
        from rasidnet.results.model_export import load_job_model

        return load_job_model(self._db, self._find_job(job), seed=seed, **selection)

    def export(
        self,
        job: str,
        path: PathLike,
        format: str | None = None,
        *,
        seed: int | None = None,
        precision: formats.Precision = "double",
        force: bool = False,
        **selection: Unpack[ModelOptions],
    ) -> Model:
        """Write the model that `model` selects to a file.

        Args:
            job: The job's ID or name.
            path: The file to write.
            format: The export format. Defaults to the one that the suffix of `path` implies.
            seed: As for `model`.
            precision: `single` writes C with `float`. `Model.summarise_c_code` states its deviation.
            force: Replace an existing file.
            **selection: As for `model`.

        Returns:
            The model that was written.

        Raises:
            InputError: `path` exists and `force` is False, or `format` is unknown.
        """
        format = formats.resolve_format(format, path)
        formats.check_precision(format, precision)
        check_output_path(path, force=force)
        model = self.model(job, seed, **selection)
        model.save(path, format, precision=precision, force=force)
        return model

    def export_all(
        self,
        job: str,
        output_directory: PathLike,
        format: str | None = None,
        *,
        variant: str | None = None,
        max_parameters: int | None = None,
        precision: formats.Precision = "double",
        force: bool = False,
    ) -> list[Path]:
        """Write every trained run to its own file, named VARIANT_seed_S.

        Each job of an experiment gets a subdirectory.

        Args:
            job: The job's ID or name.
            output_directory: Created if necessary.
            format: The export format. Defaults to JSON.
            variant: Only this variant's runs.
            max_parameters: Only runs of at most this size.
            precision: As for `export`.
            force: Replace existing files.

        Returns:
            The paths that were written.

        Raises:
            InputError: One of the files exists and `force` is False. Nothing is written.
        """
        from rasidnet.results.model_export import export_all_runs

        return export_all_runs(
            self._db,
            self._connection.find_jobs(job),
            output_directory,
            format,
            variant=variant,
            max_parameters=max_parameters,
            precision=precision,
            force=force,
        )

    def export_best(
        self,
        job: str,
        output_directory: PathLike,
        format: str | None = None,
        *,
        seed: int | None = None,
        precision: formats.Precision = "double",
        force: bool = False,
        **selection: Unpack[ModelOptions],
    ) -> list[Path]:
        """Write one model for each job of an experiment, named problem_N_PROBLEM.

        Args:
            job: The experiment's ID or name.
            output_directory: Created if necessary.
            format: The export format. Defaults to JSON.
            seed: As for `model`.
            precision: As for `export`.
            force: Replace existing files.
            **selection: As for `model`.

        Returns:
            The paths that were written.

        Raises:
            InputError: One of the files exists and `force` is False. Nothing is written.
        """
        from rasidnet.results.model_export import export_best_models

        jobs = self._connection.find_jobs(job)
        return export_best_models(
            self._db, jobs, output_directory, format, seed=seed, precision=precision, force=force, **selection
        )

    def predict(
        self,
        model: Model | PathLike,
        table: Any,
        output: PathLike | None = None,
        *,
        ahead: int = 0,
        interval: float | None = None,
        force: bool = False,
        **options: Unpack[FileOptions],
    ) -> int:
        """Write a table's rows with their predictions as CSV. For an array, use the model's own `predict`.

        Args:
            model: A model, or the path of an exported JSON model.
            table: A table's path, or a table in memory. Columns are matched by name.
            output: The file to write. Defaults to standard output.
            ahead: Forecast this many rows past the end of a time series.
            interval: Add the bounds of prediction intervals with this coverage, such as 0.9.
            force: Replace an existing file.
            **options: How the table's file is read.

        Returns:
            The number of rows written.

        Raises:
            InputError: The table lacks an input column, or `output` exists and `force` is False.
        """
        from rasidnet.export.csv_prediction import predict_table

        return predict_table(model, table, output, ahead=ahead, interval=interval, force=force, **options)

    # Managing jobs and the service

    def jobs(self, *, rounds: bool = False) -> list[JobSummary]:
        """Return a summary of every job, oldest first. A tuning study is one entry unless `rounds` is set."""
        return administration.list_job_summaries(self._connection, rounds=rounds)

    def experiments(self) -> list[ExperimentSummary]:
        """Return a summary of every experiment and tuning study, with its jobs, oldest first."""
        return administration.list_experiment_summaries(self._connection)

    def list_job_ids(self, job: str) -> list[str]:
        """Return the IDs of an experiment's jobs, of a tuning study's confirmation, or of a job itself."""
        return [record.id for record in self._connection.find_jobs(job)]

    def status(self, job: str) -> JobStatus:
        """Return the run counts of `job`, its throughput, and the cause if it is stalled."""
        return get_status(self._connection, self._connection.find_record(job))

    def spec(self, job: str) -> dict[str, Any]:
        """Return the options that repeat `job`, as in `client.run(**client.spec(job))`."""
        return build_spec(self._connection.find_result_record(job))

    def copy(self, job: str, to: str | os.PathLike[str]) -> CopyResult:
        """Copy a job or an experiment, with its data and results, to another database, in one transaction.

        If that database already has the job, the runs are merged. Repeating a copy changes nothing.

        Args:
            job: The ID or name of the job or experiment.
            to: A SQLite path or a PostgreSQL URL. An empty database is set up.

        Returns:
            How many results were added, and how many were already there.

        Raises:
            InputError: A run has different fingerprints in the two databases. Nothing is copied.
        """
        from rasidnet.orchestration.copying import copy_record

        return copy_record(self._db, self._connection.find_record(job), to)

    def cancel(self, job: str) -> int:
        """Cancel the runs of `job` that have no result, and return their count. `resume` requeues them."""
        return job_control.cancel_job(self._connection, self._connection.find_record(job))

    def delete(self, job: str, *, force: bool = False) -> None:
        """Delete a job with its results and its data, permanently.

        Args:
            job: The job's ID or name.
            force: Delete the job even if another user owns it.

        Raises:
            InputError: Another user owns the job and `force` is False.
        """
        job_control.delete_job(self._connection, self._connection.find_record(job), force=force)

    def workers(self) -> list[Worker]:
        """Return the running workers, and those that were lost within the last hour."""
        return administration.list_workers(self._db)

    def doctor(self) -> list[HealthCheck]:
        """Check the database, the broker and the workers, and return one finding for each check."""
        return run_health_checks(self._db, self._connection.broker_url)

    def serve(self, host: str = "127.0.0.1", port: int = 8430, *, allow_host: Iterable[str] = ()) -> None:
        """Print a sign-in URL, and serve the read-only dashboard and its HTTP API until interrupted.

        The token is RASIDNET_SERVE_TOKEN, or else generated.

        Args:
            host: The address to listen on.
            port: The port to listen on; 0 selects a free one.
            allow_host: Further names to accept in the Host header, such as a proxy's.

        Raises:
            InputError: The server cannot listen on `host` and `port`.
        """
        import_optional_dependency("rasidnet.web.server", "web").run_server(self, host, port, allow_host)

    def upgrade(self) -> str:
        """Migrate the database to this release's schema, and return that schema's revision."""
        return administration.upgrade_database(self._db)

    def problems(self) -> list[method_listing.ProblemInfo]:
        """Return the built-in problems."""
        return method_listing.list_problems()

    def methods(self, *names: str) -> list[method_listing.MethodInfo]:
        """Return the methods in `names`, or else all methods, with their settings."""
        return method_listing.describe_methods(names)
