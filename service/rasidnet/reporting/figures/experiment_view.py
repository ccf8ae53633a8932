"""The data of an experiment's figures."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from rasidnet.analysis import cross_problem
from rasidnet.analysis.metrics import RATE
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.engine.arrays import FloatArray
from rasidnet.option_names import format_option
from rasidnet.reporting.figures import FigureNotApplicableError, curve_data
from rasidnet.reporting.figures.report_group import (
    MAX_CURVES,
    assign_colours,
    format_omission_note,
    resolve_cost_metric,
)
from rasidnet.variant_names import abbreviate_names


class ExperimentView:
    """The input of an experiment's plot functions. `labels` maps variant names to what legends show."""

    def __init__(self, problems: Mapping[str, Sequence[VariantResults]], cost: str | None = None) -> None:
        self.comparison = cross_problem.compare_across_problems(problems)
        self.variants = cross_problem.group_by_variant(problems)
        self.labels = abbreviate_names(list(self.variants))
        self.cost_metric = resolve_cost_metric(
            [results for job in problems.values() for results in job], cost
        )

    @cached_property
    def plotted_names(self) -> list[str]:
        """The variants that get a curve, best first."""
        names = [variant.name for variant in self.comparison.summary if variant.mean_rank is not None]
        if not names:
            raise FigureNotApplicableError(
                "No variant can be ranked until all runs on every problem are done."
            )
        return names[:MAX_CURVES]

    @cached_property
    def colours(self) -> dict[str, str]:
        return assign_colours(list(self.variants), self.plotted_names)

    @property
    def omission_note(self) -> str:
        return format_omission_note(len(self.plotted_names), len(self.variants))

    def require_goal(self) -> None:
        """Raise FigureNotApplicableError unless success is defined on every problem."""
        if self.comparison.measure != RATE:
            raise FigureNotApplicableError(
                f"Some problems have no goal, and so no successes to draw. Add {format_option('test_goal')}."
            )

    def compute_profile(self) -> cross_problem.PerformanceProfile:
        """Return the ratios of every ranked variant, by cost per success if there are goals."""
        ranked = {
            variant.name: self.variants[variant.name]
            for variant in self.comparison.summary
            if variant.mean_rank
        }
        if len(self.plotted_names) < 2:
            raise FigureNotApplicableError(
                "A performance profile needs two variants that ran on every problem."
            )
        has_goal = self.comparison.measure == RATE
        metric = self.cost_metric if has_goal else self.comparison.measure
        return cross_problem.compute_performance_profile(ranked, metric, per_success=has_goal)

    def compute_pooled_success_by_cost(self, name: str, x: FloatArray) -> FloatArray:
        """Return the mean over problems of the fraction of seeds that succeed within each cost of `x`."""
        fractions = [
            np.searchsorted(np.sort(results.costs[self.cost_metric][results.success]), x, "right")
            / len(results.seeds)
            for results in self.variants[name].values()
        ]
        return np.asarray(np.mean(fractions, axis=0))

    def compute_cost_range(self) -> tuple[float, float]:
        variants = [results for name in self.plotted_names for results in self.variants[name].values()]
        return curve_data.compute_cost_range(variants, self.cost_metric)
