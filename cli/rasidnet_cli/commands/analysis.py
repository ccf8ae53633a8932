"""Commands that turn runs into statistics and figures."""

import sys
from typing import TYPE_CHECKING, Any

import click

from rasidnet.reporting.figures import EXPERIMENT_FIGURE_NAMES, FIGURE_NAMES
from rasidnet_cli import terminal
from rasidnet_cli.options import (
    check_output_format,
    criterion_options,
    force_option,
    format_option,
    job_argument,
    jobs_argument,
    json_option,
    label_option,
    run_options,
    with_client,
)
from rasidnet_cli.views.job_sections import show_job_sections
from rasidnet_cli.views.stats import show_stats

if TYPE_CHECKING:
    from rasidnet import Client

cost_option = click.option(
    "--cost",
    type=click.Choice(["evaluations", "cpu-seconds"]),
    help="The cost axis. [evaluations within one method, CPU seconds across methods]",
)
table_option = click.option(
    "--table", metavar="NAME", help="Print only this table; in LaTeX, with booktabs rules."
)


@click.command("stats", epilog="Example: rasidnet stats $JOB --test-goal 0.01 --require 0.9")
@job_argument
@criterion_options
@label_option
@click.option(
    "--require",
    type=float,
    metavar="RATE",
    help="Exit with 1 unless every variant's rate is at least this, with 95% confidence.",
)
@format_option
@table_option
@json_option
@with_client
def show_job_stats(
    client: Client, job: str, as_json: bool, format: str | None, table: str | None, **options: Any
) -> int:
    """How reliably each variant succeeds, and at what cost."""
    check_output_format(as_json, format)
    stats = client.stats(job, **options)
    show_stats(stats, as_json, format, table)
    return int(stats.met is False)


@click.command("compare", epilog="Example: rasidnet compare $JOB $OTHER_JOB --format markdown")
@jobs_argument
@click.option(
    "--by",
    type=click.Choice(["rate", "error", "log-loss", "cost", "evaluations", "cpu-seconds", "parameters"]),
    help="What to test and rank by. [rate; with no goal, error or a classifier's log-loss]",
)
@click.option("--baseline", metavar="VARIANT", help="Test each variant against this one only.")
@criterion_options
@label_option
@click.option("--force", is_flag=True, help="Compare jobs whose data or goals differ.")
@format_option
@table_option
@json_option
@with_client
def compare_variants(
    client: Client,
    jobs: tuple[str, ...],
    as_json: bool,
    format: str | None,
    table: str | None,
    **options: Any,
) -> None:
    """Test which variants do better, within or across jobs and experiments."""
    check_output_format(as_json, format)
    show_stats(client.compare(*jobs, **options), as_json, format, table)


@click.command("report", epilog="Example: rasidnet report $JOB -o report.html")
@jobs_argument
@click.option("-o", "--output", required=True, metavar="FILE.html", help="Where to write it.")
@cost_option
@criterion_options
@label_option
@force_option
@with_client
def write_report(client: Client, jobs: tuple[str, ...], **options: Any) -> None:
    """Write the answer, figures and tables as one HTML file."""
    client.report(*jobs, **options)
    terminal.print_stderr(f"Wrote {options['output']}")


@click.command("plot", epilog="Example: rasidnet plot $JOB --figure history -o history.pdf")
@jobs_argument
@click.option(
    "--figure",
    type=click.Choice(list(dict.fromkeys(FIGURE_NAMES + EXPERIMENT_FIGURE_NAMES))),
    help="Which one. [cost; goals if there is no goal; profile for an experiment]",
)
@click.option("--size", metavar="WxH", help="Width and height in inches, such as 3.5x2.6.")
@cost_option
@click.option("-o", "--output", required=True, metavar="FILE", help="Ends in .png, .svg or .pdf.")
@criterion_options
@label_option
@force_option
@with_client
def write_figure(client: Client, jobs: tuple[str, ...], **options: Any) -> None:
    """Save one of the report's figures."""
    client.plot(*jobs, **options)
    terminal.print_stderr(f"Wrote {options['output']}")


@click.command("history", epilog="Example: rasidnet history $JOB --seed 3")
@run_options
@click.option("--points", is_flag=True, help="List every point instead of drawing the curve.")
@click.option("--all", "is_all", is_flag=True, help="Write the histories of all finished runs.")
@click.option(
    "--format",
    type=click.Choice(["csv", "parquet", "iohanalyzer"]),
    help="With --all. [by the suffix of FILE]",
)
@click.option("-o", "--output", metavar="FILE", help="With --all. [CSV on standard output]")
@force_option
@json_option
@with_client
def show_run_history(
    client: Client, job: str, points: bool, as_json: bool, is_all: bool, **options: Any
) -> None:
    """Plot one run's training ARV in the terminal, or export all histories."""
    output = options["output"]
    if is_all or output or options["format"]:
        if points or as_json:
            raise click.UsageError(
                "--points and --json show one run; they do not go with --all, -o or --format."
            )
        if is_all and not output and options["format"] in (None, "csv"):
            options["output"] = sys.stdout.buffer
        options["all"] = is_all
        client.history(job, **options)
        if output:
            terminal.print_stderr(f"Wrote {output}")
        return
    from rasidnet.results.run_description import describe_history
    from rasidnet_cli.views.history_plot import show_curve
    from rasidnet_cli.views.run_result import format_job_title, show_history

    show_job_sections(
        [
            client.show(job_id, options["seed"], variant=options["variant"])
            for job_id in client.list_job_ids(job)
        ],
        as_json,
        describe_result=describe_history,
        show_result=show_history if points else show_curve,
        format_title=format_job_title,
    )
