"""Figures of a run's model on held-out rows: its calibration, and the importance of its inputs."""

import math

import numpy as np

from rasidnet.analysis.binomial import compute_wilson_interval
from rasidnet.export.model import Model
from rasidnet.inference.diagnostics import compute_calibration_bins, compute_input_importances
from rasidnet.reporting.figures import FigureNotApplicableError, style
from rasidnet.reporting.figures.run_view import RunView
from rasidnet.reporting.figures.style import COLOURS, MUTED_COLOUR, Chart, truncate_label

MAX_INPUT_COUNT = 15


def _get_model(run: RunView) -> Model:
    if run.result.run.train_arv is None:
        raise FigureNotApplicableError("The run diverged, so it has no model.")
    return run.result.model


def plot_calibration(run: RunView) -> Chart:
    model, part_name = _get_model(run), list(run.rows)[-1]
    if not model.classes:
        raise FigureNotApplicableError("Calibration applies to classes. Use the figure `fit`.")
    bins = compute_calibration_bins(model, run.rows[part_name])
    counts = [max(1, round(count)) for count in bins.row_counts]
    low, high = np.array(
        [compute_wilson_interval(p * n, n) for p, n in zip(bins.observed, counts, strict=True)]
    ).T
    limit = min(1.0, 1.05 * max(high.max(), bins.predicted.max()))
    figure = style.create_figure()
    axes = figure.add_subplot()
    axes.plot([0, limit], [0, limit], color=MUTED_COLOUR, linewidth=1, linestyle="--")
    axes.vlines(bins.predicted, low, high, color=COLOURS[0], linewidth=1.2)
    axes.plot(bins.predicted, bins.observed, "o", color=COLOURS[0], ms=5)
    event = truncate_label(model.classes[1], 24) if len(model.classes) == 2 else "the predicted class"
    axes.set(xlabel=f"predicted probability of {event}", ylabel="observed frequency")
    caption = (
        f"The {part_name} rows, grouped by the probability that {run.subject} gives. Calibrated "
        "probabilities lie on the dashed line. Bars are 95% intervals."
    )
    if model.held_out.rows:
        caption += f" Held out: {'; '.join(model.held_out.format_lines())}."
    return Chart("Calibration", caption, figure)


def plot_input_importance(run: RunView) -> Chart:
    model, part_name = _get_model(run), list(run.rows)[-1]
    importances = compute_input_importances(model, run.rows[part_name])
    if not all(math.isfinite(item.increase + item.deviation) for item in importances):
        raise FigureNotApplicableError("The network overflows on shuffled rows.")
    names, increases, deviations = zip(*importances[:MAX_INPUT_COUNT], strict=True)
    figure = style.create_figure(0.9 + 1.2 * style.LINE_HEIGHT * len(names))
    axes = figure.add_subplot()
    axes.barh(range(len(names)), increases, 0.65, xerr=deviations, color=COLOURS[0], ecolor=style.TEXT_COLOUR)
    axes.set_yticks(range(len(names)), [truncate_label(name, 20) for name in names])
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.set_xlabel(f"increase in {'log loss' if model.classes else 'ARV'}")
    caption = (
        f"How much the error of {run.subject} on the {part_name} rows grows when one input is shuffled, with "
        "its standard deviation over the shuffles. Correlated inputs can substitute for each other."
    )
    if len(importances) > len(names):
        caption += f" These are the largest {len(names)} of {len(importances):,}."
    return Chart("Input importance", caption, figure)
