"""Random tables, written as pandas, R, NumPy and a spreadsheet write them, are read back unchanged."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from tests.tabular.factories import get_cells, read_table, write_file

SEEDS = range(25)
NAMES = ["load", "Größe", "top speed", "x1", "T (°C)", "p_value", "cost, net", "m", "s", "Na", "2theta", "y"]
LEVELS = [
    ["north", "south", "east"],
    ["NA", "EU", "APAC"],
    ["+", "-"],
    ["K", "Na", "Li"],
    ["sand blasted", "matt; dull", "gloss, wet"],
    ['5" pipe', "it's", "#3 mesh"],
    ["2", "4", "more"],
]


def make_random_frame(rng, *, is_numeric=False):
    """The last column is complete, and is the target."""
    row_count, column_count = rng.integers(30, 60), rng.integers(2, 7)
    columns = {}
    for index, name in enumerate(rng.choice(NAMES, column_count, replace=False).tolist()):
        is_target = index == column_count - 1
        kind = rng.integers(3 if is_numeric or is_target else 4)
        if kind == 3:
            columns[name] = rng.permutation(np.resize(LEVELS[rng.integers(len(LEVELS))], row_count))
            continue
        values = rng.normal(size=row_count) * 10.0 ** rng.integers(-6, 7)
        values = [values, rng.uniform(-99, 999, row_count).round(2), rng.integers(11, 9999, row_count)][kind]
        if not is_target and rng.random() < 0.3:
            values = np.where(rng.random(row_count) < 0.1, np.nan, values)
        columns[name] = values
    return pd.DataFrame(columns)


def write_as_pandas(frame, rng):
    separator, decimal = [(",", "."), (";", ","), ("\t", "."), ("|", "."), (";", ".")][rng.integers(5)]
    text = frame.to_csv(
        sep=separator,
        decimal=decimal,
        index=bool(rng.integers(2)),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]).item(),
        lineterminator=rng.choice(["\n", "\r\n"]).item(),
    )
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))


def write_as_r(frame, rng):
    """As write.csv, write.csv2 or write.table."""
    separator, decimal = [(",", "."), (";", ","), (" ", ".")][rng.integers(3)]

    def format_cell(value):
        if isinstance(value, str):
            return '"' + value.replace('"', '""') + '"'
        return "NA" if value != value else repr(value).removesuffix(".0").replace(".", decimal)

    rows = [list(frame), *(list(row) for row in frame.astype(object).itertuples(index=False))]
    if rng.integers(2):
        rows = [[""] * (separator != " ") + rows[0], *([str(n), *row] for n, row in enumerate(rows[1:], 1))]
    return "".join(separator.join(map(format_cell, row)) + "\n" for row in rows)


def write_as_numpy(frame, rng):
    frame.columns = [f"v{index}" for index in range(frame.shape[1])]
    separator, file = rng.choice([" ", ",", "\t"]).item(), io.StringIO()
    np.savetxt(
        file, frame, delimiter=separator, header=separator.join(frame), comments=rng.choice(["# ", "#", ""])
    )
    return file.getvalue()


def write_as_spreadsheet(frame, rng):
    for name in frame.select_dtypes(float):  # a spreadsheet keeps 15 digits
        frame[name] = [float(f"{value:.15g}") for value in frame[name]]
    file, start_row = io.BytesIO(), int(rng.integers(4))
    with pd.ExcelWriter(file) as writer:
        frame.to_excel(writer, index=False, startrow=start_row, startcol=int(rng.integers(3)))
        if start_row:
            writer.book.active["A1"] = "Trial 7"
        if rng.integers(2):
            writer.book.active.cell(start_row + len(frame) + 3, 1, "Source: our lab")
    return file.getvalue()


@pytest.mark.parametrize("write", [write_as_pandas, write_as_r, write_as_numpy, write_as_spreadsheet])
def test_random_table_is_read_back(write):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        frame = make_random_frame(rng, is_numeric=write is write_as_numpy)
        table = read_table(write_file(write(frame, rng)), []).table
        expected = {
            name: [None if value != value else value for value in frame[name].tolist()] for name in frame
        }
        assert {column.name: get_cells(column) for column in table.inputs} == expected, f"seed {seed}"
