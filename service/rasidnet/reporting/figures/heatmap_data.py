"""The data of a heat map: the variants of a method that differ in exactly two settings, as a matrix."""

from typing import NamedTuple

import numpy as np

from rasidnet.analysis.main_effects import find_varied_settings, group_by_method
from rasidnet.analysis.pairwise import compute_summary_metric
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.engine.arrays import FloatArray
from rasidnet.option_names import format_option
from rasidnet.reporting.figures import FigureNotApplicableError
from rasidnet.reporting.figures.report_group import ReportGroup
from rasidnet.reporting.phrases import format_setting_value


class Heatmap(NamedTuple):
    title: str
    keys: list[str]  # the setting of the rows, then that of the columns
    labels: list[list[str]]  # the values of each setting
    values: FloatArray  # the success rate or the median error; NaN for a missing or unfinished variant


def _compute_heatmap(variants: list[VariantResults], metric: str) -> Heatmap | None:
    levels = find_varied_settings(variants)
    keys = sorted(levels, key=lambda key: -len(levels[key]))
    if len(keys) != 2 or not any(results.is_complete for results in variants):
        return None
    values = np.full([len(levels[key]) for key in keys], np.nan)
    for results in variants:
        if results.is_complete:
            cell = tuple(levels[key].index(results.variant.settings.get(key)) for key in keys)
            values[cell] = compute_summary_metric(results, metric)
    labels = [list(map(format_setting_value, levels[key])) for key in keys]
    return Heatmap(variants[0].variant.method, keys, labels, values)


def compute_heatmaps(group: ReportGroup) -> list[Heatmap]:
    """Return a heat map for each method of each job that varies exactly two settings."""
    grids = group_by_method(list(group.results.values()))
    heatmaps = [
        heatmap for variants in grids if (heatmap := _compute_heatmap(variants, group.ranking_metric))
    ]
    if not heatmaps:
        raise FigureNotApplicableError(
            f"No finished method varies exactly two settings. "
            f"Give {format_option('settings')} two lists of values."
        )
    return heatmaps
