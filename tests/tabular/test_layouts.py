"""Files as programs and people save them, each with the values that a person would read."""

import datetime
import decimal
import io
import uuid

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from rasidnet.errors import InputError
from rasidnet.tabular.readers import text_chunks
from tests.tabular.factories import get_cells, read_table, write_file

RNG = np.random.default_rng(3)
LOAD, SPEED, WEAR = (RNG.uniform(1, 9, 20).round(2).tolist() for _ in range(3))
COLUMNS = {"load": LOAD, "speed": SPEED, "wear": WEAR}
HEADER = "load,speed,wear\n"


def format_rows(template, rows=range(20)):
    """Format one line per row. The fields are load, speed and wear, and `n`, which counts from 1."""
    return "".join(template.format(LOAD[i], SPEED[i], WEAR[i], n=i + 1) + "\n" for i in rows)


BODY, ALIGNED_BODY = format_rows("{},{},{}"), format_rows("  {:<8} {:<8} {}")
NIST_PREAMBLE = """NIST/ITL StRD
Dataset Name:  Example           (Example.dat)

File Format:   ASCII
               Starting Values   (lines 41 to 42)

Data:          1 Response  (y = wear)
               2 Predictors
               20 Observations

Model:         y = b1*(1-exp[-b2*x])  +  e

        Start 1     Start 2           Parameter     Standard Deviation
  b1 =   500         250           2.3894212918E+02  2.7070075241E+00
  b2 =     0.0001      0.0005      5.5015643181E-04  7.2668688436E-06

        B0        -0.262323073774029     0.232818234301152
        B1         1.00211681802045      0.429796848199937E-03

Degrees of Freedom:                                12

"""


def read_cells(content, target="wear", **options):
    """Return the inputs and the target by name."""
    table = read_table(write_file(content), target, **options).table
    return {column.name: get_cells(column) for column in table.inputs + table.targets}


