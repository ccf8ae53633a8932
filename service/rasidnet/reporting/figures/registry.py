"""Maps each figure's name to its plot function, and draws figures by name."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.reporting.figures import (
    EXPERIMENT_FIGURE_NAMES,
    FIGURE_NAMES,
    FigureNotApplicableError,
    diagnostic_plots,
    experiment_plots,
    fit_plots,
    history_plots,
    network_plot,
    run_plots,
    settings_plots,
    style,
    trace_plots,
)
from rasidnet.reporting.figures.experiment_view import ExperimentView
from rasidnet.reporting.figures.report_group import ReportGroup
from rasidnet.reporting.figures.run_view import RunView
from rasidnet.reporting.figures.style import Chart, ReportFigure

MIN_HEIGHT_FRACTION = 0.6  # of a figure's default height, which grows with its rows and its legend

log = logging.getLogger(__name__)

type View = ReportGroup | ExperimentView | RunView

PLOT_FUNCTIONS: dict[str, Callable[[ReportGroup], Chart]] = {
    "rates": run_plots.plot_success_rates,
    "cost": run_plots.plot_success_by_cost,
    "goals": run_plots.plot_success_by_goal,
    "history": history_plots.plot_histories,
    "trace": trace_plots.plot_success_and_failure,
    "size": run_plots.plot_error_by_size,
    "grid": settings_plots.plot_settings_heatmap,
    "effects": settings_plots.plot_main_effects,
}
# A job's figure that is not in PLOT_FUNCTIONS shows its best run.
RUN_PLOT_FUNCTIONS: dict[str, Callable[[RunView], Chart]] = {
    "history": history_plots.plot_run_history,
    "network": network_plot.plot_network,
    "surfaces": fit_plots.plot_surfaces,
    "units": fit_plots.plot_unit_surfaces,
    "fit": fit_plots.plot_predicted_vs_actual,
    "calibration": diagnostic_plots.plot_calibration,
    "importance": diagnostic_plots.plot_input_importance,
}
EXPERIMENT_PLOT_FUNCTIONS: dict[str, Callable[[ExperimentView], Chart]] = {
    "rates": experiment_plots.plot_mean_success_rates,
    "profile": experiment_plots.plot_performance_profile,
    "cost": experiment_plots.plot_pooled_success_by_cost,
    "problems": experiment_plots.plot_problem_heatmap,
}


class RenderedChart(NamedTuple):
    """A figure as an SVG file, with its text. It is the argument of the `render_figure` macro."""

    name: str
    title: str
    caption: str
    svg: bytes


def _get_plot_functions(view: View) -> Mapping[str, Callable[[Any], Chart]]:
    if isinstance(view, ExperimentView):
        return {name: EXPERIMENT_PLOT_FUNCTIONS[name] for name in EXPERIMENT_FIGURE_NAMES}
    if isinstance(view, RunView):
        return RUN_PLOT_FUNCTIONS

    def bind_best_run(name: str) -> Callable[[ReportGroup], Chart]:
        return lambda group: RUN_PLOT_FUNCTIONS[name](group.best_run)

    return {name: PLOT_FUNCTIONS.get(name) or bind_best_run(name) for name in FIGURE_NAMES}


def render_charts(view: View) -> list[RenderedChart]:
    """Return every figure that applies to `view`."""
    charts = []
    for name, plot_function in _get_plot_functions(view).items():
        with style.use_report_style(), contextlib.suppress(FigureNotApplicableError):
            title, caption, figure = plot_function(view)
            charts.append(RenderedChart(name, title, caption, figure.serialise("svg")))
    return charts


def draw_figure(
    view: ReportGroup | ExperimentView, name: str | None = None, size: tuple[float, float] | None = None
) -> ReportFigure:
    """Return the figure `name`, by default the main one, with `size` as its width and height in inches.

    Raises:
        InputError: `name` is unknown, or the figure does not apply to `view`.
    """
    plot_functions = _get_plot_functions(view)
    name = name or (
        "profile" if isinstance(view, ExperimentView) else "cost" if view.criterion.has_goal else "goals"
    )
    if name not in plot_functions:
        if name in FIGURE_NAMES:
            raise InputError(f"The figure {name!r} shows one problem. Name its job as EXPERIMENT/PROBLEM.")
        if name in EXPERIMENT_FIGURE_NAMES:
            raise InputError(f"The figure {name!r} needs an experiment of several problems.")
        raise make_unknown_name_error("figure", name, plot_functions)
    with style.use_report_style(width=size[0] if size else style.DEFAULT_WIDTH):
        figure = plot_functions[name](view).figure
    if size:
        if size[1] < (min_height := MIN_HEIGHT_FRACTION * figure.get_figheight()):
            log.warning("Labels may overlap: this figure needs a height of about %.1f inches.", min_height)
        figure.set_size_inches(size)
    return figure
