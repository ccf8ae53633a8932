import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rasidnet import Client
from rasidnet.store import run_arrays
from tests.analysis.factories import insert_fake_experiment, insert_fake_job, make_history, make_run

DB = "rasidnet.db"


def test_csv_and_parquet_hold_every_point_exactly(cli, monkeypatch):
    monkeypatch.setattr(run_arrays, "HISTORY_PAGE_SIZE", 2)
    job = insert_fake_job(
        DB, [make_run(arv=1 / 300), make_run("diverged"), "queued"], "+-+", first_seed=2**63 - 3
    )
    cli("history", job, "--all", "-o", "points.parquet")
    cli("history", job, "--all", "--format", "csv", "-o", "points.txt")
    with Client() as client:
        expected = client.histories_frame(job)
    assert len(expected) == 10 and expected.arv[1] == 1 / 300 and expected.seed.max() == 2**63 - 1
    pd.testing.assert_frame_equal(pd.read_parquet("points.parquet"), expected, check_categorical=False)
    from_csv = pd.read_csv("points.txt", dtype=expected.dtypes.to_dict())
    pd.testing.assert_frame_equal(from_csv, expected)
    assert cli("history", job, "--all").out == Path("points.txt").read_text()


def test_experiment_has_a_problem_column_and_csv_escapes_formulas():
    insert_fake_experiment(DB, ["+", "-"], ["-", "+"], label={"window=2": "=1+1"})
    with Client() as client:
        client.history("study", all=True, variant="=1+1", output=(file := io.BytesIO()))
    points = pd.read_csv(io.BytesIO(file.getvalue()))
    assert points[["problem", "variant"]].drop_duplicates().to_numpy().tolist() == [
        ["parity-2", "'=1+1"],
        ["parity-3", "'=1+1"],
    ]


def test_iohanalyzer_runs_match_the_stored_histories(cli):
    options = {"method": "rasid", "settings": {"iterations": 300}, "seeds": 3, "label": {"rasid": "../A b"}}
    with Client() as client:
        job = client.run(["parity-3", "parity-4"], processes=1, **options).job
        histories = [client.history(f"{job}/parity-4", seed) for seed in range(3)]
    cli("history", job, "--all", "-o", "ioh.zip")
    cli("history", job, "--all", "--format", "iohanalyzer", "-o", "ioh")
    with zipfile.ZipFile("ioh.zip") as archive:
        assert len(archive.namelist()) == 4
        assert all(archive.read(name) == Path("ioh", name).read_bytes() for name in archive.namelist())
    (path,) = Path("ioh").glob("*/IOHprofiler_f2_parity-4.json")
    metadata = json.loads(path.read_text())
    (scenario,) = metadata["scenarios"]
    assert (metadata["algorithm"]["name"], metadata["function_id"], scenario["dimension"]) == ("../A b", 2, 4)
    blocks = (
        (path.parent / scenario["path"]).read_text().split("evaluations raw_y cpu_seconds parameters\n")[1:]
    )
    for block, run, history in zip(blocks, scenario["runs"], histories, strict=True):
        evaluations, arvs = np.loadtxt(io.StringIO(block))[:, :2].T
        assert evaluations[0] == 1 and (np.diff(evaluations) > 0).all() and (np.diff(arvs) <= 0).all()
        assert run["evals"] == evaluations[-1] == history["evaluations"][-1]
        assert run["best"]["y"] == arvs[-1] == history["arv"].min()


def test_iohanalyzer_rows_start_at_one_evaluation_and_stay_finite():
    from rasidnet.engine.history import POINT
    from rasidnet.results.iohanalyzer import _select_rows

    history = np.frombuffer(make_history((5, 0.5, 3), (5, 0.4, 3), (7, 0.6, 3), (9, np.nan, 3)), POINT)
    assert [row[:2] for row in _select_rows(history)] == [(1, 1), (5, 0.4), (9, 0.4)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--all", "--seed", 0], "not both"),
        (["-o", "a.csv"], "only with --all"),
        (["--all", "--format", "parquet"], "needs --output"),
        (["--all", "-o", "a.txt"], "Give --format"),
        (["--all", "--json"], "show one run"),
        (["--all", "--format", "iohanalyzer", "-o", "."], "already exists"),
    ],
)
def test_invalid_arguments_exit_with_2(cli, arguments, message):
    assert message in cli("history", insert_fake_job(DB, "+"), *arguments, status=2).err
