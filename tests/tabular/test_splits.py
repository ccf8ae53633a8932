import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rasidnet
from rasidnet.errors import InputError
from rasidnet.tabular.splits import Fold, find_unseen_test_rows, split_rows, split_table
from rasidnet.tabular.table import Column, Table, from_chunks
from tests.tabular.factories import make_blob_frame, make_parts_frame, read_table, write_file


def make_table(inputs, target, classes=None):
    columns = tuple(Column(f"x{index}", np.asarray(values, float)) for index, values in enumerate(inputs))
    return Table(columns, (Column("y", np.asarray(target, float), classes),))


def make_patient_frame(identifiers=range(101, 131)):
    rng = np.random.default_rng(0)
    patients = pd.DataFrame({"patient_id": identifiers, "age": rng.uniform(20, 80, len(identifiers))})
    visits = patients.loc[patients.index.repeat(4)].reset_index(drop=True)
    return visits.assign(dose=rng.random(len(visits)), y=visits.age / 20 + rng.normal(size=len(visits)))


@given(st.integers(0, 10**6), st.integers(10, 200), st.booleans())
def test_version_1_keeps_equal_inputs_together(seed, row_count, has_classes):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, row_count, row_count)
    table = make_table([x], rng.integers(0, 3, row_count), tuple("abc") if has_classes else None)
    partitions = split_rows(table, 0.3, 0.2, str(seed), version=1)
    assert sorted(np.concatenate(partitions)) == list(range(row_count))
    assert sum(len(set(x[rows])) for rows in partitions) == len(set(x))


@given(st.integers(0, 10**6), st.sampled_from([None, 2, 5]))
def test_levels_and_design_points_train_and_duplicates_stay_together(seed, fold_count):
    rng = np.random.default_rng(seed)
    rows = np.c_[rng.geometric(0.5, 60).clip(1, 8), rng.integers(0, 15, 60), rng.normal(size=60)]
    rows = np.r_[rows, rows[:20]]
    fold = fold_count and Fold(seed % fold_count, fold_count)
    partitions = split_rows(make_table(rows.T[:2], rows[:, 2]), 0.2, 0.2, str(seed), fold=fold)
    assert sorted(np.concatenate(partitions)) == list(range(80))
    assert sum(len(set(rows[indices, 2])) for indices in partitions) == 60
    train = rows[partitions[0]]
    assert set(train[:, 0]) == set(rows[:, 0])
    points, counts = np.unique(rows[:60, :2], axis=0, return_counts=True)
    assert set(map(tuple, points[counts > 1])) <= set(map(tuple, train[:, :2]))
    assert len(partitions[2])


def test_versions_agree_on_distinct_inputs():
    table = read_table(make_parts_frame(200)).table
    for old, new in zip(
        *(split_rows(table, 0.2, 0.15, "7", version=version) for version in (1, 2)), strict=True
    ):
        np.testing.assert_array_equal(old, new)


@pytest.mark.integration
def test_every_cell_of_a_discrete_design_is_learnt():
    rng = np.random.default_rng(0)
    line, shift = np.arange(900) % 6, np.arange(900) // 6 % 2
    means = 50 + 10.0 * (rng.random((6, 2)) < 0.4)
    frame = pd.DataFrame({"line": np.array(list("ABCDEF"))[line], "shift": shift})
    result = rasidnet.train(
        frame.assign(y=means[line, shift] + rng.normal(size=900)), target="y", method="mlp"
    )
    np.testing.assert_allclose(result.predict(frame[:12]), means[line, shift][:12], atol=1)


@pytest.mark.parametrize("classes", [None, ("a", "b")])
def test_single_binary_input_is_split_in_proportion(classes):
    rng = np.random.default_rng(0)
    x = np.arange(200) % 2
    table = make_table([x], x ^ (rng.random(200) < 0.2) if classes else x + rng.normal(size=200), classes)
    train, _, test = split_rows(table, 0.2, 0.0, "0")
    assert len(test) == 40 and abs(x[train].mean() - 0.5) < 0.1


@pytest.mark.parametrize("copy_count", [2, 6])
def test_copies_of_classified_rows_do_not_leak(copy_count):
    frame = pd.concat([make_blob_frame({"a": 30, "b": 30})] * copy_count)
    partitions = split_rows(read_table(frame, "kind").table, 0.2, 0.15, "0")
    assert sum(frame.a.iloc[rows].nunique() for rows in partitions) == 60


