"""Which columns become inputs, and with which type."""

import numpy as np
import pandas as pd
import pytest

import rasidnet
from rasidnet.errors import InputError
from tests.tabular.factories import get_cells, make_parts_frame, read_table, write_file

FRAME = make_parts_frame()[["load", "wear"]]
ROWS = np.arange(len(FRAME))


def read_column(values, name="extra", **options):
    """Return the loaded table, and the cells of the added column if it is an input."""
    loaded = read_table(write_file(FRAME.assign(**{name: np.resize(values, len(FRAME))})), **options)
    return loaded, next((get_cells(column) for column in loaded.table.inputs if column.name == name), None)


@pytest.mark.parametrize("levels", [["NA", "EU", "APAC"], ["Na", "K"], ["+", "-"], ["2", "4", "5more"]])
def test_markers_and_numbers_are_categories_among_text(levels):
    assert read_column(levels)[1][: len(levels)] == levels


def test_markers_are_missing_among_numbers():
    assert read_column(["1.5", "NA", "-", "2.5", "..", "None"])[1][:6] == [1.5, None, None, 2.5, None, None]


def test_unquoted_na_from_r_is_missing_and_is_echoed():
    rows = [
        f"{load},{cell},{wear}\n"
        for (load, wear), cell in zip(FRAME.values, ['"EU"', '"NA"', "NA"] * 20, strict=True)
    ]
    path = write_file('"load","region","wear"\n' + "".join(rows))
    assert get_cells(read_table(path).table.inputs[1])[:3] == ["EU", "NA", None]
    model = rasidnet.train(path, target="wear", method="mlp", settings={"iterations": 2}).model
    rasidnet.Client().predict(model, path, "out.csv")
    assert pd.read_csv("out.csv", keep_default_na=False).region[:3].tolist() == ["EU", "NA", "NA"]


@pytest.mark.parametrize("mark", ["x", "1", "0"])
def test_flag_or_empty_column_is_learnt(mark):
    is_coated = ROWS % 3 == 0
    frame = FRAME.assign(coated=np.where(is_coated, mark, ""), wear=5.0 * is_coated + FRAME.load / 1e5)
    result = rasidnet.train(write_file(frame), target="wear", method="mlp")
    predicted = result.predict(pd.DataFrame({"load": [50_000] * 2, "coated": [mark, None]}))
    assert predicted.tolist() == pytest.approx([5.5, 0.5], abs=0.2)


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["AaBb", "AABB", "aabb", "wild"], ("AABB", "AaBb", "aabb", "wild")),
        (["mW", "MW", "kW"], ("kW", "MW", "mW")),
        (["Matt", "MATT", "matt.", "B", "b"], ("B", "Matt")),
        (["M", "m", "F", "f"], ("F", "M")),
        (["a", *["A", "B"] * 30], ("A", "B")),
    ],
)
@pytest.mark.parametrize("options", [{}, {"categories": ["extra"]}])
def test_case_distinguishes_codes_but_not_words(spellings, expected, options):
    loaded, _ = read_column(spellings, **options)
    assert loaded.table.inputs[1].categories == expected
    assert len(loaded.notes) == (len(expected) < len(set(spellings)))


def test_repeated_names_are_numbered_in_training_and_in_prediction():
    frame = pd.DataFrame(np.c_[ROWS % 7, ROWS % 11, ROWS % 7 - 0.5 * (ROWS % 11)], columns=["t", "t", "wear"])
    path = write_file(frame)
    model = rasidnet.train(path, target="wear", method="mlp", settings={"iterations": 2}).model
    assert model.inputs == ("t", "t.1")
    for data in path, frame, pd.read_csv(path):
        np.testing.assert_array_equal(model.predict(data), model.predict(frame.to_numpy()))
    with pytest.raises(InputError, match="3 columns of the data are called 't'"):
        model.predict(frame.iloc[:, [0, 1, 1]])
    with pytest.raises(InputError, match=r"Column 1 of table\.csv has the same name as the target"):
        read_table(path, "2")
    with pytest.raises(InputError, match="Give the column's number"):
        read_table(path, inputs=["t"])


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("temperature", ROWS + 20, None),
        ("dose", ROWS, None),
        ("x", ROWS + 1, None),
        ("grid", ROWS * 7 % 61, None),
        ("machine_id", ROWS % 3, None),
        ("Sample Number", ROWS * 7 % 61 + 100, "identifier"),
        ("NO", ROWS * 7 % 50, None),
        ("userid", ROWS // 4, "identifier"),
        ("Run", ROWS + 1, "identifier"),
        ("Unnamed: 0", ROWS * 2, "identifier"),
        ("ticket", [f"A/5 {row}" if row % 4 == 0 else 1000 + row for row in ROWS], "free text"),
        ("seen", ["30.04.2023", "01.05.2023"], "dates"),
        ("seen", ["Apr 30, 2023", "May 1, 2023"], "dates"),
        ("remark", ["checked twice", "", "dusty", *[""] * 57], "free text"),
        ("site", ["", *["Lab B"] * 59], "constant"),
        ("ages", ["10-19", "20-29", "30-39"], None),
        ("month", ["May", "August"], None),
    ],
)
def test_default_exclusion(name, values, reason):
    assert read_column(values, name)[0].left_out.get(name) == reason


