"""Commands that start jobs, and wait for them."""

from typing import TYPE_CHECKING, Any

import click

from rasidnet_cli import terminal
from rasidnet_cli.options import (
    drop_unset_options,
    job_argument,
    job_options,
    json_option,
    processes_option,
    with_client,
)
from rasidnet_cli.progress import show_progress
from rasidnet_cli.views.stats import show_stats
from rasidnet_cli.views.status import format_diagnostics, show_status

if TYPE_CHECKING:
    from rasidnet import Client
    from rasidnet.cluster.status import JobStatus

INTERRUPTED_MESSAGE = "Stopped. Finished runs are stored; `rasidnet resume {job}` trains the rest."
DETACHED_MESSAGE = "Stopped waiting, but job {job} continues. `rasidnet cancel {job}` stops it."


def _report_exit_status(status: JobStatus) -> int:
    """Print the diagnostics, and return 0 only if every run has a result."""
    for line in format_diagnostics(status):
        terminal.print_stderr(line)
    return int(status.state != "done")


@click.command(
    "run", epilog="Example: rasidnet run gabor --method hybrid --set units=product,sigmoid --seeds 100"
)
@job_options
@processes_option
@json_option
@with_client
def run_job(client: Client, as_json: bool, **options: Any) -> int:
    """Train a job on this machine, store it, and print its statistics.

    PROBLEM is a name from `rasidnet problems`, a table's path, - for standard input, or job:ID for the table
    that another job stored. Several problems, or --suite, make an experiment with one job for each.
    """
    with show_progress(INTERRUPTED_MESSAGE) as progress:
        stats = client.run(progress=progress, **drop_unset_options(options))
    show_stats(stats, as_json)
    return _report_exit_status(client.status(stats.job))


@click.command("submit", epilog="Example: JOB=$(rasidnet submit concrete.csv --target strength --seeds 200)")
@job_options
@click.option("--wait", "should_wait", is_flag=True, help="Return only when the job has finished.")
@with_client
def submit_job(client: Client, should_wait: bool, **options: Any) -> int:
    """Queue a job for workers, and print its ID.

    PROBLEM is as for `run`. Both the database and the broker must be given.
    """
    job = client.submit(**drop_unset_options(options))
    click.echo(job)
    if not should_wait:
        if advice := client.status(job).advice:
            terminal.print_stderr(advice)
        return 0
    with show_progress(DETACHED_MESSAGE) as progress:
        status = client.wait(job, progress=progress)
    return _report_exit_status(status)


@click.command("wait", epilog="Example: rasidnet wait $JOB && rasidnet stats $JOB")
@job_argument
@click.option(
    "--timeout", type=click.FloatRange(min=0), metavar="SECONDS", help="Stop waiting after this long."
)
@json_option
@with_client
def wait_for_job(client: Client, job: str, timeout: float | None, as_json: bool) -> int:
    """Wait for a job to finish. Ctrl-C leaves it running.

    Exits with 0 only if every run has a result.
    """
    with show_progress(DETACHED_MESSAGE) as progress:
        status = client.wait(job, timeout=timeout, progress=progress)
    show_status(status, as_json)
    return int(status.state != "done")


@click.command("resume", epilog="Example: rasidnet resume $JOB --seeds 1000")
@job_argument
@click.option("--seeds", type=int, metavar="N", help="Extend the job to this many seeds in all.")
@click.option("--shard", metavar="I/N", help="Train only the Ith of every N seeds, in a copy of the job.")
@click.option("--local/--queue", default=None, help="Train here, or on workers. [as the job was]")
@processes_option
@json_option
@with_client
def resume_job(client: Client, job: str, as_json: bool, **options: Any) -> int:
    """Train the runs that have no result, or add seeds."""
    with show_progress(INTERRUPTED_MESSAGE) as progress:
        status = client.resume(job, progress=progress, **options)
    if status.mode == "queued" or options["shard"]:
        show_status(status, as_json)
        return int(status.error > 0)
    show_stats(client.stats(status.job), as_json)
    return _report_exit_status(status)
