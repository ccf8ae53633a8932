"""A drawing of one network, layer by layer from left to right."""

import math
from collections import defaultdict

import numpy as np
from matplotlib.collections import LineCollection

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.network import (
    ARCSINE,
    EXP,
    KIND_NAMES,
    LAW_OUTPUT,
    LINEAR,
    LOG,
    POWER,
    PRODUCT_KINDS,
    SINE,
    TANH_PRODUCT,
    Network,
)
from rasidnet.reporting.figures import style
from rasidnet.reporting.figures.run_view import RunView
from rasidnet.reporting.figures.style import COLOURS, MUTED_COLOUR, Chart, truncate_label
from rasidnet.text_formatting import format_count

MAX_HEIGHT = 8.0  # inches
NODE_SPACING_INCHES = 0.34  # between the units of a layer, up to MAX_HEIGHT
MAX_DRAWN_UNIT_COUNT = 150
MAX_FULL_WIDTH_EDGES = 60  # more are drawn thinner
MAX_VECTOR_EDGES = 1000  # more are rasterised, which gives a smaller file
POSITIVE_COLOUR, NEGATIVE_COLOUR, FACTOR_COLOUR = COLOURS[0], COLOURS[1], COLOURS[2]
_MULTIPLYING_KINDS = (*PRODUCT_KINDS, POWER)
_UNIT_SYMBOLS = {
    LINEAR: "Σ",
    LAW_OUTPUT: "Σ",
    TANH_PRODUCT: "σΠ",
    EXP: "exp",
    LOG: "log",
    SINE: "sin",
    ARCSINE: "asin",
}


def get_unit_symbol(kind: int) -> str:
    return _UNIT_SYMBOLS.get(kind, "Π" if kind in _MULTIPLYING_KINDS else "σ")


def group_nodes_by_layer(network: Network) -> list[list[int]]:
    """Return the nodes of each depth, without unused inputs, sorted by the mean position of their sources."""
    units, depths = network.units(), network.compute_depths()
    nodes_by_depth = defaultdict(list)
    nodes_by_depth[0] = sorted({s for unit in units for s in unit.sources if s < network.inputs})
    for u, depth in enumerate(depths + [max(depths, default=0) + 1] * network.outputs):
        nodes_by_depth[depth].append(network.inputs + u)
    positions: dict[int, float] = {}
    for depth in sorted(nodes_by_depth):
        if 0 < depth < max(nodes_by_depth):
            nodes_by_depth[depth].sort(
                key=lambda s: np.mean([positions[t] for t in units[s - network.inputs].sources] or 0)
            )
        positions |= {
            signal: (i + 0.5) / len(nodes_by_depth[depth]) for i, signal in enumerate(nodes_by_depth[depth])
        }
    return [nodes_by_depth[depth] for depth in sorted(nodes_by_depth)]


def _compute_edge_path(start: FloatArray, end: FloatArray, skipped_layer_count: int) -> FloatArray:
    """An edge that skips layers curves outwards, so that it does not appear to end at a unit in between."""
    t = np.linspace(0, 1, 17 if skipped_layer_count else 2)[:, None]
    curvature = (
        min(0.22, 0.07 + 0.025 * skipped_layer_count)
        * (1 if start[1] + end[1] >= 1 else -1)
        * bool(skipped_layer_count)
    )
    return np.asarray(start + t * (end - start) + 4 * t * (1 - t) * np.array([0.0, curvature]))


def _plot_layer_sizes(run: RunView) -> Chart:
    network = run.result.network
    depths, kinds = np.array(network.compute_depths()), network.kinds[: network.hidden]
    hidden_kinds = np.unique(kinds).tolist()
    names = [KIND_NAMES[kind].replace("_", " ") for kind in hidden_kinds]
    colours = [COLOURS[index % len(COLOURS)] for index in range(len(names))]
    figure, axes = style.create_figure_with_legend(names, colours)
    layers, bottom = np.arange(1, depths.max() + 1), np.zeros(depths.max())
    for kind, colour in zip(hidden_kinds, colours, strict=True):
        counts = np.bincount(depths[kinds == kind] - 1, minlength=len(layers))
        axes.bar(layers, counts, bottom=bottom, color=colour)
        bottom = bottom + counts
    axes.set(xlabel="hidden layer", ylabel="units")
    axes.locator_params(integer=True)
    caption = (
        f"{run.describe_run()} Its {network.hidden:,} hidden units are too many to draw, so they are counted."
    )
    return Chart(run.subject.capitalize(), caption, figure)


