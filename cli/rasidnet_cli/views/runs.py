"""A job's runs, written as they are read so that memory does not grow with the job."""

import csv
import itertools
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rasidnet.text_formatting import escape_spreadsheet_formula
from rasidnet_cli import terminal

if TYPE_CHECKING:
    from rasidnet.store.records import Run

COLUMNS = (
    "problem",
    *("variant", "seed", "state", "outcome", "train_arv", "validation_arv", "test_arv"),
    *("validation_log_loss", "test_log_loss", "test_accuracy"),
    *("parameters", "architecture", "evaluations", "cpu_seconds", "fingerprint", "error"),
)
PAGE_SIZE = 1000


def write_json(runs: Iterator[Run]) -> None:
    sys.stdout.write("[")
    for index, run in enumerate(runs):
        sys.stdout.write((",\n" if index else "\n") + json.dumps(run._asdict(), allow_nan=False))
    sys.stdout.write("\n]\n")


def write_csv(runs: Iterator[Run]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for index, run in enumerate(runs):
        if not index:
            writer.writerow(run._fields)
            text_fields = [name for name in ("problem", "variant", "error") if name in run._fields]
        texts = {
            name: escape_spreadsheet_formula(text) for name in text_fields if (text := getattr(run, name))
        }
        writer.writerow(run._replace(**texts))  # type: ignore[arg-type]


def write_table(runs: Iterator[Run]) -> None:
    """Each page has its own header, and only the columns that it has values for."""
    while page := list(itertools.islice(runs, PAGE_SIZE)):
        columns = [name for name in COLUMNS if any(getattr(run, name, None) is not None for run in page)]
        terminal.print_table(columns, ([getattr(run, name) for name in columns] for run in page))
