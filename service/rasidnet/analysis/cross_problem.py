"""Compares variants across the problems of one or more experiments, each of which has equal weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rasidnet.analysis import comparison, pairwise, rank_tests
from rasidnet.analysis.binomial import ALPHA, Interval
from rasidnet.analysis.bootstrap import Estimate
from rasidnet.analysis.contrasts import (
    DIFFERENCE_PSEUDO_RUN_COUNT,
    MEAN_PSEUDO_RUN_COUNT,
    Contrast,
    compute_contrast,
)
from rasidnet.analysis.metrics import RATE, resolve_metric, select_cost_metric
from rasidnet.analysis.pairwise import compute_unbiased_successes
from rasidnet.analysis.running_time import compute_expected_running_time
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.engine.arrays import FloatArray

MIN_PROFILE_VALUE = 1e-30  # keeps a ratio to an error or cost of exactly 0 finite

type ResultsByProblem = Mapping[str, VariantResults]


@dataclass(frozen=True, kw_only=True)
class VariantSummary:
    """One variant across the problems on which it ran. The estimates are None until all its runs are done."""

    name: str
    mean_success_rate: float | None  # None if a problem has no goal
    interval: Interval | None
    mean_rank: float | None  # among the variants that ran on every problem; 1 is best
    by_problem: dict[str, float | None]  # the success rate or the median of the compared metric


@dataclass(frozen=True, kw_only=True)
class CrossProblemPair:
    """The test of variant `a` against variant `b`."""

    a: str
    b: str
    p_value: float
    p_holm: float
    better: str | None  # None: no clear difference
    rate_difference: Estimate | None  # of the mean success rates, a − b; only if rates are compared
    probability_of_improvement: Estimate | None  # that a beats b on a random problem and seed; otherwise
    wins: int  # the numbers of problems on which a's rate or median is better, equal and worse
    ties: int
    losses: int


@dataclass(frozen=True, kw_only=True)
class PerformanceProfile:
    """Dolan and Moré's (2002) performance ratios."""

    metric: str
    per_success: bool  # whether `metric` is a cost per success, and not a median per run
    ratios: dict[str, list[float]]  # by variant, per problem: its value over the best; inf if it has none


@dataclass(frozen=True, kw_only=True)
class CrossProblemComparison:
    """Only variants that ran on every problem are ranked, and only when all their runs are done."""

    problems: list[str]
    measure: str  # the metric of the ranking and the p-values
    cost: str  # the cost that compares these variants fairly
    unlike: list[str]  # the properties in which one problem's jobs differ, if the comparison was forced
    baseline: str | None
    tests: int  # the size of the family for Holm's correction
    summary: list[VariantSummary]  # the ranked variants, best first, and then the others
    pairs: list[CrossProblemPair]
    profile: PerformanceProfile | None


def group_by_variant(
    problems: Mapping[str, Sequence[VariantResults]],
) -> dict[str, dict[str, VariantResults]]:
    """Transpose the results of each problem into the results of each variant name, by problem."""
    by_variant: dict[str, dict[str, VariantResults]] = {}
    for problem, variants in problems.items():
        for name, results in comparison.index_by_name(variants).items():
            by_variant.setdefault(name, {})[problem] = results
    return by_variant


def _is_complete(variant: ResultsByProblem) -> bool:
    return all(results.is_complete for results in variant.values())


def _summarise_variant(
    name: str, variant: ResultsByProblem, values: dict[str, float | None], mean_rank: float | None
) -> VariantSummary:
    rate = None
    if _is_complete(variant) and all(results.criterion.has_goal for results in variant.values()):
        strata = [[(1 / len(variant), compute_unbiased_successes(results))] for results in variant.values()]
        rate = compute_contrast(strata).add_pseudo_runs(MEAN_PSEUDO_RUN_COUNT).compute_estimate(0.0, 1.0)
    return VariantSummary(
        name=name,
        mean_success_rate=rate.value if rate else None,
        interval=rate.interval if rate else None,
        mean_rank=mean_rank,
        by_problem=values,
    )


def _score_paired_runs(a: VariantResults, b: VariantResults, metric: str) -> FloatArray:
    """Return, for each run index that both have, 1 if `a` is better, 0 if `b` is, and 1/2 for a tie."""
    n = min(len(a.seeds), len(b.seeds))
    a_losses, b_losses = pairwise.get_loss_values(a, metric)[:n], pairwise.get_loss_values(b, metric)[:n]
    return np.asarray((a_losses < b_losses) + (a_losses == b_losses) / 2)


def _compute_pair_contrast(a: ResultsByProblem, b: ResultsByProblem, metric: str) -> Contrast:
    weight, strata = 1 / len(a), []
    for problem in a:
        first, second = a[problem], b[problem]
        if first.seeds[0] != second.seeds[0]:  # runs are paired by index, so no seed may be at two indices
            first, second = pairwise.align_runs(first, second)
        if metric == RATE:
            strata.append(
                [(weight, compute_unbiased_successes(first)), (-weight, compute_unbiased_successes(second))]
            )
        else:
            strata.append([(weight, _score_paired_runs(first, second, metric))])
    return compute_contrast(strata).add_pseudo_runs(DIFFERENCE_PSEUDO_RUN_COUNT)


