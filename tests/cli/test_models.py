import json
import re
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import rasidnet
from rasidnet.tabular.splits import split_rows
from tests.tabular.factories import make_blob_frame, make_parts_frame, read_table, write_file

FRAME = make_parts_frame(120).assign(
    wear=lambda frame: frame.wear + np.random.default_rng(1).normal(0, 0.2, 120)
)
QUICK = {"method": "correlation", "max_parameters": 60, "processes": 1}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with rasidnet.Client(tmp_path_factory.mktemp("models") / "jobs.db") as client:
        client.run(FRAME, target="wear", seeds=8, name="fixed", **QUICK)
        client.run(FRAME, target="wear", seeds=3, name="drawn", resplit=True, **QUICK)
        client.path = client._db.address.url_with_password
        yield client


@pytest.fixture
def export(cli, client):
    return lambda *arguments, **options: cli("--db", client.path, "export", *arguments, **options)


def get_seeds(path):
    return [run.seed for run in rasidnet.load(path).provenance.runs]


def test_exported_model_reproduces_stored_error(cli, db_url):
    arguments = "--target", "wear", "--seeds", 2, "--processes", 1, "--name", "wear", "--db", db_url
    cli("run", write_file(FRAME), *arguments)
    printed = cli("export", "wear", "--seed", 1, "-o", "model.json", "--db", db_url).out
    run = cli("show", "wear", "--seed", 1, "--json", "--db", db_url).json()
    table = read_table(FRAME).table
    test = FRAME.iloc[split_rows(table, 0.2, 0.15, "0")[2]]
    model = rasidnet.load("model.json")
    errors = model.predict(test) - test.wear
    assert np.mean(errors**2) == pytest.approx(run["test_mse"], rel=1e-12)
    assert run["held_out"]["targets"][0]["worst_error"] == abs(errors).max()
    assert f"wear: RMSE {run['test_mse'] ** 0.5:.4g}, worst error {abs(errors).max():.4g}" in printed
    origin = model.provenance.runs[0]
    assert (model.provenance.job, model.provenance.data_hash) == (run["job"], table.hash)
    assert (origin.seed, origin.fingerprint, origin.settings) == (1, run["fingerprint"], run["settings"])


def test_export_selects_by_validation_error_and_ensemble_is_the_mean(client, export):
    runs = sorted(client.runs("fixed"), key=lambda run: run.validation_arv)
    assert runs != sorted(runs, key=lambda run: run.test_arv)
    export("fixed", "-o", "best.json"), export("fixed", "--ensemble", 3, "-o", "three.json")
    assert get_seeds("best.json") == [runs[0].seed]
    assert get_seeds("three.json") == [run.seed for run in runs[:3]]
    mean = np.mean([client.show("fixed", run.seed).predict(FRAME) for run in runs[:3]], axis=0)
    np.testing.assert_allclose(rasidnet.load("three.json").predict(FRAME), mean, atol=1e-12)

    limit = min(run.parameters for run in runs)
    export("fixed", "--max-parameters", limit, "-o", "small.json")
    assert get_seeds("small.json") == [next(run.seed for run in runs if run.parameters == limit)]


def test_selection_across_splits_reports_no_test_error(client, export):
    for choice in [], ["--ensemble", 2]:
        finished = export("drawn", *choice)
        assert finished.json()["provenance"]["held_out"]["rows"] == 0 and "resplit" in finished.err
        assert "test_arv" not in finished.out
    assert client.show("drawn").run.test_arv is None
    one = client.show("drawn", 2)
    assert one.held_out.targets[0].arv == pytest.approx(one.run.test_arv)


def test_held_out_error_excludes_duplicates_of_training_rows():
    quick = {"method": "mlp", "settings": {"iterations": 10}}
    assert rasidnet.train(FRAME[:80], target="wear", test=FRAME[60:], **quick).held_out.rows == 40
    assert rasidnet.train("gabor", **quick).held_out.rows == 21 * 21 - 36
    assert rasidnet.train("parity-3", **quick).held_out.rows == 0


def test_export_all_writes_one_file_per_run_or_none(client, export):
    export("fixed", "--all", "--format", "python", "-o", "out/models")
    files = sorted(Path("out/models").iterdir())
    assert [file.name for file in files] == [f"correlation_seed_{seed}.py" for seed in range(8)]
    np.testing.assert_allclose(
        runpy.run_path(files[5])["predict"](FRAME), client.show("fixed", 5).predict(FRAME)
    )
    files[0].unlink()
    assert (
        "already exists" in export("fixed", "--all", "--format", "python", "-o", "out/models", status=2).err
    )
    assert not files[0].exists()


