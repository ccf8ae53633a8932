"""Commands that read individual runs."""

from typing import TYPE_CHECKING, Any

import click

from rasidnet_cli import terminal
from rasidnet_cli.options import (
    force_option,
    job_argument,
    json_option,
    processes_option,
    run_options,
    variant_option,
    with_client,
)
from rasidnet_cli.progress import show_progress
from rasidnet_cli.views import runs as runs_view
from rasidnet_cli.views.job_sections import show_job_sections
from rasidnet_cli.views.stats import show_stats

if TYPE_CHECKING:
    from rasidnet import Client


@click.command("runs", epilog="Example: rasidnet runs $JOB --csv > runs.csv")
@job_argument
@variant_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
@with_client
def list_runs(client: Client, job: str, variant: str | None, as_csv: bool, as_json: bool) -> None:
    """List a job's runs."""
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    write = runs_view.write_json if as_json else runs_view.write_csv if as_csv else runs_view.write_table
    write(client.iter_runs(job, variant=variant))


@click.command("show", epilog="Example: rasidnet show $JOB --seed 3")
@run_options
@json_option
@with_client
def show_run(client: Client, job: str, seed: int | None, variant: str | None, as_json: bool) -> None:
    """One run's errors, network and growth.

    Weights apply to scaled inputs: one for each signal that the unit reads, then z and θ where it has them.
    """
    from rasidnet.results.run_description import describe_run
    from rasidnet_cli.views.run_result import format_job_title, show_run_result

    results = [client.show(job_id, seed, variant=variant) for job_id in client.list_job_ids(job)]
    show_job_sections(
        results,
        as_json,
        describe_result=describe_run,
        show_result=show_run_result,
        format_title=format_job_title,
    )


@click.command("verify", epilog="Example: rasidnet verify $JOB --all")
@run_options
@click.option("--all", is_flag=True, help="Check every run that has a result, in parallel.")
@click.option("--sample", type=int, metavar="N", help="Check N runs chosen at random, in parallel.")
@processes_option
@json_option
@with_client
def verify_runs(client: Client, job: str, as_json: bool, **options: Any) -> int:
    """Train stored runs again, and check that every bit is the same.

    By default it checks one run. It exits with 1 if any value differs.
    """
    from rasidnet_cli.views.verification import show_verification

    with show_progress("Stopped verifying. Nothing has changed.") as progress:
        result = client.verify(job, progress=progress, **options)
    show_verification(result, as_json)
    return int(not result.matches)


@click.command("trace", epilog="Example: rasidnet trace $JOB --seed 3")
@run_options
@click.option("--csv", "as_csv", is_flag=True, help="Print every record as CSV.")
@click.option("-o", "--output", metavar="FIGURE", help="Also draw a .png, .svg or .pdf file.")
@force_option
@json_option
@with_client
def trace_run(client: Client, job: str, as_csv: bool, as_json: bool, **options: Any) -> int:
    """Replay one run, and show why it succeeded or failed.

    Shows the optimiser's state (for rasid: φ, I, β, the phase and the success ratio) and each growth decision
    with its gain. Nothing is stored. Exits with 1 if the replay differs from the stored run.
    """
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    job_ids = [job] if as_csv or options["output"] else client.list_job_ids(job)  # a file holds one run
    traces = [client.trace(job_id, **options) for job_id in job_ids]
    show_job_sections(
        traces,
        as_json,
        describe_result=lambda trace: trace,
        show_result=lambda trace: show_stats(trace, False, "csv" if as_csv else None),
        format_title=lambda trace: f"job {trace.job}",
    )
    if options["output"]:
        terminal.print_stderr(f"Wrote {options['output']}")
    if as_csv and not (trace := traces[0]).matches:
        terminal.print_stderr(
            f"The replay gave the fingerprint {trace.recomputed}, not the stored {trace.stored}."
        )
    return int(not all(trace.matches for trace in traces))
