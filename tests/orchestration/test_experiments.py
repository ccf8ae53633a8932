import csv
import io
from pathlib import Path

import pytest

from rasidnet import Client, InputError
from rasidnet.planning.experiment_planner import plan_request

pytestmark = pytest.mark.usefixtures("in_process_pool")


def plan_jobs(problem=None, **options):
    return plan_request(problem, options, None).experiment.jobs


def test_suite_and_problems_combine_without_duplicates():
    problems = [job.problem for job in plan_jobs(["GABOR", "parity-2"], suite="paper")]
    assert problems == ["parity-5", "parity-6", "parity-7", "gabor", "parity-2"]
    assert len(plan_jobs(suite="hwang")) == 5


def test_problems_with_different_default_methods_get_the_same_variants():
    assert {job.variants[0].name for job in plan_jobs(["gabor", "arithmetic-add"])} == {"hybrid"}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["gabor", "gabbor"], "Problem gabbor: Unknown"),
        (["--suite", "hwong"], "Did you mean 'hwang'"),
        (["--suite", "hwang", "--seeds", 500_000], "An experiment may have"),
        (["--suite", "hwang", "--formula", "x"], "problem of its own"),
    ],
)
def test_invalid_experiment_stores_nothing(cli, tmp_path, arguments, expected_message):
    assert expected_message in cli("run", *arguments, status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.integration
def test_job_commands_accept_an_experiment(cli, db_url, redis, monkeypatch):
    monkeypatch.setenv("RASIDNET_DATABASE_URL", db_url)
    monkeypatch.setenv("RASIDNET_BROKER_URL", redis.url)
    experiment = cli("submit", "parity-2", "parity-3", "--seeds", 2, "--name", "pair").out.strip()
    assert "No worker is running" in cli("status", "pair").out
    assert cli("cancel", experiment).out == "Cancelled 4 runs.\n"
    client = Client()
    assert client.resume("pair", seeds=3, local=True, processes=1).done == 6

    status = cli("wait", "pair", "--json").json()
    assert (status["experiment"], [job["done"] for job in status["jobs"]]) == (experiment, [3, 3])
    assert [job["experiment"] for job in cli("jobs", "--json").json()] == [experiment] * 2
    assert [row["name"] for row in cli("experiments", "--json").json()] == ["pair"]
    rows = list(csv.DictReader(io.StringIO(cli("runs", "pair", "--csv").out)))
    assert [row["problem"] for row in rows] == ["parity-2"] * 3 + ["parity-3"] * 3
    assert list(client.runs_frame("pair")["fingerprint"]) == [row["fingerprint"] for row in rows]
    assert client.show("pair/parity-3", 1).run.fingerprint == rows[4]["fingerprint"]
    assert f"{experiment}/parity-2" in cli("export", "pair", status=2).err
    assert [run["job"] for run in cli("show", "pair", "--json").json()] == client.list_job_ids("pair")
    assert cli("history", "pair").out.count("== parity-") == 2
    cli("export", "pair", "-o", "best")
    assert sorted(path.name for path in Path("best").iterdir()) == [
        "problem_1_parity_2.json",
        "problem_2_parity_3.json",
    ]
    assert len({path.parent for path in client.export_all("pair", "all")}) == 2
    assert client.verify("pair").checked == 2

    Path("pair.toml").write_text(cli("spec", "pair").out)
    assert [(job.problem, job.seeds) for job in plan_jobs(spec="pair.toml")] == [
        ("parity-2", 3),
        ("parity-3", 3),
    ]
    client.copy("pair", "archive.db")
    cli("delete", "pair", "--yes")
    assert (client.jobs(), client.experiments()) == ([], [])
    assert Client("archive.db").status("pair").done == 6
    with pytest.raises(InputError, match="There is no job"):
        client.status("pair")
