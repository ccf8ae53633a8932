"""Commands that run studies made of several jobs."""

from typing import TYPE_CHECKING, Any

import click

from rasidnet_cli import completion, terminal
from rasidnet_cli.options import (
    check_output_format,
    drop_unset_options,
    format_option,
    json_option,
    processes_option,
    training_options,
    with_client,
)
from rasidnet_cli.progress import show_progress
from rasidnet_cli.views.stats import show_stats

if TYPE_CHECKING:
    from rasidnet import Client

INTERRUPTED_MESSAGE = "Stopped at job {job}. Finished runs are stored; repeat the command to continue."
DETACHED_MESSAGE = "Stopped waiting for job {job}, which continues. Repeat the command to wait again."


@click.command("reproduce", epilog="Example: rasidnet reproduce --table 1 --seeds 500")
@click.option("--table", type=int, metavar="1|2", help="Parity, or function approximation. [both]")
@click.option("--seeds", type=int, metavar="N", help="How many runs of each entry. [20]")
@click.option("--first-seed", type=int, metavar="S", help="Where the seeds start. [0]")
@click.option("--queue", is_flag=True, help="Leave the training to workers, and wait for them.")
@processes_option
@format_option
@json_option
@with_client
def reproduce_paper(client: Client, as_json: bool, format: str | None, queue: bool, **options: Any) -> int:
    """Rerun the tables of the 2003 paper over many seeds.

    Prints our test errors, with intervals, beside the published ones. Each entry is an ordinary job; a second
    call trains only the runs that are missing. Table 2 takes about 15 CPU seconds a seed.
    """
    check_output_format(as_json, format)
    terminal.configure_logging("WARNING")  # the plans of its jobs would hide the tables
    with show_progress(DETACHED_MESSAGE if queue else INTERRUPTED_MESSAGE) as progress:
        reproduction = client.reproduce(queue=queue, progress=progress, **drop_unset_options(options))
    show_stats(reproduction, as_json, format)
    return int(not reproduction.complete)


@click.command(
    "tune",
    epilog="Example: rasidnet tune parity-7 --set iterations=200 --search spread=0.05:2:log --budget 1000",
)
@click.argument("problem", required=False, shell_complete=completion.complete_problems)
@click.option(
    "--search",
    multiple=True,
    required=True,
    metavar="KEY=LOW:HIGH[:log]|KEY=A,B,C",
    help="A setting to search, with its range or its choices. Repeatable.",
)
@click.option(
    "--budget", type=int, metavar="RUNS", help="How many runs in all, including the confirmation. [1000]"
)
@click.option(
    "--objective",
    type=click.Choice(["rate", "cost", "error"]),
    help="Success rate, evaluations per success, or validation error. [rate; error with no goal]",
)
@click.option("--queue", is_flag=True, help="Leave the training to workers, and wait for them.")
@training_options
@processes_option
@format_option
@json_option
@with_client
def tune_settings(client: Client, as_json: bool, format: str | None, **options: Any) -> None:
    """Search for the best settings, and confirm them on fresh seeds.

    Takes one problem and one method. Each round is an ordinary job; the same command continues a study that
    was interrupted.
    """
    check_output_format(as_json, format)
    with show_progress(INTERRUPTED_MESSAGE) as progress:
        result = client.tune(progress=progress, **drop_unset_options(options))
    show_stats(result, as_json, format)


@click.command("experiments", epilog="Example: rasidnet experiments --json")
@json_option
@with_client
def list_experiments(client: Client, as_json: bool) -> None:
    """List the experiments and tuning studies, oldest first."""
    experiments = client.experiments()
    if as_json:
        terminal.print_json(experiments)
    elif not experiments:
        terminal.print_stderr(
            "There are no experiments yet. Try `rasidnet run --suite paper`, or check --db."
        )
    else:
        terminal.print_table(
            ["experiment", "created (UTC)", "owner", "kind", "problem", "state", "done", "runs", "name"],
            (
                [
                    *(row.job, row.created[:16].replace("T", " "), row.owner, row.kind, row.problem),
                    *(row.state, row.done, row.runs, row.name or ""),
                ]
                for row in experiments
            ),
        )
