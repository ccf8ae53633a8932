import csv
import gzip
import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rasidnet
from rasidnet.errors import InputError
from rasidnet.tabular.readers import raw_table, text_chunks
from rasidnet.tabular.readers.number_parsing import parse_formatted_numbers, to_numbers
from tests.tabular.factories import make_parts_frame, read_table, write_file

FRAME = make_parts_frame()
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()


def format_csv(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


def write_to_bytes(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


SERIALISATIONS = {
    "semicolons and decimal commas": lambda: format_csv(sep=";", decimal=","),
    "commas and quoted decimal commas": lambda: format_csv(decimal=","),
    "tabs": lambda: format_csv(sep="\t"),
    "pipes": lambda: format_csv(sep="|"),
    "aligned": lambda: FRAME.assign(finish='"' + FRAME.finish + '"').to_string(index=False, na_rep="NA"),
    "spaces after commas": lambda: CLEAN.replace(",", ", "),
    "all quoted": lambda: format_csv(quoting=csv.QUOTE_ALL),
    "BOM and CRLF": lambda: format_csv(lineterminator="\r\n").encode("utf-8-sig"),
    "old Mac lines": lambda: format_csv(lineterminator="\r"),
    "Windows-1252": lambda: CLEAN.encode("cp1252"),
    "UTF-16": lambda: format_csv(sep="\t").encode("utf-16"),
    "gzip": lambda: gzip.compress(CLEAN.encode()),
    "separator hint": lambda: "sep=;\n" + format_csv(sep=";"),
    "title rows": lambda: "Wear trial 7, 2024\nLab B,,,\n\n" + CLEAN,
    "units row": lambda: "\n".join([HEADER, "mm,,,", *LINES]),
    "empty rows": lambda: "\n".join([HEADER, "", *LINES[:9], ",,,", *LINES[9:], ",,,", "", ""]),
    "trailing separators": lambda: CLEAN.replace("\n", ",\n"),
    "no header": lambda: format_csv(header=False),
    "index column": lambda: FRAME.to_csv(),
    "row names from R": lambda: FRAME.to_csv(index_label=False),
    "other case": lambda: CLEAN.upper().replace("GRÖSSE", " Größe "),
    "missing values as n/a": lambda: format_csv(na_rep="n/a"),
    "exponents": lambda: format_csv(float_format="%.6E"),
    "minus signs": lambda: CLEAN.replace("-", "−"),
    "money": lambda: format_csv(FRAME.assign(load=FRAME.load.map("${:,.2f}".format))),
    "xlsx": lambda: write_to_bytes(FRAME.to_excel, index=False),
    "xlsx with margins": lambda: write_to_bytes(FRAME.to_excel, index=False, startrow=3, startcol=2),
    "Parquet": lambda: write_to_bytes(FRAME.to_parquet),
    "Parquet with a dictionary": lambda: write_to_bytes(FRAME.astype({"finish": "category"}).to_parquet),
}


def compute_fingerprint(source, **options):
    return rasidnet.train(source, method="mlp", settings={"iterations": 2}, **options).run.fingerprint


def test_clean_file_matches_the_frame():
    table = read_table(write_file(CLEAN)).table
    size, load, finish = table.inputs
    np.testing.assert_array_equal([size.values, load.values], FRAME[["Größe", "load"]].T)
    np.testing.assert_array_equal(table.targets[0].values, FRAME.wear)
    assert np.array(finish.categories)[finish.values.astype(int)].tolist() == FRAME.finish.tolist()


@pytest.mark.parametrize("serialisation", SERIALISATIONS)
def test_all_serialisations_give_the_same_fingerprint(serialisation):
    target = "4" if serialisation == "no header" else "wear"
    assert compute_fingerprint(
        write_file(SERIALISATIONS[serialisation](), "other"), target=target
    ) == compute_fingerprint(write_file(CLEAN), target="wear")


def test_data_in_memory_gives_the_same_fingerprint():
    x, expected = FRAME.drop(columns="wear"), compute_fingerprint(write_file(CLEAN), target="wear")
    for data in (
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.to_dict("list"),
        FRAME.to_dict("records"),
        pa.table(FRAME),
    ):
        assert compute_fingerprint(data, target="wear") == expected
    assert compute_fingerprint(FRAME.to_numpy(), target=4) == expected
    assert (
        compute_fingerprint((x, FRAME.wear))
        == compute_fingerprint(x.to_numpy(), y=FRAME.wear.tolist())
        == expected
    )


@pytest.mark.parametrize("serialisation", ["Windows-1252", "Parquet"])
@pytest.mark.integration
def test_standard_input(serialisation):
    command = [sys.executable, "-m", "rasidnet_cli", "inspect", "-", "--target", "wear", "--json"]
    assert (
        rb"Gr\u00f6\u00dfe"
        in subprocess.run(command, input=SERIALISATIONS[serialisation](), capture_output=True).stdout
    )


@pytest.mark.parametrize("decimal", ".,")
def test_chunk_size_does_not_affect_the_table(monkeypatch, decimal):
    frame = make_parts_frame(400).replace("matt", 'zwei\nZeilen, "größer"').astype({"load": object})
    frame.loc[[200, 300], "load"] = "$ 7", "?"
    content = format_csv(frame, decimal=decimal)
    whole = read_table(write_file(content)).table.hash
    for size in range(700, 712):
        monkeypatch.setattr(text_chunks, "CHUNK_BYTES", size)
        assert read_table(write_file(content)).table.hash == whole
    with pytest.raises(InputError, match="Row 402, column 'load'"):
        read_table(write_file(content + "1,oops,matt,2\n"))


def test_row_longer_than_a_chunk_is_read(monkeypatch):
    monkeypatch.setattr(text_chunks, "CHUNK_BYTES", 1000)
    frame = make_parts_frame(400).astype({"load": object})
    clean = read_table(write_file(format_csv(frame))).table.hash
    frame.loc[300, "load"] = " " * 300_000 + str(frame.loc[300, "load"])
    assert read_table(write_file(format_csv(frame))).table.hash == clean


def test_dropping_rows_does_not_modify_the_frame():
    frame = make_parts_frame(400)
    frame.loc[[3, 200], "wear"] = np.nan
    before = frame.copy()
    assert read_table(frame).table.hash == read_table(before.dropna(subset="wear")).table.hash
    assert frame.equals(before)


@given(st.lists(st.floats(-1e150, 1e150), min_size=1), st.sampled_from(".,"))
def test_numbers_round_trip_exactly(values, decimal):
    cells = [repr(value).replace(".", decimal) for value in values]
    for extra in [], [""], ["none"]:  # the last takes the slower path
        assert to_numbers(pa.array(cells + extra), decimal)[: len(values)].tolist() == values


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1.234", ",", 1234),
        ("1 234,5 €", ",", 1234.5),
        ("12.5%", ".", 0.125),
        ("($1,200.50)", ".", -1200.5),
        ("3,5-", ",", -3.5),
    ],
)
def test_formatted_numbers(cell, decimal, value):
    assert to_numbers(pa.array([cell]), decimal).tolist() == [value]


