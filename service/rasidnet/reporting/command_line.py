"""Builds the shell command that repeats a job."""

import shlex
from collections.abc import Iterator
from typing import Any

from rasidnet.option_names import format_option, use_command_line_names
from rasidnet.store.records import Job


def _iter_arguments(field: str, value: Any) -> Iterator[str]:
    with use_command_line_names():
        flag = format_option(field)
    if field == "settings":
        value = [f"{key}={','.join(map(str, values))}" for key, values in value.items()]
    if field == "label":
        yield from (argument for variant, label in value.items() for argument in (flag, variant, label))
        return
    if isinstance(value, bool):
        yield from [flag] * value
        return
    for item in value if isinstance(value, list) else [value]:
        yield from (flag, str(item))


def build_rerun_command(job: Job) -> str:
    """Return the `rasidnet run` command of `job`, without its name, which should identify one job."""
    options = {field: value for field, value in job.spec.items() if field not in ("problem", "name")}
    arguments = [
        argument
        for field, value in (options | {"seeds": job.seeds}).items()
        for argument in _iter_arguments(field, value)
    ]
    problem = [job.spec["problem"]] if "problem" in job.spec else []  # a formula is an option
    return shlex.join(["rasidnet", "run", *problem, *arguments])
