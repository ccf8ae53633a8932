"""`rasidnet trace`, and the report's figure of a typical success and failure."""

import csv
import io
import math
import sqlite3

import pytest

import rasidnet
from rasidnet.engine.methods import rasid


@pytest.fixture
def client():
    with rasidnet.Client() as client:
        yield client


def run_job(client, problem="gabor", seeds=1, **options):
    return client.run(problem, seeds=seeds, processes=1, **options).job


def test_trace_records_search_state_and_growth_decisions(client, cli):
    job = run_job(client, settings={"iterations": 900, "first_trial": 50, "trial": 50, "probation": 1})
    trace = client.trace(job, 0)
    assert trace.matches and trace.stored == client.show(job, 0).run.fingerprint
    samples = [record for record in trace.records if record["kind"] == "sample"]
    assert [sample["iteration"] for sample in samples[:50]] == list(range(1, 51))
    for sample in samples:
        assert sample["beta"] == pytest.approx(0.1 + 4999.9 * math.exp(-sample["phi"] * sample["index"]))
        assert (sample["phase"] == "intensification") == (sample["phi"] > rasid.RasidSettings().phi_min)
        assert 0 <= sample["success_ratio"] <= 1
    assert trace.decisions
    for decision in trace.decisions:
        assert decision["gain"] == pytest.approx(1 - decision["arv"] / decision["control_arv"])
        assert decision["kind"].endswith("rejected") == (decision["gain"] < rasid.RasidSettings().min_gain)

    rows = list(csv.DictReader(io.StringIO(cli("trace", job, "--seed", 0, "--csv").out)))
    assert [float(row["arv"]) for row in rows] == [record["arv"] for record in trace.records]
    assert cli("trace", job, "--json").json()["records"] == trace.records
    summary = " ".join(cli("trace", job).out.split())
    assert "outcome budget after 900 iterations" in summary and "matches the stored fingerprint" in summary


@pytest.mark.parametrize(
    ("method", "settings", "value_name"),
    [("mlp", {"iterations": 30}, "rate"), ("correlation", {"max_units": 2, "pool": 1}, None)],
)
def test_trace_figure_works_for_other_methods(client, cli, tmp_path, method, settings, value_name):
    job = run_job(client, method=method, settings=settings)
    cli("trace", job, "-o", tmp_path / "trace.svg")
    assert ">ARV<" in (tmp_path / "trace.svg").read_text()
    assert client.trace(job).list_sample_names() == ([value_name] if value_name else [])
    assert "--force" in cli("trace", job, "-o", tmp_path / "trace.svg", status=2).err


def test_trace_reports_fingerprint_mismatch(client, cli, tmp_path):
    job = run_job(client, "parity-3", settings={"iterations": 20})
    connection = sqlite3.connect(tmp_path / "rasidnet.db", autocommit=True)
    connection.execute("UPDATE results SET fingerprint = '0000000000000000'")
    connection.close()
    assert "0000000000000000" in cli("trace", job, "--seed", 0, status=1).out


def test_report_contrasts_typical_success_and_failure(client):
    iterations = sorted(run.iterations for run in client.runs(run_job(client, "parity-3", seeds=5)))
    job = run_job(client, "parity-3", seeds=5, settings={"iterations": iterations[1]})
    seeds_by_success = {True: [], False: []}
    for run in sorted(client.runs(job), key=lambda run: run.train_arv):
        seeds_by_success[run.outcome == "goal"].append(run.seed)
    failures = seeds_by_success[False]
    (legend,) = client.plot(job, figure="trace").legends
    success_label, failure_label = (text.get_text() for text in legend.get_texts())
    assert failure_label == f"failure: seed {failures[len(failures) // 2]}"
    assert int(success_label.removeprefix("success: seed ")) in seeds_by_success[True]