def _test_pairs(
    variants: Mapping[str, ResultsByProblem], losses: dict[str, FloatArray], metric: str, baseline: str | None
) -> tuple[list[CrossProblemPair], int]:
    """`losses` has each ranked variant's loss per problem, best variant first."""
    names, family_size = comparison.select_pairs(list(losses), baseline)
    null_value = 0.0 if metric == RATE else 0.5
    contrasts = [_compute_pair_contrast(variants[a], variants[b], metric) for a, b in names]
    p_values = [contrast.compute_p_value(null_value) for contrast in contrasts]
    adjusted_p_values = rank_tests.apply_holm_correction(p_values, family_size) if names else []
    return [
        CrossProblemPair(
            a=a,
            b=b,
            p_value=p_value,
            p_holm=p_holm,
            better=None if p_holm > ALPHA else a if contrast.value > null_value else b,
            rate_difference=contrast.compute_estimate(-1.0, 1.0) if metric == RATE else None,
            probability_of_improvement=None if metric == RATE else contrast.compute_estimate(0.0, 1.0),
            wins=int((losses[a] < losses[b]).sum()),
            ties=int((losses[a] == losses[b]).sum()),
            losses=int((losses[a] > losses[b]).sum()),
        )
        for (a, b), contrast, p_value, p_holm in zip(
            names, contrasts, p_values, adjusted_p_values, strict=True
        )
    ], family_size


@np.errstate(all="ignore")
def compute_performance_profile(
    variants: Mapping[str, ResultsByProblem], metric: str, per_success: bool
) -> PerformanceProfile:
    """Return each variant's ratio to the best variant on each problem."""

    def compute_value(results: VariantResults) -> float:
        if per_success:
            return compute_expected_running_time(results.costs[metric], results.success)
        return pairwise.compute_summary_metric(results, metric)

    values = np.array([list(map(compute_value, variant.values())) for variant in variants.values()])
    values = np.maximum(values, MIN_PROFILE_VALUE)
    ratios = np.where(np.isinf(values), np.inf, values / values.min(axis=0))
    return PerformanceProfile(
        metric=metric, per_success=per_success, ratios=dict(zip(variants, ratios.tolist(), strict=True))
    )


def _compute_mean_ranks(losses: dict[str, FloatArray]) -> dict[str, float]:
    ranks = [rank_tests.compute_midranks(column) for column in np.array(list(losses.values())).T]
    return dict(zip(losses, np.mean(ranks, axis=0).tolist(), strict=True))


def compare_across_problems(
    problems: Mapping[str, Sequence[VariantResults]],
    *,
    by: str | None = None,
    baseline: str | None = None,
    force: bool = False,
) -> CrossProblemComparison:
    """Rank the variants that ran on every problem, and test their differences.

    Args:
        problems: The results of every variant of each problem's jobs, by problem name.
        by: One of `metrics.COMPARISON_METRICS`.
        baseline: Test every other variant against this one only.
        force: Compare jobs of one problem whose data, splits or goals differ.

    Raises:
        InputError: One problem's jobs differ, or `by` or `baseline` is invalid.
    """
    mismatches = [name for jobs in problems.values() for name in comparison.check_comparable(jobs, force)]
    variants = group_by_variant(problems)
    all_results = [results for variant in variants.values() for results in variant.values()]
    metric, cost_metric = resolve_metric(all_results, by), select_cost_metric(all_results)
    common = {name: variant for name, variant in variants.items() if len(variant) == len(problems)}
    if baseline is not None:
        first_problem = next(iter(problems))
        baseline = comparison.find_baseline({name: common[name][first_problem] for name in common}, baseline)
    values = {
        name: {
            problem: pairwise.compute_summary_metric(results, metric) if results.is_complete else None
            for problem, results in variant.items()
        }
        for name, variant in variants.items()
    }
    mean_ranks: dict[str, float] = {}
    pairs: list[CrossProblemPair] = []
    ranked_names, family_size, profile = [], 0, None
    if common and all(map(_is_complete, common.values())):
        sign = -1 if metric == RATE else 1
        losses = {name: sign * np.array(list(values[name].values()), float) for name in common}
        mean_ranks = _compute_mean_ranks(losses)
        # Errors and costs have a different scale on each problem, so only their ranks can be averaged.
        mean_losses = {name: float(losses[name].mean()) if metric == RATE else 0.0 for name in common}
        ranked_names = sorted(common, key=lambda name: (mean_losses[name], mean_ranks[name]))
        pairs, family_size = _test_pairs(
            common, {name: losses[name] for name in ranked_names}, metric, baseline
        )
        profile_metric = cost_metric if metric == RATE else metric
        ranked = {name: common[name] for name in ranked_names}
        profile = compute_performance_profile(ranked, profile_metric, per_success=metric == RATE)
    return CrossProblemComparison(
        problems=list(problems),
        measure=metric,
        cost=cost_metric,
        unlike=list(dict.fromkeys(mismatches)),
        baseline=baseline,
        tests=family_size,
        summary=[
            _summarise_variant(name, variants[name], values[name], mean_ranks.get(name))
            for name in dict.fromkeys([*ranked_names, *variants])
        ],
        pairs=pairs,
        profile=profile,
    )
