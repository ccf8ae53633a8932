"""A model reads duration columns in the unit that its table was read in."""

import io
import runpy
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import rasidnet
from rasidnet.export.model import Model
from tests.released.test_released import restore_sqlite

MODEL_PATH = Path(__file__).parent / "0.1.0" / "products.model.json"
# The predictions of 0.1.0 at speed 2 for a load of 4e9 (clipped to the training range) and of 4.
COUNT_PREDICTION, SECONDS_PREDICTION = 19.51, 8.0


@pytest.mark.parametrize(("in_seconds", "expected"), [(False, COUNT_PREDICTION), (True, SECONDS_PREDICTION)])
def test_duration_unit_follows_the_protocol(cli, in_seconds, expected):
    released = rasidnet.load(MODEL_PATH)
    model = Model(
        released.members, replace(released.provenance, protocol={"durations_in_seconds": in_seconds})
    )
    model.save("exported.json")
    frame = pd.DataFrame({"load": pd.to_timedelta([4], "s").as_unit("ns"), "speed": [2.0]})
    frame.to_parquet("rows.parquet")
    model.save("exported.py")
    assert runpy.run_path("exported.py")["predict"](frame) == pytest.approx([expected])
    for path in ["exported.json"] if in_seconds else ["exported.json", MODEL_PATH]:
        for data in frame, "rows.parquet":
            assert rasidnet.load(path).predict(data) == pytest.approx([expected])
        output = pd.read_csv(io.StringIO(cli("predict", path, "rows.parquet").out))
        assert output.iloc[0, -1] == pytest.approx(expected)


def test_new_job_on_a_stored_table_keeps_its_duration_unit(in_process_pool):
    restore_sqlite("jobs.db", (MODEL_PATH.parent / "sqlite.sql").read_text("utf-8"))
    options = {"method": "mlp", "settings": {"iterations": 2}, "seeds": 1}
    with rasidnet.Client("jobs.db") as client:
        client.upgrade()
        assert not client.model(client.run("job:parts", **options).job).durations_in_seconds
        fresh = client.run({"x": range(20), "y": range(0, 40, 2)}, target="y", **options).job
        assert client.model(client.run(f"job:{fresh}", **options).job).durations_in_seconds