def test_unnamed_index_is_left_out():
    for frame in FRAME[ROWS % 7 > 0], pd.concat([FRAME, FRAME]):
        loaded = read_table(write_file(frame.to_csv()))
        assert (loaded.left_out, loaded.table.groups) == ({"column 1": "identifier"}, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["load", "extra"]}, "'extra' cannot be an input: it is constant"),
        ({"inputs": ["load"], "ignore": ["load"]}, "given to both"),
        ({"group": "wear"}, "given to both"),
    ],
)
def test_selected_input_is_never_silently_dropped(options, message):
    with pytest.raises(InputError, match=message):
        read_column([7], **options)


def test_weights_are_aligned_and_zero_weights_dropped():
    loaded, cells = read_column([2.5, 0, 1], weight="extra")
    assert cells is None and loaded.notes == ["dropped 20 rows with weight 0"]
    assert get_cells(loaded.table.weights) == [2.5, 1] * 20
    assert get_cells(loaded.table.targets[0]) == FRAME.wear[ROWS % 3 != 1].tolist()


@pytest.mark.parametrize(
    ("weights", "message"), [([1, -2], "the value -2"), ([1, np.nan], "a missing value")]
)
def test_invalid_weight_is_rejected(weights, message):
    with pytest.raises(InputError, match=message):
        read_column(weights, weight="extra")


def test_doubling_series_has_no_totals_row():
    assert len(read_table({"level": 2.0 ** np.arange(30)}, "level", lags=1).table) == 29


def test_inspect_shows_types_and_first_values(cli):
    path = write_file(make_parts_frame().assign(note="ok"))
    lines = cli("inspect", path, "--target", "wear", "--ignore", "note").out.splitlines()
    assert [line.split()[:4] for line in lines[-3:]] == [
        ["finish", "category", "input", "sand"],
        ["wear", "number", "target", f"{FRAME.wear[0]},"],
        ["note", "not", "read", "ignored"],
    ]
    assert rasidnet.Client().inspect(path).columns[1].first_values == FRAME.load[:5].tolist()


def test_test_sheet_selects_the_test_rows():
    for path in "train.xlsx", "test.xlsx":
        with pd.ExcelWriter(path) as writer:
            FRAME[:15].to_excel(writer, sheet_name="Pilot", index=False)
            FRAME[15 : 60 if path == "train.xlsx" else 40].to_excel(writer, sheet_name="Main", index=False)

    def count_test_rows(**options):
        return rasidnet.Client().inspect("train.xlsx", target="wear", sheet="Main", **options).rows["test"]

    assert count_test_rows(test_sheet="Pilot") == count_test_rows(test="test.xlsx", test_sheet="pilot") == 15
    assert count_test_rows(test="test.xlsx") == 25
    with pytest.raises(InputError, match="Choose one with `test_sheet`"):
        count_test_rows(test="train.xlsx")


def test_numeric_marker_applies_with_either_decimal_separator():
    frame = FRAME.assign(load=FRAME.load.where(ROWS % 5 > 0, -99.9))
    path = write_file(frame.to_csv(index=False, sep=";", decimal=","))
    model = rasidnet.train(
        path, target="wear", missing="-99,9", method="mlp", settings={"iterations": 2}
    ).model
    assert model.predict(path)[0] == model.predict([-99.9]) == model.predict([np.nan])


def test_stored_job_and_model_keep_the_missing_markers():
    path = write_file(FRAME.assign(load=FRAME.load.where(ROWS % 5 > 0, -999)))
    with rasidnet.Client() as client:
        options = {"method": "mlp", "settings": {"iterations": 2}, "seeds": 1, "processes": 1}
        client.export(client.run(path, target="wear", missing=-999, **options).job, "model.json")
    marked, empty, present = rasidnet.load("model.json").predict(np.array([[-999.0], [np.nan], [-998.0]]))
    assert marked == empty != present
