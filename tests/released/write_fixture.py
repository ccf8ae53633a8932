"""Writes the fixtures of the installed release: `python -m tests.released.write_fixture DIRECTORY`.

It trains one small job for each kind of table into SQLite and into PostgreSQL, and stores both dumps, the
model files, and the results that later releases must reproduce from them.
"""

import gzip
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

import rasidnet
from deploy.servers import Postgres

ROW_COUNT = 80


def make_jobs():
    """Return {job name: (columns, job options, rows to predict)}."""
    rng = np.random.default_rng(0)
    load, speed = rng.uniform(1, 9, ROW_COUNT).round(2), rng.uniform(0.5, 3, ROW_COUNT).round(2)
    finish = rng.choice(["matt", "gloss", "raw"], ROW_COUNT)
    wear = (np.exp(load / 3) * speed + (finish == "matt") + rng.uniform(0, 0.3, ROW_COUNT)).round(3)
    numeric = {"load": load, "speed": speed}
    incomplete = {"load": np.where(wear > 25, np.nan, load), "speed": speed, "finish": finish}
    discrete = {"load": (load // 2) * 2.5, "speed": np.where(speed > 2, 2.5, 1.5)}
    rows = {"load": [2.5, 40.0, -7.0, None], "speed": [1.0, 2.0, 9.0, 1.5]}
    rows_with_finish = rows | {"finish": ["Matt ", "gloss", "unseen", "raw"]}
    grades = np.array(["low", "medium", "high"])[np.searchsorted([5, 12], wear)]
    series = (np.sin(np.arange(ROW_COUNT) / 3) + rng.normal(0, 0.05, ROW_COUNT)).round(3)
    rasid = {"method": "rasid", "settings": {"iterations": 300}}
    return {
        "missing": (incomplete | {"y": wear}, {}, rows_with_finish),
        "products": (numeric | {"y": load * speed}, {"settings": {"units": "product"}}, rows),
        "discrete": (discrete | {"y": wear.round()}, {}, rows),
        "classes": (numeric | {"finish": finish, "y": grades}, {}, rows_with_finish),
        "binary": (numeric | {"y": np.where(wear > 8, "worn", "sound")}, rasid, rows),
        "counts": (numeric | {"y": (load // 2.5).astype(int)}, {"task": "classification"}, rows),
        "resplit": (numeric | {"y": wear}, rasid | {"resplit": True}, rows),
        "targets": (numeric | {"y": wear, "z": load - speed}, {"target": ["y", "z"]}, rows),
        "series": ({"y": series}, {"lags": 3}, {"y": [0.1, 0.4, 0.7, 0.9, 30.0]}),
    }


def predict_rows(model, rows):
    """Return the predictions as JSON values, followed by the class probabilities if there are any."""
    predictions = model.predict(rows)
    if predictions.dtype.kind == "f" and not np.array_equal(predictions, predictions.round()):
        return np.where(np.isnan(predictions), None, predictions).ravel().tolist()
    return [*map(str, predictions), *model.predict_proba(rows).ravel().tolist()]


def read_results(client, name, rows):
    """Return what must stay the same for the job `name` in every later release."""
    results = []
    for run in client.runs(name):
        results += [run.fingerprint, run.train_arv, run.test_arv, len(client.history(name, run.seed))]
        results += predict_rows(client.model(name, run.seed), rows)
    return results + predict_rows(client.model(name, ensemble=2), rows)


def write_database(url, directory):
    """Train every job into `url`, write its model file, and return the expected results."""
    expected = {}
    with rasidnet.Client(url) as client:
        for name, (columns, options, rows) in make_jobs().items():
            client.run(columns, name=name, seeds=2, processes=1, **({"target": "y"} | options))
            model = client.export(name, directory / f"{name}.model.json", force=True)
            expected[name] = {
                "rows": rows,
                "results": read_results(client, name, rows),
                "model_predictions": predict_rows(model, rows),
            }
    return expected


def main(directory):
    directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, Postgres(Path(scratch)) as postgres:
        path, url = f"{scratch}/jobs.db", postgres.new_database()
        expected = write_database(path, directory)
        assert write_database(url, directory) == expected
        with closing(sqlite3.connect(path)) as connection:
            sqlite_dump = "\n".join(connection.iterdump()).encode()
        postgresql_dump = subprocess.check_output(["pg_dump", "--no-owner", url])
    (directory / "sqlite.sql.gz").write_bytes(gzip.compress(sqlite_dump))
    (directory / "postgresql.sql.gz").write_bytes(gzip.compress(postgresql_dump))
    (directory / "tables.json").write_text(json.dumps(expected, allow_nan=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
