import html
import re
import shlex
from pathlib import Path

import pytest

from rasidnet import Client, InputError
from tests.analysis.factories import insert_fake_job

DB = "rasidnet.db"
GRID = {"window": [1, 2], "trial": [9, 10], "spread": 0.5}


def test_every_printed_name_selects_its_variant(cli):
    job = insert_fake_job(DB, "+", "+", "+", "-", settings=GRID, name="grid")
    name = "rasid,window=2,trial=10,spread=0.5"
    assert "\nwindow=2,trial=10 " in cli("stats", job).out
    with Client() as client:
        for reference in name, "window=2,trial=10", "trial=10,window=2", f"grid/{name}", f"{job}/{name}":
            assert [run.variant for run in client.runs(job, variant=reference)] == [name]
        for reference in "window=2", "rasid", "window=3,trial=10", "":
            with pytest.raises(InputError, match="Unknown variant"):
                client.compare(job, baseline=reference)


@pytest.mark.integration
def test_label_given_at_run_names_the_variant_everywhere(cli):
    labels = "--label", "iterations=2000", "Long, α=0.9", "--label", "rasid,iterations=1", "Short"
    job = cli(
        "run", "parity-3", "--set", "iterations=1,2000", "--seeds", 8, "--processes", 1, *labels, "--json"
    ).json()["job"]
    assert cli("compare", job).out.startswith("Long, α=0.9 succeeds more often than Short")
    with Client() as client:
        for reference in "Short", "rasid,iterations=1":
            assert client.show(job, 0, variant=reference).run.variant == "Short"
    Path("job.toml").write_text(cli("spec", job).out, "utf-8")
    cli("report", job, "-o", "report.html")
    command = html.unescape(re.search("<code>(.*)</code>", Path("report.html").read_text("utf-8"))[1])
    for arguments in shlex.split(command)[1:], ["run", "--spec", "job.toml"]:
        variants = cli(*arguments, "--processes", 1, "--json").json()["variants"]
        assert [variant["name"] for variant in variants] == ["Short", "Long, α=0.9"]


def test_label_given_at_analysis_leaves_the_job_unchanged(cli):
    job = insert_fake_job(DB, "++", "+-")
    variants = cli("stats", job, "--label", "window=2", "Ours", "--json").json()["variants"]
    assert [variant["name"] for variant in variants] == ["rasid,window=1", "Ours"]
    assert "Ours" not in cli("stats", job).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["window=3", "A"], "Unknown variant 'window=3'"),
        (["rasid", "A"], "matches several variants"),
        (["window=1", " "], "1 to 200 characters"),
        (["window=1", "A", "--label", "window=2", "A"], "2 variants would be called 'A'"),
    ],
)
def test_invalid_labels_exit_with_2(cli, arguments, message):
    assert message in cli("stats", insert_fake_job(DB, "+", "-"), "--label", *arguments, status=2).err
