"""Figures of the training ARV against cost."""

import math

import numpy as np
from matplotlib.axes import Axes

from rasidnet.engine.history import Event
from rasidnet.reporting.figures import curve_data, style
from rasidnet.reporting.figures.report_group import ReportGroup
from rasidnet.reporting.figures.run_plots import create_variant_axes
from rasidnet.reporting.figures.run_view import RunView
from rasidnet.reporting.figures.style import COLOURS, MUTED_COLOUR, Chart
from rasidnet.reporting.phrases import METRIC_LABELS

MAX_MARKERS = 40
EVENT_MARKERS = {
    Event.UNIT: ("o", "unit added"),
    Event.LAYER: ("D", "layer added"),
    Event.PRUNED: ("v", "pruned"),
    Event.ESCAPE: ("^", "escape"),
}


def _format_history_axes(
    axes: Axes, x_limits: tuple[float, float], min_arv: float, goal: float | None
) -> None:
    low = min(goal or math.inf, min_arv)
    axes.set(xscale="log", yscale="log", xlim=x_limits, ylim=(low / 1.8, max(2.0, 2 * low)))
    if goal:
        axes.axhline(goal, color=MUTED_COLOUR, linestyle="--", linewidth=1)
        axes.annotate(
            "goal", (0, goal), (4, 3), axes.get_yaxis_transform(), "offset points", color=MUTED_COLOUR
        )
    style.set_log_ticks(axes.xaxis)
    style.set_log_ticks(axes.yaxis)


def plot_histories(group: ReportGroup) -> Chart:
    figure, axes = create_variant_axes(group)
    bands, has_growth = [], False
    for name, results in group.plotted_results.items():
        band, events = curve_data.compute_history_quartiles(group.db, results, group.cost_metric)
        colour = group.colours[name]
        axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.14, linewidth=0)
        axes.plot(band.x, band.middle, color=colour)
        for marker, is_layer in ("o", False), ("D", True):
            x = [event.cost for event in events[:MAX_MARKERS] if event.opens_layer == is_layer]
            y = np.interp(x, band.x, band.middle)
            axes.plot(
                x, y, marker, color=colour, markersize=4 + is_layer, mfc=colour if is_layer else "white"
            )
        bands.append(band)
        has_growth |= bool(events)
    # Predicting the mean gives an ARV of 1. Random search can stay above that for decades of cost.
    start = min(float(band.x[max(0, int(np.argmax(band.low < 0.9)) - 10)]) for band in bands)
    end = 1.05 * max(band.x[-1] for band in bands)
    _format_history_axes(
        axes, (start, end), min(float(band.low.min()) for band in bands), group.criterion.goal
    )
    axes.set(xlabel=METRIC_LABELS[group.cost_metric], ylabel="lowest training ARV")
    caption = f"The median and the quartiles over {group.describe_seeds(curve_data.MAX_HISTORY_COUNT)}."
    if has_growth:
        caption += " Circles mark when the median run adds a unit, diamonds when it opens a layer."
    return Chart("Training histories", caption + group.omission_note, figure)


def plot_run_history(run: RunView) -> Chart:
    history = run.result.history
    x, y = np.maximum(history["evaluations"], 1), curve_data.clip_arvs(history["arv"])
    figure = style.create_figure()
    axes = figure.add_subplot()
    axes.plot(x, y, color=COLOURS[0], drawstyle="steps-post")
    for (event, (marker, label)), colour in zip(EVENT_MARKERS.items(), COLOURS[1:], strict=False):
        if (mask := history["event"] == event).any():
            axes.plot(x[mask], y[mask], marker, color=colour, markersize=4.5, mfc="white", label=label)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(
            loc="outside lower center", ncols=len(EVENT_MARKERS), handletextpad=0.1, columnspacing=0.6
        )
    _format_history_axes(axes, (0.9 * x[0], 1.2 * x[-1]), float(y.min()), run.result.job.goal)
    axes.set(xlabel="evaluations", ylabel="training ARV")
    return Chart("Training history", "The training ARV at each recorded point of this run.", figure)
