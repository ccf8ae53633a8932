"""What each release stored still opens whole. A new format adds a directory, and none is ever edited."""

import gzip
import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import rasidnet
from tests.analysis.factories import insert_fake_job
from tests.released.write_fixture import predict_rows, read_results

FIXTURES = Path(__file__).parent


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def restore_sqlite(path, dump):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(dump)


@pytest.fixture(params=sorted(path.parent.name for path in FIXTURES.glob("*/tables.json")))
def release_directory(request):
    return FIXTURES / request.param


def test_released_model_files_keep_their_predictions(release_directory):
    for name, expected in read_json(release_directory / "tables.json").items():
        model = rasidnet.load(release_directory / f"{name}.model.json")
        assert predict_rows(model, expected["rows"]) == pytest.approx(
            expected["model_predictions"], abs=1e-10
        )


def test_released_database_keeps_its_runs_and_predictions(release_directory, db_url):
    dialect = "postgresql" if db_url.startswith("postgresql") else "sqlite"
    dump = gzip.decompress((release_directory / f"{dialect}.sql.gz").read_bytes())
    if dialect == "sqlite":
        restore_sqlite(db_url, dump.decode())
    else:
        subprocess.run(["psql", "--quiet", "--set=ON_ERROR_STOP=1", db_url], input=dump, check=True)
    with rasidnet.Client(db_url) as client:
        client.upgrade()
        for name, expected in read_json(release_directory / "tables.json").items():
            assert read_results(client, name, expected["rows"]) == pytest.approx(
                expected["results"], abs=1e-10
            )
            assert client.status(name).done == 2
            assert "ARV" in str(client.stats(name))


def test_first_release_keeps_its_builtin_problem_and_ensemble():
    directory = FIXTURES / "0.1.0"
    expected = read_json(directory / "expected.json")
    predictions = pytest.approx(expected["predictions"])
    assert rasidnet.load(directory / "model.json").predict(expected["rows"]) == predictions
    restore_sqlite("jobs.db", (directory / "sqlite.sql").read_text("utf-8"))
    with rasidnet.Client("jobs.db") as client:
        client.upgrade()
        for job, expected_runs in expected["runs"].items():
            runs = [[r.fingerprint, r.test_arv, len(client.history(job, r.seed))] for r in client.runs(job)]
            assert runs == expected_runs
        assert client.stats("parity").variants[0].successes == 3
        assert client.model("parts", ensemble=2).predict(expected["rows"]) == predictions


def test_job_of_older_engine_names_a_working_remedy(cli, in_process_pool):
    """Version 0.1.0 rejects the upgraded schema, so installing it is not enough."""
    restore_sqlite("rasidnet.db", (FIXTURES / "0.1.0/sqlite.sql").read_text("utf-8"))
    cli("db", "upgrade")
    message = cli("resume", "parity", "--seeds", 5, status=1).err
    assert "rasidnet 0.1.0 (engine 1), on a backup from before `rasidnet db upgrade`" in message
    Path("job.toml").write_text(cli(*message.split("`")[3].split()[1:]).out)
    assert cli("run", "--spec", "job.toml", "--json").json()["variants"][0]["finished"] == 3


@pytest.mark.parametrize("queue", [None, "old-queue"])
@pytest.mark.parametrize("runs", ["+q", "+c"])
def test_status_of_older_engines_unfinished_job_does_not_advise_resume_or_worker(cli, queue, runs):
    job = insert_fake_job("rasidnet.db", runs)
    with closing(sqlite3.connect("rasidnet.db", autocommit=True)) as connection:
        connection.execute("UPDATE jobs SET engine_version = 1, queue = ?", [queue])
    advice = cli("status", job, "--json").json()["advice"]
    assert f"`rasidnet spec {job}`" in advice and "resume" not in advice and "worker" not in advice
