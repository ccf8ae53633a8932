"""A comparison as paragraphs and tables. Variants are numbered, since two long names overflow a line."""

from collections.abc import Sequence

from rasidnet.analysis.comparison import VariantComparison
from rasidnet.analysis.metrics import RATE, is_error_metric
from rasidnet.reporting.phrases import METRIC_LABELS, format_estimate, format_p_value, format_point_difference
from rasidnet.reporting.stats_tables import FAIR_COST_NOTE, build_progress_blocks, build_rate_table
from rasidnet.reporting.table_renderers import Block, TextTable
from rasidnet.text_formatting import format_number

# By (whether rates are compared, whether the runs are paired).
TEST_NAMES = {
    (True, True): "exact McNemar, paired by seed",
    (True, False): "Fisher's exact test, unpaired",
    (False, True): "Wilcoxon signed-rank, paired by seed",
    (False, False): "Mann–Whitney, unpaired",
}


def _build_ranking_table(comparison: VariantComparison) -> TextTable:
    variants = comparison.variants
    if comparison.measure == RATE:
        table = build_rate_table(variants)
        metric, medians = (
            comparison.error,
            [variant.measures[comparison.error].median for variant in variants],
        )
    else:
        has_goal = all(variant.interval for variant in variants)
        table = TextTable(
            ["variant", "successes" if has_goal else "runs"],
            [
                [variant.name, f"{variant.successes or 0:,}/" * has_goal + f"{variant.runs:,}"]
                for variant in variants
            ],
        )
        metric, medians = comparison.measure, list(comparison.standings.values())
    rows = [
        [str(rank), *row, format_number(median)]
        for rank, (row, median) in enumerate(zip(table.rows, medians, strict=True), 1)
    ]
    return TextTable(["no.", *table.header, f"median {METRIC_LABELS[metric]}"], rows, 2, name="ranking")


def _build_test_table(comparison: VariantComparison, ranks: dict[str, int]) -> TextTable:
    is_rate = comparison.measure == RATE
    rows = [
        [
            f"{ranks[pair.a]} vs {ranks[pair.b]}",
            f"{ranks[pair.better]} is better" if pair.better else "no clear difference",
            format_point_difference(pair.effect) if is_rate else format_estimate(pair.effect),
            format_p_value(pair.p_value),
            format_p_value(pair.p_holm),
        ]
        for pair in comparison.pairs
    ]
    label = METRIC_LABELS.get(comparison.measure, "success rate")
    effect = "rate difference, points" if is_rate else "ratio of medians"
    return TextTable(["pair", label, effect, "p", "Holm p"], rows, 2, name="tests")


def _build_ratio_table(
    comparison: VariantComparison, ranks: dict[str, int], prefix: str, label_template: str, table_name: str
) -> TextTable:
    # The test table has the tested metric; evaluations are omitted where they would mislead.
    omitted = {f"median_{comparison.measure}"}
    if "evaluations" not in (comparison.cost, comparison.measure):
        omitted.add(f"{prefix}evaluations")
    names = [name for name in comparison.pairs[0].ratios if name.startswith(prefix) and name not in omitted]
    rows = [
        [f"{ranks[pair.a]} / {ranks[pair.b]}", *(format_estimate(pair.ratios.get(name)) for name in names)]
        for pair in comparison.pairs
    ]
    labels = [label_template.format(METRIC_LABELS[name.removeprefix(prefix)]) for name in names]
    return TextTable(["ratio", *labels], rows, name=table_name)


def _describe_test_method(comparison: VariantComparison, criteria: Sequence[str]) -> str:
    tests = dict.fromkeys(TEST_NAMES[comparison.measure == RATE, pair.paired] for pair in comparison.pairs)
    sentences = [f"Success is {', or '.join(criteria)}."] if criteria else []
    sentences.append(f"Test: {'; '.join(tests)}.")
    if criteria and comparison.measure != RATE and not is_error_metric(comparison.measure):
        sentences.append("In it and in the first table, a failure counts as infinite.")
    run_counts = {variant.name: variant.runs for variant in comparison.variants}
    if any(pair.runs != {"a": run_counts[pair.a], "b": run_counts[pair.b]} for pair in comparison.pairs):
        sentences.append(
            "Where seed ranges overlap in part, a paired test uses only the shared seeds, and an unpaired "
            "test uses each shared seed for one variant only."
        )
    if comparison.cost != "evaluations":
        sentences.append(FAIR_COST_NOTE)
    if comparison.tests > 1:
        sentences.append(f"Holm's correction allows for {comparison.tests:,} pairs.")
    sentences.append("Brackets hold 95% intervals, each for its own pair.")
    if any(ratio.interval is None for pair in comparison.pairs for ratio in pair.ratios.values()):
        cost_clause = ", nor a cost per success if no run failed" if criteria else ""
        sentences.append(f"A ratio has none with too few seeds{cost_clause}.")
    return " ".join(sentences)


def build_comparison_blocks(comparison: VariantComparison, criteria: Sequence[str]) -> list[Block]:
    """Return everything that follows the verdict. `criteria` are the formatted definitions of success."""
    if not comparison.pairs:
        return build_progress_blocks(comparison.variants)
    ranks = {variant.name: rank for rank, variant in enumerate(comparison.variants, 1)}
    ratio_tables = (
        _build_ratio_table(comparison, ranks, "expected_", "{} per success", "cost-ratios"),
        _build_ratio_table(comparison, ranks, "median_", "median {}", "median-ratios"),
    )
    return [
        _build_ranking_table(comparison),
        _build_test_table(comparison, ranks),
        *(table for table in ratio_tables if len(table.header) > 1),
        _describe_test_method(comparison, criteria),
    ]