@pytest.mark.parametrize("copy_count", [2, 5])
def test_copies_of_a_discrete_table_do_not_leak(copy_count):
    rows = np.random.default_rng(0).integers(0, 2, (400, 6))
    table = make_table(np.tile(rows[:, :5], (copy_count, 1)).T, np.tile(rows[:, 5], copy_count), ("a", "b"))
    train, test = (
        np.bincount(rows[i % 400] @ 2 ** np.arange(6)) for i in split_rows(table, 0.2, 0, "0")[::2]
    )
    assert not (test % copy_count).any() and test.sum() == pytest.approx(80 * copy_count, rel=0.05)
    assert (train[:32] + train[32:]).all()


def test_copy_with_its_own_identifier_does_not_leak():
    frame = pd.concat([make_blob_frame({"a": 30, "b": 30})] * 2).assign(id=[0, *range(119)])
    table = read_table(frame, "kind").table
    assert table.groups.name == "id"
    assert sum(frame.a.iloc[rows].nunique() for rows in split_rows(table, 0.2, 0.15, "0")) == 60


def test_separate_test_table_may_repeat_design_points_but_not_rows():
    train, test = make_table([[0, 1] * 15], np.arange(30)), make_table([[0, 1, 0]], [0.5, 1, 2.5])
    assert find_unseen_test_rows(split_table(train, test, 0, 0, "0")).tolist() == [0, 2]
    assert find_unseen_test_rows(split_table(train, test, 0, 0, "0", version=1)).tolist() == []


def test_split_is_stratified_by_class():
    table = read_table(make_blob_frame({"a": 200, "b": 20, "c": 2, "d": 1}), "kind").table
    for split_key in "0123":
        classes = [
            table.targets[0].values[rows].astype(int) for rows in split_rows(table, 0.2, 0.25, split_key)
        ]
        counts = [np.bincount(codes, minlength=4).tolist() for codes in classes]
        assert counts == [[120, 12, 1, 1], [40, 4, 0, 0], [40, 4, 1, 0]]


@pytest.mark.parametrize(
    ("name", "identifiers", "options"),
    [
        ("patient_id", range(101, 131), {}),
        ("Subject", [f"P{number}" for number in range(30)], {}),
        ("patient_id", range(101, 131), {"inputs": ["age", "dose"]}),
        ("ward", np.linspace(0, 1, 30), {"group": "ward"}),
    ],
)
def test_groups_stay_together(name, identifiers, options):
    frame = make_patient_frame(identifiers).rename(columns={"patient_id": name})
    table = read_table(write_file(frame), "y", **options).table
    table = from_chunks(table.get_metadata(), table.iter_chunks())
    assert ([column.name for column in table.inputs], table.groups.name) == (["age", "dose"], name)
    assert [frame[name][rows].nunique() for rows in split_rows(table, 0.2, 0.25, "0")] == [18, 6, 6]
    folds = [split_rows(table, 0, 0.2, "0", fold=Fold(index, 5))[2] for index in range(5)]
    assert sorted(np.concatenate(folds)) == list(range(120))
    assert [frame[name][rows].nunique() for rows in folds] == [6] * 5


def test_stats_and_export_give_the_cross_validated_error(cli):
    options = [
        "--target",
        "y",
        "--method",
        "mlp",
        "--set",
        "iterations=3",
        "--processes",
        "1",
        "--name",
        "cv",
    ]
    output = cli("run", write_file(make_patient_frame()), *options, "--folds", "3", "--seeds", "4").out
    assert "standard error" in output
    with rasidnet.Client() as client:
        errors = np.sqrt([run.test_mse for run in client.runs("cv")]).reshape(2, 3).mean(axis=0)
    reported = json.loads(cli("stats", "cv", "--json").out)["variants"][0]["cross_validation"]["test_rmse"]
    assert reported["folds"] == pytest.approx(errors)
    assert (reported["mean"], reported["standard_error"]) == pytest.approx(
        (errors.mean(), errors.std(ddof=1) / 3**0.5)
    )
    output = cli("export", "cv", "-o", "model.json")
    assert f"RMSE {errors.mean():.4g}, standard error" in output.out + output.err
    assert rasidnet.load("model.json").held_out.cross_validation["test_rmse"].mean == reported["mean"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 31}, "needs 31 groups of 'patient_id', but there are 30"),
        ({"folds": 3, "test_fraction": 0.1}, "each fold is the test set"),
        ({"folds": 3, "test": make_patient_frame()}, "a table of their own"),
        ({"group": "patient_id", "lags": 2}, "split by time"),
        ({"group": "site"}, "too few groups"),
    ],
)
def test_impossible_split_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        rasidnet.Client().inspect(make_patient_frame().assign(site="A"), target="y", **options)


def test_leave_one_out_tests_every_row():
    table = make_table([np.arange(12) == 0, np.arange(12) ** 2], np.arange(12))
    folds = [split_rows(table, 0, 0.2, "0", fold=Fold(index, 12))[2].tolist() for index in range(12)]
    assert sorted(folds) == [[row] for row in range(12)]
