import numpy as np
import pandas as pd
import pytest

import rasidnet
from rasidnet.errors import InputError
from rasidnet.tabular.splits import Fold, split_rows
from rasidnet.tabular.table import from_chunks
from tests.tabular.factories import make_henon_series, read_table, write_file

LEVEL = make_henon_series(50).level
DAYS, MONTHS = pd.date_range("2023-12-10", periods=50), pd.date_range("2019-01-01", periods=50, freq="MS")
TIME_COLUMNS = {
    "ISO": ("when", DAYS),
    "month first": ("when", DAYS.strftime("%m/%d/%Y")),
    "day first": ("when", DAYS.strftime("%d.%m.%Y")),
    "first of each month": ("when", MONTHS.strftime("%d/%m/%y")),
    "month names": ("when", MONTHS.strftime("%b %Y")),
    "quarters": ("when", pd.period_range("2001Q1", periods=50, freq="Q").astype(str)),
    "offsets": ("when", DAYS.strftime("%Y-%m-%dT%H:%M:%S+01:00")),
    "spreadsheet months": ("Month", MONTHS.strftime("%b-%y")),
    "Eurostat months": ("when", MONTHS.strftime("%YM%m")),
    "weeks": ("when", MONTHS.strftime("%G-W%V")),
    "days as numbers": ("Datum", DAYS.strftime("%Y%m%d").astype(int)),
    "years in another language": ("Jahr", np.arange(50) + 1950),
    "years": ("year", np.arange(50) + 1800),
}


@pytest.fixture(scope="module")
def model():
    return rasidnet.train(
        {"level": LEVEL}, target="level", lags=2, method="mlp", settings={"iterations": 5}
    ).model


@pytest.mark.parametrize("notation", TIME_COLUMNS)
def test_newest_first_series_is_read_in_order_of_time(model, notation):
    name, times = TIME_COLUMNS[notation]
    frame = pd.DataFrame({name: times, "level": LEVEL})
    oldest_first, newest_first = write_file(frame, "old.csv"), write_file(frame[::-1], "new.csv")
    expected = read_table(oldest_first, "level", lags=2)
    assert (expected.left_out, expected.notes) == ({name: "time"}, [])
    loaded = read_table(newest_first, "level", lags=2, inputs=["level"])
    assert (loaded.table.hash, len(loaded.notes)) == (expected.table.hash, 1)

    for path in oldest_first, newest_first:
        rasidnet.Client().predict(model, path, f"predicted-{path}", ahead=2)
    assert pd.read_csv("predicted-new.csv").equals(pd.read_csv("predicted-old.csv"))
    np.testing.assert_array_equal(model.predict(frame[::-1]), model.predict(frame)[::-1])


def test_descending_index_of_a_frame_is_reversed():
    frame = LEVEL.to_frame().set_index(DAYS)
    assert (
        read_table(frame[::-1], "level", lags=2).table.hash == read_table(frame, "level", lags=2).table.hash
    )


def test_unordered_dates_are_rejected(model):
    frame = pd.DataFrame({"when": DAYS.strftime("%m/%d/%Y"), "level": LEVEL}).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="'when' goes backwards"):
        read_table(frame, "level", lags=2)
    with pytest.raises(InputError, match="'when' goes backwards"):
        model.predict(frame)


def test_ignored_dates_and_clock_times_still_give_the_order():
    expected = read_table({"level": LEVEL}, "level", lags=2).table.targets[0].values
    for times, ignore in (DAYS, ["when"]), ([f"10:{minute:02}:00" for minute in range(50)], []):
        frame = pd.DataFrame({"when": times, "level": LEVEL})[::-1]
        table = read_table(frame, "level", lags=2, ignore=ignore).table
        np.testing.assert_array_equal(table.targets[0].values, expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"year": np.arange(50) % 25 + 1990}, "'year' goes backwards"),
        ({"cycle": np.arange(50)[::-1]}, "'cycle' goes backwards"),
        ({"date": DAYS[:25].repeat(2), "store": ["A", "B"] * 25}, "one series for each 'store'"),
        ({"patient_id": np.arange(50) // 10}, "one series for each 'patient_id'"),
    ],
)
def test_table_that_is_not_one_ordered_series_is_rejected(columns, message):
    with pytest.raises(InputError, match=message):
        read_table(columns | {"level": LEVEL}, "level", lags=2)
    assert len(read_table(columns | {"level": LEVEL}, "level", lags=2, ignore=[*columns][-1:]).table) == 48


@pytest.mark.parametrize("periods", [["Q1", "Q2", "Q3", "Q4"], ["Jan", "Apr", "Jul", "Okt"]])
def test_periods_within_a_year_are_one_series(periods):
    columns = {"year": 2000 + np.arange(50) // 4, "part": np.resize(periods, 50), "level": LEVEL}
    assert read_table(columns, "level", lags=1).left_out == {"year": "time"}


def test_decreasing_column_is_not_detected_as_time():
    loaded = read_table({"population": 1_400_000_000 - np.arange(50) ** 2, "level": LEVEL}, "level", lags=1)
    assert (loaded.left_out, loaded.notes) == ({}, [])


def test_seasonal_column_is_an_input():
    loaded = read_table({"month": np.arange(50) % 12 + 1, "level": LEVEL}, "level", lags=1)
    assert (loaded.left_out, loaded.notes) == ({}, [])


def test_folds_of_a_series_train_only_on_earlier_rows():
    table = read_table({"level": LEVEL}, "level", lags=2).table
    splits = [split_rows(table, 0, 0.2, "0", fold=Fold(index, 3)) for index in range(3)]
    assert np.concatenate([test for _, _, test in splits]).tolist() == list(range(24, 48))
    for partitions in splits:
        assert np.concatenate(partitions).tolist() == list(range(partitions[2][-1] + 1))


def test_series_is_lagged_before_rows_are_dropped_and_is_split_by_time():
    frame = make_henon_series(50).assign(push=np.cos(np.arange(50.0)))
    frame.loc[20, "level"] = None
    loaded = read_table(write_file(frame), "level", lags=2)
    assert (loaded.left_out, loaded.dropped_rows) == ({"year": "time"}, 1)
    table, kept_rows = loaded.table, frame.index[2:].drop(20)
    assert [c.label for c in table.inputs] == ["push", "push[t-1]", "push[t-2]", "level[t-1]", "level[t-2]"]
    for column in table.inputs:
        np.testing.assert_array_equal(column.values, frame[column.name].shift(column.lag)[kept_rows])
    assert np.concatenate(split_rows(table, 0.2, 0.15, "0")).tolist() == list(range(47))
    assert from_chunks(table.get_metadata(), table.iter_chunks()).hash == table.hash
