"""Commands that manage jobs, and list the problems and methods."""

import sys
from typing import TYPE_CHECKING

import click

from rasidnet import InputError
from rasidnet.text_formatting import escape_control_characters, format_count
from rasidnet_cli import terminal
from rasidnet_cli.options import job_argument, json_option, with_client
from rasidnet_cli.views.status import show_status

if TYPE_CHECKING:
    from rasidnet import Client


@click.command("jobs", epilog="Example: rasidnet jobs --json")
@click.option("--rounds", is_flag=True, help="List each round of a tuning study, in place of the study.")
@json_option
@with_client
def list_jobs(client: Client, rounds: bool, as_json: bool) -> None:
    """List the jobs, oldest first."""
    jobs = client.jobs(rounds=rounds)
    if as_json:
        terminal.print_json(jobs)
    elif not jobs:
        terminal.print_stderr("There are no jobs yet. Try `rasidnet run gabor`, or check --db.")
    else:
        terminal.print_table(
            [
                "job",
                "created (UTC)",
                "owner",
                "problem",
                "methods",
                "state",
                "done",
                "runs",
                "name",
                "experiment",
            ],
            (
                [
                    *(
                        job.job,
                        job.created[:16].replace("T", " "),
                        job.owner,
                        job.problem,
                        ",".join(job.methods),
                    ),
                    *(job.state, job.done, job.runs, job.name or "", job.experiment or ""),
                ]
                for job in jobs
            ),
        )


@click.command("status", epilog="Example: rasidnet status $JOB")
@job_argument
@click.option("--watch", is_flag=True, help="Keep the display current until the job has finished.")
@json_option
@with_client
def show_job_status(client: Client, job: str, watch: bool, as_json: bool) -> None:
    """A job's progress, and the cause if it is stalled."""
    if watch:
        from rasidnet_cli.views.status_watch import watch_status

        watch_status(client, job, as_json)
    else:
        show_status(client.status(job), as_json)


@click.command("spec", epilog="Example: rasidnet spec $JOB > job.toml && rasidnet run --spec job.toml")
@job_argument
@json_option
@with_client
def print_spec(client: Client, job: str, as_json: bool) -> None:
    """Print the options that repeat a job, as TOML."""
    import tomli_w

    if as_json:
        terminal.print_json(client.spec(job))
    else:
        click.echo(tomli_w.dumps(client.spec(job), indent=2).encode(), nl=False)


@click.command("copy", epilog="Example: rasidnet copy $JOB --to archive.db")
@job_argument
@click.option("--to", required=True, metavar="URL", help="A SQLite path or a PostgreSQL URL.")
@json_option
@with_client
def copy_job(client: Client, job: str, to: str, as_json: bool) -> None:
    """Copy a job or an experiment to another database.

    The data is copied too. If that database has the job already, the runs are merged. A run
    whose fingerprints differ is an error, and then nothing is copied.
    """
    result = client.copy(job, to)
    if as_json:
        terminal.print_json(result)
    else:
        terminal.print_line(
            f"Copied {result.job} to {result.destination}: {format_count(result.added, 'result')} added, "
            f"{result.matched:,} already there."
        )


@click.command("cancel", epilog="Example: rasidnet cancel $JOB")
@job_argument
@with_client
def cancel_job(client: Client, job: str) -> None:
    """Stop a job. Its results stay, and `resume` continues it."""
    terminal.print_line(f"Cancelled {format_count(client.cancel(job), 'run')}.")


@click.command("delete", epilog="Example: rasidnet delete $JOB --yes")
@job_argument
@click.option("--yes", "-y", is_flag=True, help="Skip the confirmation.")
@click.option("--force", is_flag=True, help="Even if the job is another user's.")
@with_client
def delete_job(client: Client, job: str, yes: bool, force: bool) -> int:
    """Remove a job with its results and its data, permanently."""
    status = client.status(job)
    results = format_count(status.done, "result")
    question = f"Delete {status.owner}'s job {status.job} ({status.problem}) and {results}?"
    try:
        is_confirmed = yes or click.confirm(escape_control_characters(question), err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        raise InputError(
            "There was no answer, so nothing was deleted. Give --yes to skip the question."
        ) from None
    if is_confirmed:
        client.delete(status.job, force=force)
    return int(not is_confirmed)


@click.command("problems", epilog="Example: rasidnet problems")
@json_option
@with_client
def list_problems(client: Client, as_json: bool) -> None:
    """List the built-in problems."""
    problems = client.problems()
    if as_json:
        terminal.print_json(problems)
        return
    terminal.print_table(
        ["problem", "training goal", "description"],
        (
            [
                problem.name,
                f"MSE {problem.goal_mse:g}" if problem.goal_mse else f"ARV {problem.goal_arv:g}",
                problem.summary,
            ]
            for problem in problems
        ),
    )


@click.command("methods", epilog="Example: rasidnet methods rasid")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@json_option
@with_client
def list_methods(client: Client, names: tuple[str, ...], as_json: bool) -> None:
    """List the methods, or the settings of those named."""
    methods = client.methods(*names)
    if as_json:
        terminal.print_json(methods)
    elif not names:
        terminal.print_fields(
            {
                method.name: method.summary + (f" (from {method.package})" if method.package else "")
                for method in methods
            }
        )
        terminal.print_stderr("`rasidnet methods NAME` lists a method's settings.")
    else:
        for method in methods:
            terminal.print_line(f"{method.name}: {method.summary}")
            terminal.print_table(
                ["setting", "default", "description"],
                (
                    [
                        setting.key,
                        str(setting.default),
                        (setting.description or "")
                        + (f" [{'|'.join(setting.choices)}]" if setting.choices else ""),
                    ]
                    for setting in method.settings
                ),
            )
