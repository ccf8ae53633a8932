import statistics
import subprocess
import sys
from dataclasses import replace

import pytest
from scipy import stats

import rasidnet
from rasidnet.experiments import published_results
from rasidnet.experiments.reproduction_summary import Reproduction, summarise_entry
from rasidnet.store.records import Run

pytestmark = pytest.mark.integration

ENTRIES = {entry.key: entry for entry in published_results.PAPER_EXPERIMENTS}


@pytest.fixture
def limit_experiments(monkeypatch):
    """Restrict the paper to some entries, with small budgets for Table 2."""

    def select_entries(*keys):
        small_budget = {"iterations": 300}
        entries = [ENTRIES[key] for key in keys]
        entries = [
            replace(e, settings={**e.settings, **small_budget}) if e.table == 2 else e for e in entries
        ]
        monkeypatch.setattr(published_results, "PAPER_EXPERIMENTS", entries)

    return select_entries


def test_reported_metrics_match_stored_runs(cli, limit_experiments):
    limit_experiments("parity-5-cnn", "gabor-cnn-fixed", "gabor-ffnn1")
    parity, cnn, ffnn = cli("reproduce", "--seeds", 21, "--processes", 1, "--json").json()["entries"]
    for entry in parity, cnn, ffnn:
        errors = [run["test_mse"] for run in cli("runs", entry["job"], "--json").json()]
        k = sum(error <= entry["published_mse"] for error in errors)
        low, high = entry["test_mse"]["interval"]
        assert (entry["successes"], entry["runs"], entry["best_test_mse"]) == (k, 21, min(errors))
        assert entry["interval"] == pytest.approx(stats.binomtest(k, 21).proportion_ci(method="wilson"))
        assert low <= entry["test_mse"]["value"] == statistics.median(errors) <= high
    assert (parity["successes"], parity["architecture"], parity["published_mse"]) == (21, "5:1:1", 0.004)
    assert (cnn["parameters"], cnn["parameters_as_published"], cnn["published_weights"]) == (43, 35, 35)
    assert (ffnn["parameters"], ffnn["parameters_as_published"], ffnn["published_weights"]) == (81, 81, 81)

    text = cli("reproduce", "--seeds", 21, "--table", 1).out
    assert "21/21" in text
    assert parity["job"] in text
    assert "Table 2" not in text


def test_repeated_call_trains_only_missing_runs(limit_experiments):
    limit_experiments("parity-5-mlp")
    with rasidnet.Client() as client:
        (first,) = client.reproduce(seeds=2, processes=1).entries
        before = client.runs(first.job)
        (more,) = client.reproduce(seeds=3, processes=1).entries
        assert (more.job, more.runs, client.runs(first.job)[:2]) == (first.job, 3, before)
        assert client.reproduce(seeds=2).entries == [first]
        assert len(client.jobs()) == 1


def test_reproduce_trains_on_workers(cli, limit_experiments, redis, tmp_path):
    limit_experiments("parity-6-cnn")
    urls = ["--db", str(tmp_path / "jobs.db"), "--broker", redis.url]
    with subprocess.Popen(
        [sys.executable, "-m", "rasidnet_cli", "worker", "--concurrency", "1", *urls]
    ) as worker:
        try:
            (entry,) = cli("reproduce", "--queue", "--seeds", 3, "--json", *urls).json()["entries"]
        finally:
            worker.terminate()
    assert entry["successes"] == 3
    assert cli("status", entry["job"], "--json", *urls).json()["mode"] == "queued"


def test_entries_use_published_architectures():
    for entry in ENTRIES.values():
        settings = {**entry.settings, "iterations": 1}
        run = rasidnet.train(entry.problem, method=entry.method, settings=settings, **entry.options).run
        assert run.validation_arv is None
        if "grown" not in entry.label:
            assert run.architecture == entry.architecture
            assert entry.weights in (None, run.parameters - run.product_units)


def test_diverged_run_counts_as_failure_and_missing_run_omits_metrics():
    empty_run = Run(*[None] * len(Run._fields))
    diverged = empty_run._replace(
        state="done", architecture="5:1:1", parameters=9, product_units=1, iterations=5
    )
    good, entry = diverged._replace(test_mse=1e-3), ENTRIES["parity-5-cnn"]
    row = summarise_entry(entry, "a", [good, diverged, good])
    assert (row.successes, row.test_mse.value, row.test_mse.interval) == (2, 1e-3, None)
    fitted = good._replace(train_mse=1e-4, parameters=37, product_units=2)
    runs = [fitted, fitted._replace(parameters=38), fitted._replace(train_mse=1e-3)]
    row = summarise_entry(ENTRIES["gabor-cnn-grown-tanh-then-product"], "a", runs)
    assert (row.successes, row.training_successes, row.compact_successes) == (0, 2, 1)
    partial = Reproduction(entries=[summarise_entry(entry, "a", [good, empty_run._replace(state="error")])])
    assert (partial.complete, partial.entries[0].success_rate) == (False, None)
    assert "only 1 of 2 done" in str(partial)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--table", 3], "--table"),
        (["--seeds", 0], "--seeds"),
        (["--queue"], "--broker"),
        (["--queue", "--processes", 2], "--processes"),
    ],
)
def test_invalid_options_are_rejected_before_storing(cli, tmp_path, arguments, expected_message):
    assert expected_message in cli("reproduce", *arguments, status=2).err
    assert not list(tmp_path.iterdir())
