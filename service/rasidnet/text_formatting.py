"""Escaping, number formatting and column padding, shared by every output format."""

import math
import re
from collections.abc import Sequence

from rasidnet.redaction import redact_passwords

MISSING = "-"

# Control characters move a terminal's cursor, bidirectional marks reorder its text, and a lone surrogate
# cannot be encoded.
_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# pdfLaTeX rejects these in text mode. The other Greek letters look like Latin ones and have no command.
_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_GREEK_COMMANDS = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}"}
    # At the start of a table row, the preceding `\\` would take these as its argument.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
    | {"≤": r"$\le$", "≥": r"$\ge$", "∞": r"$\infty$", "×": r"$\times$", "−": "$-$", "±": r"$\pm$", "–": "--"}
    | {
        letter: f"$\\{command}$"
        for letter, command in zip(_GREEK_LETTERS, _GREEK_COMMANDS.split(), strict=True)
    }
)


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, with terminal control characters written as escapes."""
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def truncate_text(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters. A password is redacted first, while its URL is whole."""
    text = redact_passwords(text)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def escape_latex(text: str) -> str:
    """Return `text` as LaTeX source for text mode. The result needs no package."""
    return escape_control_characters(text).translate(_LATEX_ESCAPES)


def escape_spreadsheet_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_number(value: float | None) -> str:
    """Format `value` to three significant digits (0.0123, 12.3k, 1.2e-7), or as an integer from 100 to 9,999.

    None and NaN give `MISSING`.
    """
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if 100 <= abs(value) < 10_000:
        return f"{value:,.0f}"
    rounded = float(f"{value:.3g}")
    for scale, suffix in (1e6, "M"), (1e3, "k"):
        if scale <= abs(rounded) < 1000 * scale:
            return f"{rounded / scale:g}{suffix}"
    mantissa, _, exponent = f"{value:.3g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def format_percent(fraction: float) -> str:
    """Format a `fraction` in [0, 1] with enough decimals that it does not round to 0% or 100%."""
    if fraction in (0, 1):
        return f"{fraction:.0%}"
    decimal_count = max(1, math.ceil(-math.log10(min(fraction, 1 - fraction)) - 1e-6) - 2)
    return f"{fraction:.{decimal_count}%}"


def format_interval(interval: tuple[float, float]) -> str:
    """Format (low, high) as `0.12–0.34`."""
    return f"{format_number(interval[0])}–{format_number(interval[1])}"


def format_percent_interval(interval: tuple[float, float]) -> str:
    """Format (low, high) as `12.0–34.0%`."""
    return f"{format_percent(interval[0]).removesuffix('%')}–{format_percent(interval[1])}"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Format `count` with `noun` in the matching number: `1 run`, `1,200 runs`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit of which it has at least two."""
    for unit_seconds, unit in (86_400, "d"), (3600, "h"), (60, "min"):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{seconds:.0f} s"


def pad_columns(rows: Sequence[Sequence[str]], right_aligned: Sequence[bool]) -> list[list[str]]:
    """Pad each cell of `rows` to the width of its column. `right_aligned` has one flag per column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [
            cell.rjust(width) if is_right_aligned else cell.ljust(width)
            for cell, width, is_right_aligned in zip(row, widths, right_aligned, strict=True)
        ]
        for row in rows
    ]


def format_columns(rows: Sequence[Sequence[str]], right_aligned: Sequence[bool]) -> list[str]:
    """Return one line per row, with padded columns two spaces apart."""
    return ["  ".join(row).rstrip() for row in pad_columns(rows, right_aligned)]