LAYOUTS = {
    "R write.csv": '"","load","speed","wear"\n' + format_rows('"{n}",{},{},{}'),
    "R write.csv2": '"";"load";"speed";"wear"\n' + format_rows('"{n}";{};{};{}').replace(".", ","),
    "R write.table": '"load" "speed" "wear"\n' + format_rows('"{n}" {} {} {}'),
    "all quoted": '"load","speed","wear"\n' + format_rows('"{}","{}","{}"'),
    "quoted first cell": HEADER + format_rows('"{}",{},{}'),
    "savetxt": "# load speed wear\n" + format_rows("{:.18e} {:.18e} {:.18e}"),
    "savetxt with commas": "# Rig 4, run 2\n# load,speed,wear\n" + BODY,
    "savetxt with commas and a spaced header": "# load speed wear\n" + BODY,
    "savetxt with a footer": "#load speed wear\n" + ALIGNED_BODY + "# end of 20 rows\n",
    "summary rows": HEADER + BODY + "Mean,1.5,2.5\nStd Dev,0.5,0.5\nMax,3,4\n",
    "long comment footer": HEADER + BODY + "# note 1\n" * 50,
    "names and units in comments": "# load speed wear\n# [N] [m/s] [mm]\n" + ALIGNED_BODY,
    "comments above the header": "# a,b,c\n# 1,2,3\n" + HEADER + BODY,
    "many comments": "# calibration 1 2\n" * 3000 + HEADER + BODY,
    "commented-out row": HEADER + '#1,2,"999\n' + BODY,
    "MATLAB header": "% load speed wear\n" + ALIGNED_BODY,
    "title with commas": "Bench test, rig 4, March\n" + HEADER + BODY,
    "metadata": "Operator,Kim,\nTemperature,21.5,\n\n" + HEADER + BODY,
    "metadata without an empty row": "Gain,2,3\n" + HEADER + BODY,
    "numeric metadata": "2024,3,14\n\n" + HEADER + BODY,
    "NIST": NIST_PREAMBLE + "Data:   load   speed   wear\n" + ALIGNED_BODY + "      \n",
    "Fortran exponents": "load speed wear\n" + format_rows("{:.4E} {:.4E} {:.4E}").replace("E", "D"),
    "units": HEADER + "N,m/s,mm\n" + BODY,
    "unusual units": HEADER + "stones,knots,thou\n" + BODY,
    "dashes for units": HEADER + "-,-,-\n" + BODY,
    "group names": "Settings,,Result\n" + HEADER + BODY,
    "ruler": "load speed wear\n---------------\n" + ALIGNED_BODY,
    "Markdown": "| load | speed | wear |\n|---|---|---|\n" + format_rows("| {} | {} | {} |"),
    "code fence": "```csv\n" + HEADER + BODY + "```\n",
    "single-quoted names": "'load'\t'speed'\t'wear'\n" + format_rows("{}\t{}\t{}"),
    "one trailing comma": HEADER + format_rows("{},{},{},", [0]) + format_rows("{},{},{}", range(1, 20)),
    "trailing commas below the header": HEADER + format_rows("{},{},{},"),
    "one missing trailing comma": HEADER
    + format_rows("{},{},{},", range(19))
    + format_rows("{},{},{}", [19]),
    "doubled tabs": "load\tspeed\twear\n" + BODY.replace(",", "\t\t", 3).replace(",", "\t"),
    "double spacing": (HEADER + BODY).replace("\n", "\r\r\n"),
    "spaces and decimal commas": "load speed wear\n" + ALIGNED_BODY.replace(".", ","),
    "footnotes": HEADER + BODY + ",,\nSource: our lab,,\nMeasured in 2024, twice\n",
    "row count": HEADER + BODY + "(20 rows)\n",
    "labelled total": HEADER + BODY + "Total,90.5,99.5\n",
    "ARFF": "% Rig 4\n@relation r\n"
    + "".join(f"@attribute {name} real\n" for name in COLUMNS)
    + f"@data\n{BODY}",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_written_values(layout):
    assert read_cells(LAYOUTS[layout]) == COLUMNS


@pytest.mark.parametrize(
    "layout", ["title with commas", "units", "group names", "metadata without an empty row", "NIST"]
)
def test_header_is_detected_without_a_target_name(layout):
    assert read_cells(LAYOUTS[layout], "3") == COLUMNS


@pytest.mark.parametrize(
    "content",
    [BODY, "# rig 4 bench run\n" + ALIGNED_BODY, "Bench test\n" + ALIGNED_BODY, "20,2,low,high\n" + BODY],
)
def test_table_without_a_header_keeps_its_first_row(content):
    assert read_cells(content, "3") == {"column 1": LOAD, "column 2": SPEED, "column 3": WEAR}


def test_first_row_of_text_is_data_if_its_values_recur():
    rows = ["blue,big,no", "red,big,yes", "blue,small,no", "red,small,yes"] * 5
    assert len(read_table(write_file("\n".join(rows)), "3").table) == 20
    assert list(read_cells("\n".join(["colour,size,sold", *rows]), "3")) == ["colour", "size", "sold"]


@pytest.mark.parametrize("names", [["0", "1", "2"], ["2019", "2020", "2021"]])
def test_numeric_names_are_a_header(names):
    table = read_table(write_file(",".join(names) + "\n" + BODY), []).table
    assert (list(table.layout), len(table)) == (names, 20)


def test_names_with_spaces_in_aligned_text():
    assert list(read_cells("Load (N) Speed (m/s) wear\n" + ALIGNED_BODY)) == [
        "Load (N)",
        "Speed (m/s)",
        "wear",
    ]
    assert list(read_cells("mean load   top speed   wear\n" + ALIGNED_BODY)) == [
        "mean load",
        "top speed",
        "wear",
    ]


def test_cells_with_spaces_in_aligned_text():
    cities = ["New York", "Rome", "San Jose", "Rio de Janeiro"] * 5
    rows = [f"{city:<16} {load:>6} {wear:>6}\n" for city, load, wear in zip(cities, LOAD, WEAR, strict=True)]
    assert read_cells("city   load   wear\n" + "".join(rows)) == {"city": cities, "load": LOAD, "wear": WEAR}


def test_two_row_header_qualifies_repeated_names():
    assert list(read_cells("Left,Right,\nforce,force,wear\n" + BODY)) == ["Left force", "Right force", "wear"]


def test_single_column_with_decimal_commas():
    table = read_table(write_file("wear\n" + format_rows("{2}").replace(".", ",") * 10), []).table
    assert get_cells(table.inputs[0]) == WEAR * 10


def test_number_signs_that_are_data():
    cells = read_cells(
        "#,colour,wear\n" + format_rows("#{n},#FF000{n:.0%},{2}").replace("%", ""), inputs=["#"]
    )
    assert cells["wear"] == WEAR
    for quote in "", '"':
        content = "size,wear\n" + f"{quote}#3 mesh{quote},1.5\nfine,2.5\n" * 10
        assert read_cells(content)["size"] == ["#3 mesh", "fine"] * 10
    assert (
        read_cells("site,wear\n" + "north,1.5\nsouth,2.5\n#north,999\n" * 10)["site"]
        == ["north", "south"] * 10
    )
    assert read_cells(HEADER + "#N/A,1,2\n" + BODY)["load"] == [None, *LOAD]


@pytest.mark.parametrize("chunk_bytes", [200, 1 << 22])
@pytest.mark.parametrize(
    "notes", [{12: '"worn'}, {4: '"', 10: '"'}, {3: '5" pipe'}, {3: '"a', 8: '"b', 19: '"'}]
)
def test_stray_quotes_lose_no_rows(monkeypatch, notes, chunk_bytes):
    monkeypatch.setattr(text_chunks, "CHUNK_BYTES", chunk_bytes)
    expected = [notes.get(i, "ok" if i % 2 else "new") for i in range(20)]
    rows = [f"{load},{wear},{note}\n" for load, wear, note in zip(LOAD, WEAR, expected, strict=True)]
    assert read_cells("load,wear,note\n" + "".join(rows)) == {"load": LOAD, "note": expected, "wear": WEAR}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + format_rows("{},{},{},1"), "3 names, but the rows below it have 4 cells"),
        (HEADER + "1,2\n" + BODY, "Row 2 of table.csv has 2 cells"),
        ("date,wear\n2024-01-01,about 3\n" + format_rows("2024-02-{n:02},{2}"), "Row 2, column 'wear'"),
        ("name,wear\nA,#DIV/0!\n" + format_rows("P{n},{2}"), "Row 2, column 'wear'"),
        ("name,wear\nA,inf\n" + format_rows("P{n},{2}"), "is infinite"),
        (HEADER + BODY + "break\n" + BODY, "Row 22 of table.csv has 1 cell"),
        (HEADER + BODY + HEADER + BODY, "Row 22, column 'load'"),
        (HEADER + BODY + "\n1,oops,2\n", "Row 23, column 'speed'"),
        (HEADER + BODY + '1,"a, b,2\n' + BODY, "Row 22 of table.csv has 4 cells"),
        ("mass;wear\n" + "508;50\n1.238;123\n" * 10, "'1.238' in table.csv could have"),
        ('[{"load": 1, "wear": 2}]', "is JSON"),
        ("@relation r\n@attribute name string\n@data\nx\n", "ARFF is not supported"),
    ],
    ids=lambda value: value[:40] if "\n" not in value else "",
)
def test_ambiguous_layout_is_rejected_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_cells(content)