@given(st.text("0123456789.,-+−eE%$() ", max_size=7), st.sampled_from(".,"))
def test_any_cell_is_numeric_missing_or_text(cell, decimal):
    values, is_text = parse_formatted_numbers(pa.array([cell]), decimal)
    is_missing = cell in ("", "-", "--", "---", ".", "..")
    assert is_text[0] + is_missing + (not np.isnan(values[0])) == 1
    plain_number = cell.translate(str.maketrans(".,", ",.")) if decimal == "," else cell
    if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", plain_number):
        assert values[0] == float(plain_number)


def test_excluded_columns_and_dropped_rows_are_reported():
    rows = np.arange(len(FRAME))
    frame = FRAME.assign(
        n=rows + 1,
        PartID=rows * 37 % 101,
        note=[f"looked fine on day {row}" for row in rows],
        site="Lab B",
        spare=None,
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rows % 7, "D"),
    )
    frame.loc[[3, 8], "wear"] = None
    loaded = read_table(write_file(frame))
    assert loaded.left_out == {
        "n": "identifier",
        "PartID": "identifier",
        "note": "free text",
        "site": "constant",
        "spare": "empty",
        "day": "dates",
    }
    assert (len(loaded.table), loaded.dropped_rows) == (58, 2)
    inputs = read_table(write_file(frame), inputs=["n", " LOAD", "1"], categories=["n"]).table.inputs
    assert [(c.name, bool(c.categories)) for c in inputs] == [("Größe", False), ("load", False), ("n", True)]


