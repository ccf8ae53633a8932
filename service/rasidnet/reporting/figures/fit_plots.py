"""Figures of one network's predictions and hidden units."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rasidnet.engine.arrays import FloatArray
from rasidnet.reporting.figures import FigureNotApplicableError, style
from rasidnet.reporting.figures.network_plot import get_unit_symbol, group_nodes_by_layer
from rasidnet.reporting.figures.run_view import RunView, Surfaces
from rasidnet.reporting.figures.style import COLOURS, MUTED_COLOUR, Chart, truncate_label

MAX_UNITS = 24
MAX_UNITS_PER_ROW = 4
ROW_COLOURS = {"test": COLOURS[0], "validation": COLOURS[4], "training": "#b0b8c1"}
MAX_SCATTER_POINTS = 1000
MAX_CLASSES = 12  # with more, names and counts do not fit and are omitted


def _format_target_note(run: RunView) -> str:
    return " Of several outputs, this is the first." if run.result.network.outputs > 1 else ""


def _compute_limits(*values: FloatArray) -> tuple[float, float]:
    finite = np.concatenate([array[np.isfinite(array)] for array in values]).tolist() or [0.0]
    low, high = min(finite), max(finite)
    return (low, high) if high - low > 1e-9 * abs(high) else (low - 1 - abs(low), high + 1 + abs(high))


def _plot_surface(
    figure: Figure,
    cell: tuple[int, int, int],
    surfaces: Surfaces,
    z: FloatArray,
    limits: tuple[float, float],
    colours: str,
) -> Any:
    """The surface is rasterised: as polygons, a page of surfaces would take megabytes."""
    axes: Any = figure.add_subplot(*cell, projection="3d")
    low, high = limits
    axes.plot_surface(
        surfaces.x, surfaces.y, z, cmap=colours, vmin=low, vmax=high, lw=0, antialiased=False, rasterized=True
    )
    axes.set_zlim(limits)
    axes.view_init(32, -125)
    axes.patch.set_visible(False)
    return axes


def plot_surfaces(run: RunView) -> Chart:
    surfaces = run.surfaces
    figure = style.ReportFigure((style.get_width(), 4.6))
    figure.subplots_adjust(0.07, 0.05, 0.99, 0.96, wspace=0.16, hspace=0.22)
    value_limits, max_residual = (
        _compute_limits(surfaces.target, surfaces.fit),
        max(map(abs, _compute_limits(surfaces.residual))),
    )
    panels = (
        (f"target: {truncate_label(run.target_name, 16)}", surfaces.target, value_limits, "viridis"),
        ("fit", surfaces.fit, value_limits, "viridis"),
        ("residual", surfaces.residual, (-max_residual, max_residual), "coolwarm"),
    )
    names = [truncate_label(name, 14) for name in surfaces.names]
    for panel_index, (title, z, limits, colours) in enumerate(panels, 1):
        axes = _plot_surface(figure, (2, 2, panel_index), surfaces, z, limits, colours)
        axes.set_title(title, pad=0)
        axes.tick_params(labelsize=7.5, pad=-2)
        axes.tick_params(axis="z", pad=1)
        axes.locator_params(nbins=2)
        axes.set_xlabel(names[0], labelpad=-6, size=8)
        axes.set_ylabel(names[1], labelpad=-6, size=8)
    heatmap_axes = figure.add_axes((0.64, 0.1, 0.33, 0.33))
    corners = surfaces.x.min(), surfaces.x.max(), surfaces.y.min(), surfaces.y.max()
    heatmap_axes.imshow(
        surfaces.residual,
        "coolwarm",
        vmin=-max_residual,
        vmax=max_residual,
        origin="lower",
        extent=corners,
        aspect="auto",
    )
    heatmap_axes.set(title="residual, from above", xlabel=names[0], ylabel=names[1])
    heatmap_axes.tick_params(labelsize=7.5)
    heatmap_axes.locator_params(nbins=3)
    heatmap_axes.grid(False)
    rows = "all rows" if run.result.job.dataset else "the test rows"
    caption = (
        f"{run.subject.capitalize()} against {rows}. The residual, target minus fit, has a scale of its own."
    )
    return Chart("Target, fit and residual", caption + _format_target_note(run), figure)


def plot_unit_surfaces(run: RunView) -> Chart:
    surfaces, network = run.surfaces, run.result.network
    if not network.hidden:
        raise FigureNotApplicableError(f"{run.subject.capitalize()} has no hidden units.")
    hidden = [
        (depth, s - network.inputs)
        for depth, layer in enumerate(group_nodes_by_layer(network)[1:-1], 1)
        for s in layer
    ]
    plotted_units = hidden[:MAX_UNITS]
    column_count = min(MAX_UNITS_PER_ROW, max(2, math.ceil(math.sqrt(len(plotted_units)))))
    row_count = math.ceil(len(plotted_units) / column_count)
    height = row_count * style.get_width() / column_count * 0.95 + 0.15
    figure = style.ReportFigure((style.get_width(), height))
    figure.subplots_adjust(0, 0, 1, 1 - 0.2 / height, wspace=0, hspace=0.1)
    for panel_index, (depth, u) in enumerate(plotted_units, 1):
        axes = _plot_surface(
            figure,
            (row_count, column_count, panel_index),
            surfaces,
            surfaces.units[u],
            _compute_limits(surfaces.units[u]),
            "viridis",
        )
        axes.set_axis_off()
        axes.set_box_aspect((4, 4, 2), zoom=1.05)
        axes.view_init(48, -125)
        axes.set_title(f"h{u + 1}: {get_unit_symbol(network.kinds[u])}, layer {depth}", y=0.97, size=8.5)
    caption = f"The output of each hidden unit of {run.subject} over the two inputs, each on its own scale."
    caption += f" These are the first {MAX_UNITS} of {len(hidden)}." if len(hidden) > MAX_UNITS else ""
    return Chart("The units' surfaces", caption, figure)


def _plot_confusion_matrix(run: RunView, classes: tuple[str, ...]) -> Chart:
    part_name = list(run.rows)[-1]
    counts, figure = (
        run.compute_confusion_matrix(run.rows[part_name], classes),
        style.create_figure(3.8),
    )
    axes = figure.add_subplot()
    fractions = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    axes.imshow(fractions, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if len(classes) <= MAX_CLASSES:
        names = [truncate_label(name, 14) for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=90 * (len(names) * max(map(len, names)) > 36))
        axes.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if fractions[row, column] > 0.55 else style.TEXT_COLOUR
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=8.5)
    axes.set(xlabel="predicted class", ylabel="actual class")
    axes.grid(False)
    caption = f"How {run.subject} classifies the {part_name} rows; blue is the fraction of each class."
    return Chart("Predicted against actual", caption, figure)


def plot_predicted_vs_actual(run: RunView) -> Chart:
    if classes := run.result.encoding.classes:
        return _plot_confusion_matrix(run, classes)
    names = list(run.rows)[::-1]  # test rows lie on top
    colours = [ROW_COLOURS[name] for name in names]
    figure, axes = style.create_figure_with_legend([f"{name} rows" for name in names], colours)
    fits = [run.compute_fit(run.rows[name]) for name in names]
    for layer, ((actual, predicted), colour) in enumerate(zip(fits, colours, strict=True)):
        step = math.ceil(len(actual) / MAX_SCATTER_POINTS)
        axes.plot(
            actual[::step], predicted[::step], "o", color=colour, ms=3.5, mew=0, alpha=0.7, zorder=5 - layer
        )
    limits = _compute_limits(*(actual for actual, _ in fits))
    axes.plot(limits, limits, color=MUTED_COLOUR, linewidth=1, linestyle="--")
    axes.set(xlabel=f"actual {truncate_label(run.target_name, 40)}", ylabel="predicted")
    caption = f"The predictions of {run.subject}; a perfect one lies on the dashed line."
    if any(len(actual) > MAX_SCATTER_POINTS for actual, _ in fits):
        caption += f" At most {MAX_SCATTER_POINTS:,} rows of each kind are drawn."
    return Chart("Predicted against actual", caption + _format_target_note(run), figure)
