"""Writing to the terminal. Results go to stdout, hints to stderr, and users' text stays text."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rasidnet.json_conversion import to_json_compatible
from rasidnet.redaction import redact_passwords
from rasidnet.text_formatting import (
    escape_control_characters,
    format_columns,
    format_number,
)


def _write_line(stream: Any, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(escape_control_characters(text).encode(encoding, "replace").decode(encoding) + "\n")


def print_line(text: str = "") -> None:
    _write_line(sys.stdout, text)


def print_stderr(text: str) -> None:
    _write_line(sys.stderr, redact_passwords(text))


def configure_logging(level: str = "INFO") -> None:
    """Print the library's log records of at least `level` to stderr."""
    import logging  # slow to import, and `--help` imports this module

    class StderrLogHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print_stderr(record.getMessage())

    log = logging.getLogger("rasidnet")
    log.handlers[:] = [StderrLogHandler()]
    log.setLevel(level)


def print_json(value: Any) -> None:
    sys.stdout.write(json.dumps(to_json_compatible(value), indent=2, allow_nan=False) + "\n")


def format_cell(value: Any) -> str:
    if value is None or isinstance(value, float):
        return format_number(value)
    return escape_control_characters(str(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns, never truncated or wrapped, so that an ID or a name can be copied whole."""
    body = list(rows)
    cells = [list(header), *([format_cell(value) for value in row] for row in body)]
    is_numeric = [any(isinstance(row[index], int | float) for row in body) for index in range(len(header))]
    for line in format_columns(cells, is_numeric):
        print_line(line)


def print_fields(fields: Mapping[str, Any]) -> None:
    """Print one field per line, skipping those that are None."""
    width = max(map(len, fields))
    for label, value in fields.items():
        if value is not None:
            print_line(f"{label:<{width}}  {format_cell(value)}")
