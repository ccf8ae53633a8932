"""States the conclusion in one sentence. A test cannot show equality, so no verdict claims it."""

from collections.abc import Mapping, Sequence

from rasidnet.analysis.comparison import VariantComparison
from rasidnet.analysis.cross_problem import CrossProblemComparison, CrossProblemPair
from rasidnet.analysis.job_stats import JobStats
from rasidnet.analysis.metrics import RATE, is_error_metric
from rasidnet.analysis.pairwise import PairwiseComparison
from rasidnet.reporting.phrases import METRIC_LABELS, format_p_value, join_names
from rasidnet.text_formatting import (
    format_count,
    format_interval,
    format_number,
    format_percent,
    format_percent_interval,
)


def _get_comparison_phrases(metric: str) -> tuple[str, str]:
    """Return the predicates for a better and for a worse variant."""
    if metric == RATE:
        return "succeeds more often than", "succeeds less often than"
    if is_error_metric(metric):
        return f"has a lower {METRIC_LABELS[metric]} than", f"has a higher {METRIC_LABELS[metric]} than"
    return f"needs fewer {METRIC_LABELS[metric]} than", f"needs more {METRIC_LABELS[metric]} than"


def _join_opponents(names: Sequence[str], opponent_count: int) -> str:
    """Names with several settings are hard to read in a list, so they are counted."""
    if len(names) == opponent_count > 2:
        return f"the {len(names):,} other variants"
    if len(names) > 1 and opponent_count > 2 and any(name.count(",") > 1 for name in names):
        return f"{len(names):,} of the others"
    return join_names(list(names))


def format_ranking_clause(subject: str, winners: Mapping[str, str | None], metric: str) -> str:
    """Describe `subject` against each opponent. `winners` maps an opponent to the better of the two."""
    worse = [name for name, winner in winners.items() if winner == subject]
    better = [name for name, winner in winners.items() if winner == name]
    undecided = [name for name, winner in winners.items() if winner is None]
    if not (worse or better):
        label = METRIC_LABELS.get(metric, "success rate")
        opponents = _join_opponents(undecided, len(winners))
        return f"There is no clear difference in {label} between {subject} and {opponents}"
    clause = f"{subject} " + ", but ".join(
        f"{predicate} {_join_opponents(names, len(winners))}"
        for predicate, names in zip(_get_comparison_phrases(metric), (worse, better), strict=True)
        if names
    )
    if undecided:
        clause += f", with no clear difference from {_join_opponents(undecided, len(winners))}"
    return clause


def _format_p_clause(p_value: float) -> str:
    return f"p = {format_p_value(p_value)}".replace("= <", "< ")


def _format_caveats(comparison: VariantComparison | CrossProblemComparison) -> str:
    caveats = ""
    if comparison.measure == "evaluations" != comparison.cost:
        caveats += ", though evaluations do not measure the same work in different methods"
    if comparison.unlike:
        caveats += f", but the jobs have different {' and '.join(comparison.unlike)}"
    return caveats


def _index_by_opponent[Pair: (PairwiseComparison, CrossProblemPair)](
    pairs: Sequence[Pair], subject: str
) -> dict[str, Pair]:
    return {pair.b if pair.a == subject else pair.a: pair for pair in pairs if subject in (pair.a, pair.b)}


def format_verdict(comparison: VariantComparison) -> str:
    """Describe the baseline, or else the best variant, against each of the others."""
    if unfinished := [variant.name for variant in comparison.variants if variant.finished < variant.runs]:
        return f"No verdict yet: not every run of {join_names(unfinished)} is done."
    subject = comparison.baseline or comparison.variants[0].name
    pairs = _index_by_opponent(comparison.pairs, subject)
    winners = {opponent: pair.better for opponent, pair in pairs.items()}
    verdict = format_ranking_clause(subject, winners, comparison.measure)
    if len(pairs) == 1:
        (pair,) = pairs.values()
        prefix, format_value = (
            ("", format_percent) if comparison.measure == RATE else ("median ", format_number)
        )
        sides = ("a", "b") if pair.a == subject else ("b", "a")
        values = " against ".join(format_value(pair.values[side]) for side in sides)
        if pair.paired and pair.runs["a"] < max(variant.runs for variant in comparison.variants):
            values += f" on {format_count(pair.runs['a'], 'shared seed')}"
        verdict += f" ({prefix}{values}, {_format_p_clause(pair.p_holm)})"
    return f"{verdict}{_format_caveats(comparison)}."


