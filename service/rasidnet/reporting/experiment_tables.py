"""A comparison across the problems of an experiment, as paragraphs and tables."""

from collections.abc import Mapping
from dataclasses import replace

from rasidnet.analysis.cross_problem import CrossProblemComparison, PerformanceProfile, VariantSummary
from rasidnet.analysis.job_stats import JobStats
from rasidnet.analysis.metrics import RATE
from rasidnet.reporting.phrases import (
    METRIC_LABELS,
    format_criterion,
    format_p_value,
    format_point_difference,
    format_probability,
    format_profile_metric,
    join_names,
)
from rasidnet.reporting.stats_tables import build_progress_blocks
from rasidnet.reporting.table_renderers import Block, TextTable
from rasidnet.text_formatting import MISSING, format_number, format_percent, format_percent_interval
from rasidnet.variant_names import abbreviate_names

PROFILE_FACTORS = (1, 2, 4, 10)
MAX_NAMED_HEADER_WIDTH = 80  # characters; with longer names in total, columns are headed by number
UNFINISHED = "unfinished"


def _build_summary_table(comparison: CrossProblemComparison) -> TextTable:
    has_rates = any(variant.interval for variant in comparison.summary)

    def format_rate(variant: VariantSummary) -> list[str]:
        if variant.mean_success_rate is None or variant.interval is None:
            return [MISSING, MISSING]
        return [format_percent(variant.mean_success_rate), format_percent_interval(variant.interval)]

    rows = [
        [
            str(number),
            variant.name,
            f"{len(variant.by_problem):,}",
            *format_rate(variant) * has_rates,
            MISSING if variant.mean_rank is None else f"{variant.mean_rank:.2f}",
        ]
        for number, variant in enumerate(comparison.summary, 1)
    ]
    header = ["no.", "variant", "problems", *["mean success rate", "95% interval"] * has_rates, "mean rank"]
    return TextTable(header, rows, 2, name="summary")


def build_problem_table(comparison: CrossProblemComparison) -> TextTable:
    """Return the success rate, or the median of the compared metric, by problem and variant."""
    format_value = format_percent if comparison.measure == RATE else format_number

    def format_cell(variant: VariantSummary, problem: str) -> str:
        if problem not in variant.by_problem:
            return MISSING
        return UNFINISHED if (value := variant.by_problem[problem]) is None else format_value(value)

    names = list(abbreviate_names([variant.name for variant in comparison.summary]).values())
    numbers = [f"no. {number}" for number in range(1, len(names) + 1)]
    label = "success rate" if comparison.measure == RATE else f"median {METRIC_LABELS[comparison.measure]}"
    rows = [
        [problem, *(format_cell(variant, problem) for variant in comparison.summary)]
        for problem in comparison.problems
    ]
    is_too_wide = sum(map(len, names)) > MAX_NAMED_HEADER_WIDTH
    return TextTable(
        [label, *names], rows, name="problems", short_header=[label, *numbers] if is_too_wide else None
    )


def _build_test_table(comparison: CrossProblemComparison) -> TextTable:
    numbers = {variant.name: number for number, variant in enumerate(comparison.summary, 1)}
    rows = [
        [
            f"{numbers[pair.a]} vs {numbers[pair.b]}",
            f"{numbers[pair.better]} is better" if pair.better else "no clear difference",
            format_point_difference(pair.rate_difference)
            if pair.rate_difference
            else format_probability(pair.probability_of_improvement),
            f"{pair.wins}/{pair.ties}/{pair.losses}",
            format_p_value(pair.p_value),
            format_p_value(pair.p_holm),
        ]
        for pair in comparison.pairs
    ]
    label = METRIC_LABELS.get(comparison.measure, "success rate")
    effect = "difference, points" if comparison.measure == RATE else "probability of improvement"
    return TextTable(["pair", label, effect, "won/tied/lost", "p", "Holm p"], rows, 2, name="tests")


def _build_profile_table(profile: PerformanceProfile) -> TextTable:
    short_names = abbreviate_names(list(profile.ratios))
    rows = [
        [
            short_names[name],
            *(f"{sum(ratio <= factor for ratio in ratios):,}" for factor in PROFILE_FACTORS),
            f"{sum(ratio < float('inf') for ratio in ratios):,}",
        ]
        for name, ratios in profile.ratios.items()
    ]
    header = ["variant", "best", *(f"within ×{factor}" for factor in PROFILE_FACTORS[1:]), "finite"]
    return TextTable(header, rows, name="profile")


def _describe_method(comparison: CrossProblemComparison) -> str:
    sentences = ["Each problem has equal weight. Intervals are 95%, over seeds, and hold for these problems."]
    if comparison.pairs:
        sentences.append("Won/tied/lost counts problems.")
    if comparison.pairs and comparison.measure != RATE:
        sentences.append(
            "The probability of improvement is that of a better run on a random problem and seed."
        )
    if comparison.tests > 1:
        sentences.append(f"Holm's correction allows for {comparison.tests:,} pairs.")
    return " ".join(sentences)


def build_summary_blocks(comparison: CrossProblemComparison) -> list[Block]:
    """Return the table of variants and the table of problems × variants."""
    return [_build_summary_table(comparison), build_problem_table(comparison)]


def build_test_blocks(comparison: CrossProblemComparison) -> list[Block]:
    """Return the pairwise tests, the performance profile, and the notes on them."""
    blocks: list[Block] = []
    if comparison.pairs and comparison.profile:
        blocks += [
            _build_test_table(comparison),
            f"Performance profile: on how many problems a variant's "
            f"{format_profile_metric(comparison.profile)} "
            "is within a factor of the best variant's.",
            _build_profile_table(comparison.profile),
        ]
    return [*blocks, _describe_method(comparison)]


def build_job_blocks(jobs: Mapping[str, JobStats]) -> list[Block]:
    """Return the definition of success, the unfinished variants and whether the required rate is met."""
    criteria = {job.criterion for job in jobs.values() if job.criterion.has_goal}
    sentences = [f"Success is {format_criterion(next(iter(criteria)))}."] if len(criteria) == 1 else []
    sentences += ["Each problem has its own goal."] * (len(criteria) > 1)
    if any(job.until_width for job in jobs.values()):
        sentences.append("Mean rates are corrected for the bias of stopping at a width.")
    blocks: list[Block] = [
        " ".join([*sentences, "`stats EXPERIMENT/PROBLEM` has the details of one problem."])
    ]
    unfinished = [
        replace(variant, name=f"{problem}/{variant.name}")
        for problem, job in jobs.items()
        for variant in job.variants
        if variant.finished < variant.runs
    ]
    if unfinished:
        blocks += build_progress_blocks(unfinished)
    if required := next(iter(jobs.values())).required:
        unmet = [problem for problem, job in jobs.items() if not job.met]
        outcome = f"not shown on {join_names(unmet)}" if unmet else "met by every variant on every problem"
        blocks.append(f"With 95% confidence, the required {format_percent(required)} is {outcome}.")
    return blocks
