import gzip
import io
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rasidnet
from rasidnet.engine.network import BARE_PRODUCT, LINEAR, TANH, Unit
from rasidnet.errors import InputError
from rasidnet.tabular.encoding import Target
from rasidnet.tabular.readers import text_chunks
from rasidnet.tabular.table import Column
from tests.export.cases import compute_engine_outputs
from tests.inference.test_extrapolation import make_model
from tests.tabular.factories import (
    make_blob_frame,
    make_henon_series,
    make_parts_frame,
    read_table,
    write_file,
)


@pytest.fixture(scope="module")
def trained():
    return rasidnet.train(make_parts_frame(150), target="wear").model


@pytest.fixture
def model(trained):
    trained.save("model.json")
    return trained


def run_predict(cli, *arguments):
    finished = cli("predict", "model.json", *arguments)
    return pd.read_csv(io.StringIO(finished.out)), finished.err


def test_predictions_are_bit_identical_to_training(model):
    expected = compute_engine_outputs(model.members[0], read_table(make_parts_frame(seed=1)).table.inputs)[
        :, 0
    ]
    np.testing.assert_array_equal(model.predict(make_parts_frame(seed=1)), expected)


def test_all_input_types_give_same_predictions():
    frame = make_parts_frame().drop(columns="finish").assign(site=1.0)[["wear", "site", "load", "Größe"]]
    model = rasidnet.train(frame, target="wear").model
    assert model.inputs == ("load", "Größe")
    x = frame[list(model.inputs)].to_numpy()
    expected = compute_engine_outputs(model.members[0], read_table(frame).table.inputs)[:, 0]
    frozen = x.copy()
    frozen.setflags(write=False)
    tables = [frame, frame.iloc[:, ::-1].rename(columns=str.upper), frame.convert_dtypes(), write_file(frame)]
    arrays = [x, frozen, np.ascontiguousarray(x), np.repeat(x, 2, 0)[::2], x.tolist(), pd.DataFrame(x)]
    layouts = [frame.to_numpy(), frame.drop(columns="wear").to_numpy(), frame.to_dict("records")]
    for data in tables + arrays + layouts:
        np.testing.assert_array_equal(model.predict(data), expected)
    for row in x[0], x[0].tolist(), frame.iloc[0], frame.iloc[0].to_dict():
        np.testing.assert_array_equal(model.predict(row), expected[:1])
    assert x.flags.writeable or not frame[list(model.inputs)].to_numpy().flags.writeable
    assert model.predict(x[:0]).shape == (0,)
    with pytest.raises(InputError, match="in this order: load, Größe"):
        model.predict(np.zeros((3, 5)))


def test_predict_logs_anomalous_inputs_unless_warn_is_false(model, caplog):
    row = {"Größe": 0.0, "load": 1e9, "finish": "chrome"}
    with caplog.at_level(logging.WARNING):
        model.predict(row, warn=False)
        assert not caplog.messages
        model.predict(row)
    assert "'load' outside the training range" in caplog.messages[0] and "'chrome'" in caplog.messages[1]


def test_row_order_and_warnings_span_batches(cli, model, monkeypatch):
    monkeypatch.setattr(text_chunks, "CHUNK_BYTES", 1000)
    frame = (
        make_parts_frame(150).drop(columns="wear").assign(note="a, b")[["note", "finish", "load", "Größe"]]
    )
    frame.loc[[0, 140], "load"], frame.loc[70, "finish"] = -5, "chrome"
    table, notes = run_predict(cli, write_file(frame.to_csv(index=False, sep=";", decimal=",")))
    pd.testing.assert_frame_equal(table.iloc[:, :-1], frame)
    np.testing.assert_array_equal(table.predicted_wear, model.predict(frame))
    assert "have 'load' outside the training range" in notes and "rows 2, " in notes and "142" in notes
    assert "1 row has a category of 'finish' unseen in training ('chrome'): row 72." in notes
    assert "1 row has no 'Größe'" in notes


def test_formulas_and_control_characters_are_escaped(cli, model):
    notes = ["=cmd()", "-1.5", "\x1b[2J", 'say "hi"\nthere', "@a", "-"]
    table, _ = run_predict(cli, write_file(make_parts_frame()[:6].assign(**{"+note": notes})))
    assert table["'+note"].tolist() == ["'=cmd()", "-1.5", "\\x1b[2J", 'say "hi"\nthere', "'@a", "-"]


