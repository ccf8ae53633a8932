"""Figures of the distribution of runs over seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from rasidnet.analysis.binomial import Interval
from rasidnet.analysis.job_stats import VariantStats
from rasidnet.analysis.quantiles import compute_quantile
from rasidnet.reporting.figures import FigureNotApplicableError, curve_data, style
from rasidnet.reporting.figures.report_group import ReportGroup
from rasidnet.reporting.figures.style import MUTED_COLOUR, TEXT_COLOUR, Chart, ReportFigure, truncate_label
from rasidnet.reporting.phrases import METRIC_LABELS, format_criterion
from rasidnet.text_formatting import format_count, format_percent

MAX_BARS = 24
MAX_DOTS = 400


class RateBar(NamedTuple):
    """One row of a figure of success rates."""

    label: str
    rate: float | None  # None if `interval` is an interim one
    interval: Interval
    annotation: str
    colour: str


def create_variant_axes(group: ReportGroup) -> tuple[ReportFigure, Axes]:
    """Return a figure with a legend of the variants that get a curve."""
    names = list(group.plotted_results)
    return style.create_figure_with_legend(names, [group.colours[name] for name in names])


def draw_rate_bars(bars: Sequence[RateBar], axis_label: str) -> ReportFigure:
    """Return a figure with one row per bar, from the top down."""
    figure = style.create_figure(0.7 + (0.7 if len(bars) <= 4 else 0.46) * len(bars))
    axes = figure.add_subplot()
    for row, bar in enumerate(bars):
        if bar.rate is None:
            axes.plot(bar.interval, (row, row), "|:", color=bar.colour, clip_on=False)
        else:
            axes.plot(bar.interval, (row, row), color=bar.colour, **style.INTERVAL_BAR)
            axes.plot(bar.rate, row, "o", color=bar.colour, markersize=7, clip_on=False)
        label = truncate_label(bar.label, max(8, style.get_line_capacity() - 4 - len(bar.annotation)))
        for x, alignment, text in (0, "left", label), (1, "right", bar.annotation):
            axes.annotate(text, (x, row), (0, 8), textcoords="offset points", ha=alignment)
    axes.set(xlim=(-0.01, 1.01), ylim=(len(bars) - 0.6, -0.7), yticks=[], xlabel=axis_label)
    axes.spines["left"].set_visible(False)
    style.set_percent_ticks(axes.xaxis)
    return figure


def _build_rate_bar(variant: VariantStats, colour: str) -> RateBar:
    if variant.interval and variant.success_rate is not None:
        annotation = f"{variant.successes:,}/{variant.runs:,} = {format_percent(variant.success_rate)}"
        return RateBar(variant.name, variant.success_rate, variant.interval, annotation, colour)
    interval = variant.interim.interval if variant.interim else (0.0, 1.0)
    return RateBar(variant.name, None, interval, f"{variant.finished:,}/{variant.runs:,} done", colour)


def plot_success_rates(group: ReportGroup) -> Chart:
    group.require_goal()
    variants = group.compute_top_variant_stats(MAX_BARS)
    bars = [_build_rate_bar(variant, group.colours.get(variant.name, MUTED_COLOUR)) for variant in variants]
    caption = f"Success is {format_criterion(group.criterion)}. Bars are 95% intervals."
    if any(variant.interim for variant in variants):
        caption += " A dotted line is the interim interval of an unfinished variant."
    if len(variants) < len(group.results):
        caption += f" These are the best {len(variants)} of {len(group.results):,} variants."
    return Chart("Success rates", caption, draw_rate_bars(bars, "success rate"))


def _draw_rate_bands(
    group: ReportGroup, bands: Sequence[curve_data.Band], **axis_labels: str
) -> ReportFigure:
    """`bands` has one entry per plotted variant, all with the same range of x."""
    figure, axes = create_variant_axes(group)
    for name, band in zip(group.plotted_results, bands, strict=True):
        colour = group.colours[name]
        axes.fill_between(band.x, band.low, band.high, step="post", color=colour, alpha=0.14, linewidth=0)
        axes.plot(band.x, band.middle, drawstyle="steps-post", color=colour)
    start, end = bands[0].x[0], bands[0].x[-1]
    axes.set(xscale="log", xlim=(start, max(end, 1.01 * start)), ylim=(-0.02, 1.02), **axis_labels)
    style.set_log_ticks(axes.xaxis)
    style.set_percent_ticks(axes.yaxis)
    return figure


def plot_success_by_cost(group: ReportGroup) -> Chart:
    group.require_goal()
    variants = list(group.plotted_results.values())
    start, end = curve_data.compute_cost_range(variants, group.cost_metric)
    bands = [
        curve_data.compute_success_by_cost(results, group.cost_metric, start, end) for results in variants
    ]
    figure = _draw_rate_bands(group, bands, xlabel=METRIC_LABELS[group.cost_metric], ylabel="seeds solved")
    caption = "Further left is cheaper, higher is more reliable. Bands are 95% intervals at each cost."
    return Chart("Seeds solved against cost", caption + group.omission_note, figure)


def _compute_error_range(group: ReportGroup) -> tuple[float, float]:
    """Exclude the largest 2% of errors, since one outlier would compress the rest of the axis."""
    errors = [np.sort(results.metrics[group.error_metric]) for results in group.plotted_results.values()]
    if not (finite := [values[np.isfinite(values)] for values in errors if np.isfinite(values[0])]):
        raise FigureNotApplicableError(f"No run has a finite {METRIC_LABELS[group.error_metric]}.")
    low = max(curve_data.MIN_ARV, min(float(values[0]) for values in finite))
    high = min(curve_data.MAX_ARV, max(low, *(compute_quantile(values, 0.98) for values in finite)))
    margin = max(1.05, (high / low) ** 0.05)
    return min(low, high) / margin, high * margin


def plot_success_by_goal(group: ReportGroup) -> Chart:
    goal, variants = group.criterion.goal, group.plotted_results.values()
    if goal is not None and group.criterion.test_goal is None:
        bands = [curve_data.compute_success_by_training_goal(group.db, results, goal) for results in variants]
        seeds = group.describe_seeds(curve_data.MAX_GOAL_HISTORY_COUNT)
        metric, caption = "train_arv", f"The rate that each larger goal would have given, over {seeds}."
    else:
        metric, limits = group.error_metric, _compute_error_range(group)
        bands = [curve_data.compute_success_by_final_error(results, metric, *limits) for results in variants]
        caption = "The fraction of final networks that are at or below each error."
    figure = _draw_rate_bands(group, bands, xlabel=f"goal ({METRIC_LABELS[metric]})", ylabel="success rate")
    return Chart(
        "Success against goal",
        f"{caption} Bands are 95% intervals at each goal.{group.omission_note}",
        figure,
    )


def plot_error_by_size(group: ReportGroup) -> Chart:
    figure, axes = create_variant_axes(group)
    low, high = _compute_error_range(group)
    clipped_count = 0
    # Variants are offset by less than one parameter, so that equal sizes do not overlap.
    offsets = np.linspace(-0.4, 0.4, len(group.plotted_results) + 2)[1:-1]
    for (name, results), offset in zip(group.plotted_results.items(), offsets, strict=True):
        x = results.metrics["parameters"] + offset
        y = np.clip(results.metrics[group.error_metric], curve_data.MIN_ARV, high)
        clipped_count += int((y[:MAX_DOTS] == high).sum())
        colour, alpha = group.colours[name], 0.6 if len(x) <= 50 else 0.3
        axes.plot(x[:MAX_DOTS], y[:MAX_DOTS], "o", color=colour, alpha=alpha, ms=4, mew=0, clip_on=False)
        axes.plot(
            np.median(x), np.median(y), "D", color=colour, mec=TEXT_COLOUR, ms=7, zorder=3, clip_on=False
        )
    axes.set(yscale="log", ylim=(low, high), xlabel="parameters", ylabel=METRIC_LABELS[group.error_metric])
    axes.locator_params(axis="x", integer=True, nbins=7, min_n_ticks=1)
    style.set_log_ticks(axes.yaxis)
    caption = f"Dots are the runs of {group.describe_seeds(MAX_DOTS)}; diamonds are medians."
    if clipped_count:
        caption += f" The top edge holds {format_count(clipped_count, 'run')} with a larger error."
    return Chart("Error against size", caption + group.omission_note, figure)