@pytest.mark.parametrize("remark_count", [2, 17])
def test_rows_may_omit_a_last_column_of_text(remark_count):
    body = format_rows("{},{},{},worn", range(remark_count)) + format_rows(
        "{},{},{}", range(remark_count, 20)
    )
    expected = ["worn"] * remark_count + [None] * (20 - remark_count)
    assert read_cells("load,speed,wear,state\n" + body) == COLUMNS | {"state": expected}


def test_thousands_separators():
    assert read_cells("mass;wear\n" + "508;5\n1.238;7\n" * 9, decimal=",")["mass"][:2] == [508, 1238]
    assert read_cells("mass;wear\n" + "508;5\n1.238;7\n" * 9, decimal=".")["mass"][:2] == [508, 1.238]
    assert read_cells("mass,wear\n" + '508,5\n"1,238",7\n' * 9)["mass"][:2] == [508, 1238]


def test_options_override_detection():
    assert read_cells(HEADER.replace(",", ":") + BODY.replace(",", ":"), separator=":") == COLUMNS
    assert read_cells("a,b,c\n1,2,3\n\n" + HEADER + BODY, "3", header_row=4) == COLUMNS
    assert list(read_cells("7,5,3\n" + BODY, "3", header_row=1)) == ["7", "5", "3"]
    assert read_cells("0,1,2\n" + BODY, "3", header_row="none")["column 2"] == [1, *SPEED]
    cells = read_cells(HEADER + "-999.0,lost,1\n" + BODY, missing=[-999, "lost"])
    assert (cells["load"], cells["speed"]) == ([None, *LOAD], [None, *SPEED])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"separator": "ab"}, "one punctuation character"),
        ({"separator": ";"}, "does not contain"),
        ({"header_row": 0}, "row number from 1"),
        ({"header_row": 99}, "past its end"),
        ({"sheet": "Data"}, "not a workbook"),
    ],
)
def test_invalid_file_option_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        read_cells(HEADER + BODY, **options)


