import contextlib
import sqlite3
from pathlib import Path

import pytest

from rasidnet import Client, InputError
from rasidnet.store import transfer
from rasidnet.store.database import Database
from rasidnet.store.run_counts import list_miscounted_job_ids

pytestmark = pytest.mark.usefixtures("in_process_pool")


def get_fingerprints(client, job):
    return [(run.variant, run.seed, run.fingerprint) for run in client.runs(job)]


def execute_sql(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_copied_job_is_complete_and_repeats_without_its_file(cli, db_url, monkeypatch):
    monkeypatch.setattr(transfer, "PAGE_SIZE", 2)
    Path("t.csv").write_text("a,b,y\n" + "".join(f"{i * 7 % 11},{i * i % 13},{i / 7}\n" for i in range(60)))
    source, middle, archive = Client("source.db"), Client(db_url), Client("archive.db")
    options = {"method": "rasid", "settings": {"iterations": [50, 60]}, "resplit": True, "processes": 1}
    job = source.run("t.csv", target="y", seeds=3, name="table", **options).job
    assert cli("copy", "table", "--db", "source.db", "--to", db_url, "--json").json()["added"] == 6
    assert (source.copy(job, db_url).added, source.copy(job, db_url).matched) == (0, 6)
    middle.copy("table", "archive.db")
    Path("t.csv").unlink()

    assert archive.runs("table") == source.runs(job)
    assert archive.model(job).render("python") == source.model(job).render("python")
    assert archive.spec(job) == source.spec(job)
    repeated = archive.run(**archive.spec(job), processes=1).job
    assert get_fingerprints(archive, repeated) == get_fingerprints(source, job)


def test_merged_shards_equal_one_job_and_a_conflict_copies_nothing(cli):
    main = Client("main.db")
    job = main.run("parity-4", seeds=1, first_seed=5, processes=1).job
    for number in 1, 2:
        main.copy(job, f"shard{number}.db")
        cli(
            "resume",
            job,
            "--db",
            f"shard{number}.db",
            "--seeds",
            7,
            "--shard",
            f"{number}/2",
            "--processes",
            1,
        )
    assert [run.seed for run in Client("shard2.db").runs(job) if run.state == "done"] == [5, 6, 8, 10]

    Client("shard1.db").copy(job, "main.db")
    assert (main.status(job).done, main.status(job).cancelled) == (4, 3)
    Client("shard2.db").copy(job, "corrupt.db")
    execute_sql("corrupt.db", "UPDATE results SET fingerprint = 'x' WHERE seed = 5")
    runs_before = main.runs(job)
    with pytest.raises(InputError, match="Seed 5 of rasid"):
        Client("corrupt.db").copy(job, "main.db")
    assert main.runs(job) == runs_before

    Client("shard2.db").copy(job, "main.db")
    assert (main.status(job).state, list_miscounted_job_ids(Database("main.db"))) == ("done", [])
    assert (
        "Checked 7 of 7 runs: all match"
        in cli("verify", job, "--db", "main.db", "--all", "--processes", 1).out
    )
    assert "I/N" in cli("resume", job, "--db", "main.db", "--shard", "3/2", status=2).err


def test_verify_names_the_values_that_differ(cli):
    client = Client()
    job = client.run("parity-4", seeds=6, processes=1).job
    iterations = client.runs(job)[4].iterations
    execute_sql("rasidnet.db", "UPDATE results SET iterations = -1 WHERE seed = 4")
    execute_sql("rasidnet.db", "UPDATE results SET history = substr(history, 33) WHERE seed = 2")
    summary = cli("verify", job, "--all", "--processes", 1, "--json", status=1).json()
    assert [(run["seed"], run["differences"]) for run in summary["mismatches"]] == [
        (2, ["history"]),
        (4, ["iterations"]),
    ]
    assert summary["mismatches"][1]["values"] == {"iterations": {"stored": -1, "recomputed": iterations}}
    assert client.verify(job, sample=2, processes=1).checked == 2
    assert "Checked one run only" in cli("verify", job, "--seed", 0).out
    assert str(iterations) in cli("verify", job, "--seed", 4, status=1).out