def test_export_overwrites_only_with_force(export):
    write_file("mine", "model.json")
    assert "--force" in export("fixed", "-o", "model.json", status=2).err
    assert Path("model.json").read_text() == "mine"
    export("fixed", "-o", "model.json", "--force")
    assert json.loads(Path("model.json").read_text())["format"] == "rasidnet-model"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--ensemble 9", "only 8 runs"),
        ("--ensemble 0", "between 1 and"),
        ("--ensemble 2 --seed 0", "--seed names one run"),
        ("--seed 8", "seeds 0 to 7"),
        ("--all", "-o DIRECTORY"),
        ("--format onnx", "needs -o"),
        ("-o model.pkl", "--format"),
    ],
)
def test_invalid_export_request_writes_nothing(export, arguments, message):
    rejected = export("fixed", *arguments.split(), status=2)
    assert message in rejected.err and not rejected.out and not list(Path().iterdir())


def test_inspect_prints_the_job_summary_and_stores_nothing(cli):
    table = write_file(
        make_blob_frame({"cat": 30, "dog": 20}).assign(id=range(50), b=lambda frame: frame.b.shift())
    )
    summary = cli("inspect", table, "--target", "KIND").out
    assert summary.splitlines()[:7] == [
        "problem   table.csv",
        "inputs    a, b",
        "target    kind",
        "task      classification into cat (30), dog (20)",
        "rows      34 training, 6 validation, 10 test",
        "missing   b (1); filled with the training rows' average",
        "left out  id (identifier)",
    ]
    assert cli("inspect", table, "--json").json()["inputs"] == ["a", "b", "kind"]
    assert [path.name for path in Path().iterdir()] == [table]
    started = cli("run", table, "--target", "kind", "--seeds", 1, "--processes", 1).err
    assert " ".join(summary.split("\n\n")[0].split()) in " ".join(started.split())


def test_damaged_weights_are_rejected_on_load(cli):
    with rasidnet.Client("jobs.db") as client:
        job = client.run(FRAME, target="wear", seeds=1, **QUICK).job
    with closing(sqlite3.connect("jobs.db")) as connection, connection:
        (network,) = connection.execute("SELECT network FROM results").fetchone()
        connection.execute(
            "UPDATE results SET network = ?", [network[:-3] + bytes([network[-3] ^ 1]) + network[-2:]]
        )
    assert "seed 0 of correlation are damaged" in cli("export", job, "--db", "jobs.db", status=1).err


@pytest.mark.parametrize("size", [0, 5])
def test_damaged_history_is_rejected_on_load(cli, size):
    with rasidnet.Client("jobs.db") as client:
        job = client.run(FRAME, target="wear", seeds=1, **QUICK).job
    with closing(sqlite3.connect("jobs.db")) as connection, connection:
        connection.execute("UPDATE results SET history = ?", [bytes(size)])
    for arguments in ["export", job], ["stats", job, "--goal", 0.5], ["report", job, "-o", "r.html"]:
        error = cli(*arguments, "--db", "jobs.db", status=1).err
        assert f"history of seed 0 is damaged: it has {size} bytes" in error


def test_single_precision_export_states_its_size_and_deviation(export):
    summary = export("fixed", "-o", "wear.c", "--precision", "single").out
    assert f"{Path('wear.c').stat().st_size:,} bytes of C in single precision" in summary
    assert 1e-8 < float(re.search(r"deviation at most (\S+)", summary)[1]) < 1e-3
    assert "void wear_predict(const float inputs" in Path("wear.c").read_text()
    assert "needs --format c" in export("fixed", "--precision", "single", status=2).err


def test_classification_job_selects_by_log_loss_and_reports_the_baseline(cli):
    rng = np.random.default_rng(0)
    frame = make_blob_frame({"cat": 90, "dog": 60})
    frame[["a", "b"]] += rng.normal(0, 3, (150, 2))
    with rasidnet.Client("jobs.db") as client:
        options = {"method": "rasid", "settings": {"iterations": 100}, "seeds": 12, "processes": 1}
        job = client.run(frame, target="kind", **options).job
        runs = sorted(client.runs(job), key=lambda run: run.validation_log_loss)
        assert runs != sorted(runs, key=lambda run: run.validation_arv)
        assert [run.seed for run in client.model(job, ensemble=12).provenance.runs] == [r.seed for r in runs]
    assert runs[0].baseline_log_loss == pytest.approx(-0.6 * np.log(0.6) - 0.4 * np.log(0.4), abs=0.002)
    summary = cli("export", job, "-o", "model.json", "--db", "jobs.db").out
    assert (
        f"log loss {runs[0].test_log_loss:.4g} (constant baseline {runs[0].baseline_log_loss:.4g})" in summary
    )
    assert re.search(
        r"constant baseline +0\.673 +0\.500 +60\.0% +50\.0%", cli("stats", job, "--db", "jobs.db").out
    )
