"""The `rasidnet` command: its subcommands, and how errors become one line and an exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

import click

from rasidnet import InputError, RasidnetError, __version__
from rasidnet.execution.process_setup import defer_garbage_collection
from rasidnet.option_names import use_command_line_names
from rasidnet_cli import terminal
from rasidnet_cli.commands import analysis, cluster, experiments, jobs, models, results, training
from rasidnet_cli.options import connection_options

EXIT_INTERRUPTED = 130
SECTIONS: dict[str, Sequence[click.Command]] = {
    "Train": [
        training.run_job,
        training.submit_job,
        training.wait_for_job,
        training.resume_job,
        experiments.tune_settings,
        experiments.reproduce_paper,
    ],
    "Analyse reliability": [
        analysis.show_job_stats,
        analysis.compare_variants,
        analysis.write_report,
        analysis.write_figure,
    ],
    "Read results": [
        results.list_runs,
        results.show_run,
        analysis.show_run_history,
        results.trace_run,
        results.verify_runs,
    ],
    "Tables and models": [models.inspect_table, models.export_model, models.write_predictions],
    "Manage jobs": [
        jobs.list_jobs,
        experiments.list_experiments,
        jobs.show_job_status,
        jobs.print_spec,
        jobs.copy_job,
        jobs.cancel_job,
        jobs.delete_job,
    ],
    "Run the service": [
        cluster.start_worker,
        cluster.list_workers,
        cluster.serve_dashboard,
        cluster.check_health,
        cluster.manage_database,
    ],
    "List choices": [jobs.list_problems, jobs.list_methods],
}


class _SectionedGroup(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{command.name:<11}", command.get_short_help_str(66)) for command in commands]
                )


@click.group(
    "rasidnet",
    cls=_SectionedGroup,
    commands=[command for commands in SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: rasidnet run gabor --method hybrid --seeds 100",
)
@connection_options
@click.version_option(__version__, prog_name="rasidnet")
def dispatch_command(db: str | None, broker: str | None) -> None:
    """Train constructive neural networks over many seeds, and see how reliably they succeed."""


def _print_error(message: str, status: int) -> int:
    terminal.print_stderr(f"Error: {message}")
    return status


def _run_cli(arguments: Sequence[str] | None) -> int:
    try:
        status = dispatch_command.main(arguments, prog_name="rasidnet", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        command_path = error.ctx.command_path if error.ctx else "rasidnet"
        return _print_error(f"{error.format_message()} See `{command_path} --help`.", 2)
    except click.Abort:
        return EXIT_INTERRUPTED
    except RasidnetError as error:
        return _print_error(str(error), 2 if isinstance(error, InputError) else 1)
    except MemoryError:
        return _print_error("Out of memory. Use fewer rows, or a larger machine.", 1)
    except OSError as error:
        # Whatever is still buffered would fail again as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 1
        return _print_error(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.", 1)


def main(arguments: Sequence[str] | None = None) -> None:
    defer_garbage_collection()
    atexit.register(gc.freeze)  # skips the final garbage collection, which takes about 0.1 s
    with use_command_line_names():
        sys.exit(_run_cli(arguments))