def test_decimal_separator_after_the_sampled_rows():
    content = "load;wear\n" + "".join(f"{row % 17};{row % 900}\n" for row in range(1200))
    assert read_cells(content + "–1,5;1,238\n")["wear"][-1] == 1.238
    with pytest.raises(InputError, match="could have a decimal separator or a thousands separator"):
        read_cells(content + "1;1.238\n")


def test_windows_1252_after_the_first_chunk(monkeypatch):
    monkeypatch.setattr(text_chunks, "CHUNK_BYTES", 200)
    content = "site,wear\n" + "Rome,1.5\n" * 99 + "Köln,2.5\n"
    for encoding in "cp1252", "utf-8", "utf-16":
        assert read_cells(content.encode(encoding))["site"][-2:] == ["Rome", "Köln"]


def save_workbook(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def make_workbook():
    book = openpyxl.Workbook()
    for row in [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]:
        book.active.append(row)
    return book


def test_workbook_skips_notes_and_hidden_sheets_and_fills_merged_cells():
    book = make_workbook()
    book.copy_worksheet(book.active).sheet_state = "hidden"
    for line in "Read me", "Exported today":
        (book["About"] if "About" in book else book.create_sheet("About")).append([line])
    book.active.merge_cells("A2:A5")
    book.active["E3"], book.active["E4"], book.active["E5"] = "mean", 4.5, 2.5
    book.active["A23"] = "Source: our lab"
    assert read_cells(save_workbook(book)) == COLUMNS | {"load": [LOAD[0]] * 4 + LOAD[4:]}


def test_workbook_error_cell_is_reported():
    book = make_workbook()
    book.active["B4"] = "#DIV/0!"
    with pytest.raises(InputError, match=r"Row 4, column 'speed' of table\.csv is '#DIV/0!'"):
        read_cells(save_workbook(book))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_are_seconds(unit):
    frame = pd.DataFrame(
        {"wait": pd.to_timedelta([90, 7200, None] * 4, "s").as_unit(unit), "wear": WEAR[:12]}
    )
    assert get_cells(read_table(frame).table.inputs[0]) == [90, 7200, None] * 4


def test_workbook_durations_are_seconds():
    book = make_workbook()
    for row in range(2, 22):
        book.active.cell(row, 1, datetime.timedelta(hours=row * 3))
    assert read_cells(save_workbook(book))["load"] == [row * 10_800 for row in range(2, 22)]


def test_typed_parquet_columns():
    bins = pd.cut(LOAD, [0, 5, 10])
    table = pa.table(pd.DataFrame({"band": pd.IntervalIndex(bins), "wear": WEAR}))
    for name, values in {
        "key": pa.array([uuid.UUID(int=i).bytes for i in range(20)], pa.uuid()),
        "tag": [b"a", b"\xff\x00"] * 10,
        "trace": [[load, 1.0] for load in LOAD],
        "price": [decimal.Decimal(str(speed)) for speed in SPEED],
    }.items():
        table = table.append_column(name, pa.array(values) if isinstance(values, list) else values)
    pyarrow.parquet.write_table(table, "table.parquet")
    loaded = read_table("table.parquet")
    assert loaded.left_out == {"key": "free text", "trace": "free text"}
    band, tag, price = map(get_cells, loaded.table.inputs)
    assert (band, tag[:2], price) == ([str(value) for value in bins], ["a", "0xff00"], SPEED)
    assert loaded.columns[2].first_values[1] == str(uuid.UUID(int=1))
    assert get_cells(read_table(pd.DataFrame({"band": bins, "wear": WEAR})).table.inputs[0]) == band