def format_single_variant_verdict(stats: JobStats) -> str:
    """Describe a job that has one variant, and so nothing to compare."""
    (variant,) = stats.variants
    runs = format_count(variant.runs, "run")
    if variant.finished < variant.runs:
        progress = f"{variant.finished:,} of the {runs} of {variant.name} are done"
        if variant.interim and variant.interim.runs:
            interval = format_percent_interval(variant.interim.interval)
            return f"So far {progress}; the interim 95% interval of its success rate is {interval}."
        return f"No answer yet: {progress}."
    if variant.interval:
        return (
            f"{variant.name} succeeds in {variant.successes:,} of {runs}: "
            f"{format_percent(variant.success_rate or 0)}, with a 95% interval of "
            f"{format_percent_interval(variant.interval)}."
        )
    error = variant.measures[stats.error]
    return (
        f"Over {runs}, {variant.name} has a median {METRIC_LABELS[stats.error]} of "
        f"{format_number(error.median)}, with quartiles of {format_interval(error.quartiles)}."
    )


def _describe_pair_effect(pair: CrossProblemPair, subject: str) -> str:
    """Describe the effect from the side of `subject`, with its interval."""
    estimate = pair.rate_difference or pair.probability_of_improvement
    assert estimate and estimate.interval  # a pair has one of them
    value, (low, high) = estimate.value, estimate.interval
    if subject == pair.b:
        total = 0 if pair.rate_difference else 1
        value, low, high = total - value, total - high, total - low
    if pair.rate_difference:
        return f"{100 * value:+.1f} points, 95% interval {100 * low:+.1f} to {100 * high:+.1f}"
    interval = format_percent_interval((low, high))
    return f"probability of improvement {format_percent(value)}, 95% interval {interval}"


def format_cross_problem_verdict(comparison: CrossProblemComparison) -> str:
    """Describe the baseline, or else the best variant, against each of the others, over all problems."""
    problems = format_count(len(comparison.problems), "problem")
    common = [
        variant for variant in comparison.summary if len(variant.by_problem) == len(comparison.problems)
    ]
    if unfinished := [variant.name for variant in common if None in variant.by_problem.values()]:
        return f"No verdict yet: not every run of {join_names(unfinished)} is done."
    if not common:
        return f"No verdict: no variant ran on all {problems}."
    subject = comparison.baseline or common[0].name
    if not comparison.pairs:
        if common[0].interval is None:
            return f"No verdict: only {subject} ran on all {problems}."
        return (
            f"Across {problems}, {subject} has a mean success rate of "
            f"{format_percent(common[0].mean_success_rate or 0)}, with a 95% interval of "
            f"{format_percent_interval(common[0].interval)}."
        )
    pairs = _index_by_opponent(comparison.pairs, subject)
    winners = {opponent: pair.better for opponent, pair in pairs.items()}
    clause = format_ranking_clause(subject, winners, comparison.measure)
    if not any(winners.values()):
        clause = clause[0].lower() + clause[1:]
    best_opponent, pair = next(iter(pairs.items()))
    opponent = f"against {best_opponent}: " if len(pairs) > 1 else ""
    effect = _describe_pair_effect(pair, subject)
    caveats = _format_caveats(comparison)
    return f"Across {problems}, {clause} ({opponent}{effect}, {_format_p_clause(pair.p_holm)}){caveats}."