def plot_network(run: RunView) -> Chart:
    if run.result.network.hidden > MAX_DRAWN_UNIT_COUNT:
        return _plot_layer_sizes(run)
    network, encoding = run.result.network, run.result.encoding
    units, columns = network.units(), group_nodes_by_layer(network)
    max_layer_size = max(map(len, columns))
    height = min(MAX_HEIGHT, max(2.6, NODE_SPACING_INCHES * max_layer_size + 0.3))
    diameter = min(
        17.0, 0.8 * 72 * height / max_layer_size, 0.47 * 72 * style.get_width() / len(columns)
    )  # points
    coordinates = {
        signal: np.array([depth, (i + 0.5) / len(column)])
        for depth, column in enumerate(columns)
        for i, signal in enumerate(column)
    }
    edges, colours, widths = [], [], []
    for signal, unit in enumerate(units, network.inputs):
        max_weight = max(map(abs, unit.weights[: len(unit.sources)]), default=0.0) or 1.0
        for source, weight in zip(unit.sources, unit.weights, strict=False):
            edges.append(
                _compute_edge_path(
                    coordinates[source],
                    coordinates[signal],
                    int(coordinates[signal][0] - coordinates[source][0]) - 1,
                )
            )
            colours.append(
                FACTOR_COLOUR
                if unit.kind in _MULTIPLYING_KINDS
                else POSITIVE_COLOUR
                if weight >= 0
                else NEGATIVE_COLOUR
            )
            widths.append(0.9 if unit.kind in _MULTIPLYING_KINDS else 0.4 + 1.6 * abs(weight) / max_weight)

    figure = style.create_figure(height)
    axes = figure.add_subplot()
    width_scale = min(1.0, math.sqrt(MAX_FULL_WIDTH_EDGES / max(1, len(edges))))
    lines = LineCollection(
        edges, colors=colours, linewidths=[width_scale * width for width in widths], alpha=0.55
    )
    lines.set(zorder=1, rasterized=len(edges) > MAX_VECTOR_EDGES)
    axes.add_collection(lines)
    names = [*encoding.get_feature_names(), *[""] * network.hidden, *encoding.get_output_names()]
    outline_colours, areas = [], []
    for signal, (x, y) in coordinates.items():
        kind = units[signal - network.inputs].kind if signal >= network.inputs else None
        outline_colour = (
            MUTED_COLOUR if kind is None else FACTOR_COLOUR if kind in _MULTIPLYING_KINDS else POSITIVE_COLOUR
        )
        outline_colours.append(outline_colour)
        areas.append((diameter * (0.5 if kind is None else 1)) ** 2)
        if kind is not None and diameter >= 8:
            axes.text(
                x,
                y,
                get_unit_symbol(kind),
                ha="center",
                va="center_baseline",
                fontsize=(0.55 if len(get_unit_symbol(kind)) < 3 else 0.42) * diameter,
                color=outline_colour,
            )
        if names[signal] and 72 * height / len(columns[int(x)]) >= 7:
            side, align = (-0.5, "right") if kind is None else (0.75, "left")
            text = truncate_label(names[signal], 14)
            axes.annotate(
                text, (x, y), (side * diameter, 0), textcoords="offset points", ha=align, va="center", size=8
            )
    node_x, node_y = np.array(list(coordinates.values())).T
    nodes = axes.scatter(
        node_x, node_y, areas, "white", edgecolors=outline_colours, linewidths=min(1.0, diameter / 4)
    )
    nodes.set(zorder=2, clip_on=False, rasterized=len(areas) > MAX_VECTOR_EDGES)
    axes.set_axis_off()
    axes.autoscale()
    axes.invert_yaxis()
    unused_input_count = network.inputs - len(columns[0])
    caption = f"{run.describe_run()} " + "Π multiplies its green connections. " * bool(network.product_units)
    caption += (
        "Σ adds, and σ is the sigmoid of a sum: "
        "blue weights are positive, orange negative, and thick ones large."
    )
    caption += f" It ignores {format_count(unused_input_count, 'input')}." if unused_input_count else ""
    if network.is_law:
        formula_lines = run.result.model.formula().replace("\n    ", " ").splitlines()
        equations = [line for line in formula_lines if line and not line.startswith("#")]
        caption += f" It is a law, in which each factor has an exponent: {'; '.join(equations)}"
    return Chart(run.subject.capitalize(), caption, figure)
