"""Figures of an experiment's variants across its problems."""

import numpy as np
from matplotlib.axes import Axes

from rasidnet.analysis.metrics import RATE
from rasidnet.reporting.figures import FigureNotApplicableError, curve_data, style
from rasidnet.reporting.figures.experiment_view import ExperimentView
from rasidnet.reporting.figures.heatmap_data import Heatmap
from rasidnet.reporting.figures.run_plots import MAX_BARS, RateBar, draw_rate_bars
from rasidnet.reporting.figures.settings_plots import draw_heatmap
from rasidnet.reporting.figures.style import MUTED_COLOUR, Chart, ReportFigure
from rasidnet.reporting.phrases import METRIC_LABELS, format_profile_metric
from rasidnet.text_formatting import format_count, format_percent

MAX_HEATMAP_ROWS, MAX_HEATMAP_COLUMNS = 120, 24


def _create_variant_axes(view: ExperimentView) -> tuple[ReportFigure, Axes]:
    names = view.plotted_names
    return style.create_figure_with_legend(
        [view.labels[name] for name in names], [view.colours[name] for name in names]
    )


def _format_fraction_axes(axes: Axes, start: float, end: float) -> None:
    axes.set(xscale="log", xlim=(start, end), ylim=(-0.02, 1.02))
    style.set_log_ticks(axes.xaxis)
    style.set_percent_ticks(axes.yaxis)


def plot_mean_success_rates(view: ExperimentView) -> Chart:
    view.require_goal()
    bars = [
        RateBar(
            view.labels[variant.name],
            variant.mean_success_rate,
            variant.interval,
            format_percent(variant.mean_success_rate or 0),
            view.colours.get(variant.name, MUTED_COLOUR),
        )
        for variant in view.comparison.summary[:MAX_BARS]
        if variant.interval and variant.mean_rank
    ]
    if not bars:
        raise FigureNotApplicableError("No variant can be ranked until all runs on every problem are done.")
    problems = format_count(len(view.comparison.problems), "problem")
    caption = f"The mean over {problems} of equal weight. Bars are 95% intervals over seeds."
    return Chart("Mean success rates", caption, draw_rate_bars(bars, "mean success rate"))


def plot_performance_profile(view: ExperimentView) -> Chart:
    profile = view.compute_profile()
    ratios = np.sort([profile.ratios[name] for name in view.plotted_names])
    end = 1.2 * float(ratios.max(initial=2.0, where=np.isfinite(ratios)))
    figure, axes = _create_variant_axes(view)
    for name, variant_ratios in zip(view.plotted_names, ratios, strict=True):
        x = np.concatenate(([1.0], variant_ratios[np.isfinite(variant_ratios)], [end]))
        y = np.searchsorted(variant_ratios, x, "right") / len(variant_ratios)
        axes.plot(x, y, drawstyle="steps-post", color=view.colours[name], alpha=0.9)
    _format_fraction_axes(axes, 1.0, end)
    metric = format_profile_metric(profile)
    axes.set_xticks([1, *(tick for tick in axes.get_xticks() if 1.1 < tick <= end)])
    axes.set(xlabel=f"{metric} ÷ best", ylabel="fraction of problems")
    caption = (
        f"The fraction of problems on which a variant is within each factor of the best {metric}. Higher is "
        "better. The left edge shows how often it is the best."
    )
    return Chart("Performance profile", caption + view.omission_note, figure)


def plot_pooled_success_by_cost(view: ExperimentView) -> Chart:
    view.require_goal()
    x = np.geomspace(*view.compute_cost_range(), 2 * curve_data.MAX_POINT_COUNT)
    figure, axes = _create_variant_axes(view)
    for name in view.plotted_names:
        axes.plot(
            x, view.compute_pooled_success_by_cost(name, x), drawstyle="steps-post", color=view.colours[name]
        )
    _format_fraction_axes(axes, x[0], x[-1])
    axes.set(xlabel=METRIC_LABELS[view.cost_metric], ylabel="runs solved")
    caption = (
        "All problems together, each with equal weight. Further left is cheaper, higher is more reliable."
    )
    return Chart("Runs solved against cost", caption + view.omission_note, figure)


def plot_problem_heatmap(view: ExperimentView) -> Chart:
    comparison = view.comparison
    problems, variants = comparison.problems[:MAX_HEATMAP_ROWS], comparison.summary[:MAX_HEATMAP_COLUMNS]
    values = np.array(
        [[variant.by_problem.get(problem) for variant in variants] for problem in problems], float
    )
    if np.isnan(values).all():
        raise FigureNotApplicableError("No variant has all its runs done on any problem.")
    labels = [view.labels[variant.name] for variant in variants]
    heatmap = Heatmap("", ["", ""], [problems[::-1], labels], values[::-1])
    figure = style.create_figure(1.4 + len(problems) * (0.32 if len(problems) <= 12 else 0.19))
    is_rate = comparison.measure == RATE
    draw_heatmap(figure.add_subplot(), heatmap, is_rate)
    metric = "success rate" if is_rate else f"median {METRIC_LABELS[comparison.measure]}"
    caption = f"The {metric} of each variant on each problem; bluer is better."
    if values.shape != (len(comparison.problems), len(comparison.summary)):
        caption += f" These are the first {len(problems)} problems and {len(variants)} variants."
    return Chart("Problems and variants", caption, figure)
