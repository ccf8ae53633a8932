"""Commands that run and administer the service."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from rasidnet.host import (
    DEFAULT_HANG_TIMEOUT_SECONDS,
    HANG_TIMEOUT_ENV_VAR,
    MAX_CONCURRENCY,
    SINGLE_THREAD_ENV,
)
from rasidnet.text_formatting import format_duration
from rasidnet_cli import terminal
from rasidnet_cli.options import json_option, with_client

if TYPE_CHECKING:
    from rasidnet import Client


def _with_single_threaded_libraries(command: Callable[..., Any]) -> Callable[..., Any]:
    """Set the thread limits before NumPy is imported, because the worker's slots are forked from it."""

    @functools.wraps(command)
    def run_command(**options: Any) -> Any:
        os.environ.update(SINGLE_THREAD_ENV)
        return command(**options)

    return run_command


@click.command(
    "worker", epilog="Example: rasidnet worker --db postgresql://lab@db/rasidnet --broker redis://queue"
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, MAX_CONCURRENCY),
    metavar="N",
    help="Train this many at once. [all cores]",
)
@click.option(
    "--lease",
    type=click.FloatRange(1, 86_400),
    default=30.0,
    metavar="SECONDS",
    help="How long others wait before taking over this worker's runs after its last heartbeat. [30]",
)
@click.option(
    "--hang-timeout",
    type=click.FloatRange(1),
    envvar=HANG_TIMEOUT_ENV_VAR,
    default=DEFAULT_HANG_TIMEOUT_SECONDS,
    metavar="SECONDS",
    help=f"Kill a process that makes no progress for this long. [{DEFAULT_HANG_TIMEOUT_SECONDS:.0f}]",
)
@click.option("--exit-when-idle", is_flag=True, help="Stop once no job that it could take is unfinished.")
@_with_single_threaded_libraries
@with_client
def start_worker(
    client: Client, concurrency: int | None, lease: float, hang_timeout: float, exit_when_idle: bool
) -> int:
    """Train queued jobs until stopped.

    Both the database and the broker must be given. On SIGTERM or Ctrl-C it releases its runs and exits.
    """
    from rasidnet_worker.main import run_worker

    return run_worker(
        *client.get_cluster_urls(),
        slots=concurrency,
        lease_seconds=lease,
        hang_timeout=hang_timeout,
        exit_when_idle=exit_when_idle,
    )


@click.command("workers", epilog="Example: rasidnet workers")
@json_option
@with_client
def list_workers(client: Client, as_json: bool) -> None:
    """List the workers."""
    workers = client.workers()
    if as_json:
        terminal.print_json(workers)
    elif not workers:
        terminal.print_stderr("No worker is running. Start one with `rasidnet worker`.")
    else:
        terminal.print_table(
            ["worker", "host", "pid", "version", "engine", "slots", "last seen", "state"],
            (
                [
                    *(
                        worker.id,
                        worker.host,
                        worker.pid,
                        worker.release,
                        worker.engine_version,
                        worker.slots,
                    ),
                    *(
                        f"{format_duration(worker.seconds_since_seen)} ago",
                        (worker.trouble or "live") if worker.live else "lost",
                    ),
                ]
                for worker in workers
            ),
        )


@click.command("serve", epilog="Example: rasidnet serve --port 8430")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="The address to listen on. [127.0.0.1]")
@click.option(
    "--port", type=click.IntRange(0, 65_535), default=8430, metavar="N", help="0 selects a free one. [8430]"
)
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="Also accept this name, such as a proxy's, in URLs."
)
@with_client
def serve_dashboard(client: Client, host: str, port: int, allow_host: tuple[str, ...]) -> None:
    """Serve a read-only dashboard and HTTP API.

    Open the printed URL to sign in. The token is RASIDNET_SERVE_TOKEN, or else generated.
    """
    terminal.configure_logging("ERROR")  # every refresh of a page would repeat its job's warnings
    client.serve(host, port, allow_host=allow_host)


@click.command("doctor", epilog="Example: rasidnet doctor")
@json_option
@with_client
def check_health(client: Client, as_json: bool) -> int:
    """Check the database, the broker and the workers, and name each fix."""
    checks = client.doctor()
    if as_json:
        terminal.print_json(checks)
    else:
        terminal.print_fields(
            {check.part: f"{'ok     ' if check.ok else 'FAILED '} {check.finding}" for check in checks}
        )
    return int(not all(check.ok for check in checks))


@click.group("db", epilog="Example: rasidnet db upgrade")
def manage_database() -> None:
    """Manage the database's schema."""


@manage_database.command("upgrade", epilog="Example: rasidnet db upgrade --db postgresql://lab@db/rasidnet")
@with_client
def upgrade_database(client: Client) -> None:
    """Bring the database to this release's schema, after listing any unfinished jobs."""
    client.upgrade()
