"""The figures of jobs, of an experiment or of one run, as `Client` offers them."""

from pathlib import Path

from rasidnet.atomic_files import PathLike, check_output_path, write_file_atomically
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.reporting.figures import registry, style, trace_plots
from rasidnet.reporting.figures.experiment_view import ExperimentView
from rasidnet.reporting.figures.report_group import ReportGroup
from rasidnet.reporting.figures.run_view import RunView
from rasidnet.reporting.subjects import Subject
from rasidnet.results.run_result import RunResult
from rasidnet.results.tracing import RunTrace


def check_figure_path(output: PathLike, force: bool) -> str:
    """Return the file format that the suffix of `output` names.

    Raises:
        InputError: The suffix is unknown, or `output` cannot be written.
    """
    format = Path(output).suffix.lower().removeprefix(".")
    if format not in style.METADATA_BY_FORMAT:
        raise InputError(f"{format_option('output')} must end in .png, .svg or .pdf, got {str(output)!r}.")
    check_output_path(output, force=force)
    return format


def _build_view(subject: Subject, cost: str | None = None) -> ReportGroup | ExperimentView:
    """Return the input of the figures of `subject`, with `cost` on their cost axis.

    Raises:
        InputError: The jobs cannot share a figure, or `cost` is unknown.
    """
    if mismatches := subject.format_mismatches():
        raise InputError(f"These jobs have different {mismatches}. Plot them separately.")
    if subject.experiments:
        return ExperimentView(subject.group_by_problem(), cost)
    return ReportGroup(subject.db, subject.variants, cost)


def plot_subject(
    subject: Subject,
    name: str | None,
    size: tuple[float, float] | str | None,
    cost: str | None,
    output: PathLike | None,
    force: bool,
) -> style.ReportFigure:
    """Draw the figure `name`, and write it to `output` if that is given. See `Client.plot`."""
    format = None if output is None else check_figure_path(output, force)
    inches = None if size is None else style.validate_size(size)
    figure = registry.draw_figure(_build_view(subject, cost), name, inches)
    if output is not None and format is not None:
        write_file_atomically(output, figure.serialise(format), force=force)
    return figure


def render_subject_charts(subject: Subject) -> list[registry.RenderedChart]:
    """Return every figure that applies to `subject`; none if its jobs cannot share a figure."""
    return [] if subject.format_mismatches() else registry.render_charts(_build_view(subject))


def render_run_charts(result: RunResult) -> list[registry.RenderedChart]:
    """Return every figure that applies to one run."""
    return registry.render_charts(RunView(result))


def write_trace_figure(trace: RunTrace, output: PathLike, force: bool) -> None:
    """Draw every value of `trace` against the iteration, and write the figure to `output`."""
    format = check_figure_path(output, force)
    with style.use_report_style():
        label = f"seed {trace.seed} of {trace.variant}: {trace.outcome}"
        figure = trace_plots.draw_traces({label: trace}, trace.list_sample_names())
    write_file_atomically(output, figure.serialise(format), force=force)
