"""Header rules for text files: names in a comment, and a name count that differs from the width."""

import re

from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.readers.header_detection import Layout, Row
from rasidnet.tabular.readers.number_parsing import is_non_numeric, is_number
from rasidnet.tabular.readers.read_options import ALIGNING_SEPARATORS, WHITESPACE_SEPARATOR, WIDE_SEPARATOR
from rasidnet.tabular.readers.separator_detection import TextSample, split_lines
from rasidnet.text_formatting import format_count

_COMMENT_PREFIX_PATTERN = re.compile(r"(#+|//|[%!]+(?= ))\s*")
# Ways to split a line of names in space-aligned text, where a name may contain a space.
_NAME_PATTERNS = (
    re.compile(r"\S+(?: (?=\S)\S+)*"),  # names are separated by a tab or by several spaces
    re.compile(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])?"),  # a unit in brackets follows its name
    re.compile(r"[^\s,]+(?: [^\s,]+)*"),
)


def _split_names(line: str, separator: str, width: int) -> Row | None:
    """Return `width` names from a line, without a comment marker or a label such as NIST's "Data:"."""
    prefix = _COMMENT_PREFIX_PATTERN.match(line)
    if (
        prefix
        and separator not in ALIGNING_SEPARATORS
        and re.match(rf"% |#( of |{re.escape(separator)})", line)
    ):
        prefix = None  # the number sign is the first name, or part of it
    line = line[prefix.end() if prefix else 0 :]
    for text in line, re.sub(r"^\s*\w+:\s", "", line):
        candidates = [
            split_lines(f"{text}\n".encode(), candidate, has_comments=False).rows[0]
            for candidate in (separator, WHITESPACE_SEPARATOR)[
                : 2 if prefix or separator == WIDE_SEPARATOR else 1
            ]
        ]
        if separator in ALIGNING_SEPARATORS and '"' not in text:
            candidates += [pattern.findall(text) for pattern in _NAME_PATTERNS]
        for names in candidates:
            if len(names) == width and not names[0].endswith(":"):
                return names
    return None


def _has_row_names(sample: TextSample, layout: Layout, header_line: str) -> bool:
    """Whether the first column holds row names, above which R and pandas write no name."""
    rows = [row for row in sample.rows[layout.first_data_row :] if len(row) == layout.width]
    names = [row[0] for row in rows]
    if len(set(names)) < len(names):
        return False
    if all(name.isdecimal() and len(name) < 19 for name in names):
        return header_line.startswith('"') or names == sorted(names, key=int)
    return header_line.startswith('"') or all(map(is_non_numeric, names))


def _find_comment_header(sample: TextSample, layout: Layout) -> int | None:
    """Return the comment directly above the data, if it holds one name per column."""
    for index in reversed(range(layout.first_data_row)):
        if index in sample.comment_rows and re.search(r"\w", sample.rows[index][0]):
            names = _split_names(sample.rows[index][0], sample.separator, layout.width)
            if names and not any(map(is_number, names)) and ":" not in "".join(names):
                above = index - 1
                # Of a line of names and a line of units, the units are in brackets.
                is_units = all(name[:1] in "([" for name in names)
                return above if is_units and above >= 0 and above in sample.comment_rows else index
            return None
    return None


def resolve_header(
    sample: TextSample, lines: list[str], layout: Layout, label: str, first_row_number: int, is_explicit: bool
) -> Row | None:
    """Return one name per column, or None if the table has no header.

    Args:
        sample: The sampled rows.
        lines: The lines that `sample` was split from.
        layout: The detected layout.
        label: The file's name, for messages.
        first_row_number: The 1-based number of the sample's first row.
        is_explicit: Whether the caller named the header row.

    Raises:
        InputError: The header's names cannot be assigned to the columns.
    """
    index, header, width = layout.header_index, layout.header, layout.width
    if index is None or header is None:
        index = _find_comment_header(sample, layout)
        return None if index is None else _split_names(sample.rows[index][0], sample.separator, width)
    line = lines[sample.line_offsets[index]]
    has_label = sample.separator in ALIGNING_SEPARATORS and header[0].endswith(":")
    if len(header) >= width and not (any(header[width:]) or has_label or _COMMENT_PREFIX_PATTERN.match(line)):
        return header[:width]
    if names := _split_names(line, sample.separator, width):
        return names
    rows = [row for row in sample.rows[layout.first_data_row :] if len(row) == width]
    if len(header) < width and not any(any(row[len(header) :]) for row in rows):
        return header + [""] * (width - len(header))
    if len(header) == width - 1 and _has_row_names(sample, layout, line):
        return ["", *header]
    is_title = sample.separator in ALIGNING_SEPARATORS or sum(map(is_number, header)) >= 2
    if is_title and not is_explicit:
        return None
    raise InputError(
        f"Row {first_row_number + index} of {label} has {format_count(len(header), 'name')}, but the rows "
        f"below it have {format_count(width, 'cell')}. Give each column a name, or use "
        f"{format_option('header_row', 'none')} if that row is a title."
    )
