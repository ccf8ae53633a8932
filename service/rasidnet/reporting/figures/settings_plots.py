"""Figures of how the settings of a grid change the success rate or the error."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from rasidnet.analysis.main_effects import MIN_SETTING_COUNT, compute_main_effects
from rasidnet.reporting.figures import FigureNotApplicableError, curve_data, style
from rasidnet.reporting.figures.heatmap_data import Heatmap, compute_heatmaps
from rasidnet.reporting.figures.report_group import ReportGroup
from rasidnet.reporting.figures.style import MUTED_COLOUR, TEXT_COLOUR, Chart, truncate_label
from rasidnet.reporting.phrases import METRIC_LABELS, format_setting_value
from rasidnet.text_formatting import format_number, format_percent

MAX_ANNOTATED_COLUMNS = 8  # with more, a colour bar replaces the numbers
MAX_EFFECT_ROWS = 60


def draw_heatmap(axes: Axes, heatmap: Heatmap, is_rate: bool) -> None:
    """Draw success rates on a linear colour scale, or errors on a logarithmic one."""
    values = heatmap.values if is_rate else np.clip(heatmap.values, curve_data.MIN_ARV, curve_data.MAX_ARV)
    finite = values[np.isfinite(heatmap.values)].tolist() or [1.0]
    norm = Normalize(0, 1) if is_rate else LogNorm(min(finite), max(finite) * 1.001, clip=True)
    mesh = axes.pcolormesh(values, cmap="Blues" if is_rate else "Blues_r", norm=norm, edgecolors="white")
    if values.shape[1] <= MAX_ANNOTATED_COLUMNS:
        for (row, column), value in np.ndenumerate(heatmap.values):
            text = "…" if math.isnan(value) else format_percent(value) if is_rate else format_number(value)
            is_dark = not math.isnan(value) and mesh.to_rgba(values[row, column])[1] < 0.6
            colour = "white" if is_dark else TEXT_COLOUR
            axes.text(
                column + 0.5, row + 0.5, text, ha="center", va="center_baseline", color=colour, size=8.5
            )
    else:
        colour_bar = axes.figure.colorbar(mesh, ax=axes)
        (style.set_percent_ticks if is_rate else style.set_log_ticks)(colour_bar.ax.yaxis)
    for axis, key, labels in zip((axes.yaxis, axes.xaxis), heatmap.keys, heatmap.labels, strict=True):
        axis.set_ticks(np.arange(len(labels)) + 0.5, [truncate_label(text, 32) for text in labels])
        axis.set_label_text(truncate_label(key, 40))
    available_width = style.get_line_capacity() - 4 - min(32, max(map(len, heatmap.labels[0])))
    column_width = available_width // values.shape[1] - 1
    if all(len(part) <= column_width for text in heatmap.labels[1] for part in text.split(",")):
        lines = [
            [truncate_label(part, column_width) for part in text.split(",")] for text in heatmap.labels[1]
        ]
        axes.set_xticklabels(map("\n".join, lines))
    else:
        for label in axes.get_xticklabels():
            label.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
    axes.tick_params(length=0)
    axes.set(title=truncate_label(heatmap.title, 40), frame_on=False)
    axes.grid(False)


def plot_settings_heatmap(group: ReportGroup) -> Chart:
    heatmaps, is_rate = compute_heatmaps(group), group.criterion.has_goal
    row_counts = [len(heatmap.values) for heatmap in heatmaps]
    heights = [1.2 + row_count * (0.5 if row_count <= 5 else 0.22) for row_count in row_counts]
    figure = style.create_figure(sum(heights))
    panels = figure.subplots(len(heatmaps), squeeze=False, height_ratios=heights)[:, 0]
    for axes, heatmap in zip(panels, heatmaps, strict=True):
        draw_heatmap(axes, heatmap, is_rate)
    label = "success rate" if is_rate else f"median {METRIC_LABELS[group.ranking_metric]}"
    caption = f"The {label} of each pair of settings; bluer is better. Similar cells may differ by chance."
    return Chart("The grid of settings", caption, figure)


def plot_main_effects(group: ReportGroup) -> Chart:
    is_rate = group.criterion.has_goal
    effects = compute_main_effects(list(group.results.values()))
    if not effects:
        raise FigureNotApplicableError(
            f"Main effects need a finished grid of {MIN_SETTING_COUNT} or more settings."
        )
    has_several_methods = len({effect.method for effect in effects}) > 1
    rows = [
        (index, f"{effect.method}." * has_several_methods + effect.setting, level)
        for index, effect in enumerate(effects)
        for level in effect.levels
    ][:MAX_EFFECT_ROWS]
    positions = [row + 0.6 * index for row, (index, _, _) in enumerate(rows)]  # a space between settings
    figure = style.create_figure(0.9 + 0.22 * positions[-1])
    axes, scale = figure.add_subplot(), 100 if is_rate else 1
    for y, (_, _, level) in zip(positions, rows, strict=True):
        if level.effect.interval:
            axes.plot(
                np.multiply(level.effect.interval, scale), (y, y), **style.INTERVAL_BAR, color=MUTED_COLOUR
            )
        axes.plot(scale * level.effect.value, y, "o", color=TEXT_COLOUR, markersize=5)
    labels = [
        truncate_label(f"{setting}={format_setting_value(level.value)}", 28) for _, setting, level in rows
    ]
    axes.set_yticks(positions, labels)
    axes.set_ylim(positions[-1] + 0.7, -0.7)
    axes.tick_params(axis="y", length=0)
    axes.axvline(0 if is_rate else 1, color=MUTED_COLOUR, linewidth=1)
    if is_rate:
        axes.set_xlabel("change in success rate, points")
    else:
        axes.set(xscale="log", xlabel=f"factor on {METRIC_LABELS[group.ranking_metric]}")
        style.set_log_ticks(axes.xaxis)
    caption = "Each value against the whole grid, averaged over the other settings. Bars are 95% intervals."
    return Chart("Main effects of the settings", caption, figure)
