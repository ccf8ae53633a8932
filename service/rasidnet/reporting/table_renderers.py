"""Renders paragraphs and tables as plain text, Markdown, LaTeX, HTML or CSV, with all text escaped."""

import csv
import dataclasses
import io
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.text_formatting import (
    escape_control_characters,
    escape_latex,
    escape_spreadsheet_formula,
    format_columns,
    pad_columns,
)

LINE_WIDTH = 100
# Markdown's syntax, its math delimiters, and the start of a URL that it would turn into a link.
_MARKDOWN_SYNTAX_PATTERN = re.compile(
    r"[\\`*\[\]<>|&$~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+](?= )"
)


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells."""

    header: list[str]
    rows: list[list[str]]
    label_column_count: int = 1  # the leading columns, aligned left; the others hold numbers, aligned right
    name: str | None = None  # selects this table in `Renderable.table`
    short_header: list[str] | None = None  # replaces `header` in a terminal, where it would be too wide

    @property
    def right_aligned(self) -> list[bool]:
        return [index >= self.label_column_count for index in range(len(self.header))]

    def escape_cells(self, escape: Callable[[str], str]) -> list[list[str]]:
        """Return the header and the rows, with `escape` applied to each cell."""
        return [list(map(escape, row)) for row in (self.header, *self.rows)]


type Block = TextTable | str


def _render_text(block: Block) -> str:
    if isinstance(block, str):
        text = escape_control_characters(block)
        return textwrap.fill(text, LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
    block = dataclasses.replace(block, header=block.short_header or block.header)
    return "\n".join(format_columns(block.escape_cells(escape_control_characters), block.right_aligned))


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX_PATTERN.sub(r"\\\g<0>", escape_control_characters(text))


def _render_markdown(block: Block) -> str:
    if isinstance(block, str):
        return _escape_markdown(block)
    header, *rows = pad_columns(block.escape_cells(_escape_markdown), block.right_aligned)
    delimiters = [
        "-" * max(2, len(cell) - 1) + (":" if is_right_aligned else "-")
        for cell, is_right_aligned in zip(header, block.right_aligned, strict=True)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, delimiters, *rows))


def _render_latex(block: Block, booktabs: bool = False) -> str:
    """Without `booktabs`, the result needs no LaTeX package."""
    if isinstance(block, str):
        return escape_latex(block)
    cells = pad_columns(block.escape_cells(escape_latex), block.right_aligned)
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    columns = "".join("r" if is_right_aligned else "l" for is_right_aligned in block.right_aligned)
    top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", top, header, middle, *rows, bottom, r"\end{tabular}"]
    )


def _render_html(block: Block) -> str:
    from rasidnet.reporting.html_templates import get_environment  # Jinja2 is slow to import

    macros: Any = get_environment().get_template("macros.html").module
    return str(macros.render_blocks([block])).strip()


RENDERERS: dict[str, Callable[[Block], str]] = {
    "text": _render_text,
    "markdown": _render_markdown,
    "latex": _render_latex,
    "html": _render_html,
}


def _flatten_record(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the scalars of a nested record under dotted names, such as `measures.test_arv.median`."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    elif isinstance(value, tuple):
        value = dict(zip(("low", "high"), value, strict=True))
    elif isinstance(value, list):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten_record(item, f"{name}.{key}" if name else key)
    elif isinstance(value, str):
        yield name, escape_spreadsheet_formula(escape_control_characters(value))
    elif value is not None:
        yield name, value


def _render_csv(records: Sequence[Any]) -> str:
    rows = [dict(_flatten_record(record)) for record in records]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, dict.fromkeys(name for row in rows for name in row), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue().removesuffix("\n")


class Renderable(ABC):
    """A result that prints as the command line shows it, and displays as tables in a notebook."""

    @abstractmethod
    def build_blocks(self) -> list[Block]:
        """Return rounded paragraphs and tables, with the conclusion first."""

    @abstractmethod
    def get_csv_records(self) -> Sequence[Any]:
        """Return one unrounded record per CSV row."""

    def table(self, format: str = "text", name: str | None = None) -> str:
        """Render the result.

        Args:
            format: One of "text", "markdown", "latex", "html" and "csv".
            name: Render only the table with this name. In LaTeX it needs the package booktabs.

        Returns:
            The text, with no final newline.

        Raises:
            InputError: `format` is unknown, or this result has no table called `name`.
        """
        if format == "csv":
            if name is not None:
                raise InputError(f"The csv format is one table of all values, so it cannot select {name!r}.")
            return _render_csv(self.get_csv_records())
        if format not in RENDERERS:
            raise make_unknown_name_error("format", format, [*RENDERERS, "csv"])
        blocks = self.build_blocks()
        if name is None:
            return "\n\n".join(map(RENDERERS[format], blocks))
        tables = {block.name: block for block in blocks if isinstance(block, TextTable) and block.name}
        if name not in tables:
            raise make_unknown_name_error("table", name, tables)
        return (
            _render_latex(tables[name], booktabs=True)
            if format == "latex"
            else RENDERERS[format](tables[name])
        )

    def __str__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return self.table("html")
