"""Ranks variants, within a job or across jobs, and tests their differences."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rasidnet.analysis import pairwise, rank_tests
from rasidnet.analysis.binomial import ALPHA
from rasidnet.analysis.job_stats import VariantStats, compute_variant_stats
from rasidnet.analysis.metrics import RATE, get_common_error_metric, resolve_metric, select_cost_metric
from rasidnet.analysis.pairwise import PairwiseComparison
from rasidnet.analysis.running_time import compute_expected_running_time
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option
from rasidnet.variant_names import match_names

MAX_VARIANTS_FOR_ALL_PAIRS = 4  # with more variants, only the pairs of the best one are listed


@dataclass(frozen=True, kw_only=True)
class VariantComparison:
    """The ranking of some variants and the tests between them."""

    jobs: list[str]
    measure: str  # the metric of the ranking and the p-values
    error: str  # the ARV that is compared
    cost: str  # the cost that compares these variants fairly
    unlike: list[str]  # the properties in which the jobs differ, if the comparison was forced
    tests: int  # the size of the family for Holm's correction
    baseline: str | None  # the variant against which all others were tested, if one was requested
    variants: list[VariantStats]  # best first, once every run is done
    standings: dict[str, float]  # each variant's rate or median; empty until every run is done
    pairs: list[PairwiseComparison]  # empty until every run is done


def index_by_name(variants: Sequence[VariantResults]) -> dict[str, VariantResults]:
    """Key `variants` by name. Across jobs the key is JOB/VARIANT, where JOB is a unique name or the ID."""
    job_names = {results.job.id: results.job.name for results in variants}
    if len(job_names) == 1:
        return {results.variant.name: results for results in variants}
    name_counts = Counter([*job_names, *job_names.values()])
    prefixes = {job: name if name and name_counts[name] == 1 else job for job, name in job_names.items()}
    return {f"{prefixes[results.job.id]}/{results.variant.name}": results for results in variants}


def find_job_mismatches(variants: Sequence[VariantResults]) -> list[str]:
    """Return which of "data", "splits" and "goals" differ among the jobs of `variants`."""
    first, *others = (
        pairwise.get_data_signature(results.job) | {"goals": results.criterion} for results in variants
    )
    return [key for key in first if any(other[key] != first[key] for other in others)]


def check_comparable(variants: Sequence[VariantResults], force: bool) -> list[str]:
    """Return `find_job_mismatches`. Raises InputError if there are any, unless `force` is set."""
    if not (mismatches := find_job_mismatches(variants)) or force:
        return mismatches
    remedy = f"Use {format_option('force', True)} to compare them regardless"
    if mismatches == ["goals"]:
        largest_goal = max(results.job.goal or 0.0 for results in variants)
        remedy = (
            f"Apply one criterion with {format_option('goal', largest_goal)} or "
            f"{format_option('test_goal')}, or use {format_option('force', True)}"
        )
    raise InputError(
        f"These jobs have different {' and '.join(mismatches)}, so a ranking would mislead. {remedy}."
    )


def rank_variants(results_by_name: dict[str, VariantResults], metric: str) -> dict[str, VariantResults]:
    """Sort best first. Ties are broken by failures, then cost per success, then training error."""
    cost_metric = select_cost_metric(results_by_name.values())

    def get_sort_key(name: str) -> tuple[float, ...]:
        results = results_by_name[name]
        loss = pairwise.compute_summary_metric(results, metric) * (-1 if metric == RATE else 1)
        failure_rate = float(np.isinf(pairwise.get_loss_values(results, metric)).mean())
        cost = 0.0
        if results.criterion.has_goal:
            cost = compute_expected_running_time(results.costs[cost_metric], results.success)
        return loss, failure_rate, cost, pairwise.compute_summary_metric(results, "train_arv")

    return {name: results_by_name[name] for name in sorted(results_by_name, key=get_sort_key)}


def find_baseline(results_by_name: dict[str, VariantResults], baseline: str) -> str:
    """Return the key of the one variant that `baseline` identifies by key, variant name, job ID or job name.

    Raises:
        InputError: No variant matches, or several do.
    """
    if baseline in results_by_name:
        return baseline
    keys, variants = list(results_by_name), [results.variant for results in results_by_name.values()]
    matches = [
        key for key, results in results_by_name.items() if baseline in (results.job.id, results.job.name)
    ]
    if not matches:
        names, methods = [variant.name for variant in variants], [variant.method for variant in variants]
        matches = [keys[index] for index in match_names(baseline, names, methods)]
    if len(matches) != 1:
        raise make_unknown_name_error("variant", baseline, results_by_name)
    return matches[0]


def select_pairs(ranked_names: Sequence[str], baseline: str | None) -> tuple[list[tuple[str, str]], int]:
    """Return the pairs to list, and the size of the family for Holm's correction.

    The best variant was selected by looking at all of them, so the family holds every possible pair.
    """
    if baseline is not None:
        return [(name, baseline) for name in ranked_names if name != baseline], len(ranked_names) - 1
    family_size = math.comb(len(ranked_names), 2)
    pair_count = family_size if len(ranked_names) <= MAX_VARIANTS_FOR_ALL_PAIRS else len(ranked_names) - 1
    return list(itertools.islice(itertools.combinations(ranked_names, 2), pair_count)), family_size


def run_pairwise_tests(
    ranked: dict[str, VariantResults], metric: str, baseline: str | None
) -> tuple[list[PairwiseComparison], int]:
    """Return the tested pairs of `ranked` (best first) without effect sizes, and the size of their family."""
    pairs, family_size = select_pairs(list(ranked), baseline)
    samples = [pairwise.align_runs(ranked[a], ranked[b]) for a, b in pairs]
    tests = [pairwise.run_significance_test(*sample, metric) for sample in samples]
    adjusted_p_values = rank_tests.apply_holm_correction([p_value for _, p_value in tests], family_size)
    return [
        PairwiseComparison(
            a=a,
            b=b,
            paired=pairwise.is_paired(a_runs, b_runs),
            runs={"a": len(a_runs.seeds), "b": len(b_runs.seeds)},
            values={
                "a": pairwise.compute_summary_metric(a_runs, metric),
                "b": pairwise.compute_summary_metric(b_runs, metric),
            },
            p_value=p_value,
            p_holm=p_holm,
            better=None if p_holm > ALPHA else a if statistic > 0 else b,
        )
        for (a, b), (a_runs, b_runs), (statistic, p_value), p_holm in zip(
            pairs, samples, tests, adjusted_p_values, strict=True
        )
    ], family_size


def _add_effect_sizes(
    pair: PairwiseComparison, a: VariantResults, b: VariantResults, metric: str, error_metric: str
) -> PairwiseComparison:
    a, b = pairwise.align_runs(a, b)
    has_goal = a.criterion.has_goal and b.criterion.has_goal
    return replace(
        pair,
        effect=pairwise.estimate_effect(a, b, metric),
        rate_difference=pairwise.estimate_rate_difference(a, b) if has_goal else None,
        ratios=pairwise.estimate_ratios(a, b, error_metric),
    )


def compare_variants(
    variants: Sequence[VariantResults],
    *,
    by: str | None = None,
    baseline: str | None = None,
    force: bool = False,
) -> VariantComparison:
    """Rank `variants` and test their differences.

    Args:
        variants: The results of two or more variants, of one or more jobs.
        by: One of COMPARISON_METRICS.
        baseline: Test every other variant against this one only.
        force: Compare jobs whose data, splits or goals differ.

    Raises:
        InputError: There is only one variant, the jobs differ, or `by` or `baseline` is invalid.
    """
    if len(variants) < 2:
        raise InputError("There is only one variant to compare. Add another job, or use `stats`.")
    mismatches = check_comparable(variants, force)
    by_name = index_by_name(variants)
    metric, error_metric = resolve_metric(variants, by), get_common_error_metric(variants)
    baseline = None if baseline is None else find_baseline(by_name, baseline)
    pairs: list[PairwiseComparison] = []
    standings, family_size = {}, 0
    if all(results.is_complete for results in variants):
        by_name = rank_variants(by_name, metric)
        standings = {name: pairwise.compute_summary_metric(by_name[name], metric) for name in by_name}
        pairs, family_size = run_pairwise_tests(by_name, metric, baseline)
    return VariantComparison(
        jobs=list(dict.fromkeys(results.job.id for results in variants)),
        measure=metric,
        error=error_metric,
        cost=select_cost_metric(variants),
        unlike=mismatches,
        tests=family_size,
        baseline=baseline,
        variants=[replace(compute_variant_stats(results), name=name) for name, results in by_name.items()],
        standings=standings,
        pairs=[
            _add_effect_sizes(pair, by_name[pair.a], by_name[pair.b], metric, error_metric) for pair in pairs
        ],
    )
