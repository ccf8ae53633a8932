"""Figures of replayed runs: one run's trace, and a typical failure beside a typical success."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rasidnet import method_registry
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.engine.arrays import BoolArray, FloatArray
from rasidnet.reporting.figures import FigureNotApplicableError, style
from rasidnet.reporting.figures.report_group import ReportGroup
from rasidnet.reporting.figures.style import COLOURS, MUTED_COLOUR, Chart
from rasidnet.reporting.trace_summary import describe_progress, get_value_label
from rasidnet.results.run_result import select_runs
from rasidnet.results.tracing import RunTrace, replay_run

PANEL_HEIGHT = 0.95  # inches
MAX_VALUE_PANELS = 8
MAX_REPLAY_CPU_SECONDS = 5.0  # a report does not replay a longer run
MIN_LOG_SCALE_RATIO = 30.0  # a panel whose positive values span this ratio is logarithmic
REPORT_VALUE_NAMES = ["success_ratio"]


def _mark_decisions(axes: Axes, trace: RunTrace, colour: str) -> None:
    for is_rejected, marker in (False, "o"), (True, "x"):
        points = [
            (decision["iteration"], decision["arv"])
            for decision in trace.decisions
            if "arv" in decision and str(decision["kind"]).endswith("rejected") == is_rejected
        ]
        if points:
            axes.plot(*np.transpose(points), marker, color=colour, markersize=3.5, markeredgewidth=0.8)


def _draw_panel(axes: Axes, name: str, traces: Mapping[str, RunTrace]) -> None:
    is_curve, numbers = name in ("arv", "parameters"), []
    for trace, colour in zip(traces.values(), COLOURS, strict=False):
        iterations, values = trace.get_series(name)
        if values.dtype.kind == "U":
            axes.plot(
                iterations,
                [style.truncate_label(text, 16) for text in values],
                "|",
                color=colour,
                alpha=0.1,
                rasterized=True,
            )
            axes.margins(y=0.4)
            continue
        numbers += values[np.isfinite(values)].tolist()
        if is_curve:
            axes.plot(iterations, values, color=colour, linewidth=0.8)
        else:  # these oscillate faster than they are sampled, so a line would mislead
            axes.plot(iterations, values, ".", color=colour, markersize=1.2, alpha=0.5, rasterized=True)
        if name == "arv":
            _mark_decisions(axes, trace, colour)
    if numbers and 0 < MIN_LOG_SCALE_RATIO * min(numbers) < max(numbers) and name != "success_ratio":
        axes.set_yscale("log")
        style.set_log_ticks(axes.yaxis)
    elif name == "parameters":
        axes.locator_params(axis="y", integer=True, min_n_ticks=1)
    axes.set_ylabel(style.truncate_label(get_value_label(name), 10, 2))


def draw_traces(traces: Mapping[str, RunTrace], value_names: list[str]) -> style.ReportFigure:
    """Draw the ARV, the parameter count and `value_names` against the iteration, for each labelled trace."""
    names = ["arv", "parameters", *value_names[:MAX_VALUE_PANELS]]
    figure = style.create_figure(PANEL_HEIGHT * (len(names) + 2))
    panels = figure.subplots(len(names), sharex=True, height_ratios=[2.2] + [1] * (len(names) - 1))
    for axes, name in zip(panels, names, strict=True):
        _draw_panel(axes, name, traces)
    if goal := next(iter(traces.values())).goal:
        panels[0].axhline(goal, color=MUTED_COLOUR, linestyle="--", linewidth=0.8)
    panels[-1].set_xlabel("iterations")
    panels[-1].set_xscale("log", nonpositive="mask")
    iteration_counts = [trace.iterations for trace in traces.values()]
    panels[-1].set_xlim(max(1.0, min(iteration_counts) / 100), 1.1 * max(10, *iteration_counts))
    style.set_log_ticks(panels[-1].xaxis)
    lines = [Line2D([], [], color=colour, linewidth=3) for colour in COLOURS[: len(traces)]]
    figure.legend(
        lines, [style.truncate_label(label, 54) for label in traces], loc="outside lower center", ncols=2
    )
    figure.align_ylabels()
    return figure


def _replay_median_run(
    group: ReportGroup, results: VariantResults, mask: BoolArray, key: FloatArray
) -> RunTrace:
    indices = np.flatnonzero(mask)
    seed = int(results.seeds[indices[np.argsort(key[indices], kind="stable")[len(indices) // 2]]])
    (run,) = select_runs(group.db, results.job, results.variant.name, seed)
    if (run.cpu_seconds or 0.0) > MAX_REPLAY_CPU_SECONDS:
        raise FigureNotApplicableError(
            f"Seed {seed} took over {MAX_REPLAY_CPU_SECONDS:g} CPU seconds. Replay it with `trace`."
        )
    trace = replay_run(group.db, results.job, run)
    if not trace.matches:
        raise FigureNotApplicableError(
            f"The replay of seed {seed} differs from the stored run. See `verify`."
        )
    return trace


def plot_success_and_failure(group: ReportGroup) -> Chart:
    group.require_goal()
    candidates = (
        (name, results)
        for name, results in group.ranked_results.items()
        if results.success.any()
        and not results.success.all()
        and method_registry.has_matching_code(results.job)
    )
    if not (candidate := next(candidates, None)):
        raise FigureNotApplicableError(
            "No finished variant that can be replayed has both a success and a failure."
        )
    name, results = candidate
    success = _replay_median_run(group, results, results.success, results.costs["evaluations"])
    failure = _replay_median_run(group, results, ~results.success, results.metrics["train_arv"])
    traces = {f"success: seed {success.seed}": success, f"failure: seed {failure.seed}": failure}
    value_names = [value for value in REPORT_VALUE_NAMES if value in failure.list_sample_names()]
    caption = (
        f"Replays of {name}: the success with the median cost, and the failure with the median training ARV. "
        "Dots mark accepted units, crosses rejected ones, and the dashed line the job's goal. "
        f"The failure ended as {failure.architecture}. {describe_progress(failure)}"
    )
    return Chart("A typical success and a typical failure", caption, draw_traces(traces, value_names))
