import numpy as np
import pytest

import rasidnet
from rasidnet.errors import InputError
from rasidnet.tabular.encoding_fit import fit_encoding
from rasidnet.tabular.splits import split_rows, split_table
from tests.tabular.factories import (
    make_blob_frame,
    make_henon_series,
    make_parts_frame,
    read_table,
)


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        (["Yes", "no", "yes ", "Yes"], None, ("no", "Yes")),
        ([True, False], None, ("false", "true")),
        ([-1, 1], None, ("-1", "1")),
        ([1, 2, 3], "classification", ("1", "2", "3")),
        ([4, 6, 8], None, None),
        ([0, 1], "regression", None),
        ([10, 2.5, 8], "classification", ("2.5", "8", "10")),
    ],
)
def test_task_is_inferred_from_the_target_by_default(values, task, classes):
    frame = make_parts_frame().assign(wear=np.resize(values, 60))
    assert read_table(frame, task=task).table.classes == classes


@pytest.mark.parametrize(
    ("name", "values", "is_classification"),
    [
        ("defect_count", range(10), False),
        ("number of types", [1, 2, 3], False),
        ("type", [1, 2, 3, 5], True),
        ("faultClass", [0, 1, 2], True),
        ("label", range(15), True),
        ("y", range(11), False),
        ("y", [2, 3, 4], False),
    ],
)
def test_name_or_range_determines_task_of_integer_target(name, values, is_classification):
    table = read_table({"x": np.linspace(0, 1, 60), name: np.resize(values, 60)}, name).table
    assert bool(table.classes) == is_classification


@pytest.mark.parametrize("values", [range(10), [1, 2, 3], [1, 2, 3, 5]])
def test_ambiguous_target_requires_task(values):
    with pytest.raises(InputError, match="task='regression' or task='classification'"):
        read_table(make_parts_frame().assign(wear=np.resize(values, 60)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "finish", "task": "regression"}, "holds text"),
        ({"target": ["finish", "wear"]}, "holds text"),
        ({"target": ["load", "wear"], "task": "classification"}, "one target"),
        ({"target": "wear", "task": "classification"}, "too many for classes"),
        ({"target": "wear", "lags": 60}, "Too few rows"),
        ({"target": "wear", "lags": 2, "resplit": True}, "split by time"),
        ({"target": "wear", "lags": 2, "task": "classification"}, "numeric target"),
    ],
)
def test_incompatible_task_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        rasidnet.train(make_parts_frame(), **options)


def test_imputation_uses_only_training_rows():
    train = split_table(read_table(make_parts_frame()).table, None, 0.5, 0.0, "0").train
    size = fit_encoding(train, "linear").inputs[0]
    assert size.center == pytest.approx(np.nanmean(train.inputs[0].values))
    assert size.center != pytest.approx(make_parts_frame()["Größe"].mean())


@pytest.mark.integration
def test_series_with_a_trend_is_extrapolated():
    steps = np.arange(200)
    result = rasidnet.train({"level": steps / 10 + np.sin(steps / 2)}, target="level", lags=4)
    assert result.held_out.targets[0].rmse < 0.1  # the test rows lie up to 6 above the training rows


@pytest.mark.integration
def test_test_rows_do_not_affect_training():
    frame = make_parts_frame(100)
    _, _, test = split_rows(read_table(frame).table, 0.2, 0.15, "0")
    corrupted = frame.assign(wear=frame.wear.where(~frame.index.isin(test), 1e3))
    runs = [rasidnet.train(item, target="wear").run for item in (frame, corrupted)]
    assert runs[0].fingerprint == runs[1].fingerprint and runs[0].test_mse < 1 < runs[1].test_mse


@pytest.mark.parametrize("method", ["rasid", "correlation", "mlp", "hybrid"])
class TestEveryMethod:
    def train_method(self, method, *data, **options):
        return rasidnet.train(
            *data, method=method, settings={"iterations": 20_000} if method == "rasid" else {}, **options
        )

    @pytest.mark.parametrize("sizes", [{"Cat": 90, "dog": 40}, {"Cat": 60, "dog": 40, "eel": 30}])
    def test_separates_classes(self, method, sizes):
        test = make_blob_frame(sizes, seed=1)[::-1]
        result = self.train_method(method, make_blob_frame(sizes), target="kind", test=test)
        assert result.variant.settings["output"] == ("linear" if method == "rasid" else "sigmoid")
        assert (
            result.run.test_accuracy
            == result.held_out.accuracy
            == np.mean(result.predict(test) == test.kind)
            > 0.95
        )
        probabilities = result.predict_proba(test)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        assert probabilities[test.kind == "dog", 1].mean() > 0.8

    def test_reports_errors_in_target_units(self, method):
        x, new = np.random.default_rng(0).uniform(-1, 1, (2, 120, 2))
        y, expected = (np.column_stack([1e4 * (a + b / 2), 1e-3 * (a - b)]) for a, b in (x.T, new.T))
        result = self.train_method(method, x, y, test=(new, expected))
        errors = result.predict(new) - expected
        reported = [(item.rmse, item.worst_error) for item in result.held_out.targets]
        np.testing.assert_allclose(
            reported, np.c_[np.sqrt((errors**2).mean(0)), abs(errors).max(0)], rtol=1e-3, atol=1e-9
        )
        assert all(item.arv < 0.05 for item in result.held_out.targets)

    def test_learns_a_series(self, method):
        assert self.train_method(method, make_henon_series(), target="level", lags=2).run.test_arv < 0.3


@pytest.mark.parametrize("output", ["linear", "tanh"])
def test_classes_work_with_any_output(output):
    result = rasidnet.train(
        make_blob_frame({"a": 50, "b": 50, "c": 50}), target="kind", settings={"output": output}
    )
    assert result.run.test_accuracy == result.held_out.accuracy > 0.9


def test_unknown_class_in_test_table_is_rejected():
    with pytest.raises(InputError, match="class 'c'"):
        rasidnet.train(
            make_blob_frame({"a": 20, "b": 20}), target="kind", test=make_blob_frame({"a": 5, "c": 5})
        )
