"""A job from start to finish, through the commands whose names and JSON keys are fixed."""

import csv
import io
import tomllib
from pathlib import Path

from rasidnet import Client

RUN_KEYS = {
    *(
        "variant",
        "seed",
        "state",
        "outcome",
        "train_arv",
        "test_arv",
        "test_mse",
        "parameters",
        "architecture",
    ),
    *("product_units", "iterations", "evaluations", "cpu_seconds", "fingerprint"),
}


def test_job_lifecycle(cli, db_url, monkeypatch):
    monkeypatch.setenv("RASIDNET_DATABASE_URL", db_url)
    started = cli("run", "parity-4", "--seeds", 6, "--first-seed", 3, "--set", "alpha=0.9,0.95", "--json")
    stats = started.json()
    job = stats["job"]
    assert "2 variants × 6 seeds = 12 runs" in started.err
    assert stats["state"] == "done"
    assert [v["name"] for v in stats["variants"]] == ["rasid,alpha=0.9", "rasid,alpha=0.95"]
    assert cli("stats", job, "--json").json() == stats

    runs = cli("runs", job, "--json").json()
    assert set(runs[0]) >= RUN_KEYS
    assert [run["seed"] for run in runs] == 2 * list(range(3, 9))
    assert sum(run["outcome"] == "goal" for run in runs) == sum(v["successes"] for v in stats["variants"])
    rows = list(csv.DictReader(io.StringIO(cli("runs", job, "--csv").out)))
    assert [float(row["train_arv"]) for row in rows] == [run["train_arv"] for run in runs]
    assert runs[0]["fingerprint"] in cli("runs", job).out

    run_arguments = (job, "--seed", 4, "--variant", "rasid,alpha=0.9")
    shown = cli("show", *run_arguments, "--json").json()
    assert shown["fingerprint"] == runs[1]["fingerprint"]
    assert sum(len(unit["weights"]) for unit in shown["units"]) == shown["parameters"]
    assert shown["architecture"] in cli("show", *run_arguments).out
    assert cli("verify", *run_arguments, "--json").json()["matches"]
    assert "--variant" in cli("show", job, "--seed", 4, status=2).err

    assert cli("status", job, "--json").json()["done"] == 12
    assert cli("wait", job.upper(), "--json").json()["state"] == "done"
    assert [summary["job"] for summary in cli("jobs", "--json").json()] == [job]
    assert "12: 12 done" in cli("status", job).out

    cli("delete", job, "--yes")
    assert cli("jobs", "--json").json() == []


def test_resume_adds_seeds_and_keeps_results(cli):
    job = cli("run", "parity-3", "--seeds", 3, "--json").json()["job"]
    before = Client().runs(job)
    assert cli("resume", job, "--seeds", 5, "--json").json()["variants"][0]["finished"] == 5
    assert Client().runs(job)[:3] == before
    assert "already has 5 seeds" in cli("resume", job, "--seeds", 2, status=2).err


def test_printed_spec_reproduces_job(cli, tmp_path, monkeypatch):
    Path("t.csv").write_text(
        "a,b,y\n" + "".join(f"{i * 7 % 11},{i * i % 13},{i % 5 / 2}\n" for i in range(40))
    )
    options = (
        "--target",
        "y",
        "--method",
        "rasid",
        "--set",
        "iterations=300",
        "--seeds",
        2,
        "--split-seed",
        4,
    )
    first = cli("run", "t.csv", *options, "--name", "first", "--json").json()["job"]
    spec = cli("spec", "first").out
    assert tomllib.loads(spec)["split_seed"] == 4

    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    Path("job.toml").write_text(spec)
    second = cli("run", "--spec", "job.toml", "--seeds", 3, "--json").json()["job"]
    fingerprints = [run.fingerprint for run in Client().runs(second)]
    assert fingerprints[:2] == [run.fingerprint for run in Client(tmp_path / "rasidnet.db").runs(first)]
    assert len(fingerprints) == 3


def test_spec_reproduces_job_on_in_memory_data():
    client = Client()
    data = {"a": [i * 7 % 11 for i in range(40)], "y": [i / 7 for i in range(40)]}
    first = client.run(
        data, target="y", method="rasid", settings={"iterations": 200}, seeds=2, processes=1
    ).job
    second = client.run(**client.spec(first), processes=1).job
    assert [run.fingerprint for run in client.runs(first)] == [run.fingerprint for run in client.runs(second)]


def test_read_commands_create_no_database(cli, tmp_path):
    for command in "jobs", "workers", "problems", "methods", "doctor":
        cli(command)
        cli(command, "--json").json()
    cli("status", "abc", status=2)
    assert list(tmp_path.iterdir()) == []