def test_header_may_contain_numbers():
    content = "2019,2020,2021,wear\n" + "".join(f"{i * 7 % 11},{i % 5}.5,{i % 3},{i}.25\n" for i in range(20))
    assert [column.name for column in read_table(write_file(content)).table.inputs] == [
        "2019",
        "2020",
        "2021",
    ]


def replace_cell(value, row=10, column="load"):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return frame


NUMBERS = FRAME.drop(columns="finish").dropna()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_csv(replace_cell("12o4")), "Row 12, column 'load' of table.csv is '12o4'"),
        ("Title\n\n" + format_csv(replace_cell("#DIV/0!", column="wear")), "Row 14, column 'wear'"),
        (write_to_bytes(replace_cell("ten").to_excel, index=False), "Row 12, column 'load'"),
        (format_csv(replace_cell(np.inf)), "Row 12, column 'load' of table.csv is infinite"),
        (format_csv(replace_cell(1e200)), "past the limit"),
        (format_csv(FRAME.assign(load=FRAME.load.map("{}.5".format)), sep=";", decimal=","), "one separator"),
        ("load;wear\n" + "1,234;2\n" * 20, "--decimal"),
        (format_csv(FRAME.assign(load=FRAME.load.map("{} kg".format))), "numbers with units"),
        (format_csv(pd.concat([NUMBERS, NUMBERS.sum().to_frame().T])), "totals"),
        (CLEAN + "1,2\n", "Row 62 of table.csv has 2 cells where the others have 4"),
        (CLEAN.replace("wear", "waer", 1), "Did you mean 'waer'"),
        (CLEAN.replace("finish", "wear", 1), "2 columns of table.csv are called 'wear'"),
        (format_csv(FRAME.assign(wear=2.5)), "is 2.5 in every training row"),
        (format_csv(FRAME.assign(wear=None)), "No row of table.csv has a value"),
        (format_csv(FRAME[:6]), "Too few rows"),
        (format_csv(FRAME[:1]), "Too few rows"),
        (format_csv(FRAME[["wear"]]), "--lags"),
        (HEADER, "no rows"),
        ("", "holds no table"),
        (bytes(range(256)) * 9, "not a text table"),
        (write_to_bytes(FRAME.to_parquet)[:-30], "damaged"),
        (gzip.compress(CLEAN.encode())[:-99], "damaged"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        ("wear" + ",c" * 2000 + "\n1" + ",1" * 2000, "the limit is 2,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_invalid_table_is_rejected_with_its_cause(cli, content, message):
    assert message in cli("inspect", write_file(content), "--target", "wear", status=2).err


def test_invalid_cell_does_not_make_the_first_row_a_header():
    content = format_csv(replace_cell("oops", row=0), header=False)
    with pytest.raises(InputError, match="Row 1, column 'column 2'"):
        read_table(write_file(content), "4")


def test_reading_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(raw_table, "MAX_ROWS", 50)
    with pytest.raises(InputError, match="past the limit of 50 rows"):
        read_table(write_file(CLEAN))


def test_workbook_with_several_tables_requires_sheet():
    with pd.ExcelWriter("book.xlsx") as book:
        FRAME[:20].to_excel(book, sheet_name="Pilot", index=False)
        FRAME.to_excel(book, sheet_name="Main trial", index=False)
    with pytest.raises(InputError, match="Pilot, Main trial"):
        read_table("book.xlsx")
    with pytest.raises(InputError, match="Did you mean 'Pilot'"):
        read_table("book.xlsx", sheet="pilto")
    assert len(read_table("book.xlsx", sheet="main trial").table) == 60
