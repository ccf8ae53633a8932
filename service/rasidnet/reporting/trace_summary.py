"""The text summary of a run's trace."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rasidnet.engine.trace import TraceValue
from rasidnet.reporting.table_renderers import Block, Renderable, TextTable
from rasidnet.results.tracing import RunTrace
from rasidnet.text_formatting import MISSING, format_number, format_percent

SEGMENT_COUNT = 4
MAX_DECISION_ROWS = 20
STALL_IMPROVEMENT = 0.1  # a smaller relative decrease in ARV over the second half of a run is a stall
VALUE_LABELS = {"arv": "ARV", "phi": "φ", "index": "I", "beta": "β", "control_arv": "control ARV"}


def get_value_label(name: str) -> str:
    return VALUE_LABELS.get(name, name.replace("_", " "))


def _format_value(name: str, value: TraceValue | None) -> str:
    if value is None or isinstance(value, str):
        return MISSING if value is None else value.replace("_", " ") if name == "kind" else value
    if name in ("gain", "success_ratio"):
        return f"{value:.1%}"
    return f"{value:,}" if isinstance(value, int) else format_number(value)


def _summarise_segment(trace: RunTrace, name: str, start: float, end: float) -> TraceValue | None:
    """Return the mean of a number, or the commonest text and its fraction, weighted by sample spacing."""
    iterations, values = trace.get_series(name)
    mask = (start < iterations) & (iterations <= end)
    if not mask.any():
        return None
    weights, values = np.maximum(np.diff(iterations, prepend=0.0), 1.0)[mask], values[mask]
    if values.dtype.kind != "U":
        return float(np.average(values, weights=weights))
    fractions = {str(text): float(np.average(values == text, weights=weights)) for text in np.unique(values)}
    text = max(fractions, key=fractions.__getitem__)
    return f"{format_percent(fractions[text])} {text}"


def _get_lowest_arv(trace: RunTrace, end: float) -> float | None:
    iterations, arvs = trace.get_series("arv")
    arvs = arvs[(iterations <= end) & np.isfinite(arvs)]
    return float(arvs.min()) if len(arvs) else None


def _describe_outcome(trace: RunTrace) -> str:
    text = (
        f"Seed {trace.seed} of {trace.variant} ended with the outcome {trace.outcome} after "
        f"{trace.iterations:,} iterations, as {trace.architecture} with a training ARV of "
        f"{format_number(trace.train_arv)}"
    )
    if trace.goal and trace.train_arv and trace.train_arv > trace.goal:
        return f"{text}, {format_number(trace.train_arv / trace.goal)} times the goal."
    return f"{text}."


def describe_progress(trace: RunTrace) -> str:
    """Return whether the run was still improving in its second half, and what its search did there."""
    midpoint = trace.iterations / 2
    before, after = _get_lowest_arv(trace, midpoint), _get_lowest_arv(trace, trace.iterations)
    if not before or after is None:
        return ""
    improvement = 1.0 - after / before
    text = f"In its second half the lowest ARV fell by {format_percent(improvement)}"
    success_ratio = _summarise_segment(trace, "success_ratio", midpoint, trace.iterations)
    if isinstance(success_ratio, float):
        text += f", and about {format_percent(success_ratio)} of steps were accepted"
    if trace.outcome != "budget":
        return f"{text}."
    if improvement < STALL_IMPROVEMENT:
        return f"{text}: the run had stalled, so more seeds are likelier to help than a larger budget."
    return f"{text}: the run was still improving, so a larger budget may help."


def _build_segment_table(trace: RunTrace) -> TextTable:
    names = ["parameters", *trace.list_sample_names()]
    bounds = sorted({round(trace.iterations * i / SEGMENT_COUNT) for i in range(SEGMENT_COUNT + 1)})
    rows = [
        [
            f"{start + 1:,}–{end:,}",
            format_number(_get_lowest_arv(trace, end)),
            *(_format_value(name, _summarise_segment(trace, name, start, end)) for name in names),
        ]
        for start, end in itertools.pairwise(bounds)
    ]
    return TextTable(["iterations", "lowest ARV", *map(get_value_label, names)], rows, name="samples")


def _build_decision_blocks(decisions: Sequence[dict[str, TraceValue]]) -> list[Block]:
    counts = Counter(_format_value("kind", decision["kind"]) for decision in decisions)
    text = f"Decisions: {', '.join(f'{count:,} {kind}' for kind, count in counts.items())}."
    if len(decisions) > MAX_DECISION_ROWS:
        text += f" These are the first and last {MAX_DECISION_ROWS // 2}; the CSV has all of them."
        decisions = [*decisions[: MAX_DECISION_ROWS // 2], *decisions[-MAX_DECISION_ROWS // 2 :]]
    names = list(dict.fromkeys(["kind", *(name for decision in decisions for name in decision)]))
    rows = [[_format_value(name, decision.get(name)) for name in names] for decision in decisions]
    return [text, TextTable(["decision", *map(get_value_label, names[1:])], rows, name="decisions")]


@dataclass(frozen=True, kw_only=True, repr=False)
class Trace(RunTrace, Renderable):
    """A replayed run. Printing it gives the summary, and `table("csv")` gives every record."""

    def __repr__(self) -> str:
        return f"<Trace of seed {self.seed} of {self.variant}: {len(self.records):,} records>"

    def build_blocks(self) -> list[Block]:
        verification = (
            f"The replay matches the stored fingerprint, {self.stored}."
            if self.matches
            else f"The replay gave the fingerprint {self.recomputed}, not the stored {self.stored}, so this "
            "is not the stored run. The method is not deterministic, or the database is damaged."
        )
        blocks: list[Block] = [f"{_describe_outcome(self)} {describe_progress(self)}".strip(), verification]
        if self.iterations:
            blocks += ["Means of the sampled values:", _build_segment_table(self)]
        return [*blocks, *_build_decision_blocks(self.decisions)] if self.decisions else blocks

    def get_csv_records(self) -> Sequence[Any]:
        return self.records
