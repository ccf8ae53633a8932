import os
import re
import shlex
import subprocess
import sys

import click
import pytest

from rasidnet_cli.main import dispatch_command

COMMANDS = [[name] for name in dispatch_command.commands] + [["db", "upgrade"], []]


def parse_command_line(arguments):
    """Parse `arguments` as click would, without invoking anything, and return the command's path."""
    command, path = dispatch_command, []
    while isinstance(command, click.Group):
        path.append(arguments[0])
        command, arguments = command.commands[arguments[0]], arguments[1:]
    command.make_context(path[-1], arguments)
    return path


@pytest.mark.parametrize("command_path", COMMANDS, ids=" ".join)
def test_every_help_example_parses(cli, command_path):
    example = " ".join(cli(*command_path, "--help").out.partition("Example:")[2].split())
    example = re.sub(r"(?<=\w)- ", "-", example)  # the help text wraps at hyphens
    command_lines = re.findall(r"rasidnet ([^&>|)]+)", example)
    parsed_paths = [parse_command_line(shlex.split(line)) for line in command_lines]
    assert command_path in [path[: len(command_path)] for path in parsed_paths]


@pytest.mark.parametrize("line", ["run gabor --seed 3", "run gabor --seeds many", "report $JOB"])
def test_example_parser_rejects_invalid_command_lines(line):
    with pytest.raises(click.UsageError):
        parse_command_line(shlex.split(line))


@pytest.mark.parametrize(
    ("arguments", "heavy_modules"),
    [
        (["--help"], {"logging", "pathlib", "numpy", "sqlalchemy", "pydantic", "rich", "celery"}),
        (["jobs"], {"numpy", "numba", "pyarrow", "pydantic", "celery", "alembic", "scipy"}),
    ],
)
def test_fast_commands_import_no_numerical_library(arguments, heavy_modules):
    command = [sys.executable, "-X", "importtime", "-m", "rasidnet_cli", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported
    assert not imported & heavy_modules


def get_completions(line):
    variables = {
        "COMP_WORDS": line,
        "COMP_CWORD": str(len(line.split(" ")) - 1),
        "_RASIDNET_COMPLETE": "bash_complete",
    }
    command = [sys.executable, "-m", "rasidnet_cli"]
    out = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=True
    ).stdout
    return [line.partition(",")[2] for line in out.split()]


def test_shell_completion(cli):
    job = cli("run", "parity-2", "--seeds", 1, "--json").json()["job"]
    assert get_completions("rasidnet sta") == ["stats", "status"]
    assert get_completions("rasidnet run gabor --see") == ["--seeds"]
    assert get_completions("rasidnet run gab") == ["gabor"]
    assert get_completions("rasidnet run gabor --method ra") == ["rasid"]
    assert get_completions("rasidnet status ") == [job]
