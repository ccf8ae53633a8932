"""A group of variants that share data, splits and goal, and so can share a figure."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from rasidnet.analysis import comparison
from rasidnet.analysis.job_stats import VariantStats, compute_variant_stats
from rasidnet.analysis.metrics import get_common_error_metric, resolve_metric, select_cost_metric
from rasidnet.analysis.variant_results import COST_METRICS, VariantResults
from rasidnet.errors import make_unknown_name_error
from rasidnet.option_names import format_option
from rasidnet.reporting.figures import FigureNotApplicableError
from rasidnet.reporting.figures.run_view import RunView, select_best_run
from rasidnet.reporting.figures.style import COLOURS, VARIANT_COLOURS
from rasidnet.store.database import Database
from rasidnet.variant_names import abbreviate_names

MAX_CURVES = len(COLOURS)


def assign_colours(names: Sequence[str], plotted_names: Sequence[str]) -> dict[str, str]:
    """Colour variants by their index in `names`, so that a colour does not depend on the results.

    With more `names` than colours, only `plotted_names` get one: that of the index, or the next unused one.
    """
    if len(names) <= len(VARIANT_COLOURS):
        return dict(zip(names, VARIANT_COLOURS, strict=False))
    colours: dict[str, str] = {}
    for index, name in enumerate(names):
        if name in plotted_names:
            candidates = itertools.islice(
                itertools.cycle(VARIANT_COLOURS), index % len(VARIANT_COLOURS), None
            )
            colours[name] = next(colour for colour in candidates if colour not in colours.values())
    return colours


def format_omission_note(plotted_count: int, variant_count: int) -> str:
    """Return a sentence to append to a caption if some variants have no curve."""
    if plotted_count == variant_count:
        return ""
    return f" Of {variant_count:,} variants, the best {plotted_count} finished ones are shown."


def resolve_cost_metric(variants: Sequence[VariantResults], cost: str | None) -> str:
    """Return the metric that `cost` names, by default the fair one. Raises InputError if it is unknown."""
    metric = cost.replace("-", "_") if cost else select_cost_metric(variants)
    if metric not in COST_METRICS:
        raise make_unknown_name_error("cost", metric, COST_METRICS)
    return metric


class ReportGroup:
    """The input of a job's plot functions. Variants are keyed by the names that legends show."""

    def __init__(self, db: Database, variants: Sequence[VariantResults], cost: str | None = None) -> None:
        self.db, self.criterion = db, variants[0].criterion
        self.error_metric = get_common_error_metric(variants)
        self.ranking_metric = resolve_metric(variants)
        self.cost_metric = resolve_cost_metric(variants, cost)
        self.jobs = list({results.job.id: results.job for results in variants}.values())
        results_by_name = comparison.index_by_name(variants)
        short_names = abbreviate_names(list(results_by_name))
        self.results = {short_names[name]: results for name, results in results_by_name.items()}

    @cached_property
    def ranked_results(self) -> dict[str, VariantResults]:
        """The variants whose runs are all done, best first."""
        complete = {name: results for name, results in self.results.items() if results.is_complete}
        return complete and comparison.rank_variants(complete, self.ranking_metric)

    @cached_property
    def plotted_results(self) -> dict[str, VariantResults]:
        """The variants that get a curve, best first."""
        if not self.ranked_results:
            raise FigureNotApplicableError(
                "No variant has all its runs done, and those that finish first are not typical."
            )
        return dict(list(self.ranked_results.items())[:MAX_CURVES])

    @cached_property
    def best_run(self) -> RunView:
        return select_best_run(self.db, self.jobs, self.criterion.max_parameters)

    @cached_property
    def colours(self) -> dict[str, str]:
        return assign_colours(list(self.results), list(self.ranked_results | self.results)[:MAX_CURVES])

    @property
    def omission_note(self) -> str:
        return format_omission_note(len(self.plotted_results), len(self.results))

    def describe_seeds(self, limit: int) -> str:
        """Name the seeds of a figure that reads at most `limit` runs of each variant."""
        is_truncated = any(results.run_count > limit for results in self.plotted_results.values())
        return f"the first {limit:,} seeds" if is_truncated else "all seeds"

    def require_goal(self) -> None:
        """Raise FigureNotApplicableError unless success is defined."""
        if not self.criterion.has_goal:
            raise FigureNotApplicableError(
                "With no goal there are no successes to draw. "
                f"Add {format_option('test_goal')} or {format_option('goal')}."
            )

    def compute_top_variant_stats(self, count: int) -> list[VariantStats]:
        """Return at most `count` variants: the finished ones, best first, and then the others."""
        names = list(self.ranked_results | self.results)[:count]
        return [replace(compute_variant_stats(self.results[name]), name=name) for name in names]


def group_comparable_results(variants: Sequence[VariantResults]) -> list[list[VariantResults]]:
    """Partition `variants` into groups that share data, splits and goal."""
    groups: list[list[VariantResults]] = []
    for results in variants:
        for group in groups:
            if not comparison.find_job_mismatches([group[0], results]):
                group.append(results)
                break
        else:
            groups.append([results])
    return groups
