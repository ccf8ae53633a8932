"""A job's statistics, or a comparison."""

from typing import TYPE_CHECKING

import click

from rasidnet_cli import terminal

if TYPE_CHECKING:
    from rasidnet.reporting.table_renderers import Renderable


def show_stats(
    result: Renderable, as_json: bool, format: str | None = None, table: str | None = None
) -> None:
    if as_json:
        if table:
            raise click.UsageError("Give --table or --json, not both.")
        terminal.print_json(result)
        return
    for line in result.table(format or "text", table).split("\n"):
        terminal.print_line(line)
