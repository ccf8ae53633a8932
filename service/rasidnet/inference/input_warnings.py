"""Warnings about input values that are missing, out of the training range or of an unseen category."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rasidnet.engine.arrays import IntArray
from rasidnet.inference.evaluator import MAX_EXAMPLE_ROWS, MISSING
from rasidnet.inference.graph import InferenceGraph, Input
from rasidnet.tabular.table import Column, recode_categories
from rasidnet.text_formatting import format_count

_MAX_CATEGORY_LENGTH = 40

log = logging.getLogger(__name__)


@dataclass
class _InputWarning:
    input: Input
    kind: Literal["out_of_range", "unseen", "missing"]
    row_count: int = 0
    example_rows: list[int] = field(default_factory=list)
    example_categories: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        name, categories = repr(self.input.label), ", ".join(map(repr, self.example_categories))
        description = {
            "out_of_range": f"{name} outside the training range, {self.input.low:g} to {self.input.high:g}",
            "unseen": f"a category of {name} unseen in training ({categories})",
            "missing": f"no {name}, which is imputed",
        }[self.kind]
        rows = ", ".join(map(str, self.example_rows)) + ", …" * (self.row_count > len(self.example_rows))
        auxiliary, row_label = ("has", "row") if self.row_count == 1 else ("have", "rows")
        return f"{format_count(self.row_count, 'row')} {auxiliary} {description}: {row_label} {rows}."


class InputWarningCollector:
    """Accumulates the evaluator's anomalies over successive batches of rows."""

    def __init__(self, graph: InferenceGraph) -> None:
        self._inputs = graph.inputs
        self._warnings: dict[tuple[int, int], _InputWarning] = {}

    def add_anomalies(
        self, anomalies: IntArray | None, row_numbers: IntArray | None = None, columns: Sequence[Column] = ()
    ) -> None:
        """Add one batch's anomalies.

        Args:
            anomalies: As the evaluator returns them.
            row_numbers: The number to report for each row. The default is 1, 2, 3, ….
            columns: The batch's columns, which supply the names of unseen categories.
        """
        if anomalies is None:
            return
        for index, kind in np.argwhere(anomalies[:, :, 0]).tolist():
            item, (row_count, *rows) = self._inputs[index], anomalies[index, kind].tolist()
            if kind == MISSING and len(item.categories or ()) == 1:
                continue  # an empty cell is the second level of a flag column
            warning = _InputWarning(
                item, "missing" if kind == MISSING else "unseen" if item.categories else "out_of_range"
            )
            warning = self._warnings.setdefault((kind, index), warning)
            warning.row_count += row_count
            warning.example_rows += [
                row + 1 if row_numbers is None else int(row_numbers[row]) for row in rows[:row_count]
            ]
            if warning.kind == "unseen":
                names = next(column.categories or () for column in columns if column.name == item.name)
                codes = recode_categories(
                    Column("", np.arange(float(len(names))), names), item.categories or ()
                )
                unseen = [names[index][:_MAX_CATEGORY_LENGTH] for index in np.flatnonzero(codes < 0)]
                warning.example_categories = list(dict.fromkeys(warning.example_categories + unseen))
            del warning.example_rows[MAX_EXAMPLE_ROWS:], warning.example_categories[MAX_EXAMPLE_ROWS:]

    def log_warnings(self) -> None:
        """Log one message per input and kind: missing values at level INFO, the others at WARNING."""
        for _, warning in sorted(self._warnings.items()):
            log.log(logging.INFO if warning.kind == "missing" else logging.WARNING, "%s", warning)
