"""Shell completion of problems, methods and jobs."""

import contextlib

import click
from click.shell_completion import CompletionItem


def complete_problems(
    context: click.Context, parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    from rasidnet.problems.catalogue import BUILTINS

    names = [CompletionItem(name) for name in BUILTINS if prefix and name.startswith(prefix)]
    return names or [CompletionItem(prefix, type="file")]


def complete_methods(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    from rasidnet.method_registry import list_method_names

    return [name for name in list_method_names() if name.startswith(prefix)]


def complete_jobs(context: click.Context, parameter: click.Parameter, prefix: str) -> list[CompletionItem]:
    from rasidnet import Client, RasidnetError

    db = context.params.get("db") or context.find_root().params.get("db")
    with contextlib.suppress(RasidnetError), Client(db) as client:
        return [
            CompletionItem(job.job, help=job.state)
            for job in (*client.experiments(), *client.jobs())
            if job.job.startswith(prefix)
        ]
    return []