def test_invalid_cell_or_missing_column_writes_no_file(cli, model, monkeypatch):
    monkeypatch.setattr(text_chunks, "CHUNK_BYTES", 1000)
    late = write_file(make_parts_frame(150).to_csv(index=False) + "1,heavy,matt,2\n")
    assert "Row 152, column 'load'" in cli("predict", "model.json", late, "-o", "out.csv", status=2).err
    rejected = cli(
        "predict", "model.json", write_file(make_parts_frame().rename(columns={"load": "loads"})), status=2
    )
    assert "no column 'load'" in rejected.err and "'loads'" in rejected.err and not rejected.out
    assert "already exists" in cli("predict", "model.json", "table.csv", "-o", "table.csv", status=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["model.json", "table.csv"]


def test_classification_output_includes_probabilities(cli):
    frame = make_blob_frame({"Setosa": 40, "b, c": 40, "z": 40})
    rasidnet.train(frame, target="kind").save("model.json")
    table, _ = run_predict(cli, write_file(frame))
    assert list(table)[3:] == ["probability_b, c", "probability_Setosa", "probability_z", "predicted_kind"]
    assert (table.predicted_kind == frame.kind).mean() > 0.95
    np.testing.assert_allclose(table.iloc[:, 3:6].sum(axis=1), 1)


def test_series_is_predicted_one_step_ahead_and_forecast(cli, monkeypatch):
    whole = make_henon_series(204)
    known = whole[:200].copy()
    model = rasidnet.train(known, target="level", lags=2, goal=1e-8).model
    model.save("model.json")
    forecast = model.predict(known.level, ahead=4)
    assert np.isnan(forecast[:2]).all()
    np.testing.assert_allclose(forecast[2:], whole.level[2:], atol=0.02)

    known.loc[30:90, "level"] = None  # longer than a batch, and not to be taken for the end
    monkeypatch.setattr(text_chunks, "CHUNK_BYTES", 300)
    table, _ = run_predict(cli, write_file(known), "--ahead", 4)
    np.testing.assert_array_equal(table.predicted_level, model.predict(known, ahead=4))
    np.testing.assert_array_equal(table.predicted_level[100:], forecast[100:])
    assert "last 2 rows" in cli("predict", "model.json", write_file(known[:2]), status=2).err


def test_forecast_requires_time_series(cli, model):
    assert (
        "--lags" in cli("predict", "model.json", write_file(make_parts_frame()), "--ahead", 1, status=2).err
    )


@pytest.mark.integration
def test_loading_and_predicting_import_no_database():
    rasidnet.train(make_blob_frame({"a": 20, "b": 20}), target="kind").save("model.json")
    script = """if True:
        import sys, rasidnet
        print(rasidnet.load("model.json").predict([[5, 0]]), {"sqlalchemy", "pyarrow"} & set(sys.modules))
    """
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
        == "['a'] set()\n"
    )


def test_truncated_input_error_does_not_name_output_file(cli, model):
    content = gzip.compress(make_parts_frame(3000).to_csv(index=False).encode())
    Path("new.csv.gz").write_bytes(content[:-20] + bytes(20))
    message = cli("predict", "model.json", "new.csv.gz", "-o", "out.csv", status=2).err
    assert "new.csv.gz" in message and "out.csv" not in message and not Path("out.csv").exists()


def test_step_units_are_bit_identical_to_engine():
    steps = [Unit(TANH, [0], [300.0, bias]) for bias in (-90.0, 0.0, 45.0)]
    units = [
        steps[0],
        Unit(BARE_PRODUCT, [1], [-1.0]),
        *steps[1:],
        Unit(LINEAR, [2, 3, 4], [0.3, 0.7, -1.1, 0.0]),
    ]
    model, x = make_model(units, Target(name="y", center=0.0, scale=1.0)), np.linspace(-1, 1, 2001)
    expected = compute_engine_outputs(model.members[0], [Column("x", x)])
    np.testing.assert_array_equal(model.predict(x), expected[:, 0])
