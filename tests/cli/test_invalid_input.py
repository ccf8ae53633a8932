"""Bad input gets one clear line and status 2, and nothing is stored."""

import shlex
from pathlib import Path

import pytest

INVALID_COMMANDS = {
    "run": "Name a problem",
    "run gabbor": "Did you mean 'gabor'",
    "run parity-17": "Unknown problem",
    "run missing.csv --target y": "Cannot open missing.csv",
    "run t.csv": "--target",
    "run t.csv --target yy": "Did you mean 'y'",
    "run t.csv --target y --goal-rmse 1e6": "standard deviation",
    "run t.csv --target y --test t.csv --test-fraction 0.3": "--test-fraction does not apply",
    "run gabor --target y": "--target does not apply",
    "run gabor --noise 0.1": "only the Hwang",
    "run gabor --method rasd": "Did you mean 'rasid'",
    "run gabor --set alpa=1": "Did you mean 'alpha'",
    "run gabor --set alpha=2": "rasid.alpha cannot be '2'",
    "run gabor --set alpha=nan": "rasid.alpha cannot be",
    "run gabor --set alpha": "KEY=VALUE",
    "run gabor --set mlp.iterations=5": "Add --method mlp",
    "run gabor --set beta_min=9 --set beta_max=1": "beta_min (9) must not exceed beta_max (1)",
    "run gabor --set architecture=big": "such as 2:6:2:1",
    "run gabor --set architecture=3:4:1": "use 2:4:1",
    "run gabor --max-parameters 2": "Raise --max-parameters",
    "run gabor --goal 0": "--goal cannot be",
    "run gabor --goal 0.1 --goal-rmse 0.1": "give one",
    "run gabor --seeds 0": "--seeds cannot be",
    "run gabor --seeds 1000000000000": "Split it",
    "run gabor --first-seed 9223372036854775800": "below 2⁶³",
    "run gabor --processes 0": "--processes",
    "run --spec missing.toml": "Cannot open",
    "run --spec t.csv": "not UTF-8 TOML",
    "run --spec typo.toml": "Did you mean 'seeds'",
    "run gabor --db mysql://u:secret@localhost/x": "not supported",
    "run gabor --db postgresql://u:secret@x@localhost/x": "%40",
    "run gabor --db u:secret@localhost/x": "no scheme",
    "run gabor --db no/such/directory.db": " exists",
    "run gabor --db t.csv": "not a SQLite database",
    "submit gabor": "RASIDNET_DATABASE_URL, and --broker",
    "worker --db x.db": "RASIDNET_BROKER_URL",
    "submit gabor --db x.db --broker amqp://u:secret@localhost": "must be Redis",
    "submit gabor --db x.db --broker redis://:secret/x@localhost": "cannot be read",
    "stats nothing": "There is no job 'nothing'",
    "stats postgresql://u:secret@localhost/x": "There is no job",
    "jobs redis://:secret@localhost": "unexpected extra argument",
}


@pytest.mark.parametrize(("command", "expected_message"), INVALID_COMMANDS.items(), ids=INVALID_COMMANDS)
def test_invalid_command_exits_with_2_and_stores_nothing(cli, tmp_path, command, expected_message):
    Path("t.csv").write_text("a,y\n" + "".join(f"{i * 7 % 23},{i / 3}\n" for i in range(60)))
    Path("typo.toml").write_text('problem = "gabor"\nseed = 3\n')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli(*shlex.split(command), status=2)
    assert expected_message in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert "secret" not in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
