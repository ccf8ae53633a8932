"""The table of a classification job's test metrics, beside those of the constant baseline."""

from collections.abc import Sequence

from rasidnet.analysis.job_stats import VariantStats
from rasidnet.reporting.table_renderers import Block, TextTable
from rasidnet.text_formatting import MISSING, format_number, format_percent

_COLUMNS = {
    "log_loss": ("log loss", format_number),
    "auc": ("AUC", "{:.3f}".format),
    "accuracy": ("accuracy", format_percent),
    "balanced_accuracy": ("balanced accuracy", format_percent),
}
_BASELINE_AUC = 0.5


def build_classification_blocks(variants: Sequence[VariantStats]) -> list[Block]:
    """Return the table with its note, or nothing unless each of `variants` has a test log loss."""
    if not variants or not all("test_log_loss" in variant.measures for variant in variants):
        return []

    def format_cells(variant: VariantStats, prefix: str) -> list[str]:
        medians = {name: summary.median for name, summary in variant.measures.items()}
        medians["baseline_auc"] = _BASELINE_AUC
        return [
            format_value(medians[f"{prefix}_{name}"]) if f"{prefix}_{name}" in medians else MISSING
            for name, (_, format_value) in _COLUMNS.items()
        ]

    rows = [[variant.name, f"{variant.runs:,}", *format_cells(variant, "test")] for variant in variants]
    rows.append(["constant baseline", "", *format_cells(variants[0], "baseline")])
    return [
        TextTable(["variant", "runs", *(label for label, _ in _COLUMNS.values())], rows, name="classes"),
        "These are medians on the test rows. The baseline predicts the training rows' class frequencies.",
    ]
